// Package predict works out what NCCL chooses on a cluster: its graphs and
// channels, its cost table, and the algorithm and protocol at each size.
package predict

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// Plan is what NCCL decides when it sets up one communicator. It does not
// change once made, and its size does not grow with the number of like hosts.
type Plan struct {
	Cluster *hardware.Cluster
	Groups  []GroupPlan // one for each of Cluster.Groups
	Counts  parse.ChannelCounts
	// Caveats says where the plan is an estimate: RCCL, a tuner plugin, a version outside the known span.
	Caveats []string
	LL128   LL128Check

	version parse.Version // the nearest known
	rules   *release
	rccl    *rcclModel // nil for NCCL
	env     facts.Env

	// By group, with the total at the end.
	firstHosts, firstRanks []int
	unitRuns               []unitRun
	kinds                  []*node // each once; rank 0's first
	nodes                  int     // as NCCL counts them
	oldestSM, newestSM     int
	jobGraphs              graphSet
	rings                  []*loggedRing // by channel; nil where the log does not show one whole
	trees                  []func() bool // by channel, whether the log shows the tree whole

	// copiedFrom holds, for each channel, the one that it copies among the first two sets of searched channels.
	copiedFrom         []int
	collectiveChannels int
	whyNoNVLS          string // why there is no NVLS
	tables             map[parse.Collective]*table
}

// LL128Check is NCCL's own test of whether LL128 is safe, which needs 128-byte stores to arrive whole.
type LL128Check struct {
	// Refused says why NCCL by itself keeps LL128 off for Ring or Tree. It is empty if NCCL does not.
	Refused string
	// Forced is true where NCCL_PROTO turns it on all the same, at the risk of wrong results.
	Forced bool
}

// GroupPlan is the plan inside each node of one group. A graph that NCCL does not search for, or does not find, is nil.
// Where NCCL splits a host, the graphs are those of the part with its first rank. Under multi-node
// NVLink they span the domain: their GPUs count on through its hosts, and each NIC is on its GPU's host.
type GroupPlan struct {
	Paths                     *routing.Paths
	Ring, Tree, NVLS, CollNet *parse.SearchResult
}

// Choice is how NCCL runs one operation.
type Choice struct {
	Algorithm parse.Algorithm // empty for sends and receives
	Protocol  parse.Protocol
	Micros    float64 // NCCL's own estimate, or 0 where it has none
	// Channels is how many carry data; for sends and receives, to each peer.
	Channels int
	// Offered is how many NCCL picked with the algorithm, before it divided the work.
	Offered int
	Threads int
	Origin  facts.Origin // Logged or Derived
}

// Hop is the way from one rank to another on one channel.
type Hop struct {
	Transport parse.Transport
	// For NET, the NIC at each end as an index into its machine's NICs, and whether that end uses GDR.
	SendNIC, ReceiveNIC int
	SendGDR, ReceiveGDR bool
	// Relay is the GPU of the sender's host that passes the data on (PXN, NVB), or -1.
	Relay int
}

// New plans a communicator. It fails where NCCL would: with no GPU, with no
// route between two, or with a setting that leaves no algorithm for anything.
func New(cluster *hardware.Cluster) (*Plan, error) {
	p := &Plan{
		Cluster: cluster, version: nearestKnown(cluster.Version), env: facts.Env{},
		firstHosts: []int{0}, firstRanks: []int{0},
	}
	p.rules = releaseOf(p.version)
	if err := p.count(); err != nil {
		return nil, err
	}
	if maps.Copy(p.env, cluster.Env); !p.usesVerbs() {
		delete(p.env, "NCCL_IB_HCA")
	}
	if cluster.RCCL || p.firstGPU().GFX != "" {
		p.adaptToRCCL()
	}
	p.addCaveats()
	if err := p.divideIntoNodes(); err != nil {
		return nil, err
	}
	p.settleJobGraphs()
	p.countChannels()
	p.adoptRings()
	p.adoptTrees()
	if err := p.buildCostTables(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Plan) count() error {
	if len(p.Cluster.Groups) == 0 {
		return errors.New("the cluster has no node")
	}
	for g, group := range p.Cluster.Groups {
		switch {
		case group.Machine == nil || len(group.Machine.GPUs) == 0:
			return errors.New("the topology has no GPU")
		case len(group.Machine.GPUs) > mostDomainGPUs:
			return fmt.Errorf("a host of %d GPUs is past the limit of %d", len(group.Machine.GPUs), mostDomainGPUs)
		case group.Count < 1:
			return errors.New("a group of the cluster has no node")
		}
		p.firstHosts = append(p.firstHosts, p.firstHosts[g]+group.Count)
		p.firstRanks = append(p.firstRanks, p.firstRanks[g]+group.Count*len(group.Machine.GPUs))
		oldest, newest := smRange(group.Machine)
		if g == 0 || oldest < p.oldestSM {
			p.oldestSM = oldest
		}
		p.newestSM = max(p.newestSM, newest, p.Cluster.NewestSM)
	}
	return nil
}

func (p *Plan) addCaveats() {
	oldest, newest := parsed.MinorRelease(oldestKnown), parsed.MinorRelease(newestKnown)
	switch version := p.Cluster.Version; {
	case p.rccl != nil:
		p.caveat("RCCL has preset rings and tuning for each machine, so the graphs and the choice are an estimate.")
	case version == 0:
		p.caveat("The NCCL version is unknown, so this follows " + newest + "; set --assume nccl=.")
	case version < oldestKnown:
		p.caveat(fmt.Sprintf("NCCL %s is older than the versions known here, so this follows %s.", version, oldest))
	case version > newestKnown:
		p.caveat(fmt.Sprintf("NCCL %s is newer than the versions known here, so this follows %s.", version, newest))
	}
	if p.Cluster.TunerPlugin {
		p.caveat("A tuner plugin may overrule NCCL, so the choice is an estimate.")
	}
	if p.env["NCCL_GRAPH_FILE"].Value != "" && len(p.Cluster.Groups[0].Searches) == 0 {
		p.caveat("NCCL_GRAPH_FILE replaces the search, so the graphs are an estimate unless that file is among the inputs.")
	}
	if p.Cluster.Registered && p.version.AtLeast(2, 27) {
		p.caveat("With symmetric buffers NCCL may run kernels outside its cost table, so the choice is an estimate.")
	}
}

func (p *Plan) caveat(text string) {
	if !slices.Contains(p.Caveats, text) {
		p.Caveats = append(p.Caveats, text)
	}
}

func (p *Plan) setting(name string, fallback int) int { return p.env.Int(name, fallback) }

func smRange(m *hardware.Machine) (oldest, newest int) {
	oldest = smOf(m.GPUs[0])
	for _, gpu := range m.GPUs {
		oldest, newest = min(oldest, smOf(gpu)), max(newest, smOf(gpu))
	}
	return oldest, newest
}
