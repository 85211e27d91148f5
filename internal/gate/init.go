package gate

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/diff"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Objection returns the check that keeps a run from serving as the model for a policy, or nil.
// A figure a little under the range is none: a policy is how a fleet says that this is its normal.
func (r *Report) Objection() *Check {
	slow := slices.ContainsFunc(r.Analysis.Benchmarks, func(b ncclscope.Benchmark) bool {
		return value(b.Standing) == rules.Slow
	})
	for _, check := range r.Checks {
		if check.Status == Undecided || check.Status == Failed && (check.ID != "bandwidth" || slow) {
			return &check
		}
	}
	return nil
}

// policyDraft is a policy being written.
type policyDraft struct{ strings.Builder }

func (d *policyDraft) linef(format string, args ...any) {
	d.WriteString(words.Printable(fmt.Sprintf(format, args...)) + "\n")
}

// setting writes a key, or comments it out with an example where the run gives no one value.
func (d *policyDraft) setting(key, value, example, comment string) {
	line := key + ": " + value
	if value == "" {
		line = "# " + key + ": " + example
	}
	d.linef("  %-32s # %s", line, comment)
}

// Draft writes a commented policy that the run passes.
func Draft(r *ncclscope.Result) string {
	var d policyDraft
	d.linef("# A policy for ncclscope gate, taken from a good run: %s", r.Summary)
	d.linef("format: %d", policyFormat)
	d.hardware(r)
	d.requirements(r)
	d.variables(r)
	d.bandwidth(r)
	d.WriteString(`
# The severity of finding that fails: error, or warning for both.
fail-on: error

# Findings to let pass. A waiver that is unused or has expired is reported.
waivers:
  # - rule: pcie-downgraded
  #   hosts: [node17, "spare*"]
  #   reason: The riser is on order.
  #   expires: 2030-01-31
`)
	return d.String()
}

// sole is the value that all sightings share, or empty.
func sole(seen []sighting) string {
	for _, s := range seen {
		if s.value != seen[0].value {
			return ""
		}
	}
	if len(seen) == 0 {
		return ""
	}
	return seen[0].value
}

// least is the smallest of some counts.
func least(seen []sighting) string {
	fewest := 0
	for i, s := range seen {
		if n, _ := strconv.Atoi(s.value); i == 0 || n < fewest {
			fewest = n
		}
	}
	return positive(fewest)
}

func quoted(text string) string {
	if text == "" {
		return ""
	}
	return strconv.Quote(text)
}

// knownHardware returns the --assume keys that the run does not guess, by its largest benchmark or else its topologies.
func knownHardware(r *ncclscope.Result) map[string]string {
	known := map[string]string{"gpu": sole(gpuModels(r)), "intra": sole(gpuLinks(r))}
	ranks := 0
	for _, b := range r.Benchmarks {
		if h := b.Hardware; h != nil && value(b.Ranks) > ranks {
			ranks = *b.Ranks
			known = map[string]string{
				"gpu": value(h.GPU), "intra": string(h.Intra), "net": string(value(h.Network)),
				"nics": positive(value(h.NICs)),
			}
			if h.NICGbps != nil {
				known["nic-gbps"] = fmt.Sprint(*h.NICGbps)
			}
			for _, key := range h.Assumed {
				delete(known, key)
			}
		}
	}
	// What the user stated is what is installed, which may be more than this run used.
	maps.Copy(known, r.Stated)
	return known
}

func (d *policyDraft) hardware(r *ncclscope.Result) {
	known := knownHardware(r)
	d.linef("")
	d.linef("# What is installed, in the keys of --assume. It supplies what the inputs do not")
	d.linef("# say, and inputs that show less fail.")
	d.linef("hardware:")
	d.setting("gpu", quoted(known["gpu"]), "H100-SXM", "the model")
	d.setting("intra", known["intra"], "nvswitch", "how the GPUs of a node are linked")
	d.setting("net", known["net"], "ib", "the fabric")
	d.setting("nics", known["nics"], "8", "ports for each node")
	d.setting("nic-gbps", known["nic-gbps"], "400", "the speed of each")
	d.setting("nodes", known["nodes"], "2", "a run on fewer fails")
	for _, key := range []string{
		"machine", "ranks", "oversubscription", "nccl", "collective", "gdr", "p2p", "nvls", "sharp",
	} {
		if known[key] != "" {
			d.setting(key, quoted(known[key]), "", "as given with --assume")
		}
	}
}

func (d *policyDraft) requirements(r *ncclscope.Result) {
	var used []string
	for _, s := range transports(r) {
		used = append(used, s.value)
	}
	allowed := ""
	if len(used) > 0 {
		allowed = "[" + strings.Join(unique(used), ", ") + "]"
	}
	// That a feature is on is worth holding on to. That it is off is not.
	ifOn := func(seen []sighting) string { return map[string]string{"on": "on"}[sole(seen)] }
	network, nics := "", ""
	if slices.Contains(used, string(parse.NET)) || len(r.Communicators) == 0 {
		network, nics = quoted(sole(observed(r, ncclscope.SubjectNetwork))), least(nicCounts(r))
	}
	d.linef("")
	d.linef("# What the inputs must show. A requirement that cannot be checked does not pass.")
	d.linef("require:")
	d.setting("gpus-per-node", sole(gpuCounts(r)), "8", "exactly")
	d.setting("nics-per-node", nics, "8", "at least, as NCCL lists them")
	d.setting("network", network, "IB", `as in "Using network"`)
	d.setting("transports", allowed, "[P2P, NET]", "those allowed, of P2P, SHM, NET and COLLNET")
	d.setting("gdr", ifOn(observed(r, ncclscope.SubjectGDR)), "on", "GPUDirect RDMA, on every host")
	d.setting("nvls", ifOn(observed(r, ncclscope.SubjectNVLS)), "on", "NVLink SHARP")
	d.setting("validation", ifOn(observed(r, ncclscope.SubjectValidation)), "on", "nccl-tests checks its results")
	d.setting("nccl", atLeastOldest(observed(r, ncclscope.SubjectNCCL)), `">=2.21, <2.28"`, "a range of versions")
	d.setting("driver", atLeastOldest(drivers(r)), `">=12.4"`, "the CUDA driver")
}

func atLeastOldest(seen []sighting) string {
	var oldest parse.Version
	name := ""
	for _, s := range seen {
		if version, ok := parsed.VersionNamed(s.value); ok && (name == "" || version < oldest) {
			oldest, name = version, s.value
		}
	}
	if name == "" {
		return ""
	}
	return quoted(">=" + name)
}

// debugging lists settings that people leave behind in an image, and that cost bandwidth.
var debugging = []variablePattern{
	{name: "NCCL_ALGO", anyValue: true}, {name: "NCCL_PROTO", anyValue: true},
	{name: "NCCL_IB_DISABLE", value: "1"}, {name: "NCCL_P2P_DISABLE", value: "1"},
}

func (d *policyDraft) variables(r *ncclscope.Result) {
	j := &judge{result: r, ran: true}
	logged := diff.LogsVariables(r)
	d.linef("")
	d.linef("# NAME or NAME=VALUE, as NCCL logs them.")
	d.linef("variables:")
	d.linef("  required:")
	names := map[string]bool{}
	for _, host := range r.Hosts {
		for name := range host.Variables {
			names[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		setting := sole(j.settings(variablePattern{name: name}))
		if logged && setting != "" && setting != notSet && variableName.MatchString(name) && !diff.Incidental(name) {
			d.linef("    - %s", quoted(name+"="+setting))
		}
	}
	d.linef("    # - NCCL_IB_HCA")
	d.linef("  forbidden:")
	for _, pattern := range debugging {
		if logged && sole(j.settings(pattern)) == notSet {
			d.linef("    - %s", pattern)
		} else {
			d.linef("    # - %s", pattern)
		}
	}
}

const (
	// A drafted floor covers the last sizes of the sweep, and leaves this much for noise.
	draftedSizes = 4
	draftedSlack = 0.92
)

func (d *policyDraft) bandwidth(r *ncclscope.Result) {
	d.linef("")
	d.linef("# The least share of the busbw expected of healthy hardware. Without an entry,")
	d.linef("# a benchmark must reach the expected range.")
	d.linef("bandwidth:")
	floors, reach := map[parse.Collective]*floor{}, largestSizesOf(r)
	for _, b := range r.Benchmarks {
		if rows := measuredRows(b, false); len(rows) > 0 && b.Collective != nil && reach.endsSweep(b) {
			// A power of two, so that it is exact in the file.
			from := int64(1) << int(math.Log2(float64(keyRow(b, rows).bytes)/draftedSizes/rounding))
			if f := floors[*b.Collective]; f == nil || from < f.from {
				floors[*b.Collective] = &floor{collective: *b.Collective, from: from}
			}
		}
	}
	for _, collective := range slices.Sorted(maps.Keys(floors)) {
		f, share := floors[collective], math.Inf(1)
		for _, b := range r.Benchmarks {
			if covered := f.covered(b, measuredRows(b, false), measuredRow{}); len(covered) > 0 {
				share = min(share, worst(covered).share())
			}
		}
		d.linef("  - collective: %s", collective)
		d.linef("    from: %s", words.Size(f.from))
		d.linef("    min-share: %.2f   # this run reached %.2f",
			max(0.01, math.Floor(100*draftedSlack*min(share, 1))/100), share)
	}
	if len(floors) == 0 {
		d.linef("  # - {collective: all_reduce, from: 1G, min-share: 0.85}")
	}
}
