package model

import (
	"cmp"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Listings is what the output of ulimit, lspci, ibstat and nvidia-smi says, over all inputs.
type Listings struct {
	LowestLimit map[string]parsed.Limit // by name, of those that are finite
	Unlimited   map[string]bool
	Redirection parse.Line // the first ACSCtl line that redirects peer-to-peer traffic
	PortsDown   []HostPort
	GPUMatrix   *parsed.Matrix // the first of several GPUs
}

// HostPort is an RDMA port with the name of its host, which may be empty.
type HostPort struct {
	parsed.Port
	Host string
}

func newListings(inputs []*Input) Listings {
	l := Listings{LowestLimit: map[string]parsed.Limit{}, Unlimited: map[string]bool{}}
	for _, input := range inputs {
		l.addInput(input)
	}
	return l
}

func (l *Listings) addInput(input *Input) {
	for _, limit := range input.Documents.Limits {
		if lowest, ok := l.LowestLimit[limit.Name]; limit.Value < 0 {
			l.Unlimited[limit.Name] = true
		} else if !ok || limit.Value < lowest.Value {
			l.LowestLimit[limit.Name] = limit
		}
	}
	for _, device := range input.Documents.PCI {
		if device.Redirects {
			l.Redirection = cmp.Or(l.Redirection, device.ACS)
		}
	}
	for _, port := range input.Documents.Ports {
		if port.State != "" && !port.IsActive() && port.Device != "" {
			l.PortsDown = append(l.PortsDown, HostPort{port, input.HostName()})
		}
	}
	for _, matrix := range input.Documents.Matrices {
		if len(matrix.GPUs) > 1 {
			l.GPUMatrix = cmp.Or(l.GPUMatrix, matrix)
		}
	}
}

// distinctPorts keeps the slowest active entry for each port, as one paste may hold two tools' listings, or two hosts'.
func distinctPorts(ports []parsed.Port) []parsed.Port {
	var kept []parsed.Port
	place := map[parsed.Port]int{}
	for _, port := range ports {
		key := parsed.Port{Device: port.Device, Number: port.Number}
		switch i, seen := place[key]; {
		case !seen:
			place[key], kept = len(kept), append(kept, port)
		case port.IsActive() && port.Gbps > 0 && (!kept[i].IsActive() || kept[i].Gbps == 0 || port.Gbps < kept[i].Gbps):
			kept[i] = port
		}
	}
	return kept
}
