// Package tracegen simulates a training job, and writes each rank's trace as the PyTorch profiler would.
// Its transfer times come from plain link rates and not from the replay,
// so that tests of the one do not lean on the other.
package tracegen

import (
	"cmp"
	"math/rand/v2"
	"strconv"
)

// Job is a transformer's training on nodes of 8 H100 with a 400 Gb/s NIC each.
type Job struct {
	Nodes int
	// TensorParallel is the size of the groups that reduce activations inside a node.
	// With 1 the job is all data parallel.
	TensorParallel int
	Steps, Layers  int
	// KernelsPerLayer divides each layer's computation. 0 counts as 1.
	KernelsPerLayer int

	// LateRanks each lose LateMicros in every step: in their kernels with SlowKernels, else before them,
	// as to a data loader.
	LateRanks   []int
	LateMicros  float64
	SlowKernels bool
	// Slowdown multiplies the time of each transfer between nodes that SlowRank takes part in. 0 counts as 1.
	Slowdown float64
	SlowRank int

	Form Form
	// Frames is the number of Python frames around each kernel, which make a trace large.
	Frames int
	Seed   uint64
}

// Form is how a PyTorch release describes an operation.
type Form int

// The forms.
const (
	WithArguments Form = iota // on the kernel
	WithSequence              // with the operation's number too
	ShapesOnly                // as in 2023: only the tensor's shape, on the CPU's event
)

// GPUsPerNode is that of every generated job.
const GPUsPerNode = 8

// The job's shape, and its links' rates in bytes for each microsecond.
const (
	activationBytes, gradientBytes = 128 << 20, 512 << 20
	layerMicros                    = 4000.0
	nvlinkRate, nicRate            = 400e3, 46e3
	latencyMicros                  = 30
)

// group is a process group.
type group struct {
	name, description string
	ranks             []int
	stream            int
	issued            int // operations so far
}

// kernel is one that a rank ran, on the job's true clock. Without a group it is computation.
type kernel struct {
	start, end float64
	group      *group
	bytes      int64
	sequence   int
}

// rankRun is one rank's part of the simulation.
type rankRun struct {
	now, reducedBy float64 // when its main stream, and that of its gradients, are free
	kernels        []kernel
	stepStarts     []float64 // and last the end
	// Its clock reads offset + rate × the true time.
	offset, rate float64
}

// Run is a simulated Job.
type Run struct {
	job    Job
	ranks  []rankRun
	groups []*group
	random *rand.Rand
}

// Ranks returns the size of the job.
func (r *Run) Ranks() int { return len(r.ranks) }

// Simulate runs the job.
func Simulate(job Job) *Run {
	r := &Run{job: job, ranks: make([]rankRun, job.Nodes*GPUsPerNode), random: rand.New(rand.NewPCG(job.Seed, 1))}
	for node := range job.Nodes {
		offset, rate := 4e12+r.random.Float64()*5e6, 1+(r.random.Float64()-0.5)*1e-4
		for i := range GPUsPerNode {
			// Each profiler takes its own time to start.
			r.ranks[node*GPUsPerNode+i] = rankRun{offset: offset, rate: rate, now: r.random.Float64() * 20e3}
		}
	}
	tensor, data := r.makeGroups()
	for range job.Steps {
		r.step(tensor, data)
	}
	for i := range r.ranks {
		r.ranks[i].stepStarts = append(r.ranks[i].stepStarts, r.ranks[i].now)
	}
	return r
}

func (r *Run) step(tensor, data []*group) {
	lost := make([]float64, len(r.ranks))
	for _, rank := range r.job.LateRanks {
		lost[rank] = r.job.LateMicros
	}
	for i := range r.ranks {
		rank := &r.ranks[i]
		if rank.stepStarts = append(rank.stepStarts, rank.now); !r.job.SlowKernels {
			rank.now, lost[i] = rank.now+lost[i], 0
		}
	}
	for layer := range 2 * r.job.Layers {
		for i := range r.ranks {
			r.compute(&r.ranks[i], layerMicros+lost[i]/float64(2*r.job.Layers))
		}
		for _, g := range tensor {
			r.reduce(g, activationBytes, true)
		}
		// The backward pass reduces each layer's gradients beside the next layer's computation.
		for i := 0; i < len(data) && layer >= r.job.Layers; i++ {
			r.reduce(data[i], gradientBytes/int64(r.job.TensorParallel), false)
		}
	}
	for i := range r.ranks {
		r.ranks[i].now = max(r.ranks[i].now, r.ranks[i].reducedBy)
		r.compute(&r.ranks[i], layerMicros/2)
	}
}

func (r *Run) makeGroups() (tensor, data []*group) {
	add := func(description string, stream, first, stride, size int) *group {
		g := &group{name: strconv.Itoa(len(r.groups)), description: description, stream: stream}
		for i := range size {
			g.ranks = append(g.ranks, first+i*stride)
		}
		r.groups = append(r.groups, g)
		return g
	}
	world, width := add("default_pg", 20, 0, 1, len(r.ranks)), r.job.TensorParallel
	if width == 1 {
		return nil, []*group{world}
	}
	for first := 0; first < len(r.ranks); first += width {
		tensor = append(tensor, add("mesh_tp", 24, first, 1, width))
	}
	for first := 0; first < width && width < len(r.ranks); first++ {
		data = append(data, add("mesh_dp", 28, first, width, len(r.ranks)/width))
	}
	return tensor, data
}

func (r *Run) compute(rank *rankRun, micros float64) {
	const gapMicros = 5
	kernels := max(1, r.job.KernelsPerLayer)
	for range kernels {
		start := rank.now + gapMicros
		rank.now = start + micros/float64(kernels)*(1+0.02*r.random.Float64())
		rank.kernels = append(rank.kernels, kernel{start: start, end: rank.now})
	}
}

// reduce runs an all_reduce, which ends on all ranks together. A blocking one holds up the computation.
func (r *Run) reduce(g *group, bytes int64, blocking bool) {
	arrival := func(rank *rankRun) float64 {
		if blocking {
			return rank.now
		}
		return max(rank.now, rank.reducedBy)
	}
	last := 0.0
	for _, i := range g.ranks {
		last = max(last, arrival(&r.ranks[i]))
	}
	done := last + r.transferMicros(g, bytes)*(1+0.1*r.random.Float64())
	g.issued++
	for _, i := range g.ranks {
		rank, end := &r.ranks[i], done+3*r.random.Float64()
		rank.kernels = append(rank.kernels, kernel{arrival(rank), end, g, bytes, g.issued})
		if blocking {
			rank.now = end
		} else {
			rank.reducedBy = end
		}
	}
}

func (r *Run) transferMicros(g *group, bytes int64) float64 {
	size, onFirstNode, slowdown := float64(len(g.ranks)), 0.0, 1.0
	for _, rank := range g.ranks {
		if rank < (g.ranks[0]/GPUsPerNode+1)*GPUsPerNode {
			onFirstNode++
		}
		if rank == r.job.SlowRank {
			slowdown = cmp.Or(r.job.Slowdown, 1)
		}
	}
	busBytes := float64(bytes) * 2 * (size - 1) / size
	if onFirstNode == size {
		return latencyMicros + busBytes/min(nvlinkRate, 260e3+20e3*size)
	}
	return slowdown * (2*latencyMicros + busBytes/(nicRate*onFirstNode))
}
