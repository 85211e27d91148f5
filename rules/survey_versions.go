package rules

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// What the failure rules know of NCCL's releases.
const (
	choosesGIDSince   parse.Version = 22100 // NCCL_IB_GID_INDEX is found by NCCL, and no longer 0
	connectsLateSince parse.Version = 22200 // connections are made at first use, after Init COMPLETE
	cuMemHostSince    parse.Version = 22400 // NCCL_CUMEM_HOST_ENABLE is on by default
	ll128OnC2CSince   parse.Version = 22700 // NCCL_LL128_C2C exists, and is on
	anyLaterVersion   parse.Version = math.MaxInt32
)

// datedWording is a message that only some releases print: from since, up to but not including until.
type datedWording struct {
	pattern      string
	since, until parse.Version
}

// datedWordings is searched in order.
var datedWordings = []datedWording{
	{"Using internal Network ", 20300, 20400},
	{"NET/Plugin : No plugin found (libnccl-net.so).", 20400, 20500},
	{"NET/Plugin : dlerror=", 21900, 22100},
	{"NET/Plugin : No plugin found (…), using internal", 20500, 21700},
	{"NET/Plugin : Plugin load (", 21700, 21900},
	{"NET/Plugin: No plugin found (", 22100, 22200},
	{"NET/Plugin: Could not find:…Using internal network plugin", 22200, 22700},
	{"NET/Plugin: Could not find:", 22200, anyLaterVersion},
	{"Using non-device net plugin", 21900, 22200},
	{"Bootstrap : Using [0]", 20400, 20800},
	{"Bootstrap : Using", 20400, 22400},
	{"Bootstrap: Using", 22400, anyLaterVersion},
	{"INFO comm 0x…Init START", 21800, 22100},
	{"INFO ncclCommInit…Init START", 22100, 22900},
	{"INFO [Rank …Init START", 22900, anyLaterVersion},
	{"net_ib.c…Got completion with error", 20300, 21000},
	{"net_ib.c…Got completion from peer…with error", 21000, 22000},
}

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
func releasesOf(process *topo.Process) releaseSpan {
	if version := process.Version; version.Origin == topo.Logged {
		return releaseSpan{version.Value, version.Value + 1, version.Line}
	}
	return releasesByWording(process)
}

// rewords reports whether the process's messages do not fit the version that it prints, as those of a vendor's build may not.
func rewords(process *topo.Process) bool {
	return process.Version.Origin == topo.Logged && !releasesOf(process).overlaps(releasesByWording(process))
}

func releasesByWording(process *topo.Process) releaseSpan {
	span := releaseSpan{until: anyLaterVersion}
	if process.RCCL {
		return span
	}
	lines := []parse.Line{process.Bootstrap.Line}
	for _, message := range process.Messages {
		lines = append(lines, message.Line())
	}
	if len(process.Ranks) > 0 {
		lines = append(lines, process.Ranks[0].Started)
	}
	for _, line := range lines {
		i := slices.IndexFunc(datedWordings, func(dated datedWording) bool { return matchesWording(line.Text, dated.pattern) })
		if i < 0 {
			continue
		}
		narrowed := releaseSpan{max(span.since, datedWordings[i].since), min(span.until, datedWordings[i].until), line}
		if narrowed.since < narrowed.until && narrowed.until-narrowed.since < span.until-span.since {
			span = narrowed
		}
	}
	return span
}
