package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/rules"
)

// reading is one row's measurement beside what it should be.
type reading struct {
	row                     int
	bytes                   int64
	measured, expected, low float64
}

func (r reading) share() float64 { return r.measured / r.expected }

// readingsOf takes the faster half of each row, so that one noisy cell fails nothing.
func readingsOf(b ncclscope.Benchmark, asConfigured bool) []reading {
	var readings []reading
	for i, row := range b.Rows {
		r := reading{row: i, bytes: row.Bytes, measured: value(row.MeasuredBusBW), expected: value(row.HealthyBusBW), low: value(row.HealthyLowBusBW)}
		if asConfigured {
			r.expected, r.low = value(row.ExpectedBusBW), value(row.LowBusBW)
		}
		if r.expected <= 0 || value(row.MeasuredMicros) <= 0 {
			continue
		}
		// The times keep their digits where busbw is printed as 0.00.
		if b.Collective != nil && b.Ranks != nil && r.measured < 1 {
			r.measured = b.Collective.BusFactor(*b.Ranks) * float64(row.Bytes) / *row.MeasuredMicros / 1e3
		}
		if inPlace := value(row.InPlaceMicros); inPlace > 0 && inPlace < *row.MeasuredMicros {
			r.measured *= *row.MeasuredMicros / inPlace
		}
		readings = append(readings, r)
	}
	return readings
}

func (j *judge) checkBandwidth() {
	asConfigured := j.costsAreWaived()
	served := make([]bool, len(j.Policy.floors))
	reach := reachOf(j.result)
	for _, b := range j.result.Benchmarks {
		if len(b.Rows) == 0 {
			continue
		}
		readings := readingsOf(b, asConfigured)
		blocked, isBlocked := j.whyUndecided(b, readings)
		if !isBlocked {
			j.checkTable(b, readings, reach, served)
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

// reach holds the largest size that each benchmark was run to, on each set of hosts.
type reach map[string]int64

func sweepName(b ncclscope.Benchmark) string {
	return benchmarkName(b) + " " + strings.Join(b.Hosts, " ")
}

func lastBytes(b ncclscope.Benchmark) int64 { return b.Rows[len(b.Rows)-1].Bytes }

func reachOf(r *ncclscope.Result) reach {
	sizes := reach{}
	for _, b := range r.Benchmarks {
		if len(b.Rows) > 0 {
			sizes[sweepName(b)] = max(sizes[sweepName(b)], lastBytes(b))
		}
	}
	return sizes
}

// endsSweep is false for a table that is only one step of a sweep: a single size, or small ones, where another table goes further.
func (r reach) endsSweep(b ncclscope.Benchmark) bool {
	return lastBytes(b) == r[sweepName(b)] || len(b.Rows) > 1 && lastBytes(b) >= leastBytes
}

// checkTable applies the policy's floors, marking those that serve, and the default range unless a floor replaces it.
func (j *judge) checkTable(b ncclscope.Benchmark, readings []reading, reach reach, served []bool) {
	key, replaced := keyReading(b, readings), false
	ends, short := reach.endsSweep(b), onlyLatency(b, readings)
	for i, f := range j.Policy.floors {
		if covered := f.covered(b, readings, key); len(covered) > 0 && (ends && !short || f.sizes() != "") {
			served[i], replaced = true, replaced || slices.Contains(covered, key)
			j.addBandwidth(b, f.check(b, covered))
		}
	}
	switch {
	case ends && short:
		j.addBandwidth(b, Check{
			Status: Undecided, Evidence: rowEvidence(b, len(b.Rows)-1), Advice: longSweep,
			Message: fmt.Sprintf("%s ends at %s, which measures latency and not bandwidth", benchmarkName(b), words.Size(largest(readings).bytes)),
		})
	case ends && !replaced:
		check := checkRange(b, readings, key)
		rising := slices.ContainsFunc(j.result.Findings, func(f ncclscope.Finding) bool { return f.Rule == "sweep-too-short" })
		if rising && check.Status == Passed && 2*key.low < value(b.Rows[key.row].HighBusBW) {
			check.Status, check.Advice = Undecided, longSweep
			check.Message = key.describe(b) + ", but the range at that size is so wide that half the bandwidth would pass"
		}
		j.addBandwidth(b, check)
	}
}

// costsAreWaived reports whether the policy accepts every fault that is known to cost bandwidth, and with them their cost.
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
		if f.Rule == slowRule {
			return "The inputs show no cause (" + slowRule + "). " + f.Fix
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
func (j *judge) whyUndecided(b ncclscope.Benchmark, readings []reading) (Check, bool) {
	check := Check{Status: Undecided, Evidence: rowEvidence(b, -1)}
	name := benchmarkName(b)
	switch {
	case len(readings) == 0 || b.Alone:
		check.Message, check.Advice = name+" cannot be held against an expectation", b.Reason
	case !b.Hardware.Firm:
		keys := boundingGuesses(b)
		check.Message = fmt.Sprintf("%s cannot be judged, as no input gives %s", name, words.List(describeKeys(keys)))
		check.Advice = fmt.Sprintf("Pass --assume %s=, or state it under hardware in a policy. %s", strings.Join(keys, "= --assume "), collectTopology)
	case value(b.Standing) == rules.OtherConfiguration && len(j.result.Communicators) > 0:
		check.Message, check.Advice = name+" was not measured on the configuration that the log shows", b.Reason+" Gate one run at a time."
	}
	return check, check.Message != ""
}

// bounding describes the --assume keys that bound the bandwidth.
var bounding = map[string]string{
	"gpu": "the GPU model", "intra": "the link between the GPUs", "nodes": "the number of nodes", "nics": "the number of NICs", "nic-gbps": "the NICs' speed",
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

// largest is the last reading of the largest size.
func largest(readings []reading) reading {
	return slices.MaxFunc(readings, func(a, b reading) int { return cmp.Or(cmp.Compare(a.bytes, b.bytes), a.row-b.row) })
}

func onlyLatency(b ncclscope.Benchmark, readings []reading) bool {
	first, last := readings[0], largest(readings)
	return last.bytes < leastBytes ||
		first.bytes <= tinyBytes && value(b.Rows[last.row].ExpectedMicros) < latencyMultiple*value(b.Rows[first.row].ExpectedMicros)
}

// keyReading is that of the row on which the analysis rests its verdict.
func keyReading(b ncclscope.Benchmark, readings []reading) reading {
	if i := slices.IndexFunc(readings, func(r reading) bool { return b.KeyRow != nil && r.row == *b.KeyRow }); i >= 0 {
		return readings[i]
	}
	return largest(readings)
}

// collapse is the share of the range's low end under which the largest size fails whatever the peak was.
const collapse = 0.75

// implausible is the multiple of the range's high end that shows the hardware to be misjudged, and the threshold with it.
const implausible = 1.5

// checkRange is the check with no policy: the table's peak must reach the range, and its end must not collapse.
func checkRange(b ncclscope.Benchmark, readings []reading, key reading) Check {
	peak := slices.MaxFunc(readings, func(a, b reading) int { return cmp.Compare(a.measured, b.measured) })
	status, at := Passed, key
	switch last := largest(readings); {
	case peak.measured < key.low:
		status = Failed
	case last.measured < collapse*last.low:
		status, at = Failed, last
	case key.measured < key.low:
		at = peak
	}
	check := Check{Status: status, Evidence: rowEvidence(b, at.row), Message: fmt.Sprintf("%s, and a healthy run reaches %s or more", at.describe(b), words.Figure(at.low))}
	switch standing, low := value(b.Standing), value(b.Rows[key.row].LowBusBW); {
	case status == Failed && standing == rules.CannotTell && low/2 < peak.measured && peak.measured < low:
		// The curve may still be rising, which excuses no more than half.
		check.Status, check.Advice = Undecided, b.Reason
	case status == Passed && peak.measured > value(b.Rows[peak.row].HighBusBW) && standing != rules.Normal:
		check.Status, check.Message = Warned, at.describe(b)+", far above what the known hardware allows"
		check.Advice = "Check what the hardware was taken to be: if that is too little, so is the threshold."
		if peak.measured > implausible*value(b.Rows[peak.row].HighBusBW) {
			check.Status = Undecided
		}
	}
	return check
}

func (r reading) describe(b ncclscope.Benchmark) string {
	return fmt.Sprintf("%s gives %s GB/s at %s, %.0f%% of the %s expected", benchmarkName(b), words.Figure(r.measured), words.Size(r.bytes), 100*r.share(), words.Figure(r.expected))
}

func (f floor) isFor(b ncclscope.Benchmark) bool {
	return f.collective == "" || f.collective == value(b.Collective)
}

// rounding allows for nccl-tests, which rounds a size down to whole elements for each rank.
const rounding = 0.99

func (f floor) covered(b ncclscope.Benchmark, readings []reading, key reading) []reading {
	switch {
	case !f.isFor(b):
		return nil
	case f.from == 0 && f.to == 0:
		return []reading{key}
	}
	return slices.DeleteFunc(slices.Clone(readings), func(r reading) bool {
		return float64(r.bytes) < rounding*float64(f.from) || f.to > 0 && r.bytes > f.to
	})
}

func worst(readings []reading) reading {
	return slices.MinFunc(readings, func(a, b reading) int { return cmp.Compare(a.share(), b.share()) })
}

func (f floor) check(b ncclscope.Benchmark, covered []reading) Check {
	at := worst(covered)
	check := Check{Subject: benchmarkName(b) + f.sizes(), Status: Passed, Evidence: rowEvidence(b, at.row)}
	check.Message = fmt.Sprintf("%s, and the policy asks for %.4g%%", at.describe(b), 100*f.share)
	if at.share() < f.share {
		check.Status = Failed
	}
	return check
}

func (f floor) sizes() string {
	var sizes string
	if f.from > 0 {
		sizes = " from " + words.Size(f.from)
	}
	if f.to > 0 {
		sizes += " up to " + words.Size(f.to)
	}
	return sizes
}

func (f floor) String() string { return cmp.Or(string(f.collective), "any collective") + f.sizes() }
