package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// rasCounts is one "Communicator ranks have different operation counts" of a RAS report.
type rasCounts struct {
	communicator, collective string
	levels                   []rasLevel // the furthest first
}

// rasLevel is the ranks that have launched one number of operations. RAS lists them only where they are few.
type rasLevel struct {
	operations, ranks int
	listed            []topo.Worker
	line              parse.Line
}

func (l rasLevel) equal(other rasLevel) bool {
	return l.operations == other.operations && l.ranks == other.ranks
}

var (
	rasHeading  = regexp.MustCompile(`ranks have different (\w+) operation counts|ranks have different collective operation counts`)
	rasLaunched = regexp.MustCompile(`(?:(\d+) ranks have|Rank \d+ has) (?:launched up to operation (\d+)|not launched any)`)
)

func (l *launch) rasCounts() []rasCounts {
	var all []rasCounts
	open := false
	for _, r := range l.Events[parse.EventRAS] {
		if heading := rasHeading.FindStringSubmatch(r.Text); heading != nil {
			all, open = append(all, rasCounts{communicator: r.Group, collective: heading[1]}), true
			continue
		}
		launched := rasLaunched.FindStringSubmatch(r.Text)
		if open = open && (launched != nil || strings.HasPrefix(r.Text, "Rank ")); !open {
			continue
		}
		levels := &all[len(all)-1].levels
		if launched != nil {
			*levels = append(*levels, rasLevel{operations: decimal(launched[2]), ranks: max(1, decimal(launched[1])), line: r.Line})
		}
		if last := len(*levels) - 1; last >= 0 && r.Rank >= 0 {
			(*levels)[last].listed = append((*levels)[last].listed, topo.Worker{Host: l.HostAt(r.Host), Rank: r.Rank, PID: r.PID, Device: -1})
		}
	}
	for _, counts := range all {
		slices.SortStableFunc(counts.levels, func(a, b rasLevel) int { return cmp.Compare(b.operations, a.operations) })
	}
	return filter(all, func(counts rasCounts) bool { return len(counts.levels) > 1 })
}

// stalledRASCounts returns the last report of the counts that did not move between queries, and whether any was queried twice.
func (l *launch) stalledRASCounts() (stalled []rasCounts, repeated bool) {
	for _, queries := range groupBy(l.rasCounts(), func(c rasCounts) [2]string { return [2]string{c.communicator, c.collective} }) {
		last := queries[len(queries)-1]
		if len(queries) > 1 {
			if !slices.EqualFunc(last.levels, queries[len(queries)-2].levels, rasLevel.equal) {
				continue
			}
			repeated = true
		}
		stalled = append(stalled, last)
	}
	return stalled, repeated
}

// behind returns the ranks that are not at the furthest level. Where RAS lists only those ahead, they are all the others.
func (c rasCounts) behind(d *topo.Launch) (ranks []topo.Worker, count int) {
	for _, level := range c.levels[1:] {
		ranks, count = append(ranks, level.listed...), count+min(level.ranks, parse.MaxRanks)
	}
	ahead := c.levels[0]
	if len(ranks) == count || len(ahead.listed) != ahead.ranks || count >= parse.MaxRanks {
		return ranks, count
	}
	listed := setOf(blame(ahead.listed).Ranks)
	ranks = nil
	for rank := range count + ahead.ranks {
		if !listed[rank] {
			ranks = append(ranks, d.WorkerOfRank(rank))
		}
	}
	return ranks, count
}

func checkRASLag(l *launch) *Finding {
	stalled, repeated := l.stalledRASCounts()
	if len(stalled) == 0 {
		return nil
	}
	counts := stalled[0]
	ahead, next := counts.levels[0], counts.levels[1]
	behind, count := counts.behind(l.Launch)
	f := blame(behind)
	name := words.Count(count, "rank")
	if len(behind) == count {
		name, _ = nameWorkers(behind)
	}
	f.Message = fmt.Sprintf("%s %s not launched %s %d", capitalized(name), agree(count, "has", "have"), cmp.Or(counts.collective, "operation"), next.operations+1)
	if len(ahead.listed) > 0 {
		leaders, n := nameWorkers(ahead.listed)
		f.Detail = fmt.Sprintf("RAS names %s, which %s ahead and waiting.", leaders, agree(n, "is", "are"))
	}
	if f.Severity = errorIf(repeated || l.troubled); f.Severity != Error {
		f.Detail = sentences(f.Detail, "One snapshot cannot tell a hang from a job in motion.")
		f.Confirm = "Run ncclras again in a minute. If the counts have not moved, take the stack of a rank that is behind (py-spy dump --pid PID)."
	}
	f.Evidence = []parse.Line{next.line, ahead.line}
	return f
}

// checkRASCalls finds ranks that are ahead in one kind of collective and behind in another: they called one for the other.
func checkRASCalls(l *launch) *Finding {
	stalled, repeated := l.stalledRASCounts()
	for _, kinds := range groupBy(stalled, func(c rasCounts) string { return c.communicator }) {
		leading := slices.IndexFunc(kinds, func(c rasCounts) bool {
			return len(c.levels[0].listed) > 0 && c.levels[0].ranks <= c.levels[1].ranks
		})
		if leading < 0 {
			continue
		}
		odd := kinds[leading].levels[0]
		for _, other := range kinds {
			if last := other.levels[len(other.levels)-1]; slices.Equal(last.listed, odd.listed) {
				f := blame(odd.listed)
				name, _ := nameWorkers(odd.listed)
				f.Severity, f.Evidence = errorIf(repeated || l.troubled), []parse.Line{odd.line, last.line}
				f.Message = fmt.Sprintf("%s called %s where the others called %s", capitalized(name), kinds[leading].collective, other.collective)
				f.Detail = "RAS shows the same ranks ahead in the one and behind in the other, which lag alone cannot produce."
				return f
			}
		}
	}
	return nil
}

var rasProcess = regexp.MustCompile(`Process (\d+) on node (\S+)`)

// processListed identifies the process of a match of rasProcess.
func (l *launch) processListed(found []string) topo.Worker {
	return l.Identify(-1, found[2], decimal(found[1]))
}

// rasDeaths returns the processes that RAS lists as dead, or its count of them where it lists none.
func (l *launch) rasDeaths() []topo.Event {
	var dead []topo.Event
	listing := false
	for _, r := range l.Events[parse.EventRAS] {
		switch found := rasProcess.FindStringSubmatch(r.Text); {
		case strings.Contains(r.Text, "considered dead"):
			dead, listing = append(dead, topo.Event{Event: r.Event, Who: topo.NoWorker}), true
		case listing && found != nil:
			if len(dead) > 0 && !dead[len(dead)-1].Who.Known() {
				dead = dead[:len(dead)-1]
			}
			dead = append(dead, topo.Event{Event: r.Event, Who: l.processListed(found)})
		default:
			listing = false
		}
	}
	return dead
}
