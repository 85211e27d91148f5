package ncclscope

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/rules"
	"github.com/ncclscope/ncclscope/topo"
)

// Schema is the version of the Result's JSON form.
const Schema = 1

// Result is the whole analysis, from which every view is drawn. It survives a
// round trip through JSON, but for the fields that point into the model. What
// is not known is nil, never 0. Bandwidths are GB/s.
type Result struct {
	Schema int `json:"schema"`
	// Summary describes the job in one line: "2 nodes × 8 A100, NCCL 2.11.4, InfiniBand 4 × 200 Gb/s". It is empty if nothing is known.
	Summary string `json:"summary"`
	// Headline is the answer in one sentence: the root cause, or that all is normal, or what cannot be told.
	Headline      string         `json:"headline"`
	Coverage      Coverage       `json:"coverage"`
	Findings      []Finding      `json:"findings"`
	Benchmarks    []Benchmark    `json:"benchmarks"`
	Hosts         []Host         `json:"hosts"`
	Communicators []Communicator `json:"communicators"`
	Topologies    []Topology     `json:"topologies"`
	// Variables holds the NCCL variables that no process printed: from --env, nccl.conf and pasted command lines.
	Variables map[string]string `json:"variables"`
	Inputs    []Input           `json:"inputs"`
	// Skipped names the inputs that could not be read.
	Skipped []Skipped `json:"skipped"`

	Job *topo.Job `json:"-"`
}

// Coverage says how much of the job the logs show.
type Coverage struct {
	// RanksSeen of Ranks printed a line, in the largest communicator.
	RanksSeen int  `json:"ranks_seen"`
	Ranks     *int `json:"ranks"`
	Launches  int  `json:"launches"`
	// Summary is a sentence: "16 of 32 ranks seen, on 2 hosts".
	Summary string `json:"summary"`
}

// Input is one file that was read.
type Input struct {
	Path              string       `json:"path"`
	Kinds             []parse.Kind `json:"kinds"`
	NCCLLines         int          `json:"nccl_lines"`
	UnrecognizedLines int          `json:"unrecognized_lines"`
	OverlongLines     int          `json:"overlong_lines"`
	// TornLines counts the NCCL lines that another process wrote into.
	TornLines int `json:"torn_lines"`
	// Problems names the parts that were passed over, each as "path:line: cause".
	Problems []string `json:"problems"`
}

// Skipped is an input that could not be read.
type Skipped struct {
	Path  string `json:"path"`
	Cause string `json:"cause"`
	// Unrelated is true for a file that was read whole and holds nothing of NCCL, as against one that is missing or damaged.
	Unrelated bool `json:"unrelated"`
}

// Host is one machine of the job.
type Host struct {
	Name   string  `json:"name"` // empty where the lines have lost it
	NCCL   *string `json:"nccl"`
	GDRDMA *bool   `json:"gdrdma"` // nil if it printed no network connection
	GPU    *string `json:"gpu"`
	// Toolkit is what NCCL was built for: "cuda12.4".
	Toolkit *string `json:"toolkit"`
	// Driver is the CUDA driver's version: "12.4".
	Driver *string `json:"driver"`
	// Network is NCCL's name for the one in use: "IB", "Socket", "AWS Libfabric".
	Network   *string           `json:"network"`
	NICs      []string          `json:"nics"`        // as NCCL listed them
	NICsInUse *int              `json:"nics_in_use"` // nil if it printed no network connection
	Variables map[string]string `json:"variables"`
}

// Communicator is a group of ranks.
type Communicator struct {
	ID         *string           `json:"id"` // nil for the connections that cannot be attributed
	Ranks      *int              `json:"nranks"`
	RanksSeen  int               `json:"ranks_seen"`
	Nodes      *int              `json:"nodes"`
	Transports []parse.Transport `json:"transports"`
	Channels   *int              `json:"channels"`
	// NVLSChannels is nil where the version does not print the count.
	NVLSChannels *int `json:"nvls_channels"`
	// Workload lists the logged operations with their expected time, the costliest first, where no benchmark ran on it.
	// Of communicators that are alike, only the first has it.
	Workload []Workload `json:"workload"`
	// Assumptions are those of the Workload.
	Assumptions []string `json:"assumptions"`
}

// Workload is a communicator's operations of one kind and size.
type Workload struct {
	Collective     parse.Collective `json:"collective"`
	Bytes          int64            `json:"bytes"`
	Count          int              `json:"count"`
	Algorithm      *parse.Algorithm `json:"algo"`
	Protocol       *parse.Protocol  `json:"proto"`
	ExpectedMicros *float64         `json:"expected_us"`
	ExpectedBusBW  *float64         `json:"expected_busbw"`
}

// Topology is one dump, GRAPH listing, matrix or NVLink listing.
type Topology struct {
	Path  string     `json:"path"`
	Line  int        `json:"line"`
	Kind  parse.Kind `json:"kind"`
	Host  *string    `json:"host"`
	GPUs  int        `json:"gpus"`
	NICs  int        `json:"nics"`
	GPU   *string    `json:"gpu"`
	Intra topo.Intra `json:"intra,omitempty"`
	// NICGbps has the speed of each NIC, where the topology states it.
	NICGbps []float64 `json:"nic_gbps"`
	// NICDistances has, for each GPU, the path to its nearest NIC.
	NICDistances []parse.PathType `json:"nic_distances"`
}

// Finding is a conclusion of a rule.
type Finding struct {
	Rule       string         `json:"rule"`
	Severity   rules.Severity `json:"severity"`
	Message    string         `json:"message"`
	Detail     string         `json:"detail"`
	Hosts      []string       `json:"hosts"`
	Ranks      []int          `json:"ranks"`
	Fix        string         `json:"fix"`
	Confirm    *string        `json:"confirm"`
	Workaround *string        `json:"workaround"`
	CausedBy   *string        `json:"caused_by"`
	Cost       *Cost          `json:"cost"`
	Evidence   []parse.Line   `json:"evidence"`
}

// Cost is what one fault takes from one operation: the replay as configured beside the replay with that fault fixed.
type Cost struct {
	Collective    parse.Collective `json:"collective"`
	Bytes         int64            `json:"bytes"`
	ExpectedBusBW float64          `json:"expected_busbw"`
	FixedBusBW    float64          `json:"fixed_busbw"`
	// Assumed is true where the figures rest on hardware that we guessed.
	Assumed bool `json:"assumed"`
}

// Benchmark is one nccl-tests table, or one prediction, with its expectation at each size.
type Benchmark struct {
	Collective *parse.Collective `json:"collective"`
	Ranks      *int              `json:"nranks"`
	Nodes      *int              `json:"nodes"`
	// Source is where the table starts. It is nil for a prediction.
	Source *parse.Line `json:"source"`
	Hosts  []string    `json:"hosts"`
	// Options lists the flags of nccl-tests that change the figures: "-g 4", "-G". It is nil without a banner.
	Options []string `json:"options"`
	// Finished is true where the table's footer was printed.
	Finished bool      `json:"finished"`
	Hardware *Hardware `json:"hardware"`
	// Standing and Reason are the verdict. Standing is nil for a prediction.
	Standing *rules.Standing `json:"standing"`
	Reason   string          `json:"reason"`
	// KeyRow is the index of the row that the verdict and the bottleneck speak of.
	KeyRow      *int     `json:"key_row"`
	Bottleneck  *string  `json:"bottleneck"`
	Arithmetic  *string  `json:"arithmetic"`
	Assumptions []string `json:"assumptions"`
	Rows        []Row    `json:"rows"`

	// Model is nil for a prediction.
	Model *topo.Benchmark `json:"-"`
}

// Hardware is what a Benchmark's expectation takes the cluster to be, by its most common kind of node.
type Hardware struct {
	Summary     string        `json:"summary"`
	GPU         *string       `json:"gpu"`
	GPUsPerNode int           `json:"gpus_per_node"`
	Intra       topo.Intra    `json:"intra"`
	Network     *topo.Network `json:"net"`
	NICs        *int          `json:"nics"`
	NICGbps     *float64      `json:"nic_gbps"`
	NCCL        string        `json:"nccl"`
	// Assumed lists the --assume keys whose values are our guess.
	Assumed []string `json:"assumed"`
	// Firm is true where nothing that bounds the bandwidth is a guess.
	Firm bool `json:"firm"`
}

// Row is one size of a Benchmark. No expected figure is computed from a measured one.
type Row struct {
	Bytes          int64            `json:"bytes"`
	MeasuredMicros *float64         `json:"measured_us"`
	MeasuredBusBW  *float64         `json:"measured_busbw"`
	InPlaceMicros  *float64         `json:"in_place_us"`
	InPlaceBusBW   *float64         `json:"in_place_busbw"`
	Algorithm      *parse.Algorithm `json:"algo"`
	Protocol       *parse.Protocol  `json:"proto"`
	NCCLMicros     *float64         `json:"nccl_us"`
	// The replay of the job as it was configured, faults included, and the range of a run with no hidden fault.
	ExpectedMicros *float64 `json:"expected_us"`
	ExpectedBusBW  *float64 `json:"expected_busbw"`
	LowBusBW       *float64 `json:"low_busbw"`
	HighBusBW      *float64 `json:"high_busbw"`
	// The replay with every finding fixed, and the low end of its range.
	HealthyBusBW    *float64 `json:"healthy_busbw"`
	HealthyLowBusBW *float64 `json:"healthy_low_busbw"`
}

// String writes the cost as a sentence.
func (c Cost) String() string {
	sentence := fmt.Sprintf("%s at %s is expected at %s GB/s as it is, and at %s once this is fixed", c.Collective, words.Size(c.Bytes), words.Figure(c.ExpectedBusBW), words.Figure(c.FixedBusBW))
	if c.Assumed {
		sentence += " (on assumed hardware)"
	}
	return sentence + "."
}
