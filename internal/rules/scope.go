package rules

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/parse"
)

// scope is what a rule looks at: the whole job or one launch, with the verdicts on its tables.
// The facts are the model's. What is added here is judged.
type scope struct {
	*model.Overview
	job      *model.Job
	launches []*launch
	// launchScopes holds each launch by itself, where there are several.
	launchScopes []launchScope
	replayed     []Replayed
	// verdicts has one entry for each replayed benchmark.
	verdicts []Verdict
	// fleet compares the runs with each other. It is nil unless there are several.
	fleet *fleet.Analysis
	// outrun is true where a benchmark is far faster than its configuration allows. That puts in doubt a fault
	// that only a variable shows.
	outrun bool
}

func newScope(job *model.Job, graphs waits.Graphs) *scope {
	s := &scope{job: job, fleet: fleet.Of(job)}
	var launches sync.WaitGroup
	launches.Go(func() { s.weighLaunches(graphs) })
	s.Overview = job.Overview()
	launches.Wait()
	return s
}

func (s *scope) readReplays(replayed []Replayed) {
	s.replayed = replayed
	for _, r := range replayed {
		verdict := Judge(r)
		s.verdicts = append(s.verdicts, verdict)
		if row := verdict.Row; row >= 0 && row < len(r.Outcomes) && r.Outcomes[row].High > 0 {
			s.outrun = s.outrun || outruns(r.Benchmark.Table.Rows[row].OutOfPlace.BusBandwidth, r.Outcomes[row])
		}
	}
}

// judged reports whether any benchmark has this standing.
func (s *scope) judged(standing Standing) bool {
	return slices.ContainsFunc(s.verdicts, func(v Verdict) bool { return v.Standing == standing })
}

// measuresUp reports whether there are benchmarks, and none falls short.
func (s *scope) measuresUp() bool {
	return s.judged(Normal) && !s.judged(Slow) && !s.judged(SlightlyLow)
}

// where returns the nodes that pass a test, in the job's order.
func (s *scope) where(test func(*model.Node) bool) []*model.Node { return filter(s.Nodes, test) }

// whereShown returns the nodes for which find has a line, with the first of those lines.
func (s *scope) whereShown(find func(*model.Node) parse.Line) (nodes []*model.Node, first parse.Line) {
	nodes = s.where(func(n *model.Node) bool {
		line := find(n)
		first = cmp.Or(first, line)
		return line.Seen()
	})
	return nodes, first
}

func (s *scope) some(test func(*model.Node) bool) bool { return slices.ContainsFunc(s.Nodes, test) }

// hasConsumerGPUs reports whether its GPUs are of the kind that has neither peer access nor GPUDirect RDMA.
func hasConsumerGPUs(n *model.Node) bool {
	return n.Model.NoP2P || message.IdentifyGPU(n.Host.GPU.Value).GeForce || n.Has(message.P2PRefused)
}

// layoutsWhere returns the layouts that pass a test, in the job's order.
func (s *scope) layoutsWhere(test func(*model.Layout) bool) []*model.Layout {
	return filter(s.Layouts, test)
}

func layoutHosts(layouts []*model.Layout) []*model.Host {
	var hosts []*model.Host
	for _, l := range layouts {
		hosts = append(hosts, l.Source.Host)
	}
	return hosts
}

func hostsOfNodes(nodes []*model.Node) []*model.Host {
	hosts := make([]*model.Host, len(nodes))
	for i, n := range nodes {
		hosts[i] = n.Host
	}
	return hosts
}

func nodeNames(nodes []*model.Node) []string { return hostNames(hostsOfNodes(nodes)) }

// nodeList writes nodes as ranges, or as a count.
func (s *scope) nodeList(nodes []*model.Node) string {
	if s.countsAsAll(nodes) {
		return fmt.Sprintf("all %d hosts", len(nodes))
	}
	return hostList(hostsOfNodes(nodes))
}

// countsAsAll reports whether the nodes are all there are, and their names make no short range.
func (s *scope) countsAsAll(nodes []*model.Node) bool {
	const longList = 40
	return len(nodes) > 1 && len(nodes) == len(s.Nodes) && len(hostList(hostsOfNodes(nodes))) > longList
}
