package channels

import (
	"cmp"
	"slices"
	"strconv"
)

const (
	// maxUnfolded is the most nodes that are drawn one by one even if alike.
	maxUnfolded = 3
	// maxDrawn bounds the Nodes of a Route.
	maxDrawn = 10
)

// visit is one node's part in a route.
type visit struct {
	node    int
	passage *passage
	ranks   []int
	// peers holds the names of its peer stops, which its passage leaves general.
	peers []string
	// parent is the node above it in a tree.
	parent int
}

// passage is a way through a node, shared by all the visits that take it.
type passage struct {
	id    int
	shape int // equal for passages that differ only in which GPUs and NICs they take
	role  string
	mark  Mark
	// chosen is true for the host that the user asked for.
	chosen bool
	lanes  []Lane
	next   *Hop
}

// passages interns ways through a node, so that a large job holds each only once.
type passages struct {
	known  map[string]*passage
	shapes map[string]int
	key    []byte
}

// intern copies what it keeps: the caller may reuse the draft's lanes.
func (s *passages) intern(draft passage) *passage {
	s.key = draft.appendKey(s.key[:0], true)
	if c := s.known[string(s.key)]; c != nil {
		return c
	}
	c := draft
	c.id, c.lanes = len(s.known), cloneLanes(draft.lanes)
	s.known[string(s.key)] = &c
	shape := string(draft.appendKey(nil, false))
	if _, ok := s.shapes[shape]; !ok {
		s.shapes[shape] = len(s.shapes)
	}
	c.shape = s.shapes[shape]
	return &c
}

func cloneLanes(lanes []Lane) []Lane {
	cloned := make([]Lane, len(lanes))
	for i, lane := range lanes {
		cloned[i] = slices.Clone(lane)
	}
	return cloned
}

func (c *passage) appendKey(key []byte, names bool) []byte {
	key = strconv.AppendBool(appendFields(key, c.role, string(c.mark)), c.chosen)
	for _, lane := range c.lanes {
		for i := range lane {
			stop := &lane[i]
			key = appendFields(stop.Via.appendKey(key), string(stop.Kind), string(stop.Mark))
			if names {
				key = appendFields(key, stop.Name)
			}
		}
		key = append(key, '\n')
	}
	if c.next != nil {
		key = c.next.appendKey(key)
	}
	return key
}

func (h *Hop) appendKey(key []byte) []byte {
	key = appendFields(key, string(h.Transport), h.Detail, string(h.GDR), string(h.Mark))
	return strconv.AppendBool(strconv.AppendBool(key, h.PXN), h.Planned)
}

func appendFields(key []byte, fields ...string) []byte {
	for _, field := range fields {
		key = append(append(key, field...), 0)
	}
	return key
}

// signatures returns one text that is equal for equal routes, and one that is equal for routes of the same shape.
func signatures(visits []visit) (exact, shape string) {
	var a, b []byte
	for _, v := range visits {
		for _, n := range []int{v.node, v.parent} {
			a, b = strconv.AppendInt(append(a, ' '), int64(n), 36), strconv.AppendInt(append(b, ' '), int64(n), 36)
		}
		a, b = strconv.AppendInt(append(a, ' '), int64(v.passage.id), 36), strconv.AppendInt(append(b, ' '), int64(v.passage.shape), 36)
	}
	return string(a), string(b)
}

// runs gathers neighbours of one passage.
func runs(visits []visit) [][]visit {
	var groups [][]visit
	for start, end := 0, 1; end <= len(visits); end++ {
		if end == len(visits) || visits[end].passage != visits[start].passage || len(visits) <= maxUnfolded {
			groups, start = append(groups, visits[start:end]), end
		}
	}
	return groups
}

// kinds gathers the visits of one passage, wherever they lie.
func kinds(visits []visit) [][]visit {
	var groups [][]visit
	index := map[*passage]int{}
	for _, v := range visits {
		i, ok := index[v.passage]
		if !ok || len(visits) <= maxUnfolded {
			i, index[v.passage], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], v)
	}
	return groups
}

// mostTelling keeps at most maxDrawn groups, in their order: the chosen host, the commonest, the blamed,
// then the rarest.
func mostTelling(groups [][]visit) (kept [][]visit, omitted int) {
	if len(groups) <= maxDrawn {
		return groups, 0
	}
	commonest := slices.MaxFunc(groups, func(a, b []visit) int { return cmp.Compare(len(a), len(b)) })[0].passage
	rank := func(group []visit) int {
		c := group[0].passage
		return slices.Index([]bool{c.chosen, c == commonest, c.mark != "", true}, true)
	}
	ranked := slices.Clone(groups)
	slices.SortStableFunc(ranked, func(a, b []visit) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(len(a), len(b)))
	})
	keep := map[*passage]bool{}
	for _, group := range ranked[:maxDrawn] {
		keep[group[0].passage] = true
	}
	for _, group := range groups {
		if keep[group[0].passage] {
			kept = append(kept, group)
		} else {
			omitted += len(group)
		}
	}
	return kept, omitted
}

// fold turns the visits of a route into its Nodes.
func (t *tracer) fold(kind Kind, visits []visit) Route {
	route := Route{Kind: kind}
	groups := runs(visits)
	if route.InOrder = kind == Ring && len(groups) <= maxDrawn; !route.InOrder {
		groups, route.Omitted = mostTelling(kinds(visits))
	}
	drawnAt := map[int]int{}
	for i, group := range groups {
		drawn := t.foldGroup(group)
		if above, ok := drawnAt[group[0].parent]; ok && kind == Tree {
			drawn.Parent = &above
		}
		for _, v := range group {
			drawnAt[v.node] = i
		}
		route.Nodes = append(route.Nodes, drawn)
	}
	return route
}

func (t *tracer) foldGroup(group []visit) Node {
	c := group[0].passage
	drawn := Node{Hosts: []string{}, Mark: c.mark, Lanes: cloneLanes(c.lanes), Next: c.next}
	var ranks []int
	counted := map[int]bool{nowhere: true}
	for _, v := range group {
		ranks = append(ranks, v.ranks...)
		if !counted[v.node] {
			counted[v.node] = true
			drawn.Count++
			if n := t.nodes[v.node]; n.named {
				drawn.Hosts = append(drawn.Hosts, n.name)
			}
		}
	}
	if len(group) == 1 {
		namePeers(drawn.Lanes, group[0].peers)
	}
	drawn.Title = title(drawn)
	if drawn.Count == 1 && group[0].node != nowhere {
		drawn.Title = t.nodes[group[0].node].name
	}
	drawn.Place = place(c.role, drawn.Count, ranks)
	return drawn
}

func namePeers(lanes []Lane, names []string) {
	for _, lane := range lanes {
		for i := range lane {
			if lane[i].Kind == Peer && len(names) > 0 {
				lane[i].Name, names = names[0], names[1:]
			}
		}
	}
}
