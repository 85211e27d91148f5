package replay

import (
	"math"
	"math/bits"

	"github.com/ncclscope/ncclscope/internal/dataflow"
	"github.com/ncclscope/ncclscope/parse"
)

// A connection's buffer has eight slots. Under Simple, a ring's chunk takes four
// of them, and is passed on in two slices so that one's fence hides behind the other.
const (
	slicesInChunk = 2
	stepsInSlice  = 2
	smallestSlice = 32 << 10
	alignment     = 16
)

// releases holds the versions in which NCCL's chunks and calls changed.
var releases = struct{ fixedTreeChunks, smallPairChunks, symmetricKernels, nativeAllToAll parse.Version }{
	fixedTreeChunks:  parse.NewVersion(2, 20, 0),
	smallPairChunks:  parse.NewVersion(2, 13, 0),
	symmetricKernels: parse.NewVersion(2, 27, 0),
	nativeAllToAll:   parse.NewVersion(2, 28, 0),
}

// chunking is how one channel's data is cut: loops of one chunk in each step, then perhaps a loop of smaller ones.
type chunking struct {
	loops       int
	chunk, tail int64
	span        int // a ring's steps in each phase
}

func (s kernelShape) chain() bool {
	return s.collective == parse.Broadcast || s.collective == parse.Reduce
}

// ring reports whether blocks go all the way round.
func (s kernelShape) ring() bool { return s.algorithm == parse.Ring && !s.chain() }

func (s kernelShape) sliced() bool { return s.ring() && s.protocol == parse.Simple }

// size reads a variable that holds a number of bytes.
func (e *Engine) size(name string, fallback int) int64 {
	const least, most = 4 << 10, 1 << 30
	if n := e.plan.Cluster.Env.Int(name, fallback); n >= least && n <= most {
		return int64(n)
	}
	return int64(fallback)
}

// slotBytes returns the data that one slot of a buffer holds.
func (e *Engine) slotBytes(protocol parse.Protocol) int64 {
	buffer := e.size("NCCL_BUFFSIZE", 4<<20)
	switch protocol {
	case parse.LL:
		buffer = e.size("NCCL_LL_BUFFSIZE", 512<<10)
	case parse.LL128:
		buffer = e.size("NCCL_LL128_BUFFSIZE", 4800<<10)
	}
	return int64(float64(buffer/dataflow.MaxSlots) * payloadOf(protocol))
}

// chunkingOf cuts an operation's bytes. For sends and receives, those are one pair's.
func (e *Engine) chunkingOf(s kernelShape, bytes int64) chunking {
	share := divideUp(bytes, int64(s.channels))
	chunk, apart := e.chunkOf(s, share), int64(1)
	switch {
	case s.ring() || s.algorithm == parse.PAT:
		apart = int64(e.plan.Ranks()) // blocks that travel in steps of their own
	case s.algorithm != "" && s.algorithm != parse.CollNetChain && s.algorithm != parse.Tree &&
		s.collective == parse.AllReduce:
		chunk *= int64(e.lanes(s))
	case s.algorithm != "" && !s.chain() && s.collective != parse.AllReduce:
		chunk *= int64(e.plan.Ranks())
	}
	share = divideUp(max(share, 1), apart*alignment) * alignment
	return chunking{loops: int(share / chunk), chunk: chunk, tail: share % chunk, span: e.plan.Ranks() - 1}
}

func (e *Engine) lanes(s kernelShape) int { return max(1, len(e.headsOf(s.algorithm, 0))) }

// shrink is one of NCCL's rules for keeping a pipeline full: halve the chunk,
// down to a floor, while a channel would have fewer than so many.
type shrink struct {
	chunks float64
	floor  int64
}

func shrunk(chunk, share int64, rules ...shrink) int64 {
	for _, rule := range rules {
		for float64(share/chunk) < rule.chunks && chunk > rule.floor {
			chunk /= 2
		}
	}
	return chunk
}

// chunkOf returns the chunk that NCCL takes for a channel's share of the bytes.
func (e *Engine) chunkOf(s kernelShape, share int64) int64 {
	const k = 1 << 10
	slot, gpus := e.slotBytes(s.protocol), float64(e.islandRanks())
	levels := float64(bits.Len(uint(e.islands())) - 1)
	switch {
	case s.algorithm == "":
		return e.pairChunk(s, share)
	case s.sliced():
		return slot * slicesInChunk * stepsInSlice
	case s.algorithm == parse.Tree && s.protocol == parse.LL128:
		stages := (1 + levels + gpus/10) / gpus
		return shrunk(slot, share, shrink{64 * stages, 128 * k}, shrink{16 * stages, 32 * k})
	case s.algorithm == parse.Tree && s.protocol == parse.Simple &&
		(e.plan.Cluster.RCCL || e.plan.Cluster.Version < releases.fixedTreeChunks):
		depth := gpus - 1 + levels
		return shrunk(slot, share, shrink{8 * depth, 128 * k}, shrink{4 * depth, 64 * k}, shrink{depth, 32 * k})
	case s.algorithm == parse.CollNetChain:
		return shrunk(min(slot, 256*k), share, shrink{64 * gpus, 128 * k},
			shrink{8 * gpus, 64 * k}, shrink{gpus, 32 * k})
	case s.algorithm == parse.CollNetDirect:
		depth := math.Min(gpus, 2)
		return shrunk(slot, share/int64(e.lanes(s)), shrink{64 * depth, 128 * k}, shrink{8 * depth, 32 * k})
	case s.algorithm == parse.NVLS:
		return shrunk(e.size("NCCL_NVLS_CHUNKSIZE", 128*k), share/int64(e.lanes(s)), shrink{64, 64 * k},
			shrink{8, 32 * k}, shrink{2, 16 * k})
	case s.algorithm == parse.NVLSTree:
		chunk := e.size("NCCL_NVLS_CHUNKSIZE", 128*k)
		if e.islands() >= 4 {
			chunk = min(chunk, e.size("NCCL_NVLSTREE_MAX_CHUNKSIZE", 64*k))
		}
		return shrunk(chunk, share/int64(e.lanes(s)), shrink{32, 256 * k}, shrink{16, 128 * k},
			shrink{4, 64 * k}, shrink{1, 32 * k})
	case s.algorithm == parse.PAT && s.collective == parse.AllGather:
		return shrunk(slot, share, shrink{32, 64 * k})
	case s.algorithm == parse.PAT:
		return shrunk(slot, share, shrink{16, 64 * k})
	default:
		return slot
	}
}

func (e *Engine) pairChunk(s kernelShape, share int64) int64 {
	chunk := e.slotBytes(s.protocol)
	switch {
	case s.protocol != parse.Simple || e.plan.Cluster.Version < releases.smallPairChunks:
	case e.islands() > 1:
		chunk = min(chunk, e.size("NCCL_P2P_NET_CHUNKSIZE", 128<<10))
		if bytes := share * int64(s.channels); bytes < chunk {
			chunk /= 4
		} else if bytes < dataflow.MaxSlots*chunk {
			chunk /= 2
		}
	case len(e.usual.GPUs[0].NVLinks) > 0:
		chunk = min(chunk, e.size("NCCL_P2P_NVL_CHUNKSIZE", 512<<10))
	default:
		chunk = min(chunk, e.size("NCCL_P2P_PCI_CHUNKSIZE", 128<<10))
	}
	return chunk
}
