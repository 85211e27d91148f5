package ncclscope

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var networkNames = map[hardware.Network]string{
	hardware.InfiniBand: "InfiniBand", hardware.RoCE: "RoCE", hardware.EFA: "EFA", hardware.Slingshot: "Slingshot", hardware.TCPX: "TCPX",
	hardware.OmniPath: "Omni-Path", hardware.Socket: "TCP sockets",
}

func describeHardware(c *hardware.Cluster) *Hardware {
	counts := map[*hardware.Machine]int{}
	machine := c.Groups[0].Machine
	for _, group := range c.Groups {
		if counts[group.Machine] += group.Count; counts[group.Machine] > counts[machine] {
			machine = group.Machine
		}
	}
	described := &Hardware{
		GPU: nonZero(machine.GPUs[0].Model), GPUsPerNode: len(machine.GPUs), Intra: machine.Intra(),
		NCCL: c.Version.String(), Assumed: []string{}, Firm: c.Firm(),
	}
	if c.NVLinkDomain > 1 {
		described.Intra = hardware.IntraMNNVL
	}
	origins := map[string]facts.Origin{
		"gpu": c.Basis.GPU, "intra": c.Basis.Intra, "nodes": c.Basis.Nodes, "nccl": c.Basis.Version,
	}
	if c.Nodes() > max(1, c.NVLinkDomain) && len(machine.NICs) > 0 {
		fastest := slices.MaxFunc(machine.NICs, func(a, b hardware.NIC) int { return cmp.Compare(a.Gbps, b.Gbps) }).Gbps
		fast := slices.DeleteFunc(slices.Clone(machine.NICs), func(nic hardware.NIC) bool { return nic.Gbps < fastest })
		described.Network, described.NICs, described.NICGbps = &c.Network, new(len(fast)), &fastest
		origins["net"], origins["nics"], origins["nic-gbps"] = c.Basis.Network, c.Basis.NICs, c.Basis.NICSpeed
	}
	for _, key := range hardware.HintKeys() {
		if origin, matters := origins[key]; matters && origin <= facts.Assumed {
			described.Assumed = append(described.Assumed, key)
		}
	}
	described.Summary = described.summary(c)
	return described
}

func (h *Hardware) summary(c *hardware.Cluster) string {
	marked := func(text string, keys ...string) string {
		if slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(h.Assumed, key) }) {
			return text + " (assumed)"
		}
		return text
	}
	gpus := "GPUs"
	if h.GPU != nil {
		gpus = *h.GPU
	}
	shape := fmt.Sprintf("%s × %d %s", words.Count(c.Nodes(), "node"), h.GPUsPerNode, gpus)
	if c.Nodes()*h.GPUsPerNode != c.Ranks() {
		shape = fmt.Sprintf("%d %s on %s", c.Ranks(), gpus, words.Count(c.Nodes(), "node"))
	}
	parts := []string{marked(shape, "gpu", "nodes")}
	if !slices.Contains(h.Assumed, "nccl") {
		parts = append(parts, library(c.RCCL)+" "+h.NCCL)
	}
	if h.Intra == hardware.IntraMNNVL {
		parts = append(parts, marked("multi-node NVLink", "intra"))
	}
	switch {
	case h.Network == nil:
	case *h.Network == hardware.Socket:
		parts = append(parts, networkNames[hardware.Socket])
	default:
		parts = append(parts,
			marked(fmt.Sprintf("%s %d × %g Gb/s", networkNames[*h.Network], *h.NICs, *h.NICGbps), "nics", "nic-gbps"))
	}
	return strings.Join(parts, ", ")
}

func library(rccl bool) string {
	if rccl {
		return "RCCL"
	}
	return "NCCL"
}

// summaryOf describes the largest benchmark's hardware or, without one, only what the inputs state.
func summaryOf(job *model.Job, result *Result) string {
	var largest *Benchmark
	for i, benchmark := range result.Benchmarks {
		if benchmark.Hardware != nil && len(benchmark.Rows) > 0 &&
			(largest == nil || *benchmark.Ranks > *largest.Ranks) {
			largest = &result.Benchmarks[i]
		}
	}
	if largest != nil {
		return largest.Hardware.Summary
	}
	if len(result.Training) == 1 && job.Largest() == nil {
		return result.Training[0].Summary
	}
	var parts []string
	if c := job.Largest(); c != nil && c.Size.Known() {
		parts = append(parts, words.Count(c.Size.Value, "rank"))
		if nodes := hostsOf(c); nodes > 0 {
			parts[0] += " on " + words.Count(nodes, "node")
		}
	}
	if len(job.Launches) == 1 && len(result.Benchmarks) == 0 {
		if size := job.Launches[0].WorldSize(); size > 0 && (len(parts) == 0 || size > job.Largest().Size.Value) {
			parts = []string{words.Count(size, "rank")}
		}
		if len(parts) == 0 {
			if least := job.Launches[0].LeastSize(); least > 1 {
				parts = []string{"At least " + words.Count(least, "rank")}
			}
		}
	}
	if len(parts) == 0 && len(result.Benchmarks) > 0 && result.Benchmarks[0].Ranks != nil {
		parts = append(parts, words.Count(*result.Benchmarks[0].Ranks, "rank")+" on unknown hardware")
	}
	var versions, networks []string
	seen := map[parse.Version]bool{}
	for _, host := range job.Hosts {
		for _, process := range host.Processes {
			if version := process.Version; version.Known() && !seen[version.Value] {
				seen[version.Value] = true
				versions = append(versions, library(process.RCCL)+" "+version.Value.String())
			}
			if process.Network.Known() && !slices.Contains(networks, process.Network.Value) {
				networks = append(networks, process.Network.Value)
			}
		}
	}
	const most = 3
	parts = append(parts, versions[:min(most, len(versions))]...)
	// Every process names a network, even where nothing crosses it.
	crossed := slices.ContainsFunc(result.Communicators, func(c Communicator) bool {
		return slices.Contains(c.Transports, parse.NET)
	})
	if len(networks) > 0 && crossed {
		parts = append(parts, "over NET/"+words.List(networks[:min(most, len(networks))]))
	}
	if len(parts) == 0 && len(result.Topologies) > 0 {
		return fmt.Sprintf("A machine with %s and %s", words.Count(result.Topologies[0].GPUs, "GPU"),
			words.Count(result.Topologies[0].NICs, "NIC"))
	}
	return strings.Join(parts, ", ")
}

// hostsOf counts a communicator's hosts, or is 0. NCCL's own count of nodes is larger where it splits a host.
func hostsOf(c *model.Communicator) int {
	if len(c.Ranks) < c.Size.Value {
		return c.Nodes.Value
	}
	hosts := map[*model.Host]bool{}
	for _, rank := range c.Ranks {
		if rank.Process.Host.Name == "" {
			return c.Nodes.Value
		}
		hosts[rank.Process.Host] = true
	}
	return len(hosts)
}

func kindsOf(inputs []Input) []string {
	var kinds []string
	for _, input := range inputs {
		for _, kind := range input.Kinds {
			if !slices.Contains(kinds, string(kind)) {
				kinds = append(kinds, string(kind))
			}
		}
	}
	return kinds
}

func headlineOf(job *model.Job, result *Result) string {
	if len(result.Findings) > 0 && result.Findings[0].Severity != rules.Note {
		return result.Findings[0].Message
	}
	if len(result.Training) > 0 && len(result.Benchmarks) == 0 {
		return result.Training[0].Answer
	}
	if headline := headlineOfLaunches(job, result); headline != "" {
		return headline
	}
	standings := map[rules.Standing]int{}
	for _, benchmark := range result.Benchmarks {
		standings[*benchmark.Standing]++
	}
	switch tables := len(result.Benchmarks); {
	case tables == 0 && len(job.Hosts) > 0 && job.Largest() == nil &&
		slices.Contains(kindsOf(result.Inputs), string(parse.KindLog)):
		return "No fault shows, but these few lines tell little. Rerun with NCCL_DEBUG=INFO, and pass the whole log."
	case tables == 0 && slices.Contains(kindsOf(result.Inputs), string(parse.KindLog)):
		return "No fault shows in the log. Without nccl-tests output, the speed cannot be judged."
	case tables == 0 && len(result.LinkTests) > 0:
		return linkHeadline(result.LinkTests)
	case tables == 0:
		return "No fault shows in these inputs. They hold no NCCL_DEBUG=INFO log and no nccl-tests output."
	case standings[rules.Normal] == tables &&
		slices.ContainsFunc(result.Benchmarks, func(b Benchmark) bool { return !b.Hardware.Firm }):
		return "This is normal for the assumed hardware: no fault shows, and the bandwidth is as expected."
	case standings[rules.Normal] == tables:
		return "This is normal: no fault shows, and the bandwidth is as expected."
	case slices.ContainsFunc(result.Benchmarks, func(b Benchmark) bool { return b.Shortfall != nil }):
		return "No cause shows, but part of a table is well under the expected bandwidth."
	case standings[rules.Normal]+standings[rules.SlightlyLow] == tables:
		return "No fault shows. The bandwidth is a little under the usual range."
	case standings[rules.Normal] > 0:
		return fmt.Sprintf("No fault shows. Of %d tables, the bandwidth is as expected in %d.", tables,
			standings[rules.Normal])
	default:
		return "No fault shows, but whether the bandwidth is normal cannot be told."
	}
}

func coverageOf(job *model.Job) Coverage {
	coverage := Coverage{Summary: cmp.Or(coverageOfDumps(job), "No NCCL_DEBUG=INFO log")}
	for _, launch := range job.Launches {
		if len(launch.Processes) > 0 {
			coverage.Launches++
		}
	}
	hosts := 0
	for _, host := range job.Hosts {
		hosts += min(1, len(host.Processes))
	}
	largest := job.Largest()
	switch {
	case hosts == 0:
		return coverage
	case largest != nil && largest.Size.Known():
		coverage.Ranks, coverage.RanksSeen = &largest.Size.Value, min(len(largest.Ranks), largest.Size.Value)
		coverage.Summary = fmt.Sprintf("%d of %s seen, in logs of %s", coverage.RanksSeen,
			words.Count(largest.Size.Value, "rank"), words.Count(hosts, "host"))
	default:
		if largest != nil {
			coverage.RanksSeen = len(largest.Ranks)
		}
		coverage.Summary = fmt.Sprintf("Logs of %s, with no rank count", words.Count(hosts, "host"))
	}
	if coverage.Launches > 1 && coverage.Ranks != nil {
		coverage.Summary += fmt.Sprintf(" from %d launches", coverage.Launches)
	}
	return coverage
}
