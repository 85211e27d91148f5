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
)

// launcherKinds are the events that say all they have to say in their wording.
var launcherKinds = []parsed.EventKind{
	parsed.EventExit, parsed.EventStopped, parsed.EventFinished, parsed.EventPlacement, parsed.EventHostOOM, parsed.EventNodeLost,
}

// dropCommands cuts an event down to its message, if its line may hold a command or an environment.
// It returns what a bundle is to hold of the line.
func dropCommands(event *parsed.Event, l *format.Line) string {
	body := strings.TrimSpace(l.Body)
	var parts []string
	switch {
	case isSign(event.Kind) || slices.Contains(launcherKinds, event.Kind):
		parts = ownWords(event, body)
	case event.Traceback != nil || event.Kind == parsed.EventException:
		if at := quotedCommand.FindStringIndex(body); at != nil {
			parts = []string{body[:at[0]], ""}
		}
	}
	if parts == nil {
		return l.Body
	}
	event.Time, event.Text = cmp.Or(event.Time, timeIn(l.Text)), format.Shortened(strings.Join(parts, "…"))
	event.Line.Text = format.Shortened(strings.Clone(slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) })))
	if event.Time != "" && !strings.Contains(l.Prefix+event.Text, event.Time) {
		return event.Time + " " + event.Text
	}
	return event.Text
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
	repeatsCommand := event.Match.Has(message.Signal) && after != "" && strings.HasPrefix(body[end:], " ") && !strings.HasPrefix(after, "(")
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
