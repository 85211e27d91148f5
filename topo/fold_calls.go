package topo

import (
	"slices"
	"strconv"
	"unique"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on what is kept of a rank's operations.
const (
	recentCalls        = 64 // both are powers of two
	recentCallsOfLarge = 2
	maxWorkloads       = 1024
	maxChoices         = 1024
)

// callFold is what only some ranks need while their operations are read.
type callFold struct {
	// texts holds the lines of History.Recent in buffers that are reused, so that a COLL line allocates nothing.
	// In a large job it is nil.
	texts     [][]byte
	workloads map[Workload]int // 1 + the place of those that are not among the first few
	choices   map[parse.Choice]int
}

func (r *rankFold) callFold() *callFold {
	if r.calls == nil {
		r.calls = &callFold{}
	}
	return r.calls
}

func (f *folder) addCall(p *processFold, r *scan.Record, call *scan.Call) {
	rank := p.rankAt(call.Comm)
	if rank == nil || rank.Size != call.Size {
		if rank = p.latest(func(rank *rankFold) bool {
			return rank.Address == 0 && rank.fits(r.Device, -1) && rank.Number < int(call.Size)
		}); rank == nil {
			rank = p.newRank(r)
		}
		rank.Address, rank.Size = call.Comm, call.Size
		if f.speaksForComm(p, rank) {
			rank.comm().SizeLine = f.wholeLine(r)
		}
	}
	p.active, rank.used, f.lostCalls = rank, true, f.lostCalls || r.Repeated
	if f.speaksForComm(p, rank) && call.Name != "Recv" {
		rank.callFold().countWorkload(rank.comm(), Workload{Collective: call.Collective, Bytes: call.Bytes})
	}
	if call.Collective != parse.SendRecv {
		f.rememberCall(rank, r, call)
	}
}

func (c *callFold) countWorkload(comm *commLog, kind Workload) {
	const maxScanned = 16
	at := slices.IndexFunc(comm.Workload[:min(len(comm.Workload), maxScanned)], func(w Workload) bool { return w.Bytes == kind.Bytes && w.Collective == kind.Collective })
	if at < 0 {
		at = c.workloads[kind] - 1
	}
	if at < 0 {
		if at = len(comm.Workload); at == maxWorkloads {
			return
		}
		if comm.Workload = append(comm.Workload, kind); at == maxScanned {
			c.workloads = map[Workload]int{}
		}
		if at >= maxScanned {
			c.workloads[kind] = at + 1
		}
	}
	comm.Workload[at].Count++
}

// rememberCall keeps History.Recent as a ring, whose oldest entry is at Count once it is full.
func (f *folder) rememberCall(r *rankFold, record *scan.Record, call *scan.Call) {
	if r.History == nil {
		if r.History = f.supplies.histories.one(); f.large {
			r.History.Recent = f.supplies.operations.take(recentCallsOfLarge)[:0]
		} else {
			r.callFold().texts = [][]byte{}
		}
	}
	h, quoted := r.History, r.quotesCalls()
	at := h.Count
	switch {
	case quoted && at < recentCalls:
		h.Recent, r.calls.texts = append(h.Recent, call.Operation), append(r.calls.texts, nil)
	case !quoted && at < recentCallsOfLarge:
		h.Recent = append(h.Recent, call.Operation)
	default:
		at &= len(h.Recent) - 1
		h.Hash = hashOperation(h.Hash, &h.Recent[at])
		h.Recent[at] = call.Operation
	}
	if h.Recent[at].Line.Number = record.Number; quoted {
		r.calls.texts[at] = append(r.calls.texts[at][:0], record.Evidence...)
	}
	h.Count++
}

func (r *rankFold) quotesCalls() bool { return r.calls != nil && r.calls.texts != nil }

// hashOperation is FNV-1a over words, which is the same on every machine that writes a digest.
func hashOperation(hash uint64, op *parse.Operation) uint64 {
	const prime = 1099511628211
	for _, c := range []byte(op.Name) {
		hash = (hash ^ uint64(c)) * prime
	}
	hash = (hash ^ uint64(op.Elements)) * prime
	return (hash ^ hash>>32 ^ uint64(op.Datatype)) * prime
}

func (r *rankFold) finishCalls(f *folder) {
	h := r.History
	if h == nil {
		return
	}
	for i := range h.Recent {
		if op := &h.Recent[i]; !r.quotesCalls() {
			// The message's opening is the same on every rank, so the ranks can share it.
			opening := strconv.AppendUint(append(append(make([]byte, 0, 64), op.Name...), ": opCount "...), op.OpCount, 16)
			op.Line.Path, op.Line.Text = f.path, unique.Make(string(opening)).Value()
		}
	}
	if oldest := h.Count % len(h.Recent); oldest > 0 {
		slices.Reverse(h.Recent[:oldest])
		slices.Reverse(h.Recent[oldest:])
		slices.Reverse(h.Recent)
	}
	h.Gaps = f.lostCalls
}

// addDecision takes a TUNING line, which only rank 0 prints.
func (f *folder) addDecision(p *processFold, r *scan.Record, decision *scan.Decision) {
	rank := p.active
	if rank == nil || !rank.fits(-1, 0) {
		if rank = p.latest(func(rank *rankFold) bool { return rank.fits(-1, 0) }); rank == nil {
			rank = p.newRank(r)
		}
	}
	choice := decision.Choice
	if decision.PerRank {
		if choice.Bytes *= int64(rank.Size); choice.Bytes <= 0 {
			return
		}
	}
	calls, comm := rank.callFold(), rank.comm()
	if at, ok := calls.choices[choice]; ok {
		comm.Choices[at].Count++
	} else if len(comm.Choices) < maxChoices {
		if calls.choices == nil {
			calls.choices = map[parse.Choice]int{}
		}
		calls.choices[choice] = len(comm.Choices)
		choice.Line = f.wholeLine(r)
		comm.Choices = append(comm.Choices, choice)
	}
}
