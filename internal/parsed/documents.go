// Package parsed holds the typed records that the readers make of what a job leaves behind.
package parsed

import (
	"reflect"

	"github.com/ncclscope/ncclscope/parse"
)

// Documents is everything in one input that is not an NCCL INFO or WARN line. It is plain data.
type Documents struct {
	Kinds []parse.Kind
	// Host is the machine that the file says it was taken on, or empty.
	Host           string
	Tables         []*Table
	Dumps          []*Dump
	Searches       []parse.SearchResult // from graph XML
	Matrices       []*Matrix
	P2PMatrices    []*P2PMatrix
	NVLinks        []NVLinkStatus
	GPUs           []ListedGPU
	PCI            []PCIDevice
	Ports          []Port
	Modules        []Module
	Limits         []Limit
	Settings       []Setting
	FlawedSettings []FlawedSetting // of nccl.conf
	NICTests       []NICTest
	CopyTests      []CopyTest
	Events         []Event
	RAS            []*RASReport
	Flights        []*FlightDump
	Traces         []*Trace
	Switches       []Switch
	SavedRuns      []SavedRun
	// Problems names what looked like a known format and could not be read, or is ambiguous.
	Problems []Problem
	// FileLines is nil unless the input's lines are numbered otherwise than in its file.
	FileLines FileLines
}

// IsEmpty reports whether the input holds nothing but NCCL's lines and other programs' output.
func (d *Documents) IsEmpty() bool { return reflect.ValueOf(d).Elem().IsZero() }

// Problem is a part of an input that was passed over, with the cause.
type Problem struct {
	Cause string
	Line  parse.Line // not Seen where the whole file is meant
	// Lost is true where a whole table, listing or part of the file is missing from the Documents.
	Lost bool
}
