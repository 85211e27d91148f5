package events

import (
	"cmp"
	"hash/fnv"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// eventLog keeps the first event of each wording from each process.
type eventLog struct {
	seen    map[eventKey]sighting
	chatter map[uint64]bool // the wordings of exceptions and notices
	exits   map[[2]int]int  // by pid and code, into Documents.Events
	last    parsed.Event
	first   parsed.Event // of the line at hand
	// ended is true once a job has ended. The next that starts may print all the same lines again.
	ended      bool
	watchdogs  watchdogLog
	frames     map[string]*frame     // by their text
	tracebacks map[string]*traceback // by speaker
}

// wording hashes a text, without its figures unless they are the news.
func wording(text string, figures bool) uint64 {
	const maxWording = 200
	hash := fnv.New64a()
	kept := make([]byte, 0, maxWording)
	for i := 0; i < len(text) && len(kept) < maxWording; i++ {
		if figures || text[i]-'0' > 9 {
			kept = append(kept, text[i])
		}
	}
	hash.Write(kept)
	return hash.Sum64()
}

type eventKey struct {
	wording, names             uint64
	rank, groupRank, pid, code int32
	sequence                   int64
	uncaught                   bool
}

// sighting is the line on which an event was last, how often it has been kept again, and where it was last kept.
type sighting struct {
	line           int
	repeats, place int32 // the place is in Documents.Events
}

// isNew reports whether an event tells something that those before it have not,
// since the line on which a table started. A new one is to be appended to kept.
func (log *eventLog) isNew(e parsed.Event, kept []parsed.Event, lastTable int) bool {
	if log.seen == nil {
		log.seen, log.chatter = map[eventKey]sighting{}, map[uint64]bool{}
	}
	key := eventKey{wording(e.Text, e.Kind == parsed.EventDiag || e.Kind == parsed.EventDesync || e.IsLastError()), wording(e.Host+" "+e.Group+" "+e.BusID, true),
		int32(e.Rank), int32(e.GroupRank), int32(e.PID), int32(e.Code), e.Sequence, e.Traceback != nil && e.Traceback.Uncaught}
	switch e.Kind {
	case parsed.EventPlacement:
		key.wording = 0
	case parsed.EventStart, parsed.EventRunning, parsed.EventFinished, parsed.EventNotice:
		// One line of each entry is enough, whichever rank prints it.
		figures := e.Match.Text(message.WorldSize) + " " + e.Match.Text(message.JobID)
		key = eventKey{wording: wording(e.Match.Entry().ID+figures, true)}
	case parsed.EventPeerLost:
		key.wording = wording(e.Match.Entry().ID+e.Match.Text(message.StoreAddress), true)
	case parsed.EventException:
		// A long-lived server logs these without end.
		if !key.uncaught && !log.chatter[key.wording] && len(log.chatter) >= maxChatter {
			return false
		}
		log.chatter[key.wording] = true
	}
	// A script that runs a program again and again may print no start between the runs.
	const anotherRun, mostRepeats = 100, 1024
	last, known := log.seen[key]
	mayRecur := e.Kind == parsed.EventNCCLError || e.Kind == parsed.EventCUDAError || e.Kind == parsed.EventExit
	afterTable := last.line < lastTable && (mayRecur || e.Kind == parsed.EventStopped)
	farOn := mayRecur && e.Line.Number-last.line > anotherRun
	recurs := known && (afterTable || farOn) && last.repeats < mostRepeats
	if recurs {
		last.repeats++
	}
	if !known || recurs {
		last.place = int32(len(kept))
	} else if int(last.place) < len(kept) {
		// The ranks of a job print one error each, one after the other.
		const longTraceback = 300
		if first := &kept[last.place]; e.Line.Number-first.LastRepeat() <= longTraceback {
			first.RepeatsOver = e.Line.Number - first.Line.Number
		}
	}
	log.seen[key] = sighting{e.Line.Number, last.repeats, last.place}
	return !known || recurs
}

// turnPage forgets what has been seen when a job starts after another has ended.
func (log *eventLog) turnPage(event *parsed.Event) {
	if event.Kind == parsed.EventStart && log.ended {
		*log = eventLog{}
	}
	log.ended = log.ended || event.EndsLaunch()
}

// addTime gives an event the time that its line starts with.
func addTime(event *parsed.Event) {
	switch event.Kind {
	case parsed.EventProgress, parsed.EventPlacement, parsed.EventRAS, parsed.EventDiag:
	default:
		event.Time = cmp.Or(event.Time, timeIn(event.Line.Text))
	}
}

// addEvent reports whether it has kept the event.
func addEvent(in *format.Input, event parsed.Event, source parse.Kind) bool {
	logOf(in).turnPage(&event)
	logOf(in).last = event
	if in.Event == nil {
		in.Event = &logOf(in).first
		*in.Event = event
	}
	if source != "" {
		in.Found(source)
	}
	if source == parse.KindTests {
		nccltests.EndRuns(in)
	}
	if source == parse.KindKernel {
		in.NoteMachine(event.Host, event.Line)
	}
	if in.IsFull() || logOf(in).watchdogs.repeats(&event) || !logOf(in).isNew(event, in.Docs.Events, nccltests.LastRunStart(in)) {
		return false
	}
	addTime(&event)
	if !in.Afford(event.Line) {
		return false
	}
	event.Complete()
	if event.Kind == parsed.EventExit && event.PID != 0 {
		if logOf(in).exits == nil {
			logOf(in).exits = map[[2]int]int{}
		}
		logOf(in).exits[[2]int{event.PID, event.Code}] = len(in.Docs.Events)
	}
	in.Docs.Events = format.AppendDoubling(in.Docs.Events, event)
	return true
}
