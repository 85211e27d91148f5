package rules

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/parse"
)

// repair is the type of Finding.Repair.
type repair = func(*hardware.Cluster) bool

// onHosts makes a repair that mends the machines of some hosts, or of all if
// none is named. A group that names no hosts may be any of them. mend reports whether it changed anything.
func onHosts(names []string, mend func(*hardware.Machine) bool) repair {
	culprits := make(map[string]bool, len(names))
	for _, name := range names {
		culprits[name] = true
	}
	return func(cluster *hardware.Cluster) bool {
		changed := false
		for _, group := range cluster.Groups {
			if len(names) == 0 || len(group.Hosts) == 0 ||
				slices.ContainsFunc(group.Hosts, func(name string) bool { return culprits[name] }) {
				changed = mend(group.Machine) || changed
			}
		}
		return changed
	}
}

// unset makes a repair that removes variables.
func unset(names ...string) repair {
	return func(cluster *hardware.Cluster) bool {
		before := len(cluster.Env)
		for _, name := range names {
			delete(cluster.Env, name)
		}
		return len(cluster.Env) < before
	}
}

// together makes a repair that applies all of these.
func together(repairs ...repair) repair {
	return func(cluster *hardware.Cluster) bool {
		changed := false
		for _, r := range repairs {
			changed = r(cluster) || changed
		}
		return changed
	}
}

// betweenNodes keeps a repair of the network away from clusters that use none.
func betweenNodes(r repair) repair {
	return func(cluster *hardware.Cluster) bool { return cluster.Nodes() > 1 && r(cluster) }
}

func enableGDR(machine *hardware.Machine) bool {
	changed := false
	for i := range machine.NICs {
		changed, machine.NICs[i].GDR = changed || !machine.NICs[i].GDR, true
	}
	for i := range machine.GPUs {
		changed, machine.GPUs[i].GDR = changed || !machine.GPUs[i].GDR, true
	}
	return changed
}

// addSwitches gives a flat machine the tree of its bare metal: the GPUs and the NICs,
// each spread evenly over PCIe switches.
func addSwitches(machine *hardware.Machine) bool {
	count := min(len(machine.GPUs), len(machine.NICs))
	if count == 0 || hasNICBesideGPU(machine) {
		return false
	}
	first := len(machine.Bridges)
	for i := range machine.GPUs {
		gpu, bridge := &machine.GPUs[i], first+i*count/len(machine.GPUs)
		if bridge == len(machine.Bridges) {
			addSwitch(machine, gpu.Slot)
		}
		gpu.Bridge, gpu.CPU = bridge, machine.Bridges[bridge].CPU
	}
	for i := range machine.NICs {
		nic := &machine.NICs[i]
		nic.Bridge = first + i*count/len(machine.NICs)
		nic.CPU = machine.Bridges[nic.Bridge].CPU
	}
	return true
}

// addSwitch adds an empty PCIe switch with the CPU and the link of a slot, and returns its index.
func addSwitch(machine *hardware.Machine, like hardware.Slot) int {
	// No real device has a bus id in this PCI domain.
	const unusedDomain = 0xffff << 20
	index := len(machine.Bridges)
	machine.Bridges = append(machine.Bridges, hardware.Bridge{Slot: hardware.Slot{CPU: like.CPU, Bridge: -1, BusID: unusedDomain | uint64(index)<<12, GTps: like.GTps, Width: like.Width}})
	return index
}

func hasNICBesideGPU(machine *hardware.Machine) bool {
	return slices.ContainsFunc(machine.GPUs, func(gpu hardware.GPU) bool {
		return slices.ContainsFunc(machine.NICs, func(nic hardware.NIC) bool {
			return machine.SlotDistance(gpu.Slot, nic.Slot) <= parse.PathPXB
		})
	})
}

// moveNICsBesideGPUs puts each card under the PCIe switch of a GPU. The GPUs stay as far from each other as they are.
func moveNICsBesideGPUs(machine *hardware.Machine) bool {
	changed := enableGDR(machine)
	if len(machine.GPUs) == 0 || hasNICBesideGPU(machine) {
		return changed
	}
	ports := make([]*hardware.NIC, len(machine.NICs))
	for i := range ports {
		ports[i] = &machine.NICs[i]
	}
	const functionBits = 4
	cards := groupBy(ports, func(port *hardware.NIC) uint64 { return port.BusID >> functionBits })
	for i, card := range cards {
		gpu := &machine.GPUs[i*len(machine.GPUs)/len(cards)]
		if gpu.Bridge < 0 {
			gpu.Bridge = addSwitch(machine, gpu.Slot)
		}
		for _, port := range card {
			port.CPU, port.Bridge, changed = gpu.CPU, gpu.Bridge, true
		}
	}
	return changed
}

// restoreNVLinks gives each GPU as many links to the NVSwitches as the best of them has.
func restoreNVLinks(machine *hardware.Machine) bool {
	most, changed := 0, false
	for _, gpu := range machine.GPUs {
		most = max(most, gpu.LinksTo(hardware.ToSwitch))
	}
	for i, gpu := range machine.GPUs {
		if missing := most - gpu.LinksTo(hardware.ToSwitch); missing > 0 {
			machine.GPUs[i].NVLinks, changed = []hardware.NVLink{{Target: hardware.ToSwitch, Count: most}}, true
		}
	}
	return changed
}

// widenSlots gives each GPU the widest link that any of them has.
func widenSlots(machine *hardware.Machine) bool {
	widest, changed := 0, false
	for _, gpu := range machine.GPUs {
		widest = max(widest, gpu.Width)
	}
	for i, gpu := range machine.GPUs {
		if gpu.Width > 0 && gpu.Width < widest {
			machine.GPUs[i].Width, changed = widest, true
		}
	}
	return changed
}

// evenNVLinks widens each bundle of NVLinks between two GPUs to what the other end has.
func evenNVLinks(machine *hardware.Machine) bool {
	changed := false
	for g, gpu := range machine.GPUs {
		for i, link := range gpu.NVLinks {
			if link.Target < 0 {
				continue
			}
			if missing := machine.GPUs[link.Target].LinksTo(g) - gpu.LinksTo(link.Target); missing > 0 {
				gpu.NVLinks[i].Count, changed = link.Count+missing, true
			}
		}
	}
	return changed
}
