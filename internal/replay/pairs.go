package replay

import "github.com/ncclscope/ncclscope/parse"

// layPairs lays out a group of sends and receives. Each pair's data is cut into one part for each of its channels.
// A rank's blocks are first one to send to each rank, then one received from each.
func (l *layout) layPairs(sampled []int) {
	plan, ranks := l.engine.plan, l.engine.ranksIn(sampled)
	l.blocks = 2 * plan.Ranks()
	for i, from := range ranks {
		for _, to := range l.peersOf(i, ranks) {
			if from == to {
				continue
			}
			for part := range l.channels {
				sender := l.addPlainTask(task{name: "send", rank: from, channel: part}, loads|sends, phaseSend,
					load{block(to), 1}, 1)
				receiver := l.addPlainTask(task{name: "receive", rank: to, channel: part}, receives|stores,
					phaseReceive, load{block(plan.Ranks() + from), 1}, 1)
				l.connect(sender, receiver, part, l.everything())
			}
		}
	}
}

// peersOf returns the ranks to which the ith of them sends. The root is rank 0.
func (l *layout) peersOf(i int, ranks []int) []int {
	switch {
	case l.collective == parse.SendRecv:
		return []int{ranks[(i+1)%len(ranks)]}
	case l.collective == parse.Hypercube:
		return []int{ranks[(i^l.distance)%len(ranks)]}
	case l.collective == parse.Gather:
		return ranks[:1]
	case l.collective == parse.Scatter && i > 0:
		return nil
	default:
		return ranks
	}
}
