package summary

import (
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on the distinct sizes that are kept of a rank's operations.
const (
	maxWorkloads = 1024
	maxChoices   = 1024
)

func (s *summarizer) addCall(p *openProcess, r *scan.Record, call *scan.Call) {
	rank := p.rankAt(call.Comm)
	if rank == nil || rank.Size != call.Size {
		if rank = p.latest(func(rank *openRank) bool {
			return rank.Address == 0 && rank.fits(r.Device, -1) && rank.Number < int(call.Size)
		}); rank == nil {
			rank = p.newRank(r)
		}
		rank.Address, rank.Size = call.Comm, call.Size
		rank.SizeLine = s.quoteRank(p.printer, r.Number, r.Evidence, rank.Rank)
	}
	p.active, rank.used, s.lostCalls = rank, true, s.lostCalls || r.Repeated
	switch h := &rank.history; {
	case call.Collective != parse.SendRecv:
		rank.countCallsBefore(h.count - recentCalls + 1) // which the ring is about to lose
		s.call(h.next(&s.usual.calls), p.printer, r.Number, r.Evidence, call)
	case call.Name != "Recv":
		rank.countCallsBefore(h.count)
		rank.countWorkload(&Workload{Collective: call.Collective, Bytes: call.Bytes})
	}
}

func (r *openRank) countCallsBefore(end int) {
	for h := &r.history; h.counted < end; h.counted++ {
		r.countWorkload(&h.ring[h.counted%recentCalls].issued().kind)
	}
}

func (r *openRank) countWorkload(kind *Workload) {
	const maxScanned = 16
	at := min(len(r.Workload), maxScanned) - 1
	for at >= 0 && (r.Workload[at].Bytes != kind.Bytes || r.Workload[at].Collective != kind.Collective) {
		at--
	}
	if at < 0 && len(r.Workload) > maxScanned {
		at = r.indexes().workloads[*kind] - 1
	}
	if at < 0 {
		if at = len(r.Workload); at == maxWorkloads {
			return
		}
		if r.Workload = append(r.Workload, *kind); at >= maxScanned {
			r.indexes().workloads[*kind] = at + 1
		}
	}
	r.Workload[at].Count++
}

// addDecision takes a TUNING line, which only rank 0 prints.
func (s *summarizer) addDecision(p *openProcess, r *scan.Record, decision *scan.Decision) {
	rank := p.active
	if rank == nil || !rank.fits(-1, 0) {
		if rank = p.latest(func(rank *openRank) bool { return rank.fits(-1, 0) }); rank == nil {
			rank = p.newRank(r)
		}
	}
	choice := decision.Choice
	if decision.PerRank {
		if choice.Bytes *= int64(rank.Size); choice.Bytes <= 0 {
			return
		}
	}
	places, root := rank.indexes().choices, rank.root()
	if at, ok := places[choice]; ok {
		root.Choices[at].Count++
	} else if len(root.Choices) < maxChoices {
		places[choice] = len(root.Choices)
		choice.Line = r.Line(s.path)
		root.Choices = append(root.Choices, choice)
	}
}
