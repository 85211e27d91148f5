package scan

import (
	"bytes"
	"math"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// readCommEvent reads "comm 0x55 rank 0 nranks 8 cudaDev 0 busId 7000 commId 0x1f - Init START"
// and its relatives, which differ in the pairs that they print.
func (m *messageReader) readCommEvent(r *Record, p place) bool {
	event := another(&m.events)
	if event.Device = -1; p.before("comm ") {
		event.Comm, p = p.after("comm ").hex()
		p = p.after(" ")
	}
	rank, p := p.after("rank ").count()
	if p.before(" nranks ") {
		p = p.after(" nranks ")
	} else {
		p = p.after(" nRanks ")
	}
	size, p := p.count()
	var n, nodes int64
	for !p.lost() && !p.atEnd() && event.Stage == Placed {
		p = p.afterSpaces()
		value := p.afterWord()
		if value.lost() {
			return false
		}
		switch string(p.text[p.at:value.at]) {
		case "cudaDev ":
			n, p = value.number()
			event.Device = int32(n)
		case "busId ":
			event.BusID, p = value.hex()
		case "commId ":
			event.ID, p = value.hex()
		case "nNodes ":
			nodes, p = value.number()
		case "parent ":
			event.Parent, p = value.hex()
		case "splitCount ", "childCount ":
			event.Split, p = value.number()
		case "color ":
			event.Color, p = value.number()
		case "key ":
			_, p = value.number()
		case "- ":
			event.Stage, p = value.stage()
			event.Aborted = event.Stage == Ended && p.before("Abort")
		default:
			_, p = value.hex()
		}
	}
	if p.lost() || rank >= size {
		return false
	}
	event.Size, event.Rank, event.Nodes, r.Detail = m.checkRank(r, size), int32(rank), int32(min(max(nodes, 0), size)), event
	return true
}

func (p place) stage() (Stage, place) {
	switch {
	case p.before("Init START"):
		return InitStarted, p
	case p.before("Init COMPLETE"), p.before("COMPLETE"): // 2.3.7 names no stage
		return InitCompleted, p
	case p.before("Destroy COMPLETE") || p.before("Abort COMPLETE"):
		return Ended, p
	case bytes.Contains(p.rest(), []byte(" START")) || bytes.Contains(p.rest(), []byte(" COMPLETE")):
		return Ending, p
	}
	return Placed, place{p.text, nowhere}
}

// operationKind is a function of NCCL's API, under the name that COLL and TUNING lines give it.
type operationKind struct {
	name       string
	collective parse.Collective
	perRank    bool // its count is one rank's share of what nccl-tests calls the size
}

var operationKinds = []operationKind{
	{"AllReduce", parse.AllReduce, false},
	{"Send", parse.SendRecv, false},
	{"Recv", parse.SendRecv, false},
	{"AllGather", parse.AllGather, true},
	{"ReduceScatter", parse.ReduceScatter, true},
	{"Broadcast", parse.Broadcast, false},
	{"Reduce", parse.Reduce, false},
	{"AlltoAll", parse.AllToAll, true},
	{"AllToAll", parse.AllToAll, true},
	{"AllToAllPivot", parse.AllToAll, true},
	{"Gather", parse.Gather, true},
	{"Scatter", parse.Scatter, true},
	{"SendRecv", parse.SendRecv, false},
	{"mscclFuncAllReduce", parse.AllReduce, false},
	{"mscclFuncAllGather", parse.AllGather, true},
	{"mscclFuncReduceScatter", parse.ReduceScatter, true},
	{"mscclFuncAllToAll", parse.AllToAll, true},
}

func operationNamed(name []byte) (*operationKind, bool) {
	for i := range operationKinds {
		if string(name) == operationKinds[i].name {
			return &operationKinds[i], true
		}
	}
	return nil, false
}

// datatypeBytes is indexed by ncclDataType_t.
var datatypeBytes = [...]int64{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1}

// readCall reads "opCount 1f sendbuff 0x1 recvbuff 0x2 count 256 datatype 7 op 0
// root 0 comm 0x55 [nranks=8] stream 0x3".
func (m *messageReader) readCall(r *Record, p place, kind *operationKind) bool {
	// Every field is checked, because the tail of another process's line can follow any of them.
	opCount, p := p.after("opCount ").hex()
	// A word of up to 8 bytes is compared in one instruction, and a longer one by a call.
	p = p.after(" send").after("buff ").afterHex().after(" recv").after("buff ").afterHex()
	if p.before(" acc ") {
		p = p.after(" acc ").afterHex()
	}
	elements, p := p.after(" count ").count()
	if p.lost() || !m.callEnd.read(p) {
		return false
	}
	datatype, size := m.callEnd.datatype, m.callEnd.size
	call := another(&m.calls)
	call.Name, call.Collective, call.OpCount, call.Elements = kind.name, kind.collective, opCount, elements
	call.Datatype, call.Root, call.Comm, call.Size = int32(min(datatype, math.MaxInt32)), int32(m.callEnd.root), m.callEnd.comm, m.checkRank(r, size)
	const maxElements = 1 << 39 // keeps the products below from overflowing
	if uint(call.Datatype) < uint(len(datatypeBytes)) && uint64(call.Elements) < maxElements {
		if call.Bytes = call.Elements * datatypeBytes[call.Datatype]; kind.perRank {
			call.Bytes *= size
		}
	}
	r.Detail = call
	return true
}

// callEnd is a COLL line from its type to its communicator's size, which a rank's next call mostly repeats.
type callEnd struct {
	text                 []byte
	datatype, root, size int64
	comm                 uint64
}

func (e *callEnd) read(start place) bool {
	if e.text != nil && bytes.HasPrefix(start.rest(), e.text) {
		return true
	}
	var p place
	e.datatype, p = start.after(" datatype ").count()
	_, p = p.after(" op ").count()
	e.root, p = p.after(" root ").number()
	e.comm, p = p.after(" comm ").hex()
	e.size, p = p.after(" [nranks=").count()
	if e.text = nil; p.before("]") && e.size > 0 {
		e.text = p.text[start.at : p.at+1]
	}
	return e.text != nil
}

// readDecision reads "8 Bytes -> Algo 0 proto 0 time 25.2" and, from 2.24,
// "8 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..3}".
func (m *messageReader) readDecision(r *Record, p place, collective parse.Collective) bool {
	size, p := p.count()
	if p = p.after(" Bytes ").afterArrow().after(" Algo "); p.lost() {
		return false
	}
	decision, c := Decision{Choice: parse.Choice{Collective: collective, Bytes: size, Count: 1}}, p.cursor()
	algorithm := c.word()
	c.expect(" proto ")
	protocol := c.word()
	decision.Algorithm, decision.Protocol = loggedAlgorithms[string(algorithm)], loggedProtocols[string(protocol)]
	if c.accept(" time ") {
		decision.Micros = c.decimal()
	} else {
		c.expect(" channel{Lo..Hi}={")
		low := c.number()
		c.expect("..")
		decision.Channels = int(min(max(c.number()-low+1, 0), parsed.MaxChannels))
		c.expect("}")
		decision.PerRank = collective == parse.AllGather || collective == parse.ReduceScatter
	}
	if c.failed || decision.Algorithm == "" || decision.Protocol == "" {
		return false
	}
	r.Detail = store(&m.decisions, &decision)
	return true
}

// NCCL has only ever appended to its algorithms, so a number means the same in every version.
var (
	loggedAlgorithms = map[string]parse.Algorithm{
		"0": parse.Tree, "1": parse.Ring, "2": parse.CollNetDirect, "3": parse.CollNetChain, "4": parse.NVLS, "5": parse.NVLSTree, "6": parse.PAT,
		"TREE": parse.Tree, "RING": parse.Ring, "COLLNET_DIRECT": parse.CollNetDirect, "COLLNET_CHAIN": parse.CollNetChain, "NVLS": parse.NVLS, "NVLS_TREE": parse.NVLSTree, "PAT": parse.PAT,
	}
	loggedProtocols = map[string]parse.Protocol{
		"0": parse.LL, "1": parse.LL128, "2": parse.Simple, "LL": parse.LL, "LL128": parse.LL128,
		"SIMPLE": parse.Simple,
	}
)
