// Package text draws results for a terminal.
package text

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/fatih/color"
	"golang.org/x/term"

	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Width is where prose is wrapped. It is fixed, so that the same input gives the same bytes.
const Width = 100

// Styled is text that is safe to print as it is. Its colour codes are our own.
type Styled string

// Printer writes to a terminal, or without colour to anything else. It keeps the first error.
type Printer struct {
	w       io.Writer
	colours bool
	err     error
	// shortPaths holds the short form of each input whose last parts alone would not tell it from another.
	shortPaths map[string]string
}

// IsTerminal reports whether a person watches w.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// NewPrinter uses colour only on a terminal, and not where NO_COLOR is set.
func NewPrinter(w io.Writer) *Printer {
	return &Printer{w: w, colours: IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Err returns the first error in writing.
func (p *Printer) Err() error { return p.err }

// Printf is fmt.Fprintf, but for control characters in the arguments, which are replaced.
func (p *Printer) Printf(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		switch arg.(type) {
		case Styled, int, int32, int64, uint64, float64, bool:
			safe[i] = arg
		default:
			safe[i] = words.Printable(fmt.Sprint(arg))
		}
	}
	if p.err == nil {
		_, p.err = fmt.Fprintf(p.w, format, safe...)
	}
}

func (p *Printer) style(text string, attributes ...color.Attribute) Styled {
	text = words.Printable(text)
	if !p.colours || text == "" {
		return Styled(text)
	}
	style := color.New(attributes...)
	style.EnableColor()
	return Styled(style.Sprint(text))
}

// Bold marks what to read first.
func (p *Printer) Bold(text string) Styled { return p.style(text, color.Bold) }

// Faint marks what may be skipped.
func (p *Printer) Faint(text string) Styled { return p.style(text, color.Faint) }

// Good marks what is as it should be.
func (p *Printer) Good(text string) Styled { return p.style(text, color.FgGreen, color.Bold) }

// Severity gives text the colour of a severity.
func (p *Printer) Severity(severity rules.Severity, text string) Styled {
	switch severity {
	case rules.Error:
		return p.style(text, color.FgRed, color.Bold)
	case rules.Warning:
		return p.style(text, color.FgYellow, color.Bold)
	default:
		return p.style(text, color.FgCyan)
	}
}

// Wrap prints a paragraph at an indent.
func (p *Printer) Wrap(indent int, text string) {
	for _, line := range wrapped(text, Width-indent) {
		p.Printf("%*s%s\n", indent, "", line)
	}
}

func wrapped(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && columns(lines[last])+1+columns(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func columns(text string) int { return utf8.RuneCountInString(text) }
