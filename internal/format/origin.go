package format

import (
	"regexp"
	"strings"
)

// Origin is what a launcher's prefixes say about who printed a line.
type Origin struct {
	Speaker string // the same for all lines of one process; empty without a prefix
	Host    string
	Rank    int // -1 if unknown
	PID     int
}

// launcherPrefix is one prefix. Its groups are named after the fields of origin.
type launcherPrefix struct {
	starts  string // the bytes that it can start with
	pattern *regexp.Regexp
	// stamp is set for a prefix that says nothing about the speaker.
	stamp bool
}

// Sets of characters.
const (
	DecimalDigits = "0123456789"
	LowerLetters  = "abcdefghijklmnopqrstuvwxyz"
)

// NCCL's own lines are found under any prefix by their header. Other lines have
// none, so readers look for their words anywhere in the line, and this list only
// serves to keep speakers apart and to learn their host and rank.
var launcherPrefixes = []launcherPrefix{
	// Markdown quoting
	{">", regexp.MustCompile(`^> ?`), true},
	// CRI, Docker, CI runners
	{DecimalDigits + "[", regexp.MustCompile(`^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-]\d\d:?\d\d)?\]?(?: std(?:out|err) [FP])?(?: |$)`), true},
	// mpirun --tag-output, horovodrun
	{"[", regexp.MustCompile(`^\[(?:\d+,)?(?P<rank>\d{1,7})\]<std(?:out|err|diag)>:`), false},
	// torchrun --tee, MPICH -l, kubectl --prefix
	{"[", regexp.MustCompile(`^\[(?:[a-z_]+\d+\]:|\d+\] |pod/[^\] ]+\] )`), false},
	// Ray, vLLM
	{"(", regexp.MustCompile(`^\((?:[\w.<>-]+ )?pid=(?P<pid>\d{1,9})(?:, ip=(?P<host>[\w.:]+))?\) ?`), false},
	// pdsh, clush, DeepSpeed. The digit tells a host from "error: ".
	{DecimalDigits + LowerLetters, regexp.MustCompile(`^(?P<host>[a-z][\w.-]*\d[\w.-]*|\d+\.\d+\.\d+\.\d+):(?: |$)`), false},
	{"l", regexp.MustCompile(`^localhost:(?: |$)`), false},
	// docker compose
	{LowerLetters, regexp.MustCompile(`^[a-z][\w.-]*[_-]\d+ +\| `), false},
}

// kernelDevices are drivers and devices, which start kernel messages in the way that pdsh writes a host.
var kernelDevices = regexp.MustCompile(`^(?:mlx\d_|nvidia|python\d|ib\d|eth\d)`)

// WithoutPrefixes returns the end of a line that follows the launchers' prefixes.
func WithoutPrefixes(line string) string {
	body, _ := splitOrigin(line)
	return body
}

// splitOrigin takes the launchers' prefixes off a line.
func splitOrigin(line string) (string, Origin) {
	const maxPrefixes, maxPrefixBytes = 8, 256
	from := Origin{Rank: -1}
	for range maxPrefixes {
		rest := strings.TrimLeft(line, " ")
		length := from.take(rest[:min(len(rest), maxPrefixBytes)])
		if length == 0 {
			break
		}
		line = rest[length:]
	}
	return line, from
}

// take reads one prefix at the start of text, and returns its length.
func (o *Origin) take(text string) int {
	// srun --label, the most common, names a task, which need not be a rank.
	if rest := strings.TrimLeft(text, DecimalDigits); len(rest) < len(text) && (rest == ":" || strings.HasPrefix(rest, ": ")) {
		label := len(text) - len(rest) + 1
		o.Speaker += text[:label]
		return min(label+1, len(text))
	}
	if length := o.takeRank(text); length > 0 || !mayHavePrefix(text) {
		return length
	}
	for _, prefix := range launcherPrefixes {
		if strings.IndexByte(prefix.starts, text[0]) < 0 {
			continue
		}
		match := prefix.pattern.FindStringSubmatch(text)
		if match == nil || kernelDevices.MatchString(text) {
			continue
		}
		for i, name := range prefix.pattern.SubexpNames() {
			switch {
			case match[i] == "":
			case name == "host":
				o.Host = match[i]
			case name == "rank":
				o.Rank = WholeNumber(match[i])
			case name == "pid":
				o.PID = WholeNumber(match[i])
			}
		}
		if !prefix.stamp {
			o.Speaker += strings.TrimSpace(match[0])
		}
		return len(match[0])
	}
	return 0
}

// takeRank reads PyTorch's "[rank3]: ", which stands before every line of a traceback and so is read without a pattern.
func (o *Origin) takeRank(text string) int {
	const mostDigits = 7
	number, found := strings.CutPrefix(text, "[rank")
	rest := strings.TrimLeft(number, DecimalDigits)
	digits := len(number) - len(rest)
	if !found || digits == 0 || digits > mostDigits || !strings.HasPrefix(rest, "]:") {
		return 0
	}
	length := len(text) - len(rest) + len("]:")
	o.Rank, o.Speaker = WholeNumber(number[:digits]), o.Speaker+text[:length]
	if strings.HasPrefix(text[length:], " ") {
		length++
	}
	return length
}

// mayHavePrefix rules out most lines at a glance:
// a prefix that starts with a word has a colon or a bar after that word.
func mayHavePrefix(text string) bool {
	if text == "" || text[0]-'a' > 'z'-'a' {
		return text != ""
	}
	word, rest, _ := strings.Cut(text, " ")
	return strings.HasSuffix(word, ":") || strings.HasPrefix(strings.TrimLeft(rest, " "), "| ")
}
