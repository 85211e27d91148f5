package summary

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/words"
)

// finish turns the open processes into those of the summary, once all lines are read.
func (s *summarizer) finish() []*Process {
	s.settleHosts()
	s.claimReleases()
	open := slices.DeleteFunc(s.processes, s.isTornEnd)
	for _, p := range open {
		p.Host, p.host = p.host.name, nil
	}
	// From here on, each open process is freed as soon as it is finished.
	s.forgetProcesses()
	const batch = 1024
	finished := make([]*Process, len(open))
	parallel.Tasks((len(open)+batch-1)/batch, func(task int) {
		like := likeRanksPool.Get().(*likeRanks)
		defer likeRanksPool.Put(like)
		for i := task * batch; i < min(len(open), (task+1)*batch); i++ {
			finished[i], open[i] = s.finishProcess(open[i], like), nil
		}
	})
	return finished
}

// isTornEnd reports whether a process is only the few lines that lack a header, in an input whose lines have one.
func (s *summarizer) isTornEnd(p *openProcess) bool {
	const fewAmong = 10
	return p.host.name == "" && p.lines*fewAmong < s.lines && !p.warns()
}

func (s *summarizer) finishProcess(p *openProcess, like *likeRanks) *Process {
	p.LastThread, p.Setup, p.Messages = int(p.lastThread), trimmed(p.Setup), trimmed(p.Messages)
	if p.lastText != nil || p.Last.Number() != p.lastLine {
		p.Last = KeptLine{}
	}
	p.Ranks = make([]*Rank, len(p.ranks))
	for i, rank := range p.ranks {
		rank.Connections = trimmed(rank.Connections)
		rank.finishSearches(p.Listing)
		rank.finishCalls(p.printer, s.lostCalls, like)
		if p.Ranks[i] = rank.Rank; p.lastText == nil {
			p.Last = cmp.Or(rank.keptLine(p.lastLine), p.Last)
		}
	}
	if !p.Last.Seen() {
		p.Last = wholeLine(p.printer, p.lastLine, string(words.Quotable(p.lastText)))
	}
	like.share(p.Process)
	return p.Process
}

func (r *openRank) finishCalls(by *printer, gaps bool, like *likeRanks) {
	h := &r.history
	if h.count == 0 {
		return
	}
	r.Calls = like.histories.share(History{Count: h.count, Hash: h.hash, Gaps: gaps}, h.inOrder(), by, r.Address)
	r.Workload = append(like.workload[:0], r.Workload...)
	r.countCallsBefore(h.count)
	like.workload, r.Workload = r.Workload, like.workloads.share(r.Workload, equal)
}

// keptLine returns the line with this number if it is one that a process leaves to its rank.
func (r *openRank) keptLine(number int) KeptLine {
	switch h := &r.history; {
	case r.Ended.Number() == number:
		return r.stage(r.Ended)
	case r.Started.Number() == number:
		return r.stage(r.Started)
	case h.count > 0 && h.ring[(h.count-1)%recentCalls].line() == number:
		at := place{r.Calls.printer, uint64(number) << lineShift}
		return KeptLine{RankQuote: RankQuote{Quote{place: at}}, calls: r.Calls}
	case r.Completed.Number() == number:
		return r.stage(r.Completed)
	}
	return KeptLine{}
}
