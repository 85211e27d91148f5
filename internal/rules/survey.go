package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// survey indexes a job once for all rules: by host for what is slow, and by launch for what failed.
type survey struct {
	listings
	job           *model.Job
	nodes         []*node // one for each of the job's hosts
	byHost        map[*model.Host]*node
	launches      []*launch
	launchSurveys []launchSurvey // each by itself, where there are several
	layouts       []*layout
	settings      map[string][]*setting
	affinities    *affinityCache
	// unnamedPorts is a port listing that names no host.
	unnamedPorts []parsed.Port
	replayed     []Replayed
	// verdicts has one entry for each replayed benchmark.
	verdicts []Verdict
	// fleet compares the runs with each other. It is nil unless there are several.
	fleet *fleet.Analysis
	// outrun is true where a benchmark is far faster than its configuration allows, which puts in doubt a fault that only a variable shows.
	outrun bool
}

// node is a host as the rules on speed see it: what the job did on it, beside its hardware.
type node struct {
	*model.Usage
	model      *hardware.GPUModel // shared; the zero model where it is unknown
	layout     *layout            // nil without a topology
	ncclsView  *layout            // the fullest of its layouts that is a dump or a listing, or nil
	ports      []parsed.Port      // from ibstat and its kin
	affinities []affinityMessage
}

func newSurvey(job *model.Job) *survey {
	s := &survey{fleet: fleet.Of(job), job: job, byHost: make(map[*model.Host]*node, len(job.Hosts)), affinities: new(affinityCache)}
	s.listings = newListings(job.Inputs)
	models := map[string]*hardware.GPUModel{}
	var others sync.WaitGroup
	others.Go(s.readLaunches)
	for _, usage := range job.Usage() {
		host := usage.Host
		name := host.GPU.Or(job.Hints.GPU).Value
		if models[name] == nil {
			model, _ := hardware.GPUModelNamed(name)
			models[name] = &model
		}
		n := &node{Usage: usage, model: models[name]}
		s.nodes, s.byHost[host] = append(s.nodes, n), n
	}
	others.Go(s.attachLayouts)
	s.attachPorts()
	s.readRuns()
	others.Wait()
	return s
}

// readRuns reads the variables and the affinities that the processes printed.
func (s *survey) readRuns() {
	s.settings = indexSettings(s.job)
	parallel.Each(len(s.nodes), func(i int) { s.nodes[i].readAffinities() })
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
	spans := func(b *model.Benchmark) bool { return b.Cluster != nil && b.Cluster.Nodes() > 1 }
	return s.hardwareOnly() || s.some(func(n *node) bool { return n.MultiNode }) || slices.ContainsFunc(s.job.Benchmarks, spans)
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
	return n.model.GFX != "" || slices.ContainsFunc(n.Host.Processes, func(p *model.Process) bool { return p.RCCL })
}

func (n *node) bootstrap() parsed.NetDevice {
	for _, process := range n.Host.Processes {
		if process.Bootstrap.Known() {
			device := process.Bootstrap.Value
			device.Line = cmp.Or(device.Line, process.Bootstrap.Line)
			return device
		}
	}
	return parsed.NetDevice{}
}

func hostsOfNodes(nodes []*node) []*model.Host {
	hosts := make([]*model.Host, len(nodes))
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
