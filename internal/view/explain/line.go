package explain

import (
	"context"
	"fmt"
	"math/bits"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/view/text"
)

// field is a piece of a line with what it means.
type field struct{ value, meaning string }

// explainedLine is one line, taken apart.
type explainedLine struct {
	summary string
	fields  []field
}

func (r *explainedLine) add(value, format string, args ...any) {
	r.fields = append(r.fields, field{value, fmt.Sprintf(format, args...)})
}

// maxLines is how many pasted lines are taken apart.
const maxLines = 8

const pastedPath = "pasted"

// explainLines reports whether the text is known as a line of NCCL or of the programs around it.
func explainLines(ctx context.Context, p *text.Printer, pasted string) (bool, error) {
	readings, err := decode(ctx, pasted, false)
	if err == nil && len(readings) == 0 && strings.Contains(pasted, " ") {
		pasted, readings, err = decodeWithoutHeader(ctx, pasted)
	}
	if err != nil || len(readings) == 0 {
		return false, err
	}
	for i, r := range readings[:min(len(readings), maxLines)] {
		if i > 0 {
			p.Printf("\n")
		}
		printReading(p, r)
	}
	if more := len(readings) - maxLines; more > 0 {
		p.Printf("\n… and %d more. 'ncclscope analyze' reads whole logs.\n", more)
	}
	folded, err := summary.Summarize(ctx, pastedPath, strings.NewReader(pasted+"\n"))
	if err != nil {
		return false, err
	}
	printFindings(p, rules.Check(model.Join([]*summary.Summary{folded}, hardware.Hints{}), nil))
	return true, p.Err()
}

// decodeWithoutHeader reads a message whose header the user has left out, and that the scanner was not sure of.
func decodeWithoutHeader(ctx context.Context, pasted string) (string, []explainedLine, error) {
	line := "NCCL INFO " + pasted
	if effect := message.Identify(pasted).Entry().Effect; effect == message.Fatal || effect == message.Echo {
		line = "NCCL WARN " + pasted
	}
	readings, err := decode(ctx, line, true)
	return line, readings, err
}

func decode(ctx context.Context, pasted string, headerAdded bool) ([]explainedLine, error) {
	var readings []explainedLine
	contents, err := scan.Read(ctx, pastedPath, strings.NewReader(pasted+"\n"), func(record *scan.Record) {
		switch {
		case !headerAdded:
			readings = append(readings, readMessage(record, readHeader(record)))
			if link, ok := record.Detail.(*scan.Link); ok {
				// The lines that repeat a connection on further channels have no records.
				for again := link.Again; again != 0; again &= again - 1 {
					link.Channel = int32(bits.TrailingZeros64(again))
					readings = append(readings, readMessage(record, readHeader(record)))
				}
			}
		case record.Class != scan.Unknown:
			readings = append(readings, readMessage(record, explainedLine{}))
		}
	})
	if err != nil || headerAdded {
		return readings, err
	}
	for _, event := range contents.Documents.Events {
		if event.Kind != parsed.EventPlacement {
			readings = append(readings, readEvent(event))
		}
	}
	for _, table := range contents.Documents.Tables {
		for _, row := range table.Rows {
			readings = append(readings, readRow(row))
		}
	}
	return readings, nil
}

// widestValue is the widest that the column of values gets. A longer value has a line of its own.
const widestValue = 30

func printReading(p *text.Printer, r explainedLine) {
	p.Wrap(0, r.summary)
	width := 0
	for _, f := range r.fields {
		if len(f.value) <= widestValue {
			width = max(width, len(f.value))
		}
	}
	if len(r.fields) > 0 {
		p.Printf("\n")
	}
	margin := indent + width + indent
	for _, f := range r.fields {
		first, rest := firstLine(f.meaning, text.Width-margin)
		if len(f.value) > width {
			p.Printf("%*s%s\n", indent, "", p.Bold(f.value))
			rest = f.meaning
		} else {
			p.Printf("%*s%s%*s%s\n", indent, "", p.Bold(f.value), margin-indent-len(f.value), "", first)
		}
		p.Wrap(margin, rest)
	}
}

// firstLine cuts prose at the last space that fits.
func firstLine(prose string, width int) (first, rest string) {
	if len(prose) <= width {
		return prose, ""
	}
	cut := max(0, strings.LastIndexByte(prose[:width+1], ' '))
	return prose[:cut], prose[cut:]
}

// printFindings says what the rules make of the lines by themselves.
func printFindings(p *text.Printer, findings []rules.Finding) {
	for _, f := range findings {
		if len(f.Evidence) == 0 || f.Kind == rules.KindSkipped {
			continue
		}
		p.Printf("\n%s (%s)\n", p.Severity(f.Severity, string(f.Severity)), f.Rule)
		p.Wrap(indent, strings.TrimSuffix(f.Message, ".")+". "+f.Detail)
		if f.Severity != rules.Note {
			p.Wrap(indent, "Fix: "+f.Fix)
			p.Wrap(indent, "This rests on the pasted text alone. 'ncclscope analyze' on the logs of all ranks can tell cause from consequence.")
		}
	}
}
