package graph

import (
	"encoding/xml"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/opaque"
)

var update = flag.Bool("update", false, "rewrite the README's picture")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(t testing.TB, writers ...func(io.Writer) error) string {
	t.Helper()
	var all strings.Builder
	for _, write := range writers {
		must(t, write(&all))
	}
	return all.String()
}

func mapOf(t testing.TB, input string, hints hardware.Hints, selection channels.Selection) (*channels.Map, error) {
	options := ncclscope.Options{Stdin: strings.NewReader(input), Hints: hints, Channels: &selection}
	result, err := ncclscope.Analyze(t.Context(), []string{"-"}, options)
	if err != nil {
		return nil, err
	}
	return result.Channels, nil
}

func draw(t testing.TB, input string, selection channels.Selection) *channels.Map {
	t.Helper()
	g, err := mapOf(t, input, hardware.Hints{}, selection)
	must(t, err)
	return g
}

func routesOf(g *channels.Map, kind channels.Kind) []channels.Route {
	return slices.DeleteFunc(slices.Clone(g.Routes), func(r channels.Route) bool { return r.Kind != kind })
}

// cards gives each Node of a route as its title and count.
func cards(route channels.Route) []string {
	var all []string
	for _, n := range route.Nodes {
		all = append(all, fmt.Sprintf("%s%s ×%d", symbol(n.Mark), n.Title, n.Count))
	}
	return all
}

func wantAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from\n%s", want, text)
		}
	}
}

// withoutGDR takes GDRDMA from the lines of the hosts that match.
func withoutGDR(log, hosts string) string {
	return regexp.MustCompile(`(?m)^(`+hosts+`:.*via NET/IB/\d+)(\(\d+\))?/GDRDMA`).ReplaceAllString(log, "$1")
}

// handLog is a ring that no plan would choose, with another route at every hop.
const handLog = `ant:10:11 [0] NCCL INFO NET/IB : Using [0]mlx5_4:1/IB [1]mlx5_7:1/IB ; OOB eth0:10.0.0.1<0>
ant:10:11 [0] NCCL INFO comm 0x10 rank 0 nRanks 4 nNodes 2 localRanks 2 localRank 0 MNNVL 0
ant:20:21 [1] NCCL INFO comm 0x20 rank 1 nRanks 4 nNodes 2 localRanks 2 localRank 1 MNNVL 0
bee:30:31 [0] NCCL INFO comm 0x30 rank 2 nRanks 4 nNodes 2 localRanks 2 localRank 0 MNNVL 0
bee:40:41 [1] NCCL INFO comm 0x40 rank 3 nRanks 4 nNodes 2 localRanks 2 localRank 1 MNNVL 0
ant:10:11 [0] NCCL INFO Channel 00/01 :    0   3   2   1
ant:10:11 [0] NCCL INFO Channel 00/0 : 0[0] -> 3[1] [send] via NET/IB/1/GDRDMA
ant:20:21 [1] NCCL INFO Channel 00/0 : 2[0] -> 1[1] [receive] via NET/IB/0/GDRDMA
ant:20:21 [1] NCCL INFO Channel 00/0 : 1[1] -> 0[0] via P2P/IPC
bee:40:41 [1] NCCL INFO Channel 00/0 : 0[0] -> 3[1] [receive] via NET/IB/2/GDRDMA
bee:40:41 [1] NCCL INFO Channel 00 : 3[1] -> 2[0] via SHM/direct/direct
bee:30:31 [0] NCCL INFO Channel 00/0 : 2[0] -> 1[1] [send] via NET/IB/3
`

func TestEachHopIsAsLogged(t *testing.T) {
	g := draw(t, handLog, channels.Selection{Channel: new(0)})
	ring := routesOf(g, channels.Ring)[0]
	unmarked := strings.NewReplacer(symbol(channels.Fault), "", symbol(channels.Limit), "").Replace
	wantAll(t, unmarked(Text(g)), "Ring, channel 0: as logged",
		"─GDR→ GPU 1 ─P2P/IPC→ GPU 0 ─GDR→ mlx5_7\n    ↓ NET/IB\n",
		"NIC 2 ─GDR→ GPU 1 ─SHM/direct→ GPU 0 ─no GDR→ NIC 3\n    ↓ NET/IB, back to the start")
	if !slices.Equal(ring.Order, []int{0, 3, 2, 1}) {
		t.Errorf("the order is %v", ring.Order)
	}
}

func TestFragmentDrawsItsConnections(t *testing.T) {
	g := draw(t, "bee:30:31 [0] NCCL INFO Channel 05/0 : 2[0] -> 9[1] [send] via NET/Socket/0\n", channels.Selection{})
	if len(g.Routes) != 1 {
		t.Fatalf("got\n%s", Text(g))
	}
	wantAll(t, Text(g), "Connections, channel 5: as logged", "NIC 0 ─", "NET/Socket→ rank 9")
}

func TestLikeNodesFoldAndTheOddOneShows(t *testing.T) {
	job := fixtures.Job{Nodes: 24}
	g := draw(t, withoutGDR(text(t, job.WriteLog, job.WriteTopology), "node09"), channels.Selection{})
	ring := routesOf(g, channels.Ring)[0]
	if diff := cmp.Diff([]string{"node[01-08] ×8", "✖ node09 ×1", "node[10-24] ×15"}, cards(ring)); diff != "" || !ring.InOrder {
		t.Error(diff)
	}
	for _, route := range g.Routes {
		nodes := 0
		for _, n := range route.Nodes {
			nodes += n.Count
			if faulty := (channels.Route{Nodes: []channels.Node{n}}).Has(func(h channels.Hop) bool { return h.Mark == channels.Fault }); faulty != (n.Title == "node09") {
				t.Errorf("%s: a faulty hop on %s: %v", route.Title(), n.Title, faulty)
			}
		}
		if nodes != 24 {
			t.Errorf("%s has %d nodes", route.Title(), nodes)
		}
	}
	if len(g.Machines) != 1 || !slices.Equal(g.Machines[0].WithoutGDR, []string{"node09"}) {
		t.Errorf("the machines are %+v", g.Machines)
	}
	if lines := strings.Count(Text(g), "\n"); lines > 120 {
		t.Errorf("%d lines of text", lines)
	}
}

func TestScatteredOddNodesAreGatheredByKind(t *testing.T) {
	g := draw(t, withoutGDR(text(t, fixtures.Job{Nodes: 24}.WriteLog), "node.[258]"), channels.Selection{})
	ring := routesOf(g, channels.Ring)[0]
	if got := cards(ring); ring.InOrder || len(got) != 2 || got[1] != "✖ node[02,05,08,12,15,18,22] ×7" {
		t.Errorf("got %q", got)
	}
}

func TestLikeChannelsFold(t *testing.T) {
	rings := routesOf(draw(t, text(t, fixtures.Job{}.WriteLog), channels.Selection{}), channels.Ring)
	var channels []string
	for i, ring := range rings {
		if channels = append(channels, fmt.Sprint(ring.Channels)); (ring.LikeChannel != nil) != (i > 0) {
			t.Errorf("%s is like %v", ring.Title(), ring.LikeChannel)
		}
	}
	if diff := cmp.Diff([]string{"[0 4]", "[1 5]", "[2 6]", "[3 7]"}, channels); diff != "" {
		t.Error(diff)
	}
}

func TestTreeNamesParentsAndChildren(t *testing.T) {
	tree := routesOf(draw(t, text(t, fixtures.Job{Nodes: 3}.WriteLog), channels.Selection{Channel: new(0)}), channels.Tree)[0]
	// NCCL's first tree over three nodes is 0 - 2 - 1.
	if diff := cmp.Diff([]string{"node01 ×1", "node03 ×1", "node02 ×1"}, cards(tree)); diff != "" || *tree.Nodes[1].Parent != 0 || *tree.Nodes[2].Parent != 1 {
		t.Fatal(diff)
	}
	wantAll(t, strings.Join(family{Route: tree}.lines(), "\n"), "root", "parent node01", "child node02", "leaf")
}

func TestTopologyAloneIsPlanned(t *testing.T) {
	var hints hardware.Hints
	must(t, hints.Assume("nodes", "8"))
	g, err := mapOf(t, text(t, fixtures.Job{}.WriteTopology), hints, channels.Selection{})
	must(t, err)
	for _, route := range g.Routes {
		if !route.Planned || route.Has(func(h channels.Hop) bool { return !h.Planned }) {
			t.Errorf("%s passes for logged", route.Title())
		}
	}
	wantAll(t, Text(g), "not logged, but planned", "8 like nodes", "▲ Limits", "mlx5_3  200 Gb/s  (PCIe 24 GB/s)", "GPU 0-7 to the NVSwitch")
	if devices := len(g.Machines[0].Devices); devices != 2+4+8+4 {
		t.Errorf("%d devices", devices)
	}
}

func TestPlanGivesWayToTheLog(t *testing.T) {
	job := fixtures.Job{}
	fragment := "node01:1:2 [0] NCCL INFO comm 0x10 rank 0 nRanks 16 nNodes 2 localRanks 8 localRank 0 MNNVL 0\n"
	topology := text(t, job.WriteTopology)
	planned := routesOf(draw(t, fragment+topology, channels.Selection{Channel: new(0)}), channels.Ring)[0]
	next := planned.Order[slices.Index(planned.Order, 0)+1]
	for to, agrees := range map[int]bool{next: true, 8 - next: false} {
		connection := fmt.Sprintf("node01:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> %d[%[1]d] via P2P/CUMEM\n", to)
		g := draw(t, fragment+connection+topology, channels.Selection{})
		if rings := routesOf(g, channels.Ring); (len(rings) > 0) != agrees || agrees && rings[0].Source() != "planned order, with some hops logged and the rest planned" {
			t.Errorf("with a connection to rank %d:\n%s", to, Text(g))
		}
	}
}

func TestSelection(t *testing.T) {
	log := text(t, fixtures.Job{Nodes: 6}.WriteLog)
	g, err := mapOf(t, log, hardware.Hints{}, channels.Selection{Host: "node03", Channel: new(5), Communicator: "1"})
	must(t, err)
	if diff := cmp.Diff([]string{"node[01-02] ×2", "node03 ×1", "node[04-06] ×3"}, cards(g.Routes[0])); diff != "" || g.Routes[0].Title() != "Ring, channel 5" {
		t.Error(g.Routes[0].Title(), diff)
	}
	for want, selection := range map[string]channels.Selection{
		"the hosts are node[01-06]": {Host: "node3"},
		"the channels are 0-7":      {Channel: new(8)},
		"48 ranks":                  {Communicator: "2"},
	} {
		if _, err := mapOf(t, log, hardware.Hints{}, selection); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// svgTexts checks that a picture is well-formed and made of plain shapes, and returns its texts.
func svgTexts(t *testing.T, picture string) string {
	t.Helper()
	var texts strings.Builder
	for decoder := xml.NewDecoder(strings.NewReader(picture)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return texts.String()
		}
		must(t, err)
		switch token := token.(type) {
		case xml.CharData:
			texts.Write(token)
		case xml.StartElement:
			if !slices.Contains(strings.Fields("svg style title g rect circle path text polygon"), token.Name.Local) {
				t.Errorf("the picture has a %s element", token.Name.Local)
			}
		}
	}
}

func TestMarkupStaysText(t *testing.T) {
	const host, nic = "<blink>", "=\"`'\\N&copy;<a/href=x>\\"
	g := draw(t, strings.NewReplacer("bee", host, "mlx5_7", nic).Replace(handLog), channels.Selection{})
	wantAll(t, Text(g), host, nic)
	wantAll(t, svgTexts(t, SVG(g)), host, nic)
	wantAll(t, DOT(g), `"=\"`+"`"+`'\\N&amp;copy;<a/href=x>\\"`)
	t.Run("Graphviz", func(t *testing.T) {
		if _, err := exec.LookPath("dot"); err != nil {
			t.Skip("dot is not on PATH")
		}
		dot := exec.Command("dot", "-Tsvg")
		dot.Stdin = strings.NewReader(DOT(g))
		picture, err := dot.Output()
		must(t, err)
		wantAll(t, svgTexts(t, string(picture)), host, nic)
	})
}

// TestReadmePicture keeps the picture true. Rewrite it with: go test ./internal/view/graph -run Readme -update
func TestReadmePicture(t *testing.T) {
	const path = "../../../docs/channels.svg"
	job := fixtures.Job{Nodes: 64, Fault: fixtures.NoGDROnNode}
	g := draw(t, text(t, job.WriteLog, job.WriteTopology), channels.Selection{Channel: new(0)})
	g.Routes, g.Notes = routesOf(g, channels.Ring), nil
	if *update {
		must(t, os.WriteFile(path, []byte(SVG(g)), 0o644))
	}
	committed, err := os.ReadFile(path)
	must(t, err)
	if diff := cmp.Diff(string(committed), SVG(g)); diff != "" {
		t.Errorf("%s is out of date; run this test with -update\n%s", path, diff)
	}
}

func BenchmarkNew(b *testing.B) {
	for _, nodes := range []int{128, 1024} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			log := text(b, fixtures.Job{Nodes: nodes, Fault: fixtures.NoGDROnNode}.WriteLog)
			job, _, err := ncclscope.Load(b.Context(), []string{"-"}, ncclscope.Options{Stdin: strings.NewReader(log)})
			must(b, err)
			for b.Loop() {
				_, err := channels.New(channels.Analysis{Job: opaque.Open(job)}, channels.Selection{})
				must(b, err)
			}
		})
	}
}
