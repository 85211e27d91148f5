package text

import (
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
)

func TestLogTextCannotSteerTheTerminal(t *testing.T) {
	const hostile = "a\x1b]0;title\x07\x9b2J%s\rb"
	var out strings.Builder
	Findings(NewPrinter(&out), []ncclscope.Finding{{
		Rule: "rule", Severity: rules.Error, Message: hostile, Detail: hostile, Fix: hostile,
		Evidence: []parse.Line{{Path: hostile, Number: 1, Text: hostile}},
	}})
	if strings.ContainsAny(out.String(), "\x1b\x07\r\u009b") || strings.Count(out.String(), "2J%s") != 5 {
		t.Errorf("got %q", out.String())
	}
}

func TestColourOnlyWhereAskedFor(t *testing.T) {
	if got := (&Printer{colours: true}).Bold("x"); !strings.HasPrefix(string(got), "\x1b[1mx") {
		t.Errorf("on a terminal: %q", got)
	}
	if got := NewPrinter(&strings.Builder{}).Bold("x"); got != "x" {
		t.Errorf("into a buffer: %q", got)
	}
}

func TestPlotPlacesEachMark(t *testing.T) {
	row := ncclscope.Row{MeasuredBusBW: new(2.0), LowBusBW: new(4.0), ExpectedBusBW: new(5.0), HighBusBW: new(7.0), HealthyBusBW: new(10.0)}
	if got, want := plot(row, chartColumns-1), "  ● ░│░░  ◇"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
