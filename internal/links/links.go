// Package links judges the benchmarks that measure one link at a time: perftest for a NIC, and p2pBandwidthLatencyTest
// and nvbandwidth for the paths inside a node.
package links

import (
	"cmp"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Standing is how a link measured.
type Standing string

// The standings.
const (
	Sound      Standing = "normal"
	Slow       Standing = "slow"
	Missing    Standing = "missing" // GPUs that are wired to each other have no peer access
	CannotTell Standing = "cannot-tell"
)

// Part is what was measured, or is at fault.
type Part int

// The parts.
const (
	NIC      Part = iota // a port and its cable
	NICToGPU             // the way from a GPU's memory to a NIC that is sound itself
	GPUToGPU
	HostToGPU
)

// Verdict judges one run of perftest, or one route of a node's copies.
type Verdict struct {
	// FillsLink is true for a NIC that reaches a usual line rate, where its own port's rate is unknown.
	FillsLink bool

	Part     Part
	Standing Standing
	Host     string // empty if unknown
	Program  string
	// Subject names the link: "mlx5_0 from GPU memory", "GPU 3 and the other GPUs".
	Subject string
	// GBps is one way, and for a matrix that of the paths that Subject names. Expected is 0 where nothing says.
	GBps, Expected float64
	Reason         string // one or two sentences
	Evidence       []parse.Line
	// NIC is the test that a verdict on a NIC is of, and else nil.
	NIC *parsed.NICTest
}

// IsFault reports whether the link is slow or missing.
func (v Verdict) IsFault() bool { return v.Standing == Slow || v.Standing == Missing }

// Judge gives a verdict on each such benchmark of a job, the NICs first.
func Judge(job *model.Job) []Verdict {
	return append(judgeNICs(job), judgeCopies(job)...)
}

// hostOf returns the name that NCCL would print for the host of a test.
func hostOf(named string, input *model.Input) string {
	name, _, _ := strings.Cut(cmp.Or(named, input.HostName()), ".")
	if strings.Trim(name, "0123456789") == "" { // an address
		return cmp.Or(named, input.HostName())
	}
	return name
}

// IsWorkingNIC reports whether a NIC carries its port's rate or, where that is unknown, the rate taken for it.
func (v Verdict) IsWorkingNIC() bool { return v.NIC != nil && (v.Standing == Sound || v.FillsLink) }
