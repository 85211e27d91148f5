package summary

import (
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// documentRecords are those of any input, and of the programs around NCCL.
var documentRecords = []recordKind{
	storedAs(func(r *parse.Documents) *storedDocuments { return (*storedDocuments)(r) }),
	storedAs(func(r *parse.Line) *storedLine { return (*storedLine)(r) }),
	storedAs(func(r *parse.Span) *storedSpan { return (*storedSpan)(r) }),
	storedAs(func(r *parse.Problem) *storedProblem { return (*storedProblem)(r) }),
	storedAs(func(r *parse.Setting) *storedSetting { return (*storedSetting)(r) }),
	storedAs(func(r *parse.FlawedSetting) *storedFlawedSetting { return (*storedFlawedSetting)(r) }),
	storedAs(func(r *parse.Event) *storedEvent { return (*storedEvent)(r) }),
	storedAs(func(r *parse.Traceback) *storedTraceback { return (*storedTraceback)(r) }),
}

type storedDocuments struct {
	Kinds          []parse.Kind          `json:"Kinds"`
	Host           string                `json:"Host"`
	Tables         []*parse.Table        `json:"Tables"`
	Dumps          []*parse.Dump         `json:"Dumps"`
	Searches       []parse.SearchResult  `json:"Searches"`
	Matrices       []*parse.Matrix       `json:"Matrices"`
	P2PMatrices    []*parse.P2PMatrix    `json:"P2PMatrices"`
	NVLinks        []parse.NVLinkStatus  `json:"NVLinks"`
	GPUs           []parse.ListedGPU     `json:"GPUs"`
	PCI            []parse.PCIDevice     `json:"PCI"`
	Ports          []parse.Port          `json:"Ports"`
	Modules        []parse.Module        `json:"Modules"`
	Limits         []parse.Limit         `json:"Limits"`
	Settings       []parse.Setting       `json:"Settings"`
	FlawedSettings []parse.FlawedSetting `json:"FlawedSettings"`
	NICTests       []parse.NICTest       `json:"NICTests"`
	CopyTests      []parse.CopyTest      `json:"CopyTests"`
	Events         []parse.Event         `json:"Events"`
	RAS            []*parse.RASReport    `json:"RAS"`
	Flights        []*parse.FlightDump   `json:"Flights"`
	Traces         []*parse.Trace        `json:"Traces"`
	Switches       []parse.Switch        `json:"Switches"`
	SavedRuns      []parse.SavedRun      `json:"SavedRuns"`
	Problems       []parse.Problem       `json:"Problems"`
	Used           []parse.Span          `json:"Used"`
}

type storedLine struct {
	Path   string `json:"path"`
	Number int    `json:"line"`
	Text   string `json:"text"`
}

type storedSpan struct {
	First int `json:"First"`
	Last  int `json:"Last"`
}

type storedProblem struct {
	Cause string     `json:"Cause"`
	Line  parse.Line `json:"Line"`
	Lost  bool       `json:"Lost"`
}

type storedSetting struct {
	Name   string              `json:"Name"`
	Value  string              `json:"Value"`
	Source parse.SettingSource `json:"Source"`
	Line   parse.Line          `json:"Line"`
}

type storedFlawedSetting struct {
	Setting parse.Setting  `json:"Setting"`
	Flaw    parse.ConfFlaw `json:"Flaw"`
}

type storedEvent struct {
	Kind      parse.EventKind  `json:"Kind"`
	Text      string           `json:"Text"`
	Host      string           `json:"Host"`
	Rank      int              `json:"Rank"`
	GroupRank int              `json:"GroupRank"`
	PID       int              `json:"PID"`
	Group     string           `json:"Group"`
	Sequence  int64            `json:"Sequence"`
	Enqueued  int64            `json:"Enqueued"`
	Completed int64            `json:"Completed"`
	Operation string           `json:"Operation"`
	Elements  int64            `json:"Elements"`
	Code      int              `json:"Code"`
	BusID     string           `json:"BusID"`
	Time      string           `json:"Time"`
	Line      parse.Line       `json:"Line"`
	Traceback *parse.Traceback `json:"Traceback"`
	Match     *message.Match   `json:"-"`
	Quotes    *message.Match   `json:"-"`
}

type storedTraceback struct {
	Function     string `json:"Function"`
	File         string `json:"File"`
	Line         int    `json:"Line"`
	Uncaught     bool   `json:"Uncaught"`
	Ignored      bool   `json:"Ignored"`
	InRendezvous bool   `json:"InRendezvous"`
	While        int    `json:"While"`
}
