package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

const sampleTopology = `<system version="1">
  <!-- one socket,
       one switch -->
  <cpu numaid="0" arch="x86_64">
    <pci busid="0000:21:00.0" class="0x030200"
         link_speed="32.0 GT/s PCIe" link_width="16">
      <gpu dev="0" sm="90" rank="0" gdr="1"/>
    </pci>
    <nic>
      <net name="a&b" dev="0" speed="25000"/>
    </nic>
  </cpu>
</system>
`

func TestTopologyDump(t *testing.T) {
	type attributes = map[string]string
	want := []*parsed.Dump{{CPUs: []*parsed.Element{{Name: "cpu", Attributes: attributes{"numaid": "0", "arch": "x86_64"}, Children: []*parsed.Element{
		{Name: "pci", Attributes: attributes{"busid": "0000:21:00.0", "class": "0x030200", "link_speed": "32.0 GT/s PCIe", "link_width": "16"},
			Children: []*parsed.Element{{Name: "gpu", Attributes: attributes{"dev": "0", "sm": "90", "rank": "0", "gdr": "1"}}}},
		{Name: "nic", Children: []*parsed.Element{{Name: "net", Attributes: attributes{"name": "a&b", "dev": "0", "speed": "25000"}}}},
	}}}}}
	got := documentsOf(t, "Here it is:\n"+sampleTopology+"Thanks <3\n").Dumps
	wantFacts(t, got, want)
	if line := got[0].CPUs[0].Children[0].Children[0].Line; line.Number != 8 || !strings.HasPrefix(line.Text, "<gpu") {
		t.Errorf("the GPU stands at %d: %q", line.Number, line.Text)
	}
	wantFacts(t, documentsOf(t, "The dump: "+strings.Join(strings.Fields(sampleTopology), " ")+" is all.").Dumps, want)
}

func TestXMLIsRefusedWithItsCause(t *testing.T) {
	const open, shut = `<system version="1"><cpu>`, "</cpu></system>"
	for cause, text := range map[string]string{
		"ends before </system>": strings.Replace(sampleTopology, "</system>", "", 1),
		"lines are missing":     strings.Replace(sampleTopology, "    </pci>\n", "", 1),
		"shortened":             strings.Replace(sampleTopology, "    <nic>", "...\n<nic>", 1),
		"not an NCCL topology":  `<system version="2"><group/></system>`,
		"64 levels":             open + strings.Repeat("<pci>", 100) + strings.Repeat("</pci>", 100) + shut,
		"65536 elements":        open + strings.Repeat("<pci/>", 65536) + shut,
		"8 MiB":                 open + strings.Repeat("\n<!--"+strings.Repeat("x", 1<<20)+"-->", 9) + shut,
	} {
		docs := documentsOf(t, text)
		if wantProblem(t, docs, cause); len(docs.Dumps) > 0 {
			t.Errorf("%s: a dump was kept", cause)
		}
	}
}

const sampleGraph = `<graphs version="1">
  <graph id="0" pattern="4" crossnic="1" nchannels="1" speedintra="20" speedinter="12.5" typeintra="NVL" typeinter="PXN" samechannels="1">
    <channel>
      <net dev="0x2"/>
      <gpu dev="0xa"/>
      <gpu dev="0x4"/>
      <net dev="0x100000000000003"/>
    </channel>
  </graph>
  <graph id="3" pattern="5" crossnic="0" nchannels="1" speedintra="30" speedinter="30" typeintra="XGMI" typeinter="PIX" samechannels="0">
    <channel>
      <gpu dev="10"/>
    </channel>
  </graph>
</graphs>
`

func TestGraphDump(t *testing.T) {
	wantFacts(t, documentsOf(t, sampleGraph).Searches, []parse.SearchResult{
		{Pattern: 4, CrossNIC: 1, SameChannels: 1, Channels: 1, IntraBandwidth: 20, InterBandwidth: 12.5, IntraType: parse.PathNVL, InterType: parse.PathPXN,
			Orders: []parse.ChannelOrder{{GPUs: []int{1, 0}, NICIn: 2, NICOut: 3}}},
		{ID: 3, Pattern: 5, Channels: 1, IntraBandwidth: 30, InterBandwidth: 30, IntraType: parse.PathNVL, InterType: parse.PathPIX,
			Orders: []parse.ChannelOrder{{GPUs: []int{1}, NICIn: -1, NICOut: -1}}},
	})
}

const sampleMatrix = "\tGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\n" +
	"GPU0\t X \tNV12\tPXB\t0-11,48-59\t0\t\tN/A\n" +
	"GPU1\tNV12\t X \tSYS\t12-23\t1\t\tN/A\n" +
	"NIC0\tPXB\tSYS\t X \t\t\t\n" + `
Legend:

  X    = Self
  NV#  = Some NVLinks

NIC Legend:

  NIC0: mlx5_3
`

func TestMatrixForms(t *testing.T) {
	want := []*parsed.Matrix{{GPUs: []parsed.MatrixGPU{{CPUAffinity: "0-11,48-59"}, {CPUAffinity: "12-23", NUMA: 1}}, NICs: []string{"mlx5_3"},
		Cells: [][]string{{"X", "NV12", "PXB"}, {"NV12", "X", "SYS"}, {"PXB", "SYS", "X"}}}}
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sampleMatrix) }
	rows, legend, _ := strings.Cut(sampleMatrix, "\nLegend")
	for name, text := range map[string]string{
		"as printed":      sampleMatrix,
		"of 2017":         strings.NewReplacer("NIC0", "mlx5_3", "SYS", "SOC").Replace(rows),
		"glued columns":   replaced("GPU1\tNIC0", "GPU1NIC0", "NV12\tPXB", "NV12PXB"),
		"wrapped":         replaced("\tNIC0\tCPU", "\tNI\nC0\tCPU", "NV12\tPXB", "NV12\tP\nXB", " X \tSYS\t", " X \n\tSYS\t"),
		"markdown":        strings.ReplaceAll(rows, "\t", " | ") + "Legend" + legend,
		"no header":       strings.SplitN(sampleMatrix, "\n", 2)[1],
		"no NIC row":      replaced("NIC0\tPXB\tSYS\t X \t\t\t\n", ""),
		"lost cell":       replaced("GPU1\tNV12\t X", "GPU1\t X"),
		"escape eaten":    replaced("\tGPU0\tGPU1", "\t[4mGPU0\tGPU1", "NUMA ID", "NUMA ID[0m"),
		"a strange label": changeLines(sampleMatrix, func(line string) string { return "setup.sh | " + line }),
	} {
		t.Run(name, func(t *testing.T) {
			docs := documentsOf(t, text)
			wantFacts(t, docs.Matrices, want)
			wantFacts(t, docs.Problems, nil)
		})
	}
}

func TestMatrixWithoutCPUs(t *testing.T) {
	got := documentsOf(t, strings.Replace(sampleMatrix, "12-23", "", 1)).Matrices[0].GPUs[1]
	wantFacts(t, got, parsed.MatrixGPU{NUMA: 1})
}

func TestDoubtfulMatrices(t *testing.T) {
	wide := ""
	for i := range 257 {
		wide += fmt.Sprintf("GPU%d ", i)
	}
	for cause, text := range map[string]string{
		"some links are unknown":  "GPU0 GPU1 GPU2 CPU Affinity\nGPU0 X NV4 NV4 0-7\n",
		"columns cannot be named": "GPU0 X NV4 NV4 PIX 0-7\nGPU1 NV4 X NV4 PIX 0-7\n",
		"leaves NVLink out":       "$ nvidia-smi topo -mp\n" + sampleMatrix,
		"limit of 256 devices":    wide + "\nGPU0 X SYS\n",
	} {
		wantProblem(t, documentsOf(t, text), cause)
	}
}

const sampleP2P = `$ nvidia-smi topo -p2p n
 	GPU0	GPU1
 GPU0	X	CNS
 GPU1	CNS	X
`

func TestP2PMatrix(t *testing.T) {
	wantFacts(t, documentsOf(t, sampleP2P), parsed.Documents{Kinds: []parse.Kind{parse.KindP2P},
		P2PMatrices: []*parsed.P2PMatrix{{Cells: [][]string{{"X", "CNS"}, {"CNS", "X"}}, Capability: "n"}}})
}

const sampleROCm = `====== Weight between two GPUs ======
       GPU0   GPU1   GPU2
GPU0   0      15     40
GPU1   15     0      40
GPU2   40     40     0
====== Link Type between two GPUs ======
       GPU0   GPU1   GPU2
GPU0   0      XGMI   PCIE
GPU1   XGMI   0      PCIE
GPU2   PCIE   PCIE   0
====== Numa Nodes ======
GPU[0]		: (Topology) Numa Node: 0
GPU[0]		: (Topology) Numa Affinity: 0
GPU[1]		: (Topology) Numa Node: 0
GPU[2]		: (Topology) Numa Node: 1
`

func TestAMDMatrices(t *testing.T) {
	cells := [][]string{{"X", "XGMI", "PCIE"}, {"XGMI", "X", "PCIE"}, {"PCIE", "PCIE", "X"}}
	wantFacts(t, documentsOf(t, sampleROCm).Matrices, []*parsed.Matrix{{AMD: true, Cells: cells, GPUs: []parsed.MatrixGPU{{}, {}, {NUMA: 1}}}})
	wantFacts(t, documentsOf(t, `LINK TYPE TABLE:
             0000:05:00.0 0000:15:00.0 0000:a5:00.0
0000:05:00.0 SELF         XGMI         PCIE
0000:15:00.0 XGMI         SELF         PCIE
0000:a5:00.0 PCIE         PCIE         SELF
`).Matrices, []*parsed.Matrix{{AMD: true, Cells: cells, GPUs: []parsed.MatrixGPU{{NUMA: -1}, {NUMA: -1}, {NUMA: -1}}}})
}
