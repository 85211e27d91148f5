package ncclscope

import (
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Topology is one dump, GRAPH listing, matrix or NVLink listing.
type Topology struct {
	Path  string     `json:"path"`
	Line  int        `json:"line"`
	Kind  parse.Kind `json:"kind"`
	Host  *string    `json:"host"`
	GPUs  int        `json:"gpus"`
	NICs  int        `json:"nics"`
	GPU   *string    `json:"gpu"`
	Intra topo.Intra `json:"intra,omitempty"`
	// NICGbps has the speed of each NIC, where the topology states it.
	NICGbps []float64 `json:"nic_gbps"`
	// NICDistances has, for each GPU, the path to its nearest NIC.
	NICDistances []parse.PathType `json:"nic_distances"`
}

func describeTopology(job *model.Job, t *model.Topology) Topology {
	described := Topology{
		Path: t.Path, Line: t.Line.Number, Kind: parse.KindLog, GPUs: t.GPUs, NICs: t.NICs, NICGbps: []float64{},
		NICDistances: []parse.PathType{},
	}
	switch {
	case t.Dump != nil:
		described.Kind = parse.KindTopology
	case t.Matrix != nil:
		described.Kind = parse.KindMatrix
	}
	if t.Host != nil {
		described.Host = &t.Host.Name
	}
	machine, err := job.MachineOf(t)
	if err != nil || len(machine.GPUs) == 0 {
		return described
	}
	described.GPU, described.Intra = nonZero(machine.GPUs[0].Model), machine.Intra()
	if t.Matrix == nil {
		described.NICGbps = each(machine.NICs, func(nic hardware.NIC) float64 { return nic.Gbps })
	}
	described.NICDistances = orEmpty(machine.NICDistances())
	return described
}

// describeLinkListings describes the P2P matrices and NVLink listings, which show only GPUs.
func describeLinkListings(input *model.Input) []Topology {
	var described []Topology
	add := func(kind parse.Kind, line parse.Line, gpus int) {
		topology := Topology{
			Path: input.Path, Line: line.Number, Kind: kind, GPUs: gpus, NICGbps: []float64{},
			NICDistances: []parse.PathType{},
		}
		if input.Host != nil {
			topology.Host = &input.Host.Name
		}
		described = append(described, topology)
	}
	for _, matrix := range input.Documents.P2PMatrices {
		add(parse.KindP2P, matrix.Line, len(matrix.Cells))
	}
	if links := input.Documents.NVLinks; len(links) > 0 {
		add(parse.KindNVLink, links[0].Line, len(links))
	}
	return described
}
