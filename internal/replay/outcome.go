// Package replay re-executes NCCL's algorithms as events over the links of a
// cluster, and gives the time, its range, and the link that limits it.
package replay

import (
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
)

// Operation is one collective to replay. An empty Algorithm or Protocol leaves it to the plan.
type Operation = predict.Operation

// Measured is an operation with the time that it really took.
// The replay never reads one; it is what replays are compared with.
type Measured struct {
	Operation
	Micros float64
}

// Outcome is the result of one replay. Bandwidths are busbw, in GB/s.
type Outcome struct {
	Bytes        int64
	Choice       predict.Choice
	Micros       float64
	BusBandwidth float64
	// Low and High bound what a run with no hidden fault should measure.
	Low, High float64
	Limit     Limit
	// Trusted is true where bandwidth and not latency decides the time, so that a run under Low is short of bandwidth.
	// Elsewhere sound runs can take several times as long as the replay.
	Trusted bool
	// Alternative is a slower way in which a sound job may have run the operation,
	// or nil where the inputs leave none open.
	Alternative *Alternative
}

// Alternative is the replay of an algorithm that the plan did not choose, but that no input rules out.
type Alternative struct {
	Choice                  predict.Choice
	Micros                  float64
	BusBandwidth, Low, High float64
	// Why is a clause that says what leaves it open: "a tuner plugin chooses the algorithm".
	Why string
}

// Limit is what keeps an operation from going faster.
type Limit struct {
	// Summary names it for a reader: "node02 stages its network traffic through host memory".
	Summary string
	// Arithmetic leads from the hardware to the figure: "4 NICs × 200 Gb/s ÷ 8 × 96% = 96 GB/s".
	Arithmetic string
	// Latency is true where no link is the limit, but the steps' fixed costs are.
	Latency bool
	Node    int // the limiting node's index, or -1 where all are alike
	// Transport is that of the connections that cross the limiting link, or empty if no link limits.
	Transport parse.Transport
	// Staged is true where the limit lies between a GPU and its NIC, and not in the port.
	Staged bool
	// HostMemory is true where any of the traffic is copied through host memory, be that the limit or not.
	HostMemory bool
}

// Breakdown is an Outcome with an account of its time.
type Breakdown struct {
	Outcome
	// Alone is the time of one operation by itself, which Phases divide. It is more
	// than Micros for broadcast and reduce, where those of a series overlap.
	Alone  float64
	Links  []LinkTime // busiest first
	Phases []Phase    // in the order in which they start; those of a pipeline overlap
}

// LinkTime is how long the busiest link of one kind was at work.
type LinkTime struct {
	Link   string // "NVLink", "PCIe", "host memory", "network port"
	Where  string // the hosts, or empty where all are alike
	Micros float64
}

// Phase is one part of an operation, from its first step on any rank to its last, in microseconds.
type Phase struct {
	Name       string
	Start, End float64
}
