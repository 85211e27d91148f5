package ncclscope

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// renumbered holds the exports whose lines the model counts in the order of their times, by their marked names.
// The rules need that order, and the user needs the file's own name and lines.
type renumbered map[string]parsed.FileLines

// citingFiles returns the result with each place in such an export as the file has it.
func citingFiles(result *Result, inputs []*model.Input) *Result {
	exports := renumbered{}
	for _, input := range inputs {
		if lines := input.Documents.FileLines; lines != nil {
			exports[input.Path] = lines
		}
	}
	if len(exports) > 0 {
		exports.cite(reflect.ValueOf(&result).Elem())
	}
	return result
}

// cite changes each place in a value. It copies what the value points to, which the job may share.
func (r renumbered) cite(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(r.inText(v.String()))
	case reflect.Pointer:
		if !v.IsNil() {
			copied := reflect.New(v.Type().Elem())
			copied.Elem().Set(v.Elem())
			r.cite(copied.Elem())
			v.Set(copied)
		}
	case reflect.Slice:
		if v.Len() > 0 {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		for i := range v.Len() {
			r.cite(v.Index(i))
		}
	case reflect.Struct:
		if path, number := placeOf(v.Addr().Interface()); number != nil {
			*number = r[path].InFile(*number)
		}
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() {
				r.cite(field)
			}
		}
	}
}

// placeOf returns the input and the line that a part of a Result names.
func placeOf(part any) (path string, number *int) {
	switch part := part.(type) {
	case *parse.Line:
		return part.Path, &part.Number
	case *Launch:
		return part.Source, &part.Line
	case *FleetRun:
		return part.Source, &part.Line
	case *Topology:
		return part.Path, &part.Line
	}
	return "", nil
}

var markedPlace = regexp.MustCompile(regexp.QuoteMeta(parsed.RenumberedMark) + `(?::(\d+))?`)

// inText changes each "path" and "path:line" in a text.
func (r renumbered) inText(text string) string {
	if !strings.Contains(text, parsed.RenumberedMark) {
		return text
	}
	var changed strings.Builder
	done := 0
	for _, at := range markedPlace.FindAllStringSubmatchIndex(text, -1) {
		lines := r.namedAtEnd(text[done : at[0]+len(parsed.RenumberedMark)])
		if lines == nil {
			continue
		}
		changed.WriteString(text[done:at[0]])
		if done = at[1]; at[2] >= 0 {
			number, _ := strconv.Atoi(text[at[2]:at[3]])
			changed.WriteString(":" + strconv.Itoa(lines.InFile(number)))
		}
	}
	return changed.String() + text[done:]
}

// namedAtEnd returns the lines of the export with the longest name that ends a text, or nil.
func (r renumbered) namedAtEnd(text string) parsed.FileLines {
	for start := range len(text) {
		if lines := r[text[start:]]; lines != nil {
			return lines
		}
	}
	return nil
}
