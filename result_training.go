package ncclscope

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/training"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Training says where the time of a step goes, from the traces of one run. Times are microseconds on the
// average traced rank. Where the traces mark no steps, they are of all that was recorded.
type Training struct {
	Source parse.Line `json:"source"`
	// Summary describes the traces in one line.
	Summary   string `json:"summary"`
	Ranks     *int   `json:"nranks"`
	RanksSeen int    `json:"ranks_seen"`
	Steps     *int   `json:"steps"`
	// Answer says whether the network makes this job slow.
	Answer string `json:"answer"`
	// StepMicros is computation, exposed communication and idle time. These three are nil for NCCL Inspector's records.
	StepMicros    *float64 `json:"step_us"`
	ComputeMicros *float64 `json:"compute_us"`
	IdleMicros    *float64 `json:"idle_us"`
	// CommunicationMicros is the time of NCCL's kernels. ExposedMicros is what computation does not hide of it.
	CommunicationMicros float64 `json:"communication_us"`
	ExposedMicros       float64 `json:"exposed_us"`
	// Parts divides ExposedMicros. A part that cannot be told is left out.
	Parts []StepPart `json:"parts"`
	// ByRank has the ranks that spend least and most time in NCCL, and some between.
	ByRank []RankStep `json:"by_rank"`
	// Lacks says what these traces cannot show, and how to record it.
	Lacks []string `json:"lacks"`
	// Suspicion has the faults that would explain the slowest transfers.
	Suspicion
}

// StepPart is one reason for which a step waits for communication.
type StepPart struct {
	// Part is "waiting", "slow", "small", "hardware", "unjudged" or "unsplit".
	Part   string  `json:"part"`
	Title  string  `json:"title"`
	Micros float64 `json:"us"`
	Detail string  `json:"detail"` // who or what; may be empty
}

// RankStep is one rank's average step.
type RankStep struct {
	Rank           *int    `json:"rank"`
	Host           *string `json:"host"`
	Late           bool    `json:"late"`
	ComputeMicros  float64 `json:"compute_us"`
	WaitingMicros  float64 `json:"waiting_us"`
	TransferMicros float64 `json:"transfer_us"`
	IdleMicros     float64 `json:"idle_us"`
}

// StepCost is what one fault takes from each step of a traced job.
type StepCost struct {
	Micros     float64 `json:"us"`
	StepMicros float64 `json:"step_us"`
	// Assumed is true where the figure rests on hardware that we guessed.
	Assumed bool `json:"assumed"`
}

// String writes the cost as a sentence.
func (c StepCost) String() string {
	sentence := fmt.Sprintf("about %s of each step of %s", words.Duration(c.Micros), words.Duration(c.StepMicros))
	if c.Assumed {
		sentence += " (on assumed hardware)"
	}
	return sentence + "."
}

// micros rounds a time that may rightly be 0.
func micros(value float64) float64 { return *cmp.Or(estimate(value), new(0.0)) }

func (e *engines) describeTraining(run tracedRun, findings []rules.Finding) Training {
	step, late := run.Divide(e.expectationsOn(run.sites, findings...)), run.Late()
	described := Training{
		Source: run.Line(), Summary: run.summary(), Ranks: nonZero(run.WorldSize), RanksSeen: len(run.Ranks), Steps: nonZero(run.Steps()),
		Answer: run.Answer(step), CommunicationMicros: micros(step.Communicating), ExposedMicros: micros(step.Exposed),
		Parts: run.parts(step, late, run.SlowKinds()), ByRank: run.byRank(late), Lacks: orEmpty(run.Lacks(step, run.sites)),
	}
	described.Suspicion = e.suspectsOfTransfers(run)
	if run.Timeline {
		described.StepMicros, described.ComputeMicros = new(micros(step.Micros)), new(micros(step.Computing))
		described.IdleMicros = new(micros(step.Idle))
	}
	return described
}

func (run tracedRun) summary() string {
	first := run.Ranks[0].Traces[0]
	source := "Profiler traces"
	if !run.Timeline {
		source = "NCCL Inspector records"
	}
	parts := []string{source + " of " + words.Count(len(run.Ranks), "rank")}
	if len(run.Ranks) < run.WorldSize {
		parts[0] = fmt.Sprintf("%s of %d of %d ranks", source, len(run.Ranks), run.WorldSize)
	}
	if nodes := run.Nodes(); nodes.Firm() {
		parts[0] += " on " + words.Count(nodes.Value, "node")
	}
	if steps := run.Steps(); steps > 0 {
		parts = append(parts, words.Count(steps, "step"))
	}
	if first.GPU != "" {
		parts = append(parts, first.GPU)
	}
	if first.Version != 0 {
		parts = append(parts, "NCCL "+first.Version.String())
	}
	return strings.Join(parts, ", ")
}

func (run tracedRun) parts(step training.Step, late *training.Lateness, slow []*training.Kind) []StepPart {
	compared, judged := run.Compares(), step.Hardware+step.Small > 0
	who, what := "", ""
	if late != nil {
		who = late.Who()
	} else if step.Waiting >= training.Noticeable*step.Micros {
		who = "no rank is late more than the others"
	}
	if len(slow) > 0 {
		what = fmt.Sprintf("%s of %s", slow[0].Collective, words.Size(slow[0].Bytes))
	}
	parts := []StepPart{}
	add := func(shown bool, part, title string, time float64, detail string) {
		if shown {
			parts = append(parts, StepPart{part, title, micros(time), detail})
		}
	}
	add(compared, "waiting", "waiting for late ranks", step.Waiting, who)
	add(step.Slow > 0 || judged && step.Unsplit+step.Unjudged == 0, "slow",
		"transfers slower than the hardware allows", step.Slow, what)
	add(judged, "small", "messages too small to reach the bandwidth", step.Small, "")
	add(judged, "hardware", "what the hardware costs in any case", step.Hardware, "")
	add(step.Unjudged > 0, "unjudged", "transfer time that cannot be judged", step.Unjudged, "")
	add(step.Unsplit > 0, "unsplit", "waiting or transfer: cannot be told", step.Unsplit, "")
	return parts
}

// shownRanks bounds Training.ByRank.
const shownRanks = 24

func (run tracedRun) byRank(late *training.Lateness) []RankStep {
	steps := each(run.Ranks, func(rank *training.Rank) RankStep {
		step := rank.Step()
		described := RankStep{
			Host: nonZero(rank.Host), Late: late != nil && slices.Contains(late.Ranks, rank), ComputeMicros: micros(step.Computing),
			WaitingMicros: micros(step.Waiting), TransferMicros: micros(step.Exposed - step.Waiting),
		}
		if run.Timeline {
			described.IdleMicros = micros(step.Idle)
		}
		if rank.Number >= 0 {
			described.Rank = &rank.Number
		}
		return described
	})
	if len(steps) <= shownRanks {
		return steps
	}
	slices.SortStableFunc(steps, func(a, b RankStep) int {
		return cmp.Compare(a.WaitingMicros+a.TransferMicros, b.WaitingMicros+b.TransferMicros)
	})
	// The late ranks are at the start. The rest is sampled evenly.
	const head = shownRanks / 2
	shown, rest := slices.Clone(steps[:head]), steps[head:]
	for i := range shownRanks - head {
		shown = append(shown, rest[i*(len(rest)-1)/(shownRanks-head-1)])
	}
	return shown
}

// addTracedWorkloads gives one group of each sort, and the slow ones, their operations. A
// group that the INFO log also shows is that communicator, and any other is added to them.
func (run tracedRun) addTracedWorkloads(job *model.Job, described []Communicator) []Communicator {
	type sort struct {
		description string
		size        int
		collective  parse.Collective
		slow        bool
	}
	shown := map[sort]bool{}
	groups := slices.SortedStableFunc(slices.Values(run.Groups), func(a, b *training.Group) int {
		return cmp.Compare(b.KernelMicros(), a.KernelMicros())
	})
	for _, g := range groups {
		slow := slices.ContainsFunc(g.Kinds, func(kind *training.Kind) bool { return kind.Verdict() == training.Slow })
		key := sort{g.Description, g.Size, g.Kinds[0].Collective, slow}
		if shown[key] || len(shown) >= replayedCommunicators && !slow {
			continue
		}
		shown[key] = true
		at := slices.Index(job.Communicators, run.Logged(g))
		if at < 0 || described[at].Group != nil {
			at = len(described)
			described = append(described, Communicator{
				ID: nonZero(g.Name), Ranks: nonZero(g.Size), RanksSeen: len(g.Traced), Nodes: nonZero(g.Nodes),
				Transports: []parse.Transport{},
			})
		}
		c := &described[at]
		c.Group, c.Assumptions = new(g.String()), []string{}
		c.Workload = each(g.Kinds[:min(len(g.Kinds), listedOperations)], describeKind)
		if cluster := run.sites[g].Cluster; cluster != nil {
			c.Assumptions = append(c.Assumptions, cluster.Assumptions...)
			if cluster.Basis.Nodes > facts.Assumed {
				c.Nodes = cmp.Or(c.Nodes, new(cluster.Nodes()))
			}
		}
	}
	return described
}

func describeKind(kind *training.Kind) Workload {
	transfer, exact := kind.Transfer()
	w := Workload{
		Collective: kind.Collective, Bytes: kind.Bytes, Count: kind.Count(),
		MeasuredMicros: new(micros(transfer)), UpperBound: !exact, Standing: new(rules.Standing(kind.Verdict())),
	}
	if waited, known := kind.Waited(); known {
		w.WaitedMicros = new(micros(waited))
	}
	if expected := kind.Expected; expected != nil {
		w.Algorithm, w.Protocol, w.ExpectedMicros = nonZero(expected.Algorithm), nonZero(expected.Protocol), estimate(expected.Micros)
		w.ExpectedBusBW = estimate(kind.BusBandwidth(expected.Micros))
	}
	return w
}
