package summary

import (
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// traceRecords are those of profilers.
var traceRecords = []recordKind{
	storedAs(func(r *parsed.Trace) *storedTrace { return (*storedTrace)(r) }),
	storedAs(func(r *parsed.TracedGroup) *storedTracedGroup { return (*storedTracedGroup)(r) }),
	storedAs(func(r *parsed.RankRange) *storedRankRange { return (*storedRankRange)(r) }),
	storedAs(func(r *parsed.TracedOperation) *storedTracedOperation { return (*storedTracedOperation)(r) }),
	storedAs(func(r *parsed.Overlap) *storedOverlap { return (*storedOverlap)(r) }),
}

type storedTrace struct {
	Rank          int                      `json:"Rank"`
	WorldSize     int                      `json:"WorldSize"`
	Host          string                   `json:"Host"`
	PID           int                      `json:"PID"`
	GPU           string                   `json:"GPU"`
	Device        int                      `json:"Device"`
	Devices       int                      `json:"Devices"`
	Version       parse.Version            `json:"Version"`
	Groups        []parsed.TracedGroup     `json:"Groups"`
	Operations    []parsed.TracedOperation `json:"Operations"`
	Timeline      bool                     `json:"Timeline"`
	Start         float64                  `json:"Start"`
	Micros        float64                  `json:"Micros"`
	Steps         int                      `json:"Steps"`
	ComputeMicros float64                  `json:"ComputeMicros"`
	ForeignMicros float64                  `json:"ForeignMicros"`
	Line          parse.Line               `json:"Line"`
}

type storedTracedGroup struct {
	Name        string             `json:"Name"`
	Description string             `json:"Description"`
	Size        int                `json:"Size"`
	Nodes       int                `json:"Nodes"`
	Members     []parsed.RankRange `json:"Members"`
	Rank        int                `json:"Rank"`
}

type storedRankRange struct {
	First  int `json:"First"`
	Stride int `json:"Stride"`
	Count  int `json:"Count"`
}

type storedTracedOperation struct {
	Group      int              `json:"Group"`
	Collective parse.Collective `json:"Collective"`
	Bytes      int64            `json:"Bytes"`
	PerRank    bool             `json:"PerRank"`
	Uneven     bool             `json:"Uneven"`
	Datatype   string           `json:"Datatype"`
	Sequence   int64            `json:"Sequence"`
	Step       int              `json:"Step"`
	Start      float64          `json:"Start"`
	Micros     float64          `json:"Micros"`
	Overlap    parsed.Overlap   `json:"Overlap"`
	Line       parse.Line       `json:"Line"`
}

type storedOverlap struct {
	Exposed       [16]uint8 `json:"Exposed"`
	Computing     [16]uint8 `json:"Computing"`
	Communicating [16]uint8 `json:"Communicating"`
}
