package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// readCollLines makes a group of each communicator in which at least two ranks log their collectives.
func (r *roster) readCollLines() {
	world := r.WorldSize()
	signatures := map[parsed.Signature]*parsed.Signature{}
	for _, comm := range r.Communicators {
		// More ranks than the communicator has are those of several that could not be told apart.
		if len(comm.Ranks) > comm.Size.Value || !slices.ContainsFunc(comm.Ranks, logsCalls) {
			continue
		}
		saysNothing := func(rank *Rank) bool { return !logsCalls(rank) && !neverCalled(rank) }
		ranks := slices.DeleteFunc(slices.Clone(comm.Ranks), saysNothing)
		if len(ranks) < 2 {
			continue
		}
		group := &Group{Name: comm.ID, Source: FromCollLines, Partial: len(ranks) < comm.Size.Value}
		positions := lineUp(ranks, group, signatures)
		if positions == nil {
			continue
		}
		if len(r.Participants) == 0 {
			r.makeRoom(len(ranks))
		}
		group.Members = make([]Progress, len(ranks))
		for i, rank := range ranks {
			member := Progress{Who: r.ofLoggingRank(rank, world), Position: positions[rank.History()], rank: rank}
			if !logsCalls(rank) {
				member.rank = nil
				member.Position = &Position{
					Source: FromCollLines, Finished: parsed.Untold, Line: rank.Line(rank.Completed),
				}
			}
			group.Members[i] = member
		}
		r.Groups = append(r.Groups, group)
	}
}

// Destroyed reports whether the rank closed its communicator in good order, as against aborting it.
func (r *Rank) Destroyed() bool { return r.Ended.Seen() && !r.Aborted }

func logsCalls(rank *Rank) bool { return rank.History() != nil && len(rank.History().Recent) > 0 }

// neverCalled reports whether a rank would have logged a collective, as its process does for another communicator.
func neverCalled(rank *Rank) bool {
	return rank.Completed.Seen() && slices.ContainsFunc(rank.Process.Ranks, func(other *Rank) bool {
		return logsCalls(other) && !other.History().Gaps && other.Device == rank.Device
	})
}

func (r *roster) ofLoggingRank(rank *Rank, world int) *Participant {
	if len(rank.Process.Ranks) == 1 {
		return r.enrol(workerOf(rank, world))
	}
	gpu := gpuOfProcess{rank.Process, rank.Device}
	if rank.Device < 0 && rank.Communicator.Size.Value == world {
		gpu.device = -2 - rank.Number // one process may drive several GPUs
	}
	if r.byGPU[gpu] == nil {
		r.byGPU[gpu] = r.enrol(workerOf(rank, world))
	}
	return r.byGPU[gpu]
}

// workerOf identifies a rank's GPU by its rank in the whole job, which only a communicator of that size shows.
func workerOf(rank *Rank, world int) Worker {
	spansWorld := func(own *Rank) bool { return own.Communicator.Size.Value == world }
	if spansWorld(rank) {
		return rank.Worker()
	}
	who := rank.Process.Worker(rank.Device)
	if !slices.ContainsFunc(rank.Process.Ranks, spansWorld) {
		who.Rank = -1
	}
	return who
}

// numbering gives each call of a history its number in the communicator, or 0 where that cannot be told.
type numbering func(h *summary.History) []int64

// lineUp numbers the ranks' calls alike, or returns nil if it cannot. Counting lines is misled by one that is lost.
// NCCL's opCount survives that, but stays 0 in some releases and also counts sends and receives.
func lineUp(ranks []*Rank, group *Group, signatures map[parsed.Signature]*parsed.Signature) map[*summary.History]*Position {
	var histories []*summary.History
	seen, whole := map[*summary.History]bool{}, true
	for _, rank := range ranks {
		if h := rank.History(); logsCalls(rank) {
			if whole = whole && !h.Gaps && rank.Completed.Seen(); !seen[h] {
				seen[h], histories = true, append(histories, h)
			}
		}
	}
	sameLength := !slices.ContainsFunc(histories, func(h *summary.History) bool {
		return h.Count != histories[0].Count
	})
	number, counted := numbering(byCounting), whole
	switch byOpCount := numberByOpCount(histories); {
	case byOpCount == nil && !whole && !sameLength:
		return nil
	case byOpCount == nil:
		group.Guessed = !whole
	case !whole, !sameLength && endAlike(histories), !agree(histories, byCounting) && agree(histories, byOpCount):
		number, counted, group.ByOpCount = byOpCount, false, true
	}
	positions := make(map[*summary.History]*Position, len(histories))
	for _, h := range histories {
		if positions[h] = positionOf(h, number(h), signatures); counted && sameLength && h.Count > len(h.Recent) {
			positions[h].Checksum = h.Hash | 1
		}
	}
	return positions
}

func byCounting(h *summary.History) []int64 {
	numbers := make([]int64, len(h.Recent))
	for i := range numbers {
		numbers[i] = int64(h.Count - len(h.Recent) + i + 1)
	}
	return numbers
}

// launchSlot is a call's opCount, and its place among the calls of an ncclGroup, which share one.
type launchSlot struct {
	opCount uint64
	place   int
}

func slotsOf(h *summary.History) []launchSlot {
	slots := make([]launchSlot, len(h.Recent))
	for i, op := range h.Recent {
		if slots[i].opCount = op.OpCount; i > 0 && op.OpCount == slots[i-1].opCount {
			slots[i].place = slots[i-1].place + 1
		}
	}
	return slots
}

// numberByOpCount returns nil where opCount does not advance.
func numberByOpCount(histories []*summary.History) numbering {
	numbers, grouped := map[launchSlot]int64{}, map[uint64]bool{}
	advances, torn := false, false
	for _, h := range histories {
		for _, slot := range slotsOf(h) {
			numbers[slot], advances = 0, advances || slot.opCount > 0
			grouped[slot.opCount] = grouped[slot.opCount] || slot.place > 0
		}
		torn = torn || h.Gaps
	}
	if !advances {
		return nil
	}
	slots := slices.SortedFunc(maps.Keys(numbers), func(a, b launchSlot) int {
		return cmp.Or(cmp.Compare(a.opCount, b.opCount), cmp.Compare(a.place, b.place))
	})
	const highest = 1 << 48
	for i, slot := range slots {
		numbers[slot] = int64(min(slots[0].opCount, highest)) + int64(i) + 1
	}
	return func(h *summary.History) []int64 {
		own := make([]int64, len(h.Recent))
		for i, slot := range slotsOf(h) {
			// A history may begin inside an ncclGroup, and a lost line shifts the rest of one.
			shifted := grouped[slot.opCount] && (torn || slot.opCount == h.Recent[0].OpCount)
			if !shifted {
				own[i] = numbers[slot]
			}
		}
		return own
	}
}

// loggedCall is what the ranks' COLL lines must agree in.
func loggedCall(op parsed.Operation) parsed.Operation {
	return parsed.Operation{Name: op.Name, Elements: op.Elements, Datatype: op.Datatype, Root: op.Root}
}

func endAlike(histories []*summary.History) bool {
	last := func(h *summary.History) parsed.Operation { return h.Recent[len(h.Recent)-1] }
	return !slices.ContainsFunc(histories, func(h *summary.History) bool {
		return last(h).OpCount != last(histories[0]).OpCount || loggedCall(last(h)) != loggedCall(last(histories[0]))
	})
}

// agree reports whether the histories hold the same call wherever they hold the same number.
func agree(histories []*summary.History, number numbering) bool {
	calls := map[int64]parsed.Operation{}
	for _, h := range histories {
		for i, n := range number(h) {
			call := loggedCall(h.Recent[i])
			if other, seen := calls[n]; seen && n > 0 && other != call {
				return false
			}
			calls[n] = call
		}
	}
	return true
}

// datatypeNames is indexed by ncclDataType_t.
var datatypeNames = []string{
	"int8", "uint8", "int32", "uint32", "int64", "uint64",
	"float16", "float32", "float64", "bfloat16", "float8_e4m3", "float8_e5m2",
}

func positionOf(h *summary.History, numbers []int64, signatures map[parsed.Signature]*parsed.Signature) *Position {
	position := &Position{Source: FromCollLines, Enqueued: parsed.Untold, Finished: parsed.Untold, logged: h.Recent}
	for i, op := range h.Recent {
		// Lines out of order are of a process whose output was shuffled, or of two that we took for one.
		if numbers[i] == 0 || numbers[i] <= position.Enqueued {
			continue
		}
		signature := parsed.Signature{
			Operation: parsed.OperationNamed(op.Name), Elements: op.Elements, Root: int(op.Root),
		}
		if signature.Datatype = "datatype " + strconv.Itoa(int(op.Datatype)); uint(op.Datatype) < uint(len(datatypeNames)) {
			signature.Datatype = datatypeNames[op.Datatype]
		}
		if signatures[signature] == nil {
			signatures[signature] = new(signature)
		}
		position.Enqueued = numbers[i]
		call := parsed.Call{Signature: signatures[signature], Number: numbers[i], Order: int64(i), Peer: -1}
		position.Calls = append(position.Calls, call)
	}
	if numbers[len(numbers)-1] == 0 {
		position.Enqueued = parsed.Untold
	}
	return position
}
