package hardware

import "slices"

// FullWidth is the number of lanes of a full PCIe slot.
const FullWidth = 16

// UsualCPUs stands in for a CPU that no input describes: Skylake or later, Milan, Grace.
var UsualCPUs = map[string]CPU{
	"intel": {Arch: "x86_64", Vendor: "GenuineIntel", Family: 6, Model: 106},
	"amd":   {Arch: "x86_64", Vendor: "AuthenticAMD", Family: 175, Model: 1},
	"grace": {Arch: "arm64"},
}

func (m *Machine) addCPUs(count int, kind string) {
	for numa := range count {
		cpu := UsualCPUs[kind]
		cpu.NUMA = numa
		m.CPUs = append(m.CPUs, cpu)
	}
}

// AddBridge adds a switch in the given place, and returns the place beneath it.
func AddBridge(m *Machine, at Slot) Slot {
	m.Bridges = append(m.Bridges, Bridge{Slot: at})
	at.Bridge = len(m.Bridges) - 1
	return at
}

// AddGPU puts a GPU of a model in a slot, as the next device.
func AddGPU(m *Machine, model GPUModel, at Slot) {
	m.GPUs = append(m.GPUs, GPU{
		Slot: at, Device: len(m.GPUs), Model: model.Name, SM: model.SM, GFX: model.GFX,
		GDR: !model.NoP2P, NoP2P: model.NoP2P, C2C: model.C2CGBps,
	})
}

func (m *Machine) join(a, b, links int) {
	m.GPUs[a].NVLinks = append(m.GPUs[a].NVLinks, NVLink{Target: b, Count: links})
	m.GPUs[b].NVLinks = append(m.GPUs[b].NVLinks, NVLink{Target: a, Count: links})
}

// numberBuses gives each device of a machine that we made up a bus id of its
// own, in tree order. NCCL takes ports with one bus id to be one card.
func (m *Machine) numberBuses() {
	next := uint64(0)
	number := func(slot *Slot) {
		next += 0x1000
		slot.BusID = next
	}
	for i := range m.Bridges {
		number(&m.Bridges[i].Slot)
	}
	for i := range m.GPUs {
		number(&m.GPUs[i].Slot)
	}
	for i := range m.NICs {
		number(&m.NICs[i].Slot)
	}
}

// Machine builds the system with GPUs of a model, and without NICs.
func (s SystemEntry) Machine(model GPUModel) *Machine {
	m := &Machine{}
	m.addCPUs(s.NUMA, s.CPU)
	places := make([]Slot, s.NUMA)
	if s.Switches > 0 {
		places = make([]Slot, s.Switches)
	}
	for i := range places {
		places[i] = Slot{CPU: i * s.NUMA / len(places), Bridge: -1, GTps: model.PCIeGTps, Width: FullWidth}
		if s.Switches > 0 {
			places[i] = AddBridge(m, places[i])
		}
	}
	for gpu := range s.GPUs {
		AddGPU(m, model, places[gpu*len(places)/s.GPUs])
	}
	switch {
	case s.Mesh != nil:
		for _, edge := range s.Mesh {
			m.join(edge[0], edge[1], edge[2])
		}
	case s.Intra == IntraNVSwitch || s.Intra == IntraMNNVL:
		for i := range m.GPUs {
			m.GPUs[i].NVLinks = []NVLink{{Target: ToSwitch, Count: model.NVLinks}}
		}
	case s.Intra == IntraNVLink || s.Intra == IntraXGMI:
		for a := range s.GPUs {
			for b := range a {
				m.join(b, a, max(1, model.NVLinks/(s.GPUs-1)))
			}
		}
	}
	m.numberBuses()
	return m
}

// Firmware splits the 256 buses of a PCI domain evenly between two sockets, and
// numbers those below one switch in a run. A root complex alone seldom has more
// than two x16 ports, so three GPUs in a run suggest a switch.
const (
	SecondSocketBus = 0x80
	busesInARun     = 8
	gpusNeedSwitch  = 3
)

// GPUSeat is the GPU that one rank runs on. Its device is -1 and its bus id 0 where unknown.
type GPUSeat struct {
	Device int
	BusID  uint64
}

// Bus returns the number of its PCI bus.
func (s GPUSeat) Bus() int { return int(s.BusID >> 12 & 0xff) }

// PCIeServer builds a server of PCIe cards, guessing its layout from their bus numbers.
func PCIeServer(model GPUModel, seats []GPUSeat, bridged bool) *Machine {
	m := &Machine{}
	m.addCPUs(2, "intel")
	numbered := slices.ContainsFunc(seats, func(s GPUSeat) bool { return s.BusID != seats[0].BusID })
	for first := 0; first < len(seats); {
		at := Slot{Bridge: -1, GTps: model.PCIeGTps, Width: FullWidth}
		resolver := 1
		if numbered {
			at.CPU = seats[first].Bus() / SecondSocketBus
			for ; first+resolver < len(seats); resolver++ {
				if gap := seats[first+resolver].Bus() - seats[first+resolver-1].Bus(); gap < 1 || gap > busesInARun {
					break
				}
			}
		} else if len(seats) > 2 {
			at.CPU = first * 2 / len(seats)
		}
		if resolver >= gpusNeedSwitch {
			at = AddBridge(m, at)
		}
		for range resolver {
			AddGPU(m, model, at)
		}
		first += resolver
	}
	for a := 0; bridged && a+1 < len(seats); a += 2 {
		m.join(a, a+1, model.NVLinks)
	}
	m.numberBuses()
	return m
}

// Intra returns the best interconnect that the machine's GPUs have among themselves.
func (m *Machine) Intra() Intra {
	best := IntraSHM
	for _, gpu := range m.GPUs {
		for _, link := range gpu.NVLinks {
			switch {
			case link.Target == ToSwitch:
				return IntraNVSwitch
			case link.Target >= 0 && gpu.GFX != "":
				best = IntraXGMI
			case link.Target >= 0:
				best = IntraNVLink
			}
		}
		if best == IntraSHM && !gpu.NoP2P {
			best = IntraPCIe
		}
	}
	return best
}

// WithGPUs returns a copy that has only these GPUs, in this order.
func WithGPUs(m *Machine, indexes []int) *Machine {
	part := m.clone()
	all := part.GPUs
	part.GPUs = nil
	for _, index := range indexes {
		gpu := all[index]
		gpu.NVLinks = nil
		for _, link := range all[index].NVLinks {
			if link.Target >= 0 {
				if link.Target = slices.Index(indexes, link.Target); link.Target < 0 {
					continue
				}
			}
			gpu.NVLinks = append(gpu.NVLinks, link)
		}
		part.GPUs = append(part.GPUs, gpu)
	}
	return part
}
