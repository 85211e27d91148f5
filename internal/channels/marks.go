package channels

import (
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
)

// blamedHops tells which hops of a finding's culprits are at fault.
// Without an entry, it marks only hosts, GPUs and NICs.
var blamedHops = map[rules.Hops]func(Hop) bool{
	rules.HopsStaged:  func(hop Hop) bool { return hop.GDR == GDROff },
	rules.HopsGDR:     func(hop Hop) bool { return hop.GDR != "" && hop.GDR != GDROff },
	rules.HopsSocket:  func(hop Hop) bool { return hop.Transport == parse.NET && hop.Detail == socketNetwork },
	rules.HopsNetwork: func(hop Hop) bool { return hop.Transport == parse.NET },
	rules.HopsSHM:     func(hop Hop) bool { return hop.Transport == parse.SHM },
	rules.HopsP2P:     func(hop Hop) bool { return hop.Transport == parse.P2P },
}

// blame is one reason to mark parts of the pictures.
type blame struct {
	Legend
	algorithm parse.Algorithm // for a limit, whose it is
	hosts     map[string]bool // none means all
	ranks     map[int]bool
	hops      func(Hop) bool
	used      bool
}

// marker finds the parts that findings blame and that limit the replay.
type marker struct {
	faults, limits []*blame
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func newMarker(analysis Analysis, w *wiring) *marker {
	m := &marker{}
	for _, finding := range analysis.Findings {
		if finding.Severity == rules.Note || finding.CausedBy != "" {
			continue
		}
		m.faults = append(m.faults, &blame{
			Legend: Legend{Mark: Fault, Rule: finding.Rule, Text: finding.Message},
			hosts:  setOf(finding.Hosts), ranks: setOf(finding.Ranks), hops: blamedHops[finding.Hops],
		})
	}
	if w.plan != nil && !analysis.Failed {
		m.limits = limits(w)
	}
	return m
}

// limitBytes is large enough for a link, and not latency, to be the limit on most clusters.
const limitBytes = 8 << 30

func limits(w *wiring) []*blame {
	engine, err := replay.New(w.plan)
	if err != nil {
		return nil
	}
	var found []*blame
	for _, algorithm := range []parse.Algorithm{parse.Ring, parse.Tree} {
		outcome, err := engine.Run(replay.Operation{Collective: parse.AllReduce, Bytes: limitBytes, Algorithm: algorithm})
		limit := outcome.Limit
		if err != nil || limit.Latency {
			continue
		}
		text := "Limits a large " + string(algorithm) + " all_reduce"
		if !w.cluster.Firm() {
			text += ", on the assumed hardware"
		}
		found = append(found, &blame{
			Legend: Legend{Mark: Limit, Text: text + ": " + limit.Summary}, algorithm: algorithm, hosts: nodesLike(w, limit.Node),
			hops: func(hop Hop) bool {
				if limit.Staged {
					return hop.GDR != ""
				}
				return hop.Transport != "" && hop.Transport == limit.Transport
			},
		})
	}
	return found
}

// nodesLike names the nodes with the same machine as one, which limit just as much.
func nodesLike(w *wiring, index int) map[string]bool {
	if index < 0 || index >= len(w.nodes) {
		return nil
	}
	machine := func(n node) *hardware.Machine { return w.machine(n.ranks[0]) }
	like := map[string]bool{}
	for _, n := range w.nodes {
		if machine(n) == machine(w.nodes[index]) {
			like[n.name] = true
		}
	}
	return like
}

// first marks by the first blame that applies.
func first(blames []*blame, applies func(*blame) bool) Mark {
	for _, b := range blames {
		if applies(b) {
			b.used = true
			return b.Mark
		}
	}
	return ""
}

func (m *marker) hop(algorithm parse.Algorithm, host string, hop Hop) Hop {
	applies := func(b *blame) bool {
		return b.hops != nil && (b.algorithm == "" || b.algorithm == algorithm) && b.hops(hop) &&
			(len(b.hosts) == 0 || b.hosts[host])
	}
	if hop.Mark = first(m.faults, applies); hop.Mark == "" {
		hop.Mark = first(m.limits, applies)
	}
	return hop
}

func (m *marker) host(name string) Mark {
	return first(m.faults, func(b *blame) bool { return b.hosts[name] })
}

// gpu marks a blamed rank, unless its whole node is blamed.
func (m *marker) gpu(n node, rank int) Mark {
	return first(m.faults, func(b *blame) bool {
		return b.ranks[rank] && (len(b.hosts) == 0 || b.hosts[n.name]) &&
			(len(b.hosts) == 0 && b.hops == nil || slices.ContainsFunc(n.ranks, func(other int) bool { return !b.ranks[other] }))
	})
}

// nic marks a NIC that a finding on its host names.
func (m *marker) nic(host, name string) Mark {
	return first(m.faults, func(b *blame) bool {
		return b.hosts[host] && name != "" && strings.Contains(b.Text, name) &&
			slices.Contains(strings.FieldsFunc(b.Text, func(r rune) bool { return strings.ContainsRune(" ,.:;()'", r) }), name)
	})
}

func (m *marker) legends() []Legend {
	var legends []Legend
	for _, b := range slices.Concat(m.faults, m.limits) {
		if b.used {
			legends = append(legends, b.Legend)
		}
	}
	// Mostly the ring and the tree have the same limit.
	if n := len(legends); n > 1 && legends[n-2].Mark == Limit && strings.Replace(legends[n-2].Text, "Ring", "Tree", 1) == legends[n-1].Text {
		legends[n-2].Text = strings.Replace(legends[n-2].Text, "Ring ", "", 1)
		return legends[:n-1]
	}
	return legends
}
