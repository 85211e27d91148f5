package ncclscope

import (
	"reflect"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/parse"
)

// citingFiles returns the result with each place in a renumbered export as the file has it.
func citingFiles(result *Result, exports model.Renumbered) *Result {
	if len(exports) > 0 {
		cite(reflect.ValueOf(&result).Elem(), exports)
	}
	return result
}

// cite changes each place in a value. It copies what the value points to, which the job may share.
func cite(v reflect.Value, exports model.Renumbered) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(exports.InText(v.String()))
	case reflect.Pointer:
		if !v.IsNil() {
			copied := reflect.New(v.Type().Elem())
			copied.Elem().Set(v.Elem())
			cite(copied.Elem(), exports)
			v.Set(copied)
		}
	case reflect.Slice:
		if v.Len() > 0 {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		for i := range v.Len() {
			cite(v.Index(i), exports)
		}
	case reflect.Struct:
		if path, number := placeOf(v.Addr().Interface()); number != nil {
			*number = exports[path].InFile(*number)
		}
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() {
				cite(field, exports)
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
