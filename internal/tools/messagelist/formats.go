package main

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	formatPart = regexp.MustCompile(`"((?:[^"\\\n]|\\.)*)"|#?\w+`)
	conversion = regexp.MustCompile(` *%[-+#0-9.*']*(?:hh|h|ll|l|z|j|t|L)?[a-zA-Z%]`)
	unescaper  = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`)
)

func joinLiterals(source string) string {
	var format strings.Builder
	for _, part := range formatPart.FindAllStringSubmatch(source, -1) {
		switch {
		case part[0][0] == '"':
			format.WriteString(part[1])
		case strings.HasPrefix(part[0], "PRI"):
			format.WriteByte('d')
		default:
			format.WriteString("%s")
		}
	}
	line, _, _ := strings.Cut(format.String(), `\n`)
	line, _, _ = strings.Cut(line, `\t`)
	return unescaper.Replace(line)
}

// openingOf returns a format's first words in the catalogue's notation, or nothing where they would match too much.
func openingOf(format string) string {
	format = conversion.ReplaceAllStringFunc(format, func(spec string) string {
		spaces, _, _ := strings.Cut(spec, "%")
		switch spec[len(spec)-1] {
		case '%':
			return spaces + "%"
		case 's', 'c', 'm':
			return spaces + "%s"
		}
		return spaces + "%d"
	})
	const enoughLetters, fewestLetters = 22, 8
	var opening string
	for word := range strings.SplitAfterSeq(strings.TrimSpace(format), " ") {
		if opening += word; fixedLetters(opening) >= enoughLetters {
			break
		}
	}
	for strings.HasSuffix(opening, "%s") || strings.HasSuffix(opening, " ") || strings.HasSuffix(opening, ".") {
		opening = strings.TrimRight(strings.TrimSuffix(opening, "%s"), " .")
	}
	// The reader takes a leading %s for one word, which a space, a colon or a slash ends.
	if rest, leading := strings.CutPrefix(opening, "%s"); fixedLetters(opening) < fewestLetters || leading && !strings.ContainsAny(rest[:1], " :/") {
		return ""
	}
	return opening
}

// subsystem is the label that many messages share, and that therefore identifies none.
var subsystem = regexp.MustCompile(`^([A-Z]+|%s)/\w+`)

func fixedLetters(opening string) int {
	letters := 0
	for _, r := range strings.NewReplacer("%d", "", "%s", "").Replace(subsystem.ReplaceAllString(opening, "")) {
		if unicode.IsLetter(r) {
			letters++
		}
	}
	return letters
}
