// Package waits works out who waits for whom in a launch, across all of its groups, and follows the waits to the ranks
// that wait for nobody.
package waits

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Graph is the waits of one launch, and where they end.
type Graph struct {
	// Waits holds the operations that ranks are blocked in, by group and number.
	Waits []*Wait
	// Causes holds at most one of each kind. It is empty where nobody waits, or the input cannot tell for whom.
	Causes []*Cause
	// Moving is true where the dumps were taken of a job that was still running.
	Moving bool

	participants []*model.Participant
	shown        []shown // by a participant's Index
	states       []state // likewise; nil while no rank has a call pending or a fault, as in a sound job
	dumps        int     // how many are whole
}

// Wait is one operation that some ranks are blocked in: a collective, or a send with its receive.
type Wait struct {
	Group *model.Group
	Call  *parsed.Call // as the first of In made it. Its Operation may be unknown
	In    []model.Progress
	// For holds the members that have not reached it: they never called it, are held up before it, or called another.
	For []model.Progress
	// Unplaced holds the members of which the input says nothing.
	Unplaced []model.Progress
	// Passed holds the members that have finished it.
	Passed []model.Progress
	// Doubtful is true where the input does not show that it failed to finish.
	Doubtful bool
	// Queued is true for an operation that its ranks have enqueued behind the one that blocks them.
	Queued bool

	operation operation
}

// shown is the evidence that there is of one participant.
type shown struct {
	source model.Source // the best
	logged bool         // its COLL lines are in the input
}

// state is what has been worked out of one participant.
type state struct {
	pending []pendingCall // the first of each group, and of each peer and direction
	waits   []*Wait       // those of them that block it
	fault   Kind          // of a culprit
}

// pendingCall is a call that a rank has made and not finished.
type pendingCall struct {
	group    *model.Group
	member   int
	call     *parsed.Call
	doubtful bool
}

// Graphs holds the graph of each of a job's launches, which is built when it is first asked for. It is safe for
// concurrent use, and nobody may change a graph.
type Graphs map[*model.Launch]func() *Graph

// GraphsOf returns those of a job.
func GraphsOf(job *model.Job) Graphs {
	graphs := make(Graphs, len(job.Launches))
	for _, launch := range job.Launches {
		graphs[launch] = sync.OnceValue(func() *Graph { return follow(launch) })
	}
	return graphs
}

// Of returns the graph of a launch, which is empty for one that is not the job's.
func (graphs Graphs) Of(launch *model.Launch) *Graph {
	if graph := graphs[launch]; graph != nil {
		return graph()
	}
	return new(Graph)
}

// follow builds the graph of a launch. Its time is linear in the number of calls that are kept.
func follow(launch *model.Launch) *Graph {
	g := &Graph{participants: launch.Participants, shown: make([]shown, len(launch.Participants))}
	g.Moving = isMoving(launch)
	for _, p := range launch.Participants {
		if hasWholeDump(p) {
			g.dumps++
		}
	}
	for _, group := range launch.Groups {
		for _, member := range group.Members {
			s := &g.shown[member.Who.Index]
			s.source, s.logged = max(s.source, member.Source), s.logged || member.Source == model.FromCollLines
		}
	}
	var mismatches []*Mismatch
	for _, group := range launch.Groups {
		mismatch := firstMismatch(group)
		if g.findPending(group, mismatch); mismatch != nil {
			mismatches = append(mismatches, mismatch)
		}
	}
	g.findWaits(launch.Groups)
	g.findCauses(launch.Groups, mismatches)
	return g
}

func (g *Graph) state(p *model.Participant) state {
	if g.states == nil {
		return state{}
	}
	return g.states[p.Index]
}

// stateToChange is state for a writer.
func (g *Graph) stateToChange(p *model.Participant) *state {
	if g.states == nil {
		g.states = make([]state, len(g.participants))
	}
	return &g.states[p.Index]
}

// WaitsOf returns the operations that block a rank. It has several where it left some to run in the background.
func (g *Graph) WaitsOf(p *model.Participant) []*Wait { return g.state(p).waits }

// FaultOf returns what is wrong with a culprit, or "".
func (g *Graph) FaultOf(p *model.Participant) Kind { return g.state(p).fault }

// Cause returns the cause of a kind, or nil.
func (g *Graph) Cause(kind Kind) *Cause {
	if at := slices.IndexFunc(g.Causes, func(c *Cause) bool { return c.Kind == kind }); at >= 0 {
		return g.Causes[at]
	}
	return nil
}

// Idle returns the ranks whose dumps show nothing unfinished, and that nobody waits for.
func (g *Graph) Idle() []*model.Participant {
	return g.where(func(p *model.Participant, s state) bool {
		return hasWholeDump(p) && len(s.pending) == 0 && s.fault == ""
	})
}

// Unplaced returns the ranks of which the input says nothing, and that are not held to be at fault.
func (g *Graph) Unplaced() []*model.Participant {
	return g.where(func(p *model.Participant, s state) bool {
		return g.shown[p.Index].source == model.NoSource && s.fault == ""
	})
}

func (g *Graph) where(test func(*model.Participant, state) bool) []*model.Participant {
	var found []*model.Participant
	for _, p := range g.participants {
		if test(p, g.state(p)) {
			found = append(found, p)
		}
	}
	return sorted(found)
}

func hasWholeDump(p *model.Participant) bool { return p.Dump != nil && !p.Dump.Cut }

// sorted returns participants by rank, each once. It reorders its argument.
func sorted(participants []*model.Participant) []*model.Participant {
	slices.SortFunc(participants, compareParticipants)
	return slices.Compact(participants)
}

func compareParticipants(a, b *model.Participant) int { return cmp.Or(a.Rank-b.Rank, a.Index-b.Index) }

// Who returns the participants of some members, by rank.
func Who(members []model.Progress) []*model.Participant {
	participants := make([]*model.Participant, len(members))
	for i, member := range members {
		participants[i] = member.Who
	}
	return sorted(participants)
}

// needsAll reports whether no rank can finish an operation before every other has begun it.
// The root of a broadcast can, and so can a sender whose data fits the buffers.
func needsAll(operation parse.Collective) bool {
	switch operation {
	case parse.AllReduce, parse.AllGather, parse.ReduceScatter, parse.AllToAll, parsed.Barrier:
		return true
	default:
		return false
	}
}
