package waits

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// Kind says why waits end where they do.
type Kind string

// The kinds of cause.
const (
	// Absent: the rank has nothing unfinished and did not make its next call. It is busy or stuck on the CPU.
	Absent Kind = "absent"
	// Silent: the rank printed no timeout, although its output is in the input. It is probably absent.
	Silent Kind = "silent"
	// Missing: the rank left no dump that can be used.
	Missing Kind = "missing"
	// Stuck: the rank made the call, and its GPU did not start or did not finish what its peers' did.
	Stuck Kind = "stuck"
	// Differing: the rank made another call than the rest.
	Differing Kind = "differing"
	// Cycle: ranks wait for each other.
	Cycle Kind = "cycle"
	// Stalled: all members are inside one operation, which does not end. Nobody is a culprit.
	Stalled Kind = "stalled"
)

// Cause is a place where waits end.
type Cause struct {
	Kind     Kind
	Culprits []*model.Participant // by rank; may be empty for Differing, and is for Stalled
	// Waits holds the operations that need the culprits, those of the cycle, or those that stall.
	Waits    []*Wait
	Mismatch *Mismatch // for Differing
	// Mismatches counts the groups that have one.
	Mismatches int
	// Decided is true for a Cycle whose culprits broke the order that most ranks keep.
	// Otherwise it names all its ranks.
	Decided bool
	// Sides holds, for each of a Cycle's Waits, those of its ranks that are themselves waited for.
	Sides [][]model.Progress
	// Direct holds the ranks that are blocked in Waits, and Indirect those that wait for them in turn.
	Direct, Indirect []*model.Participant
}

// Source returns the best evidence that shows the cause.
func (c *Cause) Source() model.Source {
	source := model.NoSource
	if c.Mismatch != nil {
		source = c.Mismatch.Group.Source
	}
	for _, w := range c.Waits {
		source = max(source, w.Group.Source)
	}
	for _, p := range c.Culprits {
		if c.Kind == Stuck && p.Dump != nil {
			source = model.FromDump
		}
	}
	return source
}

// Joined returns two causes as one, of the first one's kind.
func Joined(a, b *Cause) *Cause {
	both := func(x, y []*model.Participant) []*model.Participant { return sorted(slices.Concat(x, y)) }
	joined := &Cause{
		Kind: a.Kind, Waits: slices.Concat(a.Waits, b.Waits),
		Culprits: both(a.Culprits, b.Culprits), Direct: both(a.Direct, b.Direct),
	}
	joined.Indirect = slices.DeleteFunc(both(a.Indirect, b.Indirect), func(p *model.Participant) bool {
		_, direct := slices.BinarySearchFunc(joined.Direct, p, compareParticipants)
		return direct
	})
	return joined
}

// ComesBefore reports whether a rank that is needed in two operations would probably have made this call first.
// One that blocks its ranks comes before one that is queued, a collective before a transfer, which may have been
// posted long ahead, and that of a smaller group before that of a larger.
func (w *Wait) ComesBefore(other *Wait) bool {
	flag := func(set bool) int {
		if set {
			return 1
		}
		return 0
	}
	return cmp.Or(
		flag(w.Queued)-flag(other.Queued), flag(w.Call.IsPointToPoint())-flag(other.Call.IsPointToPoint()),
		int(other.Group.Source)-int(w.Group.Source), len(w.Group.Members)-len(other.Group.Members),
		cmp.Compare(w.Call.Order, other.Call.Order),
	) < 0
}

// Standstill is the call in which a rank's GPU is stuck.
type Standstill struct {
	Place
	Passed []model.Progress // the members that have finished it; none if the GPU never started it
}

// StuckAt returns the oldest call of a Stuck rank that others have finished, or else its oldest collective.
func (g *Graph) StuckAt(p *model.Participant) Standstill {
	var all []Standstill
	for _, pending := range g.state(p).pending {
		at := Standstill{Place: Place{pending.group, pending.group.Members[pending.member], pending.call}}
		for _, member := range pending.group.Members {
			if !at.Call.IsPointToPoint() && member.Finished >= at.Call.Number {
				at.Passed = append(at.Passed, member)
			}
		}
		all = append(all, at)
	}
	weight := func(at Standstill) int {
		switch {
		case len(at.Passed) > 0:
			return 0
		case !at.Call.IsPointToPoint():
			return 1
		default:
			return 2
		}
	}
	return slices.MinFunc(all, func(a, b Standstill) int {
		return cmp.Or(weight(a)-weight(b), cmp.Compare(a.Call.Order, b.Call.Order))
	})
}

// Steps returns, by a participant's Index, through how many waits it reaches a place where waits end. That is 0 for
// the ranks of such a place, and -1 for one that waits for nobody, or for nobody that is known.
func (g *Graph) Steps() []int {
	steps := slices.Repeat([]int{-1}, len(g.participants))
	var reached []*model.Participant
	reach := func(p *model.Participant, step int) {
		if steps[p.Index] < 0 {
			steps[p.Index], reached = step, append(reached, p)
		}
	}
	for _, c := range g.Causes {
		for _, p := range c.Culprits {
			reach(p, 0)
		}
		for _, p := range c.Direct {
			if len(c.Culprits) == 0 {
				reach(p, 0)
			}
		}
	}
	needing, visited := g.waitsByNeeded(), map[*Wait]bool{}
	for i := 0; i < len(reached); i++ {
		for _, w := range needing[reached[i]] {
			if !visited[w] {
				visited[w] = true
				for _, member := range w.In {
					reach(member.Who, steps[reached[i].Index]+1)
				}
			}
		}
	}
	return steps
}

// waitsByNeeded returns the waits that each rank holds up. Where all have reached an operation, one that is also
// blocked in another may not have begun it.
func (g *Graph) waitsByNeeded() map[*model.Participant][]*Wait {
	needing := map[*model.Participant][]*Wait{}
	for _, w := range g.Waits {
		for _, member := range w.needed() {
			if !w.Queued {
				needing[member.Who] = append(needing[member.Who], w)
			}
		}
	}
	return needing
}

func (w *Wait) needed() []model.Progress {
	if len(w.For) == 0 {
		return w.In
	}
	return w.For
}

// CallOf returns the call as one of the ranks in it made it.
func (w *Wait) CallOf(member model.Progress) *parsed.Call {
	if w.Call.IsPointToPoint() {
		return w.Call
	}
	return cmp.Or(member.Collective(w.Call.Number), w.Call)
}
