package hardware

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// ErrNoGPU is the error for a topology file that describes no GPU, as a vendor's partial file does.
var ErrNoGPU = errors.New("the topology has no gpu element; dump the whole machine with NCCL_TOPO_DUMP_FILE, or name the GPU with --assume gpu=")

// The most that one host of a dump may hold.
const (
	maxDumpGPUs    = 64
	maxDumpNICs    = 128
	maxDumpCPUs    = 64
	maxDumpBridges = 576
)

// MachineFromDump reads a topology file as NCCL does. The GPUs are those with
// a rank, or all if none has one. Of a dump that multi-node NVLink spreads over
// several hosts, it takes the first. With ErrNoGPU, it still returns the rest of the machine.
func MachineFromDump(dump *parsed.Dump) (*Machine, error) {
	d := &dumpReader{Machine: &Machine{}}
	host := ""
	for _, cpu := range dump.CPUs {
		hash := cpu.Attributes["host_hash"]
		if host = cmp.Or(host, hash); hash == "" || hash == host {
			d.addCPU(cpu)
		}
	}
	if len(d.gpus) > maxDumpGPUs || len(d.NICs) > maxDumpNICs || len(d.CPUs) > maxDumpCPUs ||
		len(d.Bridges) > maxDumpBridges {
		return nil, fmt.Errorf("the topology is past the limit of %d GPUs, %d NICs, %d NUMA nodes and %d PCIe switches in one host",
			maxDumpGPUs, maxDumpNICs, maxDumpCPUs, maxDumpBridges)
	}
	slices.SortStableFunc(d.NICs, func(a, b NIC) int { return cmp.Compare(a.Device, b.Device) })
	d.linkBridges()
	d.addGPUs()
	switch {
	case d.problem != nil:
		return nil, d.problem
	case len(d.GPUs) == 0:
		return d.Machine, ErrNoGPU
	}
	return d.Machine, nil
}

type dumpReader struct {
	*Machine
	gpus    []dumpedGPU
	bridges []*parsed.Element
	devices int
	problem error // the first attribute that could not be read
}

type dumpedGPU struct {
	GPU
	rank    int
	element *parsed.Element
}

// number reads a numeric attribute, and notes one that is there but is no number from least to most.
func (d *dumpReader) number(e *parsed.Element, name string, fallback, least, most float64) float64 {
	text := strings.TrimSpace(e.Attributes[name])
	if text == "" {
		return fallback
	}
	value, err := strconv.ParseFloat(text, 64)
	if whole, wholeErr := strconv.ParseInt(text, 0, 64); err != nil && wholeErr == nil {
		value, err = float64(whole), nil
	}
	if err == nil && value >= least && value <= most {
		return value
	}
	if d.problem == nil {
		d.problem = fmt.Errorf("line %d: %s=%.40q in a %s element is not a number from %.0f to %.0f", e.Line.Number,
			name, text, e.Name, least, most)
	}
	return fallback
}

func (d *dumpReader) whole(e *parsed.Element, name string, fallback int) int {
	return int(d.number(e, name, float64(fallback), -1, 1<<31-1))
}

func (d *dumpReader) addCPU(e *parsed.Element) {
	slot := Slot{CPU: len(d.CPUs), Bridge: -1}
	d.CPUs = append(d.CPUs, CPU{
		NUMA: d.whole(e, "numaid", 0), Arch: e.Attributes["arch"], Vendor: e.Attributes["vendor"],
		Family: d.whole(e, "familyid", 0), Model: d.whole(e, "modelid", 0),
	})
	for _, child := range e.Children {
		switch child.Name {
		case "pci":
			d.addPCI(child, slot)
		case "nic":
			d.addPorts(child, slot, true)
		}
	}
}

// linkSpeeds holds the spellings that NCCL knows, as prefixes. It takes any other for Gen3.
var linkSpeeds = map[string]float64{
	"2.5 GT/s": 2.5, "5 GT/s": 5, "8 GT/s": 8, "16 GT/s": 16, "32 GT/s": 32,
	"5.0 GT/s PCIe": 5, "8.0 GT/s PCIe": 8, "16.0 GT/s PCIe": 16, "32.0 GT/s PCIe": 32, "64.0 GT/s PCIe": 64,
}

func (d *dumpReader) addPCI(e *parsed.Element, parent Slot) {
	// A virtual function reports a width of 255 or 63, and NCCL believes it.
	slot := Slot{
		CPU: parent.CPU, Bridge: parent.Bridge, BusID: dumpedBusID(e.Attributes["busid"]),
		Width: int(d.number(e, "link_width", 0, 0, 255)),
	}
	for spelling, speed := range linkSpeeds {
		if strings.HasPrefix(e.Attributes["link_speed"], spelling) {
			slot.GTps = speed
		}
	}
	var id uint64
	for _, name := range []string{"vendor", "device", "subsystem_vendor", "subsystem_device"} {
		id = id<<16 | dumpedHex(e.Attributes[name])&0xffff
	}
	class := e.Attributes["class"]
	endpoint := strings.HasPrefix(class, "0x02") || strings.HasPrefix(class, "0x03") ||
		strings.HasPrefix(class, "0x0680")
	for _, child := range e.Children {
		switch child.Name {
		case "gpu":
			d.noteGPU(child, slot, id)
			endpoint = true
		case "nic":
			d.addPorts(child, slot, false)
			endpoint = true
		}
	}
	if endpoint {
		return
	}
	below := Slot{CPU: slot.CPU, Bridge: len(d.Bridges)}
	d.Bridges, d.bridges = append(d.Bridges, Bridge{Slot: slot, PCIID: id}), append(d.bridges, e)
	for _, child := range e.Children {
		if child.Name == "pci" && len(d.Bridges) <= maxDumpBridges {
			d.addPCI(child, below)
		}
	}
}

func dumpedBusID(text string) uint64 {
	return dumpedHex(strings.NewReplacer(":", "", ".", "").Replace(text))
}

// dumpedHex reads an identifier. One that is missing or garbled identifies nothing, and is 0.
func dumpedHex(text string) uint64 {
	value, err := strconv.ParseUint(strings.TrimPrefix(text, "0x"), 16, 64)
	if err != nil {
		return 0
	}
	return value
}

func (d *dumpReader) addPorts(nic *parsed.Element, slot Slot, virtual bool) {
	for _, e := range nic.Children {
		// NCCL drops the dev of a port that it merged into another, and sets net="0" on one kept for other uses.
		if e.Name != "net" || e.Attributes["dev"] == "" || e.Attributes["net"] == "0" {
			continue
		}
		d.devices++
		slot.Order = d.devices
		guid := e.Attributes["guid"]
		port := NIC{
			Slot: slot, Device: d.whole(e, "dev", 0), Name: e.Attributes["name"], Virtual: virtual,
			Gbps: max(0, d.number(e, "speed", 0, -1, 1e8)/1000), Port: d.whole(e, "port", 0),
			Micros: d.number(e, "latency", 0, 0, 1e6), MaxConnections: max(0, d.whole(e, "maxconn", 0)),
			GDR: d.whole(e, "gdr", 0) > 0, CollNet: d.whole(e, "coll", 0) > 0,
		}
		if guid != "" {
			// To NCCL, 0 is a GUID like any other.
			port.GUID, port.BareGUID = cmp.Or(dumpedHex(guid), math.MaxUint64), !strings.HasPrefix(guid, "0x")
		}
		d.NICs = append(d.NICs, port)
	}
}

func (d *dumpReader) noteGPU(e *parsed.Element, slot Slot, id uint64) {
	d.devices++
	slot.Order = d.devices
	gpu := GPU{Slot: slot, PCIID: id, Device: d.whole(e, "dev", len(d.gpus)), GDR: d.whole(e, "gdr", 0) > 0}
	switch gcn := e.Attributes["gcn"]; gcn {
	case "":
		gpu.SM = d.whole(e, "sm", 0)
	case "910": // RCCL once wrote gfx90a as a decimal number
		gpu.GFX = "gfx90a"
	default:
		gpu.GFX = "gfx" + strings.TrimPrefix(gcn, "gfx")
	}
	d.gpus = append(d.gpus, dumpedGPU{GPU: gpu, rank: d.whole(e, "rank", -1), element: e})
}

func (d *dumpReader) addGPUs() {
	if unranked := func(g dumpedGPU) bool { return g.rank < 0 }; slices.ContainsFunc(d.gpus, func(g dumpedGPU) bool { return !unranked(g) }) {
		d.gpus = slices.DeleteFunc(d.gpus, unranked)
	}
	slices.SortStableFunc(d.gpus, func(a, b dumpedGPU) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.Device, b.Device))
	})
	for _, gpu := range d.gpus {
		for _, e := range gpu.element.Children {
			count := int(d.number(e, "count", 0, 0, 255))
			switch e.Name {
			case "c2c":
				gpu.C2C += float64(count) * d.number(e, "bw", 0, 0, 1e7) / 1000
			case "nvlink", "xgmi":
				if target, ok := d.linkTarget(e); ok && count > 0 {
					gpu.addNVLinks(target, count)
				}
			}
		}
		gpu.NoP2P = isGeForce(gpu.PCIID) && len(gpu.NVLinks) == 0
		d.GPUs = append(d.GPUs, gpu.GPU)
	}
}

func (g *dumpedGPU) addNVLinks(target, count int) {
	if i := slices.IndexFunc(g.NVLinks, func(bundle NVLink) bool { return bundle.Target == target }); i >= 0 {
		g.NVLinks[i].Count += count
		return
	}
	g.NVLinks = append(g.NVLinks, NVLink{Target: target, Count: count})
}

// linkTarget returns the far end of an NVLink, unless that is a GPU which takes no part.
func (d *dumpReader) linkTarget(e *parsed.Element) (int, bool) {
	switch class := e.Attributes["tclass"]; {
	case e.Name == "xgmi", strings.HasPrefix(class, "0x03"):
		busID := dumpedBusID(e.Attributes["target"])
		target := slices.IndexFunc(d.gpus, func(g dumpedGPU) bool { return g.BusID == busID })
		return target, target >= 0
	case class == "0x068001":
		return ToCPU, true
	default:
		return ToSwitch, true
	}
}

func (d *dumpReader) linkBridges() {
	for b, bridge := range d.bridges {
		for _, e := range bridge.Children {
			if e.Name != "pcilink" {
				continue
			}
			busID := dumpedBusID(e.Attributes["target"])
			peer := slices.IndexFunc(d.Bridges, func(other Bridge) bool { return other.BusID == busID })
			if peer >= 0 && peer != b && !slices.Contains(d.Bridges[b].Peers, peer) {
				d.Bridges[b].Peers = append(d.Bridges[b].Peers, peer)
			}
		}
	}
}

// geForceDevices holds the PCI device ids of the desktop GeForce RTX cards, whose driver refuses P2P over PCIe.
var geForceDevices = []uint64{
	0x1e04, 0x1e07, 0x1e81, 0x1e82, 0x1e84, 0x1e87, 0x1f02, 0x1f06, 0x1f07, 0x1f08, // RTX 20
	0x2203, 0x2204, 0x2206, 0x2208, 0x220a, 0x2216, 0x2482, 0x2484, 0x2486, 0x2487, 0x2488, 0x2489, 0x2503, 0x2504, // RTX 30
	0x2684, 0x2685, 0x2702, 0x2704, 0x2705, 0x2782, 0x2783, 0x2786, 0x2803, 0x2805, 0x2882, // RTX 40
	0x2b85, 0x2b87, 0x2c02, 0x2c05, 0x2d04, 0x2d05, 0x2f04, // RTX 50
}

func isGeForce(pciID uint64) bool {
	const nvidia = 0x10de
	return pciID>>48 == nvidia && slices.Contains(geForceDevices, pciID>>32&0xffff)
}
