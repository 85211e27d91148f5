package model

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unique"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// nodeKind is a machine as configured, shared by all nodes that are alike.
type nodeKind struct {
	machine   *hardware.Machine
	installed []hardware.NIC
	offered   []hardware.NIC
	searches  []parse.SearchResult
	nodes     int
	lacksGDR  bool // its log shows no GDR
}

// settleGroups gives every node a machine, and folds like neighbours.
func (r *resolver) settleGroups() error {
	c := r.cluster
	c.Basis.Intra, c.Basis.Layout, c.Basis.GDR = facts.Logged, facts.Logged, facts.Logged
	c.Basis.Network, c.Basis.NICs, c.Basis.NICSpeed = facts.Logged, facts.Logged, facts.Logged
	nodes, sameShape := r.shapedNodes()
	routes, shown := make([]loggedRoutes, len(nodes)), make([]machineKey, len(nodes))
	parallel.Each(len(nodes), func(i int) {
		routes[i] = loggedRoutesOf(nodes[i])
		shown[i] = r.machineKeyOf(nodes[i], &routes[i])
	})
	r.settleFabric(routes)

	// A node without a log is taken to be like most of those with one.
	logged := slices.ContainsFunc(nodes, func(n shownNode) bool { return len(n.processes) > 0 })
	kinds := make([]*nodeKind, len(nodes))
	cache := kindCache{byKey: map[machineKey]*nodeKind{}, byContent: map[string]*nodeKind{}}
	var usual *nodeKind
	for _, withLog := range []bool{true, false} {
		for i, n := range nodes {
			if (len(n.processes) > 0) != withLog {
				continue
			}
			if logged && !withLog && len(n.seats) == len(usual.machine.GPUs) {
				kinds[i] = usual
				continue
			}
			kind, err := cache.kindOf(r, n, routes[i], shown[i])
			if err != nil {
				return err
			}
			kinds[i] = kind
			if kind.nodes++; usual == nil || kind.nodes > usual.nodes || kind.nodes == usual.nodes && usual.lacksGDR {
				usual = kind
			}
		}
	}
	unseen := r.nodeCount.Value
	for i := 0; sameShape && i < len(nodes); i++ {
		r.appendNodes(kinds[i], 1, nodes[i].host)
		unseen--
	}
	if unseen > 0 {
		r.appendNodes(usual, unseen, nil)
		if len(cache.byContent) > 1 && !sameShape {
			r.assume("The logged nodes differ. All are taken to be of the most common kind or, in a tie, of the one with GPUDirect RDMA.")
		}
		if logged && sameShape {
			r.assume("The log shows %d of %d nodes. The others are taken to be like them.", len(nodes),
				r.nodeCount.Value)
		}
	}
	return nil
}

// shapedNodes returns the nodes seen, at least one, each with its full number of
// seats. It reports whether they are nodes of this run rather than models for them.
func (r *resolver) shapedNodes() (nodes []shownNode, sameShape bool) {
	if seen, _ := seatsOf(r.nodes); seen == r.ranks.Value && len(r.nodes) == r.nodeCount.Value {
		return r.nodes, true
	}
	perNode := r.ranks.Value / r.nodeCount.Value
	nodes = slices.Clone(r.nodes)
	if len(nodes) == 0 {
		nodes = []shownNode{{}}
	}
	for i, n := range nodes {
		if len(n.seats) < perNode {
			nodes[i].seats = unknownSeats(perNode)
		}
		nodes[i].seats = nodes[i].seats[:perNode]
	}
	return nodes, len(r.nodes) > 0 && len(nodes) <= r.nodeCount.Value &&
		(!r.whatIf || r.nodeCount.Origin != facts.Given)
}

func (r *resolver) appendNodes(kind *nodeKind, count int, host *Host) {
	groups := r.cluster.Groups
	if last := len(groups) - 1; last < 0 || groups[last].Machine != kind.machine || (host == nil) != (groups[last].Hosts == nil) {
		groups = append(groups, hardware.NodeGroup{Machine: kind.machine, Searches: kind.searches, InstalledNICs: kind.installed, OfferedNICs: kind.offered})
	}
	group := &groups[len(groups)-1]
	if group.Count += count; host != nil {
		group.Hosts = append(group.Hosts, host.Name)
	}
	r.cluster.Groups = groups
}

// kindCache builds a machine once for all nodes that give the same evidence, and shares those that come out alike.
type kindCache struct {
	byKey     map[machineKey]*nodeKind
	byContent map[string]*nodeKind
}

func (c kindCache) kindOf(r *resolver, n shownNode, u loggedRoutes, shown machineKey) (*nodeKind, error) {
	if kind := c.byKey[shown]; kind != nil {
		return kind, nil
	}
	kind, err := r.buildKind(n, u, r.topologyOf(n), r.job.inventory.activePorts(n.host))
	if err != nil {
		return nil, err
	}
	content := contentKey(kind.machine)
	c.byContent[content] = cmp.Or(c.byContent[content], kind)
	c.byKey[shown] = c.byContent[content]
	return c.byKey[shown], nil
}

// machineKey is equal for nodes from which the same machine follows.
type machineKey struct {
	logged unique.Handle[string]
	// own is the host's dump or matrix. The topologies of no known host are the same for all.
	own      *Topology
	nameless bool
}

func (r *resolver) machineKeyOf(n shownNode, u *loggedRoutes) machineKey {
	key := make([]byte, 0, 512)
	add := func(text string, number int) {
		key = binary.AppendVarint(append(append(key, text...), 0), int64(number))
	}
	for i := range u.listed {
		key = append(key, u.listed[i].Name...)
		add(u.listed[i].LinkLayer, int(u.listed[i].Gbps))
	}
	for _, port := range r.job.inventory.activePorts(n.host) {
		add(port.Device, int(port.Gbps))
	}
	for _, s := range n.seats {
		add("gpu", s.Device)
		add("bus", int(s.BusID))
	}
	for _, device := range u.used {
		gpu, _ := u.receiverOf(device)
		add("nic", device)
		add("at", gpu)
	}
	add(string(u.network.Value), u.found)
	for _, flag := range []bool{u.complete, u.sent, u.received, u.gdr, u.p2p, u.shm, u.p2pRead} {
		key = strconv.AppendBool(key, flag)
	}
	shown := machineKey{nameless: n.host == nil && len(n.processes) == 0}
	listings := [2]*parsed.SystemListing{fullestListing(n.processes)}
	if n.host != nil && n.host.Topology != nil {
		if listings[1] = n.host.Topology.Listing; listings[1] == nil {
			shown.own = n.host.Topology
		}
	}
	for _, listing := range listings {
		for i := 0; listing != nil && i < len(listing.Nodes); i++ {
			line := &listing.Nodes[i]
			add(line.Link, int(math.Float64bits(line.Bandwidth)))
			add(line.Kind, int(line.ID))
			// A GPU's detail is its rank, of which only the order counts.
			if rank, isGPU := line.Rank(); isGPU {
				add("rank", rank-firstListedRank(listing))
				add("", line.Parent)
			} else {
				add(line.Detail, line.Parent)
			}
		}
		add("end", 0)
	}
	shown.logged = unique.Make(string(key))
	return shown
}

func firstListedRank(listing *parsed.SystemListing) int {
	for i := range listing.Nodes {
		if rank, isGPU := listing.Nodes[i].Rank(); isGPU {
			return rank
		}
	}
	return 0
}

// contentKey is equal for machines that differ only in their NICs' serial numbers.
func contentKey(m *hardware.Machine) string {
	nics := slices.Clone(m.NICs)
	for i, nic := range m.NICs {
		nics[i].GUID = uint64(slices.IndexFunc(m.NICs, func(other hardware.NIC) bool { return other.GUID == nic.GUID }))
	}
	return fmt.Sprint(m.CPUs, m.Bridges, m.GPUs, nics)
}

func (r *resolver) buildKind(n shownNode, u loggedRoutes, topology *Topology, ports []parsed.Port) (*nodeKind, error) {
	var whole *hardware.Machine
	if topology != nil {
		var err error
		if whole, err = r.describedMachine(topology); err != nil {
			return nil, err
		}
	}
	if whole == nil || len(whole.GPUs) < len(n.seats) {
		topology, whole = nil, r.catalogueMachine(n, u)
	}
	exact := topology != nil && topology.Matrix == nil
	if topology != nil && !exact {
		r.cluster.Basis.Layout = min(r.cluster.Basis.Layout, facts.Derived)
	}
	nicChoice := nicResolver{
		resolver: r, machine: whole, loggedRoutes: u, ports: ports,
		exact: exact && (len(whole.NICs) > 0 || r.nodeCount.Value == 1),
	}
	// A dump made under sockets lists their interfaces, and not the fabric that the job missed.
	missedFabric := r.cluster.Network == hardware.Socket && r.cluster.InstalledNetwork != hardware.Socket
	listsInterfaces := exact && len(whole.NICs) > 0 && !slices.ContainsFunc(whole.NICs, func(nic hardware.NIC) bool {
		return nic.GDR
	})
	if missedFabric && listsInterfaces {
		nicChoice.interfaces, nicChoice.exact, whole.NICs = whole.NICs, false, nil
	}
	installed := nicChoice.installed()
	m := hardware.WithGPUs(whole, seatedGPUs(whole, n.seats, exact))
	r.settleP2P(m, u)
	nicChoice.machine = m
	m.NICs = nicChoice.inUse(installed)
	nicChoice.loggedRoutes.complete = false
	return &nodeKind{
		machine: m, installed: installed, offered: nicChoice.inUse(installed),
		lacksGDR: !r.settleGDR(m, u), searches: r.searchesOf(n, m, exact),
	}, nil
}

// searchesOf returns the graphs that a node logged, or those of a graph dump that fits it.
func (r *resolver) searchesOf(n shownNode, m *hardware.Machine, exact bool) []parse.SearchResult {
	if r.changed || r.whatIf && r.own == nil {
		return nil
	}
	var searches []parse.SearchResult
	for _, process := range n.processes {
		for _, rank := range process.Ranks {
			if rank.Communicator == r.own && len(rank.Searches) > len(searches) {
				searches = rank.Searches
			}
		}
	}
	if dumped := r.job.inventory.searches; searches == nil && exact && len(dumped) > 0 && len(dumped[0].Orders) > 0 {
		order := dumped[0].Orders[0]
		if len(order.GPUs) == len(m.GPUs) && (order.NICIn >= 0) == (r.nodeCount.Value > 1) {
			searches = dumped
		}
	}
	if !exact {
		// The orders number the NICs of the real machine, not those of ours.
		searches = slices.Clone(searches)
		for i := range searches {
			searches[i].Orders = nil
		}
	}
	return searches
}
