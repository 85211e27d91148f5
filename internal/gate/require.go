package gate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// sighting is a value that an input shows. What a flag or the policy merely states is never one.
type sighting struct {
	value string
	// host is the machine, and where stands in for it when it is unknown.
	host, where string
	line        parse.Line
}

// requirement is something that every sighting must satisfy.
type requirement struct {
	id, what, want string
	holds          func(string) bool
	seen           []sighting
	// collect says how to get a sighting. Without it the demand is only a statement, which needs none.
	collect string
}

func equals(want string) func(string) bool {
	return func(got string) bool { return strings.EqualFold(got, want) }
}

// networkKinds gives the networks through which NCCL drives each fabric of --assume net=.
var networkKinds = map[hardware.Network][]message.NetworkKind{
	hardware.InfiniBand: {message.VerbsNetwork}, hardware.RoCE: {message.VerbsNetwork},
	hardware.EFA: {message.OFINetwork}, hardware.Slingshot: {message.OFINetwork},
	hardware.TCPX: {message.GoogleNetwork}, hardware.OmniPath: {message.VerbsNetwork, message.OFINetwork},
}

// isNetwork takes NCCL's own name for a network, or that of the fabric.
func isNetwork(want string) func(string) bool {
	kinds := networkKinds[hardware.Network(strings.ToLower(want))]
	return func(got string) bool {
		return strings.EqualFold(got, want) || slices.Contains(kinds, message.IdentifyNetwork(got))
	}
}

func atLeast(want int) func(string) bool {
	return func(got string) bool {
		n, err := strconv.Atoi(got)
		return err == nil && n >= want
	}
}

// maxEvidence keeps a check on thousands of hosts short.
const maxEvidence = 2

func (j *judge) checkRequirement(d requirement) {
	check := Check{ID: d.id, Status: Passed}
	shown := slices.DeleteFunc(slices.Clone(d.seen), func(s sighting) bool { return d.holds(s.value) })
	if len(shown) > 0 {
		check.Status = Failed
	} else {
		shown = d.seen
	}
	var values, places []string
	for _, s := range shown {
		values = append(values, s.value)
		if s.host != "" {
			check.Hosts = append(check.Hosts, s.host)
		} else if s.where != "" {
			places = append(places, s.where)
		}
		if check.Status == Failed && s.line.Seen() && len(check.Evidence) < maxEvidence &&
			!slices.Contains(check.Evidence, s.line) {
			check.Evidence = append(check.Evidence, s.line)
		}
	}
	check.Hosts, check.Message = unique(check.Hosts), fmt.Sprintf("%s is %s", d.what, words.List(unique(values)))
	switch {
	case len(shown) == 0 && d.collect == "":
	case len(shown) == 0:
		j.needsRun(Check{ID: d.id, Message: fmt.Sprintf("%s must be %s, and no input shows it", d.what, d.want), Advice: d.collect})
	case check.Status == Passed:
		check.Hosts = nil
		j.add(check)
	default:
		if len(check.Hosts) > 0 {
			check.Message += " on " + words.Hosts(check.Hosts)
		} else if len(places) > 0 {
			check.Message += " in " + places[0]
		}
		check.Message += ", but must be " + d.want
		j.add(check)
	}
}

func unique(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

func (j *judge) checkRequirements() {
	q := j.Policy.require
	if q.gpusPerNode > 0 {
		j.checkRequirement(requirement{"gpus-per-node", "the number of GPUs per node", strconv.Itoa(q.gpusPerNode),
			equals(strconv.Itoa(q.gpusPerNode)), gpuCounts(j.result), collectLog})
	}
	if q.nicsPerNode > 0 {
		j.checkRequirement(requirement{"nics-per-node", "the number of NICs per node",
			fmt.Sprint(q.nicsPerNode, " or more"), atLeast(q.nicsPerNode), nicCounts(j.result), collectLog})
	}
	if q.network != "" {
		j.checkRequirement(requirement{"network", "the network", q.network, isNetwork(q.network),
			observed(j.result, ncclscope.SubjectNetwork), collectLog})
	}
	if q.transports != nil {
		var allowed []string
		for _, transport := range q.transports {
			allowed = append(allowed, string(transport))
		}
		holds := func(got string) bool { return slices.Contains(allowed, got) }
		j.checkRequirement(requirement{"transports", "the transport", strings.Join(allowed, " or "), holds,
			transports(j.result), collectLog})
	}
	if q.gdr != nil {
		j.checkRequirement(requirement{"gdr", "GPUDirect RDMA", onOff(*q.gdr), equals(onOff(*q.gdr)),
			observed(j.result, ncclscope.SubjectGDR), "Run on two nodes or more with NCCL_DEBUG=INFO."})
	}
	if q.nvls != nil {
		j.checkRequirement(requirement{"nvls", "NVLS", onOff(*q.nvls), equals(onOff(*q.nvls)),
			observed(j.result, ncclscope.SubjectNVLS), collectLog})
	}
	if q.validation {
		j.checkRequirement(requirement{"validation", "nccl-tests' validation", "on", equals("on"),
			observed(j.result, ncclscope.SubjectValidation), "Pass nccl-tests' output from its first line."})
	}
	if q.nccl.bounds != nil {
		j.checkRequirement(requirement{"nccl", "NCCL", q.nccl.text, q.nccl.contains,
			observed(j.result, ncclscope.SubjectNCCL), collectLog})
	}
	if q.driver.bounds != nil {
		j.checkRequirement(requirement{"driver", "the CUDA driver", q.driver.text, q.driver.contains, drivers(j.result),
			"Run NCCL 2.13 or later with NCCL_DEBUG=INFO."})
	}
}

// checkHardware holds the stated hardware against the inputs: the expectation follows
// what they show, so a lesser machine would otherwise pass as healthy for its kind.
func (j *judge) checkHardware() {
	stated := j.stated
	if system, ok := hardware.SystemNamed(stated.Machine.Value); ok {
		stated.GPU = stated.GPU.Or(facts.Fact[string]{Value: system.GPU})
		stated.Intra = stated.Intra.Or(facts.Fact[hardware.Intra]{Value: system.Intra})
		stated.NICs = stated.NICs.Or(facts.Fact[int]{Value: system.NICs})
		stated.NICGbps = stated.NICGbps.Or(facts.Fact[float64]{Value: system.NICGbps})
	}
	if want, ok := hardware.GPUModelNamed(stated.GPU.Value); ok {
		j.checkRequirement(requirement{id: "gpu", what: "the GPU", want: stated.GPU.Value, seen: gpuModels(j.result),
			holds: func(name string) bool {
				got, known := hardware.GPUModelNamed(name)
				return !known || got.Name == want.Name ||
					strings.Contains(strings.ToUpper(name), strings.ToUpper(stated.GPU.Value))
			}})
	}
	if want := stated.Intra.Value; want == hardware.IntraNVSwitch || want == hardware.IntraNVLink || want == hardware.IntraXGMI {
		j.checkRequirement(requirement{id: "intra", what: "the link between GPUs", want: string(want),
			seen: gpuLinks(j.result), holds: func(got string) bool {
				return got != string(hardware.IntraPCIe) && got != string(hardware.IntraSHM)
			}})
	}
	if gbps, want := stated.NICGbps.Value, max(1, stated.NICs.Value); gbps > 0 {
		what := fmt.Sprintf("the number of %g Gb/s NICs", gbps)
		j.checkRequirement(requirement{id: "nic-gbps", what: what, want: fmt.Sprint(want, " or more"),
			seen: fastNICCounts(j.result, gbps), holds: atLeast(want)})
	}
}
