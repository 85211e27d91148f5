package report

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// contextLines is how many lines are shown on each side of the evidence.
const contextLines = 1

// excerpt is a finding's evidence from one file.
type excerpt struct {
	Path  string
	Lines []excerptLine
}

type excerptLine struct {
	Number int
	Text   string
	// Evidence is false for context. AfterGap is true where lines are left out before this one.
	Evidence, AfterGap bool
}

// linesAround reads the lines next to the evidence, as far as they were understood.
func linesAround(ctx context.Context, from sources, findings []ncclscope.Finding) (map[string]map[int]string, error) {
	lines := map[string]map[int]string{}
	for _, finding := range findings[:min(len(findings), maxFindings)] {
		for _, evidence := range finding.Evidence {
			if lines[evidence.Path] == nil {
				lines[evidence.Path] = map[int]string{}
			}
			for offset := -contextLines; offset <= contextLines; offset++ {
				lines[evidence.Path][evidence.Number+offset] = ""
			}
		}
	}
	if len(lines) == 0 {
		return lines, nil
	}
	return lines, from.walk(ctx, func(path string, text io.Reader) error {
		wanted := lines[path]
		if wanted == nil {
			return nil
		}
		last := slices.Max(slices.Collect(maps.Keys(wanted)))
		untilLast, stop := context.WithCancel(ctx)
		defer stop()
		_, err := scan.Understood(untilLast, path, text, func(piece *scan.Piece) {
			if shown, ok := wanted[piece.Number]; ok && len(shown) < maxText {
				wanted[piece.Number] = clip(strings.TrimRight(strings.TrimPrefix(shown+" ", " ")+printable(textOf(piece, nil)), " "))
			} else if piece.Number > last {
				stop()
			}
		})
		if untilLast.Err() != nil {
			return ctx.Err()
		}
		return err
	})
}

// excerpts sets the evidence among its neighbours. A digest has only the evidence.
func (r *Report) excerpts(evidence []parse.Line, around int) []excerpt {
	var all []excerpt
	for _, first := range evidence {
		if slices.ContainsFunc(all, func(e excerpt) bool { return e.Path == first.Path }) {
			continue
		}
		shown := map[int]excerptLine{}
		for _, line := range evidence {
			if line.Path != first.Path {
				continue
			}
			for number := line.Number - around; number <= line.Number+around; number++ {
				if text := r.lines[line.Path][number]; text != "" && !shown[number].Evidence {
					shown[number] = excerptLine{Number: number, Text: text}
				}
			}
			// The whole line has the launcher's prefix, but in a long one the evidence may be out of sight.
			text := r.lines[line.Path][line.Number]
			if !strings.Contains(text, line.Text) {
				text = line.Text
			}
			shown[line.Number] = excerptLine{Number: line.Number, Text: text, Evidence: true}
		}
		lines := slices.SortedFunc(maps.Values(shown), func(a, b excerptLine) int {
			return cmp.Compare(a.Number, b.Number)
		})
		for i := 1; i < len(lines); i++ {
			lines[i].AfterGap = lines[i].Number > lines[i-1].Number+1
		}
		all = append(all, excerpt{Path: first.Path, Lines: lines})
	}
	return all
}
