// Package redact replaces the names in a job's text with stable stand-ins.
//
// It works a word at a time, because the words of a log repeat and the
// patterns then run once for each. Each finder claims the stretches that it
// knows, and what is claimed is not looked at again.
package redact

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
)

// Redactor gives each name the same stand-in wherever it stands. It is not safe for concurrent use.
type Redactor struct {
	names
	addresses
	standIns map[original]string
	counts   map[string]int
	cache    map[setting]string
}

// original is a name, with the kind of thing that it names.
type original struct{ kind, name string }

// New returns a Redactor that knows the job's hosts. With careful set, a name of
// letters alone is replaced only where a name is expected, in case it is also a word of the log.
func New(hosts []string, careful bool) *Redactor {
	r := &Redactor{standIns: map[original]string{}, counts: map[string]int{}, cache: map[setting]string{}, addresses: newAddresses()}
	r.names = newNames(hosts, careful)
	// Numbering in order keeps the order of hosts, on which the order of findings may rest.
	for _, host := range slices.Sorted(slices.Values(hosts)) {
		r.Host(host)
	}
	return r
}

// standIn returns the stand-in of a name, and makes it from a serial number if there is none yet.
func (r *Redactor) standIn(kind, name string, numbered func(n int) string) string {
	key := original{kind, name}
	for r.standIns[key] == "" {
		r.counts[kind]++
		if made := numbered(r.counts[kind]); made != name && r.known[made] == "" {
			r.standIns[key] = made
		}
	}
	return r.standIns[key]
}

func (r *Redactor) numbered(kind, name string) string {
	return r.standIn(kind, name, func(n int) string { return fmt.Sprint(kind, n) })
}

// setting is a word with what its line says about it.
type setting struct {
	text string
	// expects is the kind of name that the word before announces, or empty.
	expects string
	// identifiers is true in a line about GUIDs, GIDs or UUIDs, where a long number is one.
	identifiers bool
	// prefix is true for the first word of a line, where a launcher puts the host.
	prefix bool
	// header is true before the "[device]" of NCCL's header, and listed in a line that says where a rank or a process runs.
	header, listed bool
	// path is true where the whole word is a path, and file where it is an input's.
	path, file bool
	// message is true in a line of NCCL's, and argument after a command's option.
	message, argument bool
}

// word is a setting being redacted.
type word struct {
	setting
	claims []claim
	taken  []bool
}

type claim struct {
	start, end int
	standIn    string
}

func (w *word) free(start, end int) bool { return !slices.Contains(w.taken[start:end], true) }

// claim replaces a stretch unless part of it is claimed already.
func (w *word) claim(start, end int, standIn func(text string) string) {
	if start < end && w.free(start, end) {
		w.claims = append(w.claims, claim{start, end, standIn(w.text[start:end])})
		for i := start; i < end; i++ {
			w.taken[i] = true
		}
	}
}

func keep(text string) string { return text }

// maxCached bounds the memory that a log of ever new words can take.
const maxCached = 1 << 19

func (r *Redactor) word(s setting) string {
	// Ranks, channels and sizes are most of a log's distinct words.
	numeric := !strings.ContainsFunc(s.text, func(c rune) bool { return (c < '0' || c > '9') && !strings.ContainsRune("[]->/|", c) })
	if numeric && !s.identifiers && !s.path && r.known[s.text] == "" {
		return s.text
	}
	if done, ok := r.cache[s]; ok {
		return done
	}
	s.text = strings.Clone(s.text)
	w := &word{setting: s, taken: make([]bool, len(s.text))}
	for _, find := range []func(*word){keepPublicLinks, r.findHardware, r.findAddresses, r.findUsers, r.findHosts, r.findIdentifiers, r.findPaths} {
		find(w)
	}
	slices.SortFunc(w.claims, func(a, b claim) int { return cmp.Compare(a.start, b.start) })
	var done strings.Builder
	at := 0
	for _, c := range w.claims {
		done.WriteString(s.text[at:c.start] + c.standIn)
		at = c.end
	}
	done.WriteString(s.text[at:])
	if len(r.cache) == maxCached {
		clear(r.cache)
	}
	r.cache[s] = done.String()
	return done.String()
}

var identifierWords = []string{"GUID", "guid", "GID", "Gid", "gid", "UUID", "uuid", "host_hash", "ostHash", "Serial"}

// environmentPattern matches a variable in the JSON of nccl-tests, which holds the whole environment.
var environmentPattern = regexp.MustCompile(`([\[,]|^)\s*"([A-Za-z_][\w%()]*)=(?:[^"\\]|\\.)*"`)

// withoutEnvironment empties the variables that do not bear on NCCL.
func withoutEnvironment(line string) string {
	if !strings.Contains(line, `"env"`) && !strings.HasPrefix(strings.TrimLeft(line, " \t"), `"`) {
		return line
	}
	return environmentPattern.ReplaceAllStringFunc(line, func(entry string) string {
		name, _, _ := strings.Cut(entry, "=")
		if settingPattern.MatchString(name) || strings.Contains(entry, "NCCL ") {
			return entry
		}
		return name[:strings.IndexByte(name, '"')] + `"OTHER="`
	})
}

// Line redacts one line. It also learns the hosts and users that the line reveals,
// so a text needs two passes for those to be replaced in the lines before.
func (r *Redactor) Line(line string) string {
	line = withoutEnvironment(line)
	var done strings.Builder
	done.Grow(len(line) + 16)
	s := setting{prefix: true, message: strings.Contains(line, "NCCL INFO") || strings.Contains(line, "NCCL WARN")}
	s.identifiers = slices.ContainsFunc(identifierWords, func(word string) bool { return strings.Contains(line, word) })
	previous := ""
	variable := "" // the one that NCCL says is set to the line's last word
	for line != "" {
		start := 0
		for start < len(line) && line[start] <= ' ' {
			start++
		}
		end := start
		for end < len(line) && line[end] > ' ' {
			end++
		}
		done.WriteString(line[:start])
		s.text, line = line[start:end], line[end:]
		s.header = len(line) > 3 && (line[1] == '[' && (isDigit(line[2]) || line[2] == '-') || strings.HasPrefix(line, " NCCL ")) && strings.Contains(s.text, ":")
		if s.path = line == "" && strings.HasSuffix(variable, "_FILE"); line == "" && announced[variable] == hostKind {
			s.expects = hostKind
		}
		done.WriteString(r.word(s))
		if strings.HasPrefix(s.text, "NCCL_") && s.message {
			variable = s.text
		}
		s.advance(previous)
		previous = s.text
	}
	return done.String()
}

// advance makes a word the setting of the next.
func (s *setting) advance(previous string) {
	switch s.text {
	case ":", "=":
		s.expects = expectation(previous + s.text)
		return
	case "Pid", "PID", "process", "rank", "Rank":
		s.listed = true
	}
	s.prefix, s.expects = false, expectation(s.text)
	s.argument = strings.HasPrefix(s.text, "--") && len(s.text) > 2 && isWordByte(s.text[2]) && !strings.Contains(s.text, "=") || s.text == "-A" || s.text == "-J" || s.text == "-p"
}

// NextPass forgets the words that were redacted before all names were known.
func (r *Redactor) NextPass() { clear(r.cache) }

// FileName redacts the path of an input.
func (r *Redactor) FileName(path string) string {
	return r.word(setting{text: path, path: true, file: true})
}

// WriteKey writes the stand-ins and their originals as CSV.
func (r *Redactor) WriteKey(w io.Writer) error {
	rows := [][]string{{"kind", "stand-in", "original"}}
	for _, key := range slices.SortedFunc(maps.Keys(r.standIns), func(a, b original) int {
		x, y := r.standIns[a], r.standIns[b]
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(len(x), len(y)), cmp.Compare(x, y), cmp.Compare(a.name, b.name))
	}) {
		name := words.Printable(key.name)
		if strings.ContainsAny(name[:1], "=+-@") {
			// A spreadsheet would run it as a formula.
			name = "'" + name
		}
		rows = append(rows, []string{key.kind, r.standIns[key], name})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
