package diff

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// fact is a property of a run. Its value is the set of what the run's hosts,
// communicators or topologies say, so that their names and order do not count.
type fact struct {
	aspect Aspect
	name   string
	value  func(*ncclscope.Result) string
}

var facts = []fact{
	{Scale, "ranks", func(r *ncclscope.Result) string { return known(r.Coverage.Ranks) }},
	{Hardware, "GPU", ofHosts(func(h ncclscope.Host) string { return known(h.GPU) })},
	{Topology, "GPU in the topology", ofTopologies(func(t ncclscope.Topology) string { return known(t.GPU) })},
	{Topology, "GPUs in a node", ofTopologies(func(t ncclscope.Topology) string { return fmt.Sprint(t.GPUs) })},
	{Topology, "NICs in a node", ofTopologies(func(t ncclscope.Topology) string { return fmt.Sprint(t.NICs) })},
	{Topology, "link between GPUs", ofTopologies(func(t ncclscope.Topology) string { return string(t.Intra) })},
	{Topology, "NIC speed in Gb/s", ofTopologies(func(t ncclscope.Topology) string { return tally(t.NICGbps) })},
	{Topology, "distance to the nearest NIC", ofTopologies(func(t ncclscope.Topology) string { return tally(t.NICDistances) })},
	{Version, "NCCL", ofHosts(func(h ncclscope.Host) string { return known(h.NCCL) })},
	{Transport, "network", ofHosts(func(h ncclscope.Host) string { return known(h.Network) })},
	{Transport, "link layer", observed(ncclscope.SubjectLinkLayer)},
	{Hardware, "link layer of the ports", observed(ncclscope.SubjectPortLayer)},
	{Hardware, "active ports", observed(ncclscope.SubjectActivePorts)},
	{Transport, "GPUDirect RDMA", gdr},
	{Transport, "transports", transports},
	{Transport, "NICs that NCCL found", ofHosts(func(h ncclscope.Host) string { return count(h.NICs) })},
	{Transport, "NICs in use", ofHosts(func(h ncclscope.Host) string { return known(h.NICsInUse) })},
	{Channels, "channels", ofCommunicators(func(c ncclscope.Communicator) string { return known(c.Channels) })},
	{Channels, "NVLS channels", ofCommunicators(func(c ncclscope.Communicator) string { return known(c.NVLSChannels) })},
	{Toolkit, "CUDA driver", ofHosts(func(h ncclscope.Host) string { return known(h.Driver) })},
	{Toolkit, "NCCL built for", ofHosts(func(h ncclscope.Host) string { return known(h.Toolkit) })},
	{Extent, "tables", tableEnds},
	{Extent, "launches", launchEnds},
}

func (c *Comparison) compareFacts(a, b *ncclscope.Result) {
	// A matrix lists every NIC and a dump only those that NCCL took, so compare like with like.
	a, b = withTopologiesLike(a, b), withTopologiesLike(b, a)
	for _, f := range facts {
		c.note(f.aspect, f.name, f.value(a), f.value(b))
	}
}

// withTopologiesLike drops the kinds of topology that the other run lacks, if they have a kind in common.
func withTopologiesLike(run, other *ncclscope.Result) *ncclscope.Result {
	kinds := map[parse.Kind]bool{}
	for _, t := range other.Topologies {
		kinds[t.Kind] = true
	}
	like := *run
	like.Topologies = slices.DeleteFunc(slices.Clone(run.Topologies), func(t ncclscope.Topology) bool {
		return !kinds[t.Kind]
	})
	if len(like.Topologies) == 0 {
		return run
	}
	return &like
}

func known[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func count(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprint(len(names))
}

// tally writes "7 × 400 and 1 × 200".
func tally[T comparable](values []T) string {
	counts := map[string]int{}
	for _, value := range values {
		counts[fmt.Sprint(value)]++
	}
	var parts []string
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d × %s", counts[value], value))
	}
	return words.List(parts)
}

// distinct joins the different values that the items have, without the unknown ones.
func distinct[T any](items []T, value func(T) string) string {
	set := map[string]bool{}
	for _, item := range items {
		set[value(item)] = true
	}
	delete(set, "")
	return strings.Join(slices.Sorted(maps.Keys(set)), " or ")
}

func ofHosts(value func(ncclscope.Host) string) func(*ncclscope.Result) string {
	return func(r *ncclscope.Result) string { return distinct(r.Hosts, value) }
}

func ofTopologies(value func(ncclscope.Topology) string) func(*ncclscope.Result) string {
	return func(r *ncclscope.Result) string { return distinct(r.Topologies, value) }
}

func ofCommunicators(value func(ncclscope.Communicator) string) func(*ncclscope.Result) string {
	return func(r *ncclscope.Result) string { return distinct(r.Communicators, value) }
}

func observed(subject ncclscope.Subject) func(*ncclscope.Result) string {
	return func(r *ncclscope.Result) string {
		return distinct(r.Observations, func(o ncclscope.Observation) string {
			if o.Subject != subject {
				return ""
			}
			return o.Value
		})
	}
}

func tableEnds(r *ncclscope.Result) string {
	cut := slices.DeleteFunc(slices.Clone(r.Benchmarks), func(b ncclscope.Benchmark) bool { return b.Finished })
	switch {
	case len(r.Benchmarks) == 0:
		return ""
	case len(cut) == 0:
		return "whole"
	}
	return fmt.Sprintf("%d cut short", len(cut))
}

func launchEnds(r *ncclscope.Result) string {
	return distinct(r.Launches, func(launch ncclscope.Launch) string {
		if launch.Outcome == model.OutcomeUnknown {
			return ""
		}
		return string(launch.Outcome)
	})
}

func gdr(r *ncclscope.Result) string {
	hosts := map[string]int{}
	for _, host := range r.Hosts {
		hosts[known(host.GDRDMA)]++
	}
	switch on, off := hosts["true"], hosts["false"]; {
	case on > 0 && off > 0:
		return fmt.Sprintf("off on %d of %d hosts", off, on+off)
	case on > 0:
		return "on"
	case off > 0:
		return "off"
	default:
		return ""
	}
}

func transports(r *ncclscope.Result) string {
	var names []string
	for _, comm := range r.Communicators {
		for _, transport := range comm.Transports {
			names = append(names, string(transport))
		}
	}
	slices.Sort(names)
	return words.List(slices.Compact(names))
}
