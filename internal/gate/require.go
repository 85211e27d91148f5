package gate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/diff"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// sighting is a value that an input shows. What a flag or the policy merely states is never one.
type sighting struct {
	value string
	// host is the machine, and where stands in for it when it is unknown.
	host, where string
	line        parse.Line
}

// demand is something that every sighting must satisfy.
type demand struct {
	id, what, want string
	holds          func(string) bool
	seen           []sighting
	// collect says how to get a sighting. Without it the demand is only a statement, which needs none.
	collect string
}

func equals(want string) func(string) bool {
	return func(got string) bool { return strings.EqualFold(got, want) }
}

func atLeast(want int) func(string) bool {
	return func(got string) bool {
		n, err := strconv.Atoi(got)
		return err == nil && n >= want
	}
}

// maxEvidence keeps a check on thousands of hosts short.
const maxEvidence = 2

func (j *judge) checkDemand(d demand) {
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
		if check.Status == Failed && s.line.Seen() && len(check.Evidence) < maxEvidence {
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
		j.checkDemand(demand{"gpus-per-node", "the number of GPUs per node", strconv.Itoa(q.gpusPerNode), equals(strconv.Itoa(q.gpusPerNode)), gpuCounts(j.result), collectLog})
	}
	if q.nicsPerNode > 0 {
		j.checkDemand(demand{"nics-per-node", "the number of NICs per node", fmt.Sprint(q.nicsPerNode, " or more"), atLeast(q.nicsPerNode), nicCounts(j.result), collectLog})
	}
	if q.network != "" {
		j.checkDemand(demand{"network", "the network", q.network, equals(q.network), networks(j.job), collectLog})
	}
	if q.transports != nil {
		var allowed []string
		for _, transport := range q.transports {
			allowed = append(allowed, string(transport))
		}
		holds := func(got string) bool { return slices.Contains(allowed, got) }
		j.checkDemand(demand{"transports", "the transport", strings.Join(allowed, " or "), holds, transports(j.result), collectLog})
	}
	if q.gdr != nil {
		j.checkDemand(demand{"gdr", "GPUDirect RDMA", onOff(*q.gdr), equals(onOff(*q.gdr)), gdrStates(j.job), "Run on two nodes or more with NCCL_DEBUG=INFO."})
	}
	if q.nvls != nil {
		j.checkDemand(demand{"nvls", "NVLS", onOff(*q.nvls), equals(onOff(*q.nvls)), nvlsStates(j.job), collectLog})
	}
	if q.validation {
		j.checkDemand(demand{"validation", "nccl-tests' validation", "on", equals("on"), validationStates(j.job), "Pass nccl-tests' output from its first line."})
	}
	if q.nccl.bounds != nil {
		j.checkDemand(demand{"nccl", "NCCL", q.nccl.text, q.nccl.contains, ncclVersions(j.job), collectLog})
	}
	if q.driver.bounds != nil {
		j.checkDemand(demand{"driver", "the CUDA driver", q.driver.text, q.driver.contains, drivers(j.result), "Run NCCL 2.13 or later with NCCL_DEBUG=INFO."})
	}
}

// checkHardware holds the stated hardware against the inputs: the expectation follows
// what they show, so a lesser machine would otherwise pass as healthy for its kind.
func (j *judge) checkHardware() {
	stated := j.job.Hints
	if system, ok := topo.SystemNamed(stated.Machine.Value); ok {
		stated.GPU = stated.GPU.Or(topo.Fact[string]{Value: system.GPU})
		stated.Intra = stated.Intra.Or(topo.Fact[topo.Intra]{Value: system.Intra})
		stated.NICs = stated.NICs.Or(topo.Fact[int]{Value: system.NICs})
		stated.NICGbps = stated.NICGbps.Or(topo.Fact[float64]{Value: system.NICGbps})
	}
	if want, ok := topo.GPUModelNamed(stated.GPU.Value); ok {
		j.checkDemand(demand{id: "gpu", what: "the GPU", want: stated.GPU.Value, seen: gpuModels(j.result), holds: func(name string) bool {
			got, known := topo.GPUModelNamed(name)
			return !known || got.Name == want.Name || strings.Contains(strings.ToUpper(name), strings.ToUpper(stated.GPU.Value))
		}})
	}
	if want := stated.Intra.Value; want == topo.IntraNVSwitch || want == topo.IntraNVLink || want == topo.IntraXGMI {
		j.checkDemand(demand{id: "intra", what: "the link between GPUs", want: string(want), seen: gpuLinks(j.result), holds: func(got string) bool {
			return got != string(topo.IntraPCIe) && got != string(topo.IntraSHM)
		}})
	}
	if gbps, want := stated.NICGbps.Value, max(1, stated.NICs.Value); gbps > 0 {
		what := fmt.Sprintf("the number of %g Gb/s NICs", gbps)
		j.checkDemand(demand{id: "nic-gbps", what: what, want: fmt.Sprint(want, " or more"), seen: fastNICCounts(j.result, gbps), holds: atLeast(want)})
	}
}

// collectVariables allows for NCCL, which logs a variable only once it reads it.
const collectVariables = "Run with NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,ENV, or add the folder of ncclscope collect."

func (j *judge) checkVariables() {
	for _, pattern := range j.Policy.required {
		j.checkVariable(pattern, true)
	}
	for _, pattern := range j.Policy.forbidden {
		j.checkVariable(pattern, false)
	}
}

func (j *judge) checkVariable(pattern variablePattern, required bool) {
	var offenders []string
	var offence sighting
	seen := j.settings(pattern)
	for _, s := range seen {
		if matches := s.value != notSet && (pattern.anyValue || strings.EqualFold(s.value, pattern.value)); matches != required {
			offenders, offence = append(offenders, s.host), s
		}
	}
	check := Check{ID: "variables", Subject: pattern.String(), Status: Passed, Message: pattern.String() + " is " + notSet}
	switch {
	case len(offenders) > 0:
		check.Status, check.Evidence = Failed, []parse.Line{offence.line}
		check.Message = fmt.Sprintf("%s is %s", pattern.name, offence.value)
		if check.Hosts = slices.DeleteFunc(unique(offenders), equals("")); len(check.Hosts) > 0 {
			check.Message += " on " + words.Hosts(check.Hosts)
		}
		check.Message += fmt.Sprintf(", and the policy %s %s", map[bool]string{true: "requires", false: "forbids"}[required], pattern)
	case len(seen) == 0:
		j.needsRun(Check{ID: check.ID, Subject: check.Subject, Message: "no input shows whether " + pattern.name + " is set", Advice: collectVariables})
		return
	case required:
		check.Message = pattern.String() + " is set"
	}
	j.add(check)
}

const notSet = "not set"

// loggedAs holds the settings that NCCL logs under another name.
var loggedAs = map[string]variablePattern{
	"NCCL_P2P_DISABLE": {name: "NCCL_P2P_LEVEL", value: "LOC"},
}

// settings returns a variable's value on each host that logs its variables, or else for the job as a whole.
func (j *judge) settings(pattern variablePattern) []sighting {
	jobWide, stated := j.job.Env[pattern.name]
	if !diff.LogsVariables(j.result) {
		if stated {
			return []sighting{{value: jobWide.Value, line: jobWide.Line}}
		}
		if slices.ContainsFunc(j.result.Inputs, func(in ncclscope.Input) bool { return !j.ran && slices.Contains(in.Kinds, parse.KindSettings) }) {
			return []sighting{{value: notSet}}
		}
		return nil
	}
	var seen []sighting
	for _, host := range j.job.Hosts {
		setting := jobWide
		for _, process := range host.Processes {
			if alias, ok := loggedAs[pattern.name]; ok && process.Env[alias.name].Value == alias.value {
				setting = process.Env[alias.name]
				setting.Value = "1"
			}
			setting = process.Env[pattern.name].Or(setting)
		}
		if !setting.Known() {
			setting.Value = notSet
		}
		if len(host.Processes) > 0 {
			seen = append(seen, sighting{value: setting.Value, host: host.Name, line: setting.Line})
		}
	}
	return seen
}
