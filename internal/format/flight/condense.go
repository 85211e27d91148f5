package flight

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// How many of a group's ended calls are kept. Gloo's may have failed and not finished, so more of them matter.
const (
	recentCalls       = 32
	recentCallsOfGloo = 128
	// recentArrivals counts the entries of all groups.
	recentArrivals = 1024
)

// processGroup gathers what a document says of one group.
type processGroup struct {
	parsed.FlightGroup
	works    []*work
	counters *counters // nil if the dump has none, or they cannot be told from another group's
}

// condenser turns a document into a FlightDump.
type condenser struct {
	*document
	dump   *parsed.FlightDump
	groups map[string]*processGroup
	byID   map[string]*processGroup
	// unfinishedOnly is true for a dump that was asked for the unfinished entries alone.
	unfinishedOnly bool
	// overrun is true where the buffer holds only unfinished entries and may have lost older ones.
	overrun bool
}

// condense also returns the name of the call that best shows where the rank is.
func (d *document) condense(rank int) (dump *parsed.FlightDump, quoted string, err error) {
	c := &condenser{
		document: d, dump: &parsed.FlightDump{Rank: rank, Cut: d.endless},
		groups: map[string]*processGroup{}, byID: map[string]*processGroup{},
	}
	if err := c.readConfigs(); err != nil {
		return nil, "", err
	}
	if err := c.readEntries(); err != nil {
		return nil, "", err
	}
	c.assignCounters()
	groups := slices.SortedFunc(maps.Values(c.groups), func(a, b *processGroup) int {
		return compareNames(a.Name, b.Name)
	})
	for _, group := range groups {
		c.settleStates(group)
	}
	lastFinished, telling := c.frontier(groups)
	known := signatures{}
	for _, group := range groups {
		if c.count(group); !c.endless {
			c.keepCalls(group, known, lastFinished)
			c.keepArrivals(group)
		}
		if group.Members.Len() != 1 {
			c.dump.Groups = append(c.dump.Groups, group.FlightGroup)
		}
	}
	if telling != nil && !c.endless && shared(telling.Name) == telling.Name {
		quoted = telling.Name
	}
	return c.dump, quoted, nil
}

// compareNames orders numbers as numbers.
func compareNames(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

func (c *condenser) isGloo() bool { return c.dump.Backend == "gloo" }

var errManyGroups = fmt.Errorf("the dump exceeds the limit of %d process groups", maxGroups)

func (c *condenser) readConfigs() error {
	if max(len(c.configs), len(c.counters)) > maxGroups {
		return errManyGroups
	}
	for _, name := range slices.SortedFunc(maps.Keys(c.configs), compareNames) {
		config := c.configs[name]
		members, ok := parseRanks(config.Ranks)
		switch {
		case !ok:
			return fmt.Errorf("the ranks of process group %q cannot be read", shared(name))
		case name == "":
			c.dump.LeastRanks = members.Len()
		case len(members) > 0 && members.Index(c.dump.Rank) < 0:
			return fmt.Errorf("its name says that it is the dump of rank %d, which is no member of its process group %q; "+
				"the name must end in the global rank", c.dump.Rank, shared(name))
		default:
			c.group(name, config.Description).Members = members
		}
	}
	return nil
}

// parseRanks reads "[0, 4, 8]".
func parseRanks(text string) (ranks parsed.RankList, ok bool) {
	count := 0
	for digits := range strings.FieldsFuncSeq(text,
		func(r rune) bool { return r == ',' || r == ' ' || r == '[' || r == ']' }) {
		rank, err := strconv.Atoi(digits)
		if count++; err != nil || rank < 0 || max(rank, count) >= parsed.MaxRanks {
			return nil, false
		}
		ranks = ranks.With(rank)
	}
	return slices.Clip(ranks), true
}

func (c *condenser) group(name, description string) *processGroup {
	name = clipped(name)
	if c.groups[name] == nil {
		if description == "undefined" {
			description = ""
		}
		c.groups[name] = &processGroup{FlightGroup: parsed.FlightGroup{Name: shared(name), Description: shared(description)}}
	}
	return c.groups[name]
}

func (c *condenser) readEntries() error {
	anyEnded, gaps := false, false
	for i := range c.entries {
		e := &c.entries[i]
		anyEnded = anyEnded || e.State == "completed" || e.Retired
		gaps = gaps || i > 0 && e.Record != c.entries[i-1].Record+1
		backend, operation, _ := strings.Cut(e.Name, ":")
		if operation == "split" || operation == "new_window" {
			continue // these take no number of the group's sequence
		}
		if c.dump.Backend == "" {
			c.dump.Backend = shared(backend)
		}
		const longestTimeoutMS = 1 << 40
		c.dump.Timeout = max(c.dump.Timeout, time.Duration(min(max(e.TimeoutMS, 0), longestTimeoutMS))*time.Millisecond)
		c.dump.Newest = max(c.dump.Newest, e.Created)
		group := c.group(e.Group[0], e.Group[1])
		if len(c.groups) > maxGroups {
			return errManyGroups
		}
		if len(group.works) == 0 {
			c.byID[strconv.FormatInt(e.GroupID, 10)] = group
		}
		group.add(e)
	}
	c.unfinishedOnly, c.overrun = !anyEnded, !anyEnded && !gaps && len(c.entries) > 0
	return nil
}

func (g *processGroup) add(e *entry) {
	g.PointToPoint = g.PointToPoint || e.IsP2P || e.P2P > 0
	if len(g.works) > 0 {
		open := g.works[len(g.works)-1]
		if last := open.last(); last.Collective == e.Collective && last.P2P == e.P2P && !closesBatch(last) {
			open.entries = append(open.entries, e)
			return
		}
	}
	g.works = append(g.works, &work{entries: []*entry{e}})
}

// assignCounters ties each group to its counters. Only an entry gives a group both its name and the number that the
// rank uses for it. For the others, both count the groups in the order of their creation, unless names are hashes.
func (c *condenser) assignCounters() {
	ids := slices.SortedFunc(maps.Keys(c.counters), compareNames)
	names := slices.SortedFunc(maps.Keys(c.groups), compareNames)
	inOrder := len(ids) == len(names)
	for i := 0; inOrder && i < len(ids); i++ {
		_, err := strconv.ParseUint(names[i], 10, 32)
		known := c.byID[ids[i]]
		inOrder = err == nil && (known == nil || known == c.groups[names[i]])
	}
	for i, id := range ids {
		group := c.byID[id]
		if inOrder {
			group = c.groups[names[i]]
		} else if group == nil && id == "0" {
			group = c.groups["0"]
		}
		if group != nil {
			group.counters = new(c.counters[id])
		}
	}
}

func (c *condenser) settleStates(g *processGroup) {
	orphans := c.orphansOf(g)
	laterFinished, retiredBefore := false, slices.ContainsFunc(g.works, func(w *work) bool { return w.last().Retired })
	for _, w := range slices.Backward(g.works) {
		last := w.last()
		switch {
		case c.isGloo() && last.Retired:
			w.state = parsed.Issued
		case last.State == "completed", orphans[w], laterFinished && !w.isP2P():
			w.state = parsed.Finished
		case last.State == "started":
			w.state = parsed.Started
		default:
			w.state = parsed.Unfinished
		}
		// The collectives of a group run one after the other.
		laterFinished = laterFinished || w.state == parsed.Finished && !w.isP2P()
		c.dump.Moving = c.dump.Moving || last.State == "completed" && !last.Retired && retiredBefore
	}
}

// orphansOf finds the finished batches in a dump that leaves out what has finished. Their parts remain, as they have no
// state of their own, without the entry that closed them. A lone send that is unfinished looks the same, so there must
// be a sign that the group uses batches: one of several entries, or a part of the very work that finished last.
func (c *condenser) orphansOf(g *processGroup) map[*work]bool {
	if !c.unfinishedOnly || g.counters == nil || len(g.works) == 0 {
		return nil
	}
	finished := g.counters.completed
	isBatch := func(w *work) bool { return len(w.entries) > 1 || w.isP2P() && w.last().P2P == finished }
	if !slices.ContainsFunc(g.works, isBatch) {
		return nil
	}
	orphans := map[*work]bool{}
	for _, w := range g.works {
		// The counter holds the number of the last work, be that a batch of sends or a collective.
		last := w.last()
		beforeBatch := w.isP2P() && last.P2P <= finished
		beforeCollective := last.Collective < finished && finished <= g.works[len(g.works)-1].last().Collective
		orphans[w] = (beforeBatch || beforeCollective) && !strings.HasSuffix(last.Name, "coalesced")
	}
	return orphans
}

// frontier returns the record of the rank's last finished work, and its oldest unfinished entry or else its last.
func (c *condenser) frontier(groups []*processGroup) (lastFinished int64, telling *entry) {
	lastFinished = -1
	for _, g := range groups {
		for _, w := range g.works {
			if !w.isUnfinished() {
				lastFinished = max(lastFinished, w.last().Record)
			} else if telling == nil || w.entries[0].Record < telling.Record {
				telling = w.entries[0]
			}
		}
	}
	for i := 1; i < len(c.entries); i++ {
		if record := c.entries[i].Record; record > c.entries[i-1].Record+1 {
			lastFinished = max(lastFinished, record-1) // left out because it had finished
		}
	}
	if telling == nil && len(c.entries) > 0 {
		telling = &c.entries[len(c.entries)-1]
	}
	return lastFinished, telling
}

// count works out the numbers of the group's last enqueued and finished collectives.
func (c *condenser) count(g *processGroup) {
	g.Enqueued, g.Finished = parsed.Untold, parsed.Untold
	switch {
	case len(g.works) > 0 && !c.endless:
		g.Enqueued = g.works[len(g.works)-1].last().Collective
		g.Finished = g.Enqueued
		if at := slices.IndexFunc(g.works, func(w *work) bool { return w.isUnfinished() && !w.isP2P() }); at >= 0 {
			g.Finished = max(g.works[at].last().Collective-1, 0)
		}
		if g.counters != nil && !g.PointToPoint && c.unfinishedOnly && max(g.counters.completed, 0) < g.Finished {
			if c.overrun {
				g.Finished = max(g.counters.completed, 0)
			} else {
				c.dump.Moving = true
			}
		}
	case g.counters != nil:
		g.ByCounter, g.Enqueued = true, max(g.counters.enqueued, 0)
		if g.Finished = g.Enqueued; c.endless || c.overrun {
			g.Finished = min(max(g.counters.completed, 0), g.Enqueued)
		}
	}
	if c.isGloo() {
		g.Finished = parsed.Untold
	}
}

func (c *condenser) keepCalls(g *processGroup, known signatures, lastFinished int64) {
	recent := recentCalls
	if c.isGloo() {
		recent = recentCallsOfGloo
	}
	var calls []parsed.Call
	drifts := false
	for _, w := range slices.Backward(g.works) {
		if !w.isUnfinished() {
			recent--
		}
		if w.isUnfinished() || recent >= 0 {
			calls = append(calls, w.calls(known, lastFinished)...)
		}
		drifts = drifts || w.isP2P() && closesBatch(w.last()) && !w.last().IsP2P
	}
	slices.SortStableFunc(calls, func(a, b parsed.Call) int { return cmp.Compare(a.Order, b.Order) })
	if g.Calls = slices.Clone(calls); drifts {
		g.numberAfresh()
	}
}

func (c *condenser) keepArrivals(g *processGroup) {
	if c.unfinishedOnly {
		return
	}
	const millisecond = int64(time.Millisecond)
	oldest := c.entries[max(len(c.entries)-recentArrivals, 0)].Record
	for _, w := range g.works {
		first, last := w.entries[0], w.last()
		place, age := first.Record-oldest, (c.dump.Newest-first.Created)/millisecond
		if w.isP2P() || first.Created <= 0 || place < 0 || place > math.MaxUint16 || age > math.MaxInt32 {
			continue
		}
		arrival := parsed.Arrival{Number: uint32(first.Collective), Millis: int32(-age), Place: uint16(place)}
		if last.Completed > first.Created {
			arrival.EndedAfter = uint16(min((last.Completed-first.Created)/millisecond+1, math.MaxUint16))
		}
		g.Arrivals = append(g.Arrivals, arrival)
	}
	g.Arrivals = slices.Clone(g.Arrivals)
}

// numberAfresh serves PyTorch 2.5, where a batch of sends takes a collective's number, so that the ranks of a group
// number one collective differently. Each rank's unfinished collectives are counted from 1.
func (g *processGroup) numberAfresh() {
	g.Calls = slices.DeleteFunc(g.Calls, func(call parsed.Call) bool {
		return call.State == parsed.Finished && !call.IsPointToPoint()
	})
	g.Enqueued, g.Finished = 0, 0
	for i := range g.Calls {
		if !g.Calls[i].IsPointToPoint() {
			g.Enqueued++
			g.Calls[i].Number = g.Enqueued
		}
	}
}
