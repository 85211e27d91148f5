package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// PCITree is one input's lspci, with each device's place worked out.
type PCITree struct {
	Host    *Host // nil if unknown
	Devices []parsed.PCIDevice
	// Parent holds the index of the bridge above each device, or -1 where there is none or the listing has lost the bus
	// numbers.
	Parent []int
	// GPUBelow and DeviceBelow mark the bridges that lead to a GPU, and to a GPU or a fast NIC.
	GPUBelow, DeviceBelow []bool
	HasBuses              bool
}

// PCITrees returns one for each input with an lspci.
func (j *Job) PCITrees() []*PCITree {
	var trees []*PCITree
	for _, input := range j.Inputs {
		if len(input.Documents.PCI) > 0 {
			trees = append(trees, newPCITree(input.Host, input.Documents.PCI))
		}
	}
	return trees
}

func newPCITree(host *Host, devices []parsed.PCIDevice) *PCITree {
	t := &PCITree{Host: host, Devices: devices, GPUBelow: make([]bool, len(devices)),
		DeviceBelow: make([]bool, len(devices))}
	bridgeTo := map[parsed.PCIBus]int{}
	for i, d := range devices {
		// A bridge leads to a higher bus than its own, which keeps the tree free of loops.
		if bus, ok := d.OnBus(); ok && d.SecondaryBus > bus.Number {
			bridgeTo[parsed.PCIBus{Domain: bus.Domain, Number: d.SecondaryBus}], t.HasBuses = i, true
		}
	}
	for _, d := range devices {
		bus, _ := d.OnBus()
		parent, ok := bridgeTo[bus]
		if !ok {
			parent = -1
		}
		t.Parent = append(t.Parent, parent)
	}
	for i, d := range devices {
		if kind := d.Kind(); kind.GPU || kind.RDMA {
			for above := t.Parent[i]; above >= 0; above = t.Parent[above] {
				t.GPUBelow[above], t.DeviceBelow[above] = t.GPUBelow[above] || kind.GPU, true
			}
		}
	}
	return t
}

// Depth is 0 for a root port, odd for a switch's upstream port, and even for its downstream ports.
func (t *PCITree) Depth(device int) int {
	depth := 0
	for above := t.Parent[device]; above >= 0; above = t.Parent[above] {
		depth++
	}
	return depth
}

// Virtual reports whether it is of a virtual machine.
func (t *PCITree) Virtual() bool {
	return slices.ContainsFunc(t.Devices, func(d parsed.PCIDevice) bool { return d.Kind().Emulated })
}

// TopSwitch returns the highest bridge above a port.
func (t *PCITree) TopSwitch(port int) int {
	for t.Parent[port] >= 0 {
		port = t.Parent[port]
	}
	return port
}
