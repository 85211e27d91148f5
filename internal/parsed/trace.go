package parsed

import "github.com/ncclscope/ncclscope/parse"

// Trace is what one rank's profiler recorded of its communication. Times are microseconds on that
// rank's own clock, which need not agree with any other rank's.
type Trace struct {
	// Rank and WorldSize are those in the whole job. They are -1 and 0 where the file does not say.
	Rank, WorldSize int
	Host            string // empty if unknown
	PID             int    // 0 if unknown
	GPU             string // the model; empty if unknown
	// Device is the CUDA device that it ran on, or -1. Devices counts those that the process could see.
	Device, Devices int
	Version         parse.Version
	Groups          []TracedGroup
	Operations      []TracedOperation // in the order in which they started

	// Timeline is true for a profiler's trace, which also shows the computation. NCCL Inspector's records do not.
	Timeline bool
	// Start and Micros bound what was recorded. Steps counts the training steps marked in it, and may be 0.
	Start, Micros float64
	Steps         int
	// ComputeMicros is how long any kernel but NCCL's was running. ForeignMicros of
	// that were kernels whose names suggest that they communicate without NCCL.
	ComputeMicros, ForeignMicros float64
	Line                         parse.Line
}

// TracedGroup is a process group, or a communicator, as one of its ranks knows it.
type TracedGroup struct {
	// Name is the same on all its ranks. It is empty where the trace names no groups: the
	// operations on each CUDA stream are then one group, since PyTorch gives each its own.
	Name        string
	Description string // "default_pg", "mesh_dp"
	Size, Nodes int    // 0 if unknown
	// Members holds its ranks in the whole job, in order, or nothing if they are unknown.
	Members []RankRange
	// Rank is this rank's number in the group, or -1.
	Rank int
}

// RankRange is Count ranks that are Stride apart.
type RankRange struct{ First, Stride, Count int }

// TracedOperation is one NCCL kernel. Its duration includes the wait for the group's last rank.
type TracedOperation struct {
	Group      int              // index into the trace's Groups
	Collective parse.Collective // SendRecv for any sends and receives; empty if unknown
	// Bytes is the size as nccl-tests would print it, or 0 if unknown. With
	// PerRank it is one rank's share, as the size of the group was not known.
	Bytes   int64
	PerRank bool
	// Uneven is true for an alltoall whose parts differ in size.
	Uneven   bool
	Datatype string // as nccl-tests spells it; empty if unknown
	// Sequence is equal on all ranks for the same operation of a group, or -1.
	Sequence int64
	// Step is the number of the training step that issued it, or -1.
	Step          int
	Start, Micros float64
	Overlap       Overlap
	Line          parse.Line
}

// Overlap says what else the GPU did during each sixteenth of a kernel, in 255ths of that slice.
// It stands for any number of other kernels in a fixed space.
type Overlap struct {
	// Exposed is the time with no computation. Where NCCL kernels run side by side, it counts for the earliest.
	Exposed [16]uint8
	// Computing is the time with a kernel of the application, and Communicating that with another of NCCL's.
	Computing, Communicating [16]uint8
}
