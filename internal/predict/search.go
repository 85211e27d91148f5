package predict

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// The shapes of a channel inside a node, under the numbers that NCCL logs.
const (
	balancedTree = 1 // a chain whose first two GPUs share the network traffic
	splitTree    = 2 // a chain whose second GPU faces the children; no longer searched
	plainTree    = 3 // a chain whose first GPU has all the network traffic
	ringPattern  = 4
	nvlsPattern  = 5 // a head that reaches all GPUs through the switch
	directStar   = 6 // a head that reaches all GPUs itself
)

// constraints are the conditions under which one attempt looks for channels.
type constraints struct {
	pattern              int
	crossNIC             int  // 0 if a channel must leave by the port it came in by
	same                 bool // every channel takes the GPUs in the order of the first
	intra, inter         float32
	intraType, interType parse.PathType
	least, most          int
	collNet              bool
}

// channel is one way through the node.
type channel struct {
	gpus    []int
	in, out int
}

// graph is a set of channels that fit the links together.
type graph struct {
	constraints
	channels []channel
	hops     int
}

// forcedOrder says how a channel picks its next GPU.
type forcedOrder int

const (
	anyOrder forcedOrder = iota
	inPCIOrder
	replayLastChannel
)

// perfect is the value of search.steps once no better graph can exist.
const perfect = -1

// search lays channels over a node one after another, depth first, for a bounded number of steps.
// NCCL's result on a hard machine is whatever it holds when the steps run out, so
// the order of the choices and the count of the steps must be NCCL's.
type search struct {
	*searchTopology
	constraints
	best     graph
	improved bool

	steps, hops    int
	trialChannels  []channel // the finished ones, and then the one under way
	count          int       // of the finished ones
	visited        [][]bool  // by channel and GPU
	intraMB, netMB int
	nicLists       map[parse.PathType][][]int // by farthest type: the NICs for each GPU, and last those for anyGPU
	nicList        [][]int
	choices        []uint64 // a stack of the candidates that open calls have yet to try
}

func newSearch(b *searchTopology, t constraints) *search {
	s := &search{searchTopology: b, best: graph{constraints: t}, nicLists: map[parse.PathType][][]int{}}
	for range t.most {
		s.trialChannels = append(s.trialChannels, channel{gpus: routing.UpTo(len(b.gpus)), in: -1, out: -1})
		s.visited = append(s.visited, make([]bool, len(b.gpus)))
	}
	return s
}

// run makes one attempt, and returns the steps that it left, or perfect.
func (s *search) run(t constraints, steps, hops int) int {
	s.constraints, s.steps, s.hops, s.improved = t, steps, hops, false
	if s.outOfEffort() {
		s.steps = min(steps, 4*len(s.gpus))
	}
	s.intraMB, s.netMB = megabytes(t.intra), megabytes(t.inter)
	if s.networked && s.nicLists[t.interType] == nil {
		for _, gpu := range append(routing.UpTo(len(s.gpus)), anyGPU) {
			s.nicLists[t.interType] = append(s.nicLists[t.interType], s.nicsFor(gpu, t.interType))
		}
	}
	s.nicList = s.nicLists[t.interType]
	s.beginChannel()
	return s.steps
}

func (s *search) step() bool {
	if s.steps <= 0 {
		return false
	}
	s.steps--
	return true
}

// cross sends traffic over a route if it is near enough and has the room.
func (s *search) cross(r *route, traffic int, farthest parse.PathType) bool {
	s.effort++
	twoWay := s.rules.treeChecksReturn && s.pattern <= plainTree
	if r.kind > farthest || twoWay && r.backKind > farthest || !s.reserve(r, traffic) {
		return false
	}
	s.hops += r.hops
	return true
}

func (s *search) uncross(r *route, traffic int) {
	s.unreserve(r, traffic)
	s.hops -= r.hops
}

func (s *search) beginChannel() {
	switch {
	case s.networked:
		s.beginAtNICs()
		return
	case s.pattern == nvlsPattern:
		s.begin(s.count, anyOrder)
		return
	case s.count == 0:
		s.begin(0, inPCIOrder)
	default:
		s.begin(s.trialChannels[s.count-1].gpus[0], replayLastChannel)
	}
	for gpu := 0; gpu < len(s.gpus) && s.steps > 0 && (s.count == 0 || !s.same); gpu++ {
		s.begin(gpu, anyOrder)
	}
}

// begin starts the channel under way at a GPU.
func (s *search) begin(gpu int, g forcedOrder) {
	exit := -1
	if s.networked && s.pattern == ringPattern {
		exit = len(s.gpus) - 1
	} else if s.networked {
		exit = 0
	}
	s.visit(gpu, 0, exit, g)
}

// paired reports whether every second channel must swap the NICs of the one before.
func (s *search) paired() bool {
	return s.rules.pairsCrossedRings && s.crossNIC == s.rules.crossNICMode &&
		(s.pattern == ringPattern || s.crossNIC == 1)
}

func (s *search) beginAtNICs() {
	nics := s.nicList[len(s.gpus)]
	// NCCL books a port in whole GB/s.
	share := int(s.inter) * 1000
	hasHeads := s.pattern >= nvlsPattern
	for i := range nics {
		if s.rules.startsRotate {
			i = (i + s.count) % len(nics)
		}
		nic, done := nics[i], hasHeads && s.rules.heads == headsInTurn
		if s.mayBeginAt(nic, share) {
			s.trialChannels[s.count].in = nic
			s.reservePort(nic, share)
			if hasHeads {
				done = s.beginHead(nic, nics) || done
			} else {
				s.beginChain(nic, share)
			}
			s.reservePort(nic, -share)
		}
		// The first channel goes on when the steps are spent, as its try in PCI order has steps of its own.
		if done || s.steps <= 0 && s.count > 0 {
			return
		}
	}
}

func (s *search) mayBeginAt(nic, share int) bool {
	if s.freePortBandwidth[nic] < share || s.count%2 == 1 && s.paired() && nic != s.trialChannels[s.count-1].out {
		return false
	}
	device := &s.paths.Machine.NICs[s.nics[nic]]
	if s.rules.countsConnections && device.MaxConnections > 0 && device.MaxConnections <= s.count {
		uses := 0
		for _, c := range s.trialChannels[:s.count] {
			if c.in == nic {
				uses++
			}
		}
		if uses >= device.MaxConnections {
			return false
		}
	}
	return !s.collNet || device.CollNet
}

func (s *search) reservePort(nic, share int) {
	for _, twin := range s.samePort[nic] {
		s.freePortBandwidth[twin] -= share
	}
}

// beginHead makes the NIC's own GPU a head, and reports whether that settles this channel.
func (s *search) beginHead(nic int, nics []int) bool {
	if s.count >= len(nics) {
		return false
	}
	if s.rules.heads == headsSendOnly {
		if head := s.owners[nics[s.count]]; head >= 0 {
			s.begin(head, anyOrder)
		}
		return false
	}
	head := s.owners[nic]
	if head < 0 || s.rules.heads == headsDistinct && slices.ContainsFunc(s.trialChannels[:s.count],
		func(c channel) bool { return c.gpus[0] == head }) {
		return false
	}
	s.enter(nic, head, anyOrder)
	return true
}

func (s *search) beginChain(nic, share int) {
	const pciOrderSteps = 1 << 10
	if s.count > 0 && (s.same || s.rules.entry != ownerFirst) {
		s.enter(nic, s.trialChannels[s.count-1].gpus[0], replayLastChannel)
	}
	if s.count > 0 && s.same {
		return
	}
	if s.count == 0 && !s.outOfEffort() && (s.toSwitch == nil || !s.rules.neighboursFirst) {
		kept := s.steps
		s.steps = pciOrderSteps
		if s.enter(nic, 0, inPCIOrder); s.steps != perfect {
			s.steps = kept
		}
	}
	entries := s.entries[nic]
	switch {
	case s.rules.entry == ownerFirst:
		for _, gpu := range entries {
			s.enter(nic, gpu, anyOrder)
		}
	case s.inward[nic][entries[0]].bandwidth*1000 < float32(share):
	case s.rules.entry == rotatingGPUs:
		first, _ := slices.BinarySearch(entries, s.count%len(s.gpus))
		for i := range entries {
			s.enter(nic, entries[(first+i)%len(entries)], anyOrder)
		}
	default:
		for _, busy := range [...]bool{false, true} {
			for _, gpu := range entries {
				if busy == (s.sparePCIe(gpu) == 0) {
					s.enter(nic, gpu, anyOrder)
				}
			}
		}
	}
}

// enter takes the channel under way from its NIC to its first GPU.
func (s *search) enter(nic, gpu int, g forcedOrder) {
	if r := &s.inward[nic][gpu]; s.steps > 0 && s.cross(r, s.netMB, s.interType) {
		s.begin(gpu, g)
		s.uncross(r, s.netMB)
	}
}

// visit puts a GPU at a position of the channel. exit is the position that must next send to the network, or -1.
func (s *search) visit(gpu, position, exit int, g forcedOrder) {
	visited := s.visited[s.count]
	visited[gpu], s.trialChannels[s.count].gpus[position] = true, gpu
	s.visitNext(gpu, position, exit, g)
	visited[gpu] = false
}

func (s *search) visitNext(gpu, position, exit int, g forcedOrder) {
	if !s.step() {
		return
	}
	switch {
	case position == exit:
		s.leave(gpu, position, g)
	case s.pattern >= nvlsPattern:
		s.fanOut(gpu, 0)
	case position < len(s.gpus)-1:
		s.extend(gpu, position, exit, g)
	case s.pattern == ringPattern && !s.networked:
		if r := &s.between[gpu][s.trialChannels[s.count].gpus[0]]; s.cross(r, s.intraMB, s.intraType) {
			s.finishChannel()
			s.uncross(r, s.intraMB)
		}
	default:
		s.finishChannel()
	}
}

// leave takes the channel from a GPU to a NIC.
func (s *search) leave(gpu, position int, g forcedOrder) {
	traffic, exit := s.netMB, -1
	if s.pattern == balancedTree {
		traffic /= 2
		if position == 0 {
			exit = 1
		}
	}
	for _, nic := range s.nicList[gpu] {
		if r := &s.outward[gpu][nic]; s.mayLeaveBy(nic, position) && s.cross(r, traffic, s.interType) {
			s.trialChannels[s.count].out = nic
			s.visitNext(gpu, position, exit, g)
			s.uncross(r, traffic)
		}
	}
}

func (s *search) mayLeaveBy(nic, position int) bool {
	c := &s.trialChannels[s.count]
	switch {
	case s.pattern == plainTree:
		return nic == c.in
	case s.pattern == balancedTree && position > 0:
		return nic == c.out
	case s.crossNIC == 0:
		return slices.Contains(s.samePort[c.in], nic)
	default:
		return s.count%2 == 0 || !s.paired() || nic == s.trialChannels[s.count-1].in
	}
}

// fanOut books a head's traffic with each GPU from the given one on, in both directions.
func (s *search) fanOut(head, gpu int) {
	if gpu == len(s.gpus) {
		s.finishChannel()
		return
	}
	there, back, traffic := &s.between[head][gpu], &s.between[gpu][head], s.intraMB/max(1, len(s.gpus)-1)
	if s.pattern == nvlsPattern {
		there, back, traffic = &s.fromSwitch[gpu], &s.toSwitch[gpu], s.intraMB
		if gpu == head {
			traffic *= 2
		}
	}
	if s.cross(there, traffic, s.intraType) {
		if s.cross(back, traffic, s.intraType) {
			s.fanOut(head, gpu+1)
			s.uncross(back, traffic)
		}
		s.uncross(there, traffic)
	}
}

func (s *search) extend(gpu, position, exit int, g forcedOrder) {
	bottom := len(s.choices)
	switch g {
	case inPCIOrder:
		s.choices = append(s.choices, uint64(position+1))
	case replayLastChannel:
		s.choices = append(s.choices, uint64(s.trialChannels[s.count-1].gpus[position+1]))
	default:
		s.pushSuccessors(gpu, position, exit)
	}
	for i, top := bottom, len(s.choices); i < top && s.steps > 0; i++ {
		next := int(s.choices[i])
		if r := &s.between[gpu][next]; s.cross(r, s.intraMB, s.intraType) {
			s.visit(next, position+1, exit, g)
			s.uncross(r, s.intraMB)
		}
	}
	s.choices = s.choices[:bottom]
}

func (s *search) finishChannel() {
	if !s.step() {
		return
	}
	s.count++
	if s.beatsBest() {
		s.keep()
		if s.count == s.most {
			s.steps = perfect
		}
	}
	if s.count < s.most {
		s.beginChannel()
	}
	s.count--
}

func (s *search) beatsBest() bool {
	best, count, bestCount := &s.best, float32(s.count), float32(len(s.best.channels))
	if s.count < s.least {
		return false
	}
	if s.pattern == nvlsPattern {
		return count > bestCount && s.count <= len(s.gpus) || s.rules.raisesRing && count*s.inter > bestCount*best.inter
	}
	bar := float32(bestCount*best.intra) * (1 + float32(s.crossNIC-best.crossNIC)*s.rules.crossNICMargin)
	if total := float32(count * s.intra); total != bar {
		return total > bar
	}
	return s.pattern == best.pattern && s.crossNIC == best.crossNIC && s.hops < best.hops
}

func (s *search) keep() {
	s.best, s.improved = graph{constraints: s.constraints, channels: slices.Clone(s.trialChannels[:s.count]), hops: s.hops}, true
	for i := range s.best.channels {
		c := &s.best.channels[i]
		if s.pattern >= nvlsPattern {
			c.gpus = c.gpus[:1]
		}
		c.gpus = slices.Clone(c.gpus)
	}
}
