package model

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// Usage sums up what a job did on one host: how many GPUs it used, over which routes, and what NCCL said there.
type Usage struct {
	Host      *Host
	GPUs      int  // the most that one communicator or benchmark uses on it; 0 if unknown
	MultiNode bool // one of them spans hosts
	// FullyLogged is true where all its ranks of some communicator printed connections and the end of their set-up.
	FullyLogged bool
	Network     facts.Fact[string] // NCCL's name for the one in use
	NetDevices  []parsed.NetDevice
	UsedNICs    NICSet                          // indexes into NetDevices
	Channels    facts.Fact[parse.ChannelCounts] // of its widest communicator

	// The connections that it printed, by route. Those to other hosts are Direct (with GPUDirect RDMA), Staged (through
	// host memory) or over Sockets. Inside counts the network connections between two of its own ranks.
	Direct, Staged, Sockets, Inside, SHM, P2P, Pooled Tally

	StagedReceive   parse.Line
	P2PReads        bool // NCCL reads from peers only between A100-class GPUs on NVLink
	MultiNodeNVLink bool

	envs     []facts.Env        // of its processes
	messages []*summary.Message // the first of each entry
}

// usageIndex finds the usage of a host, as its processes and benchmarks point to it.
type usageIndex map[*Host]*Usage

// usages returns one for each of the job's hosts, over all its launches.
func (j *Job) usages() []*Usage {
	all := parallel.Map(j.Hosts, newUsage)
	index := make(usageIndex, len(all))
	for _, u := range all {
		index[u.Host.whole()] = u
	}
	for _, comm := range j.Communicators {
		index.readCommunicator(comm)
	}
	for _, benchmark := range j.Benchmarks {
		index.readBenchmark(benchmark)
	}
	return all
}

// only returns the job as one of its launches has it. Each of its hosts is a copy with that launch's processes.
func (j *Job) only(launch *Launch) *Job {
	part := *j
	part.Launches, part.Communicators, part.Benchmarks, part.Hosts = []*Launch{launch}, launch.Communicators, launch.Benchmarks, nil
	copies := map[*Host]*Host{}
	for _, process := range launch.Processes {
		host := copies[process.Host]
		if host == nil {
			host = new(*process.Host)
			host.Processes, host.Version = nil, process.Version.Or(host.Version)
			copies[process.Host], part.Hosts = host, append(part.Hosts, host)
		}
		host.Processes = append(host.Processes, process)
	}
	return &part
}

// whole returns the host of which this is a copy by Job.only, or else the host itself.
func (h *Host) whole() *Host {
	if len(h.Processes) > 0 {
		return h.Processes[0].Host
	}
	return h
}

func newUsage(host *Host) *Usage {
	u := &Usage{Host: host}
	// The processes of a host mostly have one set-up, and print the same messages in the same order.
	var before []summary.Message
	for k, process := range host.Processes {
		if k == 0 || process.Setup != host.Processes[k-1].Setup {
			u.readSetup(process.Setup)
		}
		for i := range process.Messages {
			m := &process.Messages[i]
			repeats := i < len(before) && before[i].Match == m.Match
			if m.Match != nil && !repeats && u.first(m.Match.Entry()) == nil {
				u.messages = append(u.messages, m)
			}
		}
		before = process.Messages
	}
	return u
}

func (u *Usage) readSetup(setup *Setup) {
	if u.Network = u.Network.Or(setup.Network); len(setup.NetDevices) > len(u.NetDevices) {
		u.NetDevices = setup.NetDevices
	}
	for name := range setup.Env {
		if _, known := u.Printed(name); !known {
			u.envs = append(u.envs, setup.Env)
			return
		}
	}
}

// Printed returns the first value that one of the host's processes printed for a variable.
func (u *Usage) Printed(name string) (facts.Fact[string], bool) {
	for _, env := range u.envs {
		if value, ok := env[name]; ok {
			return value, true
		}
	}
	return facts.Fact[string]{}, false
}

// first returns the host's first message of an entry, or nil.
func (u *Usage) first(entry *message.Entry) *summary.Message {
	for _, m := range u.messages {
		if m.Match.Entry() == entry {
			return m
		}
	}
	return nil
}

// Has reports whether the host printed a message.
func (u *Usage) Has(entry *message.Entry) bool { return u.first(entry) != nil }

// Said returns the fields of its first message of a kind, or nil.
func (u *Usage) Said(entry *message.Entry) *message.Match {
	if m := u.first(entry); m != nil {
		return m.Match
	}
	return nil
}

// LineOf returns its first message of a kind as evidence, or the zero Line.
func (u *Usage) LineOf(entry *message.Entry) parse.Line {
	if m := u.first(entry); m != nil {
		return m.Line()
	}
	return parse.Line{}
}

// OnTCPProvider reports whether the OFI plugin found no fabric, and sends over TCP.
func (u *Usage) OnTCPProvider() bool {
	return u.Said(message.OFIProvider).Fabric() == message.TCPFabric
}

// Tally counts connections and keeps an example.
type Tally struct {
	Count   int
	Example *summary.Connection // nil while Count is 0
}

// Line returns the line of its example, if it has one.
func (t Tally) Line() parse.Line {
	if t.Example == nil {
		return parse.Line{}
	}
	return t.Example.Line()
}

// Network returns the name of the network of its example, if it has one.
func (t Tally) Network() string {
	if t.Example == nil {
		return ""
	}
	return t.Example.Route.Network
}

// Add counts a connection once for each of its channels.
func (t *Tally) Add(c *summary.Connection) {
	t.Count += max(1, c.ChannelCount())
	if t.Example == nil {
		t.Example = c
	}
}

// hostRanks is a host's part in one communicator.
type hostRanks struct {
	usage *Usage
	// stretches are its ranks, which nearly always stand together.
	stretches [][]*Rank
}

func (x usageIndex) hostsIn(comm *Communicator) []hostRanks {
	hosts := min(len(x), len(comm.Ranks), max(comm.Nodes.Value, 1))
	present, places := make([]hostRanks, 0, hosts), make(map[*Host]int, hosts)
	for ranks := comm.Ranks; len(ranks) > 0; {
		host, length := ranks[0].Process.Host, 1
		for length < len(ranks) && ranks[length].Process.Host == host {
			length++
		}
		at, known := places[host]
		if !known {
			at, places[host], present = len(present), len(present), append(present, hostRanks{usage: x[host]})
		}
		present[at].stretches, ranks = append(present[at].stretches, ranks[:length]), ranks[length:]
	}
	return present
}

func (x usageIndex) readCommunicator(comm *Communicator) {
	present := x.hostsIn(comm)
	parallel.Each(len(present), func(i int) {
		u := present[i].usage
		ranks, connected := present[i].readConnections(comm)
		if comm.Size.Firm() && comm.Nodes.Firm() && comm.Nodes.Value > 0 {
			ranks = max(ranks, comm.Size.Value/comm.Nodes.Value)
		}
		if comm.ID != "" {
			u.GPUs = max(u.GPUs, ranks)
			u.FullyLogged = u.FullyLogged || comm.Size.Value > 1 && comm.Nodes.Firm() && connected == ranks
			u.MultiNode = u.MultiNode || len(present) > 1 || comm.Nodes.Value > 1 && len(comm.Ranks) < comm.Size.Value
		}
		if comm.Counts.Known() && comm.Size.Value != 1 && ranks >= u.GPUs &&
			comm.Counts.Value.Coll > u.Channels.Value.Coll {
			u.Channels = comm.Counts
		}
	})
}

// readConnections returns how many ranks there are,
// and how many of them printed connections and the end of their set-up.
func (p hostRanks) readConnections(comm *Communicator) (ranks, connected int) {
	for _, stretch := range p.stretches {
		for _, rank := range stretch {
			if ranks++; len(rank.Connections) > 0 && rank.Completed.Seen() {
				connected++
			}
			for i := range rank.Connections {
				c := &rank.Connections[i]
				p.usage.readConnection(c, c.Route.Transport == parse.NET && p.staysOn(comm, c))
			}
		}
	}
	return ranks, connected
}

// staysOn reports whether both ends of a connection are known to be on one host.
// The ranks that cannot be attributed may be of several communicators, so their numbers say nothing.
func (p hostRanks) staysOn(comm *Communicator, c *summary.Connection) bool {
	peer := int(c.To)
	if c.Direction == summary.Receive {
		peer = int(c.From)
	}
	if p.usage.Host.Name == "" || comm.ID == "" || peer < 0 {
		return false
	}
	at := sort.Search(len(p.stretches), func(i int) bool {
		return p.stretches[i][len(p.stretches[i])-1].Number >= peer
	})
	if at == len(p.stretches) || peer < p.stretches[at][0].Number {
		return false
	}
	_, found := slices.BinarySearchFunc(p.stretches[at], peer, func(rank *Rank, number int) int {
		return cmp.Compare(rank.Number, number)
	})
	return found
}

func (u *Usage) readConnection(c *summary.Connection, inside bool) {
	route := c.Route
	if route.Shared {
		u.Pooled.Add(c)
	}
	switch {
	case route.Transport == parse.P2P:
		u.P2P.Add(c)
		u.MultiNodeNVLink = u.MultiNodeNVLink || route.MultiNodeNVLink()
		u.P2PReads = u.P2PReads || route.Reads()
	case route.Transport == parse.SHM:
		u.SHM.Add(c)
	case route.Transport == parse.NET && inside:
		u.Inside.Add(c)
	case route.Transport == parse.NET:
		u.readNetConnection(c)
	case route.GDR:
		u.Direct.Add(c)
	}
}

func (u *Usage) readNetConnection(c *summary.Connection) {
	u.MultiNode = true
	switch {
	case c.Route.Network == message.SocketName:
		u.Sockets.Add(c)
		return
	case c.Route.GDR:
		u.Direct.Add(c)
	case c.Route.OverTCP() || u.OnTCPProvider():
		// A TCP plugin never has GPUDirect RDMA, so its lack is no finding.
		return
	default:
		u.Staged.Add(c)
		if c.Direction == summary.Receive && u.StagedReceive.Text == "" {
			u.StagedReceive = c.Line()
		}
	}
	if c.Route.Device >= 0 {
		u.UsedNICs |= 1 << c.Route.Device
	}
}

// NICSet is a set of the first 64 device indexes.
type NICSet uint64

// Has reports whether a device is in the set.
func (s NICSet) Has(index int) bool { return index >= 0 && s&(1<<index) != 0 }

// Count returns the number of devices.
func (s NICSet) Count() int { return bits.OnesCount64(uint64(s)) }

func (x usageIndex) readBenchmark(benchmark *Benchmark) {
	if benchmark.Table.Copies > 1 {
		return
	}
	for _, host := range benchmark.Hosts {
		if u := x[host]; u != nil {
			u.GPUs = max(u.GPUs, len(benchmark.Table.Devices)/len(benchmark.Hosts))
			u.MultiNode = u.MultiNode || len(benchmark.Hosts) > 1
		}
	}
}

// PrintedConnections reports whether the host's log shows any connection.
func (u *Usage) PrintedConnections() bool {
	return u.Direct.Count+u.Staged.Count+u.Sockets.Count+u.SHM.Count+u.P2P.Count+u.Inside.Count > 0
}
