package events

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// An error's prose may quote the token that was refused, or the signed link that failed. No list of issuers would hold
// them all, so what goes is whatever no reader needs: strings that are not made of words, the parts of a link around
// its host and path, and a value that the sentence itself calls a secret.

var (
	// Each of these has what is left out as its only group.
	linkUser    = regexp.MustCompile(`://(\S+)@`)
	linkQuery   = regexp.MustCompile(`(?:://|/)[^\s?#]*[?#]([^\s'"<>=]*=[^\s'"<>]*)`)
	namedSecret = regexp.MustCompile(`(?i)(?:token|secret|pass(?:word|wd|phrase)|credentials?|signature|` +
		`cookie|bearer|basic|(?:api|access|secret|private|license|account)[ _-]?key)(?: is| was)?['"]?[ :=]+` +
		`('[^']+'|"[^"]+"|[^\s'"]*(?:[a-z][\d!@#$%^&*]|[\d!@#$%^&*][a-z])[^\s'"]*)`)
	// A web token has three parts, of which only the first has a form of its own.
	webTokenOrUUID = regexp.MustCompile(`(eyJ[\w-]{8,}\.[\w.-]+|[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})`)

	longRun = regexp.MustCompile(`[A-Za-z\d]{16,}`)
	hump    = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|\d+`)
	// unspeakable fits letters with no vowel, or with five consonants in a row.
	unspeakable = regexp.MustCompile(`(?i)^[^aeiouy]+$|[^aeiouy]{5}`)
	// cachedFile fits a local file that is named after a hash, as caches name theirs, up to the first letter of its
	// extension. Its group is that name.
	cachedFile = regexp.MustCompile(`(?:^|[\s'"])(?:/[\w.+-]+)+/((?:[a-z_]+[_-])?[\da-f]{16,}(?:[_-][a-z]+)*)\.[a-z]$`)
	// machineName fits an address and a symbol of C++.
	machineName = regexp.MustCompile(`^(?:0x[[:xdigit:]]{1,16}$|_Z[A-Z\d])`)
)

// secretWords has a part of each word with which namedSecret begins.
var secretWords = []string{"token", "secret", "pass", "credential", "signature", "cookie", "bearer", "basic", "key"}

const longestWord = 23

// proseKinds are the events whose lines may hold any text of the application's.
var proseKinds = slices.Concat(launcherKinds, []parsed.EventKind{
	parsed.EventException, parsed.EventCUDAError, parsed.EventNCCLError, parsed.EventRendezvous, parsed.EventNotice,
	parsed.EventStart, parsed.EventRunning,
})

// withoutSecrets splits the parts of a line that are kept around each possible secret. As there, nil is the whole line.
func withoutSecrets(event *parsed.Event, body string, parts []string) []string {
	if event.Traceback == nil && !slices.Contains(proseKinds, event.Kind) {
		return parts
	}
	kept := parts
	if parts == nil {
		kept = []string{body}
	}
	var split []string
	for _, part := range kept {
		at := 0
		for _, secret := range secretsIn(part, event.Match) {
			if secret.Start >= at {
				split = append(split, part[at:secret.Start])
			}
			at = max(at, secret.End)
		}
		split = append(split, part[at:])
	}
	if len(split) == len(kept) {
		return parts
	}
	return split
}

// secretsIn returns the stretches that may be secrets, by their starts. They may overlap.
func secretsIn(text string, match *message.Match) []message.Span {
	var found []message.Span
	if len(text) > maxEventBytes {
		found, text = append(found, message.Span{Start: maxEventBytes, End: len(text)}), text[:maxEventBytes]
	}
	for _, pattern := range patternsFor(text) {
		for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
			found = append(found, message.Span{Start: at[2], End: at[3]})
		}
	}
	for start, end := range longStrings(text) {
		found = append(found, randomStretches(text, start, end)...)
	}
	if len(found) == 0 {
		return nil
	}
	// A container's name or a job's is as random as a token, and the rules need it.
	ofLauncher := match.Entry().Part == message.Launcher
	for _, field := range match.Spans(text) {
		if field.Field != nil &&
			(ofLauncher || field.Field.Kind != message.FreeText && field.Field.Kind != message.Path) {
			found = slices.DeleteFunc(found, func(s message.Span) bool {
				return field.Start <= s.Start && s.End <= field.End
			})
		}
	}
	slices.SortFunc(found, func(a, b message.Span) int { return a.Start - b.Start })
	return found
}

// patternsFor returns those that a text may fit. They are slow, and a failed job prints many thousands of such lines.
func patternsFor(text string) (patterns []*regexp.Regexp) {
	if strings.Contains(text, "://") && strings.Contains(text, "@") {
		patterns = append(patterns, linkUser)
	}
	if strings.ContainsAny(text, "?#") && strings.Contains(text, "=") {
		patterns = append(patterns, linkQuery)
	}
	lower := strings.ToLower(text)
	if slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(lower, word) }) {
		patterns = append(patterns, namedSecret)
	}
	const dashesInUUID = 4
	if strings.Contains(text, "eyJ") || strings.Count(text, "-") >= dashesInUUID {
		patterns = append(patterns, webTokenOrUUID)
	}
	return patterns
}

// longStrings yields the start and the end of each long run of the characters of Base64 and of names, with its padding.
func longStrings(text string) iter.Seq2[int, int] {
	const shortest = 16
	return func(yield func(start, end int) bool) {
		for start := 0; start < len(text); start++ {
			end := start
			for end < len(text) && isInLongString(text[end]) {
				end++
			}
			if end-start >= shortest && !yield(start, len(text)-len(strings.TrimLeft(text[end:], "="))) {
				return
			}
			start = end
		}
	}
}

func isInLongString(c byte) bool {
	return c-'a' < 26 || c-'A' < 26 || c-'0' <= 9 || c == '_' || c == '+' || c == '/' || c == '-'
}

// randomStretches returns a long string if it is random. Of a path it returns only the random names.
func randomStretches(text string, start, end int) (found []message.Span) {
	whole := text[start:end]
	if strings.HasPrefix(text[end:], ".") {
		name := cachedFile.FindStringSubmatchIndex(text[:min(end+len(".e"), len(text))])
		if name != nil && name[2] > start {
			return randomStretches(text[:name[2]], start, name[2])
		}
	}
	isPath := whole[0] == '/' || start > 0 && text[start-1] == '.'
	if isScrambled(whole) || !isPath && isRandom(whole) {
		return []message.Span{{Start: start, End: end}}
	}
	for name := range strings.SplitSeq(whole, "/") {
		if isRandom(name) {
			found = append(found, message.Span{Start: start, End: start + len(name)})
		}
		start += len(name) + 1
	}
	return found
}

// isRandom reports whether a string is scrambled, or has a long run of letters and digits that is not made of words.
func isRandom(text string) bool {
	isOpaque := func(run string) bool {
		unbroken := len(run) > longestWord && run == strings.ToLower(run)
		return strings.Trim(run, format.DecimalDigits) != "" && (unbroken || !isMadeOfWords(run))
	}
	return isScrambled(text) ||
		!machineName.MatchString(text) && slices.ContainsFunc(longRun.FindAllString(text, -1), isOpaque)
}

// isScrambled reports whether a string is like Base64, whose few signs may leave no long run between them.
func isScrambled(text string) bool {
	const shortest = 20
	var small, capitals, signs int
	for _, c := range []byte(text) {
		switch {
		case c-'a' < 26:
			small++
		case c-'A' < 26:
			capitals++
		case c-'0' > 9:
			signs++
		}
	}
	mixed := 5*min(small, capitals) >= small+capitals && 2*(small+capitals) > len(text)
	return len(text) >= shortest && mixed && 6*signs < len(text) &&
		!machineName.MatchString(text) && !isMadeOfWords(text)
}

// isMadeOfWords reports whether most of a name is words that can be spoken, as in "XLMRobertaForMaskedLM".
func isMadeOfWords(name string) bool {
	const shortestWord, mostOtherPieces = 3, 4
	inWords, others := 0, 0
	for _, piece := range hump.FindAllString(name, -1) {
		isWord := len(piece) >= shortestWord && len(piece) <= longestWord && piece[1] >= 'a'
		if isWord && !unspeakable.MatchString(piece) {
			inWords += len(piece)
		} else {
			others++
		}
	}
	return others <= mostOtherPieces && 3*inWords >= 2*len(name)
}
