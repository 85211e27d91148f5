package rules

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// survey indexes a job once for all rules: by host for what is slow, and by launch for what failed.
type survey struct {
	listings
	job           *topo.Job
	nodes         []*node // one for each of the job's hosts
	byHost        map[*topo.Host]*node
	launches      []*launch
	launchSurveys []launchSurvey // each by itself, where there are several
	layouts       []*layout
	settings      map[string][]*setting
	affinities    *affinityCache
	// unnamedPorts is a port listing that names no host.
	unnamedPorts []parse.Port
	replayed     []Replayed
	// verdicts has one entry for each replayed benchmark.
	verdicts []Verdict
	// fleet compares the runs with each other. It is nil unless there are several.
	fleet *fleet.Analysis
	// outrun is true where a benchmark is far faster than its configuration allows, which puts in doubt a fault that only a variable shows.
	outrun bool
}

// node is what the inputs show of one host, over all its launches.
type node struct {
	Host *topo.Host
	extent
	// byLogs is the extent without the benchmarks, once its logs are read.
	byLogs *extent
	// FullyLogged is true where all its ranks of some communicator printed connections and the end of their set-up.
	FullyLogged bool
	model       *topo.GPUModel    // shared; the zero model where it is unknown
	layout      *layout           // nil without a topology
	ncclsView   *layout           // the fullest of its layouts that is a dump or a listing, or nil
	ports       []parse.Port      // from ibstat and its kin
	Network     topo.Fact[string] // NCCL's name for the one in use
	NetDevices  []parse.NetDevice
	envs        []topo.Env                     // of its processes
	Channels    topo.Fact[parse.ChannelCounts] // of its widest communicator

	// The connections that it printed, by route. Those of the network are split into direct, staged and sockets.
	Direct, Staged, Sockets, SHM, P2P, Pooled tally
	// Inside counts the network connections between two of its own ranks.
	Inside          tally
	StagedReceive   parse.Line
	P2PReads        bool // NCCL reads from peers only between A100-class GPUs on NVLink
	MultiNodeNVLink bool
	UsedNICs        nicSet          // indexes into listed
	messages        []*topo.Message // the first of each kind
	affinities      []affinityMessage
}

// extent is how far a host's communicators and benchmarks reach.
type extent struct {
	GPUs      int  // the most that one of them uses on it; 0 if unknown
	MultiNode bool // one of them spans hosts
}

// tally counts connections and keeps an example.
type tally struct {
	Count   int
	Example *topo.Connection // nil while count is 0
}

func (t tally) Line() parse.Line {
	if t.Example == nil {
		return parse.Line{}
	}
	return t.Example.Line()
}

// Network returns the name of the network of its example, if it has one.
func (t tally) Network() string {
	if t.Example == nil {
		return ""
	}
	return t.Example.Route.Network
}

func (t *tally) add(c *topo.Connection) {
	t.Count += max(1, c.ChannelCount())
	if t.Example == nil {
		t.Example = c
	}
}

func newSurvey(job *topo.Job) *survey {
	s := &survey{fleet: fleet.Of(job), job: job, byHost: make(map[*topo.Host]*node, len(job.Hosts)), affinities: new(affinityCache)}
	s.listings = newListings(job.Inputs)
	models := map[string]*topo.GPUModel{}
	for _, host := range job.Hosts {
		name := host.GPU.Or(job.Hints.GPU).Value
		if models[name] == nil {
			model, _ := topo.GPUModelNamed(name)
			models[name] = &model
		}
		n := &node{Host: host, model: models[name]}
		s.nodes, s.byHost[host] = append(s.nodes, n), n
	}
	var others sync.WaitGroup
	others.Go(s.readLaunches)
	others.Go(s.attachLayouts)
	s.attachPorts()
	s.readRuns()
	others.Wait()
	return s
}

// readRuns reads what the logs and the benchmarks show of the nodes.
func (s *survey) readRuns() {
	s.settings = indexSettings(s.job)
	parallel.Each(len(s.nodes), func(i int) {
		n := s.nodes[i]
		if n.byLogs != nil {
			return
		}
		for k, process := range n.Host.Processes {
			if k == 0 || process.Setup != n.Host.Processes[k-1].Setup {
				n.readSetup(process.Setup)
			}
		}
		n.readMessages()
	})
	if s.some(func(n *node) bool { return n.byLogs == nil }) {
		for _, comm := range s.job.Communicators {
			s.readCommunicator(comm)
		}
	}
	for _, n := range s.nodes {
		n.byLogs = new(n.extent)
	}
	for _, benchmark := range s.job.Benchmarks {
		s.readBenchmark(benchmark)
	}
}

func (s *survey) readReplays(replayed []Replayed) {
	s.replayed = replayed
	for _, r := range replayed {
		verdict := Judge(r)
		s.verdicts = append(s.verdicts, verdict)
		if row := verdict.Row; row >= 0 && row < len(r.Outcomes) && r.Outcomes[row].High > 0 {
			s.outrun = s.outrun || outruns(r.Benchmark.Table.Rows[row].OutOfPlace.BusBandwidth, r.Outcomes[row])
		}
	}
}

func (n *node) readSetup(setup *topo.Setup) {
	if n.Network = n.Network.Or(setup.Network); len(setup.NetDevices) > len(n.NetDevices) {
		n.NetDevices = setup.NetDevices
	}
	n.noteVariables(setup.Env)
}

// presence is a host's part in one communicator.
type presence struct {
	node *node
	// stretches are its ranks, which nearly always stand together.
	stretches [][]*topo.Rank
}

func (s *survey) presencesIn(comm *topo.Communicator) []presence {
	hosts := min(len(s.nodes), len(comm.Ranks), max(comm.Nodes.Value, 1))
	present, places := make([]presence, 0, hosts), make(map[*topo.Host]int, hosts)
	for ranks := comm.Ranks; len(ranks) > 0; {
		host, length := ranks[0].Process.Host, 1
		for length < len(ranks) && ranks[length].Process.Host == host {
			length++
		}
		at, known := places[host]
		if !known {
			at, places[host], present = len(present), len(present), append(present, presence{node: s.byHost[host]})
		}
		present[at].stretches, ranks = append(present[at].stretches, ranks[:length]), ranks[length:]
	}
	return present
}

func (s *survey) readCommunicator(comm *topo.Communicator) {
	present := s.presencesIn(comm)
	parallel.Each(len(present), func(i int) {
		n := present[i].node
		if n.byLogs != nil {
			return
		}
		ranks, connected := present[i].readConnections(comm)
		if comm.Size.Firm() && comm.Nodes.Firm() && comm.Nodes.Value > 0 {
			ranks = max(ranks, comm.Size.Value/comm.Nodes.Value)
		}
		if comm.ID != "" {
			n.GPUs = max(n.GPUs, ranks)
			n.FullyLogged = n.FullyLogged || comm.Size.Value > 1 && comm.Nodes.Firm() && connected == ranks
			n.MultiNode = n.MultiNode || len(present) > 1 || comm.Nodes.Value > 1 && len(comm.Ranks) < comm.Size.Value
		}
		if comm.Counts.Known() && comm.Size.Value != 1 && ranks >= n.GPUs && comm.Counts.Value.Coll > n.Channels.Value.Coll {
			n.Channels = comm.Counts
		}
	})
}

// readConnections returns how many ranks there are, and how many of them printed connections and the end of their set-up.
func (p presence) readConnections(comm *topo.Communicator) (ranks, connected int) {
	for _, stretch := range p.stretches {
		for _, rank := range stretch {
			if ranks++; len(rank.Connections) > 0 && rank.Completed.Seen() {
				connected++
			}
			for i := range rank.Connections {
				c := &rank.Connections[i]
				p.node.readConnection(c, c.Route.Transport == parse.NET && p.staysOn(comm, c))
			}
		}
	}
	return ranks, connected
}

// staysOn reports whether both ends of a connection are known to be on one host.
// The ranks that cannot be attributed may be of several communicators, so their numbers say nothing.
func (p presence) staysOn(comm *topo.Communicator, c *topo.Connection) bool {
	peer := int(c.To)
	if c.Direction == topo.Receive {
		peer = int(c.From)
	}
	if p.node.Host.Name == "" || comm.ID == "" || peer < 0 {
		return false
	}
	at := sort.Search(len(p.stretches), func(i int) bool { return p.stretches[i][len(p.stretches[i])-1].Number >= peer })
	if at == len(p.stretches) || peer < p.stretches[at][0].Number {
		return false
	}
	_, found := slices.BinarySearchFunc(p.stretches[at], peer, func(rank *topo.Rank, number int) int { return cmp.Compare(rank.Number, number) })
	return found
}

func (n *node) readConnection(c *topo.Connection, inside bool) {
	route := c.Route
	if route.Shared {
		n.Pooled.add(c)
	}
	switch {
	case route.Transport == parse.P2P:
		n.P2P.add(c)
		n.MultiNodeNVLink = n.MultiNodeNVLink || route.Mode == "MNNVL"
		n.P2PReads = n.P2PReads || route.Reads()
	case route.Transport == parse.SHM:
		n.SHM.add(c)
	case route.Transport == parse.NET && inside:
		n.Inside.add(c)
	case route.Transport == parse.NET:
		n.readNetConnection(c)
	case route.GDR:
		n.Direct.add(c)
	}
}

func (n *node) readNetConnection(c *topo.Connection) {
	n.MultiNode = true
	switch {
	case c.Route.Network == "Socket":
		n.Sockets.add(c)
		return
	case c.Route.GDR:
		n.Direct.add(c)
	case strings.Contains(c.Route.Network, "Socket") || n.onTCPProvider():
		// A TCP plugin never has GPUDirect RDMA, so its lack is no finding.
		return
	default:
		n.Staged.add(c)
		if c.Direction == topo.Receive && n.StagedReceive.Text == "" {
			n.StagedReceive = c.Line()
		}
	}
	if c.Route.Device >= 0 {
		n.UsedNICs |= 1 << c.Route.Device
	}
}

// nicSet is a set of the first 64 device indexes.
type nicSet uint64

func (s nicSet) Has(index int) bool { return index >= 0 && s&(1<<index) != 0 }

func (s nicSet) Count() int { return bits.OnesCount64(uint64(s)) }

func (s *survey) readBenchmark(benchmark *topo.Benchmark) {
	if benchmark.Table.Copies > 1 {
		return
	}
	for _, host := range benchmark.Hosts {
		if n := s.byHost[host]; n != nil {
			n.GPUs = max(n.GPUs, len(benchmark.Table.Devices)/len(benchmark.Hosts))
			n.MultiNode = n.MultiNode || len(benchmark.Hosts) > 1
		}
	}
}

// where returns the nodes that pass a test, in the job's order.
func (s *survey) where(test func(*node) bool) []*node { return filter(s.nodes, test) }

// whereShown returns the nodes for which find has a line, with the first of those lines.
func (s *survey) whereShown(find func(*node) parse.Line) (nodes []*node, first parse.Line) {
	nodes = s.where(func(n *node) bool {
		line := find(n)
		first = cmp.Or(first, line)
		return line.Seen()
	})
	return nodes, first
}

func (s *survey) some(test func(*node) bool) bool { return slices.ContainsFunc(s.nodes, test) }

// judged reports whether any benchmark has this standing.
func (s *survey) judged(standing Standing) bool {
	return slices.ContainsFunc(s.verdicts, func(v Verdict) bool { return v.Standing == standing })
}

// measuresUp reports whether there are benchmarks, and none falls short.
func (s *survey) measuresUp() bool {
	return s.judged(Normal) && !s.judged(Slow) && !s.judged(SlightlyLow)
}

// hardwareOnly reports whether the inputs describe machines and no job.
func (s *survey) hardwareOnly() bool {
	return len(s.job.Benchmarks) == 0 && !s.some(func(n *node) bool { return len(n.Host.Processes) > 0 })
}

// usesNetwork reports whether the network may matter: the job spans hosts, or there is no job to say otherwise.
func (s *survey) usesNetwork() bool {
	spans := func(b *topo.Benchmark) bool { return b.Cluster != nil && b.Cluster.Nodes() > 1 }
	return s.hardwareOnly() || s.some(func(n *node) bool { return n.MultiNode }) || slices.ContainsFunc(s.job.Benchmarks, spans)
}

func (n *node) PrintedConnections() bool {
	return n.Direct.Count+n.Staged.Count+n.Sockets.Count+n.SHM.Count+n.P2P.Count+n.Inside.Count > 0
}

// onBoard reports whether its GPUs are modules on an NVLink or xGMI baseboard, as opposed to PCIe cards.
func (n *node) onBoard() bool { return n.model.Board != "" && n.model.NVLinks > 0 }

// nvlinked reports whether anything shows that all its GPUs are joined by NVLink.
func (n *node) nvlinked() bool {
	if n.layout != nil && len(n.layout.links) > 1 {
		return n.layout.allLinked()
	}
	return n.onBoard() || n.has(message.Multicast) || n.P2PReads && n.SHM.Count == 0
}

// consumer reports whether its GPUs are of the kind that has neither peer access nor GPUDirect RDMA.
func (n *node) consumer() bool {
	return n.model.NoP2P || strings.Contains(n.Host.GPU.Value, "GeForce") || n.has(message.P2PRefused)
}

func (n *node) runsRCCL() bool {
	return n.model.GFX != "" || slices.ContainsFunc(n.Host.Processes, func(p *topo.Process) bool { return p.RCCL })
}

func (n *node) bootstrap() parse.NetDevice {
	for _, process := range n.Host.Processes {
		if process.Bootstrap.Known() {
			device := process.Bootstrap.Value
			device.Line = cmp.Or(device.Line, process.Bootstrap.Line)
			return device
		}
	}
	return parse.NetDevice{}
}

func hostsOfNodes(nodes []*node) []*topo.Host {
	hosts := make([]*topo.Host, len(nodes))
	for i, n := range nodes {
		hosts[i] = n.Host
	}
	return hosts
}

func nodeNames(nodes []*node) []string { return hostNames(hostsOfNodes(nodes)) }

// nodeList writes nodes as ranges, or as a count where they are all of them and their names make no short range.
func (s *survey) nodeList(nodes []*node) string {
	const longList = 40
	list := hostList(hostsOfNodes(nodes))
	if len(nodes) > 1 && len(nodes) == len(s.nodes) && len(list) > longList {
		return fmt.Sprintf("all %d hosts", len(nodes))
	}
	return list
}
