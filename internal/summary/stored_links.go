package summary

import (
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// linkRecords are those of the benchmarks that measure one link.
var linkRecords = []recordKind{
	storedAs(func(r *parsed.NICTest) *storedNICTest { return (*storedNICTest)(r) }),
	storedAs(func(r *parsed.CopyTest) *storedCopyTest { return (*storedCopyTest)(r) }),
	storedAs(func(r *parsed.CopyRow) *storedCopyRow { return (*storedCopyRow)(r) }),
}

type storedNICTest struct {
	Host       string     `json:"Host"`
	Verb       string     `json:"Verb"`
	Device     string     `json:"Device"`
	QueuePairs int        `json:"QueuePairs"`
	Datagrams  bool       `json:"Datagrams"`
	BothWays   bool       `json:"BothWays"`
	GPUMemory  bool       `json:"GPUMemory"`
	Loopback   bool       `json:"Loopback"`
	Bytes      int64      `json:"Bytes"`
	Gbps       float64    `json:"Gbps"`
	Line       parse.Line `json:"Line"`
}

type storedCopyTest struct {
	Host     string           `json:"Host"`
	Program  string           `json:"Program"`
	GPU      string           `json:"GPU"`
	Route    parsed.CopyRoute `json:"Route"`
	BothWays bool             `json:"BothWays"`
	Rows     []parsed.CopyRow `json:"Rows"`
	Line     parse.Line       `json:"Line"`
}

type storedCopyRow struct {
	GBps []float64  `json:"GBps"`
	Line parse.Line `json:"Line"`
}
