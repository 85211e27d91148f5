package routing

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// NewPaths works out the routes inside a machine, as that version of NCCL does
// under those variables for a job on several nodes. Version 0 means the newest.
// A NIC that NCCL_IB_HCA rules out has no route, unless that leaves none at all.
func NewPaths(m *hardware.Machine, version parse.Version, env facts.Env) *Paths {
	p := &Paths{Machine: m, rules: pathRulesOf(version), env: env}
	p.gpuOrder, p.nicOrder = m.ScanOrder()
	if selected := slices.DeleteFunc(slices.Clone(p.nicOrder), func(n int) bool { return !NICSelected(m.NICs[n], env) }); len(selected) > 0 {
		p.nicOrder = selected
	}
	r := &router{Paths: p, wiring: newWiring(m, p.rules, p.gpuOrder, p.nicOrder),
		trails: map[Device]map[Device]*bestPath{}}
	p.Links = r.wiring.links
	r.routeDirectly()
	r.settleGPUPairs()
	r.markP2C()
	r.settleNICs()
	return p
}

// NICSelected reports whether NCCL_IB_HCA lets NCCL use the port. One without a name always passes.
func NICSelected(n hardware.NIC, env facts.Env) bool {
	filter, err := parsed.SelectHCAs(env["NCCL_IB_HCA"].Value)
	return n.Name == "" || err != nil || slices.ContainsFunc(strings.Split(n.Name, "+"), func(name string) bool {
		return filter.Allows(name, n.Port)
	})
}

// router fills in Paths: first the best routes, then the detours that NCCL's policies impose.
type router struct {
	*Paths
	wiring *wiring
	trails map[Device]map[Device]*bestPath // by goal, then by start
	cpus   []Device                        // each GPU's own
}

func (r *router) direct(from, to Device) Path {
	if r.trails[to] == nil {
		r.trails[to] = r.wiring.trailsTo(to, r.env.Int("NCCL_NVB_DISABLE", 0) == 0)
	}
	return r.wiring.path(r.trails[to][from])
}

func (r *router) routeDirectly() {
	gpus, nics := len(r.Machine.GPUs), len(r.Machine.NICs)
	table := func(from DeviceKind, rows int, to DeviceKind, columns int) [][]Path {
		paths := make([][]Path, rows)
		for a := range paths {
			paths[a] = make([]Path, columns)
			for b := range paths[a] {
				paths[a][b] = r.direct(Device{from, a}, Device{to, b})
			}
		}
		return paths
	}
	r.GPUToGPU = table(DeviceGPU, gpus, DeviceGPU, gpus)
	r.GPUToNIC = table(DeviceGPU, gpus, DeviceNIC, nics)
	r.NICToGPU = table(DeviceNIC, nics, DeviceGPU, gpus)
	if len(r.wiring.exits[Device{Kind: DeviceNVSwitch}]) > 0 {
		r.GPUToSwitch = slices.Concat(table(DeviceGPU, gpus, DeviceNVSwitch, 1)...)
		r.SwitchToGPU = table(DeviceNVSwitch, 1, DeviceGPU, gpus)[0]
	}
	for g, toCPUs := range table(DeviceGPU, gpus, DeviceCPU, len(r.Machine.CPUs)) {
		own := r.Machine.GPUs[g].CPU
		for c, path := range toCPUs {
			if len(path.Links) > 0 && len(path.Links) < len(toCPUs[own].Links) {
				own = c
			}
		}
		r.cpus, r.GPUToCPU = append(r.cpus, Device{DeviceCPU, own}), append(r.GPUToCPU, toCPUs[own])
	}
}

// joinPaths returns one path followed by another.
func (r *router) joinPaths(first, second Path) Path {
	joined := Path{
		Type:      max(first.Type, second.Type),
		Bandwidth: min(first.Bandwidth, second.Bandwidth),
		Links:     slices.Concat(first.Links, second.Links),
		Relay:     -1,
	}
	if r.rules.hasP2C && joined.Type == parse.PathPHB && min(first.Type, second.Type) == parse.PathC2C {
		joined.Type = parse.PathP2C
	}
	return joined
}

// throughMemory returns the route that stages the data in the memory of a GPU's CPU.
func (r *router) throughMemory(from, to Device, gpu int) Path {
	return r.joinPaths(r.direct(from, r.cpus[gpu]), r.direct(r.cpus[gpu], to))
}

// level reads a variable that names the farthest path type to allow, or gives its old number.
func (p *Paths) level(name string) (parse.PathType, bool) {
	value := p.env[name].Value
	if level, ok := parsed.PathTypeNamed(value); ok && level.String() == value && level <= parse.PathSYS {
		return level, true
	}
	numbered := []parse.PathType{parse.PathLOC, parse.PathPIX, parse.PathPXB, parse.PathPHB, parse.PathSYS}
	number, err := strconv.ParseUint(value, 0, 31)
	return numbered[min(int(number), len(numbered)-1)], err == nil
}

func (r *router) p2pLevel() parse.PathType {
	if r.env.Int("NCCL_P2P_DISABLE", 0) == 1 {
		return parse.PathLOC
	}
	if level, ok := r.level("NCCL_P2P_LEVEL"); ok {
		return level
	}
	cpu := r.Machine.CPUs[0]
	if r.rules.p2pAcrossAMD && !cpu.IsIntel() && !cpu.IsZhaoxin() && cpu.Arch != "arm64" ||
		cpu.IsAMD() && len(r.Machine.GPUs) <= 2 {
		return parse.PathSYS
	}
	return parse.PathPXB
}

// settleGPUPairs decides between P2P, shared memory and the network for each pair of GPUs.
func (r *router) settleGPUPairs() {
	gpus := r.Machine.GPUs
	if len(gpus) == 0 {
		return
	}
	level, noSHM := r.p2pLevel(), r.env.Int("NCCL_SHM_DISABLE", 0) == 1
	network := r.networkBandwidths()
	for a := range gpus {
		for b := range gpus {
			path := &r.GPUToGPU[a][b]
			if path.P2P = a == b || path.Type <= level && !gpus[a].NoP2P && !gpus[b].NoP2P; !path.P2P {
				*path = r.throughMemory(Device{DeviceGPU, a}, Device{DeviceGPU, b}, b)
			}
			networkWins := min(network[a], network[b]) > path.Bandwidth
			if path.P2P {
				path.OverNetwork = networkWins && path.Relay < 0
			} else {
				path.OverNetwork = networkWins || noSHM || path.Type == parse.PathDIS
			}
			if path.OverNetwork && r.rules.marksNetwork {
				path.Type, path.P2P = parse.PathNET, false
			}
		}
	}
}

// networkBandwidths returns, for each GPU, what NCCL expects of the network as a way to another GPU of the same host.
func (r *router) networkBandwidths() []float64 {
	widest := make([]float64, len(r.GPUToNIC))
	if !r.rules.prefersNetwork || r.env.Int("NCCL_NET_DISABLE_INTRA", 0) == 1 {
		return widest
	}
	for g, paths := range r.GPUToNIC {
		for _, path := range paths {
			if path.Type <= parse.PathPXB {
				widest[g] = max(widest[g], path.Bandwidth)
			}
		}
	}
	return widest
}

// markP2C gives their own type to the paths that run over C2C to a CPU and on to one of its NICs.
func (r *router) markP2C() {
	for g, toCPU := range r.GPUToCPU {
		nics := r.nicOrder
		if r.rules.p2cOnlyNearest {
			nics = r.NearestNICs(g)
		}
		for _, n := range nics {
			if r.joinPaths(toCPU, r.direct(Device{DeviceNIC, n}, r.cpus[g])).Type == parse.PathP2C {
				r.GPUToNIC[g][n].Type = min(r.GPUToNIC[g][n].Type, parse.PathP2C)
				r.NICToGPU[n][g].Type = min(r.NICToGPU[n][g].Type, parse.PathP2C)
			}
		}
	}
}

// settleNICs decides on PXN and GDR. Each decision sees those before it, so the order is NCCL's.
func (r *router) settleNICs() {
	pxn := r.rules.relay != relayNever && r.env.Int("NCCL_PXN_DISABLE", 0) != 1
	for _, n := range r.nicOrder {
		for _, g := range r.gpuOrder {
			out := &r.GPUToNIC[g][n]
			if pxn && len(r.Machine.GPUs[g].NVLinks) > 0 {
				if relay := r.relayFor(g, n); relay >= 0 {
					*out = r.joinPaths(r.GPUToGPU[g][relay], r.GPUToNIC[relay][n])
					out.Type, out.Relay = parse.PathPXN, relay
				}
			}
			far := out.Type == parse.PathDIS || r.rules.keepsFarPaths && out.Type >= parse.PathPHB
			if gpu, nic := (Device{DeviceGPU, g}), (Device{DeviceNIC, n}); !far && !r.receivesDirectly(g, n) {
				*out, r.NICToGPU[n][g] = r.throughMemory(gpu, nic, g), r.throughMemory(nic, gpu, g)
			}
		}
	}
	for _, n := range r.nicOrder {
		for _, g := range r.gpuOrder {
			r.NICToGPU[n][g].GDR, r.GPUToNIC[g][n].GDR = r.receivesDirectly(g, n), r.sendsDirectly(g, n)
		}
	}
}

// relayFor returns the GPU through which g should send to NIC n, or -1.
func (r *router) relayFor(g, n int) int {
	if r.rules.relay == relayThroughOwner {
		if owner := r.LocalGPU(n); owner >= 0 && r.worthRelaying(g, owner, n) {
			return owner
		}
		return -1
	}
	relay := -1
	for _, peer := range r.gpuOrder {
		if r.worthRelaying(g, peer, n) {
			if relay = peer; slices.Contains(r.LocalNICs(peer), n) {
				break
			}
		}
	}
	return relay
}

func (r *router) worthRelaying(g, peer, n int) bool {
	own, theirs, reach := r.GPUToNIC[g][n], r.GPUToNIC[peer][n], parse.PathPXB
	if r.env.Int("NCCL_PXN_C2C", r.rules.relayOverC2C) != 0 {
		reach = parse.PathP2C
	}
	host := func(gpu int) int { return r.Machine.CPUs[r.Machine.GPUs[gpu].CPU].Host }
	able := peer != g && host(peer) == host(g) && theirs.Type <= reach && r.GPUToGPU[peer][g].Type <= parse.PathNVL &&
		(!r.rules.relayNeedsGDR || r.sendsDirectly(peer, n))
	return able && (own.Type > parse.PathPXN || r.rules.relay != relayIfFar && theirs.Bandwidth > own.Bandwidth)
}

// receivesDirectly reports whether NIC n may write into the memory of GPU g.
func (r *router) receivesDirectly(g, n int) bool {
	if !r.Machine.GPUs[g].GDR || !r.Machine.NICs[n].GDR {
		return false
	}
	if path := r.GPUToNIC[g][n]; path.Type == parse.PathPXN {
		g = path.Relay
	}
	distance, level := r.GPUToNIC[g][n].Type, parse.PathPXB
	if r.rules.gdrOverC2C >= 0 && r.env.Int("NCCL_NET_GDR_C2C", r.rules.gdrOverC2C) != 0 {
		switch {
		case r.rules.p2cOnlyNearest:
			level = parse.PathP2C
		case distance == parse.PathP2C,
			!r.rules.hasP2C && distance == parse.PathPHB && r.GPUToCPU[g].Type == parse.PathC2C:
			distance = parse.PathC2C
		}
	}
	if chosen, ok := r.level("NCCL_NET_GDR_LEVEL"); ok {
		level = chosen
	}
	return distance <= level
}

// sendsDirectly reports whether NIC n may also read from GPU g. On older GPUs, reads
// suffer from other PCIe traffic, so NCCL wants the node's own traffic on NVLink.
func (r *router) sendsDirectly(g, n int) bool {
	setting, gpu := r.env.Int("NCCL_NET_GDR_READ", -1), r.Machine.GPUs[g]
	if setting == 0 || !r.receivesDirectly(g, n) {
		return false
	}
	return setting > 0 || r.rules.ampereReads && gpu.SM >= 80 || len(r.Machine.GPUs) == 1 ||
		slices.ContainsFunc(r.GPUToGPU[g], func(path Path) bool { return path.Type == parse.PathNVL })
}

// nearestBy returns those of the candidates whose paths are widest and, of those, of the nearest type.
func nearestBy(paths []Path, candidates []int) []int {
	var best []int
	for _, i := range candidates {
		if paths[i].Type == parse.PathDIS {
			continue
		}
		order := 1
		if len(best) > 0 {
			order = cmp.Or(cmp.Compare(paths[i].Bandwidth, paths[best[0]].Bandwidth),
				cmp.Compare(paths[best[0]].Type, paths[i].Type))
		}
		if order > 0 {
			best = best[:0]
		}
		if order >= 0 {
			best = append(best, i)
		}
	}
	return best
}
