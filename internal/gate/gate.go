// Package gate decides whether a run passes. It fails closed: what could not be checked never passes.
package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Status is the outcome of a Check. A Report's is Failed, Undecided or Passed.
type Status string

// The statuses.
const (
	Failed    Status = "failed"
	Undecided Status = "undecided" // the inputs are too little to tell
	Warned    Status = "warning"   // worth a look, and passes
	Waived    Status = "waived"
	Skipped   Status = "skipped" // not required, and could not run
	Passed    Status = "passed"
)

var gravestFirst = []Status{Failed, Undecided, Warned, Waived, Skipped, Passed}

// Check is one thing that the gate looked at.
type Check struct {
	// ID is a rule's id, or a key of checkTitles.
	ID string `json:"id"`
	// Subject tells apart the checks with one ID: a benchmark, a variable.
	Subject  string       `json:"subject"`
	Status   Status       `json:"status"`
	Message  string       `json:"message"`
	Advice   string       `json:"advice"` // the fix, or what to collect
	Hosts    []string     `json:"hosts"`
	Evidence []parse.Line `json:"evidence"`
	Waiver   string       `json:"waiver"` // the reason, where Status is Waived
}

// checkTitles describes the checks that are not rules.
var checkTitles = map[string]string{
	"inputs":        "Every input can be read",
	"findings":      "No finding is grave enough to fail",
	hostCheck:       "A host of a fleet does as well as the others",
	"ranks":         "Every rank is there",
	"benchmark":     "Every launch of nccl-tests ran to its end",
	"bandwidth":     "busbw is what the hardware gives when healthy",
	"baseline":      "Nothing is worse than in the baseline",
	"waiver":        "A waiver is in use and has not expired",
	"gpu":           "The GPU is the stated model",
	"intra":         "The GPUs are linked as stated",
	"nic-gbps":      "The NICs have the stated speed",
	"gpus-per-node": "Each node has its GPUs",
	"nics-per-node": "Each node has its NICs",
	"network":       "Traffic between nodes takes the required network",
	"transports":    "Connections use only the allowed transports",
	"gdr":           "GPUDirect RDMA is as required",
	"nvls":          "NVLS is as required",
	"validation":    "nccl-tests checked its results",
	"nccl":          "NCCL's version is in range",
	"driver":        "The CUDA driver's version is in range",
	"variables":     "Required variables are set, and forbidden ones are not",
}

// Report is the gate's decision.
type Report struct {
	Schema   int     `json:"schema"`
	Status   Status  `json:"status"`
	Headline string  `json:"headline"`
	Checks   []Check `json:"checks"` // the gravest first
	// Analysis is nil where nothing could be read.
	Analysis *ncclscope.Result `json:"analysis"`
}

// Options is everything but the run that bears on the decision.
type Options struct {
	Policy   Policy
	Baseline *ncclscope.Result
	// HardwareOnly skips what needs a run, where the inputs hold none, instead of leaving it undecided.
	HardwareOnly bool
	Now          time.Time // for the waivers
}

// judge collects the checks of one run.
type judge struct {
	Options
	result *ncclscope.Result
	stated hardware.Hints
	checks []Check
	// ran is false where the inputs only describe hardware.
	ran bool
	// waivedRules holds the rules whose findings were all waived, and usedWaivers the policy's waivers that served.
	waivedRules   map[string]bool
	usedWaivers   map[int]bool
	waiverReasons map[string]string // by rule
}

// Decide gates an analysis.
func Decide(result *ncclscope.Result, options Options) *Report {
	j := &judge{
		Options: options, result: result,
		waivedRules: map[string]bool{}, usedWaivers: map[int]bool{}, waiverReasons: map[string]string{},
	}
	for key, value := range result.Stated {
		_ = j.stated.Assume(key, value) // the analysis took it
	}
	j.ran = len(result.Launches) > 0 || slices.ContainsFunc(result.Inputs, func(input ncclscope.Input) bool {
		return slices.ContainsFunc(input.Kinds, func(kind parse.Kind) bool {
			return slices.Contains([]parse.Kind{parse.KindLog, parse.KindTests, parse.KindTorch, parse.KindRAS}, kind)
		})
	})
	j.checkFindings()
	j.checkFleet()
	j.checkRanks()
	j.checkHardware()
	j.checkRequirements()
	j.checkVariables()
	j.checkInputs()
	j.checkLaunches()
	j.checkBandwidth()
	j.checkBaseline()
	j.checkWaivers()
	return newReport(j.checks, result, j.passedHeadline())
}

// Unreadable is the report on inputs of which nothing could be read.
func Unreadable(cause error) *Report {
	var checks []Check
	for line := range strings.Lines(cause.Error()) {
		checks = append(checks, Check{ID: "inputs", Status: Undecided, Message: strings.TrimSpace(line)})
	}
	checks[len(checks)-1].Advice = CollectRun
	return newReport(checks, nil, "")
}

func newReport(checks []Check, analysis *ncclscope.Result, passed string) *Report {
	slices.SortStableFunc(checks, func(a, b Check) int {
		return cmp.Compare(slices.Index(gravestFirst, a.Status), slices.Index(gravestFirst, b.Status))
	})
	for i := range checks {
		checks[i].Hosts = append([]string{}, checks[i].Hosts...)
		checks[i].Evidence = slices.DeleteFunc(append([]parse.Line{}, checks[i].Evidence...),
			func(line parse.Line) bool { return !line.Seen() })
	}
	report := &Report{Schema: ncclscope.Schema, Status: Passed, Headline: passed, Checks: checks, Analysis: analysis}
	if first := checks[0]; first.Status == Failed || first.Status == Undecided {
		report.Status, report.Headline = first.Status, first.Message
	}
	return report
}

func (j *judge) passedHeadline() string {
	counts := map[Status]int{}
	for _, check := range j.checks {
		counts[check.Status]++
	}
	headline := words.Count(counts[Passed], "check") + " passed"
	if counts[Waived] > 0 {
		headline += fmt.Sprintf(", %d waived", counts[Waived])
	}
	if counts[Warned] > 0 {
		headline += ", " + words.Count(counts[Warned], "warning")
	}
	if !j.ran {
		headline += "; no run was given, so no bandwidth was checked"
	}
	return headline
}

func (j *judge) add(check Check) { j.checks = append(j.checks, check) }

func (j *judge) pass(id, format string, args ...any) {
	j.add(Check{ID: id, Status: Passed, Message: fmt.Sprintf(format, args...)})
}

// CollectRun says what to collect where there is no usable run.
const CollectRun = "Run all_reduce_perf -b 8 -e 8G -f 2 with NCCL_DEBUG=INFO, and pass the whole output of every rank."

const (
	collectAgain    = "Collect it again, or leave it out if it is no part of the run."
	collectLog      = "Run with NCCL_DEBUG=INFO, and pass the output of every rank."
	collectTopology = "Add the file that NCCL_TOPO_DUMP_FILE writes, or the folder of ncclscope collect."
)

// needsRun adds a required check that only a run could answer, and this one does not.
func (j *judge) needsRun(check Check) {
	switch check.Status = Undecided; {
	case !j.ran && j.HardwareOnly:
		check.Status, check.Advice = Skipped, ""
	case !j.ran:
		check.Advice += " To gate the hardware before any run, pass --hardware-only."
	}
	j.add(check)
}
