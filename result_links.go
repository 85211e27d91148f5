package ncclscope

import (
	"github.com/ncclscope/ncclscope/internal/links"
	"github.com/ncclscope/ncclscope/parse"
)

// LinkTest is the verdict on a link that another program measured without NCCL: a NIC in a run of perftest, or the
// paths of one kind in a run of p2pBandwidthLatencyTest or nvbandwidth.
type LinkTest struct {
	Source  parse.Line `json:"source"`
	Program string     `json:"program"`
	Host    *string    `json:"host"`
	// Link names what was measured: "mlx5_0 from GPU memory", "GPU 3 and all others".
	Link string `json:"link"`
	// Network is true for a NIC, whose rate is usually spoken of in bits.
	Network bool `json:"network"`
	// MeasuredGBps is one way. It is the median where Link names several paths, and nil where they have no peer access.
	MeasuredGBps *float64 `json:"measured_gbs"`
	// ExpectedGBps is the rate of the port or of the NVLinks, or what the like paths gave.
	ExpectedGBps *float64 `json:"expected_gbs"`
	// Standing is "normal", "slow", "missing" or "cannot-tell".
	Standing string `json:"standing"`
	Reason   string `json:"reason"`
}

func describeLinkTest(v links.Verdict) LinkTest {
	return LinkTest{
		Source: v.Evidence[0], Program: v.Program, Host: nonZero(v.Host), Link: v.Subject, Network: v.NIC != nil,
		MeasuredGBps: nonZero(v.GBps), ExpectedGBps: nonZero(v.Expected), Standing: string(v.Standing), Reason: v.Reason,
	}
}

// linkHeadline answers for inputs in which only links were measured, and none is at fault.
func linkHeadline(tests []LinkTest) string {
	for _, test := range tests {
		if test.Standing != string(links.Sound) {
			return "No fault shows, but whether every link is as fast as it should be cannot be told."
		}
	}
	return "No measured link shows a fault. Whether NCCL uses them well shows only in nccl-tests and an NCCL_DEBUG=INFO log."
}
