package ncclscope

import (
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Benchmark is one nccl-tests table, or one prediction, with its expectation at each size.
type Benchmark struct {
	Collective *parse.Collective `json:"collective"`
	Ranks      *int              `json:"nranks"`
	Nodes      *int              `json:"nodes"`
	// Machine is the name by which a prediction asked for a system of the catalogue.
	Machine string `json:"machine,omitempty"`
	// Source is where the table starts. It is nil for a prediction.
	Source *parse.Line `json:"source"`
	Hosts  []string    `json:"hosts"`
	// Options lists the flags of nccl-tests that change the figures: "-g 4", "-G". It is nil without a banner.
	Options []string `json:"options"`
	// Command is true where the command line that started it is in the inputs.
	Command bool `json:"command"`
	// Datatype and ReduceOp are as the rows name them: "float" and "sum".
	Datatype *string `json:"datatype"`
	ReduceOp *string `json:"redop"`
	// Devices counts the GPUs of the table's device list, in all the groups of a split run.
	Devices int `json:"devices"`
	// Finished is true where the table's footer was printed.
	Finished bool      `json:"finished"`
	Hardware *Hardware `json:"hardware"`
	// Standing and Reason are the verdict. Standing is nil for a prediction.
	Standing *rules.Standing `json:"standing"`
	Reason   string          `json:"reason"`
	// Shortfall is the part of the table that falls short beside its plateau, or nil.
	Shortfall *rules.Shortfall `json:"shortfall"`
	// Healthy is the same verdict, against the replay with every finding fixed.
	// It is nil where there is none to be had.
	Healthy *Verdict `json:"healthy"`
	// KeyRow is the index of the row that the verdict and the bottleneck speak of.
	KeyRow      *int     `json:"key_row"`
	Bottleneck  *string  `json:"bottleneck"`
	Arithmetic  *string  `json:"arithmetic"`
	Assumptions []string `json:"assumptions"`
	Rows        []Row    `json:"rows"`
	Suspicion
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
	// Source is the row as it was printed. It is nil for a prediction.
	Source *parse.Line `json:"source,omitempty"`
}
