package predict

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	warp        = 32
	mostThreads = 640
)

// Choose returns how NCCL runs one operation, of the size that nccl-tests
// prints. A choice that the log states for that size wins.
func (p *Plan) Choose(collective parse.Collective, bytes int64) (Choice, error) {
	return p.ChooseFor(Operation{Collective: collective, Bytes: bytes})
}

// ChooseFor is Choose for an operation that may also name a type, a reduction, an algorithm or a protocol.
// The error says why it cannot run.
func (p *Plan) ChooseFor(op Operation) (Choice, error) {
	collective, bytes, algorithm, protocol := op.Collective, op.Bytes, op.Algorithm, op.Protocol
	switch {
	case bytes < 0:
		return Choice{}, fmt.Errorf("%d is not a size", bytes)
	case collective.PointToPoint():
		return p.chooseP2P(collective, bytes, algorithm, protocol)
	case !slices.Contains(tunedCollectives, collective):
		return Choice{}, fmt.Errorf("%q is not a collective", collective)
	case p.Ranks() == 1:
		return Choice{
			Algorithm: parse.Ring, Protocol: parse.Simple, Channels: 1, Offered: 1, Threads: mostThreads,
			Origin: facts.Derived,
		}, nil
	}
	if logged, ok := p.loggedChoice(collective, bytes); ok && op.allows(logged.Algorithm, logged.Protocol) {
		asLogged := op
		asLogged.Algorithm, asLogged.Protocol = logged.Algorithm, logged.Protocol
		if choice, err := p.cheapest(asLogged); err == nil {
			choice.Origin, choice.Micros = facts.Logged, cmp.Or(logged.Micros, choice.Micros)
			if logged.Channels > 0 && logged.Channels <= max(p.Counts.Coll, p.Counts.NVLS) {
				choice.Channels = logged.Channels
			}
			return choice, nil
		}
	}
	choice, err := p.cheapest(op)
	if bySize := p.rcclProtocol(collective, bytes); err == nil && protocol == "" && bySize != "" && bySize != choice.Protocol {
		op.Algorithm, op.Protocol = choice.Algorithm, bySize
		choice, err = p.cheapest(op)
		choice.Micros = 0 // the model was overruled, so its figure means nothing
	}
	return choice, err
}

// loggedChoice finds the TUNING line for a size. Old ones name no collective,
// and count only if no other line of that size differs.
func (p *Plan) loggedChoice(collective parse.Collective, bytes int64) (found parse.Choice, ok bool) {
	ambiguous := false
	for _, logged := range p.Cluster.Stated.Choices {
		switch {
		case logged.Bytes != bytes:
		case logged.Collective == collective:
			return logged, true
		case logged.Collective == "" && p.Serves(logged.Algorithm, collective):
			ambiguous = ambiguous || ok && (found.Algorithm != logged.Algorithm || found.Protocol != logged.Protocol)
			found, ok = logged, true
		}
	}
	return found, ok && !ambiguous
}

func (p *Plan) cheapest(op Operation) (Choice, error) {
	const lastResort = 1024 // NCCL's factor on the time of an algorithm that it would rather not use
	collective, bytes, algorithm, protocol := op.Collective, op.Bytes, op.Algorithm, op.Protocol
	best, lowest, reason := Choice{Origin: facts.Derived}, 0.0, ""
	for _, c := range p.tables[collective].cells {
		if !op.allows(c.Algorithm, c.Protocol) {
			continue
		}
		if algorithm != "" {
			c.algorithmOff = ""
		}
		if protocol != "" {
			c.protocolOff = ""
		}
		if out := cmp.Or(c.out(), op.switchObstacle(c.Algorithm)); out != "" {
			if algorithm != "" || c.Algorithm == parse.Ring {
				reason = out
			}
			continue
		}
		micros := p.micros(collective, c.Cost, c.protocol, bytes)
		cost := micros
		if c.Algorithm == parse.Ring && p.avoidsRing(op) {
			cost *= lastResort
		}
		if best.Algorithm == "" || cost < lowest {
			best.Algorithm, best.Protocol, best.Micros, lowest = c.Algorithm, c.Protocol, micros, cost
		}
	}
	switch {
	case best.Algorithm != "":
		p.assignThreads(&best, bytes)
		best.Channels = p.scheduledChannels(best, collective, bytes)
		return best, nil
	case algorithm == "" && protocol == "":
		return Choice{}, p.nothingLeft(collective)
	default:
		return Choice{}, fmt.Errorf("%s cannot run %s here: %s",
			strings.Trim(string(algorithm)+"/"+string(protocol), "/"), collective, reason)
	}
}

// threadLimit returns the most threads that a channel gets for moving data.
func (p *Plan) threadLimit(c *Choice) int {
	const slowRing = 12 // GB/s that 256 threads can drive
	name, least, most, ring := "NCCL_NTHREADS", 2*warp, 512, p.jobGraphs[ringGraph]
	usual := most
	switch {
	case p.rccl != nil:
		return 256
	case c.Algorithm != parse.Ring && c.Algorithm != parse.Tree:
		if p.rules.heads == headsWithoutGraph {
			return most
		}
		return mostThreads
	case c.Protocol == parse.LL128:
		name, least, most, usual = "NCCL_LL128_NTHREADS", mostThreads/4, mostThreads, mostThreads
	case c.Protocol == parse.Simple && c.Algorithm == parse.Ring &&
		ring.IntraBandwidth*float64(ring.Channels) <= slowRing:
		usual = 256
	}
	switch asked := p.setting(name, 0); {
	case asked <= 0:
		return usual
	case asked%warp != 0:
		return most
	default:
		return min(max(asked, least), most)
	}
}

// bytesPerThread returns the work below which NCCL would rather use fewer channels and threads.
func (p *Plan) bytesPerThread(c *Choice) int64 {
	if c.Algorithm == parse.Tree || c.Algorithm == parse.Ring {
		field := 3*slices.Index(parsed.Algorithms(), c.Algorithm) + slices.Index(parsed.Protocols(), c.Protocol)
		if fields := strings.Fields(p.env["NCCL_THREAD_THRESHOLDS"].Value); field < len(fields) {
			if asked, err := strconv.ParseUint(fields[field], 10, 31); err == nil {
				return int64(asked)
			}
		}
	}
	switch {
	case c.Algorithm == parse.CollNetDirect, c.Algorithm == parse.CollNetChain:
		return 512
	case c.Protocol == parse.Simple:
		return 64
	case c.Algorithm == parse.Ring && c.Protocol == parse.LL:
		return 8 * int64(p.Ranks())
	default:
		return 8
	}
}

// assignThreads gives a small operation fewer channels, and then fewer threads.
func (p *Plan) assignThreads(c *Choice, bytes int64) {
	c.Offered, c.Threads = p.collectiveChannels, p.threadLimit(c)
	work := p.bytesPerThread(c)
	switch c.Algorithm {
	case parse.NVLS, parse.NVLSTree:
		c.Offered = p.Counts.NVLS
		return
	case parse.CollNetDirect:
		c.Offered = directChannels(c.Offered, int64(c.Threads*len(p.Heads(c.Algorithm, 0))), work, bytes)
		return
	case parse.PAT:
		return
	}
	if work > 0 {
		c.Offered = int(max(1, min(int64(c.Offered), bytes/(int64(c.Threads)*work))))
	}
	for bytes < int64(c.Offered*c.Threads)*work && c.Threads%128 == 0 {
		c.Threads /= 2
	}
	// Simple keeps warps aside to synchronise.
	switch {
	case p.rccl != nil:
		c.Threads = p.threadLimit(c)
	case c.Algorithm == parse.Tree && p.rules.treeUsesAll:
		c.Threads = mostThreads
	case c.Algorithm == parse.Tree && c.Protocol == parse.Simple:
		c.Threads += 4 * warp
	case c.Algorithm == parse.Ring && c.Protocol == parse.Simple:
		c.Threads += warp
	}
	c.Threads = max(c.Threads, p.rules.leastThreads)
}

// directChannels drops channels until each has enough work, and asks half as much each time it passes 24, 12, 6 and 3.
func directChannels(channels int, threads, work, bytes int64) int {
	for ; channels > 1 && bytes < int64(channels)*threads*work; channels-- {
		if slices.Contains([]int{24, 12, 6, 3}, channels) {
			work /= 2
		}
	}
	return channels
}

// scheduledChannels returns how many of the offered channels get data:
// the scheduler deals it out in cells of a least size.
func (p *Plan) scheduledChannels(c Choice, collective parse.Collective, bytes int64) int {
	const alignment = 16
	usesCollNet := c.Algorithm == parse.CollNetDirect || c.Algorithm == parse.CollNetChain ||
		c.Algorithm == parse.NVLS && p.nodes > 1
	if p.rules.leastTraffic == 0 || usesCollNet {
		return c.Offered
	}
	trafficPerByte := int64(1)
	if gathers(collective) {
		trafficPerByte, bytes = int64(p.Ranks()), bytes/int64(p.Ranks())
	} else if collective == parse.AllReduce {
		trafficPerByte = 2
	}
	if c.Protocol == parse.LL && p.rules.weighsLL {
		trafficPerByte *= 4
	}
	cellBytes := divideUp(divideUp(p.rules.leastTraffic, trafficPerByte), alignment) * alignment
	cells := max(1, divideUp(bytes, cellBytes))
	cellsEach := divideUp(max(p.rules.leastTraffic, bytes*trafficPerByte/int64(c.Offered)), cellBytes*trafficPerByte)
	return int(min(divideUp(cells, cellsEach), int64(c.Offered)))
}

// chooseP2P returns the protocol and the number of channels for each send of the operation.
func (p *Plan) chooseP2P(collective parse.Collective, bytes int64, algorithm parse.Algorithm, protocol parse.Protocol) (Choice, error) {
	if algorithm != "" || protocol == parse.LL128 {
		return Choice{},
			fmt.Errorf("%s is made of sends and receives, which have no algorithm and use LL or Simple", collective)
	}
	if collective != parse.SendRecv {
		bytes /= int64(p.Ranks())
	}
	most := p.Counts.P2PPerPeer
	least := most
	for least > 1 && least*p.Ranks() > p.Counts.P2P {
		least /= 2
	}
	smallest, largest := p.p2pPartSizes()
	channels := int(max(1, min(int64(least), divideUp(bytes, smallest))))
	for channels <= most/2 && divideUp(bytes, int64(channels)) > largest {
		channels *= 2
	}
	if protocol == "" {
		protocol = p.p2pProtocol(bytes, channels)
	}
	return Choice{
		Protocol: protocol, Channels: channels, Offered: most, Threads: mostThreads, Origin: facts.Derived,
	}, nil
}

// p2pProtocol returns LL for a send that is small enough for each of its channels, and else Simple.
func (p *Plan) p2pProtocol(bytes int64, channels int) parse.Protocol {
	// Connections over the network get no LL buffers unless asked to.
	hasLL := p.rules.p2pHasLL && (p.nodes == 1 || p.setting("NCCL_ALLOC_P2P_NET_LL_BUFFERS", 0) == 1)
	if p.rules.p2pLLCountsIdle {
		channels = p.Counts.P2PPerPeer
	}
	if hasLL && bytes <= int64(channels*p.setting("NCCL_P2P_LL_THRESHOLD", 16<<10)) {
		return parse.LL
	}
	return parse.Simple
}

// p2pPartSizes returns the sizes between which NCCL likes the part of a send that one channel carries.
func (p *Plan) p2pPartSizes() (smallest, largest int64) {
	chunk := func(name string, usual int) int64 { return int64(min(max(p.setting(name, usual), 1<<10), 1<<30)) }
	if p.nodes > 1 {
		size := chunk("NCCL_P2P_NET_CHUNKSIZE", 128<<10)
		return size / 2, size
	}
	size := chunk("NCCL_P2P_PCI_CHUNKSIZE", 128<<10)
	if p.jobGraphs[ringGraph].IntraType <= parse.PathNVB {
		size = chunk("NCCL_P2P_NVL_CHUNKSIZE", 512<<10)
	}
	return size / 8, size * 32
}
