package topo

import (
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on what is kept of a rank's operations.
const (
	recentCalls        = 64
	recentCallsOfLarge = 4
	maxWorkloads       = 1024
	maxChoices         = 1024
)

// callFold is a rank's operations while its lines are read.
type callFold struct {
	history   History
	window    []recentCall // a ring, whose oldest entry is at history.Count once it is full
	workloads map[Workload]int
	choices   map[parse.Choice]int
}

// recentCall reuses its text's buffer, so that a COLL line allocates nothing.
type recentCall struct {
	parse.Operation
	text []byte
}

func (r *rankFold) callFold() *callFold {
	if r.calls == nil {
		r.calls = &callFold{}
	}
	return r.calls
}

func (f *folder) addCall(p *processFold, r *parse.Record, call *parse.Call) {
	rank := p.rankAt(call.Comm)
	if rank == nil || rank.Size != call.Size {
		if rank = p.latest(func(rank *rankFold) bool {
			return rank.Address == 0 && rank.fits(r.Device, -1) && rank.Number < int(call.Size)
		}); rank == nil {
			rank = p.newRank(r)
		}
		rank.Address, rank.Size = call.Comm, call.Size
		if f.speaksForComm(p, rank) {
			rank.comm().SizeLine = r.Line(f.path)
		}
	}
	p.active, rank.used = rank, true
	calls := rank.callFold()
	if f.speaksForComm(p, rank) && call.Name != "Recv" {
		calls.countWorkload(rank.comm(), Workload{Collective: call.Collective, Bytes: call.Bytes})
	}
	if call.Collective != parse.SendRecv {
		calls.remember(r, call, f.large)
	}
}

func (c *callFold) countWorkload(comm *commLog, kind Workload) {
	at, ok := c.workloads[kind]
	if !ok {
		if at = len(comm.Workload); at == maxWorkloads {
			return
		}
		if c.workloads == nil {
			c.workloads = map[Workload]int{}
		}
		c.workloads[kind], comm.Workload = at, append(comm.Workload, kind)
	}
	comm.Workload[at].Count++
}

func (c *callFold) remember(r *parse.Record, call *parse.Call, large bool) {
	size, text := recentCalls, r.Evidence
	if large {
		// The name and opCount are the same on every rank, so the ranks can share them.
		const opening = len("AllReduce: opCount 1234")
		if size = recentCallsOfLarge; len(r.Text) < len(text) && string(text[len(text)-len(r.Text):]) == string(r.Text) {
			text = r.Text[:opening]
		}
	}
	if c.history.Count == len(c.window) && len(c.window) < size {
		c.window = append(c.window, recentCall{})
	}
	slot := &c.window[c.history.Count%len(c.window)]
	if c.history.Count >= len(c.window) {
		c.history.Hash = hashOperation(c.history.Hash, &slot.Operation)
	}
	slot.Operation, slot.text = call.Operation, append(slot.text[:0], text...)
	slot.Line.Number = r.Number
	c.history.Count++
}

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
	if r.calls == nil || r.calls.history.Count == 0 {
		return
	}
	history, window := r.calls.history, r.calls.window
	oldest := history.Count % len(window)
	history.Recent, history.Gaps = make([]parse.Operation, 0, len(window)), f.lostCalls
	for _, call := range slices.Concat(window[oldest:], window[:oldest]) {
		if call.Line = (&parse.Record{Number: call.Line.Number, Evidence: call.text}).Line(f.path); f.large {
			call.Line.Text = f.intern(call.Line.Text)
		}
		history.Recent = append(history.Recent, call.Operation)
	}
	r.History, r.calls = &history, nil
}

// addDecision takes a TUNING line, which only rank 0 prints.
func (f *folder) addDecision(p *processFold, r *parse.Record, decision *parse.Decision) {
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
		choice.Line = r.Line(f.path)
		comm.Choices = append(comm.Choices, choice)
	}
}
