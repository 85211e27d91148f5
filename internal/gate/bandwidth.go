package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
)

func (j *judge) checkBandwidth() {
	asConfigured := j.costsAreWaived()
	served := make([]bool, len(j.Policy.floors))
	reach := largestSizesOf(j.result)
	for _, b := range j.result.Benchmarks {
		if len(b.Rows) == 0 {
			continue
		}
		rows := measuredRows(b, asConfigured)
		blocked, isBlocked := j.whyUndecided(b, rows)
		if !isBlocked {
			j.checkTable(b, rows, reach, served)
			continue
		}
		if reach.endsSweep(b) {
			j.addBandwidth(b, blocked)
		}
		for i, f := range j.Policy.floors {
			served[i] = served[i] || f.isFor(b) && reach.endsSweep(b)
		}
	}
	for i, f := range j.Policy.floors {
		if !served[i] {
			j.needsRun(Check{ID: "bandwidth", Subject: f.String(), Message: "no table measures " + f.String(), Advice: "Run that benchmark over those sizes."})
		}
	}
}

// checkTable applies the policy's floors, marking those that serve, and the verdict. A floor replaces only the
// verdict on the plateau: a part of the table that falls short beside it fails all the same.
func (j *judge) checkTable(b ncclscope.Benchmark, rows []measuredRow, reach largestSizes, served []bool) {
	verdict := j.verdictOn(b)
	key, replaced := keyRow(b, rows), false
	ends, short := reach.endsSweep(b), onlyLatency(b, rows)
	for i, f := range j.Policy.floors {
		if covered := f.covered(b, rows, key); len(covered) > 0 && (ends && !short || f.sizes() != "") {
			served[i], replaced = true, replaced || slices.Contains(covered, key)
			j.addBandwidth(b, f.check(b, covered))
		}
	}
	if part := verdict.Shortfall; part != nil && !short {
		check := checkShortfall(b, verdict, rows)
		if check.Status == Failed || ends {
			j.addBandwidth(b, check)
		}
		if check.Status != Warned {
			return
		}
		verdict.Standing = rules.Normal // the verdict has a dip only beside a sound plateau
	}
	switch {
	case ends && short:
		j.addBandwidth(b, Check{
			Status: Undecided, Evidence: rowEvidence(b, len(b.Rows)-1), Advice: longSweep,
			Message: fmt.Sprintf("%s ends at %s, which measures latency and not bandwidth", benchmarkName(b),
				words.Size(largest(rows).bytes)),
		})
	case replaced:
	case ends || verdict.Standing == rules.Slow:
		j.addBandwidth(b, j.checkPlateau(b, verdict, rows, key))
	}
}

// verdictOn returns the verdict against healthy hardware, or against the job as it was configured where the policy
// accepts that. A table that analyze calls slow is never let off.
func (j *judge) verdictOn(b ncclscope.Benchmark) ncclscope.Verdict {
	if j.costsAreWaived() || *b.Standing == rules.Slow && b.Healthy.Standing != rules.Slow {
		return ncclscope.Verdict{Standing: *b.Standing, Reason: b.Reason, Row: *b.KeyRow, Shortfall: b.Shortfall}
	}
	return *b.Healthy
}

func checkShortfall(b ncclscope.Benchmark, verdict ncclscope.Verdict, rows []measuredRow) Check {
	part := verdict.Shortfall
	at := rowAt(rows, part.Row)
	check := Check{
		Status: Failed, Evidence: rowEvidence(b, part.Row),
		Message: fmt.Sprintf("%s gives %s GB/s %s, where a healthy run reaches %s or more",
			benchmarkName(b), words.Figure(part.MeasuredBusBW), part.Where, words.Figure(at.low)),
	}
	switch verdict.Standing {
	case rules.Slow:
	case rules.SlightlyLow:
		check.Status, check.Advice = Warned, "Repeat the run to see whether that dip stays."
	default:
		check.Status, check.Advice = Undecided, verdict.Reason
	}
	return check
}

// checkPlateau turns the verdict on a table's plateau into a check.
func (j *judge) checkPlateau(b ncclscope.Benchmark, verdict ncclscope.Verdict, rows []measuredRow, key measuredRow) Check {
	peak := slices.MaxFunc(rows, func(a, b measuredRow) int { return cmp.Compare(a.measured, b.measured) })
	at := key
	if verdict.Standing == rules.Normal && key.measured < key.low && peak.measured >= key.low {
		at = peak
	}
	check := Check{Status: Passed, Evidence: rowEvidence(b, at.row)}
	check.Message = fmt.Sprintf("%s, and a healthy run reaches %s or more", at.describe(b), words.Figure(at.low))
	high := value(b.Rows[peak.row].HighBusBW) * peak.expected / value(b.Rows[peak.row].ExpectedBusBW)
	rising := slices.ContainsFunc(j.result.Findings, func(f ncclscope.Finding) bool {
		return f.Kind == rules.KindShortSweep
	})
	switch standing := verdict.Standing; {
	case standing == rules.Slow, standing == rules.SlightlyLow:
		check.Status = Failed
	case standing == rules.Normal && peak.measured < key.low:
		check.Status, check.Message, check.Advice = Warned, at.describe(b)+", which another sound algorithm explains", verdict.Reason
	case standing == rules.Normal && rising && 2*key.low < value(b.Rows[key.row].HighBusBW):
		check.Status, check.Advice = Undecided, longSweep
		check.Message = key.describe(b) + ", but the range at that size is so wide that half the bandwidth would pass"
	case standing == rules.Normal:
	case peak.measured < key.low/2:
		check.Status = Failed // no doubt about the sweep or the slots excuses that much
	case peak.measured < key.low:
		check.Status, check.Advice = Undecided, verdict.Reason
	default:
		check.Status, check.Message = Warned, at.describe(b)+", far above what the known hardware allows"
		check.Advice = "Check what the hardware was taken to be: if that is too little, so is the threshold."
		if peak.measured > implausible*high {
			check.Status = Undecided
		}
	}
	return check
}

// costsAreWaived reports whether the policy accepts every fault that is known to cost bandwidth,
// and with them their cost.
func (j *judge) costsAreWaived() bool {
	return len(j.usedWaivers) > 0 && j.costlyFinding() == nil
}

func (j *judge) addBandwidth(b ncclscope.Benchmark, check Check) {
	check.ID, check.Subject = "bandwidth", cmp.Or(check.Subject, benchmarkName(b))
	if check.Status == Failed {
		check.Hosts, check.Advice = b.Hosts, j.slownessAdvice()
		if cause := j.costlyFinding(); cause != nil {
			check.Message += "; " + cause.Message
			check.Advice = "Fix " + cause.Rule + " first, or waive it if it is meant."
		}
		if check.Waiver = j.waive(slowRule, b.Hosts); check.Waiver != "" {
			check.Status = Waived
		}
	}
	j.add(check)
}

// costlyFinding is the first fault that costs bandwidth and is not waived, or nil.
func (j *judge) costlyFinding() *ncclscope.Finding {
	for _, f := range j.result.Findings {
		if f.Cost != nil && f.Severity != rules.Note && !j.waivedRules[f.Rule] {
			return &f
		}
	}
	return nil
}

// slownessAdvice names the next measurement, for a low figure that no fault explains.
func (j *judge) slownessAdvice() string {
	for _, f := range j.result.Findings {
		if f.Kind == rules.KindShortfall && f.CausedBy != nil {
			return "Fix " + *f.CausedBy + " first."
		}
		if f.Kind == rules.KindShortfall {
			return "The inputs show no cause (" + slowRule + "). " + f.Fix
		}
	}
	for _, f := range j.result.Findings {
		if f.Kind == rules.KindCurve && f.Severity != rules.Note {
			return "See " + f.Rule + ". If this fleet is known to be sound with it, waive " + slowRule + "."
		}
	}
	return "Repeat the run on idle nodes. If this fleet is known to be sound at this figure, set min-share in a policy."
}

const longSweep = "Rerun with -b 8 -e 8G -f 2."

const (
	// leastBytes is nccl-tests' default size. Below it a table says little of bandwidth on any machine.
	leastBytes = 32 << 20
	// A size that takes less than this multiple of a tiny one's time measures latency.
	latencyMultiple = 2
	tinyBytes       = 64 << 10
)

// whyUndecided returns a check if the table cannot be held against an expectation.
func (j *judge) whyUndecided(b ncclscope.Benchmark, rows []measuredRow) (Check, bool) {
	check := Check{Status: Undecided, Evidence: rowEvidence(b, -1)}
	name := benchmarkName(b)
	switch {
	case len(rows) == 0 || b.Healthy == nil:
		check.Message, check.Advice = name+" cannot be held against an expectation", b.Reason
	case !b.Hardware.Firm:
		keys := boundingGuesses(b)
		check.Message = fmt.Sprintf("%s cannot be judged, as no input gives %s", name, words.List(describeKeys(keys)))
		check.Advice = fmt.Sprintf("Pass --assume %s=, or state it under hardware in a policy. %s",
			strings.Join(keys, "= --assume "), collectTopology)
	case value(b.Standing) == rules.OtherConfiguration && len(j.result.Communicators) > 0:
		check.Message, check.Advice = name+" was not measured on the configuration that the log shows", b.Reason+" Gate one run at a time."
	}
	return check, check.Message != ""
}

// bounding describes the --assume keys that bound the bandwidth.
var bounding = map[string]string{
	"gpu": "the GPU model", "intra": "the link between the GPUs", "nodes": "the number of nodes",
	"nics": "the number of NICs", "nic-gbps": "the NICs' speed",
}

func boundingGuesses(b ncclscope.Benchmark) []string {
	return slices.DeleteFunc(slices.Clone(b.Hardware.Assumed), func(key string) bool { return bounding[key] == "" })
}

func describeKeys(keys []string) []string {
	described := make([]string, len(keys))
	for i, key := range keys {
		described[i] = bounding[key]
	}
	return described
}

// implausible is the multiple of the range's high end that shows the hardware to be misjudged,
// and the threshold with it.
const implausible = 1.5
