package summary

import (
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// documentRecords are those of any input, and of the programs around NCCL.
var documentRecords = []recordKind{
	storedAs(func(r *parsed.Documents) *documentsOfAnyFormat {
		return &documentsOfAnyFormat{Documents: (*storedDocuments)(r)}
	}),
	storedAs(func(r *parse.Line) *storedLine { return (*storedLine)(r) }),
	storedAs(func(r *parsed.LineRun) *storedLineRun { return (*storedLineRun)(r) }),
	storedAs(func(r *parsed.Problem) *storedProblem { return (*storedProblem)(r) }),
	storedAs(func(r *parsed.Setting) *storedSetting { return (*storedSetting)(r) }),
	storedAs(func(r *parsed.FlawedSetting) *storedFlawedSetting { return (*storedFlawedSetting)(r) }),
	storedAs(func(r *parsed.Event) *storedEvent { return (*storedEvent)(r) }),
	storedAs(func(r *parsed.Traceback) *storedTraceback { return (*storedTraceback)(r) }),
}

// documentsOfAnyFormat passes over format 1's list of the line numbers that were read, which nothing ever used.
type documentsOfAnyFormat struct {
	Documents *storedDocuments `json:",inline"`
	Used      []map[string]int `json:"Used"`
}

type storedDocuments struct {
	Kinds          []parse.Kind           `json:"Kinds"`
	Host           string                 `json:"Host"`
	Tables         []*parsed.Table        `json:"Tables"`
	Dumps          []*parsed.Dump         `json:"Dumps"`
	Searches       []parse.SearchResult   `json:"Searches"`
	Matrices       []*parsed.Matrix       `json:"Matrices"`
	P2PMatrices    []*parsed.P2PMatrix    `json:"P2PMatrices"`
	NVLinks        []parsed.NVLinkStatus  `json:"NVLinks"`
	GPUs           []parsed.ListedGPU     `json:"GPUs"`
	PCI            []parsed.PCIDevice     `json:"PCI"`
	Ports          []parsed.Port          `json:"Ports"`
	Modules        []parsed.Module        `json:"Modules"`
	Limits         []parsed.Limit         `json:"Limits"`
	Settings       []parsed.Setting       `json:"Settings"`
	FlawedSettings []parsed.FlawedSetting `json:"FlawedSettings"`
	NICTests       []parsed.NICTest       `json:"NICTests"`
	CopyTests      []parsed.CopyTest      `json:"CopyTests"`
	Events         []parsed.Event         `json:"Events"`
	RAS            []*parsed.RASReport    `json:"RAS"`
	Flights        []*parsed.FlightDump   `json:"Flights"`
	Traces         []*parsed.Trace        `json:"Traces"`
	Switches       []parsed.Switch        `json:"Switches"`
	SavedRuns      []parsed.SavedRun      `json:"SavedRuns"`
	Problems       []parsed.Problem       `json:"Problems"`
	FileLines      parsed.FileLines       `json:"FileLines"`
}

type storedLineRun struct {
	First  int `json:"First"`
	InFile int `json:"InFile"`
	Step   int `json:"Step"`
}

type storedLine struct {
	Path   string `json:"path"`
	Number int    `json:"line"`
	Text   string `json:"text"`
}

type storedProblem struct {
	Cause string     `json:"Cause"`
	Line  parse.Line `json:"Line"`
	Lost  bool       `json:"Lost"`
}

type storedSetting struct {
	Name   string               `json:"Name"`
	Value  string               `json:"Value"`
	Source parsed.SettingSource `json:"Source"`
	Line   parse.Line           `json:"Line"`
}

type storedFlawedSetting struct {
	Setting parsed.Setting  `json:"Setting"`
	Flaw    parsed.ConfFlaw `json:"Flaw"`
}

type storedEvent struct {
	Kind        parsed.EventKind  `json:"Kind"`
	Text        string            `json:"Text"`
	Host        string            `json:"Host"`
	Rank        int               `json:"Rank"`
	GroupRank   int               `json:"GroupRank"`
	PID         int               `json:"PID"`
	Group       string            `json:"Group"`
	Sequence    int64             `json:"Sequence"`
	Enqueued    int64             `json:"Enqueued"`
	Completed   int64             `json:"Completed"`
	Operation   string            `json:"Operation"`
	Elements    int64             `json:"Elements"`
	Code        int               `json:"Code"`
	BusID       string            `json:"BusID"`
	Time        string            `json:"Time"`
	Line        parse.Line        `json:"Line"`
	Traceback   *parsed.Traceback `json:"Traceback"`
	RepeatsOver int               `json:"RepeatsOver"`
	Day         int               `json:"-"`
	Match       *message.Match    `json:"-"`
	Quotes      *message.Match    `json:"-"`
}

type storedTraceback struct {
	Function     string `json:"Function"`
	File         string `json:"File"`
	Line         int    `json:"Line"`
	Uncaught     bool   `json:"Uncaught"`
	Ignored      bool   `json:"Ignored"`
	InRendezvous bool   `json:"InRendezvous"`
	OfJob        bool   `json:"OfJob"`
	Inline       bool   `json:"Inline"`
	While        int    `json:"While"`
}
