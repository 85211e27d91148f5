// Package training answers "is my training slow because of the network?" from the traces of a job's ranks. It finds
// each collective on all its ranks, splits its time into waiting and transfer, and divides a step by what took it.
//
// It never compares two ranks' clocks. A collective ends on all its ranks at nearly the same moment, so its shortest
// kernel is that of the last rank to arrive, and is all transfer. What the others' kernels last longer is waiting.
package training

import (
	"cmp"
	"path"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Recording is the traces of one run.
type Recording struct {
	WorldSize int     // 0 if unknown
	Ranks     []*Rank // those that have a trace, by number
	Groups    []*Group
	// Timeline is true for profiler traces, which show the computation too.
	Timeline bool

	placement
}

// Rank is one process of a Recording. It has several traces where the profiler's schedule repeats.
type Rank struct {
	Number  int    // -1 if unknown
	Host    string // empty if unknown
	Traces  []*parsed.Trace
	kernels []*kernel // in order
}

// kernel is one rank's part in an Operation.
type kernel struct {
	*parsed.TracedOperation
	trace     *parsed.Trace
	rank      *Rank
	operation *Operation
	// headStart is the exposed waiting that comes only of this rank's profiler having started before another's.
	headStart float64
}

func (k *kernel) end() float64 { return k.Start + k.Micros }

// steps counts the steps recorded. A trace that marks none counts as one.
func (r *Rank) steps() float64 {
	steps := 0
	for _, t := range r.Traces {
		steps += max(1, t.Steps)
	}
	return float64(steps)
}

// Steps returns the number of steps that every rank's trace marks, which may be 0.
func (r *Recording) Steps() int {
	fewest := -1
	for _, rank := range r.Ranks {
		steps := 0
		for _, t := range rank.Traces {
			steps += t.Steps
		}
		if fewest < 0 || steps < fewest {
			fewest = steps
		}
	}
	return fewest
}

// Line returns where the first rank's trace shows its first operation.
func (r *Recording) Line() parse.Line { return r.Ranks[0].Traces[0].Line }

// record sorts traces into the runs that they are of, and matches each run's operations across its ranks.
func record(traces []*parsed.Trace) []*Recording {
	traces = slices.SortedStableFunc(slices.Values(traces), func(a, b *parsed.Trace) int {
		return cmp.Compare(a.Line.Path, b.Line.Path)
	})
	var profiled, inspected []*parsed.Trace
	for _, t := range traces {
		if t.Timeline {
			profiled = append(profiled, t)
		} else {
			inspected = append(inspected, t)
		}
	}
	recordings := slices.Concat(profiledRuns(profiled), inspectedRuns(inspected))
	for _, r := range recordings {
		slices.SortStableFunc(r.Ranks, func(a, b *Rank) int { return cmp.Compare(a.Number, b.Number) })
		r.findGroups()
		for _, group := range r.Groups {
			group.match(r)
		}
		r.findHeadStarts()
	}
	return recordings
}

// profiledRuns takes traces to be of one run unless two show the same step of the same rank. Then each folder is a run.
func profiledRuns(traces []*parsed.Trace) []*Recording {
	runs := sortIntoRuns(traces)
	type shape struct {
		ranks int
		gpu   string
	}
	shapes := map[shape]bool{}
	for _, run := range runs {
		shapes[shape{run.WorldSize, run.Ranks[0].Traces[0].GPU}] = true
	}
	if len(shapes) == len(runs) {
		return runs
	}
	folderOf := func(t *parsed.Trace) string { return path.Dir(t.Line.Path) }
	folders := groupBy(traces, folderOf)
	// With a folder for each rank, the folder above is the run's.
	if !slices.ContainsFunc(folders, func(in []*parsed.Trace) bool {
		return slices.ContainsFunc(in, func(t *parsed.Trace) bool { return t.Rank != in[0].Rank })
	}) {
		folders = groupBy(traces, func(t *parsed.Trace) string { return path.Dir(folderOf(t)) })
	}
	runs = nil
	for _, in := range folders {
		runs = append(runs, sortIntoRuns(in)...)
	}
	return runs
}

// sortIntoRuns gives each trace to the first run that it can be of.
func sortIntoRuns(traces []*parsed.Trace) []*Recording {
	var runs []*Recording
	ranks := map[*Recording]map[int]*Rank{}
	for _, t := range traces {
		at := slices.IndexFunc(runs, func(run *Recording) bool {
			same := ranks[run][t.Rank]
			return t.Rank >= 0 && run.WorldSize == t.WorldSize && (same == nil || same.goesOnWith(t))
		})
		if at < 0 {
			at, runs = len(runs), append(runs, &Recording{WorldSize: t.WorldSize, Timeline: true})
			ranks[runs[at]] = map[int]*Rank{}
		}
		run := runs[at]
		if ranks[run][t.Rank] == nil {
			ranks[run][t.Rank] = &Rank{Number: t.Rank}
			run.Ranks = append(run.Ranks, ranks[run][t.Rank])
		}
		ranks[run][t.Rank].Traces = append(ranks[run][t.Rank].Traces, t)
	}
	return runs
}

// goesOnWith reports whether a trace shows other steps than the rank's traces so far.
func (r *Rank) goesOnWith(t *parsed.Trace) bool {
	first, last := stepRange(t)
	return t.Steps > 0 && !slices.ContainsFunc(r.Traces, func(other *parsed.Trace) bool {
		from, to := stepRange(other)
		return other.Steps == 0 || other.GPU != t.GPU || from <= last && first <= to
	})
}

func stepRange(t *parsed.Trace) (first, last int) {
	first, last = -1, -1
	for i := range t.Operations {
		if step := t.Operations[i].Step; step >= 0 {
			if last = max(last, step); first < 0 || step < first {
				first = step
			}
		}
	}
	return first, last
}

// inspectedRuns joins the processes that share a communicator, whose id is unique to a run.
func inspectedRuns(traces []*parsed.Trace) []*Recording {
	sharing := map[string][]*parsed.Trace{}
	for _, t := range traces {
		for _, group := range t.Groups {
			sharing[group.Name] = append(sharing[group.Name], t)
		}
	}
	var runs []*Recording
	taken := map[*parsed.Trace]bool{}
	for _, first := range traces {
		if taken[first] {
			continue
		}
		taken[first] = true
		linked := []*parsed.Trace{first}
		for i := 0; i < len(linked); i++ {
			for _, group := range linked[i].Groups {
				for _, t := range sharing[group.Name] {
					if !taken[t] {
						taken[t], linked = true, append(linked, t)
					}
				}
				delete(sharing, group.Name)
			}
		}
		runs = append(runs, inspectedRun(linked))
	}
	return runs
}

// inspectedRun numbers the processes by the largest communicator, if all of them are in it.
func inspectedRun(traces []*parsed.Trace) *Recording {
	var largest parsed.TracedGroup
	for _, t := range traces {
		for _, group := range t.Groups {
			if group.Size > largest.Size {
				largest = group
			}
		}
	}
	type process struct {
		host string
		pid  int
	}
	run := &Recording{WorldSize: largest.Size}
	for _, own := range groupBy(traces, func(t *parsed.Trace) process { return process{t.Host, t.PID} }) {
		rank := &Rank{Number: -1, Traces: own}
		for _, t := range own {
			if at := slices.IndexFunc(t.Groups, func(g parsed.TracedGroup) bool { return g.Name == largest.Name }); at >= 0 {
				rank.Number = t.Groups[at].Rank
			}
		}
		run.Ranks = append(run.Ranks, rank)
	}
	if slices.ContainsFunc(run.Ranks, func(r *Rank) bool { return r.Number < 0 }) {
		run.WorldSize = 0
		for _, rank := range run.Ranks {
			rank.Number = -1
		}
	}
	return run
}

// groupBy returns the items that share a key together, in the order in which the keys first appear.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	places := map[K]int{}
	for _, item := range items {
		at, known := places[key(item)]
		if !known {
			at, places[key(item)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}

// quantile returns the value that this share of the others do not exceed.
// It sorts the values, of which there must be one.
func quantile(values []float64, share float64) float64 {
	slices.Sort(values)
	return values[min(len(values)-1, int(share*float64(len(values))))]
}

// median returns the middle of what a function gives for the items, of which there must be one.
func median[T any](items []T, value func(T) float64) float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
