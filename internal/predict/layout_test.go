package predict_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ncclscope/ncclscope/internal/doubletree"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

func TestDoubleTree(t *testing.T) {
	for _, c := range []struct {
		nodes, which int
		parents      []int
	}{
		{1, 0, []int{-1}},
		{6, 0, []int{-1, 2, 4, 2, 0, 4}},
		{6, 1, []int{1, 5, 3, 1, 3, -1}}, // mirrored
		{5, 1, []int{1, -1, 3, 0, 3}},    // shifted
	} {
		for node, want := range c.parents {
			if got, _ := doubletree.Links(c.nodes, node, c.which); got != want {
				t.Errorf("tree %d of %d nodes: node %d hangs on %d, want %d", c.which, c.nodes, node, got, want)
			}
		}
	}
	for nodes := 1; nodes < 70; nodes++ {
		for which := range 2 {
			if err := checkTree(nodes, func(node int) (int, []int) { return doubletree.Links(nodes, node, which) }); err != nil {
				t.Errorf("tree %d of %d nodes: %v", which, nodes, err)
			}
		}
	}
}

// checkTree makes sure that one root leads to every member, and that parents and children agree.
func checkTree(members int, links func(int) (parent int, children []int)) error {
	var reached []int
	for member := range members {
		if parent, _ := links(member); parent < 0 {
			reached = append(reached, member)
		}
	}
	if len(reached) != 1 {
		return fmt.Errorf("roots %v", reached)
	}
	for i := 0; i < len(reached); i++ {
		_, children := links(reached[i])
		for _, child := range children {
			if parent, _ := links(child); parent != reached[i] {
				return fmt.Errorf("%d is a child of %d, but its parent is %d", child, reached[i], parent)
			}
		}
		reached = append(reached, children...)
	}
	if len(reached) != members {
		return fmt.Errorf("the root leads to %d of %d", len(reached), members)
	}
	return nil
}

var anyCluster = rapid.Custom(func(t *rapid.T) *hardware.Cluster {
	s := rapid.SampledFrom([]server{a100, h100, gb200, pcieOnly, mi300}).Draw(t, "server")
	s.nics, s.switches = rapid.IntRange(1, 4).Draw(t, "nics"), rapid.IntRange(0, 2).Draw(t, "switches")
	version := fmt.Sprintf("2.%d", rapid.IntRange(11, 30).Draw(t, "version"))
	setting := rapid.SampledFrom([]string{"", "NCCL_CROSS_NIC=0", "NCCL_CROSS_NIC=1", "NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1", "NCCL_MIN_NCHANNELS=7", "NCCL_MAX_NCHANNELS=3"}).Draw(t, "setting")
	c := s.cluster(1, version, setting)
	c.Groups, c.SHARP, c.NVLinkDomain = nil, rapid.Bool().Draw(t, "sharp"), rapid.IntRange(0, 2).Draw(t, "domain")
	for range rapid.IntRange(1, 2).Draw(t, "groups") {
		s.gpus = rapid.IntRange(1, 4).Draw(t, "gpus")
		m := s.machine()
		if rapid.Bool().Draw(t, "no GDR") {
			dropGDR(m)
		}
		c.Groups = append(c.Groups, hardware.NodeGroup{Machine: m, Count: rapid.IntRange(1, 4).Draw(t, "count")})
	}
	return c
})

func TestEveryLayoutJoinsAllRanks(t *testing.T) {
	for seed := range 150 {
		c := anyCluster.Example(seed)
		plan := mustPlan(t, c)
		for channel := range plan.Counts.Coll {
			if err := checkChannel(plan, channel); err != nil {
				t.Fatalf("seed %d, channel %d: %v", seed, channel, err)
			}
		}
		for _, collective := range parsed.Collectives() {
			if choice, err := plan.Choose(collective, 1<<20); err != nil || choice.Channels < 1 {
				t.Fatalf("seed %d, %s: %+v, %v", seed, collective, choice, err)
			}
		}
	}
}

func checkChannel(plan *predict.Plan, channel int) error {
	ring := plan.Ring(channel)
	for i, rank := range slices.Sorted(slices.Values(ring)) {
		if place := plan.Locate(i); rank != i || len(ring) != plan.Ranks() || plan.Rank(place.Node, place.GPU) != i {
			return fmt.Errorf("ring %v; rank %d is at %+v", ring, i, place)
		}
	}
	for i, rank := range ring {
		previous, next := plan.RingNeighbours(channel, rank)
		if next != ring[(i+1)%len(ring)] || previous != ring[(i+len(ring)-1)%len(ring)] {
			return fmt.Errorf("ring %v, but %d lies between %d and %d", ring, rank, previous, next)
		}
		for _, algorithm := range append(parsed.Algorithms(), "") {
			if hop := plan.Hop(algorithm, channel, rank, next); (hop.Transport == parse.NET) != (min(hop.SendNIC, hop.ReceiveNIC) >= 0) {
				return fmt.Errorf("%s from %d to %d: %+v", algorithm, rank, next, hop)
			}
		}
	}
	return checkTree(plan.Ranks(), func(rank int) (int, []int) { return plan.Tree(channel, rank) })
}

// crossings returns the hops by which the rings go from host 0 to host 1.
func crossings(plan *predict.Plan) []predict.Hop {
	var hops []predict.Hop
	for channel := range plan.Counts.Coll {
		for rank := range plan.Rank(1, 0) {
			if _, next := plan.RingNeighbours(channel, rank); plan.Locate(next).Node == 1 {
				hops = append(hops, plan.Hop(parse.Ring, channel, rank, next))
			}
		}
	}
	return hops
}

func TestRingsLoadEveryRailAlike(t *testing.T) {
	logged := h100.cluster(2, "2.27.7")
	for channel := range 16 {
		ring := make([]int, 16)
		for i := range ring {
			ring[i] = i/8*8 + (channel+i)%8
		}
		logged.Stated.Rings = append(logged.Stated.Rings, ring)
	}
	for name, c := range map[string]*hardware.Cluster{"crossed": h100.cluster(2, "2.27.7"), "by PXN": h100.cluster(2, "2.27.7", "NCCL_CROSS_NIC=0"), "logged": logged} {
		var rings [8]int
		for _, hop := range crossings(mustPlan(t, c)) {
			if rings[hop.SendNIC]++; hop.SendNIC != hop.ReceiveNIC || !hop.SendGDR || !hop.ReceiveGDR || (hop.Relay >= 0) != (name != "crossed") {
				t.Errorf("%s: %+v", name, hop)
			}
		}
		if rings != [8]int{2, 2, 2, 2, 2, 2, 2, 2} {
			t.Errorf("%s: rings on each NIC: %v", name, rings)
		}
	}
}

func TestMeshRingsLoadEveryLinkAlike(t *testing.T) {
	for nodes := 1; nodes <= 2; nodes++ {
		plan, load := mustPlan(t, mi300.cluster(nodes, "2.26.6")), map[[2]int]int{}
		for channel := range plan.Counts.Coll {
			for rank := range 8 {
				if _, next := plan.RingNeighbours(channel, rank); next < 8 {
					load[[2]int{rank, next}]++
				}
			}
		}
		for link, rings := range load {
			if len(load) != 56 || rings != load[[2]int{0, 1}] {
				t.Fatalf("%d nodes: %d links in use, %d rings on %v and %d on the first", nodes, len(load), rings, link, load[[2]int{0, 1}])
			}
		}
	}
}

func TestSendsStayOnTheReceiversRail(t *testing.T) {
	for setting, want := range map[string]predict.Hop{
		"":                   {Transport: parse.NET, SendNIC: 5, ReceiveNIC: 5, SendGDR: true, ReceiveGDR: true, Relay: 5},
		"NCCL_PXN_DISABLE=1": {Transport: parse.NET, SendNIC: 2, ReceiveNIC: 5, SendGDR: true, ReceiveGDR: true, Relay: -1},
	} {
		if got := mustPlan(t, h100.cluster(2, "2.27.7", setting)).Hop("", 0, 2, 13); got != want {
			t.Errorf("%q: got %+v, want %+v", setting, got, want)
		}
	}
}

func TestLoggedTreesCountAtEverySize(t *testing.T) {
	for _, ranks := range []int{8, 4096, 4097, 20000} {
		// A heap with its root at the last rank, which NCCL would never derive.
		at := func(place int) int32 { return int32(max(ranks-1-place, -1)) }
		c := loneGPU.cluster(ranks, "2.27.7")
		c.Stated.Trees = make([]summary.Trees, ranks)
		for place := range ranks {
			links := summary.TreeLinks{Channels: summary.ChannelSet{1}, Parent: -1}
			if links.Children = [3]int32{at(2*place + 1), at(2*place + 2), -1}; place > 0 {
				links.Parent = at((place - 1) / 2)
			}
			c.Stated.Trees[at(place)] = summary.NewTrees(links)
		}
		parent, children := mustPlan(t, c).Tree(0, ranks-1)
		if parent != -1 || !slices.Equal(children, []int{ranks - 2, ranks - 3}) {
			t.Errorf("%d ranks: the logged root has the parent %d and the children %v", ranks, parent, children)
		}
		c.Stated.Trees[0] = c.Stated.Trees[ranks-1]
		if plan := mustPlan(t, c); checkChannel(plan, 0) != nil {
			t.Errorf("%d ranks, of which two claim the root: %v", ranks, checkChannel(plan, 0))
		}
	}
}

func TestLoggedLayoutCountsOnlyIfWhole(t *testing.T) {
	links := func(parent, child int32) summary.Trees {
		return summary.NewTrees(summary.TreeLinks{Channels: summary.ChannelSet{1}, Parent: parent, Children: [3]int32{child, -1, -1}})
	}
	c := loneGPU.cluster(3, "2.27.7")
	c.Stated.Rings, c.Stated.Trees = [][]int{{0, 2, 1}, {0, 2, 2}}, []summary.Trees{links(1, -1), links(2, 0), links(-1, 1)}
	plan := mustPlan(t, c)
	if parent, _ := plan.Tree(0, 0); parent != 1 || !slices.Equal(plan.Ring(0), []int{0, 2, 1}) || !slices.Equal(plan.Ring(1), []int{0, 1, 2}) {
		t.Errorf("parent %d, rings %v and %v", parent, plan.Ring(0), plan.Ring(1))
	}
	c.Stated.Trees[2] = links(0, 1)
	if err := checkChannel(mustPlan(t, c), 0); err != nil {
		t.Errorf("with a logged tree that runs in a circle: %v", err)
	}
}
