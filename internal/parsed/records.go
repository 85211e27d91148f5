package parsed

import (
	"slices"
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

// OverTCP reports whether the network is NCCL's sockets or a plugin built on them, and so never has GPUDirect RDMA.
func (r *Route) OverTCP() bool { return message.IsOverTCP(r.Network) }

// MultiNodeNVLink reports whether it is peer-to-peer between hosts.
func (r *Route) MultiNodeNVLink() bool { return r.Mode == "MNNVL" }

// The link layers of a NetDevice or a Port.
const (
	LinkIB     = "IB"
	LinkRoCE   = "RoCE"
	LinkSocket = "Socket"
)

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

// IsRDMA reports whether it is a port of InfiniBand or RoCE.
func (d NetDevice) IsRDMA() bool { return d.LinkLayer == LinkIB || d.LinkLayer == LinkRoCE }

// Ports returns the number of ports that NCCL has merged into it, which is mostly 1.
func (d NetDevice) Ports() int { return message.PortCount(d.Name) }

// Includes reports whether it is the port of this name, or merged from that and others.
func (d NetDevice) Includes(port string) bool {
	return d.Name == port || len(d.Name) > len(port) && slices.Contains(message.PortNames(d.Name), port)
}

// Match returns the entry of its line in the table of messages, or nil. The scanner reads such lines without the table.
func (d NetDevice) Match() *message.Match { return message.Identify(d.Line.Text) }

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
