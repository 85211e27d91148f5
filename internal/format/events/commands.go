package events

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// Launchers, shells and exceptions quote command lines and environments, and those hold tokens and passwords.
// An event keeps only its own message of such a line.

var (
	// commandLike fits an option, an assignment of anything but a number, and Python's lists and dictionaries.
	commandLike = regexp.MustCompile(`(?:^|[\s'"\[(,])(?:--?[A-Za-z][\w-]*(?:$|[\s='"])|[A-Za-z_]\w*=(?:[^\d\s-]|\d+[A-Za-z_]))|[\[{]['"]|Command '|cmd ?=`)
	// quotedCommand is where an exception's message begins to quote one.
	quotedCommand = regexp.MustCompile(`[Cc]ommand:? ['"\[]|environ\(|Namespace\(|unrecognized arguments|\[['"][^\]]*['"]--?[a-z]|\{['"][A-Z][A-Z_]+['"]:`)
	// retoldCommand fits the looser signs of one, which count only after what the table of messages knows of the line.
	retoldCommand = regexp.MustCompile(strings.Join([]string{
		"[Cc]ommand(?: `| failed: )",
		`\b(?:python[\d.]* (?:-|\S+\.py)|(?:srun|mpirun|torchrun|curl|docker|ssh|bash) -)`,
		`\s--[a-z][\w-]*[ =]\S`,
		`\[['"](?:--?[a-z]|[\w.+]+=)`,                        // a list of options, or of Hydra's overrides
		`\{['"](?:env_vars|[A-Z][A-Z\d_]*)['"]:|Arguments\(`, // Ray's runtime_env, and parsed arguments
		`(?i:(?:token|secret|password|api_?key)['"]? ?[=:])`,
		`://[^/\s]+@`,
	}, "|"))
	variableSet = regexp.MustCompile(`\b([A-Z][A-Z\d_]*)=\d*[^\d\s,.)]`)
	// advisedVariable fits those that PyTorch's own errors tell the user to set.
	advisedVariable = regexp.MustCompile(`^(?:CUDA|TORCH|PYTORCH)_`)
)

// launcherKinds are the events that say all they have to say in their wording.
var launcherKinds = []parsed.EventKind{
	parsed.EventExit, parsed.EventStopped, parsed.EventFinished, parsed.EventPlacement,
	parsed.EventHostOOM, parsed.EventNodeLost,
}

// dropCommands cuts an event down to its message, if its line may hold a command, an environment or a secret.
// It returns what a bundle is to hold of the line.
func dropCommands(event *parsed.Event, l *format.Line) string {
	body := strings.TrimSpace(l.Body)
	var parts []string
	switch {
	case isSign(event.Kind) || slices.Contains(launcherKinds, event.Kind) || event.Match.Is(message.HelperEnded):
		parts = ownWords(event, body)
	case event.Traceback != nil || event.Kind == parsed.EventException || endsTraceback(body):
		if at := startOfCommand(event, body); at < len(body) {
			parts = []string{body[:at], ""}
		}
	}
	if parts = withoutSecrets(event, body, parts); parts == nil {
		return l.Body
	}
	event.Time, event.Text = cmp.Or(event.Time, timeIn(l.Text)), format.Shortened(strings.Join(parts, "…"))
	quoted := slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) })
	const shortestQuote = 12
	if event.ExceptionClass() != "" && len(parts[0]) >= shortestQuote {
		quoted = parts[0]
	}
	event.Line.Text = format.Shortened(strings.Clone(quoted))
	if event.Time != "" && !strings.Contains(l.Prefix+event.Text, event.Time) {
		return event.Time + " " + event.Text
	}
	return event.Text
}

// startOfCommand returns where an exception's message begins to quote a command or an environment, or else its length.
func startOfCommand(event *parsed.Event, body string) int {
	start, known := len(body), 0
	if at := quotedCommand.FindStringIndex(body); at != nil {
		start = at[0]
	}
	for _, span := range event.Match.Spans(body) {
		known = max(known, span.End)
	}
	if at := retoldCommand.FindStringIndex(body[known:]); at != nil {
		start = min(start, known+at[0])
	}
	for _, at := range variableSet.FindAllStringSubmatchIndex(body[known:], -1) {
		if name := body[known:][at[2]:at[3]]; !format.IsVariable(name) && !advisedVariable.MatchString(name) {
			return min(start, known+at[0])
		}
	}
	return start
}

// ownWords returns the stretches of a line that its wording accounts for, or nil if the rest is harmless too.
func ownWords(event *parsed.Event, body string) (parts []string) {
	spans := event.Match.Spans(body)
	if len(spans) == 0 && len(body) > maxEventBytes {
		body = body[len(body)-shownBytes:]
		spans = event.Match.Spans(body)
	}
	if len(spans) == 0 {
		return nil
	}
	start, end := spans[0].Start, spans[len(spans)-1].End
	// A shell pads the name of a signal, and then repeats the command.
	after := strings.TrimPrefix(strings.TrimLeft(body[end:], " "), "(core dumped)")
	isRemark := strings.HasPrefix(after, "(") && !strings.HasPrefix(after, "( ") // with the space it is a subshell
	repeatsCommand := event.Match.Has(message.Signal) && after != "" && strings.HasPrefix(body[end:], " ") && !isRemark
	risky := repeatsCommand || commandLike.MatchString(body[:start]) || commandLike.MatchString(body[end:])
	for i, span := range spans[1:] {
		if gap := body[spans[i].End:span.Start]; commandLike.MatchString(gap) {
			parts, start, risky = append(parts, body[start:spans[i].End]), span.Start, true
		}
	}
	if !risky {
		return nil
	}
	return append(parts, body[start:end])
}
