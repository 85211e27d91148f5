package format

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// What one input may make us keep. These stand in docs/inputs.md.
const (
	maxKeptBytes    = 192 << 20
	RecordOverhead  = 256 // what a record costs beside its text
	maxProblems     = 16
	maxQuotedBytes  = 1024
	maxOpenSpeakers = 1 << 18
)

// Input is one file while it is read: the records found so far, and what its readers share.
type Input struct {
	Path string
	Docs parsed.Documents
	kept int // bytes
	line Line

	// blocks holds one for each speaker, since launchers interleave the output of many hosts.
	blocks       map[string]*openBlock
	blocksOpened int
	following    int // how many more lines are offered to open blocks

	// Env holds the variables that pasted commands have exported so far.
	Env Environment
	// TopoOptions is what followed the last "nvidia-smi topo", whose output does not say what it shows.
	TopoOptions string

	// Event is what the line at hand has reported, if it is an event.
	Event       *parsed.Event
	copies      []string // of the line at hand; see CopyAs
	onlyRecords bool

	states   []any    // see State
	machines []string // the hosts that hardware listings were taken on; at most two
}

// NewInput begins the reading of a file.
func NewInput(path string) *Input { return &Input{Path: path} }

// Found notes that the file holds a format.
func (in *Input) Found(kind parse.Kind) {
	if !slices.Contains(in.Docs.Kinds, kind) {
		in.Docs.Kinds = append(in.Docs.Kinds, kind)
	}
}

// FoundOnMachine notes a listing of one machine's hardware or state.
func (in *Input) FoundOnMachine(kind parse.Kind, l *Line) {
	in.Found(kind)
	in.NoteMachine(l.From.Host, l.Line)
}

// NoteMachine notes the host that a listing was taken on. A file has one, or none that counts.
func (in *Input) NoteMachine(host string, line parse.Line) {
	if host == "" || len(in.machines) > 1 || slices.Contains(in.machines, host) {
		return
	}
	if in.machines = append(in.machines, host); len(in.machines) > 1 {
		in.Doubt(line, "holds listings of several hosts (%s, %s), so none is tied to its host; save one file for each host, as ncclscope collect does", in.machines[0], host)
	}
}

// Afford reports whether one more record, quoting this line, may be kept.
func (in *Input) Afford(line parse.Line) bool { return in.Spend(RecordOverhead+len(line.Text), line) }

// Spend counts so many bytes as kept, and reports whether they may be. The first refusal is a loss at this line.
func (in *Input) Spend(size int, line parse.Line) bool {
	if in.kept > maxKeptBytes {
		return false
	}
	if in.kept += size; in.kept > maxKeptBytes {
		in.Docs.Problems = append(in.Docs.Problems, parsed.Problem{Line: line, Lost: true,
			Cause: fmt.Sprintf("tables, listings and errors exceed the limit of %d MiB for one file; those from here on were passed over", maxKeptBytes>>20)})
	}
	return in.kept <= maxKeptBytes
}

// Doubt notes a doubt about something that was read.
func (in *Input) Doubt(line parse.Line, cause string, args ...any) {
	in.addProblem(parsed.Problem{Cause: fmt.Sprintf(cause, args...), Line: line})
}

// Loss notes a whole table, listing or file that was passed over.
func (in *Input) Loss(line parse.Line, cause string, args ...any) {
	in.addProblem(parsed.Problem{Cause: fmt.Sprintf(cause, args...), Line: line, Lost: true})
}

func (in *Input) addProblem(problem parsed.Problem) {
	if !slices.ContainsFunc(in.Docs.Problems, func(p parsed.Problem) bool {
		return p.Cause == problem.Cause || len(in.Docs.Problems) >= maxProblems && p.Lost == problem.Lost
	}) {
		in.Docs.Problems = append(in.Docs.Problems, problem)
	}
}

// State returns the input's one value of type T, in which a reader keeps what it must remember between lines.
func State[T any](in *Input) *T {
	for _, state := range in.states {
		if state, ok := state.(*T); ok {
			return state
		}
	}
	state := new(T)
	in.states = append(in.states, state)
	return state
}

// IsFull reports whether the input has used up what it may keep.
func (in *Input) IsFull() bool { return in.kept > maxKeptBytes }

// Close returns all that was read.
func (in *Input) Close() parsed.Documents {
	if len(in.machines) == 1 {
		in.Docs.Host = in.machines[0]
	}
	slices.Sort(in.Docs.Kinds)
	return in.Docs
}
