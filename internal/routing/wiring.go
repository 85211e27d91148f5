package routing

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/parse"
)

// wiring is a machine as a graph. Links come in pairs, so link i^1 is the way back of link i.
type wiring struct {
	machine *hardware.Machine
	rules   *pathRules
	links   []Link
	types   []parse.PathType // what crossing each link makes of a path
	exits   map[Device][]int
	uplinks map[int]bool
}

func newWiring(m *hardware.Machine, rules *pathRules, gpus, nics []int) *wiring {
	w := &wiring{machine: m, rules: rules, exits: map[Device][]int{}, uplinks: map[int]bool{}}
	parent := w.addBridges()
	for _, g := range gpus {
		w.plug(Device{DeviceGPU, g}, parent(m.GPUs[g].Slot), nominalPCIe(m.GPUs[g].Slot))
	}
	w.addNICs(nics, parent)
	w.addNVLinks(gpus)
	w.addSockets()
	// Among equal routes the first found stays: wide links first, the way up last.
	precedence := func(link int) float64 {
		if w.uplinks[link] {
			return 0
		}
		return w.links[link].Bandwidth
	}
	for _, exits := range w.exits {
		slices.SortStableFunc(exits, func(a, b int) int {
			return cmp.Compare(precedence(b), precedence(a))
		})
	}
	return w
}

// nominalPCIe returns NCCL's figure for a PCIe link, which is Gen3 x16 unless the slot says otherwise.
func nominalPCIe(slot hardware.Slot) float64 {
	transfers, lanes := cmp.Or(slot.GTps, 8), float64(cmp.Or(slot.Width, 16))
	if transfers < 8 { // 8b/10b coding
		return lanes * transfers * 6 / 80
	}
	return lanes * transfers * 7.5 / 80
}

func (w *wiring) connect(a, b Device, kind LinkKind, pathType parse.PathType, bandwidth float64) {
	for _, ends := range [][2]Device{{a, b}, {b, a}} {
		w.exits[ends[0]] = append(w.exits[ends[0]], len(w.links))
		w.links = append(w.links, Link{Kind: kind, From: ends[0], To: ends[1], Bandwidth: bandwidth})
		w.types = append(w.types, pathType)
	}
}

// plug adds the PCIe link from a device up to its parent.
func (w *wiring) plug(device, parent Device, bandwidth float64) {
	pathType := parse.PathPIX
	if parent.Kind == DeviceCPU {
		pathType = parse.PathPHB
	} else if device.Kind == DeviceBridge {
		pathType = parse.PathPXB
	}
	w.uplinks[len(w.links)] = true
	w.connect(device, parent, LinkPCIe, pathType, bandwidth)
}

// addBridges adds the PCIe switches, and returns the function that finds what a slot hangs on.
func (w *wiring) addBridges() func(hardware.Slot) Device {
	bridges := w.machine.Bridges
	var absorbed func(b, depth int) bool
	absorbed = func(b, depth int) bool {
		outer := bridges[b].Bridge
		return outer >= 0 && depth < len(bridges) && w.rules.absorbs(bridges[outer].PCIID, bridges[b].PCIID) &&
			!absorbed(outer, depth+1)
	}
	standIn := func(b int) Device {
		if absorbed(b, 0) {
			b = bridges[b].Bridge
		}
		return Device{DeviceBridge, b}
	}
	parent := func(slot hardware.Slot) Device {
		if slot.Bridge < 0 {
			return Device{DeviceCPU, slot.CPU}
		}
		return standIn(slot.Bridge)
	}
	for b, bridge := range bridges {
		if !absorbed(b, 0) {
			w.plug(Device{DeviceBridge, b}, parent(bridge.Slot), nominalPCIe(bridge.Slot))
		}
		for _, peer := range bridge.Peers {
			if w.rules.knowsSwitchPeers && w.between(standIn(b), standIn(peer)) < 0 {
				w.connect(standIn(b), standIn(peer), LinkPCIe, parse.PathPXB, unlimited)
			}
		}
	}
	return parent
}

// between returns the first link from one device to another, or -1.
func (w *wiring) between(from, to Device) int {
	for _, link := range w.exits[from] {
		if w.links[link].To == to {
			return link
		}
	}
	return -1
}

func (w *wiring) addNICs(nics []int, parent func(hardware.Slot) Device) {
	type address struct {
		host   int
		parent Device
		busID  uint64
	}
	const defaultGbps = 10
	cards := map[address]Device{}
	for _, n := range nics {
		nic := w.machine.NICs[n]
		at, bandwidth := address{w.machine.CPUs[nic.CPU].Host, parent(nic.Slot), nic.BusID}, nominalPCIe(nic.Slot)
		if nic.Virtual { // all of a host's are one card, on the CPU of the first
			at, bandwidth = address{host: at.host}, unlimited
		} else if w.rules.mergesFunctions {
			at.busID &^= 0xf
		}
		if _, ok := cards[at]; !ok {
			cards[at] = Device{DeviceCard, n}
			w.plug(cards[at], parent(nic.Slot), bandwidth)
		}
		w.connect(cards[at], Device{DeviceNIC, n}, LinkPort, parse.PathLOC, cmp.Or(max(nic.Gbps, 0), defaultGbps)/8)
	}
}

// addNVLinks takes each direction from the GPU that sends, and from the other end if only that lists the link.
func (w *wiring) addNVLinks(gpus []int) {
	waysBack := map[[2]Device]int{}
	for _, g := range gpus {
		gpu, self := w.machine.GPUs[g], Device{DeviceGPU, g}
		counts := map[int]int{}
		for _, bundle := range gpu.NVLinks {
			counts[bundle.Target] += bundle.Count
		}
		for _, bundle := range gpu.NVLinks {
			target := Device{DeviceGPU, bundle.Target}
			switch bundle.Target {
			case hardware.ToSwitch:
				target = Device{Kind: DeviceNVSwitch}
			case hardware.ToCPU:
				target = Device{DeviceCPU, gpu.CPU}
			}
			bandwidth := float64(counts[bundle.Target]) * w.rules.nvlinkBandwidth(gpu)
			delete(counts, bundle.Target)
			switch link, joined := waysBack[[2]Device{self, target}]; {
			case bandwidth <= 0, target == self:
			case joined:
				w.links[link].Bandwidth = bandwidth
			default:
				w.connect(self, target, LinkNVLink, parse.PathNVL, bandwidth)
				waysBack[[2]Device{target, self}] = len(w.links) - 1
			}
		}
		if gpu.C2C > 0 && w.rules.c2c != parse.PathDIS {
			w.connect(self, Device{DeviceCPU, gpu.CPU}, LinkC2C, w.rules.c2c, gpu.C2C)
		}
	}
}

func (w *wiring) addSockets() {
	for a, cpu := range w.machine.CPUs {
		for b, other := range w.machine.CPUs[:a] {
			if cpu.Host == other.Host {
				w.connect(Device{DeviceCPU, b}, Device{DeviceCPU, a}, LinkSocket, parse.PathSYS,
					w.rules.socketBandwidth(other))
			}
		}
	}
}

// bestPath is the best known way from a device to a goal: one link, and then the rest.
type bestPath struct {
	link      int
	rest      *bestPath // nil at the goal
	length    int
	bandwidth float64
	pathType  parse.PathType
}

// trailsTo spreads out from the goal, and returns the way to it from each device that has one.
func (w *wiring) trailsTo(goal Device, viaGPUs bool) map[Device]*bestPath {
	trails := map[Device]*bestPath{goal: {bandwidth: unlimited}}
	for front := []Device{goal}; len(front) > 0; {
		var next []Device
		for _, device := range front {
			known := trails[device]
			for _, exit := range w.exits[device] {
				link := w.links[exit]
				longer := bestPath{exit ^ 1, known, known.length + 1, min(known.bandwidth, link.Bandwidth),
					max(known.pathType, w.types[exit])}
				if device.Kind == DeviceGPU && device != goal {
					// A GPU passes data on only to an NVLink peer, and only from right beside the goal.
					if !viaGPUs || link.Kind != LinkNVLink || link.To.Kind != DeviceGPU || known.length > 1 {
						continue
					}
					longer.pathType = max(longer.pathType, parse.PathNVB)
				}
				if w.improves(longer, trails[link.To]) {
					trails[link.To] = new(longer)
					if !slices.Contains(next, link.To) {
						next = append(next, link.To)
					}
				}
			}
		}
		front = next
	}
	return trails
}

func (w *wiring) improves(found bestPath, known *bestPath) bool {
	switch {
	case known == nil:
		return true
	case w.rules.ranksByType:
		return cmp.Or(cmp.Compare(found.pathType, known.pathType), cmp.Compare(known.bandwidth, found.bandwidth),
			found.length-known.length) < 0
	default:
		return found.length <= known.length && found.bandwidth > known.bandwidth
	}
}

// path spells a trail out. A nil trail is no route.
func (w *wiring) path(t *bestPath) Path {
	if t == nil {
		return Path{Type: parse.PathDIS, Relay: -1}
	}
	path := Path{Type: t.pathType, Bandwidth: t.bandwidth, Relay: -1}
	for ; t.rest != nil; t = t.rest {
		path.Links = append(path.Links, t.link)
		if to := w.links[t.link].To; to.Kind == DeviceGPU && t.length > 1 {
			path.Relay = to.Index
		}
	}
	return path
}
