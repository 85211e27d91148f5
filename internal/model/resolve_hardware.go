package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// ofOtherGPUs reports whether a topology cannot be of a machine with the run's GPUs.
func (r *resolver) ofOtherGPUs(topology *Topology) bool {
	switch {
	case r.cluster.Basis.GPU != facts.Logged:
		return false
	case topology.Dump != nil:
		model := modelOfTopology(topology).Value
		return model.SM/10 != r.model.SM/10 || (model.GFX == "") != (r.model.GFX == "")
	case topology.Matrix != nil:
		return topology.Matrix.AMD != (r.model.GFX != "") ||
			hardware.MatrixLinks(hardware.MatrixCell(topology.Matrix, 0, 1)) > r.model.NVLinks
	default:
		return false
	}
}

// topologyOf returns the best description of a node that has enough GPUs: a dump, a GRAPH listing, or a matrix.
func (r *resolver) topologyOf(n shownNode) *Topology {
	if r.otherBoard {
		return nil
	}
	if n.host == nil && len(n.processes) == 0 && len(r.nodes) > 0 {
		n.host, n.processes = r.nodes[0].host, r.firstLoggedProcesses()
	}
	var candidates []*Topology
	if listing := fullestListing(n.processes); listing != nil {
		candidates = append(candidates, listingTopology(listing, n.host))
	}
	if n.host != nil && n.host.Topology != nil {
		candidates = append(candidates, n.host.Topology)
	}
	candidates = append(candidates, r.job.inventory.common...)
	if len(candidates) == 0 && len(r.job.Topologies) > 0 {
		candidates = append(candidates, r.job.Topologies[0])
	}
	candidates = slices.DeleteFunc(candidates, func(t *Topology) bool {
		if t.GPUs > 0 && r.ofOtherGPUs(t) {
			r.assume("The topology in %s is not of %s GPUs, and is not used.", t.Path, r.model.Name)
			return true
		}
		// With a topology file NCCL sees another tree than nvidia-smi does.
		return t.GPUs < max(1, len(n.seats)) || t.Matrix != nil && r.cluster.Env["NCCL_TOPO_FILE"].Known()
	})
	for _, isKind := range []func(*Topology) bool{
		func(t *Topology) bool { return t.Dump != nil },
		func(t *Topology) bool { return t.Listing != nil },
		func(t *Topology) bool { return t.Matrix != nil },
	} {
		ofKind := slices.DeleteFunc(slices.Clone(candidates), func(t *Topology) bool { return !isKind(t) })
		if i := slices.IndexFunc(ofKind, func(t *Topology) bool { return t.Host != nil && t.Host == n.host }); i >= 0 {
			return ofKind[i]
		}
		if topology, ok := nearest(r.line, ofKind, func(t *Topology) parse.Line { return t.Line }); ok {
			return topology
		}
	}
	return nil
}

// MachineOf returns the machine that a topology describes. NICs from a matrix have no speed.
func (j *Job) MachineOf(topology *Topology) (*hardware.Machine, error) {
	r := j.newResolver(topology.Line)
	r.nodes = []shownNode{{host: topology.Host}}
	if r.settleModel() != nil {
		r.model = modelOfTopology(topology).Value
	}
	r.settleSystem(topology.GPUs)
	return r.describedMachine(topology)
}

func (r *resolver) describedMachine(topology *Topology) (*hardware.Machine, error) {
	switch {
	case topology.Listing != nil:
		return routing.MachineFromListing(topology.Listing, r.model), nil
	case topology.Matrix != nil:
		return hardware.MachineFromMatrix(topology.Matrix, r.model, r.system), nil
	}
	m, err := hardware.MachineFromDump(topology.Dump)
	if err != nil {
		return m, fmt.Errorf("%s: %w", topology.Path, err)
	}
	for i := range m.GPUs {
		m.GPUs[i].Model = cmp.Or(m.GPUs[i].Model, r.model.Name)
	}
	return m, nil
}

// settleSystem picks the catalogue's kind of node. For a PCIe card it has no GPUs, as any number may be fitted.
func (r *resolver) settleSystem(perNode int) {
	if system, ok := hardware.SystemEntryNamed(r.hints.Machine.Value); ok {
		r.system = system
		return
	}
	board, ok := hardware.SystemEntryNamed(r.model.Board)
	if !ok {
		r.system = hardware.SystemEntry{
			System: hardware.System{
				Intra: hardware.IntraPCIe, Network: hardware.InfiniBand, NICs: 1, NICGbps: 100,
			}, CPU: "intel",
		}
		return
	}
	shown := loggedRoutesOf(shownNode{processes: r.firstLoggedProcesses()})
	network := prefer(r, shown.network, r.hints.Network).Value
	intra, nics := r.hints.Intra.Value, cmp.Or(r.hints.NICs.Value, len(shown.used))
	preferences := []func(hardware.SystemEntry) bool{
		func(s hardware.SystemEntry) bool { return s.GPUs >= perNode },
		func(s hardware.SystemEntry) bool { return s.Intra == intra },
		// The clouds' and HPE's own fabrics each come with their own kind of node.
		func(s hardware.SystemEntry) bool {
			return s.Network == network &&
				slices.Contains([]hardware.Network{hardware.EFA, hardware.TCPX, hardware.Slingshot}, network)
		},
		func(s hardware.SystemEntry) bool { return s.GPUs == perNode && r.spansSockets() },
		func(s hardware.SystemEntry) bool { return s.Network == network && s.Adapter != "" && s.NICs == nics },
		func(s hardware.SystemEntry) bool { return s.GPU == r.model.Name },
	}
	candidates := slices.DeleteFunc(slices.Clone(hardware.Catalogue().Systems), func(s hardware.SystemEntry) bool {
		model, _ := hardware.GPUModelNamed(s.GPU)
		return model.Board != board.Name
	})
	for i, preference := range preferences {
		// The last preference only tells apart the instances of one cloud.
		if slices.ContainsFunc(candidates, preference) && (i < len(preferences)-1 || candidates[0].Name != board.Name) {
			candidates = slices.DeleteFunc(candidates, func(s hardware.SystemEntry) bool { return !preference(s) })
		}
	}
	r.system = candidates[0]
}

// spansSockets reports whether a node's first GPUs lie on both sockets, as they would not in a larger machine.
func (r *resolver) spansSockets() bool {
	if len(r.nodes) == 0 || len(r.nodes[0].seats) == 0 {
		return false
	}
	seats := r.nodes[0].seats
	last := seats[len(seats)-1]
	return seats[0].BusID != 0 && seats[0].Bus() < hardware.SecondSocketBus && last.Bus() >= hardware.SecondSocketBus &&
		last.Device == len(seats)-1
}

// catalogueMachine builds a node that no input describes.
func (r *resolver) catalogueMachine(n shownNode, u loggedRoutes) *hardware.Machine {
	basis := &r.cluster.Basis
	basis.Layout = facts.Assumed
	intra := r.hints.Intra.Origin
	if r.system.GPUs >= len(n.seats) && r.hints.Intra.Value != hardware.IntraPCIe {
		// All of a board's GPUs leave no doubt about the board.
		onlyBoard := r.system.Intra != hardware.IntraNVSwitch && r.model.Board == r.system.Name && r.system.Mesh == nil
		intra = max(intra, r.hints.Machine.Origin, originIf(len(n.seats) == 1 || len(n.seats) > 4 || onlyBoard))
		if intra == facts.Unknown {
			r.assume("The GPUs are taken to be on a board like %s (%s); set --assume intra=.",
				r.system.Name, r.system.Intra)
		}
		basis.Intra = min(basis.Intra, max(intra, facts.Assumed))
		system := r.system
		if r.cluster.NVLinkDomain > 1 || r.hints.Intra.Value == hardware.IntraNVSwitch && r.model.GFX == "" {
			system.Intra, system.Mesh = hardware.IntraNVSwitch, nil
		}
		if nics := r.hints.NICs.Value; system.Switches == system.GPUs && 2*nics == system.GPUs {
			system.Switches = nics // boards with half the NICs give each pair of GPUs a switch
		}
		return system.Machine(r.model)
	}
	linked := r.hints.Intra.Value == hardware.IntraNVLink || r.hints.Intra.Value == hardware.IntraXGMI ||
		!r.hints.Intra.Known() && u.p2pRead
	intra = max(intra, originIf(len(n.seats) == 1 || r.model.NVLinks == 0 || u.p2pRead || u.shm && !u.p2p))
	if intra == facts.Unknown {
		r.assume("The cards are taken to have no NVLink bridges; set --assume intra=.")
	}
	basis.Intra = min(basis.Intra, max(intra, facts.Assumed))
	if len(n.seats) > 1 {
		r.assume("The PCIe layout is a guess; add the output of nvidia-smi topo -m.")
	}
	return hardware.PCIeServer(r.model, n.seats, linked && r.model.NVLinks > 0)
}

// seatedGPUs finds the GPUs of a machine that a node's ranks run on: by bus id, else by device number,
// else the first ones.
func seatedGPUs(m *hardware.Machine, seats []hardware.GPUSeat, realBuses bool) []int {
	matchers := []func(hardware.GPUSeat, hardware.GPU) bool{
		func(s hardware.GPUSeat, g hardware.GPU) bool { return realBuses && s.BusID == g.BusID },
		func(s hardware.GPUSeat, g hardware.GPU) bool { return s.Device == g.Device },
	}
	for _, matches := range matchers {
		var found []int
		for _, s := range seats {
			if i := slices.IndexFunc(m.GPUs, func(g hardware.GPU) bool { return matches(s, g) }); i >= 0 && !slices.Contains(found, i) {
				found = append(found, i)
			}
		}
		if len(found) == len(seats) {
			return found
		}
	}
	return routing.UpTo(len(seats))
}

// settleP2P makes the machine's GPUs reach each other as the log shows, or as the user says.
func (r *resolver) settleP2P(m *hardware.Machine, u loggedRoutes) {
	hinted := r.hints.P2P
	if intra := r.hints.Intra; intra.Known() && (intra.Value == hardware.IntraSHM || r.model.NoP2P) {
		hinted = hinted.Or(facts.FromUser(intra.Value != hardware.IntraSHM))
	}
	if r.job.inventory.noP2P {
		hinted = hinted.Or(facts.Derive(false))
	}
	p2p := prefer(r, facts.Fact[bool]{Value: u.p2p, Origin: originIf(u.p2p || u.shm)}, hinted)
	if !p2p.Known() {
		return
	}
	for i := range m.GPUs {
		m.GPUs[i].NoP2P = !p2p.Value
	}
	env := r.cluster.Env
	if r.whatIf && r.hints.P2P.Value {
		delete(env, "NCCL_P2P_DISABLE")
		delete(env, "NCCL_P2P_LEVEL")
	}
	usesP2P := func(p routing.Path) bool { return p.P2P && p.Type != parse.PathLOC }
	if u.p2p && !r.changed &&
		!slices.ContainsFunc(slices.Concat(routing.NewPaths(m, r.cluster.Version, env).GPUToGPU...), usesP2P) {
		// The log shows that these did not apply.
		delete(env, "NCCL_P2P_DISABLE")
		delete(env, "NCCL_P2P_LEVEL")
	}
	// NCCL's default reach depends on the CPU, which a guessed machine may have wrong.
	everywhere := u.p2p && !u.shm && u.complete == (r.nodeCount.Value > 1) ||
		r.hints.P2P.Value || r.model.NoP2P && !u.shm
	if p2p.Value && everywhere && m.Intra() == hardware.IntraPCIe && !env["NCCL_P2P_LEVEL"].Known() {
		env["NCCL_P2P_LEVEL"] = facts.Derive("SYS")
	}
}
