package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// switchMap says which hosts lie below each switch. In a fabric with rails, a host lies below a leaf for each NIC.
type switchMap struct {
	// above lists the switches over each host, the smallest first.
	above map[string][]*switchNode
	// cables holds each host's own cables.
	cables map[string][]Cable
}

type switchNode struct {
	name   string
	hosts  map[string]bool
	height int // 0 for a leaf
}

// Cable is a host's link to a leaf.
type Cable struct {
	Switch string
	parsed.SwitchPort
}

func newSwitchMap(switches []parsed.Switch) *switchMap {
	m := &switchMap{above: map[string][]*switchNode{}, cables: map[string][]Cable{}}
	described, nodes := map[string]*parsed.Switch{}, map[string]*switchNode{}
	best := parsed.SlurmConf
	for i, s := range switches {
		if s.Map > best {
			best = s.Map
			clear(described)
		}
		if s.Map == best && described[s.Name] == nil {
			described[s.Name] = &switches[i]
		}
	}
	var build func(name string) *switchNode
	build = func(name string) *switchNode {
		if nodes[name] != nil {
			return nodes[name] // and so a map with a loop in it ends
		}
		node := &switchNode{name: name, hosts: map[string]bool{}}
		if nodes[name] = node; described[name] == nil {
			return node
		}
		for _, port := range described[name].Ports {
			host, _, _ := strings.Cut(port.Host, ".") // as NCCL cuts it
			node.hosts[host], m.cables[host] = true, append(m.cables[host], Cable{name, port})
		}
		for _, child := range described[name].Children {
			below := build(child)
			maps.Copy(node.hosts, below.hosts)
			node.height = max(node.height, below.height+1)
		}
		return node
	}
	for _, name := range slices.Sorted(maps.Keys(described)) {
		build(name)
	}
	smallestFirst := func(a, b *switchNode) int {
		return cmp.Or(cmp.Compare(len(a.hosts), len(b.hosts)), cmp.Compare(a.height, b.height),
			cmp.Compare(a.name, b.name))
	}
	for _, node := range slices.SortedFunc(maps.Values(nodes), smallestFirst) {
		for host := range node.hosts {
			m.above[host] = append(m.above[host], node)
		}
	}
	return m
}

// partition groups hosts by the lowest switch that is slow to leave. The hosts below no such switch are one more group.
func (m *switchMap) partition(results []*Result) partition {
	type tally struct{ leaving, poorLeaving, goodInside int }
	tallies := map[*switchNode]*tally{}
	runsOf := byHost(results)
	for host, runs := range runsOf {
		for _, node := range m.above[host] {
			t := cmp.Or(tallies[node], &tally{})
			tallies[node] = t
			for _, r := range runs {
				switch leaves := slices.ContainsFunc(r.Hosts, func(other string) bool { return !node.hosts[other] }); {
				case leaves && r.poor():
					t.leaving, t.poorLeaving = t.leaving+1, t.poorLeaving+1
				case leaves:
					t.leaving++
				case r.good():
					t.goodInside++
				}
			}
		}
	}
	isSlowToLeave := func(node *switchNode) bool {
		t := tallies[node]
		return t.goodInside > 0 && t.leaving > 1 && 4*t.poorLeaving >= 3*t.leaving
	}
	p, numbers := partition{}, map[*switchNode]int{nil: 0}
	for _, host := range hostsOf(results) {
		node := firstOf(m.above[host], isSlowToLeave)
		// A host that is slow even below its own switch is no member of a group.
		staysInside := func(r *Result) bool {
			return node == nil || !slices.ContainsFunc(r.Hosts, func(other string) bool { return !node.hosts[other] })
		}
		near := filter(runsOf[host], staysInside)
		if len(m.above[host]) == 0 || len(near) > 0 && !slices.ContainsFunc(near, (*Result).good) {
			continue
		}
		if _, seen := numbers[node]; !seen {
			numbers[node] = len(numbers)
		}
		p[host] = numbers[node]
	}
	return p
}

// leafGroups groups hosts by their first leaf. It returns nothing unless the map has them all.
func (m *switchMap) leafGroups(hosts []string) [][]string {
	if slices.ContainsFunc(hosts, func(host string) bool { return len(m.cables[host]) == 0 }) {
		return nil
	}
	return groupBy(hosts, func(host string) string { return m.cables[host][0].Switch })
}

// sharesLeaf reports whether the map puts a host below one leaf with another of some hosts.
func (m *switchMap) sharesLeaf(host string, among []string) bool {
	return len(m.above[host]) > 0 && count(among, func(other string) bool { return m.above[host][0].hosts[other] }) > 1
}

// Cables returns a host's cables, or only that of a rail where the map names NICs.
func (a *Analysis) Cables(host string, rail Rail) []Cable {
	all := a.switches.cables[host]
	if onRail := filter(all, func(c Cable) bool { return c.NIC != "" && c.NIC == rail.NIC }); len(onRail) > 0 {
		return onRail
	}
	return all
}

// OddCables returns those of a host's cables that run at another rate than most of the fabric's.
func (a *Analysis) OddCables(host string) (odd []Cable, usualRate string) {
	rates := map[string]int{}
	for _, verdict := range a.Hosts {
		for _, cable := range a.switches.cables[verdict.Name] {
			if rates[cable.Rate]++; rates[cable.Rate] > rates[usualRate] {
				usualRate = cable.Rate
			}
		}
	}
	return filter(a.switches.cables[host], func(c Cable) bool { return c.Rate != "" && c.Rate != usualRate }), usualRate
}

// IsMapped reports whether a switch map holds all of these hosts.
func (a *Analysis) IsMapped(hosts []string) bool {
	return !slices.ContainsFunc(hosts, func(host string) bool { return len(a.switches.above[host]) == 0 })
}

// SwitchesOf names the switches that have these hosts below them, and no others of a set. It returns the lowest that
// have them all, and whole is then true. Failing that, it returns the highest that make them up together.
// It returns nothing where the hosts do not follow the map.
func (a *Analysis) SwitchesOf(hosts, among []string) (names []string, whole bool) {
	member := partitionOf([][]string{hosts})
	others := filter(among, func(host string) bool { _, is := member[host]; return !is })
	checked := map[*switchNode]bool{}
	holdsNoOther := func(node *switchNode) bool {
		if _, seen := checked[node]; !seen {
			checked[node] = !slices.ContainsFunc(others, func(host string) bool { return node.hosts[host] })
		}
		return checked[node]
	}
	holdsAll := func(node *switchNode) bool {
		return !slices.ContainsFunc(hosts, func(host string) bool { return !node.hosts[host] })
	}
	exact := filter(a.switches.above[hosts[0]], func(node *switchNode) bool {
		return holdsAll(node) && holdsNoOther(node)
	})
	for _, node := range exact {
		if node.height == exact[0].height {
			names = append(names, node.name)
		}
	}
	if len(names) > 0 {
		return names, true
	}
	for _, host := range hosts {
		fitting := filter(a.switches.above[host], holdsNoOther)
		if len(fitting) == 0 {
			return nil, false
		}
		names = append(names, fitting[len(fitting)-1].name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), false
}
