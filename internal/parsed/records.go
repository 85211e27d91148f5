package parsed

import (
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// Route is what follows "via" on a connection line.
type Route struct {
	Text      string // as logged, with "(PXN)" for another rank's number: "NET/IB/3(PXN)/GDRDMA/Shared"
	Transport parse.Transport
	Network   string // NET and COLLNET: "IB", "Socket", "AWS Libfabric"
	Device    int    // index into the printing process's NIC list, or -1
	PXN       bool   // the NIC is another rank's
	GDR       bool   // GDRDMA, at the end that printed the line
	Shared    bool   // pooled send/recv buffers
	Mode      string // P2P and SHM: "IPC", "CUMEM", "direct pointer", "MNNVL", "direct/direct"
}

// Reads reports whether the receiver reads from its peer's memory, as NCCL has it do only between A100s on NVLink.
func (r *Route) Reads() bool { return strings.Contains(r.Text, "/read") }

// NetDevice is one entry of a process's list of network devices.
type NetDevice struct {
	Index     int
	Name      string // "mlx5_0", "mlx5_0+mlx5_1" when merged, "eth0"
	Port      int
	LinkLayer string  // "IB", "RoCE", "Socket", or a plugin's own word
	Address   string  // Socket only
	Gbps      float64 // 0 unless a line states it
	Line      parse.Line
}

// Kind returns what the device's name says of it.
func (d NetDevice) Kind() message.Interface { return message.IdentifyInterface(d.Name) }

// Message is the text of an NCCL line after INFO or WARN.
type Message struct {
	Warn  bool
	Known bool   // it matches a message of NCCL, RCCL or a plugin
	Site  string // WARN only: "transport/net_ib.cc:1234"
	Text  string
	// Trace holds the "file:line -> code" lines that followed a WARN.
	Trace []string
	// Match is its entry in the table of messages, with its fields, or nil. It is never stored.
	Match *message.Match
}

// Identify sets Match from the text.
func (m *Message) Identify() { m.Match = message.Identify(m.Text) }

// Operation is a COLL line.
type Operation struct {
	Name           string // "AllReduce", "Send"
	OpCount        uint64
	Elements       int64
	Datatype, Root int32
}

// Release is the version line.
type Release struct {
	Version parse.Version
	Toolkit string
	RCCL    bool
}

// The limits on a log. A greater number is refused.
const (
	MaxRanks    = 1 << 20
	MaxChannels = 256
)

// MatchOf looks up a line that the model keeps only as the evidence for a fact.
func MatchOf(l parse.Line) *message.Match { return message.Identify(l.Text) }

// DayOfYear returns the day with which a line is stamped, from 1, or 0.
func DayOfYear(l parse.Line) int { return message.DayOfYear(l.Text) }
