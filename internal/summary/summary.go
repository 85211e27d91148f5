// Package summary folds the records of one input into what its processes have said, and stores the result as a digest.
//
// A summary keeps the same of every process, whatever the size of the job. It stays small because like lines share
// their words (quote.go) and like ranks their operations (history.go). Sharing never changes a value.
package summary

import (
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Summary is all that one input adds to a job. It depends on no other input, so inputs can be summarised
// side by side, or on the nodes that hold them. Summaries share memory, so nobody may change what one points to.
type Summary struct {
	Input     *Input
	Processes []*Process
	// Release is from a version line without a header, where the input has no process that could have printed it.
	// Else it is nil.
	Release *UnclaimedRelease
}

// UnclaimedRelease is a version line that no process is known to have printed.
type UnclaimedRelease struct {
	parsed.Release
	Line parse.Line
}

// Input is one file, or one member of an archive.
type Input struct {
	Path              string
	Kinds             []parse.Kind
	NCCLLines         int
	UnrecognizedLines int
	TornLines         int // NCCL lines that another process's output cut short
	OverlongLines     int
	Unrecognized      []parse.Line      // one example for each shape, up to a bound
	Documents         *parsed.Documents // never nil; inputs that have none may share one
	// Flags is the --assume and --env of the bundle that held the input, as the words of a command line.
	Flags []string
}

// Process is one process as one input shows it.
type Process struct {
	Host string // empty where the lines have lost it
	PID  int
	// LastThread is its highest thread id. The kernel hands out process ids from the same sequence.
	LastThread int
	// Began is true where the input has the lines that a process prints once, at its start.
	Began    bool
	RCCL     bool // a connection line has RCCL's form
	Setup    []SetupLine
	Listing  *parsed.SystemListing
	Messages []Message
	Ranks    []*Rank
	First    Quote
	Last     KeptLine
}

// Message is an INFO or a WARN of one process, for which there is no field of its own.
type Message struct {
	*parsed.Message       // shared by the processes that print the same text
	Device          int32 // the header's CUDA device, or -1
	Count           int32 // how many lines this one stands for
	quote           Quote
}

// Line returns the process's first line with the message. It builds the text, so ask only for lines that are quoted.
func (m Message) Line() parse.Line { return m.quote.Line() }

// Rank is one GPU's part in one communicator, as its own process shows it.
type Rank struct {
	*Activity
	// The rest is what it says of its communicator. A job keeps that once, and not for each rank.
	ID          string // what the communicator's ranks print alike; empty before 2.18.3
	Size, Nodes int32  // 0 if unknown
	FirstLine   int
	// SizeLine and NodesLine are the lines that give those two.
	SizeLine, NodesLine RankQuote
	Workload            []Workload
	counts              Quote // of a *parse.ChannelCounts
	Root                *RootLines
}

// Activity is what one rank did. A job takes it over as it is.
type Activity struct {
	Number  int    // -1 if unknown
	Device  int    // the CUDA device, or -1
	BusID   uint64 // as NCCL prints it, 0x7000 for 0000:07:00.0; 0 if unknown
	Address uint64 // of the communicator, in that process
	// Started, Completed and Ended are the Init START, Init COMPLETE, and Destroy or Abort COMPLETE lines.
	Started, Completed, Ended RankQuote
	Aborted                   bool // Ended is Abort COMPLETE

	Connections []Connection // those that this rank printed
	Ring        []RingHop
	Trees       Trees
	Searches    []parse.SearchResult
	Calls       *Calls // nil without COLL lines
}

// History returns the rank's collectives, or nil without COLL lines. Like ranks mostly share one.
func (a *Activity) History() *History {
	if a.Calls == nil {
		return nil
	}
	return a.Calls.History
}

// RankQuote is a line that names a rank and its communicator. The rank's Line fills in their numbers.
type RankQuote struct{ quote Quote }

// Seen reports whether the rank printed the line.
func (q RankQuote) Seen() bool { return q.quote.Seen() }

// Path returns the input that holds the line.
func (q RankQuote) Path() string { return q.quote.Path() }

// Number returns the line's number.
func (q RankQuote) Number() int { return q.quote.Number() }

// Position returns the line without its text.
func (q RankQuote) Position() parse.Line { return q.quote.Position() }

// Line returns one of the rank's own lines.
func (a *Activity) Line(q RankQuote) parse.Line { return a.stage(q).Line() }

// stage returns one of those lines in a form that needs no rank.
func (a *Activity) stage(q RankQuote) KeptLine {
	return KeptLine{RankQuote: q, address: a.Address, rank: a.Number}
}

// KeptLine is a quote with the numbers that were cut out of it. The zero KeptLine is a line that was not seen.
type KeptLine struct {
	RankQuote
	address uint64
	rank    int
	calls   *Calls // set where the line is the last of these, which hold its numbers
}

// Kept returns a quote from which only the header was cut.
func (q Quote) Kept() KeptLine { return KeptLine{RankQuote: RankQuote{q}} }

// wholeLine keeps a line that shares nothing. Its text has no control characters.
func wholeLine(by *printer, number int, text string) KeptLine {
	return Quote{place{by, uint64(min(number, maxLine)) << lineShift}, &wording{pattern: text}}.Kept()
}

// Line returns the line. It builds the text, so ask only for lines that are quoted.
func (s KeptLine) Line() parse.Line {
	if s.calls != nil {
		return s.calls.Line(len(s.calls.History.Recent) - 1)
	}
	return s.quote.Line(s.address, uint64(s.rank))
}

// HasCounts reports whether the rank printed its communicator's channel counts.
func (r *Rank) HasCounts() bool { return r.counts.Seen() }

// Counts returns those counts, with their line.
func (r *Rank) Counts() parse.ChannelCounts {
	if !r.HasCounts() {
		return parse.ChannelCounts{}
	}
	counts := *r.counts.wording.meaning.(*parse.ChannelCounts)
	counts.Line = r.counts.Line()
	return counts
}

// RootLines is what only a communicator's rank 0 prints.
type RootLines struct {
	Table   []parse.TuningEntry
	Choices []parse.Choice
	Rings   []RingListing
}

// Workload counts the operations of one kind and size that a rank of a communicator issued.
type Workload struct {
	Collective parse.Collective
	Bytes      int64
	Count      int
}

// RingHop is where a rank sends on the rings of some channels.
type RingHop struct {
	Next     int32
	Channels ChannelSet
}

// RingListing is rank 0's listing of the ring that some channels have.
type RingListing struct {
	Channels ChannelSet
	Ranks    []int32
}
