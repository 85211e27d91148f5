package gate

import (
	"strconv"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/parse"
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

// observed gives a sighting for each host of each observation of a subject.
func observed(r *ncclscope.Result, subject ncclscope.Subject) []sighting {
	var seen []sighting
	for _, o := range r.Observations {
		if o.Subject == subject {
			seen = append(seen, sightingsOf(o)...)
		}
	}
	return seen
}

func sightingsOf(o ncclscope.Observation) []sighting {
	var line parse.Line
	if len(o.Evidence) > 0 {
		line = o.Evidence[0]
	}
	if len(o.Hosts) == 0 {
		return []sighting{{value: o.Value, where: line.Path, line: line}}
	}
	seen := make([]sighting, len(o.Hosts))
	for i, host := range o.Hosts {
		seen[i] = sighting{value: o.Value, host: host, line: line}
	}
	return seen
}

// gpuCounts gives the most GPUs that a run used on each host, or without a run those of each topology.
func gpuCounts(r *ncclscope.Result) []sighting {
	if seen := observed(r, ncclscope.SubjectGPUsPerNode); len(seen) > 0 {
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

// nicCounts gives the NICs that NCCL found on each host, or without a log its active ports and those of each topology.
func nicCounts(r *ncclscope.Result) []sighting {
	if seen := onHosts(r, func(h ncclscope.Host) string { return positive(len(h.NICs)) }); len(seen) > 0 {
		return seen
	}
	return append(observed(r, ncclscope.SubjectActivePorts),
		inTopologies(r, func(t ncclscope.Topology) string { return strconv.Itoa(t.NICs) })...)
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

func gpuModels(r *ncclscope.Result) []sighting {
	if seen := observed(r, ncclscope.SubjectGPU); len(seen) > 0 {
		return seen
	}
	return inTopologies(r, func(t ncclscope.Topology) string { return value(t.GPU) })
}
