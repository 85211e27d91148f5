package ncclscope

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/rules"
	"github.com/ncclscope/ncclscope/topo"
)

// describeJob fills in the parts of a Result that only restate the inputs.
func describeJob(job *topo.Job) *Result {
	result := &Result{
		Schema: Schema, Job: job, Coverage: coverageOf(job), Variables: valuesOf(job.Env),
		Findings: []Finding{}, Benchmarks: []Benchmark{}, Skipped: []Skipped{},
		Inputs:        each(job.Inputs, describeInput),
		Hosts:         each(job.Hosts, describeHost),
		Communicators: each(job.Communicators, describeCommunicator),
	}
	result.Topologies = each(job.Topologies, func(t *topo.Topology) Topology { return describeTopology(job, t) })
	for _, input := range job.Inputs {
		result.Topologies = append(result.Topologies, describeLinkListings(input)...)
	}
	return result
}

// each maps a slice. The result is never nil, so that JSON has [] and not null.
func each[From, To any](items []From, describe func(From) To) []To {
	described := make([]To, len(items))
	for i, item := range items {
		described[i] = describe(item)
	}
	return described
}

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }

func valuesOf(env topo.Env) map[string]string {
	values := make(map[string]string, len(env))
	for name, value := range env {
		values[name] = value.Value
	}
	return values
}

func describeInput(input *topo.Input) Input {
	return Input{
		Path: input.Path, Kinds: orEmpty(input.Kinds),
		NCCLLines: input.NCCLLines, UnrecognizedLines: input.UnrecognizedLines, OverlongLines: input.OverlongLines, TornLines: input.TornLines,
		Problems: each(input.Documents.Problems, func(p parse.Problem) string {
			if !p.Line.Seen() {
				return input.Path + ": " + p.Cause
			}
			return fmt.Sprintf("%s: %s", p.Line, p.Cause)
		}),
	}
}

func describeHost(host *topo.Host) Host {
	described := Host{Name: host.Name, GDRDMA: known(host.GDR), GPU: known(host.GPU), NICs: []string{}, Variables: map[string]string{}}
	if host.Version.Known() {
		described.NCCL = new(host.Version.Value.String())
	}
	var listed []parse.NetDevice
	// Backwards, so that the first process has the last word.
	for i, process := range slices.Backward(host.Processes) {
		if i > 0 && host.Processes[i-1].Setup == process.Setup {
			continue
		}
		if process.Toolkit != "" {
			described.Toolkit = &process.Toolkit
		}
		if driver := process.Driver; driver.Known() {
			described.Driver = new(fmt.Sprintf("%d.%d", driver.Value/1000, driver.Value%1000/10))
		}
		if process.Network.Known() {
			described.Network = &process.Network.Value
		}
		if len(process.NetDevices) >= len(listed) {
			listed = process.NetDevices
		}
		for name, value := range process.Env {
			described.Variables[name] = value.Value
		}
	}
	described.NICs, described.NICsInUse = each(listed, func(d parse.NetDevice) string { return d.Name }), nonZero(host.NICsInUse)
	return described
}

func describeCommunicator(c *topo.Communicator) Communicator {
	described := Communicator{ID: nonZero(c.ID), Ranks: known(c.Size), RanksSeen: len(c.Ranks), Nodes: known(c.Nodes), Workload: []Workload{}, Assumptions: []string{}}
	described.Transports = []parse.Transport{}
	for _, rank := range c.Ranks {
		for i := range rank.Connections {
			if transport := rank.Connections[i].Route.Transport; transport != "" && !slices.Contains(described.Transports, transport) {
				described.Transports = append(described.Transports, transport)
			}
		}
	}
	slices.Sort(described.Transports)
	if counts := c.Counts; counts.Known() {
		described.Channels = &counts.Value.Coll
		if counts.Value.NVLS >= 0 {
			described.NVLSChannels = &counts.Value.NVLS
		}
	}
	return described
}

func describeTopology(job *topo.Job, t *topo.Topology) Topology {
	described := Topology{Path: t.Path, Line: t.Line.Number, Kind: parse.KindLog, GPUs: t.GPUs, NICs: t.NICs, NICGbps: []float64{}, NICDistances: []parse.PathType{}}
	switch {
	case t.Dump != nil:
		described.Kind = parse.KindTopology
	case t.Matrix != nil:
		described.Kind = parse.KindMatrix
	}
	if t.Host != nil {
		described.Host = &t.Host.Name
	}
	machine, err := job.MachineOf(t)
	if err != nil || len(machine.GPUs) == 0 {
		return described
	}
	described.GPU, described.Intra = nonZero(machine.GPUs[0].Model), machine.Intra()
	if t.Matrix == nil {
		described.NICGbps = each(machine.NICs, func(nic topo.NIC) float64 { return nic.Gbps })
	}
	described.NICDistances = orEmpty(machine.NICDistances())
	return described
}

// describeLinkListings describes the P2P matrices and NVLink listings, which show only GPUs.
func describeLinkListings(input *topo.Input) []Topology {
	var described []Topology
	add := func(kind parse.Kind, line parse.Line, gpus int) {
		topology := Topology{Path: input.Path, Line: line.Number, Kind: kind, GPUs: gpus, NICGbps: []float64{}, NICDistances: []parse.PathType{}}
		if input.Host != nil {
			topology.Host = &input.Host.Name
		}
		described = append(described, topology)
	}
	for _, matrix := range input.Documents.P2PMatrices {
		add(parse.KindP2P, matrix.Line, len(matrix.Cells))
	}
	if links := input.Documents.NVLinks; len(links) > 0 {
		add(parse.KindNVLink, links[0].Line, len(links))
	}
	return described
}

func describeFinding(f rules.Finding, cost *Cost) Finding {
	return Finding{
		Rule: f.Rule, Severity: f.Severity, Message: f.Message, Detail: f.Detail,
		Hosts: orEmpty(f.Hosts), Ranks: orEmpty(f.Ranks), Evidence: orEmpty(f.Evidence),
		Fix: f.Fix, Confirm: nonZero(f.Confirm), Workaround: nonZero(f.Workaround), CausedBy: nonZero(f.CausedBy), Cost: cost,
	}
}
