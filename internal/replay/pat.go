package replay

import (
	"math/bits"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// round is one dimension of PAT's binomial trees: every rank trades with the ranks at this distance.
type round struct {
	distance, blocks   int
	sending, receiving int // roles
}

// layPAT lays out all_gather or reduce_scatter in log₂ n rounds. A gather goes
// from far to near, doubling the blocks in each round, and a reduction the other
// way. Small blocks travel together, as many as fill a slot of the buffer.
func (l *layout) layPAT(sampled []int) {
	l.blocks = l.engine.plan.Ranks()
	rounds, ranks := l.patRounds(), l.engine.ranksIn(sampled)
	direction := -1
	if l.collective == parse.AllGather {
		direction = 1
	}
	for channel := range l.channels {
		earlier := make([][]int, len(ranks)) // each rank's receiving tasks so far
		for _, r := range rounds {
			first := len(l.tasks)
			// The gather's sender and the reduction's receiver hold the blocks from their own down.
			near, far := 0, r.distance
			if direction < 0 {
				near, far = far, near
			}
			for _, rank := range ranks {
				l.addTask(task{"send", rank, channel, l.patBlocks(r, rank-near, 1), 1}, r.sending, 1)
				l.addTask(task{"receive", rank, channel, l.patBlocks(r, rank-far, 0), 1}, r.receiving, 1)
			}
			offset := r.distance % len(ranks)
			if offset == 0 {
				offset = len(ranks) / len(sampled)
			}
			for i := range ranks {
				sender := first + 2*i
				l.connect(sender, first+2*modulo(i+direction*offset, len(ranks))+1, channel, l.everything())
				l.follow(sender, earlier[i])
			}
			for i := range ranks {
				earlier[i] = append(earlier[i], first+2*i+1)
			}
		}
	}
}

// follow makes a task wait for the signals of others on its rank.
func (l *layout) follow(task int, others []int) {
	for _, other := range others {
		l.connect(other, task, 0, load{})
	}
}

func (l *layout) patRounds() []round {
	in, arrival := phaseAllGather, receives|stores
	if l.collective == parse.ReduceScatter {
		in, arrival = phaseReduceScatter, receives|loads|stores
	}
	var rounds []round
	for dimension := range bits.Len(uint(l.blocks - 1)) {
		r := round{distance: 1 << dimension}
		r.blocks = divideUp(l.blocks-r.distance, 2*r.distance)
		messages := func(does primitive, chunk int64) []step {
			width := l.patWidth(chunk)
			return []step{
				{does: does, phase: in, count: r.blocks / width, bytes: int64(width) * chunk},
				{does: does, phase: in, count: min(1, r.blocks%width), bytes: int64(r.blocks%width) * chunk},
			}
		}
		r.sending = l.addRole(func(chunk int64, _ int) []step {
			return append([]step{{does: receives, phase: in, count: 1}}, messages(loads|sends, chunk)...)
		})
		r.receiving = l.addRole(func(chunk int64, _ int) []step {
			return append(messages(arrival, chunk), step{does: sends, phase: in, count: 1})
		})
		rounds = append(rounds, r)
	}
	if l.collective == parse.AllGather {
		slices.Reverse(rounds)
	}
	return rounds
}

// patWidth returns the number of blocks in one message.
func (l *layout) patWidth(chunk int64) int { return int(max(1, l.engine.slotBytes(l.protocol)/chunk)) }

// patBlocks returns the blocks of each message, for a task that begins with some steps that move none.
func (l *layout) patBlocks(r round, first, signals int) func(int, int64) blocks {
	return func(n int, chunk int64) blocks {
		width := l.patWidth(chunk)
		done := (n - signals) * width
		return blocks{first - 2*r.distance*done, -2 * r.distance, min(width, r.blocks-done)}
	}
}
