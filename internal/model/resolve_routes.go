package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// loggedRoutes is what the logs of one node show in use.
type loggedRoutes struct {
	network   facts.Fact[hardware.Network]
	listed    []parsed.NetDevice // every NIC that NCCL found
	found     int                // the number of NICs that a libfabric plugin, which lists none, says it found
	used      []int              // the indexes of those that carry a channel
	receivers []receiver
	// complete is true where every rank printed its connections, so that a NIC not used is known to be idle.
	complete bool
	// received is true where a connection from the network was printed, and gdr where any says GDRDMA.
	sent, received, gdr      bool
	p2p, shm, mnnvl, collNet bool
	p2pRead                  bool // NCCL reads rather than writes only over Ampere's NVLink
}

// receiver is a used NIC with the first GPU that receives through it, by device number.
type receiver struct{ nic, gpu int }

func (u *loggedRoutes) receiverOf(nic int) (gpu int, known bool) {
	for _, r := range u.receivers {
		if r.nic == nic {
			return r.gpu, true
		}
	}
	return 0, false
}

func loggedRoutesOf(n shownNode) loggedRoutes {
	u := loggedRoutes{used: make([]int, 0, usualCards), receivers: make([]receiver, 0, usualCards)}
	connected := make([]hardware.GPUSeat, 0, usualCards)
	name := ""
	for _, process := range n.processes {
		if len(process.NetDevices) > len(u.listed) {
			u.listed = process.NetDevices
		}
		if name == "" {
			name = process.Network.Value
		}
		for _, rank := range process.Ranks {
			if gpu := (hardware.GPUSeat{Device: rank.Device, BusID: uint64(process.PID)}); len(rank.Connections) > 0 && !slices.Contains(connected, gpu) {
				connected = append(connected, gpu)
			}
			for i := range rank.Connections {
				connection := &rank.Connections[i]
				u.add(connection, rank.Device)
				if connection.Route.Transport == parse.NET {
					name = connection.Route.Network
				}
			}
		}
	}
	slices.Sort(u.used)
	u.complete = len(connected) >= len(n.seats) && len(u.used) > 0
	u.network = networkNamed(name, u, n.processes)
	if len(u.listed) == 0 {
		u.found, _ = firstMatch(n.processes, message.OFIProvider).Int(message.FoundNICs)
	}
	return u
}

func (u *loggedRoutes) add(connection *summary.Connection, device int) {
	switch route := connection.Route; route.Transport {
	case parse.P2P:
		u.p2p = true
		u.mnnvl = u.mnnvl || route.MultiNodeNVLink()
		u.p2pRead = u.p2pRead || route.Reads()
	case parse.SHM:
		u.shm = true
	case parse.CollNet:
		u.collNet = true
	case parse.NET:
		u.gdr = u.gdr || route.GDR
		u.sent = u.sent || connection.Direction == summary.Send
		u.received = u.received || connection.Direction == summary.Receive
		if route.Device >= 0 && !slices.Contains(u.used, route.Device) {
			u.used = append(u.used, route.Device)
		}
		if connection.Direction != summary.Receive {
			return
		}
		if _, known := u.receiverOf(route.Device); !known {
			u.receivers = append(u.receivers, receiver{route.Device, device})
		}
	}
}

// carriers returns the listed NICs that carry a channel or, where that is not known in full, all of them.
func (u loggedRoutes) carriers() []parsed.NetDevice {
	if !u.complete || len(u.used) == len(u.listed) {
		return u.listed
	}
	return slices.DeleteFunc(slices.Clone(u.listed), func(d parsed.NetDevice) bool {
		return !slices.Contains(u.used, d.Index)
	})
}

// providerNetworks are the fabrics that libfabric's providers drive.
var providerNetworks = map[message.Fabric]hardware.Network{
	message.EFAFabric: hardware.EFA, message.SlingshotFabric: hardware.Slingshot, message.TCPFabric: hardware.Socket,
}

// networkNamed turns the name of NCCL's network, or of a plugin's, into the kind of fabric.
func networkNamed(name string, u loggedRoutes, processes []*Process) facts.Fact[hardware.Network] {
	if name == "" {
		return facts.Fact[hardware.Network]{}
	}
	switch message.IdentifyNetwork(name) {
	case message.GoogleNetwork:
		return facts.Derive(hardware.TCPX)
	case message.SocketsNetwork:
		return facts.Derive(hardware.Socket)
	case message.OFINetwork:
		if network, ok := providerNetworks[firstMatch(processes, message.OFIProvider).Fabric()]; ok {
			return facts.Derive(network)
		}
		return facts.Assume(hardware.EFA)
	}
	for _, devices := range [][]parsed.NetDevice{u.carriers(), u.listed} {
		roce, ib := 0, 0
		for i := range devices {
			if message.IdentifyDriver(devices[i].Name) == message.HFI1 {
				return facts.Derive(hardware.OmniPath)
			}
			switch devices[i].LinkLayer {
			case parsed.LinkRoCE:
				roce++
			case parsed.LinkIB:
				ib++
			}
		}
		switch {
		case roce > ib:
			return facts.Derive(hardware.RoCE)
		case ib > 0:
			return facts.Derive(hardware.InfiniBand)
		}
	}
	return facts.Assume(hardware.InfiniBand)
}

// said reports whether any of the processes printed the message.
func said(processes []*Process, entry *message.Entry) bool {
	return firstMatch(processes, entry) != nil
}

// firstMatch returns the fields of the first such message of the processes, or nil.
func firstMatch(processes []*Process, entry *message.Entry) *message.Match {
	for _, process := range processes {
		for _, m := range process.Messages {
			if m.Match.Is(entry) {
				return m.Match
			}
		}
	}
	return nil
}
