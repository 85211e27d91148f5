package topo

import (
	"context"
	"io"
	"slices"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// Summary is all that one input adds to a Job. It does not depend on any other
// input, so inputs can be summarised side by side, or on the nodes that hold them.
type Summary struct {
	Input Input // without its Host
	log   inputLog
	// joined is true once Join has taken the processes.
	joined bool
}

const usedUp = "topo: a summary is used after Join has used it up; give Join its Clone"

// Clone returns a copy that Join may use up.
func (s *Summary) Clone() *Summary {
	clone := *s
	clone.log.Processes = make([]*processLog, len(s.log.Processes))
	setups := map[*Setup]*Setup{}
	for i, process := range s.log.Processes {
		if setups[process.Setup] == nil {
			setups[process.Setup] = new(*process.Setup)
		}
		own := *process
		own.Setup = setups[process.Setup]
		own.Messages, own.Members = slices.Clone(own.Messages), make([]*rankLog, len(process.Members))
		for k, rank := range process.Members {
			own.Members[k] = new(*rank)
			own.Members[k].Connections = slices.Clone(rank.Connections)
		}
		clone.log.Processes[i] = &own
	}
	return &clone
}

// take hands the processes over to Join. To go on without them would silently give a job that has none.
func (s *Summary) take() []*processLog {
	if s.joined {
		panic(usedUp)
	}
	processes := s.log.Processes
	s.log.Processes, s.joined = nil, true
	return processes
}

// inputLog is what an input's NCCL lines say. The names of its fields, and of those below, are the digest format.
type inputLog struct {
	Processes []*processLog `json:",omitzero"`
	// Release is from a version line without a header, which no process of the input could claim.
	Release *Fact[parse.Release] `json:",omitzero"`
}

// processLog is one process as one input shows it.
type processLog struct {
	HostName string
	Process             // without its Host, Launch and Ranks
	Members  []*rankLog `json:",omitzero"`
	// Began is true where the input has the lines that a process prints once, at its start.
	Began bool `json:",omitzero"`
	// LastThread is its highest thread id. The kernel hands out process ids from the same sequence.
	LastThread int `json:",omitzero"`
}

// rankLog is one rank as its own process shows it.
type rankLog struct {
	Rank               // without its Process and Communicator
	Address     uint64 `json:",omitzero"` // of the communicator, in that process
	ID          string `json:",omitzero"` // what the communicator's ranks print alike; empty before 2.18.3
	Size, Nodes int32  `json:",omitzero"`
	FirstLine   int
	Ring        []ringHop `json:",omitzero"`
	// Comm is nil for most ranks of a large job, which would only repeat it.
	Comm *commLog `json:",omitzero"`
}

// commLog is what a rank says about its communicator as a whole.
type commLog struct {
	SizeLine, NodesLine parse.Line          `json:",omitzero"`
	Counts              parse.ChannelCounts `json:",omitzero"`
	Table               []parse.TuningEntry `json:",omitzero"`
	Choices             []parse.Choice      `json:",omitzero"`
	Workload            []Workload          `json:",omitzero"`
	Rings               ringListings        `json:",omitzero"`
}

// Summarize reads one input, which is UTF-8 text in any of the formats. Its memory
// grows with the processes and connections that the input shows, not with its length.
func Summarize(ctx context.Context, path string, r io.Reader) (*Summary, error) {
	f := newFolder(path)
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	f.refuse = refuse
	contents, err := scan.Read(ctx, path, r, f.add)
	if err != nil {
		return nil, err
	}
	summary := &Summary{log: f.finish(), Input: Input{
		Path:              path,
		Kinds:             contents.Documents.Kinds,
		NCCLLines:         contents.NCCLLines,
		UnrecognizedLines: contents.UnrecognizedLines,
		TornLines:         contents.TornLines,
		OverlongLines:     contents.OverlongLines,
		Unrecognized:      f.unrecognized,
		Documents:         new(contents.Documents),
	}}
	if contents.NCCLLines > 0 {
		summary.Input.Kinds = slices.Concat([]parse.Kind{parse.KindLog}, summary.Input.Kinds)
	}
	return summary, nil
}
