package flight

import (
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// work is what a backend enqueues as one: a call, or the calls of a batch and the entry that closes it.
// Only the last entry has CUDA events, so the others stay "scheduled" for ever.
type work struct {
	entries []*entry
	state   parsed.CallState
}

func (w *work) last() *entry { return w.entries[len(w.entries)-1] }

// isP2P also goes by the name, as early releases do not flag every part of a batch.
func (w *work) isP2P() bool {
	first := w.entries[0]
	_, operation, _ := strings.Cut(first.Name, ":")
	return first.IsP2P || strings.HasPrefix(operation, "send") || strings.HasPrefix(operation, "recv")
}

func (w *work) isUnfinished() bool { return w.state == parsed.Unfinished || w.state == parsed.Started }

func closesBatch(e *entry) bool { return strings.HasSuffix(e.Name, ":coalesced") }

// operationOf reads "nccl:all_reduce", "nccl:send 0->3" or "nccl:recv 3<-2". The peer is -1 where none is named.
func operationOf(name string) (operation parse.Collective, peer int32) {
	_, name, _ = strings.Cut(name, ":")
	name, route, _ := strings.Cut(name, " ")
	peer = -1
	if at := strings.LastIndexAny(route, "->"); at >= 0 {
		if number, err := strconv.ParseUint(route[at+1:], 10, 31); err == nil {
			peer = int32(number)
		}
	}
	return parsed.OperationNamed(name), peer
}

// signatures lets the like calls of a dump share one.
type signatures map[parsed.Signature]*parsed.Signature

func (s signatures) of(e *entry, sized bool) *parsed.Signature {
	operation, _ := operationOf(e.Name)
	d := e.readDetails()
	signature := parsed.Signature{Operation: parse.Collective(shared(string(operation)))}
	signature.Site, signature.Caller = d.sites()
	if sized && len(d.Types) > 0 {
		signature.Elements, signature.Datatype = d.elements(), shared(d.Types[0])
	}
	if s[signature] == nil {
		s[signature] = &signature
	}
	return s[signature]
}

// calls returns one call for a collective, however many parts it has, and one for each send and receive of a batch.
func (w *work) calls(known signatures, lastFinished int64) []parsed.Call {
	first := w.entries[0]
	call := parsed.Call{
		Number: first.Collective, Order: first.Record, Peer: -1, State: w.state,
		Overtaken: w.isUnfinished() && w.last().Record < lastFinished,
	}
	if !w.isP2P() {
		// The parts of an uneven all_gather differ between ranks by design.
		call.Signature = known.of(first, len(w.entries) == 1)
		return []parsed.Call{call}
	}
	var calls []parsed.Call
	for _, e := range w.entries {
		if closesBatch(e) && len(calls) > 0 {
			break
		}
		call.Signature, call.Number = known.of(e, true), e.P2P
		if _, call.Peer = operationOf(e.Name); !call.IsPointToPoint() {
			call.Signature = &parsed.Signature{Operation: parse.SendRecv, Site: call.Site, Caller: call.Caller}
		}
		calls = append(calls, call)
	}
	return calls
}
