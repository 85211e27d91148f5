package parsed

import (
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
)

// LaggingRanks returns the ranks that an EventDesync names, by their numbers in the process group, and the number of
// the collective that they have not reached, or 0.
func (e *Event) LaggingRanks() (ranks []int, awaited int64) {
	for digits := range strings.SplitSeq(e.Match.Text(message.LaggingRanks), ",") {
		if rank, err := strconv.Atoi(strings.TrimSpace(digits)); err == nil && rank < MaxRanks {
			ranks = append(ranks, rank)
		}
	}
	number, _ := e.Match.Int(message.AwaitedCall)
	return ranks, int64(number)
}
