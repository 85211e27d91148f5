package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// inventory gathers once what resolving each cluster would otherwise search all inputs for.
type inventory struct {
	hosts map[string][]*Host // several may share a name
	// like gives a table that lists no devices the earlier one in its file that does.
	like map[*Benchmark]*Benchmark
	// ports holds the RDMA ports of each host. Those of no known host are under nil.
	ports map[*Host][]parsed.Port
	// common holds the topologies of no known host, which are taken to describe every host.
	common   []*Topology
	gpuNames []facts.Fact[string] // the first of each
	searches []parse.SearchResult // from graph XML
	looseSettings
	// fastestNIC is the best run of perftest that filled a link, or nil.
	fastestNIC *parsed.NICTest
	noP2P      bool // a P2P matrix has no pair that is OK
}

func takeInventory(j *Job) *inventory {
	inv := &inventory{
		hosts: make(map[string][]*Host, len(j.Hosts)), like: map[*Benchmark]*Benchmark{},
		ports: map[*Host][]parsed.Port{}, looseSettings: tieSettings(j),
	}
	for _, host := range j.Hosts {
		inv.hosts[host.Name] = append(inv.hosts[host.Name], host)
	}
	for _, topology := range j.Topologies {
		if topology.Host == nil && topology.GPUs > 0 {
			inv.common = append(inv.common, topology)
		}
	}
	named := map[string]bool{}
	addGPU := func(name string, line parse.Line) {
		if !named[name] {
			named[name], inv.gpuNames = true, append(inv.gpuNames, facts.FromLog(name, line))
		}
	}
	for _, input := range j.Inputs {
		documents := input.Documents
		if len(documents.Ports) > 0 {
			inv.ports[input.Host] = append(inv.ports[input.Host], documents.Ports...)
		}
		inv.searches = append(inv.searches, documents.Searches...)
		for _, gpu := range documents.GPUs {
			addGPU(gpu.Name, gpu.Line)
		}
		for _, gpu := range documents.NVLinks {
			addGPU(gpu.Name, gpu.Line)
		}
		for _, test := range documents.CopyTests {
			if test.GPU != "" {
				addGPU(test.GPU, test.Line)
			}
		}
		for i := range documents.NICTests {
			if test := &documents.NICTests[i]; test.LineRate() > 0 && (inv.fastestNIC == nil || test.Gbps > inv.fastestNIC.Gbps) {
				inv.fastestNIC = test
			}
		}
		inv.noP2P = inv.noP2P || slices.ContainsFunc(documents.P2PMatrices, (*parsed.P2PMatrix).RefusesAll)
	}
	return inv
}

// hostOf returns the host of a table's device, or nil.
func (inv *inventory) hostOf(device *parsed.TestDevice) *Host {
	hosts := inv.hosts[device.Host]
	if hosts == nil {
		hosts = inv.hosts[message.ShortHost(device.Host)]
	}
	if len(hosts) == 0 || device.Host == "" {
		return nil
	}
	for _, host := range hosts[1:] {
		if slices.ContainsFunc(host.Processes, func(p *Process) bool { return p.PID == device.PID }) {
			return host
		}
	}
	return hosts[0]
}

// activePorts returns the ports that are up on a host.
func (inv *inventory) activePorts(host *Host) []parsed.Port {
	ports := inv.ports[host]
	if len(ports) == 0 {
		ports = inv.ports[nil]
	}
	var active []parsed.Port
	for _, port := range ports {
		// ibstat and ibv_devinfo pasted together, or two hosts' output, name each port twice.
		again := slices.IndexFunc(active, func(p parsed.Port) bool {
			return p.Device == port.Device && p.Number == port.Number
		})
		switch {
		case !port.MayBeActive():
		case again < 0:
			active = append(active, port)
		case active[again].Gbps == 0:
			active[again] = port
		}
	}
	return active
}
