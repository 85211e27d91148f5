package model

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Overview is the job host by host, with the topologies, variables and listings that hold for each. It is not part of
// Join, since only the rules need it and it reads every connection of the job.
type Overview struct {
	Job     *Job
	Nodes   []*Node // one for each of the job's hosts
	Layouts []*Layout
	// Settings holds each variable's values, those that processes printed first.
	Settings map[string][]*Setting
	// UnnamedPorts is a port listing that names no host.
	UnnamedPorts []parsed.Port
	Listings

	byHost map[*Host]*Node
}

// Overview sums the job up, over all its launches.
func (j *Job) Overview() *Overview {
	o := &Overview{Job: j, Listings: newListings(j.Inputs), byHost: make(map[*Host]*Node, len(j.Hosts))}
	models, sets := map[string]*hardware.GPUModel{}, new(cpuSets)
	for _, usage := range j.usages() {
		name := usage.Host.GPU.Or(j.Hints.GPU).Value
		if models[name] == nil {
			model, _ := hardware.GPUModelNamed(name)
			models[name] = &model
		}
		n := &Node{Usage: usage, Model: models[name], cpuSets: sets}
		o.Nodes, o.byHost[usage.Host] = append(o.Nodes, n), n
	}
	var layouts sync.WaitGroup
	layouts.Go(o.attachLayouts)
	o.attachPorts()
	o.readProcesses()
	layouts.Wait()
	return o
}

// Of sums up one launch. The hardware is that of the whole job, but for the topology that the launch has logged.
func (o *Overview) Of(launch *Launch) *Overview {
	part := &Overview{Job: o.Job.only(launch), UnnamedPorts: o.UnnamedPorts, Listings: o.Listings,
		byHost: map[*Host]*Node{}}
	taken := map[*Layout]bool{nil: true}
	for _, usage := range part.Job.usages() {
		whole := o.byHost[usage.Host.whole()]
		n := new(*whole)
		n.Usage, n.affinities = usage, nil
		part.Nodes, part.byHost[whole.Host] = append(part.Nodes, n), n
		if own := o.loggedLayout(n); own != nil {
			if n.NCCLsView = own; n.Layout == nil || n.Layout.Source.Listing != nil {
				n.Layout = own
			}
		}
		for _, l := range []*Layout{n.Layout, n.NCCLsView} {
			if !taken[l] {
				taken[l], part.Layouts = true, append(part.Layouts, l)
			}
		}
	}
	part.readProcesses()
	return part
}

// readProcesses reads the variables and the affinities that they printed.
func (o *Overview) readProcesses() {
	o.Settings = indexSettings(o.Job)
	parallel.Each(len(o.Nodes), func(i int) { o.Nodes[i].findAffinities() })
}

// attachLayouts gives a topology that names no host to every host without one of its own.
func (o *Overview) attachLayouts() {
	unnamed := newNode()
	for _, source := range o.Job.Topologies {
		l := o.Job.layoutOf(source)
		if l == nil {
			continue
		}
		o.Layouts = append(o.Layouts, l)
		n := cmp.Or(o.byHost[source.Host], unnamed)
		if n.Layout = fuller(n.Layout, l); l.Machine != nil {
			n.NCCLsView = fuller(n.NCCLsView, l)
		}
	}
	for _, n := range o.Nodes {
		n.Layout, n.NCCLsView = cmp.Or(n.Layout, unnamed.Layout), cmp.Or(n.NCCLsView, unnamed.NCCLsView)
	}
}

// loggedLayout returns the fullest GRAPH listing of a node's processes, or nil.
func (o *Overview) loggedLayout(n *Node) *Layout {
	listing := fullestListing(n.Host.Processes)
	if listing == nil {
		return nil
	}
	if n.NCCLsView != nil && n.NCCLsView.Source.Listing == listing {
		return n.NCCLsView
	}
	line := listing.Line
	return o.Job.layoutOf(&Topology{Path: line.Path, Listing: listing, Host: n.Host.whole(), Line: line})
}

// attachPorts gives a port listing that names no host to every host without one of its own.
func (o *Overview) attachPorts() {
	for _, input := range o.Job.Inputs {
		if n := o.byHost[input.Host]; n != nil {
			n.Ports = append(n.Ports, input.Documents.Ports...)
		} else if o.UnnamedPorts == nil {
			o.UnnamedPorts = input.Documents.Ports
		}
	}
	o.UnnamedPorts = distinctPorts(o.UnnamedPorts)
	for _, n := range o.Nodes {
		if n.Ports = distinctPorts(n.Ports); n.Ports == nil {
			n.Ports = o.UnnamedPorts
		}
	}
}

// NodeOf returns the node of a host, or nil.
func (o *Overview) NodeOf(host *Host) *Node { return o.byHost[host] }

// NodesOf returns those of the hosts that have one.
func (o *Overview) NodesOf(hosts []*Host) []*Node {
	var nodes []*Node
	for _, host := range hosts {
		if n := o.byHost[host]; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// NodeWith returns the node that a layout is of. One stands in where the topology names no host.
func (o *Overview) NodeWith(l *Layout) *Node {
	n := o.byHost[l.Source.Host]
	if n == nil {
		n = newNode()
		n.Layout, n.Ports = l, o.UnnamedPorts
	}
	return n
}

// SharesHost reports whether two launches have a host in common.
func (o *Overview) SharesHost(other *Overview) bool {
	return slices.ContainsFunc(other.Nodes, func(n *Node) bool { return o.byHost[n.Host.whole()] != nil })
}

// HardwareOnly reports whether the inputs describe machines and no job.
func (o *Overview) HardwareOnly() bool {
	ranJob := func(n *Node) bool { return len(n.Host.Processes) > 0 }
	return len(o.Job.Benchmarks) == 0 && !slices.ContainsFunc(o.Nodes, ranJob)
}

// UsesNetwork reports whether the network may matter: the job spans hosts, or there is no job to say otherwise.
func (o *Overview) UsesNetwork() bool {
	spans := func(b *Benchmark) bool { return b.Cluster != nil && b.Cluster.Nodes() > 1 }
	multiNode := func(n *Node) bool { return n.MultiNode }
	return o.HardwareOnly() || slices.ContainsFunc(o.Nodes, multiNode) || slices.ContainsFunc(o.Job.Benchmarks, spans)
}

// StatedNetwork is the one of --assume net=, or of the machine that --assume names.
func (o *Overview) StatedNetwork() hardware.Network {
	system, _ := hardware.SystemNamed(o.Job.Hints.Machine.Value)
	return cmp.Or(o.Job.Hints.Network.Value, system.Network)
}

// NetworkOf returns the fast network of the first of these hosts that shows one, or else the one that was stated.
func (o *Overview) NetworkOf(nodes ...*Node) hardware.Network {
	for _, n := range nodes {
		if network, _ := n.InstalledNetwork(); network != "" {
			return network
		}
	}
	return o.StatedNetwork()
}

// CommonVersion returns the release of NCCL that all hosts run, or 0 where that is unknown or they differ.
func (o *Overview) CommonVersion() parse.Version {
	versions := map[parse.Version]bool{o.Job.Hints.Version.Value: true}
	for _, n := range o.Nodes {
		versions[n.Host.Version.Value] = true
	}
	for _, b := range o.Job.Benchmarks {
		versions[b.Table.Version] = true
	}
	delete(versions, 0)
	if known := slices.Collect(maps.Keys(versions)); len(known) == 1 {
		return known[0]
	}
	return 0
}

// WidestSpan returns the most nodes that any communicator or benchmark spans, or 0 if that is unknown.
func (o *Overview) WidestSpan() int {
	span := 0
	for _, comm := range o.Job.Communicators {
		span = max(span, comm.Nodes.Value)
	}
	for _, benchmark := range o.Job.Benchmarks {
		span = max(span, len(benchmark.Hosts))
	}
	return span
}
