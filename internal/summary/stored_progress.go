package summary

import (
	"time"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// progressRecords are those of RAS reports and Flight Recorder dumps.
var progressRecords = []recordKind{
	storedAs(func(r *parsed.RASReport) *storedRASReport { return (*storedRASReport)(r) }),
	storedAs(func(r *parsed.RASLevel) *storedRASLevel { return (*storedRASLevel)(r) }),
	storedAs(func(r *parsed.RASRank) *storedRASRank { return (*storedRASRank)(r) }),
	storedAs(func(r *parsed.FlightDump) *storedFlightDump { return (*storedFlightDump)(r) }),
	storedAs(func(r *parsed.FlightGroup) *storedFlightGroup { return (*storedFlightGroup)(r) }),
	storedAs(func(r *parsed.Arrival) *storedArrival { return (*storedArrival)(r) }),
	storedAs(func(r *parsed.Call) *storedCall { return (*storedCall)(r) }),
	storedAs(func(r *parsed.Signature) *storedSignature { return (*storedSignature)(r) }),
	storedAs(func(r *parsed.Frame) *storedFrame { return (*storedFrame)(r) }),
	storedAs(func(r *parsed.RankRun) *storedRankRun { return (*storedRankRun)(r) }),
}

type storedRASReport struct {
	Kind         parsed.RASKind    `json:"Kind"`
	Communicator string            `json:"Communicator"`
	Collective   parse.Collective  `json:"Collective"`
	Levels       []parsed.RASLevel `json:"Levels"`
}

type storedRASLevel struct {
	Operations int64            `json:"Operations"`
	Count      int              `json:"Count"`
	Ranks      []parsed.RASRank `json:"Ranks"`
	Line       parse.Line       `json:"Line"`
}

type storedRASRank struct {
	Rank    int        `json:"Rank"`
	Address string     `json:"Address"`
	PID     int        `json:"PID"`
	Device  int        `json:"Device"`
	Line    parse.Line `json:"Line"`
}

type storedFlightDump struct {
	Rank       int                  `json:"Rank"`
	Backend    string               `json:"Backend"`
	Groups     []parsed.FlightGroup `json:"Groups"`
	LeastRanks int                  `json:"LeastRanks"`
	Newest     int64                `json:"Newest"`
	Timeout    time.Duration        `json:"Timeout"`
	Moving     bool                 `json:"Moving"`
	Cut        bool                 `json:"Cut"`
	Line       parse.Line           `json:"Line"`
}

type storedFlightGroup struct {
	Name         string           `json:"Name"`
	Description  string           `json:"Description"`
	Members      parsed.RankList  `json:"Members"`
	Enqueued     int64            `json:"Enqueued"`
	Finished     int64            `json:"Finished"`
	ByCounter    bool             `json:"ByCounter"`
	PointToPoint bool             `json:"PointToPoint"`
	Calls        []parsed.Call    `json:"Calls"`
	Arrivals     []parsed.Arrival `json:"Arrivals"`
}

type storedArrival struct {
	Number     uint32 `json:"Number"`
	Millis     int32  `json:"Millis"`
	Place      uint16 `json:"Place"`
	EndedAfter uint16 `json:"EndedAfter"`
}

type storedCall struct {
	*parsed.Signature `json:"Signature"`
	Number            int64            `json:"Number"`
	Order             int64            `json:"Order"`
	Peer              int32            `json:"Peer"`
	State             parsed.CallState `json:"State"`
	Overtaken         bool             `json:"Overtaken"`
}

type storedSignature struct {
	Operation parse.Collective `json:"Operation"`
	Elements  int64            `json:"Elements"`
	Datatype  string           `json:"Datatype"`
	Root      int              `json:"Root"`
	Site      parsed.Frame     `json:"Site"`
	Caller    parsed.Frame     `json:"Caller"`
}

type storedFrame struct {
	Function string `json:"Function"`
	File     string `json:"File"`
	Line     int    `json:"Line"`
}

type storedRankRun struct {
	First int `json:"First"`
	Step  int `json:"Step"`
	Count int `json:"Count"`
}
