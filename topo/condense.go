package topo

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"unique"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Condense serves a job of more than 4,096 ranks that has a file for each process. It leaves a host's later
// files only what sets them apart from its earlier ones, as if they were one file, so they must stay together.
//
// Join does this too. To condense some summaries beforehand, in any grouping, saves memory and changes no result.
func Condense(summaries []*Summary) {
	type launchOnHost struct{ commID, host string }
	var groups [][]*Summary
	places := map[launchOnHost]int{}
	for _, summary := range summaries {
		if len(summary.log.Processes) != 1 {
			continue
		}
		p := summary.log.Processes[0]
		if p.HostName == "" || len(p.Members) == 0 || p.Members[0].ID == "" || p.Members[0].Size <= largeJobRanks {
			continue
		}
		key := launchOnHost{p.Members[0].ID, p.HostName}
		at, known := places[key]
		if !known {
			at, places[key], groups = len(groups), len(groups), append(groups, make([]*Summary, 0, usualCards))
		}
		groups[at] = append(groups[at], summary)
	}
	parallel.Each(len(groups), func(i int) {
		slices.SortStableFunc(groups[i], compareSummaries)
		earlier := earlierFilesPool.Get().(*earlierFiles)
		defer earlier.release()
		for k, summary := range groups[i] {
			earlier.condense(summary, k)
		}
	})
}

// earlierFiles is what the first files of a host have shown. A value gives way only to
// the earliest of its kind, which is why the grouping of the calls does not matter.
type earlierFiles struct {
	setups   []*Setup
	vias     map[string]*Via // by route
	wordings map[string]int  // the place of the first file with each
	quoted   quotedRoutes
	searched bool
}

// noDocuments is shared by the files that have none, and is never written.
var noDocuments parse.Documents

var earlierFilesPool = sync.Pool{New: func() any { return &earlierFiles{vias: map[string]*Via{}, wordings: map[string]int{}} }}

func (e *earlierFiles) release() {
	clear(e.vias)
	clear(e.wordings)
	*e = earlierFiles{vias: e.vias, wordings: e.wordings}
	earlierFilesPool.Put(e)
}

func (e *earlierFiles) condense(summary *Summary, place int) {
	p := summary.log.Processes[0]
	if summary.Input.Documents.IsEmpty() {
		summary.Input.Documents = &noDocuments
	}
	if at := slices.IndexFunc(e.setups, p.hasValuesOf); at >= 0 {
		p.Setup = e.setups[at]
	} else if len(e.setups) < maxShared {
		e.setups = append(e.setups, p.Setup)
	}
	if kept := slices.DeleteFunc(p.Messages, func(m Message) bool { return m.Routine && e.saidBefore(m.Text, place) }); len(kept) < len(p.Messages) {
		p.Messages = append([]Message(nil), kept...)
	}
	searched := e.searched
	for _, rank := range p.Members {
		for i := range rank.Connections {
			rank.Connections[i].Via = e.share(rank.Connections[i].Via)
		}
		if e.searched = e.searched || rank.Searches != nil; searched {
			rank.Searches = nil
		}
		_, message, whole := strings.Cut(rank.Started.Text, infoMarker)
		startedAlike := whole && e.saidBefore(openingOf(message), place)
		if place > 0 && !speaksInLargeJob(rank.Number) {
			rank.Comm, rank.Trees = nil, nil
			keepStage(&rank.Completed)
			keepStage(&rank.Ended)
			if startedAlike {
				keepStage(&rank.Started)
			}
		}
	}
}

func keepStage(line *parse.Line) {
	line.Text = unique.Make(line.Text[startOfStage(line.Text):]).Value()
}

// share returns the host's first Via with a route. As in one file, few keep their whole line.
func (e *earlierFiles) share(via *Via) *Via {
	route := via.Route
	if first := e.vias[route.Text]; first != nil {
		return first
	}
	if !e.quoted.isFirst(route) && len(route.Text) >= shortestExcerpt && via.Line.Text != route.Text && strings.HasSuffix(via.Line.Text, route.Text) {
		via = new(*via) // a clone of the summary has the same
		via.Line.Text = route.Text
	}
	e.vias[route.Text] = via
	return via
}

// saidBefore reports whether an earlier file has the text, with whatever numbers.
func (e *earlierFiles) saidBefore(text string, place int) bool {
	wording := words.AppendWording(make([]byte, 0, 256), text)
	first, known := e.wordings[string(wording)]
	if !known {
		e.wordings[string(wording)] = place
	}
	return known && first < place
}

// hasValuesOf reports whether two Setups differ only in their lines.
func (s *Setup) hasValuesOf(other *Setup) bool {
	sameDevice := func(a, b parse.NetDevice) bool {
		a.Line = b.Line
		return a == b
	}
	return s == other || sameValue(s.Version, other.Version) && s.RCCL == other.RCCL && s.Toolkit == other.Toolkit &&
		sameValue(s.Driver, other.Driver) && sameValue(s.Network, other.Network) && maps.EqualFunc(s.Env, other.Env, sameValue) &&
		sameDevice(s.Bootstrap.Value, other.Bootstrap.Value) && slices.EqualFunc(s.NetDevices, other.NetDevices, sameDevice) &&
		(s.Listing == other.Listing || s.Listing != nil && other.Listing != nil && slices.Equal(s.Listing.Nodes, other.Listing.Nodes))
}

func sameValue[T comparable](a, b Fact[T]) bool { return a.Value == b.Value && a.Origin == b.Origin }
