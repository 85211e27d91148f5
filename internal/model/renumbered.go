package model

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Renumbered holds the exports whose lines the model counts in the order of their times, by their marked names.
// The rules need that order, and the user needs the file's own name and lines.
type Renumbered map[string]parsed.FileLines

// Renumbered returns those among the job's inputs.
func (j *Job) Renumbered() Renumbered {
	exports := Renumbered{}
	for _, input := range j.Inputs {
		if lines := input.Documents.FileLines; lines != nil {
			exports[input.Path] = lines
		}
	}
	return exports
}

// InFile returns a line with the name and the number that its file has.
func (r Renumbered) InFile(line parse.Line) parse.Line {
	return parse.Line{Path: r.InText(line.Path), Number: r[line.Path].InFile(line.Number), Text: line.Text}
}

var markedPlace = regexp.MustCompile(regexp.QuoteMeta(parsed.RenumberedMark) + `(?::(\d+))?`)

// InText changes each "path" and "path:line" in a text.
func (r Renumbered) InText(text string) string {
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
func (r Renumbered) namedAtEnd(text string) parsed.FileLines {
	for start := range len(text) {
		if lines := r[text[start:]]; lines != nil {
			return lines
		}
	}
	return nil
}
