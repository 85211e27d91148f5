// Package message is the one table of what NCCL, its plugins, PyTorch, the launchers and the kernel print.
//
// A message is one [Entry], in the file of the program that prints it. The readers look each line up once, with
// [Identify] or [IdentifyEvent], and keep the [Match] in its record.
// Rules and views ask the match which entry it is and what its fields hold, and never look at the text.
// wording.go has the notation of the wordings.
package message

import (
	"cmp"
	"slices"
)

// Entry is one message, in all its wordings.
type Entry struct {
	ID string // unique; it is stored nowhere, so it may change
	// Wordings are the ways in which it is printed. Dated holds those that only some releases of NCCL print.
	Wordings []string
	Dated    []DatedWording
	// Details are pieces that may stand anywhere in the message. Each that does adds its fields.
	Details []string
	// Unless holds wordings that rule the entry out.
	Unless     []string
	Precedence Precedence

	// Event is the kind of record that the line becomes. It is empty for a message of NCCL or a plugin, which has
	// NCCL's header or is quoted in another program's line. Only those are matched in any case of their letters.
	Event EventKind
	// Confirm, if set, is a quick look at the text around the keyword of an event that applications print all the time.
	Confirm func(before, after []byte) bool

	Part    Part
	Effect  Effect
	Symptom Symptom // what the failure rules take it for

	Meaning string // what it usually means, in whole sentences
	Advice  string // what to do about it, where no rule says so
	// Label is how people quote a harmless line, as in a list of those that a log has.
	Label string
	// LeadsToSockets marks a harmless line that does matter where TCP sockets carry the traffic between hosts.
	LeadsToSockets bool
}

// DatedWording is printed from the release Since up to, but not including, Until. Both count as NCCL_VERSION_CODE
// does, with 22105 for 2.21.5. An Until of 0 sets no bound.
type DatedWording struct {
	Since, Until int
	Wording      string
}

// Precedence decides between entries that fit one line. Of equal ones, the wording with more fixed text wins,
// so the order of the table means nothing.
type Precedence int8

// The precedences. The zero value suits nearly all entries.
const (
	LastResort Precedence = iota - 3
	Fallback              // any line of its shape, such as the last of a traceback
	General               // a family, of which other entries pick out members
	Ordinary
	Decisive  // words that say what happened, whichever message they end: an errno, or an error of CUDA
	Enclosing // a report that quotes other messages
)

// Effect says what becomes of the job after a message.
type Effect uint8

// The effects.
const (
	Informs  Effect = iota // it reports a fact or a choice
	Fatal                  // the call fails, or the process ends
	Echo                   // something else has failed first
	Survived               // the program goes on, with less than it was asked for
	Harmless               // it looks alarming, and there is nothing to fix
)

// Part is the program, or the part of NCCL, that prints a message.
type Part struct {
	Name string // fits after "It comes from"
	// Input is the kind of input that holding such a line makes a file, or empty for what any program might print.
	Input string
	// Advice is what to do about a failure in it, where the message has no advice of its own.
	Advice string
}

// The programs around NCCL.
var (
	PyTorch     = Part{Name: "PyTorch", Input: "pytorch"}
	Launcher    = Part{Name: "the launcher", Input: "launcher"}
	NCCLTests   = Part{Name: "nccl-tests", Input: "nccl-tests"}
	Kernel      = Part{Name: "the kernel", Input: "dmesg"}
	Diagnostics = Part{Name: "NCCL's diagnostics", Input: "nccl-diag"}
	Shell       = Part{Name: "the shell"}
	Application = Part{Name: "the application"}
)

// EventKind says what sort of thing a program around NCCL has reported.
type EventKind string

// The kinds of event. Digests store their values.
const (
	EventTimeout     EventKind = "timeout"      // PyTorch's watchdog caught a collective timeout
	EventProgress    EventKind = "progress"     // last enqueued and last completed work
	EventMismatch    EventKind = "mismatch"     // PyTorch detected a mismatch between collectives
	EventInitTimeout EventKind = "init-timeout" // waiting for the ncclUniqueId
	EventNCCLError   EventKind = "nccl-error"   // a program reports an NCCL error, or quotes its "Last error"
	EventCUDAError   EventKind = "cuda-error"
	EventException   EventKind = "exception" // the last line of another traceback
	EventExit        EventKind = "exit"      // a launcher reports a process's exit code or signal
	EventXid         EventKind = "xid"
	EventKernel      EventKind = "kernel" // OOM kill, GPU fallen off the bus, IOMMU fault, segfault
	EventRAS         EventKind = "ras"
	EventDiag        EventKind = "diag"
	EventDesync      EventKind = "desync"     // PyTorch names the ranks that did not join
	EventNotice      EventKind = "notice"     // looks like an error and is none
	EventStopped     EventKind = "stopped"    // the job was ended from outside
	EventPlacement   EventKind = "placement"  // an application says which host a rank runs on
	EventStart       EventKind = "start"      // a launcher or a framework starts a job
	EventRunning     EventKind = "running"    // any other sign of a job: its size, its number, a server that is up
	EventFinished    EventKind = "finished"   // the job says that it has done its work
	EventRendezvous  EventKind = "rendezvous" // the processes could not meet
	EventPeerLost    EventKind = "peer-lost"  // Gloo or PyTorch's store lost a connection
	EventWaited      EventKind = "waited"     // a timeout other than the watchdog's
	EventHostOOM     EventKind = "host-oom"   // the job ran out of host memory
	EventNodeLost    EventKind = "node-lost"
)

var table []*Entry

// define adds an entry to the table. A name is given to those that a rule asks for.
func define(entry Entry) *Entry {
	table = append(table, &entry)
	return &entry
}

// defineAll adds the entries of one part that no rule asks for by name.
//
//nolint:unparam // The result lets the call be a declaration, which runs before any init.
func defineAll(part Part, entries []Entry) struct{} {
	for _, entry := range entries {
		entry.Part = part
		define(entry)
	}
	return struct{}{}
}

// Entries lists the table by id.
func Entries() []*Entry {
	return slices.SortedFunc(slices.Values(table), func(a, b *Entry) int { return cmp.Compare(a.ID, b.ID) })
}
