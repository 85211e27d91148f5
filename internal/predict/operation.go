package predict

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/parse"
)

// Operation is one call of a collective.
type Operation struct {
	Collective parse.Collective
	Bytes      int64 // the size that nccl-tests prints
	// Algorithm and Protocol act as NCCL_ALGO and NCCL_PROTO would. An empty one is left to NCCL.
	Algorithm parse.Algorithm
	Protocol  parse.Protocol
	// Datatype and ReduceOp are spelled as in nccl-tests: "bfloat16", "max". Empty ones count as a float sum.
	Datatype, ReduceOp string
}

func (op Operation) allows(algorithm parse.Algorithm, protocol parse.Protocol) bool {
	return cmp.Or(op.Algorithm, algorithm) == algorithm && cmp.Or(op.Protocol, protocol) == protocol
}

func (op Operation) reduces() bool {
	return slices.Contains([]parse.Collective{parse.AllReduce, parse.ReduceScatter, parse.Reduce}, op.Collective)
}

func (op Operation) isFP8() bool {
	return strings.HasPrefix(op.Datatype, "f8") || strings.HasPrefix(op.Datatype, "fp8")
}

// switchObstacle says why the switches that an algorithm reduces in cannot do this operation's arithmetic, or is empty.
func (op Operation) switchObstacle(algorithm parse.Algorithm) string {
	inNVSwitch := algorithm == parse.NVLS || algorithm == parse.NVLSTree
	inNetwork := algorithm == parse.CollNetDirect || algorithm == parse.CollNetChain
	if !op.reduces() || !inNVSwitch && !inNetwork {
		return ""
	}
	oneByte := op.isFP8() || slices.Contains([]string{"int8", "uint8", "char"}, op.Datatype)
	wideFloat := slices.Contains([]string{"", "float", "float32", "double", "float64"}, op.Datatype)
	switch {
	case oneByte:
		return "the switches do not reduce " + op.Datatype
	case op.ReduceOp == "prod", inNVSwitch && (op.ReduceOp == "avg" || op.ReduceOp == "mulsum"):
		return "the switches do not reduce by " + op.ReduceOp
	case inNVSwitch && wideFloat && (op.ReduceOp == "min" || op.ReduceOp == "max"):
		return "the NVSwitch only sums floats and doubles"
	default:
		return ""
	}
}

// avoidsRing reports whether NCCL takes Ring only as a last resort: a long ring rounds an 8-bit float at every rank.
func (p *Plan) avoidsRing(op Operation) bool {
	const longestExactRing = 8
	return p.rules.fp8AvoidsRing && op.isFP8() && p.Ranks() > longestExactRing
}

// WhyRingIsOpen says why a sound run may have used Ring in place of the plan's choice. It is empty where the
// inputs settle the algorithm. NCCL's own choice follows from the topology, but a table alone shows neither the
// variables, nor a tuner plugin, nor in older nccl-tests the version.
func (p *Plan) WhyRingIsOpen(choice Choice) string {
	cluster := p.Cluster
	// From 2.17 an INFO log names each variable that is set.
	logShowsSettings := cluster.Stated.Counts.Known() && cluster.Version.AtLeast(2, 17)
	switch {
	case choice.Origin == facts.Logged, p.env["NCCL_ALGO"].Value != "", p.nodes == 1 && logShowsSettings:
		return ""
	case p.nodes == 1 && choice.Algorithm == parse.NVLS && p.oldestSM < 100 && cluster.Basis.Version <= facts.Assumed:
		return "no input shows NCCL's version, and before 2.17 it has no NVLS"
	case p.nodes == 1, choice.Algorithm != parse.Tree && choice.Algorithm != parse.NVLSTree:
		return ""
	case cluster.TunerPlugin:
		return "a tuner plugin chooses the algorithm"
	case logShowsSettings:
		return ""
	default:
		return "no input shows the algorithm, and NCCL_ALGO=Ring or a tuner plugin is common on such tests"
	}
}
