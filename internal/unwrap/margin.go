package unwrap

import (
	"bytes"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"
)

// The widths at which programs wrap, in characters. Mail programs and editors keep to the lower part.
const narrowest, widest, widestProse = 40, 400, 100

// overflowStyle is what a program did to the lines that were wider than its margin.
type overflowStyle int

const (
	brokenAtColumn overflowStyle = iota // by a terminal
	brokenAtSpace                       // by a mail program or an editor
	cutOff                              // by a pager
)

// margin is the width that a pasted text was fitted to.
//
// No line says that it was broken. What shows it is that lines of several different wordings reach the same width
// and none passes it, and that what follows them does not start as the text's other lines do.
type margin struct {
	width int
	overflowStyle
	quoting int // the length of the indent or the "> " that every line has
	// openings are those of the lines that follow one too short to have been broken.
	openings map[opening]bool
	// trimmed is true where a space at the end of a fragment is lost.
	trimmed bool
}

// opening is the start of a line, with each number made 0 and each run of spaces one.
type opening [8]byte

func openingOf(line []byte) (o opening) {
	n := 0
	for _, c := range line {
		if isDigit(c) {
			c = '0'
		}
		if n == len(o) {
			break
		} else if n == 0 || c != o[n-1] || c != '0' && c != ' ' {
			o[n], n = c, n+1
		}
	}
	return o
}

var (
	header = regexp.MustCompile(`\w:\d+:\d+ \[-?\d+\] `)
	// usualStart holds a fence, a line of nccl-tests behind srun's label or none, and what tracebacks start with.
	usualStart    = regexp.MustCompile(`^(?:\x60{3}|(?: *\d+: )?(?:# | +\d+ +\d+ +[a-z]\w+ |\d+ +\d+ +[a-z]\w+ .*\d  )|[NR]CCL version |Traceback |\[rank\d)`)
	leadingHeader = regexp.MustCompile(`^[\w.-]+:\d+:\d+ \[-?\d+\] `)
)

func hasHeader(line []byte) bool        { return bytes.Contains(line, []byte("] ")) && header.Match(line) }
func startsWithHeader(line []byte) bool { return leadingHeader.Match(line) }

// messageOf returns what follows "NCCL INFO" or "NCCL WARN", and whether the line has that.
func messageOf(line []byte) ([]byte, bool) {
	_, level, _ := bytes.Cut(line, []byte("NCCL "))
	if bytes.HasPrefix(level, []byte("INFO")) || bytes.HasPrefix(level, []byte("WARN")) {
		return level[len("INFO"):], true
	}
	return line, false
}

// wordingOf returns the words of a line's message, or of all of it, without its numbers, addresses and ids.
func wordingOf(line []byte) string {
	message, _ := messageOf(line)
	var wording []byte
	for word := range bytes.FieldsFuncSeq(message,
		func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if !bytes.ContainsAny(word, "0123456789") && len(bytes.Trim(word, "abcdefABCDEF")) > 0 {
			wording = append(wording, word...)
		}
	}
	return string(wording)
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// findMargin returns nil for lines that show none.
func findMargin(lines [][]byte) *margin {
	// Prose around a paste has long lines of its own, so NCCL's lines are also measured alone.
	ofAll, ofMessages := 0, 0
	for _, line := range lines {
		if len(line) <= ofMessages {
			continue
		}
		width := utf8.RuneCount(line)
		ofAll = max(ofAll, width)
		if _, isMessage := messageOf(line); isMessage {
			ofMessages = max(ofMessages, width)
		}
	}
	for _, width := range slices.Compact([]int{ofMessages, ofAll}) {
		if width < narrowest || width > widest {
			continue
		}
		if m := marginAt(lines, width); m != nil {
			return m
		}
	}
	return nil
}

func marginAt(lines [][]byte, width int) *margin {
	if width > widestProse && !mayReachMargin(lines, width) {
		return nil
	}
	quoting := commonQuoting(lines)
	terminal := &margin{width: width, overflowStyle: brokenAtColumn, quoting: quoting}
	mail := &margin{width: width, overflowStyle: brokenAtSpace, quoting: quoting}
	atColumn := terminal.survey(lines)
	var atSpace breaks
	if width <= widestProse {
		atSpace = mail.survey(lines)
	}
	switch {
	case atSpace.showMail() && len(atSpace.broken) > 2*len(atColumn.broken)/3:
		return mail
	case atColumn.showTerminal():
		return terminal
	case atSpace.showMail():
		return mail
	case atColumn.showPager():
		return &margin{width: width, overflowStyle: cutOff}
	}
	return nil
}

// mayReachMargin spares most logs the survey: their longest lines are of one wording, and other messages follow them.
func mayReachMargin(lines [][]byte, width int) bool {
	var first []byte
	for i, line := range lines {
		if len(line) < width || utf8.RuneCount(line) != width {
			continue
		}
		message, _ := messageOf(line)
		if first == nil {
			first = message
		}
		if _, messageFollows := messageOf(lines[min(i+1, len(lines)-1)]); !messageFollows || openingOf(message) != openingOf(first) {
			return true
		}
	}
	return false
}

func commonQuoting(lines [][]byte) int {
	var common []byte
	for _, line := range lines {
		rest := bytes.TrimLeft(line, "> ")
		if len(rest) == 0 || rest[0] == '`' {
			continue
		}
		if common == nil {
			common = line[:len(line)-len(rest)]
		}
		for !bytes.HasPrefix(line, common) {
			common = common[:len(common)-1]
		}
		if len(common) == 0 {
			break
		}
	}
	return len(common)
}

func (m *margin) unquoted(line []byte) []byte { return line[min(m.quoting, len(line)):] }

// isFull reports whether a line is so long that the next could be the rest of it.
func (m *margin) isFull(line, next []byte) bool {
	width := utf8.RuneCount(line)
	if m.overflowStyle == brokenAtColumn {
		return width == m.width || m.trimmed && width == m.width-1
	}
	word, _, _ := bytes.Cut(bytes.TrimLeft(m.unquoted(next), " "), []byte{' '})
	gap := 1
	if len(word) > 0 && bytes.Contains(line[len(line)/2:], []byte("  ")) &&
		(isDigit(word[0]) || string(word) == "N/A") {
		gap = 8 // between the columns of a table
	}
	return width <= m.width && width+gap+utf8.RuneCount(word) > m.width
}

// startsAfresh reports whether next is a line of its own, where the one before it began with first.
func (m *margin) startsAfresh(first, next []byte) bool {
	first, next = m.unquoted(first), m.unquoted(next)
	if len(bytes.TrimSpace(next)) == 0 || usualStart.Match(next[:min(len(next), 64)]) {
		return true
	}
	if next[0] == '\t' ||
		bytes.HasPrefix(bytes.TrimLeft(next, " "), []byte{'<'}) && bytes.HasSuffix(first, []byte{'>'}) {
		return true
	}
	if o := openingOf(next); m.openings[o] || o == openingOf(first) {
		return true
	}
	// Behind a long prefix, the header itself may be what was broken.
	return hasHeader(next) &&
		(hasHeader(first) || startsWithHeader(next) && m.overflowStyle == brokenAtColumn && !endsInName(first))
}

func endsInName(line []byte) bool {
	return len(line) > 0 && bytes.IndexByte(line, ']') >= 0 && isLetter(line[len(line)-1])
}

// breaks holds the wordings of the lines that reach a margin, each with whether it is NCCL's.
type breaks struct {
	broken, whole map[string]bool
	count         int  // of the broken lines
	certain       bool // one of them is among the wholeLines
}

// survey learns how lines start, and then sorts the full ones by what follows them.
func (m *margin) survey(lines [][]byte) breaks {
	m.openings = map[opening]bool{}
	keepsSpaces := false
	m.trimmed = m.overflowStyle == brokenAtColumn
	for i, line := range lines {
		if i == 0 || !m.isFull(lines[i-1], line) {
			m.openings[openingOf(m.unquoted(line))] = true
		}
		keepsSpaces = keepsSpaces || len(line) >= m.width && line[len(line)-1] == ' '
	}
	m.trimmed = m.trimmed && !keepsSpaces
	b := breaks{broken: map[string]bool{}, whole: map[string]bool{}}
	const maxTried = 32
	for i, tried := 1, 0; i < len(lines); i++ {
		line, next := lines[i-1], lines[i]
		if !m.isFull(line, next) {
			continue
		}
		_, isMessage := messageOf(line)
		afresh := m.startsAfresh(line, next)
		if !afresh && !b.certain && tried < maxTried {
			whole, _ := m.wholeLine(lines[i-1:])
			b.certain, tried = completes(line, whole), tried+1
		}
		switch {
		case !m.isTelling(line):
		case afresh:
			b.whole[wordingOf(line)] = isMessage
		// An application's table has one full line after another.
		case isMessage || m.overflowStyle == brokenAtSpace || utf8.RuneCount(next) < m.width-1:
			b.broken[wordingOf(line)], b.count = isMessage, b.count+1
		}
	}
	return b
}

// wholeLines are the forms that figures and verdicts rest on. Nothing but a wrap parts one in two at the margin.
var wholeLines = []*regexp.Regexp{
	regexp.MustCompile(`:\d+:\d+ \[\d+\] (?:\S+:\d+ (?:\(\w+\) )?)?NCCL (?:INFO|WARN) +\S`),
	regexp.MustCompile(`GPU\d+(?:\s+(?:X|NV\d+|PIX|PXB|PHB|NODE|SYS))+\s+\d+[-,][\d,-]+\s+(?:[\d,-]+|N/A)(?:\s+N/A)?\s*$`),
	regexp.MustCompile(`INFO Channel \d+\S* : \d+\[\w+\] -> \d+\[\w+\] (?:\[\w+\] )?via (?:(?:P2P|SHM)/[\w /]+|NET/[\w ]+/\d+(?:\(\d+\))?(?:/Shared)?)$`),
	regexp.MustCompile(`INFO Channel \d+\S* : \d+\[\w+\] -> \d+\[\w+\] \[\w+\] via NET/[\w ]+/[\d()]+/GDRDMA`),
	regexp.MustCompile(`INFO (?:\w+ )?comm 0x\w+ rank \d+ nranks \d+ (?:\w+ \w+ )+- Init (?:START|COMPLETE)$`),
	regexp.MustCompile(`\d +\d+ +[a-z]\w+ +(?:[a-z]+ +)?(?:-?\d+ +)?(?:[\d.]+ +\d+\.\d+ +\d+\.\d+ +[\w/+-]+ *){2}$`),
}

func completes(line, joined []byte) bool {
	return slices.ContainsFunc(wholeLines, func(form *regexp.Regexp) bool {
		at := form.FindIndex(joined)
		return at != nil && at[0] < len(line) && !form.Match(line)
	})
}

// isTelling leaves out the lines that are full by design, as those of a box or a padded screen are, and for a break
// at a space those that a terminal could have broken too.
func (m *margin) isTelling(line []byte) bool {
	width := utf8.RuneCount(line)
	if m.overflowStyle == brokenAtSpace {
		return width < m.width-1
	}
	last, _ := utf8.DecodeLastRune(line)
	isDrawn := last > '~' || bytes.ContainsRune([]byte("|+=*# "), last) || bytes.HasSuffix(line, []byte("--"))
	return width == m.width && !isDrawn
}

func messagesAmong(wordings map[string]bool) (n int) {
	for _, isMessage := range wordings {
		if isMessage {
			n++
		}
	}
	return n
}

// A wording or two reach the same width by chance.
const fewWordings = 3

func (b breaks) showTerminal() bool {
	enough := len(b.broken) >= fewWordings || messagesAmong(b.broken) >= 2 && b.count >= fewWordings
	return b.certain || enough && len(b.broken) >= 2*len(b.whole)
}

// showMail goes by the lines that programs print, since prose is wrapped anyway and many a listing is narrow.
func (b breaks) showMail() bool {
	printed := 0
	for wording, isMessage := range b.broken {
		if isMessage || printedWords.MatchString(wording) {
			printed++
		}
	}
	return b.certain || printed >= fewWordings
}

var printedWords = regexp.MustCompile(`^rank|^nThread|^Rank(?:Group)?Pid|^sizecount|ProcessGroupNCCL|WorkNCCL|NCCLerror|DistBackendError`)

func (b breaks) showPager() bool { return len(b.broken) == 0 && messagesAmong(b.whole) >= fewWordings }

// wholeLine returns the first of the lines with its rest joined to it, and how many lines that took.
// A nil margin joins none.
func (m *margin) wholeLine(lines [][]byte) (line []byte, taken int) {
	line, taken = lines[0], 1
	if m == nil || m.overflowStyle == cutOff {
		return line, taken
	}
	// A screen that is copied with its padding has only full lines.
	padding := []byte("            ")
	for ; taken < len(lines); taken++ {
		last, next := lines[taken-1], lines[taken]
		if !m.isFull(last, next) || bytes.HasSuffix(last, padding) && bytes.HasSuffix(next, padding) ||
			m.startsAfresh(lines[0], next) {
			break
		}
		if taken == 1 {
			line = bytes.Clone(line)
		}
		line = m.joined(line, last, next)
	}
	return line, taken
}

// joined appends next to a line whose last fragment is given.
func (m *margin) joined(line, last, next []byte) []byte {
	next = m.unquoted(next)
	isExact := utf8.RuneCount(last) == m.width
	lostSpace := !isExact
	if m.overflowStyle == brokenAtSpace {
		n := len(last)
		atHyphen := n > 1 && last[n-1] == '-' && isLetter(last[n-2]) && isLetter(next[0])
		inLongWord := isExact && bytes.IndexByte(m.unquoted(last), ' ') < 0
		lostSpace = !bytes.HasSuffix(last, []byte{' '}) && !atHyphen && !inLongWord
	}
	if lostSpace {
		line = append(line, ' ')
	}
	return append(line, next...)
}

// cutsOff reports whether a line is an INFO that has lost its end.
// What is left of a warning still says more than nothing.
func (m *margin) cutsOff(line []byte) bool {
	return m != nil && m.overflowStyle == cutOff && bytes.Contains(line, []byte("NCCL INFO ")) &&
		utf8.RuneCount(line) >= m.width-1 && utf8.RuneCount(line) <= m.width
}
