package routing_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/routing"
)

// tag builds an element of a dump from "name key=value ...", with _ for a blank in a link's speed.
func tag(text string, children ...*parsed.Element) *parsed.Element {
	fields := strings.Fields(text)
	e := &parsed.Element{Name: fields[0], Attributes: map[string]string{}, Children: children}
	for _, field := range fields[1:] {
		key, value, _ := strings.Cut(field, "=")
		if e.Attributes[key] = value; key == "link_speed" {
			e.Attributes[key] = strings.ReplaceAll(value, "_", " ")
		}
	}
	return e
}

const gen4Link = " link_speed=16.0_GT/s_PCIe link_width=16 "

func gpuTag(dev, sm int, links ...*parsed.Element) *parsed.Element {
	return tag(fmt.Sprintf("pci class=0x030200 busid=0000:%02x:00.0", dev+1)+gen4Link, tag(fmt.Sprintf("gpu dev=%d rank=%d sm=%d gdr=1", dev, dev, sm), links...))
}

func nicTag(dev int, busID string) *parsed.Element {
	return tag("pci class=0x020700 busid="+busID+gen4Link, tag("nic", tag(fmt.Sprintf("net name=mlx5_%d dev=%d port=1 speed=200000 gdr=1", dev, dev))))
}

func switchTag(ids string, children ...*parsed.Element) *parsed.Element {
	return tag("pci class=0x060400"+gen4Link+ids, children...)
}

func nvlinkTag(dev, count int) *parsed.Element {
	return tag(fmt.Sprintf("nvlink tclass=0x030200 target=0000:%02x:00.0 count=%d", dev+1, count))
}

func dumpedMachine(t *testing.T, cpus ...*parsed.Element) *hardware.Machine {
	t.Helper()
	m, err := hardware.MachineFromDump(&parsed.Dump{CPUs: cpus})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func pathsUnder(m *hardware.Machine, version, setting string) *routing.Paths {
	v, _ := parsed.VersionNamed(version)
	name, value, _ := strings.Cut(setting, "=")
	return routing.NewPaths(m, v, facts.Env{name: {Value: value, Origin: facts.Given}})
}

func pathText(p routing.Path) string {
	text := fmt.Sprintf("%s %g", p.Type, p.Bandwidth)
	if p.P2P || p.GDR {
		text += " direct"
	}
	if p.Relay >= 0 {
		text += fmt.Sprint(" via ", p.Relay)
	}
	return text
}

func TestPathsOfATwoSocketMachine(t *testing.T) {
	const sapphireRapids = "cpu arch=x86_64 vendor=GenuineIntel familyid=6 modelid=143"
	// NVLink joins 0 to 1 and 1 to 2. GPUs 3 and 4 have none. The NIC sits beside GPU 0.
	m := dumpedMachine(t,
		tag(sapphireRapids,
			switchTag("", gpuTag(0, 80, nvlinkTag(1, 4)), nicTag(0, "0000:40:00.0"), switchTag("", gpuTag(3, 80))),
			gpuTag(1, 80, nvlinkTag(0, 4), nvlinkTag(2, 2))),
		tag(sapphireRapids, gpuTag(2, 80, nvlinkTag(1, 2)), gpuTag(4, 80)))
	const nic = -1
	for _, c := range []struct {
		version, setting string
		from, to         int
		want             string
	}{
		{"2.21.5", "", 0, 1, "NVL 80 direct"},
		{"2.14.3", "", 0, 1, "NVL 88 direct"},
		{"2.21.5", "", 0, 2, "NVB 40 direct via 1"},
		{"2.21.5", "NCCL_NVB_DISABLE=1", 0, 2, "SYS 10"},
		{"2.21.5", "", 0, 3, "PXB 24 direct"},
		{"2.21.5", "", 1, 3, "PHB 24"},
		{"2.21.5", "", 3, 4, "SYS 10"},
		{"2.26.2", "", 3, 4, "SYS 22"},
		{"2.21.5", "NCCL_P2P_LEVEL=PHB", 1, 3, "PHB 24 direct"},
		{"2.21.5", "NCCL_P2P_LEVEL=3", 1, 3, "PHB 24 direct"},
		{"2.21.5", "NCCL_P2P_LEVEL=phb", 1, 3, "PHB 24"}, // NCCL wants capitals
		{"2.21.5", "NCCL_P2P_DISABLE=1", 0, 1, "PHB 24"},
		{"2.21.5", "NCCL_SHM_DISABLE=1", 1, 3, "NET 24"},
		{"2.21.5", "", 0, nic, "PIX 24 direct"},
		{"2.21.5", "", 3, nic, "PXB 24 direct"},
		{"2.21.5", "", 1, nic, "PXN 24 direct via 0"},
		{"2.11.4", "", 1, nic, "PHB 24"},
		{"2.21.5", "NCCL_PXN_DISABLE=1", 1, nic, "PHB 24"},
		{"2.21.5", "", 4, nic, "SYS 10"},
		{"2.21.5", "NCCL_NET_GDR_LEVEL=SYS", 4, nic, "SYS 10 direct"},
		{"2.21.5", "NCCL_NET_GDR_LEVEL=LOC", 0, nic, "PHB 24"},
		{"2.21.5", "NCCL_NET_GDR_READ=0", 0, nic, "PIX 24"},
		{"2.18.5", "", 3, nic, "PXB 24"}, // without NVLink, it only receives directly
	} {
		paths := pathsUnder(m, c.version, c.setting)
		path := paths.GPUToNIC[c.from][0]
		if c.to != nic {
			path = paths.GPUToGPU[c.from][c.to]
		}
		if got := pathText(path); got != c.want {
			t.Errorf("%s %s, %d to %d: got %s, want %s", c.version, c.setting, c.from, c.to, got, c.want)
		}
		at := routing.Device{Kind: routing.DeviceGPU, Index: c.from}
		for _, link := range path.Links {
			if paths.Links[link].From != at {
				t.Errorf("%s %s, %d to %d: the links do not join at %v", c.version, c.setting, c.from, c.to, at)
			}
			at = paths.Links[link].To
		}
	}
}

func TestPathsThatChangedBetweenReleases(t *testing.T) {
	const epyc, broadcom = "cpu arch=x86_64 vendor=AuthenticAMD", "vendor=0x1000 device=0xc030 subsystem_vendor=0x1000 subsystem_device="
	amd := dumpedMachine(t, tag(epyc, gpuTag(0, 89), gpuTag(2, 89)), tag(epyc, gpuTag(1, 89)))
	nested := dumpedMachine(t, tag(epyc, switchTag(broadcom+"0x0072", switchTag(broadcom+"0x100b", gpuTag(0, 90)), switchTag(broadcom+"0x100b", gpuTag(1, 90)))))
	peered := dumpedMachine(t, tag(epyc, switchTag("busid=0000:50:00.0", gpuTag(0, 89), tag("pcilink target=0000:60:00.0")), switchTag("busid=0000:60:00.0", gpuTag(1, 89))))
	for _, c := range []struct {
		machine       *hardware.Machine
		version, want string
	}{
		{amd, "2.18.5", "SYS 24 direct"},
		{amd, "2.19.3", "SYS 16 direct"},
		{amd, "2.23.4", "SYS 16"},
		{nested, "2.19.3", "PXB 24 direct"},
		{nested, "2.20.5", "PIX 24 direct"},
		{peered, "2.21.5", "PHB 24 direct"},
		{peered, "2.22.3", "PXB 24 direct"},
	} {
		if got := pathText(pathsUnder(c.machine, c.version, "").GPUToGPU[0][1]); got != c.want {
			t.Errorf("%s: got %s, want %s", c.version, got, c.want)
		}
	}
	grace := dumpedMachine(t, tag("cpu arch=arm64", gpuTag(0, 90, tag("c2c bw=40000 count=10")), nicTag(0, "0000:40:00.0")))
	for version, want := range map[string]string{"2.26.2": "PHB 24", "2.27.7": "P2C 24 direct", "2.30.7": "P2C 24 direct"} {
		if got := pathText(pathsUnder(grace, version, "").GPUToNIC[0][0]); got != want {
			t.Errorf("Grace, %s: got %s, want %s", version, got, want)
		}
	}
}

func TestGPUsShareTheirNearestNICs(t *testing.T) {
	m := dumpedMachine(t, tag("cpu", switchTag("", gpuTag(0, 90), gpuTag(1, 90),
		nicTag(0, "0000:40:00.0"), nicTag(1, "0000:40:00.1"), nicTag(2, "0000:41:00.0"), nicTag(3, "0000:41:00.1"))))
	for setting, want := range map[string]string{"": "[0 1] [2 3]", "NCCL_NETDEVS_POLICY=MAX:1": "[0] [2]", "NCCL_IB_HCA==mlx5_1,mlx5_2:1": "[1] [2]"} {
		if paths := pathsUnder(m, "2.28.9", setting); fmt.Sprint(paths.LocalNICs(0), paths.LocalNICs(1)) != want || paths.LocalGPU(2) != 1 {
			t.Errorf("%q: %v and %v, want %s", setting, paths.LocalNICs(0), paths.LocalNICs(1), want)
		}
	}
	for version, want := range map[string]bool{"2.23.4": true, "2.24.3": false} {
		if paths := pathsUnder(m, version, ""); (paths.GPUToNIC[0][0].Links[1] == paths.GPUToNIC[0][1].Links[1]) != want {
			t.Errorf("%s: the functions of a card share a link: want %v", version, want)
		}
	}
}

func TestMachineFromDump(t *testing.T) {
	m := dumpedMachine(t,
		tag("cpu host_hash=0x1",
			tag("pci busid=0000:01:00.0 vendor=0x10de device=0x2684 link_speed=Unknown link_width=0", tag("gpu dev=0 rank=9 sm=89")),
			tag("pci busid=0000:02:00.0 link_speed=8_GT/s link_width=4", tag("gpu dev=1 rank=8 gcn=910 sm=104", tag("xgmi target=0000:01:00.0 count=2"), nvlinkTag(2, 4))),
			tag("pci busid=0000:03:00.0", tag("gpu dev=2 sm=89")),
			tag("nic", tag("net name=veth0 dev=0 speed=-1"), tag("net name=merged-away"))),
		tag("cpu host_hash=0x2", gpuTag(5, 89)))
	if len(m.GPUs) != 2 || len(m.NICs) != 1 || len(m.CPUs) != 1 {
		t.Fatalf("got %+v", m)
	}
	if gpu := m.GPUs[0]; gpu.Device != 1 || gpu.GFX != "gfx90a" || gpu.SM != 0 || gpu.GTps != 8 || gpu.Width != 4 || !slices.Equal(gpu.NVLinks, []hardware.NVLink{{Target: 1, Count: 2}}) {
		t.Errorf("the first rank: %+v", gpu)
	}
	if gpu, nic := m.GPUs[1], m.NICs[0]; !gpu.NoP2P || gpu.GTps != 0 || !nic.Virtual || nic.Gbps != 0 {
		t.Errorf("the GeForce: %+v; the NIC: %+v", gpu, nic)
	}
	if gpus, _ := m.ScanOrder(); !slices.Equal(gpus, []int{1, 0}) {
		t.Errorf("scan order %v", gpus)
	}
}

func TestDumpsThatCannotBePlanned(t *testing.T) {
	partial := tag("cpu", switchTag("", tag("pci class=0x030200 busid=0000:01:00.0")))
	if m, err := hardware.MachineFromDump(&parsed.Dump{CPUs: []*parsed.Element{partial}}); !errors.Is(err, hardware.ErrNoGPU) || len(m.Bridges) != 1 {
		t.Errorf("a vendor's file: %+v, %v", m, err)
	}
	for want, cpu := range map[string]*parsed.Element{
		`sm="eighty" in a gpu element`: tag("cpu", tag("pci", tag("gpu sm=eighty"))),
		`speed="NaN" in a net element`: tag("cpu", gpuTag(0, 80), tag("nic", tag("net dev=0 speed=NaN"))),
		"past the limit of 64 GPUs":    tag("cpu", slices.Repeat([]*parsed.Element{gpuTag(0, 80)}, 65)...),
	} {
		if _, err := hardware.MachineFromDump(&parsed.Dump{CPUs: []*parsed.Element{cpu}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
