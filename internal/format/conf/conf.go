// Package conf reads nccl.conf as NCCL does: it splits each line at its first "=", trims and unquotes nothing, and
// keeps the first value of each variable.
package conf

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Settings are the lines of a file that is named like nccl.conf, or that follow a command which prints one.
var Settings = format.LineFormat{Keywords: format.Keywords("NCCL_", "RCCL_", `NCCL\_`, "nccl.conf"), Read: read}

var (
	fileName    = regexp.MustCompile(`nccl\.conf(?:\.(?:txt|gz|xz|bz2|zst|lz4))*$`)
	catCommand  = regexp.MustCompile(`(?:^|[$#%] +)(?:sudo +)?cat +(\S*nccl\.conf) *$`)
	settingLine = regexp.MustCompile(`^(\s*)(export\s+)?(\w+)(\s*)=(.*)$`)
	// nextVariable is a second one on a line, which is no setting and may be private.
	nextVariable = regexp.MustCompile(`=.*?([\s;]+[A-Za-z_]\w*=)`)
	// shellValue is a value as a shell would end it: before a comment, and without the space around it.
	shellValue = regexp.MustCompile(`^\s*("[^"]*"|'[^']*'|.*?)(\s+#.*|\s*)$`)
)

// file is one nccl.conf while it is read.
type file struct {
	source parsed.SettingSource
	// pasted is true where the space around a line may be the ticket's, and not the file's.
	pasted bool
	first  map[string]string
}

func newFile(name string, pasted bool) file {
	f := file{source: parsed.InUserConf, pasted: pasted, first: map[string]string{}}
	if base := path.Base(name); strings.HasPrefix(base, "nccl.conf") || strings.HasPrefix(base, "etc") {
		f.source = parsed.InSystemConf
	}
	return f
}

func read(in *format.Input, l *format.Line) bool {
	if match := format.SubmatchWith(l.Body, "cat ", catCommand); match != nil {
		const maxComments = 64
		in.CopyAs("$ cat " + path.Base(match[1]))
		// What ncclscope collect saved has the file's own spaces.
		in.Open(l, &catOutput{newFile(match[1], path.Base(in.Path) != "variables.txt")}, maxComments)
		return true
	}
	if !strings.Contains(in.Path, "nccl.conf") || !fileName.MatchString(in.Path) {
		return false
	}
	f := format.State[file](in)
	if f.first == nil {
		*f = newFile(strings.ReplaceAll(in.Path, `\`, "/"), false)
	}
	return f.take(in, l)
}

// catOutput is the output of cat.
type catOutput struct{ file }

// Take goes on past a comment or another program's variable, and takes neither: they may be private.
func (p *catOutput) Take(in *format.Input, l *format.Line) bool {
	if p.take(in, l) {
		return true
	}
	text := strings.TrimSpace(l.Body)
	if isComment := strings.HasPrefix(text, "#"); !isComment && !settingLine.MatchString(text) {
		in.EndBlock(l.From.Speaker)
	}
	return false
}

func (*catOutput) Finish(*format.Input) {}

func (f *file) take(in *format.Input, l *format.Line) bool {
	text := l.Body
	if f.pasted {
		text = strings.TrimSpace(text)
	}
	if next := nextVariable.FindStringSubmatchIndex(text); next != nil && !strings.Contains(text[:next[2]], "#") {
		l.Text, _, _ = strings.Cut(l.Text, text[next[2]:next[3]])
		text = text[:next[2]]
	}
	match := settingLine.FindStringSubmatch(text)
	if match == nil || !format.IsVariable(match[3]) {
		return false
	}
	in.CopyAs(text[:len(text)-len(afterHash(text))])
	const maxVariables = 512
	if len(f.first) >= maxVariables || !in.Afford(l.Line) {
		return true
	}
	indent, export, name, gap := match[1], match[2], match[3], match[4]
	meant, taken, flaw := readValue(match[5])
	if at := strings.IndexByte(l.Text, '#'); at >= 0 { // a comment is no setting, and may be private
		l.Text = l.Text[:at+1]
	}
	line := l.Line
	earlier, repeated := f.first[name]
	switch {
	case export != "":
		flaw = parsed.FlawExport
	case indent+gap != "":
		flaw = parsed.FlawSpaceInName
	case repeated && earlier == meant:
		flaw = ""
	case repeated:
		flaw = parsed.FlawRepeated
	default:
		f.first[name] = taken
		in.Docs.Settings = append(in.Docs.Settings,
			parsed.Setting{Name: name, Value: format.Shortened(taken), Source: f.source, Line: line})
	}
	in.Found(parse.KindSettings)
	const maxFlaws = 64
	if flaw != "" && len(in.Docs.FlawedSettings) < maxFlaws {
		setting := parsed.Setting{Name: name, Value: format.Shortened(meant), Source: f.source, Line: line}
		in.Docs.FlawedSettings = append(in.Docs.FlawedSettings, parsed.FlawedSetting{Setting: setting, Flaw: flaw})
	}
	return true
}

// readValue returns what a value's writer meant, what NCCL makes of it, and why the two differ.
func readValue(written string) (meant, taken string, flaw parsed.ConfFlaw) {
	match := shellValue.FindStringSubmatch(written)
	meant, taken = match[1], written
	comment := strings.TrimSpace(match[2])
	if comment != "" {
		taken = written[:len(written)-len(strings.TrimLeft(match[2], " \t"))+1]
	}
	quoted := len(meant) >= 2 && slices.Contains([]byte(`"'`), meant[0]) && meant[len(meant)-1] == meant[0]
	if quoted {
		meant = meant[1 : len(meant)-1]
	}
	// NCCL reads a number with strtoll, which passes over spaces, stops at a comment, and gives 0 for a quote.
	_, err := strconv.ParseInt(meant, 0, 64)
	switch isNumber := err == nil; {
	case isNumber && (!quoted || meant == "0"):
		return meant, meant, ""
	case isNumber:
		return meant, "0", parsed.FlawQuotes
	case quoted:
		return meant, taken, parsed.FlawQuotes
	case comment != "":
		return meant, taken, parsed.FlawComment
	case meant != written:
		return meant, taken, parsed.FlawSpaceInValue
	case strings.Contains(meant, "$") || strings.HasPrefix(meant, "~/"):
		return meant, taken, parsed.FlawExpansion
	}
	return meant, taken, ""
}

func afterHash(text string) string {
	_, comment, _ := strings.Cut(text, "#")
	return comment
}
