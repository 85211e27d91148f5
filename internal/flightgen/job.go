// Package flightgen simulates a training job with tensor, pipeline and data parallel groups until it ends or hangs,
// and writes the Flight Recorder dumps that it would leave. Tests and benchmarks use it.
package flightgen

import (
	"slices"
	"strconv"
	"time"
)

// Job describes what to simulate. Ranks are numbered with the tensor dimension innermost and the pipeline outermost.
type Job struct {
	Tensor, Data, Pipeline      int
	Steps, Microbatches, Layers int
	// SyncEvery makes the CPU wait for the GPU after so many calls. With 1 every call blocks.
	SyncEvery int
	// Batched posts sends and receives as batches, and Timing records when the GPU starts an operation.
	Batched, Timing bool
	// Buffer returns how many entries a rank keeps. If it is nil, all are kept.
	Buffer func(rank int) int
	// UnfinishedOnly leaves out the finished entries, and SharedNames gives like groups one name, as a split does.
	UnfinishedOnly, SharedNames bool
	// Skew returns how far ahead a rank's clock is. It may be nil.
	Skew   func(rank int) time.Duration
	Faults []Fault
}

// Fault is planted at one call of one rank.
type Fault struct {
	Kind FaultKind
	Rank int
	Call int // its place in the rank's Program
}

// FaultKind is something that can go wrong.
type FaultKind string

// The faults.
const (
	StuckCPU  FaultKind = "stuck CPU"  // the call is never made
	Killed    FaultKind = "killed"     // the same, and the rank leaves no dump
	FailedGPU FaultKind = "failed GPU" // the GPU gets through the call, and the process never learns of it
	BusyGPU   FaultKind = "busy GPU"   // the GPU never starts it
	OtherSize FaultKind = "other size"
	Skipped   FaultKind = "skipped"
	Swapped   FaultKind = "swapped" // with the next call
	LostLink  FaultKind = "lost link"
	Late      FaultKind = "late" // at this call of every step
)

// Dimension says among which ranks a call is made.
type Dimension int

// The dimensions, in the order in which their groups are created.
const (
	World Dimension = iota
	Tensor
	Data
	Pipeline
)

var descriptions = [...]string{"default_pg", "tp", "dp", "pp"}

// Call is one line of a rank's program.
type Call struct {
	Dimension Dimension
	Operation string
	Elements  int
	Peer      int // the stage at the other end of a send or receive
	Function  string
	Line      int
}

// Ranks returns the size of the job.
func (j *Job) Ranks() int { return j.Tensor * j.Data * j.Pipeline }

// Members returns a rank's group in one dimension.
func (j *Job) Members(rank int, dimension Dimension) []int {
	first, step, count := j.layout(rank, dimension)
	members := make([]int, count)
	for i := range members {
		members[i] = first + i*step
	}
	return members
}

func (j *Job) layout(rank int, dimension Dimension) (first, step, count int) {
	step = [...]int{1, 1, j.Tensor, j.Tensor * j.Data}[dimension]
	count = [...]int{j.Ranks(), j.Tensor, j.Data, j.Pipeline}[dimension]
	return rank - rank/step%count*step, step, count
}

// groupName numbers the groups in the order of their creation, as PyTorch does.
func (j *Job) groupName(rank int, dimension Dimension) string {
	first, _, _ := j.layout(rank, dimension)
	if dimension == World || j.SharedNames {
		return strconv.Itoa(int(dimension))
	}
	return strconv.Itoa(int(dimension)*j.Ranks() + first)
}

func (j *Job) stage(rank int) int { return rank / (j.Tensor * j.Data) }

// Step returns the calls of one step of a rank.
func (j *Job) Step(rank int) []Call {
	var calls []Call
	stage := j.stage(rank)
	transfer := func(operation string, peer int) {
		if peer >= 0 && peer < j.Pipeline {
			calls = append(calls, Call{Pipeline, operation, 4096, peer, "exchange", 31})
		}
	}
	for pass, direction := range []int{1, -1} {
		for range j.Microbatches {
			transfer("recv", stage-direction)
			for range j.Layers {
				calls = append(calls,
					Call{Tensor, "_all_gather_base", 1024, 0, "gather_inputs", 40 + 20*pass},
					Call{Tensor, "_reduce_scatter_base", 1024 * j.Tensor, 0, "reduce_outputs", 50 + 20*pass})
			}
			transfer("send", stage+direction)
		}
	}
	return append(calls,
		Call{Data, "all_reduce", 1 << 20, 0, "sync_gradients", 88},
		Call{Tensor, "all_reduce", 1, 0, "clip_gradients", 93},
		Call{World, "all_reduce", 2, 0, "log_loss", 97})
}

// Program returns all the calls that a rank would make without a fault.
func (j *Job) Program(rank int) []Call { return slices.Repeat(j.Step(rank), j.Steps) }

// Run is a job that has gone as far as it can.
type Run struct {
	job   *Job
	ranks []process
}

// process is one rank while it runs. Its counts are of calls.
type process struct {
	program []Call
	fault   Fault
	// lastCall and lastStart bound what the CPU enqueues and what the GPU starts.
	lastCall, lastStart int
	finished            int
	clock               int32   // in milliseconds
	arrivals, ends      []int32 // of each finished call
}

// Run simulates the job. A GPU works through its calls in order, and a call ends when all its ranks have started it.
func (j *Job) Run() *Run {
	r := &Run{job: j, ranks: make([]process, j.Ranks())}
	programs := map[int][]Call{}
	for rank := range r.ranks {
		if programs[j.stage(rank)] == nil {
			programs[j.stage(rank)] = j.Program(rank)
		}
		program := programs[j.stage(rank)]
		r.ranks[rank] = process{program: program, lastCall: len(program), lastStart: len(program)}
	}
	for _, fault := range j.Faults {
		r.ranks[fault.Rank].plant(fault)
	}
	for moved := true; moved; {
		moved = false
		for rank := range r.ranks {
			for r.finishNext(rank) {
				moved = true
			}
		}
	}
	return r
}

func (p *process) plant(fault Fault) {
	p.fault, p.program = fault, slices.Clone(p.program)
	switch at := fault.Call; fault.Kind {
	case StuckCPU, Killed:
		p.lastCall = at
	case FailedGPU:
		p.lastStart = at + 1
	case BusyGPU:
		p.lastStart = at
	case OtherSize:
		p.program[at].Elements *= 2
	case Skipped:
		p.program = slices.Delete(p.program, at, at+1)
		p.lastCall, p.lastStart = len(p.program), len(p.program)
	case Swapped:
		p.program[at], p.program[at+1] = p.program[at+1], p.program[at]
	case LostLink, Late:
	}
}

func (p *process) isRunning() bool { return p.finished < min(p.lastCall, p.lastStart) }

// finishNext ends a rank's current call, if it can and if the rank is the first of those in it.
func (r *Run) finishNext(rank int) bool {
	p := &r.ranks[rank]
	if !p.isRunning() {
		return false
	}
	call := p.program[p.finished]
	first, step, count := r.job.layout(rank, call.Dimension)
	if call.Dimension == Pipeline {
		peer := first + call.Peer*step
		first, step, count = min(rank, peer), max(rank, peer)-min(rank, peer), 2
	}
	if rank != first {
		return false
	}
	for i := range count {
		if member := first + i*step; !r.joins(member, call, rank) {
			return false
		}
	}
	var end int32
	for i := range count {
		member := &r.ranks[first+i*step]
		const work, delay = 2, 300
		member.clock += work
		if member.fault.Kind == Late && member.finished%(len(member.program)/r.job.Steps) == member.fault.Call {
			member.clock += delay
		}
		member.arrivals, end = append(member.arrivals, member.clock), max(end, member.clock+1)
	}
	for i := range count {
		member := &r.ranks[first+i*step]
		member.clock, member.finished, member.ends = end, member.finished+1, append(member.ends, end)
	}
	return true
}

// joins reports whether a member's current call is its part in another rank's.
func (r *Run) joins(member int, call Call, rank int) bool {
	p := &r.ranks[member]
	if !p.isRunning() || p.fault.Kind == LostLink && p.fault.Call == p.finished {
		return false
	}
	own := p.program[p.finished]
	if call.Dimension == Pipeline && member != rank {
		return own.Dimension == Pipeline && own.Operation != call.Operation && own.Peer == r.job.stage(rank)
	}
	return own.Dimension == call.Dimension && own.Operation == call.Operation && own.Elements == call.Elements
}
