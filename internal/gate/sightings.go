package gate

import (
	"fmt"
	"strconv"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// inTopologies gives a sighting for each topology that shows a value.
func inTopologies(r *ncclscope.Result, read func(ncclscope.Topology) string) []sighting {
	var seen []sighting
	for _, t := range r.Topologies {
		if got := read(t); got != "" {
			seen = append(seen, sighting{value: got, host: value(t.Host), where: t.Path, line: parse.Line{Path: t.Path, Number: t.Line}})
		}
	}
	return seen
}

// onHosts gives a sighting for each host that shows a value.
func onHosts(r *ncclscope.Result, read func(ncclscope.Host) string) []sighting {
	var seen []sighting
	for _, host := range r.Hosts {
		if got := read(host); got != "" {
			seen = append(seen, sighting{value: got, host: host.Name})
		}
	}
	return seen
}

// gpuCounts gives the most GPUs that a run used on each host, or without a run those of each topology.
func gpuCounts(r *ncclscope.Result) []sighting {
	most := map[string]int{}
	tally := func(hosts []string) {
		counts := map[string]int{}
		for _, host := range hosts {
			counts[host]++
			most[host] = max(most[host], counts[host])
		}
	}
	for _, b := range r.Job.Benchmarks {
		var hosts []string
		for _, device := range b.Table.Devices {
			hosts = append(hosts, device.Host)
		}
		tally(hosts)
	}
	for _, comm := range r.Job.Communicators {
		var hosts []string
		for _, rank := range comm.Ranks {
			hosts = append(hosts, rank.Process.Host.Name)
		}
		// Lines that are missing are no proof of GPUs that are.
		if len(hosts) == comm.Size.Value {
			tally(hosts)
		}
	}
	delete(most, "")
	if seen := onHosts(r, func(h ncclscope.Host) string { return positive(most[h.Name]) }); len(seen) > 0 {
		return seen
	}
	return inTopologies(r, func(t ncclscope.Topology) string { return strconv.Itoa(t.GPUs) })
}

func positive(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// nicCounts gives the NICs that NCCL found on each host, or without a log those of each topology.
func nicCounts(r *ncclscope.Result) []sighting {
	if seen := onHosts(r, func(h ncclscope.Host) string { return positive(len(h.NICs)) }); len(seen) > 0 {
		return seen
	}
	return inTopologies(r, func(t ncclscope.Topology) string { return strconv.Itoa(t.NICs) })
}

// fastNICCounts counts in units of the stated speed, since NCCL merges the ports of a card into one faster device.
func fastNICCounts(r *ncclscope.Result, gbps float64) []sighting {
	return inTopologies(r, func(t ncclscope.Topology) string {
		if len(t.NICGbps) == 0 {
			return ""
		}
		count := 0
		for _, speed := range t.NICGbps {
			count += int(speed / gbps)
		}
		return strconv.Itoa(count)
	})
}

func gpuModels(r *ncclscope.Result) []sighting {
	var seen []sighting
	for _, host := range r.Job.Hosts {
		if host.GPU.Origin == topo.Logged {
			seen = append(seen, sighting{value: host.GPU.Value, host: host.Name, line: host.GPU.Line})
		}
	}
	if len(seen) > 0 {
		return seen
	}
	return inTopologies(r, func(t ncclscope.Topology) string { return value(t.GPU) })
}

func gpuLinks(r *ncclscope.Result) []sighting {
	return inTopologies(r, func(t ncclscope.Topology) string {
		if t.GPUs < 2 {
			return ""
		}
		return string(t.Intra)
	})
}

func drivers(r *ncclscope.Result) []sighting {
	return onHosts(r, func(h ncclscope.Host) string { return value(h.Driver) })
}

func transports(r *ncclscope.Result) []sighting {
	var seen []sighting
	for _, comm := range r.Communicators {
		for _, transport := range comm.Transports {
			seen = append(seen, sighting{value: string(transport)})
		}
	}
	return seen
}

// inProcesses gives a sighting for each process whose log shows a fact.
func inProcesses[T any](job *topo.Job, read func(*topo.Process) topo.Fact[T]) []sighting {
	var seen []sighting
	for _, host := range job.Hosts {
		for _, process := range host.Processes {
			if fact := read(process); fact.Origin == topo.Logged || fact.Origin == topo.Derived {
				seen = append(seen, sighting{value: fmt.Sprint(fact.Value), host: host.Name, line: fact.Line})
			}
		}
	}
	return seen
}

func networks(job *topo.Job) []sighting {
	return inProcesses(job, func(p *topo.Process) topo.Fact[string] { return p.Network })
}

func ncclVersions(job *topo.Job) []sighting {
	seen := inProcesses(job, func(p *topo.Process) topo.Fact[parse.Version] { return p.Version })
	for _, b := range job.Benchmarks {
		if b.Table.Version != 0 {
			seen = append(seen, sighting{value: b.Table.Version.String(), line: b.Table.Start})
		}
	}
	return seen
}

func gdrStates(job *topo.Job) []sighting {
	var seen []sighting
	for _, host := range job.Hosts {
		if host.GDR.Known() {
			seen = append(seen, sighting{value: onOff(host.GDR.Value), host: host.Name, line: host.GDR.Line})
		}
	}
	return seen
}

// nvlsStates judges each launch by its communicator with the most NVLS channels, as small ones never have any.
func nvlsStates(job *topo.Job) []sighting {
	var seen []sighting
	for _, launch := range job.Launches {
		var best topo.Fact[parse.ChannelCounts]
		for _, comm := range launch.Communicators {
			if !best.Known() || comm.Counts.Value.NVLS > max(0, best.Value.NVLS) {
				best = comm.Counts
			}
		}
		if best.Known() {
			seen = append(seen, sighting{value: onOff(best.Value.NVLS > 0), line: best.Line})
		}
	}
	return seen
}

func validationStates(job *topo.Job) []sighting {
	var seen []sighting
	for _, b := range job.Benchmarks {
		if hasBanner := b.Table.Threads > 0; hasBanner {
			seen = append(seen, sighting{value: onOff(!b.Table.Unchecked), where: b.Path, line: b.Table.Start})
		}
	}
	return seen
}
