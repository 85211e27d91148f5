package summary

import (
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// hardwareRecords are those of topologies and host listings.
var hardwareRecords = []recordKind{
	storedAs(func(r *parsed.Dump) *storedDump { return (*storedDump)(r) }),
	storedAs(func(r *parsed.Element) *storedElement { return (*storedElement)(r) }),
	storedAs(func(r *parsed.Matrix) *storedMatrix { return (*storedMatrix)(r) }),
	storedAs(func(r *parsed.MatrixGPU) *storedMatrixGPU { return (*storedMatrixGPU)(r) }),
	storedAs(func(r *parsed.P2PMatrix) *storedP2PMatrix { return (*storedP2PMatrix)(r) }),
	storedAs(func(r *parsed.NVLinkStatus) *storedNVLinkStatus { return (*storedNVLinkStatus)(r) }),
	storedAs(func(r *parsed.ListedGPU) *storedListedGPU { return (*storedListedGPU)(r) }),
	storedAs(func(r *parsed.PCIDevice) *storedPCIDevice { return (*storedPCIDevice)(r) }),
	storedAs(func(r *parsed.PCILink) *storedPCILink { return (*storedPCILink)(r) }),
	storedAs(func(r *parsed.Port) *storedPort { return (*storedPort)(r) }),
	storedAs(func(r *parsed.Module) *storedModule { return (*storedModule)(r) }),
	storedAs(func(r *parsed.Limit) *storedLimit { return (*storedLimit)(r) }),
	storedAs(func(r *parsed.Switch) *storedSwitch { return (*storedSwitch)(r) }),
	storedAs(func(r *parsed.SwitchPort) *storedSwitchPort { return (*storedSwitchPort)(r) }),
}

type storedDump struct {
	CPUs []*parsed.Element `json:"CPUs"`
	Line parse.Line        `json:"Line"`
}

type storedElement struct {
	Name       string            `json:"Name"`
	Attributes map[string]string `json:"Attributes"`
	Children   []*parsed.Element `json:"Children"`
	Line       parse.Line        `json:"Line"`
}

type storedMatrix struct {
	GPUs  []parsed.MatrixGPU `json:"GPUs"`
	NICs  []string           `json:"NICs"`
	Cells [][]string         `json:"Cells"`
	AMD   bool               `json:"AMD"`
	Line  parse.Line         `json:"Line"`
}

type storedMatrixGPU struct {
	CPUAffinity string     `json:"CPUAffinity"`
	NUMA        int        `json:"NUMA"`
	Line        parse.Line `json:"Line"`
}

type storedP2PMatrix struct {
	Cells      [][]string `json:"Cells"`
	Capability string     `json:"Capability"`
	Line       parse.Line `json:"Line"`
}

type storedNVLinkStatus struct {
	GPU      int          `json:"GPU"`
	Name     string       `json:"Name"`
	Speeds   []float64    `json:"Speeds"`
	Inactive []parse.Line `json:"Inactive"`
	Line     parse.Line   `json:"Line"`
}

type storedListedGPU struct {
	Index       int        `json:"Index"`
	Name        string     `json:"Name"`
	BusID       string     `json:"BusID"`
	PState      string     `json:"PState"`
	Utilization int        `json:"Utilization"`
	Line        parse.Line `json:"Line"`
}

type storedPCIDevice struct {
	Address        string         `json:"Address"`
	Class          string         `json:"Class"`
	Name           string         `json:"Name"`
	SecondaryBus   int            `json:"SecondaryBus"`
	SubordinateBus int            `json:"SubordinateBus"`
	Capable        parsed.PCILink `json:"Capable"`
	Status         parsed.PCILink `json:"Status"`
	Redirects      bool           `json:"Redirects"`
	ACS            parse.Line     `json:"ACS"`
	Line           parse.Line     `json:"Line"`
}

type storedPCILink struct {
	GTps  float64    `json:"GTps"`
	Width int        `json:"Width"`
	Line  parse.Line `json:"Line"`
}

type storedPort struct {
	Device    string     `json:"Device"`
	Number    int        `json:"Number"`
	State     string     `json:"State"`
	Gbps      float64    `json:"Gbps"`
	LinkLayer string     `json:"LinkLayer"`
	Firmware  string     `json:"Firmware"`
	Line      parse.Line `json:"Line"`
}

type storedModule struct {
	Name string     `json:"Name"`
	Line parse.Line `json:"Line"`
}

type storedLimit struct {
	Name  string     `json:"Name"`
	Value int64      `json:"Value"`
	Line  parse.Line `json:"Line"`
}

type storedSwitch struct {
	Name     string              `json:"Name"`
	Ports    []parsed.SwitchPort `json:"Ports"`
	Children []string            `json:"Children"`
	Map      parsed.SwitchMap    `json:"Map"`
	Line     parse.Line          `json:"Line"`
}

type storedSwitchPort struct {
	Host   string `json:"Host"`
	NIC    string `json:"NIC"`
	Number int    `json:"Number"`
	Rate   string `json:"Rate"`
}
