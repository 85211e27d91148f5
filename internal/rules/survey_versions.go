package rules

import (
	"cmp"
	"math"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// What the failure rules know of NCCL's releases.
const (
	choosesGIDSince   parse.Version = 22100 // NCCL_IB_GID_INDEX is found by NCCL, and no longer 0
	connectsLateSince parse.Version = 22200 // connections are made at first use, after Init COMPLETE
	cuMemHostSince    parse.Version = 22400 // NCCL_CUMEM_HOST_ENABLE is on by default
	ll128OnC2CSince   parse.Version = 22700 // NCCL_LL128_C2C exists, and is on
	anyLaterVersion   parse.Version = math.MaxInt32
)

// releaseSpan holds the releases that a process can be running, with the line that narrows them most.
type releaseSpan struct {
	since, until parse.Version
	line         parse.Line
}

func (s releaseSpan) overlaps(other releaseSpan) bool {
	return s.since < other.until && other.since < s.until
}

func (s releaseSpan) String() string {
	minor := func(v parse.Version) string {
		name := (v / 100 * 100).String()
		return name[:len(name)-len(".0")]
	}
	switch first, last := minor(s.since), minor(s.until-1); {
	case s.until == s.since+1:
		return s.since.String()
	case s.until == anyLaterVersion:
		return first + " or later"
	case first == last:
		return first
	default:
		return first + " to " + last
	}
}

// releasesOf dates a process by its version line or else, as only rank 0 prints one before 2.22, by its wording.
func releasesOf(process *model.Process) releaseSpan {
	if version := process.Version; version.Origin == facts.Logged {
		return releaseSpan{version.Value, version.Value + 1, version.Line}
	}
	return releasesByWording(process)
}

// rewords reports whether the process's messages do not fit the version that it prints, as those of a vendor's build may not.
func rewords(process *model.Process) bool {
	return process.Version.Origin == facts.Logged && !releasesOf(process).overlaps(releasesByWording(process))
}

func releasesByWording(process *model.Process) releaseSpan {
	span := releaseSpan{until: anyLaterVersion}
	if process.RCCL {
		return span
	}
	narrow := func(match *message.Match, line parse.Line) {
		since, until := match.Releases()
		narrowed := releaseSpan{max(span.since, parse.Version(since)), min(span.until, cmp.Or(parse.Version(until), anyLaterVersion)), line}
		if narrowed.since < narrowed.until && narrowed.until-narrowed.since < span.until-span.since {
			span = narrowed
		}
	}
	narrow(parsed.MatchOf(process.Bootstrap.Line), process.Bootstrap.Line)
	for _, m := range process.Messages {
		// Plugins copy the transport's messages, and keep them for years.
		copied := m.Match.Entry().Part == message.Verbs && !message.VerbsTransport.In(m.Site)
		if since, _ := m.Match.Releases(); since != 0 && !copied {
			narrow(m.Match, m.Line())
		}
	}
	if len(process.Ranks) > 0 {
		started := process.Ranks[0].Line(process.Ranks[0].Started)
		narrow(parsed.MatchOf(started), started)
	}
	return span
}
