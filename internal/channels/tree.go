package channels

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/parse"
)

// branch is a rank's place in one channel's tree.
type branch struct {
	parent   int
	children []int
}

func loggedBranch(rank *model.Rank, channel int) (branch, bool) {
	for links := range rank.Trees.All {
		if links.Channels.Has(channel) {
			b := branch{parent: int(links.Parent)}
			for _, child := range links.Children {
				if child >= 0 {
					b.children = append(b.children, int(child))
				}
			}
			return b, true
		}
	}
	return branch{}, false
}

// tree returns each rank's branch: those that are logged, and the plan's for the rest.
func (t *tracer) tree(channel int) (branches map[int]branch, planned bool) {
	branches = make(map[int]branch, len(t.nodeOf))
	for number := range t.nodeOf {
		if rank := t.seen[number]; rank != nil {
			if logged, ok := loggedBranch(rank, channel); ok {
				branches[number] = logged
				continue
			}
		}
		if t.planned(channel) {
			parent, children := t.plan.Tree(channel, number)
			branches[number], planned = branch{parent, children}, true
		}
	}
	return branches, planned
}

func (t *tracer) traceTree(channel int) ([]visit, bool) {
	branches, planned := t.tree(channel)
	var visits []visit
	for index := range t.nodes {
		if v, ok := t.treeVisit(channel, index, branches); ok {
			visits = append(visits, v)
		}
	}
	return fromTheRoot(visits), planned
}

// fromTheRoot puts the visits in order of depth. Those whose parent is not among them count as roots.
func fromTheRoot(visits []visit) []visit {
	present, below := map[int]bool{}, map[int][]visit{}
	for _, v := range visits {
		present[v.node], below[v.parent] = true, append(below[v.parent], v)
	}
	var ordered []visit
	placed := map[int]bool{}
	for _, rootsOnly := range []bool{true, false} {
		for _, root := range visits {
			if rootsOnly && present[root.parent] {
				continue
			}
			for queue := []visit{root}; len(queue) > 0; queue = queue[1:] {
				if v := queue[0]; !placed[v.node] {
					placed[v.node], ordered, queue = true, append(ordered, v), append(queue, below[v.node]...)
				}
			}
		}
	}
	return ordered
}

// treeVisit draws a node's chain of GPUs, and then a lane for each link to another node.
func (t *tracer) treeVisit(channel, index int, branches map[int]branch) (visit, bool) {
	p := nodeTracer{t, parse.Tree, t.nodes[index]}
	v, draft := visit{node: index, ranks: p.at.ranks, parent: nowhere}, t.draft(index)
	var ups, downs []Lane
	var upNames, downNames []string
	root, placed := false, true // placed: every child's node is known
	drawn := map[int]bool{}     // also ends the walk where a damaged log makes a loop
	var descend func(lane Lane, rank int)
	descend = func(lane Lane, rank int) {
		drawn[rank] = true
		continued := false
		for _, child := range branches[rank].children {
			switch {
			case t.node(child) != index:
				placed = placed && t.node(child) != nowhere
				downs, downNames = append(downs, p.treeLink(channel, rank, child, "child")), append(downNames, "child "+t.peerNames([]int{child}))
			case !drawn[child]:
				if continued {
					lane = Lane{p.gpu(Hop{}, rank)}
				}
				descend(p.step(lane, t.treeEdge(channel, rank, child), child), child)
				continued = true
			}
		}
		if !continued && len(lane) > 1 {
			draft.lanes = append(draft.lanes, lane)
		}
	}
	for _, rank := range p.at.ranks {
		b, known := branches[rank]
		_, parentKnown := branches[b.parent]
		switch {
		case !known || drawn[rank] || parentKnown && t.node(b.parent) == index:
		case b.parent >= 0 && t.node(b.parent) == index:
			descend(p.step(Lane{p.gpu(Hop{}, b.parent)}, t.treeEdge(channel, b.parent, rank), rank), rank)
		default:
			if root = root || b.parent < 0; b.parent >= 0 {
				v.parent = t.node(b.parent)
				ups, upNames = append(ups, p.treeLink(channel, rank, b.parent, "parent")), append(upNames, "parent "+t.peerNames([]int{b.parent}))
			}
			descend(Lane{p.gpu(Hop{}, rank)}, rank)
		}
	}
	draft.lanes, v.peers = slices.Concat(draft.lanes, ups, downs), slices.Concat(upNames, downNames)
	if root || placed && len(drawn) == len(p.at.ranks) {
		draft.role = role(root, len(ups), len(downs))
	}
	v.passage = t.passages.intern(draft)
	return v, len(draft.lanes) > 0
}

func role(root bool, ups, downs int) string {
	switch {
	case ups+downs == 0:
		return ""
	case root:
		return "root"
	case downs == 0:
		return "leaf"
	case downs == 1:
		return "1 child"
	}
	return fmt.Sprintf("%d children", downs)
}

// treeEdge is the edge between two ranks of a node, in whichever direction is logged.
func (t *tracer) treeEdge(channel, from, to int) edge {
	e := t.edge(parse.Tree, channel, from, to)
	if e.Planned || e.Transport == "" {
		if back := t.edge(parse.Tree, channel, to, from); !back.Planned && back.Transport != "" {
			return edge{back.Hop, back.receive, back.send}
		}
	}
	return e
}

// treeLink draws a rank's end of its two-way link to a rank on another node.
func (p nodeTracer) treeLink(channel, rank, peer int, relation string) Lane {
	out, in := p.edge(parse.Tree, channel, rank, peer), p.edge(parse.Tree, channel, peer, rank)
	hop, end := out.Hop, out.send
	if (out.Planned || out.Transport == "") && !in.Planned && in.Transport != "" {
		hop, end = in.Hop, in.receive
	} else if back := in.receive.leg; back.GDR != "" && back.GDR != end.leg.GDR && back.Planned == end.leg.Planned {
		end.leg.GDR = map[GDR]GDR{GDROn: GDRSend, GDROff: GDRReceive}[end.leg.GDR]
	}
	lane := Lane{p.gpu(Hop{}, rank)}
	if hop.Transport == parse.NET {
		lane = append(lane, p.nic(end.leg, cmp.Or(end.nic, in.receive.nic)))
	}
	return append(lane, Stop{Via: p.hop(hop), Kind: Peer, Name: relation})
}
