package summary

import (
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// tableRecords are those of benchmarks.
var tableRecords = []recordKind{
	storedAs(func(r *parsed.Table) *storedTable { return (*storedTable)(r) }),
	storedAs(func(r *parsed.TestDevice) *storedTestDevice { return (*storedTestDevice)(r) }),
	storedAs(func(r *parsed.Row) *storedRow { return (*storedRow)(r) }),
	storedAs(func(r *parsed.Measurement) *storedMeasurement { return (*storedMeasurement)(r) }),
	storedAs(func(r *parsed.SavedRun) *storedSavedRun { return (*storedSavedRun)(r) }),
	storedAs(func(r *parsed.SavedPoint) *storedSavedPoint { return (*storedSavedPoint)(r) }),
}

type storedTable struct {
	Collective      parse.Collective    `json:"Collective"`
	CollectiveNamed bool                `json:"CollectiveNamed"`
	Alternatives    []parse.Collective  `json:"Alternatives"`
	Ranks           int                 `json:"Ranks"`
	Groups          int                 `json:"Groups"`
	Devices         []parsed.TestDevice `json:"Devices"`
	Threads         int                 `json:"Threads"`
	GPUsPerThread   int                 `json:"GPUsPerThread"`
	Iterations      int                 `json:"Iterations"`
	MaxBytes        int64               `json:"MaxBytes"`
	CUDAGraph       bool                `json:"CUDAGraph"`
	Registered      bool                `json:"Registered"`
	Unchecked       bool                `json:"Unchecked"`
	CPUTime         bool                `json:"CPUTime"`
	Blocking        bool                `json:"Blocking"`
	Aggregated      int                 `json:"Aggregated"`
	Unaligned       int                 `json:"Unaligned"`
	DeviceKernel    int                 `json:"DeviceKernel"`
	Launched        int                 `json:"Launched"`
	Version         parse.Version       `json:"Version"`
	RCCL            bool                `json:"RCCL"`
	Rows            []parsed.Row        `json:"Rows"`
	Copies          int                 `json:"Copies"`
	Finished        bool                `json:"Finished"`
	OutOfBounds     int                 `json:"OutOfBounds"`
	Settings        []parsed.Setting    `json:"Settings"`
	Command         parse.Line          `json:"Command"`
	Start           parse.Line          `json:"Start"`
	Footer          parse.Line          `json:"Footer"`
}

type storedTestDevice struct {
	Rank   int        `json:"Rank"`
	Group  int        `json:"Group"`
	PID    int        `json:"PID"`
	Device int        `json:"Device"`
	Host   string     `json:"Host"`
	BusID  string     `json:"BusID"`
	GPU    string     `json:"GPU"`
	Line   parse.Line `json:"Line"`
}

type storedRow struct {
	Bytes      int64              `json:"Bytes"`
	Elements   int64              `json:"Elements"`
	Datatype   string             `json:"Datatype"`
	ReduceOp   string             `json:"ReduceOp"`
	OutOfPlace parsed.Measurement `json:"OutOfPlace"`
	InPlace    parsed.Measurement `json:"InPlace"`
	Line       parse.Line         `json:"Line"`
}

type storedMeasurement struct {
	Micros       float64 `json:"Micros"`
	AlgBandwidth float64 `json:"AlgBandwidth"`
	BusBandwidth float64 `json:"BusBandwidth"`
	Wrong        int64   `json:"Wrong"`
	Untimed      bool    `json:"Untimed,omitzero"`
}

type storedSavedRun struct {
	Source     parse.Line          `json:"Source"`
	Collective parse.Collective    `json:"Collective"`
	Nodes      int                 `json:"Nodes"`
	Ranks      int                 `json:"Ranks"`
	GPU        string              `json:"GPU"`
	Hosts      []string            `json:"Hosts"`
	Settings   map[string]string   `json:"Settings"`
	NIC        string              `json:"NIC"`
	Device     string              `json:"Device"`
	Slots      []string            `json:"Slots"`
	Outcome    string              `json:"Outcome"`
	Failed     bool                `json:"Failed"`
	Points     []parsed.SavedPoint `json:"Points"`
}

type storedSavedPoint struct {
	Bytes    int64   `json:"Bytes"`
	BusBW    float64 `json:"BusBW"`
	Expected float64 `json:"Expected"`
}
