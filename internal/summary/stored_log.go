package summary

import (
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// logRecords are those of NCCL's own lines.
var logRecords = []recordKind{
	storedAs(func(r *parsed.Release) *storedRelease { return (*storedRelease)(r) }),
	storedAs(func(r *parsed.Route) *storedRoute { return (*storedRoute)(r) }),
	storedAs(func(r *parsed.NetDevice) *storedNetDevice { return (*storedNetDevice)(r) }),
	storedAs(func(r *parse.ChannelCounts) *storedChannelCounts { return (*storedChannelCounts)(r) }),
	storedAs(func(r *parse.Choice) *storedChoice { return (*storedChoice)(r) }),
	storedAs(func(r *parse.TuningEntry) *storedTuningEntry { return (*storedTuningEntry)(r) }),
	storedAs(func(r *parse.SearchResult) *storedSearchResult { return (*storedSearchResult)(r) }),
	storedAs(func(r *parse.ChannelOrder) *storedChannelOrder { return (*storedChannelOrder)(r) }),
	storedAs(func(r *parsed.SystemListing) *storedSystemListing { return (*storedSystemListing)(r) }),
	storedAs(func(r *parsed.SystemNode) *storedSystemNode { return (*storedSystemNode)(r) }),
	storedAs(func(r *RootLines) *storedRootLines { return (*storedRootLines)(r) }),
	storedAs(func(r *RingListing) *storedRingListing { return (*storedRingListing)(r) }),
	storedAs(func(r *RingHop) *storedRingHop { return (*storedRingHop)(r) }),
	storedAs(func(r *TreeLinks) *storedTreeLinks { return (*storedTreeLinks)(r) }),
	storedAs(func(r *Workload) *storedWorkload { return (*storedWorkload)(r) }),
}

type storedRelease struct {
	Version parse.Version `json:"Version"`
	Toolkit string        `json:"Toolkit"`
	RCCL    bool          `json:"RCCL"`
}

type storedRoute struct {
	Text      string          `json:"Text"`
	Transport parse.Transport `json:"Transport"`
	Network   string          `json:"Network"`
	Device    int             `json:"Device"`
	PXN       bool            `json:"PXN"`
	GDR       bool            `json:"GDR"`
	Shared    bool            `json:"Shared"`
	Mode      string          `json:"Mode"`
}

type storedNetDevice struct {
	Index     int        `json:"Index"`
	Name      string     `json:"Name"`
	Port      int        `json:"Port"`
	LinkLayer string     `json:"LinkLayer"`
	Address   string     `json:"Address"`
	Gbps      float64    `json:"Gbps"`
	Line      parse.Line `json:"Line"`
}

type storedChannelCounts struct {
	Coll       int        `json:"Coll"`
	CollNet    int        `json:"CollNet"`
	NVLS       int        `json:"NVLS"`
	P2P        int        `json:"P2P"`
	P2PPerPeer int        `json:"P2PPerPeer"`
	Line       parse.Line `json:"Line"`
}

type storedChoice struct {
	Collective parse.Collective `json:"Collective"`
	Bytes      int64            `json:"Bytes"`
	Algorithm  parse.Algorithm  `json:"Algorithm"`
	Protocol   parse.Protocol   `json:"Protocol"`
	Micros     float64          `json:"Micros"`
	Channels   int              `json:"Channels"`
	Count      int              `json:"Count"`
	Line       parse.Line       `json:"Line"`
}

type storedTuningEntry struct {
	Collective parse.Collective `json:"Collective"`
	Algorithm  parse.Algorithm  `json:"Algorithm"`
	Protocol   parse.Protocol   `json:"Protocol"`
	Micros     float64          `json:"Micros"`
	Bandwidth  float64          `json:"Bandwidth"`
}

type storedSearchResult struct {
	ID             int                  `json:"ID"`
	Pattern        int                  `json:"Pattern"`
	CrossNIC       int                  `json:"CrossNIC"`
	SameChannels   int                  `json:"SameChannels"`
	Channels       int                  `json:"Channels"`
	IntraBandwidth float64              `json:"IntraBandwidth"`
	InterBandwidth float64              `json:"InterBandwidth"`
	IntraType      parse.PathType       `json:"IntraType"`
	InterType      parse.PathType       `json:"InterType"`
	Orders         []parse.ChannelOrder `json:"Orders"`
	Line           parse.Line           `json:"Line"`
}

type storedChannelOrder struct {
	GPUs   []int `json:"GPUs"`
	NICIn  int   `json:"NICIn"`
	NICOut int   `json:"NICOut"`
}

type storedSystemListing struct {
	Nodes []parsed.SystemNode `json:"Nodes"`
	Line  parse.Line          `json:"Line"`
}

type storedSystemNode struct {
	Parent    int     `json:"Parent"`
	Link      string  `json:"Link"`
	Bandwidth float64 `json:"Bandwidth"`
	Kind      string  `json:"Kind"`
	ID        uint64  `json:"ID"`
	Detail    string  `json:"Detail"`
}

type storedRootLines struct {
	Table   []parse.TuningEntry `json:"Table"`
	Choices []parse.Choice      `json:"Choices"`
	Rings   []RingListing       `json:"Rings"`
}

type storedRingListing struct {
	Channels ChannelSet `json:"Channels"`
	Ranks    []int32    `json:"Ranks"`
}

type storedRingHop struct {
	Next     int32      `json:"Next"`
	Channels ChannelSet `json:"Channels"`
}

type storedTreeLinks struct {
	Channels ChannelSet `json:"Channels"`
	Parent   int32      `json:"Parent"`
	Children [3]int32   `json:"Children"`
}

type storedWorkload struct {
	Collective parse.Collective `json:"Collective"`
	Bytes      int64            `json:"Bytes"`
	Count      int              `json:"Count"`
}
