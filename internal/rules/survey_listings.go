package rules

import (
	"cmp"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// listings is what the output of ulimit, lspci, ibstat and nvidia-smi says that bears on a failure.
type listings struct {
	lowestLimit map[string]parsed.Limit // by name, of those that are finite
	unlimited   map[string]bool
	redirection parse.Line // the first ACSCtl line that redirects peer-to-peer traffic
	portsDown   []portOfHost
	gpuMatrix   *parsed.Matrix // the first of several GPUs
}

type portOfHost struct {
	parsed.Port
	host string
}

func newListings(inputs []*model.Input) listings {
	l := listings{lowestLimit: map[string]parsed.Limit{}, unlimited: map[string]bool{}}
	for _, input := range inputs {
		l.addInput(input)
	}
	return l
}

func (l *listings) addInput(input *model.Input) {
	for _, limit := range input.Documents.Limits {
		if lowest, ok := l.lowestLimit[limit.Name]; limit.Value < 0 {
			l.unlimited[limit.Name] = true
		} else if !ok || limit.Value < lowest.Value {
			l.lowestLimit[limit.Name] = limit
		}
	}
	for _, device := range input.Documents.PCI {
		if device.Redirects {
			l.redirection = cmp.Or(l.redirection, device.ACS)
		}
	}
	for _, port := range input.Documents.Ports {
		if port.State != "" && port.State != "Active" && port.Device != "" {
			l.portsDown = append(l.portsDown, portOfHost{port, input.HostName()})
		}
	}
	for _, matrix := range input.Documents.Matrices {
		if len(matrix.GPUs) > 1 {
			l.gpuMatrix = cmp.Or(l.gpuMatrix, matrix)
		}
	}
}

// attachPorts gives a port listing that names no host to every host without one of its own.
func (s *survey) attachPorts() {
	for _, input := range s.job.Inputs {
		if n := s.byHost[input.Host]; n != nil {
			n.ports = append(n.ports, input.Documents.Ports...)
		} else if s.unnamedPorts == nil {
			s.unnamedPorts = input.Documents.Ports
		}
	}
	s.unnamedPorts = distinctPorts(s.unnamedPorts)
	for _, n := range s.nodes {
		if n.ports = distinctPorts(n.ports); n.ports == nil {
			n.ports = s.unnamedPorts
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
		case port.State == "Active" && port.Gbps > 0 && (kept[i].State != "Active" || kept[i].Gbps == 0 || port.Gbps < kept[i].Gbps):
			kept[i] = port
		}
	}
	return kept
}
