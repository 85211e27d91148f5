package model

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// dumpSet is the Flight Recorder dumps of one run, one for each rank.
type dumpSet struct {
	byRank map[int]*parsed.FlightDump
	path   string // of its first dump
	newest int64
	reach  time.Duration // how far apart in time the last calls of its ranks can be
}

func (s *dumpSet) add(dump *parsed.FlightDump) {
	// A rank that hangs makes its last call some time before the others time out, and clocks differ.
	const leeway = 30 * time.Minute
	s.newest, s.reach = max(s.newest, dump.Newest), max(s.reach, dump.Timeout+leeway)
	if other := s.byRank[dump.Rank]; other == nil || tellsMore(dump, other) {
		s.byRank[dump.Rank] = dump
	}
}

// tellsMore chooses between two dumps of one rank: the whole one, the later one, the one with frames.
func tellsMore(dump, other *parsed.FlightDump) bool {
	if dump.Cut != other.Cut {
		return other.Cut
	}
	return dump.Newest > other.Newest || dump.Newest == other.Newest && hasFrames(dump)
}

func hasFrames(dump *parsed.FlightDump) bool {
	return slices.ContainsFunc(dump.Groups, func(g parsed.FlightGroup) bool {
		return len(g.Calls) > 0 && g.Calls[0].Site.File != ""
	})
}

// admits reports whether another set can be of the same run: other ranks at about the same time,
// or the same dumps again.
func (s *dumpSet) admits(other *dumpSet) bool {
	if s.newest != 0 && other.newest != 0 && time.Duration(s.newest-other.newest).Abs() > max(s.reach, other.reach) {
		return false
	}
	for rank, dump := range other.byRank {
		if own := s.byRank[rank]; own != nil && own.Newest != dump.Newest && !own.Cut && !dump.Cut {
			return false
		}
	}
	return true
}

var endingRank = regexp.MustCompile(`\d+(\.[A-Za-z][\w.]*)?$`)

// dumpSets parts the dumps into runs. A dump names no job, so those of one folder and prefix are taken for one run's,
// and folders are joined where they fit together, as those of a run's hosts do.
func (j *Job) dumpSets() []*dumpSet {
	var series, sets []*dumpSet
	byPrefix := map[string]*dumpSet{}
	for _, input := range j.Inputs {
		for _, dump := range input.Documents.Flights {
			prefix := endingRank.ReplaceAllString(input.Path, "$1")
			if byPrefix[prefix] == nil {
				byPrefix[prefix] = &dumpSet{byRank: map[int]*parsed.FlightDump{}, path: input.Path}
				series = append(series, byPrefix[prefix])
			}
			byPrefix[prefix].add(dump)
		}
	}
	// The newest first, so that a set without times, as that of a rank with nothing unfinished is,
	// finds the others there.
	slices.SortStableFunc(series, func(a, b *dumpSet) int { return cmp.Compare(b.newest, a.newest) })
	for _, one := range series {
		var nearest *dumpSet
		for _, set := range sets {
			if (nearest == nil || sharedFolders(set.path, one.path) >= sharedFolders(nearest.path, one.path)) &&
				set.admits(one) {
				nearest = set
			}
		}
		if nearest == nil {
			sets = append(sets, one)
			continue
		}
		for _, dump := range one.byRank {
			nearest.add(dump)
		}
	}
	return sets
}

// sharedFolders counts the folders with which two paths begin alike.
func sharedFolders(a, b string) int {
	length := 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return strings.Count(filepath.ToSlash(a[:length]), "/")
}

// attachDumps gives each run's dumps to the launch whose output lies nearest to them, or to a launch of their own.
func (j *Job) attachDumps() {
	sets, logged := j.dumpSets(), slices.Clone(j.Launches)
	nearest := map[*Launch]int{} // how many folders it shares with the set that lies nearest to it
	for _, launch := range logged {
		for _, set := range sets {
			nearest[launch] = max(nearest[launch], sharedFolders(launch.Start.Path, set.path))
		}
	}
	for _, set := range sets {
		launch := set.launchAmong(logged, nearest)
		if launch == nil {
			launch = &Launch{Start: parse.Line{Path: set.path, Number: 1}}
			j.Launches = append(j.Launches, launch)
		}
		for _, dump := range set.byRank {
			launch.Dumps = append(launch.Dumps, dump)
		}
		slices.SortFunc(launch.Dumps, func(a, b *parsed.FlightDump) int { return cmp.Compare(a.Rank, b.Rank) })
	}
}

// launchAmong returns nil where no launch fits, or where two fit equally well.
func (s *dumpSet) launchAmong(launches []*Launch, nearest map[*Launch]int) *Launch {
	size := 0
	for _, dump := range s.byRank {
		size = max(size, statedWorld(dump))
	}
	var best *Launch
	bestFit := -1
	for _, launch := range launches {
		near := sharedFolders(launch.Start.Path, s.path)
		otherSize := size > 0 && launch.WorldSize() > size
		if len(launch.Dumps) > 0 || len(launch.Tables) > 0 || otherSize || near < nearest[launch] {
			continue
		}
		fit := 2 * near
		if launch.HasEvent(parsed.EventTimeout, parsed.EventProgress, parsed.EventException) {
			fit++
		}
		if fit > bestFit {
			best, bestFit = launch, fit
		} else if fit == bestFit {
			best = nil
		}
	}
	return best
}
