package summary

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// These are a summary as a digest holds it. Each line is spelled out, so the format does not depend on how they share.

type storedInput struct {
	Input     storedFile                  `json:"Input"`
	Release   *storedFact[parsed.Release] `json:"Release"`
	Processes int                         `json:"Processes"` // how many lines follow
}

type storedFile struct {
	Path              string            `json:"Path"`
	Kinds             []parse.Kind      `json:"Kinds"`
	NCCLLines         int               `json:"NCCLLines"`
	UnrecognizedLines int               `json:"UnrecognizedLines"`
	TornLines         int               `json:"TornLines"`
	OverlongLines     int               `json:"OverlongLines"`
	Unrecognized      []parse.Line      `json:"Unrecognized"`
	Documents         *parsed.Documents `json:"Documents"`
	Flags             []string          `json:"Flags"`
}

// storedFact is a value with its line. Only format 1 has the origin.
type storedFact[T any] struct {
	Value  T          `json:"Value"`
	Origin uint8      `json:"Origin"`
	Line   parse.Line `json:"Line"`
}

type storedProcess struct {
	Host       string                `json:"Host"`
	PID        int                   `json:"PID"`
	LastThread int                   `json:"LastThread"`
	Began      bool                  `json:"Began"`
	RCCL       bool                  `json:"RCCL"`
	Setup      []storedSetupLine     `json:"Setup"`
	Listing    *parsed.SystemListing `json:"Listing"`
	Messages   []storedMessage       `json:"Messages"`
	Ranks      []storedRank          `json:"Ranks"`
	First      parse.Line            `json:"First"`
	Last       parse.Line            `json:"Last"`
}

type storedSetupLine struct {
	Fact *storedSetupFact `json:"Fact"`
	Line parse.Line       `json:"Line"`
}

type storedSetupFact struct {
	Release    parsed.Release     `json:"Release"`
	Driver     *int               `json:"Driver"`
	Network    string             `json:"Network"`
	Variable   string             `json:"Variable"`
	Value      string             `json:"Value"`
	Bootstrap  parsed.NetDevice   `json:"Bootstrap"`
	DevicesOf  string             `json:"DevicesOf"`
	Devices    []parsed.NetDevice `json:"Devices"`
	AllDevices bool               `json:"AllDevices"`
}

type storedMessage struct {
	Warn    bool       `json:"Warn"`
	Known   bool       `json:"Known"`
	Routine bool       `json:"Routine"` // only in format 1
	Device  int        `json:"Device"`
	Site    string     `json:"Site"`
	Text    string     `json:"Text"`
	Trace   []string   `json:"Trace"`
	Count   int64      `json:"Count"`
	Line    parse.Line `json:"Line"`
}

type storedRank struct {
	Number      int                  `json:"Number"`
	Device      int                  `json:"Device"`
	BusID       uint64               `json:"BusID"`
	Address     uint64               `json:"Address"`
	ID          string               `json:"ID"`
	Size        int32                `json:"Size"`
	Nodes       int32                `json:"Nodes"`
	FirstLine   int                  `json:"FirstLine"`
	Started     parse.Line           `json:"Started"`
	Completed   parse.Line           `json:"Completed"`
	Ended       parse.Line           `json:"Ended"`
	Aborted     bool                 `json:"Aborted"`
	SizeLine    parse.Line           `json:"SizeLine"`
	NodesLine   parse.Line           `json:"NodesLine"`
	Connections []storedConnection   `json:"Connections"`
	Ring        []RingHop            `json:"Ring"`
	Trees       []TreeLinks          `json:"Trees"`
	Searches    []parse.SearchResult `json:"Searches"`
	History     *storedHistory       `json:"History"`
	Workload    []Workload           `json:"Workload"`
	Counts      parse.ChannelCounts  `json:"Counts"`
	Root        *RootLines           `json:"Root"`
}

type storedConnection struct {
	From     int32         `json:"From"`
	To       int32         `json:"To"`
	Receive  bool          `json:"Receive"`
	Route    *parsed.Route `json:"Route"`
	Channels ChannelSet    `json:"Channels"`
	Line     parse.Line    `json:"Line"`
}

type storedHistory struct {
	Count  int               `json:"Count"`
	Recent []storedOperation `json:"Recent"`
	Hash   uint64            `json:"Hash"`
	Gaps   bool              `json:"Gaps"`
}

type storedOperation struct {
	Name     string     `json:"Name"`
	OpCount  uint64     `json:"OpCount"`
	Elements int64      `json:"Elements"`
	Datatype int32      `json:"Datatype"`
	Root     int32      `json:"Root"`
	Line     parse.Line `json:"Line"`
}

func storeInput(s *Summary) *storedInput {
	stored := &storedInput{Input: storedFile(*s.Input), Processes: len(s.Processes)}
	if s.Release != nil {
		stored.Release = &storedFact[parsed.Release]{Value: s.Release.Release, Line: s.Release.Line}
	}
	return stored
}

func storeProcess(p *Process) *storedProcess {
	stored := &storedProcess{Host: p.Host, PID: p.PID, LastThread: p.LastThread, Began: p.Began, RCCL: p.RCCL,
		Listing: p.Listing, First: p.First.Line(), Last: p.Last.Line()}
	for _, line := range p.Setup {
		stored.Setup = append(stored.Setup, storedSetupLine{(*storedSetupFact)(line.Fact()), line.Line()})
	}
	for _, m := range p.Messages {
		stored.Messages = append(stored.Messages, storedMessage{Warn: m.Warn, Known: m.Known, Device: int(m.Device),
			Site: m.Site, Text: m.Text, Trace: m.Trace, Count: int64(m.Count), Line: m.Line()})
	}
	for _, rank := range p.Ranks {
		stored.Ranks = append(stored.Ranks, storeRank(rank))
	}
	return stored
}

func storeRank(r *Rank) storedRank {
	stored := storedRank{
		Number: r.Number, Device: r.Device, BusID: r.BusID, Address: r.Address, ID: r.ID, Size: r.Size, Nodes: r.Nodes,
		FirstLine: r.FirstLine, Started: r.Line(r.Started), Completed: r.Line(r.Completed), Ended: r.Line(r.Ended),
		Aborted: r.Aborted, SizeLine: r.Line(r.SizeLine), NodesLine: r.Line(r.NodesLine),
		Ring: r.Ring, Trees: slices.Collect(r.Trees.All), Searches: r.Searches, Workload: r.Workload, Counts: r.Counts(), Root: r.Root,
	}
	for _, c := range r.Connections {
		stored.Connections = append(stored.Connections,
			storedConnection{c.From, c.To, c.Direction == Receive, c.Route, c.Channels(), c.Line()})
	}
	if r.Calls != nil {
		h := r.Calls.History
		stored.History = &storedHistory{Count: h.Count, Hash: h.Hash, Gaps: h.Gaps}
		for i, op := range h.Recent {
			stored.History.Recent = append(stored.History.Recent,
				storedOperation{op.Name, op.OpCount, op.Elements, op.Datatype, op.Root, r.Calls.Line(i)})
		}
	}
	return stored
}
