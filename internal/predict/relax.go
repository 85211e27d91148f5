package predict

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// typeRange is a range of path types.
type typeRange struct{ nearest, farthest parse.PathType }

// graphFinder finds one graph. As NCCL does, it starts from the strictest constraints and relaxes
// one at a time: unlike channels, a simpler tree, farther paths, crossed
// NICs, and last a lower speed. Then it tries to speed up what it found.
type graphFinder struct {
	*search
	speeds                 []float32
	intraTypes, interTypes typeRange
	crossSetting           int // NCCL_CROSS_NIC, or 0 where crossing does not apply
	totalLimit             float32
	budget                 int
	intraKinds, netKinds   []parse.PathType    // the types that some route has
	failedAttempts         map[constraints]int // the steps left by attempts that changed nothing
}

func (b *searchTopology) findGraph(t constraints, crossSetting int) graph {
	if len(b.nics) < 2 || t.pattern != ringPattern && t.pattern != balancedTree {
		crossSetting = 0
	}
	t = b.fitToNode(t)
	n := &graphFinder{crossSetting: crossSetting, budget: b.rules.totalSteps, failedAttempts: map[constraints]int{}}
	n.intraTypes, n.interTypes = b.typeRanges()
	n.intraKinds = kindsOf(append([][]route{b.toSwitch, b.fromSwitch}, b.between...))
	n.netKinds = kindsOf(slices.Concat(b.inward, b.outward))
	t.intraType, t.interType, t.same = n.intraTypes.nearest, n.interTypes.nearest, t.pattern != nvlsPattern
	if crossSetting == 1 {
		t.crossNIC = 1
	}
	n.search = newSearch(b, t)
	n.speeds = b.rules.singleNodeSpeeds[generationOf(b.sm)]
	if b.networked {
		n.speeds = b.rules.networkSpeeds[generationOf(b.sm)]
	}
	n.relaxUntilFound(t)
	if b.rules.raisesRing {
		n.duplicateChannels()
		n.raiseSpeeds()
	} else {
		n.raiseSpeeds()
		n.duplicateChannels()
	}
	if len(n.best.channels) == 0 && !t.collNet && t.pattern != nvlsPattern {
		n.fallBack()
	}
	return n.best
}

// fitToNode adapts the pattern and the number of channels to the node.
func (b *searchTopology) fitToNode(t constraints) constraints {
	const starArity = 8
	switch gpus := len(b.gpus); {
	case t.pattern == nvlsPattern && !b.networked:
		t.most = min(gpus, b.rules.mostHeads)
		t.least = t.most
	case t.pattern == nvlsPattern && b.rules.heads != headsSendOnly:
		t.most = min(gpus, b.rules.mostHeads)
	case t.pattern == directStar:
		t.most = min(gpus, starArity)
	case t.pattern == ringPattern && b.rules.splitNeedsTwo && b.hasTwoIslands():
		t.least = 2
	}
	if len(b.gpus) == 1 && t.pattern != ringPattern {
		t.pattern = plainTree
	}
	return t
}

func kindsOf(routes [][]route) []parse.PathType {
	var kinds []parse.PathType
	for _, row := range routes {
		for _, r := range row {
			if !slices.Contains(kinds, r.kind) {
				kinds = append(kinds, r.kind)
			}
		}
	}
	slices.Sort(kinds)
	return kinds
}

// typeRanges returns the path types to try between GPUs, and between GPUs and NICs.
func (b *searchTopology) typeRanges() (intra, inter typeRange) {
	intra, inter = typeRange{parse.PathNVL, parse.PathSYS}, typeRange{parse.PathPIX, parse.PathSYS}
	present := func(kinds []parse.PathType) typeRange {
		return typeRange{min(kinds[0], parse.PathSYS), min(kinds[len(kinds)-1], parse.PathNET)}
	}
	if len(b.gpus) == 1 {
		intra.nearest = parse.PathLOC
	} else if b.rules.boundsTypes {
		intra = present(kindsOf(b.between)[1:]) // without a GPU's path to itself
	}
	if b.networked && b.rules.boundsTypes {
		if inter = present(kindsOf(b.outward)); b.rules.oldGPUsTryAll && b.sm < 90 {
			inter.farthest = parse.PathSYS
		}
	}
	return intra, inter
}

func (n *graphFinder) stepsFor(t constraints) int {
	switch {
	case t.same:
		return n.rules.sameSteps
	case t.pattern == plainTree:
		return n.rules.treeSteps
	default:
		return n.rules.attemptSteps
	}
}

// attempt runs the search, unless constraints that admit the same routes have already failed to beat the same best.
func (n *graphFinder) attempt(t constraints) (left int) {
	floor := func(kinds []parse.PathType, limit parse.PathType) parse.PathType {
		admitted, _ := slices.BinarySearch(kinds, limit+1)
		return parse.PathType(admitted)
	}
	key := t
	key.intraType, key.interType = floor(n.intraKinds, t.intraType), floor(n.netKinds, t.interType)
	if !n.networked {
		key.crossNIC = 0
	}
	n.budget -= n.stepsFor(t)
	left, known := n.failedAttempts[key]
	if known {
		return left
	}
	if left = n.run(t, n.stepsFor(t), 0); n.improved {
		clear(n.failedAttempts)
	} else {
		n.failedAttempts[key] = left
	}
	return left
}

func (n *graphFinder) found() bool { return len(n.best.channels) > 0 }

// firstSpeed returns the index of the highest speed that might fit.
func (n *graphFinder) firstSpeed(t constraints) int {
	channelLimit, totalLimit := n.limits()
	n.totalLimit = totalLimit
	switch gpus := float64(len(n.gpus)); {
	case !n.rules.fitsTotal:
		totalLimit = math.MaxFloat32
	case gpus > 1 && t.pattern != ringPattern: // a chain has one link fewer than a ring
		totalLimit = float32(float64(totalLimit) * (gpus / (gpus - 1)))
	}
	return n.speedIndex(func(speed float32) bool {
		return speed <= channelLimit && speed*float32(t.least) <= totalLimit
	})
}

func (n *graphFinder) speedIndex(fits func(float32) bool) int {
	if i := slices.IndexFunc(n.speeds, fits); i >= 0 {
		return i
	}
	return len(n.speeds) - 1
}

func (n *graphFinder) relaxUntilFound(t constraints) {
	alike, speed := t.same, n.firstSpeed(t)
	for {
		t.intra, t.inter = n.speeds[speed], n.speeds[speed]
		left := n.attempt(t)
		if left == perfect || float32(len(n.best.channels))*n.best.inter >= n.totalLimit {
			return
		}
		if t.same && (!n.rules.sameAcrossAMD || t.intraType != parse.PathSYS || !n.paths.Machine.CPUs[0].IsAMD()) {
			t.same = false
			continue
		}
		t.same = alike
		if n.budget += left; n.budget < 0 && n.found() {
			return
		}
		if n.relaxOnce(&t) {
			continue
		}
		// More channels at under half the speed are not worth having.
		if speed++; speed == len(n.speeds) || n.found() && n.speeds[speed]/n.best.inter <= 0.49 {
			return
		}
	}
}

// relaxOnce moves to the next constraints at the same speed, like an odometer.
// It reports false when it has come full circle.
func (n *graphFinder) relaxOnce(t *constraints) bool {
	if n.rules.simplerTree && n.sm >= 90 && t.pattern == balancedTree {
		t.pattern = plainTree
		return true
	}
	t.pattern = n.best.pattern

	farthest := n.intraTypes.farthest
	if n.networked {
		farthest = t.interType
	}
	if t.intraType < farthest && (!n.found() || t.intraType < n.best.intraType) {
		t.intraType = n.typeAfter(t.intraType)
		return true
	}
	t.intraType = n.intraTypes.nearest

	worthGoingFarther := !n.found() || t.interType < n.best.interType || n.typeAfter(t.interType) <= parse.PathPXN
	if n.networked && t.interType < n.interTypes.farthest && worthGoingFarther {
		t.interType = n.typeAfter(t.interType)
		return true
	}
	t.interType = n.interTypes.nearest

	if n.crossSetting != 0 && t.crossNIC == 0 && (n.rules.crossNICMode == 1 || t.pattern != plainTree) {
		t.crossNIC = n.rules.crossNICMode
		return true
	}
	if n.crossSetting != 1 || !n.rules.crossNICSticks {
		t.crossNIC = 0
	}
	return false
}

func (n *graphFinder) typeAfter(kind parse.PathType) parse.PathType {
	for kind++; slices.Contains(n.rules.missingTypes, kind); {
		kind++
	}
	return kind
}

// raiseSpeeds keeps the number of channels and looks for more speed: on all links
// for a ring, to the NICs for NVLS, and between the GPUs for a tree.
func (n *graphFinder) raiseSpeeds() {
	if !n.found() {
		return
	}
	t, hops := n.best.constraints, n.best.hops
	speed := n.speedIndex(func(speed float32) bool { return speed <= t.inter })
	t.intra, t.inter, t.least = n.speeds[speed], n.speeds[speed], len(n.best.channels)
	for _, faster := range slices.Backward(n.speeds[:speed]) {
		switch raises := n.rules.raisesRing; {
		case t.pattern == ringPattern && raises:
			t.intra, t.inter = faster, faster
		case t.pattern == nvlsPattern && raises && t.inter == n.best.inter && t.inter < 2*t.intra:
			t.inter, t.most = faster, t.least
		case t.pattern != ringPattern && t.intra == n.best.intra && t.intra < 2*t.inter:
			t.intra = faster
		default:
			return
		}
		// NCCL counts these hops on top of the best graph's, so only more bandwidth can replace it.
		if n.run(t, n.stepsFor(t), hops) == 0 {
			return
		}
	}
}

// duplicateChannels splits fast channels in two, since one thread block cannot drive them.
func (n *graphFinder) duplicateChannels() {
	g, count := &n.best, len(n.best.channels)
	if count == 0 || g.pattern == nvlsPattern || g.intra < 25 {
		return
	}
	slowForHopper := n.sm > 80 && g.intra < 50
	if n.rules.doubling == doubleUpToHopper && (slowForHopper || n.sm > 90) ||
		n.rules.doubling == doubleFew && slowForHopper && count > 4 {
		return
	}
	if added := min(count, g.most-count); added > 0 {
		g.channels = append(g.channels, g.channels[:added]...)
		g.intra, g.inter = g.intra/2, g.inter/2
	}
}

// lastResortSpeed is the GB/s that NCCL records for a graph that it could not find.
const lastResortSpeed = 0.1

// fallBack takes the GPUs as they come, as NCCL does when nothing fits.
func (n *graphFinder) fallBack() {
	only := channel{gpus: routing.UpTo(len(n.gpus)), in: -1, out: -1}
	if n.networked {
		only.in, only.out = 0, 0
	}
	g := &n.best
	g.channels, g.intra, g.inter, g.intraType, g.interType = []channel{only}, lastResortSpeed, lastResortSpeed, parse.PathSYS, parse.PathSYS
}
