package ncclscope

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/parse"
)

// RankSelection changes what Result.Progress lists.
type RankSelection struct {
	// Only, if not nil, gives each rank that it accepts a row of its own, and leaves out the others.
	Only func(rank int) bool
	// EveryGroup lists each rank in each of its groups, and not only in the one where it stands.
	EveryGroup bool
}

// Progress says where the ranks of one launch are, and who waits for whom.
type Progress struct {
	Launch int `json:"launch"` // its place in the Result's Launches
	Ranks  int `json:"nranks"` // of which anything is known or expected
	// Evidence names the sources: "dumps", "watchdog", "coll-lines", "ras".
	Evidence []string `json:"evidence"`
	// Moving is true where the dumps were taken of a running job, so that its waits mean nothing.
	Moving bool `json:"moving"`
	// Rows begins with the culprits, and goes on with those that wait for them.
	Rows []RankRow `json:"rows"`
}

// RankRow is ranks that are at the same place in their groups.
type RankRow struct {
	// Ranks holds the global ranks, as far as they are known, and Count counts all.
	Ranks []int     `json:"ranks"`
	Count int       `json:"count"`
	Hosts []string  `json:"hosts"`
	State RankState `json:"state"`
	// Culprit is true for ranks at which the waits end.
	Culprit bool `json:"culprit"`
	// Group is a description such as "tp". The row may be of several such Groups.
	Group  *string `json:"group"`
	Groups int     `json:"groups"`
	// Operation and Number are of the call that the ranks are in, or else of their last.
	// Sends and receives have no number.
	Operation *parse.Collective `json:"operation"`
	Number    *int64            `json:"number"`
	// Enqueued and Finished are the numbers of their last collectives in the group.
	Enqueued *int64 `json:"enqueued"`
	Finished *int64 `json:"finished"`
	// Site is the call's place in the user's own code: "train_step (train.py:88)".
	Site *string `json:"site"`
	// WaitsFor holds the ranks that any of them waits for, and WaitsForRows the places of those ranks' rows.
	WaitsFor     []int `json:"waits_for"`
	WaitsForRows []int `json:"waits_for_rows"`
	// Steps counts the waits between them and the place where the waits end.
	Steps *int `json:"steps"`
}

// RankState says what a rank is doing.
type RankState string

// The states.
const (
	RankWaiting   RankState = "waiting"    // in a call that it has not finished
	RankIdle      RankState = "idle"       // in no call that the input shows
	RankUnknown   RankState = "unknown"    // the input says nothing of it
	RankAbsent    RankState = "absent"     // it never made the call that others wait in
	RankSilent    RankState = "silent"     // it printed no timeout when the others did
	RankNoDump    RankState = "no-dump"    // it left no dump, and others wait for it
	RankGPUStuck  RankState = "gpu-stuck"  // it made the call, and its GPU does not get through it
	RankOtherCall RankState = "other-call" // it made another call than the rest
	RankInCycle   RankState = "in-cycle"   // it waits for ranks that wait for it
)

var (
	statesOfFaults = map[waits.Kind]RankState{
		waits.Absent: RankAbsent, waits.Silent: RankSilent, waits.Missing: RankNoDump,
		waits.Stuck: RankGPUStuck, waits.Differing: RankOtherCall, waits.Cycle: RankInCycle,
	}
	evidenceNames = map[model.Source]string{
		model.FromDump: "dumps", model.FromWatchdog: "watchdog",
		model.FromCollLines: "coll-lines", model.FromRAS: "ras",
	}
)

func describeProgress(job *model.Job, graphs waits.Graphs, selection RankSelection) []Progress {
	all := []Progress{}
	for i, launch := range job.Launches {
		if len(launch.Participants) == 0 {
			continue
		}
		graph := graphs.Of(launch)
		table := &rankTable{graph: graph, selection: selection, steps: graph.Steps(), byKey: map[rowKey]*foldedRow{}}
		table.fill(launch)
		all = append(all, Progress{
			Launch: i, Ranks: len(launch.Participants), Evidence: evidenceOf(launch), Moving: graph.Moving,
			Rows: table.describe(),
		})
	}
	return all
}

func evidenceOf(launch *model.Launch) []string {
	used := [...]bool{model.FromDump: len(launch.Dumps) > 0}
	for _, group := range launch.Groups {
		for _, member := range group.Members {
			used[member.Source] = true
		}
	}
	names := []string{}
	for source := model.FromDump; source > model.NoSource; source-- {
		if used[source] {
			names = append(names, evidenceNames[source])
		}
	}
	return names
}

// rowKey is what the ranks of a row have in common.
type rowKey struct {
	only               int // the rank, where each has a row of its own
	state              RankState
	steps              int
	source             model.Source
	description        string
	size               int // tells groups apart that have no description
	operation          parse.Collective
	number             int64
	enqueued, finished int64
	site               parsed.Frame
}

// foldedRow is a RankRow while it is filled.
type foldedRow struct {
	rowKey
	members []*model.Participant
	groups  map[*model.Group]bool
	first   *model.Group
	waits   map[*waits.Wait]bool
}

// rankTable folds like ranks into rows.
type rankTable struct {
	graph     *waits.Graph
	selection RankSelection
	steps     []int
	rows      []*foldedRow
	byKey     map[rowKey]*foldedRow
	last      *foldedRow
}

func (t *rankTable) fill(launch *model.Launch) {
	places := t.graph.Places(launch.Groups)
	for _, p := range launch.Participants {
		if place := places[p.Index]; !t.selection.EveryGroup || place.Group == nil {
			t.add(p, place, t.graph.WaitsOf(p))
		}
	}
	if !t.selection.EveryGroup {
		return
	}
	for _, group := range launch.Groups {
		for _, member := range group.Members {
			elsewhere := func(w *waits.Wait) bool { return w.Group != group }
			blockedIn := slices.DeleteFunc(slices.Clone(t.graph.WaitsOf(member.Who)), elsewhere)
			t.add(member.Who, t.graph.PlaceIn(group, member), blockedIn)
		}
	}
}

func (t *rankTable) add(p *model.Participant, place waits.Place, blockedIn []*waits.Wait) {
	key := rowKey{state: RankIdle, steps: t.steps[p.Index], number: parsed.Untold, enqueued: parsed.Untold,
		finished: parsed.Untold}
	if only := t.selection.Only; only != nil {
		if key.only = p.Rank; !only(p.Rank) {
			return
		}
	}
	switch fault := t.graph.FaultOf(p); {
	case fault != "":
		key.state = statesOfFaults[fault]
	case len(blockedIn) > 0:
		key.state = RankWaiting
	case place.Group == nil && p.Dump == nil || place.Group != nil && place.Member.Source == model.NoSource:
		key.state = RankUnknown
	}
	if group := place.Group; group != nil {
		key.source, key.description, key.size = group.Source, group.Description, len(group.Members)
		key.enqueued, key.finished = place.Member.Enqueued, place.Member.Finished
		if key.operation = group.Only; group.Unnumbered {
			key.enqueued, key.finished = parsed.Untold, parsed.Untold
		}
	}
	if call := place.Call; call != nil {
		if key.operation, key.site = call.Operation, call.Site; !call.IsPointToPoint() && !place.Group.Unnumbered {
			key.number = call.Number
		}
		if call.IsPointToPoint() && !t.selection.EveryGroup {
			key.enqueued, key.finished = parsed.Untold, parsed.Untold // beside a send, they would be read as its number
		}
	}
	row := t.rowOf(key, place.Group)
	if row.members = append(row.members, p); place.Group != nil && place.Group != row.first {
		row.groups[place.Group] = true
	}
	for _, w := range blockedIn {
		row.waits[w] = true
	}
}

// rowOf finds or adds a row. Most ranks have that of the rank before.
func (t *rankTable) rowOf(key rowKey, group *model.Group) *foldedRow {
	if t.last == nil || t.last.rowKey != key {
		t.last = t.byKey[key]
	}
	if t.last == nil {
		t.last = &foldedRow{rowKey: key, groups: map[*model.Group]bool{}, first: group, waits: map[*waits.Wait]bool{}}
		if t.byKey[key], t.rows = t.last, append(t.rows, t.last); group != nil {
			t.last.groups[group] = true
		}
	}
	return t.last
}

func (t *rankTable) describe() []RankRow {
	order := []RankState{RankWaiting, RankUnknown, RankIdle}
	for _, row := range t.rows {
		slices.SortStableFunc(row.members, func(a, b *model.Participant) int { return cmp.Compare(a.Rank, b.Rank) })
		row.members = slices.Compact(row.members)
	}
	slices.SortStableFunc(t.rows, func(a, b *foldedRow) int {
		return cmp.Or(slices.Index(order, a.state)-slices.Index(order, b.state),
			cmp.Compare(uint(a.steps), uint(b.steps)),
			a.members[0].Rank-b.members[0].Rank)
	})
	rowOf := map[*model.Participant]int{}
	if len(t.graph.Waits) > 0 {
		for i, row := range slices.Backward(t.rows) {
			for _, p := range row.members {
				rowOf[p] = i
			}
		}
	}
	return each(t.rows, func(row *foldedRow) RankRow { return row.describe(rowOf) })
}

func (r *foldedRow) describe(rowOf map[*model.Participant]int) RankRow {
	told := func(n int64) *int64 {
		if n == parsed.Untold {
			return nil
		}
		return &n
	}
	row := RankRow{
		Count: len(r.members), State: r.state, Groups: len(r.groups), Operation: nonZero(r.operation),
		Number: told(r.number), Enqueued: told(r.enqueued), Finished: told(r.finished),
		Culprit: r.state != RankWaiting && r.state != RankIdle && r.state != RankUnknown,
	}
	if r.steps >= 0 {
		row.Steps = &r.steps
	}
	if r.site.File != "" {
		row.Site = new(r.site.String())
	}
	if r.first != nil {
		if row.Group = new(r.first.Label()); len(r.groups) > 1 && r.description == "" {
			row.Group = new("unnamed")
		}
	}
	row.Ranks = make([]int, 0, len(r.members))
	for _, p := range r.members {
		if row.Ranks = append(row.Ranks, p.Rank); len(row.Hosts) == 0 || row.Hosts[len(row.Hosts)-1] != p.Host {
			row.Hosts = append(row.Hosts, p.Host)
		}
	}
	for w := range r.waits {
		if row.Culprit && r.state != RankInCycle {
			break // whatever it has enqueued, it is not held up by others
		}
		for _, member := range slices.Concat(w.For, w.Unplaced) {
			row.WaitsFor = append(row.WaitsFor, member.Who.Rank)
			if place, listed := rowOf[member.Who]; listed {
				row.WaitsForRows = append(row.WaitsForRows, place)
			}
		}
	}
	row.Ranks, row.WaitsFor, row.WaitsForRows = distinct(row.Ranks, -1), distinct(row.WaitsFor,
		-1), distinct(row.WaitsForRows, -1)
	row.Hosts = distinct(row.Hosts, "")
	return row
}

// distinct sorts values, and leaves out repeats and the one that stands for unknown.
func distinct[T cmp.Ordered](values []T, unknown T) []T {
	slices.Sort(values)
	return orEmpty(slices.DeleteFunc(slices.Compact(values), func(value T) bool { return value == unknown }))
}
