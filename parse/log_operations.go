package parse

// readCommEvent reads "comm 0x55 rank 0 nranks 8 cudaDev 0 busId 7000 commId 0x1f - Init START"
// and its relatives, which differ in the pairs that they print.
func (m *messageReader) readCommEvent(r *Record, c cursor) bool {
	event := CommEvent{Device: -1}
	if c.accept("comm ") {
		event.Comm = c.hex()
		c.expect(" ")
	}
	c.expect("rank ")
	rank := c.number()
	if !c.accept(" nranks ") {
		c.expect(" nRanks ")
	}
	size, nodes := c.number(), int64(0)
	for !c.failed && len(c.rest()) > 0 && event.Stage == Placed {
		switch c.skipSpaces(); {
		case c.accept("cudaDev "):
			event.Device = int32(c.number())
		case c.accept("busId "):
			event.BusID = c.hex()
		case c.accept("commId "):
			event.ID = c.hex()
		case c.accept("nNodes "):
			nodes = c.number()
		case c.accept("parent "):
			event.Parent = c.hex()
		case c.accept("splitCount ") || c.accept("childCount "):
			event.Split = c.number()
		case c.accept("color "):
			event.Color = c.number()
		case c.accept("key "):
			c.number()
		case c.accept("- "):
			event.Stage = c.stage()
		default:
			c.word()
			c.expect(" ")
			c.hex()
		}
	}
	if c.failed || rank < 0 || rank >= size {
		return false
	}
	event.Size, event.Rank, event.Nodes = m.checkRank(r, size), int32(rank), int32(min(max(nodes, 0), size))
	r.Detail = store(&m.events, &event)
	return true
}

func (c *cursor) stage() Stage {
	switch {
	case c.accept("Init START"):
		return InitStarted
	case c.accept("Init COMPLETE"):
		return InitCompleted
	case c.accept("Destroy COMPLETE") || c.accept("Abort COMPLETE"):
		return Ended
	case c.seek(" START") || c.seek(" COMPLETE"):
		return Ending
	}
	c.failed = true
	return Placed
}

// operationKind is a function of NCCL's API, under the name that COLL and TUNING lines give it.
type operationKind struct {
	name       string
	collective Collective
	perRank    bool // its count is one rank's share of what nccl-tests calls the size
}

var operationKinds = []operationKind{
	{"AllReduce", AllReduce, false},
	{"Send", SendRecv, false},
	{"Recv", SendRecv, false},
	{"AllGather", AllGather, true},
	{"ReduceScatter", ReduceScatter, true},
	{"Broadcast", Broadcast, false},
	{"Reduce", Reduce, false},
	{"AlltoAll", AllToAll, true},
	{"AllToAll", AllToAll, true},
	{"AllToAllPivot", AllToAll, true},
	{"Gather", Gather, true},
	{"Scatter", Scatter, true},
	{"SendRecv", SendRecv, false},
	{"mscclFuncAllReduce", AllReduce, false},
	{"mscclFuncAllGather", AllGather, true},
	{"mscclFuncReduceScatter", ReduceScatter, true},
	{"mscclFuncAllToAll", AllToAll, true},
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

// readCall reads "opCount 1f sendbuff 0x1 recvbuff 0x2 count 256 datatype 7 op 0 root 0 comm 0x55 [nranks=8] stream 0x3".
func (m *messageReader) readCall(r *Record, c cursor, kind *operationKind) bool {
	if !c.accept("opCount ") {
		return false
	}
	call := Call{Operation: Operation{Name: kind.name, Collective: kind.collective, OpCount: c.hex()}}
	// Every field is checked, because the tail of another process's line can follow any of them.
	c.expect(" sendbuff ")
	c.hex()
	c.expect(" recvbuff ")
	c.hex()
	if c.accept(" acc ") {
		c.hex()
	}
	c.expect(" count ")
	call.Elements = c.number()
	c.expect(" datatype ")
	call.Datatype = int(c.number())
	c.expect(" op ")
	c.number()
	c.expect(" root ")
	call.Root = int(c.number())
	c.expect(" comm ")
	call.Comm = c.hex()
	c.expect(" [nranks=")
	size := c.number()
	if c.expect("]"); c.failed || size < 1 {
		return false
	}
	call.Size = m.checkRank(r, size)
	const maxElements = 1 << 39 // keeps the products below from overflowing
	if uint(call.Datatype) < uint(len(datatypeBytes)) && uint64(call.Elements) < maxElements {
		if call.Bytes = call.Elements * datatypeBytes[call.Datatype]; kind.perRank {
			call.Bytes *= size
		}
	}
	r.Detail = store(&m.calls, &call)
	return true
}

// readDecision reads "8 Bytes -> Algo 0 proto 0 time 25.2" and, from 2.24,
// "8 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..3}".
func (m *messageReader) readDecision(r *Record, c cursor, collective Collective) bool {
	decision := Decision{Choice: Choice{Collective: collective, Bytes: c.number(), Count: 1}}
	c.expect(" Bytes ")
	c.arrow()
	if c.expect(" Algo "); c.failed || decision.Bytes < 0 {
		return false
	}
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
		decision.Channels = int(min(max(c.number()-low+1, 0), MaxChannels))
		c.expect("}")
		decision.PerRank = collective == AllGather || collective == ReduceScatter
	}
	if c.failed || decision.Algorithm == "" || decision.Protocol == "" {
		return false
	}
	r.Detail = store(&m.decisions, &decision)
	return true
}

// NCCL has only ever appended to its algorithms, so a number means the same in every version.
var (
	loggedAlgorithms = map[string]Algorithm{
		"0": Tree, "1": Ring, "2": CollNetDirect, "3": CollNetChain, "4": NVLS, "5": NVLSTree, "6": PAT,
		"TREE": Tree, "RING": Ring, "COLLNET_DIRECT": CollNetDirect, "COLLNET_CHAIN": CollNetChain, "NVLS": NVLS, "NVLS_TREE": NVLSTree, "PAT": PAT,
	}
	loggedProtocols = map[string]Protocol{"0": LL, "1": LL128, "2": Simple, "LL": LL, "LL128": LL128, "SIMPLE": Simple}
)
