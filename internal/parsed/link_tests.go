package parsed

import "github.com/ncclscope/ncclscope/parse"

// NICTest is a run of ib_write_bw, ib_read_bw or ib_send_bw, at the message size that gave the most.
type NICTest struct {
	Host   string // empty where its lines name none
	Verb   string // "write", "read" or "send"; empty where the paste lacks the banner
	Device string // "mlx5_0", or empty
	// QueuePairs is 0 where the paste lacks it.
	QueuePairs int
	// Datagrams is true for the UD and SRD transports, whose messages are too small to fill a link from one queue pair.
	Datagrams bool
	BothWays  bool
	// GPUMemory is true where the output shows a buffer on a GPU.
	GPUMemory bool
	// Loopback is true where both ends are one port, so that nothing crossed a cable.
	Loopback bool
	Bytes    int64
	Gbps     float64    // the average in one direction, in 10⁹ bits a second
	Line     parse.Line // the row
}

// CopyRoute says between what a CopyTest copied.
type CopyRoute string

// The routes.
const (
	PeerCopy   CopyRoute = "peer"   // between GPUs, directly
	StagedCopy CopyRoute = "staged" // between GPUs, through host memory
	HostCopy   CopyRoute = "host"   // between host memory and each GPU
)

// CopyTest is one bandwidth matrix of p2pBandwidthLatencyTest or nvbandwidth.
type CopyTest struct {
	Host     string // empty where its lines name none
	Program  string
	GPU      string // the model, or empty where the paste lacks it or the GPUs differ
	Route    CopyRoute
	BothWays bool
	// Rows has one for each GPU, or only one for a HostCopy.
	Rows []CopyRow
	Line parse.Line // the title
}

// CopyRow is a row of a CopyTest.
type CopyRow struct {
	// GBps has the rate with each GPU, in one direction. It is 0 where the two have no peer access.
	// A GPU's own cell is its local memory, or 0.
	GBps []float64
	Line parse.Line
}

// Program returns the name of the one that ran.
func (t *NICTest) Program() string {
	if t.Verb == "" {
		return "perftest"
	}
	return "ib_" + t.Verb + "_bw"
}

// CanFillLink reports whether the messages are large enough that their number is not what limits the rate.
func (t *NICTest) CanFillLink() bool {
	const usualBytes = 64 << 10 // perftest's default
	return t.Bytes >= usualBytes && !t.Datagrams
}

// LineRate returns the Gb/s of the usual link that the test filled, or 0 if its rate is no such link's.
func (t *NICTest) LineRate() float64 {
	// RoCE's headers take 8% of packets of 1 KiB.
	const leastShare = 0.88
	for _, rate := range []float64{10, 25, 40, 50, 56, 100, 200, 400, 800} {
		if leastShare*rate <= t.Gbps && t.Gbps <= rate && !t.Loopback {
			return rate
		}
	}
	return 0
}
