package graph

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/words"
)

func bandwidth(gbps float64) string {
	return strconv.FormatFloat(float64(int(gbps*10+0.5))/10, 'f', -1, 64)
}

// hubName names the bar that stands for an NVSwitch, or for equal links between every pair of GPUs.
// It is empty for other meshes.
func hubName(m channels.Machine) string {
	gpus := 0
	for _, device := range m.Devices {
		if device.Kind == channels.GPU {
			gpus++
		}
	}
	switch {
	case slices.ContainsFunc(m.NVLinks, func(l channels.NVLink) bool { return l.To == nil }):
		return "NVSwitch"
	case gpus > 3 && len(m.NVLinks) == gpus*(gpus-1)/2 &&
		!slices.ContainsFunc(m.NVLinks, func(l channels.NVLink) bool { return l.GBps != m.NVLinks[0].GBps }):
		return "each pair"
	}
	return ""
}

// linkNotes says what the PCIe tree does not show.
func linkNotes(m channels.Machine) []string {
	var notes []string
	var speeds []float64
	for _, link := range m.NVLinks {
		speeds = append(speeds, link.GBps)
	}
	slices.Sort(speeds)
	for _, speed := range slices.Backward(slices.Compact(speeds)) {
		var switched []int
		var pairs []string
		for _, link := range m.NVLinks {
			from := strings.TrimPrefix(m.Devices[link.From].Name, "GPU ")
			if number, _ := strconv.Atoi(from); link.GBps == speed && link.To == nil {
				switched = append(switched, number)
			} else if link.GBps == speed {
				pairs = append(pairs, from+"–"+strings.TrimPrefix(m.Devices[*link.To].Name, "GPU "))
			}
		}
		lead := m.Fabric + " " + bandwidth(speed) + " GB/s: "
		if len(switched) > 0 {
			notes = append(notes, lead+"GPU "+words.Ranks(switched)+" to the NVSwitch")
		}
		if hubName(m) == "each pair" {
			notes = append(notes, lead+"between each pair of GPUs")
		} else if len(pairs) > 0 {
			notes = append(notes, lead+"GPU "+strings.Join(pairs, ", "))
		}
	}
	if !slices.ContainsFunc(m.Devices, func(d channels.Device) bool { return d.Kind == channels.GPU }) {
		notes = append(notes, "The file places devices by bus id and names no GPU; --assume gpu= fills them in")
	}
	if m.SocketGBps != nil {
		notes = append(notes, "Between CPUs: "+bandwidth(*m.SocketGBps)+" GB/s")
	}
	if len(m.WithoutGDR) == m.Count {
		notes = append(notes, "No GPUDirect RDMA")
	} else if len(m.WithoutGDR) > 0 {
		notes = append(notes, "No GPUDirect RDMA on "+words.Hosts(m.WithoutGDR))
	}
	return notes
}

// depth counts the devices between one and its CPU.
func depth(m channels.Machine, device int) int {
	if parent := m.Devices[device].Parent; parent != nil {
		return depth(m, *parent) + 1
	}
	return 0
}
