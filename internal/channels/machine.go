package channels

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// Machine is the inside of all the nodes that are alike. Bandwidths are the GB/s that NCCL reckons with.
type Machine struct {
	Title string   `json:"title"`
	Hosts []string `json:"hosts"`
	Count int      `json:"count"`
	// Source says where the layout comes from. Assumed is true where it is our guess.
	Source  string `json:"source"`
	Assumed bool   `json:"assumed"`
	Mark    Mark   `json:"mark,omitempty"`
	// WithoutGDR lists the nodes, named or not, on which no NIC has GPUDirect RDMA.
	WithoutGDR []string `json:"without_gdr"`
	// Devices lists the PCIe tree depth first.
	Devices []Device `json:"devices"`
	// Fabric is "NVLink" or "xGMI".
	Fabric     string   `json:"fabric"`
	NVLinks    []NVLink `json:"nvlinks"`
	SocketGBps *float64 `json:"socket_gbps"` // between CPUs
}

// The kinds of Device that are not a StopKind too.
const (
	CPU    StopKind = "cpu"
	Switch StopKind = "switch"
)

// Device is a CPU, a PCIe switch, a GPU, or the like NICs under one parent.
type Device struct {
	Kind   StopKind `json:"kind"`
	Name   string   `json:"name"`
	Detail string   `json:"detail,omitempty"`
	// Parent is an index into Devices, and Link and GBps describe the way there.
	Parent *int             `json:"parent,omitempty"`
	Link   routing.LinkKind `json:"link,omitempty"`
	GBps   float64          `json:"gbps,omitempty"`
	Mark   Mark             `json:"mark,omitempty"`
	ports  []string
}

// NVLink is a bundle of links from a GPU. The ends are indexes into Devices, and To is nil for the NVSwitch.
type NVLink struct {
	From int     `json:"from"`
	To   *int    `json:"to"`
	GBps float64 `json:"gbps"`
}

// unlimited is the bandwidth that NCCL gives a link that it does not count.
const unlimited = 5000

// maxMachines bounds the kinds of machine that are drawn.
const maxMachines = 6

// machines draws the nodes of the communicator, and then the topologies that are of none of them.
func machines(job *model.Job, w *wiring, m *marker, host string) (drawn []Machine, omitted int) {
	f := machineGrouper{
		marker: m, host: host, index: map[string]int{}, seen: map[*hardware.Machine]int{}, machines: []Machine{},
		paths: map[*hardware.Machine]*routing.Paths{},
	}
	if c := w.cluster; c != nil && (w.comm != nil || len(job.Topologies) <= 1) {
		f.version, f.env = c.Version, c.Env
		source := map[facts.Origin]string{facts.Logged: "from the topology in the inputs", facts.Derived: "PCIe layout derived from the inputs, link speeds assumed", facts.Given: "as given"}[c.Basis.Layout]
		for _, group := range c.Groups {
			for i := range group.Count {
				name := ""
				if i < len(group.Hosts) {
					name = group.Hosts[i]
				}
				f.add(group.Machine, name, cmp.Or(source, "PCIe layout assumed"), source == "")
			}
		}
	}
	if c := w.cluster; len(f.machines) == 0 || c.Basis.Layout <= facts.Assumed {
		for _, topology := range job.Topologies {
			if machine, _ := job.MachineOf(topology); machine != nil && (len(machine.GPUs) > 0 || len(f.machines) == 0) {
				name := ""
				if topology.Host != nil {
					name = topology.Host.Name
				}
				source := "from " + topology.Path
				if topology.Matrix != nil {
					source += ", which gives no link speeds: those are assumed"
				}
				f.add(machine, name, source, false)
			}
		}
	}
	slices.SortStableFunc(f.machines, func(a, b Machine) int {
		return cmp.Or(cmp.Compare(b.Mark, a.Mark), cmp.Compare(b.Count, a.Count))
	})
	for i := range f.machines {
		machine := &f.machines[i]
		if machine.Title = "Machine"; len(machine.Hosts) > 0 {
			machine.Title += " " + hostList(machine.Hosts)
		}
		if i >= maxMachines {
			omitted += machine.Count
		}
	}
	return f.machines[:min(len(f.machines), maxMachines)], omitted
}

// machineGrouper gathers the hosts whose machines are drawn alike.
type machineGrouper struct {
	marker   *marker
	host     string
	version  parse.Version
	env      facts.Env
	paths    map[*hardware.Machine]*routing.Paths
	index    map[string]int // by drawing
	seen     map[*hardware.Machine]int
	machines []Machine
}

func (f *machineGrouper) add(node *hardware.Machine, host, source string, assumed bool) {
	if f.host != "" && host != f.host && host != "" {
		return
	}
	if f.paths[node] == nil {
		f.paths[node] = routing.NewPaths(node, f.version, f.env)
	}
	blamed := f.marker.host(host) != ""
	// Most hosts share their hardware with an earlier one, which spares describing it again.
	i, ok := f.seen[node]
	if !ok || blamed {
		machine := describeMachine(f.paths[node])
		machine.Source, machine.Assumed, machine.Mark = source, assumed, Fault
		for j := range machine.Devices {
			for _, port := range machine.Devices[j].ports {
				machine.Devices[j].Mark = cmp.Or(machine.Devices[j].Mark, f.marker.nic(host, port))
			}
		}
		key := machine.key()
		if i, ok = f.index[key]; !ok {
			i, f.index[key], f.machines = len(f.machines), len(f.machines), append(f.machines, machine)
		}
		if !blamed {
			f.seen[node] = i
		}
	}
	machine := &f.machines[i]
	if machine.Count++; host != "" {
		machine.Hosts = append(machine.Hosts, host)
	}
	if !blamed {
		machine.Mark = ""
	}
	if len(node.NICs) > 0 && !anyGDR(node) {
		machine.WithoutGDR = append(machine.WithoutGDR, host)
	}
}

// key is equal for machines that are drawn alike.
func (m Machine) key() string {
	key, _ := json.Marshal([]any{m.Assumed, m.Devices, m.Fabric, m.NVLinks, m.SocketGBps}) // plain data always encodes
	return string(key)
}

func anyGDR(node *hardware.Machine) bool {
	return slices.ContainsFunc(node.NICs, func(nic hardware.NIC) bool { return nic.GDR })
}

// pciWalk lists a machine's devices by following NCCL's links down from each CPU.
type pciWalk struct {
	*routing.Paths
	machine Machine
	index   map[routing.Device]int
}

func describeMachine(paths *routing.Paths) Machine {
	w := pciWalk{
		Paths: paths, machine: Machine{
			Hosts: []string{}, WithoutGDR: []string{}, NVLinks: []NVLink{}, Fabric: "NVLink",
		}, index: map[routing.Device]int{},
	}
	for i := range paths.Machine.CPUs {
		w.visit(routing.Link{To: routing.Device{Kind: routing.DeviceCPU, Index: i}}, nil)
	}
	for _, link := range paths.Links {
		from, placed := w.index[link.From]
		to, toPlaced := w.index[link.To]
		switch {
		case link.Kind == routing.LinkSocket && link.Bandwidth < unlimited:
			w.machine.SocketGBps = &link.Bandwidth
		case link.Kind != routing.LinkNVLink || link.From.Kind != routing.DeviceGPU || !placed:
		case link.To.Kind == routing.DeviceNVSwitch:
			w.machine.NVLinks = append(w.machine.NVLinks, NVLink{From: from, GBps: link.Bandwidth})
		case link.To.Kind == routing.DeviceGPU && toPlaced && from < to:
			w.machine.NVLinks = append(w.machine.NVLinks, NVLink{From: from, To: &to, GBps: link.Bandwidth})
		}
	}
	slices.SortStableFunc(w.machine.NVLinks, func(a, b NVLink) int { return cmp.Compare(a.From, b.From) })
	if gpus := paths.Machine.GPUs; len(gpus) > 0 && gpus[0].GFX != "" {
		w.machine.Fabric = "xGMI"
	}
	return w.machine
}

func (w *pciWalk) visit(link routing.Link, parent *int) {
	device := w.describe(link.To)
	if device.Parent, device.Link = parent, link.Kind; link.Bandwidth < unlimited {
		device.GBps = link.Bandwidth
	}
	at := len(w.machine.Devices)
	w.index[link.To] = at
	if device.Kind == NIC && w.joinLikeNIC(device) {
		return
	}
	w.machine.Devices = append(w.machine.Devices, device)
	if device.Kind == CPU || device.Kind == Switch {
		for _, down := range w.linksBelow(link.To) {
			if _, seen := w.index[down.To]; !seen {
				w.visit(down, &at)
			}
		}
		if len(w.machine.Devices) == at+1 && at > 0 && len(w.Machine.GPUs) > 0 { // nothing of the job's lies below it
			w.machine.Devices = w.machine.Devices[:at]
		}
	}
}

// linksBelow returns the links from a CPU or a switch: to GPUs first,
// and the widest first where a GPU has both C2C and PCIe.
func (w *pciWalk) linksBelow(from routing.Device) []routing.Link {
	var links []routing.Link
	for _, link := range w.Links {
		if link.From == from && link.To.Kind != routing.DeviceCPU && !w.hasC2CElsewhere(link) {
			links = append(links, link)
		}
	}
	slices.SortStableFunc(links, func(a, b routing.Link) int {
		return cmp.Or(cmp.Compare(a.To.Kind, b.To.Kind), cmp.Compare(a.To.Index, b.To.Index),
			cmp.Compare(b.Bandwidth, a.Bandwidth))
	})
	return links
}

func (w *pciWalk) hasC2CElsewhere(link routing.Link) bool {
	return link.Kind != routing.LinkC2C && slices.ContainsFunc(w.Links, func(other routing.Link) bool {
		return other.To == link.To && other.To.Kind == routing.DeviceGPU && other.Kind == routing.LinkC2C
	})
}

// joinLikeNIC adds a card to the device before it, if that is a like card under the same parent.
func (w *pciWalk) joinLikeNIC(card Device) bool {
	last := &w.machine.Devices[len(w.machine.Devices)-1]
	if last.Kind != NIC || *last.Parent != *card.Parent || last.GBps != card.GBps || last.Detail != card.Detail {
		return false
	}
	last.ports = append(last.ports, card.ports...)
	last.Name = portList(last.ports)
	return true
}

func (w *pciWalk) describe(device routing.Device) Device {
	switch m := w.Machine; device.Kind {
	case routing.DeviceCPU:
		if numa := m.CPUs[device.Index].NUMA; numa >= 0 {
			return Device{Kind: CPU, Name: "CPU " + strconv.Itoa(numa)}
		}
		return Device{Kind: CPU, Name: "CPU"}
	case routing.DeviceGPU:
		gpu := m.GPUs[device.Index]
		described := Device{Kind: GPU, Name: "GPU " + strconv.Itoa(gpu.Device), Detail: cmp.Or(gpu.Model, gpu.GFX)}
		if described.Detail == "" && gpu.SM > 0 {
			described.Detail = "sm_" + strconv.Itoa(gpu.SM)
		}
		return described
	case routing.DeviceCard, routing.DeviceNIC:
		return w.describeCard(device)
	}
	return Device{Kind: Switch, Name: "switch"}
}

func (w *pciWalk) describeCard(card routing.Device) Device {
	described := Device{Kind: NIC}
	ports := []int{card.Index}
	for _, link := range w.Links {
		if link.From == card && link.Kind == routing.LinkPort && link.To.Index != card.Index {
			ports = append(ports, link.To.Index)
		}
	}
	var details []string
	for _, port := range ports {
		nic := w.Machine.NICs[port]
		detail := strconv.FormatFloat(nic.Gbps, 'f', -1, 64) + " Gb/s"
		if !nic.GDR && anyGDR(w.Machine) {
			detail += ", no GDR"
		}
		if described.ports = append(described.ports, nicName(w.Machine, port)); !slices.Contains(details, detail) {
			details = append(details, detail)
		}
	}
	described.Name, described.Detail = portList(described.ports), strings.Join(details, "; ")
	return described
}

// Caption says how many nodes the machine stands for, and how it is known.
func (m Machine) Caption() string {
	if m.Count > 1 {
		return fmt.Sprintf("%d like nodes, %s", m.Count, m.Source)
	}
	return m.Source
}
