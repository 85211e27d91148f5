package predict

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// mostDomainGPUs bounds the GPUs that one search takes in.
const mostDomainGPUs = 256

// node is what NCCL calls a node: the GPUs that reach each other without the
// network. That is a host as a rule, part of one where NCCL prefers the network
// to a slow link, and several under multi-node NVLink.
type node struct {
	paths     *routing.Paths
	offsets   []int // for each GPU of the paths' machine, its rank less the first of its unit; rising
	nics      []int // for each NIC of that machine, its index in its own host
	networked bool
	graphs    graphSet
}

// hostUnit is the smallest run of hosts that holds whole nodes.
type hostUnit struct {
	ranks int
	nodes []*node
}

// unitRun is a run of like units. A job is a few of them, however many hosts it has.
type unitRun struct {
	*hostUnit
	count                int
	firstRank, firstNode int
}

// hostKind is a machine with what its hosts logged. Hosts of one kind are planned once.
type hostKind struct {
	id       int
	paths    *routing.Paths
	searches []parse.SearchResult
}

// divideIntoNodes sorts the hosts into nodes, and searches each kind of node.
func (p *Plan) divideIntoNodes() error {
	kinds, err := p.hostKinds()
	if err != nil {
		return err
	}
	groups, perUnit := p.Cluster.Groups, p.hostsPerUnit(kinds[0].paths)
	units, ranks := map[string]*hostUnit{}, 0
	for host := 0; host < p.Nodes(); {
		g := p.groupOf(host)
		members, key := make([]*hostKind, min(perUnit, p.Nodes()-host)), ""
		for i := range members {
			members[i] = kinds[p.groupOf(host+i)]
			key += fmt.Sprint(members[i].id, " ")
		}
		if units[key] == nil {
			if units[key], err = p.newUnit(members); err != nil {
				return err
			}
		}
		b := unitRun{
			hostUnit: units[key], count: max(1, (p.firstHosts[g]+groups[g].Count-host)/perUnit), firstRank: ranks,
			firstNode: p.nodes,
		}
		p.unitRuns = append(p.unitRuns, b)
		host, ranks, p.nodes = host+b.count*len(members), ranks+b.count*b.ranks, p.nodes+b.count*len(b.nodes)
	}
	for g := range groups {
		n, _, _ := p.nodeOf(min(p.firstRanks[g], p.Ranks()-1))
		p.Groups = append(p.Groups, GroupPlan{
			Paths: kinds[g].paths,
			Ring:  n.graphs[ringGraph], Tree: n.graphs[treeGraph], NVLS: n.graphs[nvlsGraph], CollNet: n.graphs[chainGraph],
		})
	}
	return nil
}

// hostKinds returns the kind of each group.
func (p *Plan) hostKinds() ([]*hostKind, error) {
	paths, byKey := map[*hardware.Machine]*routing.Paths{}, map[string]*hostKind{}
	kinds := make([]*hostKind, len(p.Cluster.Groups))
	for g, group := range p.Cluster.Groups {
		if paths[group.Machine] == nil {
			if err := p.checkSelection(group.Machine); err != nil {
				return nil, err
			}
			paths[group.Machine] = p.pathsOf(p.asUsed(group.Machine))
		}
		searches := slices.Clone(group.Searches)
		for i := range searches {
			searches[i].Line = parse.Line{}
		}
		key := fmt.Sprintf("%p %v", group.Machine, searches)
		if byKey[key] == nil {
			byKey[key] = &hostKind{id: len(byKey), paths: paths[group.Machine], searches: group.Searches}
		}
		kinds[g] = byKey[key]
	}
	return kinds, nil
}

func (p *Plan) usesVerbs() bool {
	return slices.Contains([]hardware.Network{"", hardware.InfiniBand, hardware.RoCE, hardware.OmniPath},
		p.Cluster.Network)
}

func (p *Plan) checkSelection(m *hardware.Machine) error {
	anySelected := slices.ContainsFunc(m.NICs, func(nic hardware.NIC) bool { return routing.NICSelected(nic, p.env) })
	if p.Nodes() == 1 || !p.usesVerbs() || len(m.NICs) == 0 || anySelected {
		return nil
	}
	names := make([]string, len(m.NICs))
	for i, nic := range m.NICs {
		names[i] = nic.Name
	}
	return fmt.Errorf("NCCL_IB_HCA=%s matches none of the NICs (%s), so NCCL would fall back to sockets",
		p.env["NCCL_IB_HCA"].Value, strings.Join(names, ", "))
}

func (p *Plan) pathsOf(m *hardware.Machine) *routing.Paths {
	return routing.NewPaths(m, p.version, p.env)
}

// asUsed returns the machine with what the cluster says of its network: sockets have no GDR,
// and SHARP needs a NIC for it.
func (p *Plan) asUsed(m *hardware.Machine) *hardware.Machine {
	sockets := p.Cluster.Network == hardware.Socket
	addSHARP := p.wantsCollNet() && !slices.ContainsFunc(m.NICs, func(nic hardware.NIC) bool { return nic.CollNet })
	if !sockets && !addSHARP {
		return m
	}
	used := *m
	used.NICs = slices.Clone(m.NICs)
	for i := range used.NICs {
		nic := &used.NICs[i]
		nic.GDR, nic.CollNet = nic.GDR && !sockets, nic.CollNet || addSHARP
	}
	return &used
}

// hostsPerUnit returns how many hosts multi-node NVLink makes one node of.
func (p *Plan) hostsPerUnit(host *routing.Paths) int {
	refused := slices.ContainsFunc(host.GPUToGPU[0], func(path routing.Path) bool { return !path.P2P })
	if host.GPUToSwitch == nil || refused || p.setting("NCCL_MNNVL_ENABLE", 2) == 0 {
		return 1
	}
	return max(1, p.Cluster.NVLinkDomain)
}

func (p *Plan) newUnit(hosts []*hostKind) (*hostUnit, error) {
	paths, nics := hosts[0].paths, routing.UpTo(len(hosts[0].paths.Machine.NICs))
	if len(hosts) > 1 {
		var whole *hardware.Machine
		if whole, nics = fuseDomain(hosts); len(whole.GPUs) > mostDomainGPUs {
			return nil,
				fmt.Errorf("an NVLink domain of %d GPUs is past the limit of %d", len(whole.GPUs), mostDomainGPUs)
		}
		paths = p.pathsOf(whole)
	}
	u := &hostUnit{ranks: len(paths.Machine.GPUs)}
	islands := islandsOf(paths)
	for _, gpus := range islands {
		n := &node{paths: paths, offsets: gpus, nics: nics, networked: len(gpus) < p.Ranks()}
		if dropsNICs := !n.networked && !p.rules.keepsNICs; len(islands) > 1 || dropsNICs && usesNetworkInside(paths) {
			n.paths = p.pathsOf(trimmed(paths.Machine, gpus, dropsNICs))
		}
		if n.networked &&
			!slices.ContainsFunc(routing.UpTo(len(gpus)), func(g int) bool { return len(n.paths.LocalNICs(g)) > 0 }) {
			return nil, noRoute(islands)
		}
		p.searchGraphs(n, hosts[0].searches)
		u.nodes, p.kinds = append(u.nodes, n), append(p.kinds, n)
	}
	if len(islands) > 1 {
		p.caveat(fmt.Sprintf("NCCL treats a host as %d nodes and joins them through the NICs: between them, P2P and shared memory are off or slower than the network.", len(islands)))
	}
	return u, nil
}

func noRoute(islands [][]int) error {
	if len(islands) > 1 {
		return fmt.Errorf("there is no route between GPUs %d and %d: P2P does not join them, shared memory is off, and the machine has no NIC", islands[0][0], islands[1][0])
	}
	return errors.New("there is no route between the nodes: the machine has no NIC")
}

func usesNetworkInside(paths *routing.Paths) bool {
	return slices.ContainsFunc(slices.Concat(paths.GPUToGPU...), func(path routing.Path) bool {
		return path.OverNetwork
	})
}

// islandsOf groups the GPUs that need no network to reach each other, in rank order.
func islandsOf(paths *routing.Paths) [][]int {
	order, _ := paths.Machine.ScanOrder()
	var islands [][]int
	for _, gpu := range order {
		home := slices.IndexFunc(islands, func(island []int) bool {
			return slices.ContainsFunc(island, func(peer int) bool { return !paths.GPUToGPU[gpu][peer].OverNetwork })
		})
		if home < 0 {
			home, islands = len(islands), append(islands, nil)
		}
		islands[home] = append(islands[home], gpu)
	}
	for _, island := range islands {
		slices.Sort(island)
	}
	slices.SortFunc(islands, func(a, b []int) int { return cmp.Compare(a[0], b[0]) })
	return islands
}

// trimmed returns the machine with only some of its GPUs.
func trimmed(m *hardware.Machine, gpus []int, dropNICs bool) *hardware.Machine {
	part := &hardware.Machine{CPUs: m.CPUs, Bridges: m.Bridges}
	if !dropNICs {
		part.NICs = m.NICs
	}
	for _, g := range gpus {
		gpu := m.GPUs[g]
		gpu.NVLinks = nil
		for _, bundle := range m.GPUs[g].NVLinks {
			if peer := slices.Index(gpus, bundle.Target); peer >= 0 {
				gpu.NVLinks = append(gpu.NVLinks, hardware.NVLink{Target: peer, Count: bundle.Count})
			} else if bundle.Target < 0 {
				gpu.NVLinks = append(gpu.NVLinks, bundle)
			}
		}
		part.GPUs = append(part.GPUs, gpu)
	}
	return part
}

// fuseDomain makes one machine of the hosts of an NVLink domain. It also returns each NIC's index in its own host.
func fuseDomain(hosts []*hostKind) (whole *hardware.Machine, nics []int) {
	const devicesPerHost = 1 << 16 // keeps each host's devices together in NCCL's order
	whole = &hardware.Machine{}
	for h, host := range hosts {
		m, cpus, bridges, gpus := host.paths.Machine, len(whole.CPUs), len(whole.Bridges), len(whole.GPUs)
		move := func(slot *hardware.Slot) {
			slot.CPU, slot.Order = slot.CPU+cpus, slot.Order+h*devicesPerHost
			if slot.Bridge >= 0 {
				slot.Bridge += bridges
			}
		}
		for _, cpu := range m.CPUs {
			cpu.Host = h
			whole.CPUs = append(whole.CPUs, cpu)
		}
		for _, bridge := range m.Bridges {
			move(&bridge.Slot)
			bridge.Peers = slices.Clone(bridge.Peers)
			for i := range bridge.Peers {
				bridge.Peers[i] += bridges
			}
			whole.Bridges = append(whole.Bridges, bridge)
		}
		for _, gpu := range m.GPUs {
			move(&gpu.Slot)
			gpu.NVLinks = slices.Clone(gpu.NVLinks)
			for i, bundle := range gpu.NVLinks {
				if bundle.Target >= 0 {
					gpu.NVLinks[i].Target += gpus
				}
			}
			whole.GPUs = append(whole.GPUs, gpu)
		}
		for n, nic := range m.NICs {
			move(&nic.Slot)
			whole.NICs, nics = append(whole.NICs, nic), append(nics, n)
		}
	}
	return whole, nics
}
