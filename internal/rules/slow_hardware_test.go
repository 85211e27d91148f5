package rules

import (
	"fmt"
	"strings"
	"testing"
)

// switchedPCI is a root port, a switch, and a GPU and a NIC below it.
const switchedPCI = `kim@elm4:~$ sudo lspci -vvv
20:01.0 PCI bridge: Intel Corporation Device 352a (rev 04)
	Bus: primary=20, secondary=21, subordinate=25, sec-latency=0
		LnkCap:	Port #1, Speed 32GT/s, Width x16
		LnkSta:	Speed 32GT/s, Width x16
		ACSCtl:	SrcValid+ TransBlk- ReqRedir+ CmpltRedir+ UpstreamFwd+
21:00.0 PCI bridge: Broadcom / LSI PEX890xx PCIe Gen 5 Switch (rev b0)
	Bus: primary=21, secondary=22, subordinate=25, sec-latency=0
		LnkCap:	Port #0, Speed 32GT/s, Width x16
		LnkSta:	{switch}
22:00.0 PCI bridge: Broadcom / LSI PEX890xx PCIe Gen 5 Switch (rev b0)
	Bus: primary=22, secondary=23, subordinate=23, sec-latency=0
		ACSCtl:	SrcValid- TransBlk- {gpu-port} UpstreamFwd-
22:01.0 PCI bridge: Broadcom / LSI PEX890xx PCIe Gen 5 Switch (rev b0)
	Bus: primary=22, secondary=24, subordinate=24, sec-latency=0
		LnkCap:	Port #2, Speed {nic-slot}, Width x16
		LnkSta:	{nic}
22:02.0 PCI bridge: Broadcom / LSI PEX890xx PCIe Gen 5 Switch (rev b0)
	Bus: primary=22, secondary=25, subordinate=25, sec-latency=0
		ACSCtl:	SrcValid+ TransBlk- ReqRedir+ CmpltRedir+ UpstreamFwd+
23:00.0 3D controller: NVIDIA Corporation GH100 [H100 PCIe] (rev a1)
		LnkCap:	Port #0, Speed 32GT/s, Width x16
		LnkSta:	{gpu}
24:00.0 Infiniband controller: Mellanox Technologies MT2910 Family [ConnectX-7]
		LnkCap:	Port #0, Speed 32GT/s, Width x16
		LnkSta:	{nic}
25:00.0 Non-Volatile memory controller: Samsung Electronics Co Ltd NVMe SSD Controller
		LnkCap:	Port #0, Speed 16GT/s, Width x4
		LnkSta:	Speed 8GT/s (downgraded), Width x2 (downgraded)
`

func lspci(changes ...string) string {
	const full = "Speed 32GT/s, Width x16"
	return strings.NewReplacer(append(changes, "{switch}", full, "{gpu}", full, "{nic}", full, "{nic-slot}", "32GT/s", "{gpu-port}", "ReqRedir- CmpltRedir-")...).Replace(switchedPCI)
}

func TestPCIRules(t *testing.T) {
	const redirects, idle = "ReqRedir+ CmpltRedir+", "Speed 2.5GT/s (downgraded), Width x16"
	const load = "index, pci.bus_id, pstate, utilization.gpu [%]\n0, 00000000:23:00.0, P0, 97 %\n"
	elm4 := []string{"elm4"}
	runScenarios(t, []scenario{
		{name: "ACS and a narrow link, off the GPUs' path", files: beside(lspci())},
		{name: "ACS above a GPU", files: beside(lspci("{gpu-port}", redirects)),
			want: []want{{rule: "acs-enabled", severity: Warning, hosts: elm4, says: "setpci -s 0000:22:00.0"}}},
		{name: "ACS explains a slow run", files: beside(lspci("{gpu-port}", redirects)), log: sweep{hosts: []string{"elm4", "elm5"}, busbw: flatAt(90)}.String(), assume: []string{"nics=8", "nic-gbps=200"},
			want: []want{{rule: "acs-enabled", severity: Error}, {rule: "busbw-below-expected", causedBy: "acs-enabled"}}},
		{name: "ACS in a bare grep", files: beside("\t\tACSCtl:\tSrcValid+ TransBlk- " + redirects + " UpstreamFwd+\n"), want: []want{{rule: "acs-enabled", says: "may be on"}}},
		{name: "ACS in a guest", files: beside(lspci("{gpu-port}", redirects, "Intel Corporation Device 352a", "Red Hat, Inc. QEMU PCIe Root port")),
			want: []want{{rule: "acs-enabled", severity: Note, says: "ATS"}}},

		{name: "a narrow NIC", files: beside(lspci("{nic}", "Speed 32GT/s, Width x8 (downgraded)")),
			want: []want{{rule: "pcie-downgraded", severity: Warning, hosts: elm4, says: "NIC 0000:24:00.0"}}},
		{name: "two lines picked out by grep", files: beside("\t\tLnkCap:\tPort #0, Speed 16GT/s, Width x16\n\t\tLnkSta:\tSpeed 16GT/s (ok), Width x4 (downgraded)\n"),
			want: []want{{rule: "pcie-downgraded", severity: Warning, says: "The device on this node runs at 16 GT/s x4"}}},
		{name: "a slow switch", files: beside(lspci("{switch}", "Speed 8GT/s (downgraded), Width x16")), want: []want{{rule: "pcie-downgraded", says: "PCIe switch 0000:21:00.0"}}},
		{name: "a busy GPU on a slow link", files: map[string]string{"lspci.txt": lspci("{gpu}", idle), "smi.txt": load}, want: []want{{rule: "pcie-downgraded", severity: Error}}},
		{name: "an idle GPU", files: beside(lspci("{gpu}", idle)), want: []want{{rule: "pcie-downgraded", severity: Note, says: "idle"}}},
		{name: "a NIC in an older slot", files: beside(lspci("{nic}", "Speed 16GT/s (downgraded), Width x16", "{nic-slot}", "16GT/s")),
			want: []want{{rule: "pcie-downgraded", severity: Note, says: "most its slot can do"}}},
		{name: "a narrow slot in a dump", files: beside(xmlDump{gpus: 4, edit: []string{`link_width="16"`, `link_width="8"`}}.String()),
			want: []want{{rule: "pcie-downgraded", says: "GPU 3 on this node is in an x8 slot"}}},
	})
}

// nvlinkStatus writes nvidia-smi nvlink -s, given each GPU's active links.
func nvlinkStatus(name string, links int, active ...int) string {
	var text strings.Builder
	for gpu, count := range active {
		fmt.Fprintf(&text, "GPU %d: %s (UUID: GPU-0000000%[1]d-aaaa-bbbb-cccc-000000000000)\n", gpu, name)
		for link := range links {
			fmt.Fprintf(&text, "\t Link %d: %s\n", link, map[bool]string{true: "25 GB/s", false: "<inactive>"}[link < count])
		}
	}
	return text.String()
}

func TestNVLinkDegraded(t *testing.T) {
	oneShort := func(a, b int) string { return map[bool]string{true: "NV10", false: "NV12"}[a == 5 || b == 5] }
	cubeMesh := func(a, b int) string {
		return map[int]string{1: "NV1", 2: "NV1", 3: "NV2", 4: "NV2", 5: "SYS", 6: "SYS", 7: "SYS"}[a^b]
	}
	runScenarios(t, []scenario{
		{name: "inactive links", files: beside(nvlinkStatus(a100SXM, 12, 12, 12, 9, 12)), want: []want{{rule: "nvlink-degraded", severity: Error, says: "GPU 2 on this node has 9 of 12"}}},
		{name: "bridged cards use some links by design", files: beside(nvlinkStatus("NVIDIA H100 PCIe", 18, 12, 12, 0))},
		{name: "short cells", files: beside(smiMatrix(8, 0, oneShort, nil)), want: []want{{rule: "nvlink-degraded", says: "GPU 5 on this node has 10 of 12"}}},
		{name: "a short count in a dump", files: beside(xmlDump{gpus: 8, nvswitch: true, edit: []string{`count="12"`, `count="8"`}}.String()),
			want: []want{{rule: "nvlink-degraded", says: "GPU 7 on this node has 8 of 12"}}},
		{name: "a cube mesh", files: beside(smiMatrix(8, 0, cubeMesh, nil))},
		{name: "a part of a cube mesh", files: beside(smiMatrix(5, 0, cubeMesh, nil))},
	})
}

func TestAMDNPS1(t *testing.T) {
	epyc := func(numa string) map[string]string {
		return beside(xmlDump{gpus: 2, flat: true, cpu: `numaid="` + numa + `" affinity="ffffffff,ffffffff" vendor="AuthenticAMD" familyid="175" modelid="1"`}.String())
	}
	crawl := func(inside string) string {
		return ringLog{hosts: oneHost, gpus: 2, inside: inside, channels: 2}.String() + sweep{hosts: oneHost, gpus: 2, gpu: a100PCIe, busbw: flatAt(1.4)}.String()
	}
	runScenarios(t, []scenario{
		{name: "one NUMA node a socket", log: crawl(viaSHM), files: epyc("0"), want: []want{{rule: "amd-nps1", says: "(NPS) to 4"}, {rule: "busbw-below-expected", causedBy: "amd-nps1"}}},
		{name: "already split", log: crawl(viaSHM), files: epyc("3"), want: []want{{rule: "busbw-below-expected"}}},
		{name: "nothing is staged", log: crawl("P2P/IPC"), files: epyc("0"), want: []want{{rule: "busbw-below-expected"}}},
	})
}

func TestTopoFileWrong(t *testing.T) {
	run := func(file string, busbw float64, lines ...string) string {
		return ringLog{hosts: oneHost, channels: 24, lines: append(lines, setTo("NCCL_TOPO_FILE", file))}.String() + sweep{hosts: oneHost, busbw: flatAt(busbw)}.String()
	}
	runScenarios(t, []scenario{
		{name: "slow with a file", log: run("/etc/site.xml", 60), want: []want{{rule: "busbw-below-expected", says: "One suspect is NCCL_TOPO_FILE"}}},
		{name: "normal with a file", log: run("/etc/site.xml", 232)},
		{name: "the AWS plugin's file", log: run("/opt/aws-ofi-nccl/p4d.xml", 60), want: []want{{rule: "busbw-below-expected"}}},
		{name: "a missing file, whose name is quoted", log: run("/tmp/$(id).xml", 232, "Could not open XML topology file /tmp/$(id).xml : No such file or directory"),
			want: []want{{rule: "topo-file-wrong", says: "Make '/tmp/$(id).xml' readable"}}},
	})
}
