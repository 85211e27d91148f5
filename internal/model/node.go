package model

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Node is a host as the job used it: what ran there and what NCCL said, beside its hardware.
type Node struct {
	*Usage
	Model     *hardware.GPUModel // shared; the zero model where it is unknown
	Layout    *Layout            // nil without a topology
	NCCLsView *Layout            // the fullest of its layouts that is a dump or a listing, or nil
	Ports     []parsed.Port      // from ibstat and its kin

	affinities []affinityMessage
	cpuSets    *cpuSets
}

// newNode returns one of which nothing is known.
func newNode() *Node { return &Node{Usage: new(Usage), Model: new(hardware.GPUModel)} }

// UsesVerbs reports whether its network is NCCL's InfiniBand transport, or a plugin in place of that.
func (n *Node) UsesVerbs() bool {
	return message.IdentifyNetwork(n.Network.Value) == message.VerbsNetwork
}

// OnBoard reports whether its GPUs are modules on an NVLink or xGMI baseboard, as opposed to PCIe cards.
func (n *Node) OnBoard() bool { return n.Model.Board != "" && n.Model.NVLinks > 0 }

// NVLinked reports whether anything shows that all its GPUs are joined by NVLink.
func (n *Node) NVLinked() bool {
	if n.Layout != nil && len(n.Layout.Links) > 1 {
		return n.Layout.AllLinked()
	}
	return n.OnBoard() || n.Has(message.Multicast) || n.P2PReads && n.SHM.Count == 0
}

// RunsRCCL reports whether its GPUs or its library are AMD's.
func (n *Node) RunsRCCL() bool {
	return n.Model.GFX != "" || slices.ContainsFunc(n.Host.Processes, func(p *Process) bool { return p.RCCL })
}

// Bootstrap returns the interface that its set-up traffic uses, or the zero device.
func (n *Node) Bootstrap() parsed.NetDevice {
	for _, process := range n.Host.Processes {
		if process.Bootstrap.Known() {
			device := process.Bootstrap.Value
			device.Line = cmp.Or(device.Line, process.Bootstrap.Line)
			return device
		}
	}
	return parsed.NetDevice{}
}

// InstalledNetwork returns the fast network that a host has, whether or not NCCL uses it, with the line that shows it.
// It is empty where nothing in the host's own lines tells.
func (n *Node) InstalledNetwork() (hardware.Network, parse.Line) {
	switch n.Said(message.OFIProvider).Fabric() {
	case message.EFAFabric:
		return hardware.EFA, n.LineOf(message.OFIProvider)
	case message.SlingshotFabric:
		return hardware.Slingshot, n.LineOf(message.OFIProvider)
	case message.OmniPathFabric:
		return hardware.OmniPath, n.LineOf(message.OFIProvider)
	}
	byKind := map[message.Interface]hardware.Network{
		message.SlingshotPort: hardware.Slingshot, message.OmniPathPort: hardware.OmniPath,
		message.EFAPort: hardware.EFA,
	}
	for _, device := range append([]parsed.NetDevice{n.Bootstrap()}, n.NetDevices...) {
		if network := byKind[device.Kind()]; network != "" {
			return network, device.Line
		}
	}
	switch plugin := message.IdentifyNetwork(cmp.Or(n.Network.Value, n.Direct.Network(), n.Staged.Network())); {
	case plugin == message.GoogleNetwork:
		return hardware.TCPX, n.Network.Line
	case plugin == message.OFINetwork && !n.Said(message.OFIProvider).Has(message.Provider), n.Has(message.OFIPlatform):
		return hardware.EFA, cmp.Or(n.LineOf(message.OFIPlatform), n.Network.Line)
	case plugin == message.VerbsNetwork:
		return hardware.InfiniBand, n.Network.Line
	}
	return "", parse.Line{}
}

// RingsLackGDR reports whether NCCL sums its rings up as being without GPUDirect RDMA.
func (n *Node) RingsLackGDR() bool {
	return n.Said(message.RingsConnected).Text(message.RingsUseGDR) == "0"
}

// PluginBringsTopology reports whether the network plugin has set a topology file of its own.
func (n *Node) PluginBringsTopology() bool {
	return n.Has(message.OFISetsTopology) || n.Said(message.OFIPlatform).Has(message.TopologyFile)
}

// PrintedNetwork reports whether its log shows a connection to another host.
func (n *Node) PrintedNetwork() bool { return n.Direct.Count+n.Staged.Count+n.Sockets.Count > 0 }

// DevicesInUse returns the GPUs of a matrix that the job's ranks ran on, or none where that cannot be told.
// NCCL's own topologies hold just those.
func (n *Node) DevicesInUse() []int {
	if n.Layout.Machine != nil {
		return nil
	}
	var devices []int
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			if rank.Device >= 0 && !slices.Contains(devices, rank.Device) {
				devices = append(devices, rank.Device)
			}
		}
	}
	if len(devices) < n.GPUs {
		return nil
	}
	return devices
}

// IsolatedRanks returns the lines of two ranks that each take a different GPU for device 0, if the host has such.
func (n *Node) IsolatedRanks() []parse.Line {
	first := map[*Communicator]*Rank{}
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			if rank.Device != 0 || rank.BusID == 0 {
				continue
			}
			if other := first[rank.Communicator]; other != nil && other.BusID != rank.BusID {
				return []parse.Line{other.Line(cmp.Or(other.Completed, other.Started)),
					rank.Line(cmp.Or(rank.Completed, rank.Started))}
			}
			first[rank.Communicator] = rank
		}
	}
	return nil
}

// DistinctGPUs reports whether no two ranks of a communicator have the same bus id, as they would on two machines that
// print one name.
func (n *Node) DistinctGPUs() bool {
	type use struct {
		comm  *Communicator
		busID uint64
	}
	seen := map[use]bool{}
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			if seen[use{rank.Communicator, rank.BusID}] {
				return false
			}
			seen[use{rank.Communicator, rank.BusID}] = true
		}
	}
	return true
}

// InstanceType returns what the network plugin says that the host is, or "".
func (n *Node) InstanceType() string {
	return n.Said(message.OFIPlatform).Text(message.InstanceType)
}

// Platform returns the catalogue's entry for its instance type.
func (n *Node) Platform() (hardware.System, bool) { return hardware.SystemNamed(n.InstanceType()) }

// SpeedOf returns a listed device's speed in Gb/s with the line that shows it, or 0. That of merged ports is left
// unknown.
func (n *Node) SpeedOf(device parsed.NetDevice) (float64, parse.Line) {
	if device.Ports() > 1 {
		return 0, parse.Line{}
	}
	if device.Gbps > 0 {
		return device.Gbps, device.Line
	}
	for _, port := range n.Ports {
		if port.Device == device.Name && port.IsActive() && (device.Port == 0 || port.Number == device.Port) {
			return port.Gbps, port.Line
		}
	}
	if n.Layout != nil {
		for i := range n.Layout.NICs {
			if nic := &n.Layout.NICs[i]; nic.Name == device.Name {
				return nic.Gbps, nic.Line
			}
		}
	}
	return 0, parse.Line{}
}

// ListedSpeeds returns the known speeds by device index.
func (n *Node) ListedSpeeds() map[int]float64 {
	speeds := map[int]float64{}
	for _, device := range n.NetDevices {
		if gbps, _ := n.SpeedOf(device); gbps > 0 {
			speeds[device.Index] = gbps
		}
	}
	return speeds
}

// Completed returns its first Init COMPLETE line.
func (n *Node) Completed() parse.Line {
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			if rank.Completed.Seen() {
				return rank.Line(rank.Completed)
			}
		}
	}
	return parse.Line{}
}
