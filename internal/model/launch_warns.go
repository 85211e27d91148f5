package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// Warn is a WARN of NCCL, or an error of NCCL or CUDA that a framework passes on.
// Without NCCL_DEBUG there are only those.
type Warn struct {
	Match  *message.Match // nil for one that is in no table
	Text   string
	Site   string   // the place in NCCL's source
	Trace  []string // the places that its error passed on its way to the caller
	Line   parse.Line
	Who    Worker
	Quoted bool // by a framework
}

// WarnOf returns a message of the process as a Warn.
func (p *Process) WarnOf(m summary.Message) Warn {
	return Warn{
		Match: m.Match, Text: m.Text, Site: m.Site, Trace: m.Trace, Line: m.Line(), Who: p.Worker(int(m.Device)),
	}
}

// gatherWarns returns the WARNs of each process in turn, and then what the frameworks quote.
func (l *Launch) gatherWarns() []Warn {
	var warns []Warn
	for _, process := range l.Processes {
		for _, m := range process.Messages {
			if m.Warn {
				warns = append(warns, process.WarnOf(m))
			}
		}
	}
	l.rankFromTables(warns)
	for _, kind := range []parsed.EventKind{parsed.EventNCCLError, parsed.EventCUDAError, parsed.EventException} {
		for _, e := range l.Events[kind] {
			if e.quotesLibrary() {
				warns = append(warns, Warn{Match: e.Quotes, Text: e.Text, Line: e.Line, Who: e.Who, Quoted: true})
			}
		}
	}
	return warns
}

func (e Event) quotesLibrary() bool {
	symptom := e.Quotes.Entry().Symptom
	if e.Kind == parsed.EventException {
		// An application's own sockets and files are not NCCL's, but its CUDA is.
		return symptom == message.SaysDriverTooOld || symptom == message.SaysNoFabricManager ||
			symptom == message.SaysGPUFault
	}
	return symptom != message.NoSymptom || e.IsLastError()
}

// rankFromTables numbers the processes that fail before NCCL prints their rank, which nccl-tests has listed.
func (l *Launch) rankFromTables(warns []Warn) {
	if !slices.ContainsFunc(warns, func(w Warn) bool { return w.Who.Rank < 0 }) {
		return
	}
	listed := map[Worker]int{}
	for _, table := range l.Tables {
		for _, device := range table.Devices {
			listed[Worker{Host: device.Host, PID: device.PID, Device: device.Device}] = device.Rank
		}
	}
	for i := range warns {
		who := &warns[i].Who
		if rank, ok := listed[Worker{Host: who.Host, PID: who.PID, Device: who.Device}]; ok && who.Rank < 0 {
			who.Rank = rank
		}
	}
}
