package predict

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// A linkUse's rate is in fortieths of the traffic, which keeps the books in whole numbers.
const (
	fullRate = 40
	// Intel CPUs cut the traffic of a GPU into small packets, which costs a fifth more on PCIe.
	intelRate = 48
	// Before Ampere, writing to a GPU takes an eighth as much on the way back.
	replyRate = 5
)

// linkUse is what a route takes of one link.
type linkUse struct{ link, rate int }

// route is a path, made ready for the search.
type route struct {
	kind, backKind parse.PathType
	bandwidth      float32
	hops           int
	linkUses       []linkUse

	localScore, nicScore uint64
}

// searchTopology is one NCCL node as the search sees it: routes, and the bandwidth left on each link.
// Its GPUs and NICs are numbered in NCCL's own order.
type searchTopology struct {
	rules     *release
	paths     *routing.Paths
	networked bool
	sm        int   // of the oldest GPU
	gpus      []int // indexes into the machine's GPUs
	nics      []int // and NICs

	between, outward, inward [][]route // GPU to GPU, GPU to NIC, NIC to GPU
	toSwitch, fromSwitch     []route
	pcie                     []int // each GPU's link upwards

	freeBandwidth     []int   // by link, in MB/s times fullRate
	freePortBandwidth []int   // by NIC, in MB/s
	samePort          [][]int // by NIC, all that share its line
	owners            []int   // by NIC, its own GPU or -1
	entries           [][]int // by NIC, the GPUs that it may feed

	effort int // the routes tried and ranked so far, over all searches
}

// outOfEffort reports whether attempts now get only the steps for a few channels. NCCL bounds steps, but on
// a machine with scores of GPUs and NICs a step is dear, and its search would take minutes.
func (b *searchTopology) outOfEffort() bool {
	const mostEffort = 100_000_000
	return b.effort > mostEffort
}

func megabytes(gigabytes float32) int { return int(math.Round(float64(gigabytes) * 1000)) }

func newSearchTopology(rules *release, paths *routing.Paths, networked bool) *searchTopology {
	b := &searchTopology{rules: rules, paths: paths, networked: networked}
	b.gpus, b.nics = paths.Machine.ScanOrder()
	b.nics = slices.DeleteFunc(b.nics, func(n int) bool {
		return !networked && !rules.keepsNICs || len(paths.NearestGPUs(n)) == 0
	})
	b.sm, _ = smRange(paths.Machine)
	for _, link := range paths.Links {
		b.freeBandwidth = append(b.freeBandwidth, megabytes(float32(link.Bandwidth))*fullRate)
	}
	b.between = b.routes(b.gpus, b.gpus, paths.GPUToGPU, paths.GPUToGPU)
	b.outward = b.routes(b.gpus, b.nics, paths.GPUToNIC, paths.NICToGPU)
	b.inward = b.routes(b.nics, b.gpus, paths.NICToGPU, paths.GPUToNIC)
	for _, g := range b.gpus {
		b.pcie = append(b.pcie, slices.IndexFunc(paths.Links, func(link routing.Link) bool {
			return link.Kind == routing.LinkPCIe && link.From == routing.Device{Kind: routing.DeviceGPU, Index: g}
		}))
		if paths.GPUToSwitch != nil {
			b.toSwitch = append(b.toSwitch, b.route(paths.GPUToSwitch[g], paths.SwitchToGPU[g]))
			b.fromSwitch = append(b.fromSwitch, b.route(paths.SwitchToGPU[g], paths.GPUToSwitch[g]))
		}
	}
	for n := range b.nics {
		b.addPort(n)
	}
	return b
}

func (b *searchTopology) routes(from, to []int, there, back [][]routing.Path) [][]route {
	routes := make([][]route, len(from))
	for i, start := range from {
		routes[i] = make([]route, len(to))
		for j, end := range to {
			routes[i][j] = b.route(there[start][end], back[end][start])
		}
	}
	return routes
}

func (b *searchTopology) route(path, back routing.Path) route {
	r := route{kind: path.Type, backKind: back.Type, bandwidth: float32(path.Bandwidth), hops: len(path.Links)}
	if r.score(); path.OverNetwork {
		r.kind = parse.PathNET
	}
	machine, links := b.paths.Machine, b.paths.Links
	fromGPU := len(path.Links) > 0 && links[path.Links[0]].From.Kind == routing.DeviceGPU
	throughIntel := fromGPU && path.Type == parse.PathPHB && slices.ContainsFunc(path.Links, func(l int) bool {
		return links[l].To.Kind == routing.DeviceCPU && machine.CPUs[links[l].To.Index].IsIntel()
	})
	for _, l := range path.Links {
		link, rate := links[l], fullRate
		if throughIntel && link.Kind == routing.LinkPCIe {
			rate = intelRate
		}
		r.linkUses = append(r.linkUses, linkUse{l, rate})
		switch {
		case !fromGPU && link.To.Kind == routing.DeviceGPU && smOf(machine.GPUs[link.To.Index]) < 80:
			r.linkUses = append(r.linkUses, linkUse{l ^ 1, replyRate})
		case link.Kind == routing.LinkNVLink && link.To.Kind == routing.DeviceCPU: // POWER's NVLink is half duplex in effect
			r.linkUses = append(r.linkUses, linkUse{l ^ 1, fullRate})
		}
	}
	return r
}

func (b *searchTopology) addPort(n int) {
	machine := b.paths.Machine
	nic := machine.NICs[b.nics[n]]
	var samePort []int
	for i, index := range b.nics {
		other := machine.NICs[index]
		sameCard := nic.GUID != 0 && other.GUID == nic.GUID || nic.BareGUID && other.BareGUID && !b.rules.readsBareGUIDs
		if i == n || sameCard && other.Port == nic.Port && machine.CPUs[other.CPU].Host == machine.CPUs[nic.CPU].Host {
			samePort = append(samePort, i)
		}
	}
	port := b.paths.NICToGPU[b.nics[n]][b.paths.NearestGPUs(b.nics[n])[0]].Links[0]
	b.freePortBandwidth, b.samePort = append(b.freePortBandwidth, b.freeBandwidth[port]/fullRate), append(b.samePort, samePort)
	b.owners = append(b.owners, slices.Index(b.gpus, b.paths.LocalGPU(b.nics[n])))
	b.entries = append(b.entries, b.entryGPUs(n))
}

// entryGPUs returns the GPUs with which a channel from the NIC may begin.
func (b *searchTopology) entryGPUs(n int) []int {
	var gpus []int
	if b.rules.entry == ownerFirst {
		if b.owners[n] >= 0 {
			gpus = []int{b.owners[n]}
		}
		return appendNew(gpus, positions(b.gpus, b.paths.NearestGPUs(b.nics[n]))...)
	}
	closest := b.closest(n)
	for g, r := range b.inward[n] {
		if r.bandwidth == closest.bandwidth && r.hops == closest.hops {
			gpus = append(gpus, g)
		}
	}
	return gpus
}

// closest returns the NIC's widest route to a GPU, and of those the shortest.
func (b *searchTopology) closest(n int) route {
	best := b.inward[n][0]
	for _, r := range b.inward[n] {
		if r.bandwidth > best.bandwidth || r.bandwidth == best.bandwidth && r.hops < best.hops {
			best = r
		}
	}
	return best
}

// reserve takes the traffic, in MB/s, from each link of the route, or from none if one is too full.
func (b *searchTopology) reserve(r *route, traffic int) bool {
	for i, t := range r.linkUses {
		if b.freeBandwidth[t.link] < traffic*t.rate {
			for _, paid := range r.linkUses[:i] {
				b.freeBandwidth[paid.link] += traffic * paid.rate
			}
			return false
		}
		b.freeBandwidth[t.link] -= traffic * t.rate
	}
	return true
}

func (b *searchTopology) unreserve(r *route, traffic int) {
	for _, t := range r.linkUses {
		b.freeBandwidth[t.link] += traffic * t.rate
	}
}

// sparePCIe returns the whole GB/s that a GPU's PCIe link has left in its fuller direction.
func (b *searchTopology) sparePCIe(gpu int) int {
	return min(b.freeBandwidth[b.pcie[gpu]], b.freeBandwidth[b.pcie[gpu]^1]) / (1000 * fullRate)
}

// limits returns the most that one channel can carry, and the most that a GPU can over all channels.
func (b *searchTopology) limits() (channel, total float32) {
	const unlimited = 5000
	if !b.networked && len(b.gpus) == 1 {
		return unlimited, unlimited
	}
	for _, routes := range b.firstHops() {
		for _, r := range routes {
			if r.hops > 0 {
				channel = max(channel, r.bandwidth)
			}
		}
	}
	nvlink := map[int]float32{}
	for _, link := range b.paths.Links {
		switch {
		case link.From.Kind != routing.DeviceGPU:
		case link.Kind == routing.LinkPCIe:
			total = max(total, float32(link.Bandwidth))
		case link.Kind == routing.LinkNVLink,
			link.Kind == routing.LinkC2C && b.paths.GPUToCPU[link.From.Index].Type == parse.PathNVL:
			nvlink[link.From.Index] += float32(link.Bandwidth)
			total = max(total, nvlink[link.From.Index])
		}
	}
	return channel, total
}

// firstHops returns the routes that bound a channel: to the NICs, or on one node to the other GPUs.
func (b *searchTopology) firstHops() [][]route {
	if b.networked {
		return b.outward
	}
	return b.between
}

// hasTwoIslands reports whether NVLink joins the GPUs in exactly two groups.
func (b *searchTopology) hasTwoIslands() bool {
	island, members := make([]int, len(b.gpus)), make([]int, len(b.gpus))
	for g := range b.gpus {
		island[g] = g
		for peer := range g {
			if b.between[peer][g].kind == parse.PathNVL {
				island[g] = island[peer]
			}
		}
		members[island[g]]++
	}
	return len(slices.DeleteFunc(members, func(count int) bool { return count < 2 })) == 2
}

// anyGPU asks nicsFor for the NICs with which a channel may begin.
const anyGPU = -1

// nicsFor returns the NICs that a GPU may use at that distance, in the order in which to try them.
func (b *searchTopology) nicsFor(gpu int, farthest parse.PathType) []int {
	gpus := []int{gpu}
	if gpu == anyGPU {
		gpus = routing.UpTo(len(b.gpus))
	}
	var nics []int
	switch {
	case b.rules.nicOrder == widestNICs && gpu == anyGPU:
		return b.widestNICs()
	case b.rules.nicOrder == widestNICs:
		return routing.UpTo(len(b.nics))
	case b.rules.nicOrder == localNICsFirst:
		nics = b.localNICs(gpus)
	}
	for kind := range farthest + 1 {
		for _, g := range gpus {
			var alike []int
			for n, r := range b.outward[g] {
				if r.kind == kind {
					alike = append(alike, n)
				}
			}
			if b.rules.nicOrder == nicsByType {
				alike = rotated(alike, b.paths.Machine.GPUs[b.gpus[g]].Device)
			}
			nics = appendNew(nics, alike...)
		}
	}
	return nics
}

func (b *searchTopology) localNICs(gpus []int) []int {
	var nics []int
	cpus := b.paths.Machine.CPUs
	if b.rules.spreadsOverHosts && cpus[len(cpus)-1].Host > 0 {
		shares := make([][]int, len(gpus))
		for i, g := range gpus {
			shares[i] = positions(b.nics, b.paths.LocalNICs(b.gpus[g]))
		}
		for turn := range b.nics {
			for _, share := range shares {
				if turn < len(share) {
					nics = appendNew(nics, share[turn])
				}
			}
		}
	}
	for _, g := range gpus {
		nics = appendNew(nics, positions(b.nics, b.paths.LocalNICs(b.gpus[g]))...)
	}
	return nics
}

func (b *searchTopology) widestNICs() []int {
	var widest float32
	var hops []int
	for n := range b.nics {
		widest, hops = max(widest, b.closest(n).bandwidth), appendNew(hops, b.closest(n).hops)
	}
	var nics []int
	for _, count := range slices.Sorted(slices.Values(hops)) {
		alike := slices.DeleteFunc(routing.UpTo(len(b.nics)), func(n int) bool {
			return b.closest(n).bandwidth != widest || b.closest(n).hops != count
		})
		nics = append(nics, rotated(alike, b.paths.Machine.GPUs[b.gpus[0]].Device)...)
	}
	return nics
}

func rotated(list []int, by int) []int {
	if len(list) == 0 {
		return nil
	}
	by = max(by, 0) % len(list)
	return slices.Concat(list[by:], list[:by])
}

func appendNew(list []int, items ...int) []int {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// positions returns where each item stands in the list.
func positions(list, items []int) []int {
	found := make([]int, len(items))
	for i, item := range items {
		found[i] = slices.Index(list, item)
	}
	return found
}
