package dataflow

import (
	"math"
	"math/bits"
	"slices"
)

// Machine is a Graph made ready to run.
type Machine struct {
	actors []actor
	queues []queue
	// Actors and Links give, for each of the machine's, the first that it stands for in the Graph and how many.
	Actors, Links []Class
	// ActorClass and LinkClass give the machine's actor, or link, for each of the Graph's.
	ActorClass, LinkClass []int32
}

// Class is a set of actors, or of links, that behave alike.
type Class struct{ First, Size int }

// Whole returns a machine that runs every actor of the graph.
func (g *Graph) Whole() *Machine {
	return g.quotient(apart(len(g.Actors)), apart(len(g.Queues)), apart(len(g.Links)))
}

// Fold returns a machine that runs one actor for each set that no run can tell
// apart, with the same times as the whole. It finds the sets by colour
// refinement: each part takes on the colours of its neighbours until no set splits.
func (g *Graph) Fold() *Machine {
	c := g.firstColours()
	var actors, queues, links partition
	for sets := -1; ; {
		// Counting the sets costs more than a round, and a needless round changes nothing.
		for range 3 {
			c.refine()
		}
		now := actors.sort(c.actors) + queues.sort(c.queues) + links.sort(c.links)
		if now == sets {
			return g.quotient(actors, queues, links)
		}
		sets = now
	}
}

type colours struct {
	actors, queues, links []uint64
	// ends and uses are the graph's queues packed tight, since each of some dozen rounds goes through them twice.
	ends []queueEnds
	uses []colouredUse
}

type queueEnds struct{ from, to, uses int32 }

type colouredUse struct {
	link   int32
	colour uint64 // of its cost and its side of the queue
}

// mix hashes two words. Sums of its results stand for multisets.
func mix(a, b uint64) uint64 {
	x := blend(a^0x9e3779b97f4a7c15, b^0xd1b54a32d192ed03) * 0xbf58476d1ce4e5b9
	return x ^ x>>31
}

// blend is mix for words that are hashes already.
func blend(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

func (c Cost) colour() uint64 { return mix(uint64(c.Fixed), math.Float64bits(c.PerByte)) }

func (g *Graph) firstColours() colours {
	c := colours{
		actors: make([]uint64, len(g.Actors)), queues: make([]uint64, len(g.Queues)),
		links: make([]uint64, len(g.Links)),
	}
	uses := 0
	for i := range g.Queues {
		uses += len(g.Queues[i].Push) + len(g.Queues[i].Pull)
	}
	c.ends, c.uses = make([]queueEnds, len(g.Queues)), make([]colouredUse, 0, uses)
	for i, a := range g.Actors {
		c.actors[i] = mix(mix(uint64(a.Role), uint64(a.Start)), a.Cost.colour())
	}
	for i := range g.Queues {
		q := &g.Queues[i]
		c.queues[i] = mix(mix(uint64(q.Latency), uint64(q.Slots)), uint64(q.Grain))
		c.ends[i] = queueEnds{int32(q.From), int32(q.To), int32(len(q.Push) + len(q.Pull))}
		for side, uses := range [...][]Use{q.Push, q.Pull} {
			for _, use := range uses {
				c.uses = append(c.uses,
					colouredUse{use.Link, mix(use.Cost.colour(), uint64(side)|uint64(use.Others)<<1)})
			}
		}
	}
	for i, label := range g.Links {
		c.links[i] = mix(uint64(label), 0)
	}
	return c
}

func (c *colours) refine() {
	uses := c.uses
	for i, q := range c.ends {
		sum := c.actors[q.to]
		for _, use := range uses[:q.uses] {
			sum += blend(c.links[use.link], use.colour)
		}
		c.queues[i], uses = mix(blend(c.queues[i], c.actors[q.from]), sum), uses[q.uses:]
	}
	uses = c.uses
	for i, q := range c.ends {
		colour := c.queues[i]
		c.actors[q.from] += colour
		c.actors[q.to] += blend(colour, 0xd1b54a32d192ed03)
		for _, use := range uses[:q.uses] {
			c.links[use.link] += blend(colour, use.colour)
		}
		uses = uses[q.uses:]
	}
}

type partition struct {
	classOf []int32
	classes []Class
	table   []int32 // 1 + a class, by its colour, which is a hash already
}

func apart(n int) partition {
	p := partition{classOf: make([]int32, n), classes: make([]Class, n)}
	for i := range n {
		p.classOf[i], p.classes[i] = int32(i), Class{First: i, Size: 1}
	}
	return p
}

// sort makes a class of each colour, in the order in which they first appear, and returns their number.
func (p *partition) sort(colours []uint64) int {
	if p.table == nil {
		p.classOf, p.table = make([]int32, len(colours)), make([]int32, 2<<bits.Len(uint(len(colours))))
	}
	clear(p.table)
	p.classes = p.classes[:0]
	mask := uint64(len(p.table) - 1)
	for i, colour := range colours {
		slot := colour & mask
		for p.table[slot] != 0 && colours[p.classes[p.table[slot]-1].First] != colour {
			slot = (slot + 1) & mask
		}
		if p.table[slot] == 0 {
			p.classes = append(p.classes, Class{First: i})
			p.table[slot] = int32(len(p.classes))
		}
		p.classOf[i] = p.table[slot] - 1
		p.classes[p.classOf[i]].Size++
	}
	return len(p.classes)
}

func (g *Graph) quotient(actors, queues, links partition) *Machine {
	m := &Machine{
		actors: make([]actor, len(actors.classes)), queues: make([]queue, len(queues.classes)),
		Actors: actors.classes, Links: links.classes, ActorClass: actors.classOf, LinkClass: links.classOf,
	}
	for i, class := range actors.classes {
		m.actors[i].Actor = g.Actors[class.First]
	}
	for i, class := range queues.classes {
		q := &g.Queues[class.First]
		from, to := &m.actors[actors.classOf[q.From]], &m.actors[actors.classOf[q.To]]
		m.queues[i] = queue{
			from: from, to: to, latency: q.Latency, slots: q.Slots, grain: q.Grain,
		}
		from.out, to.in = append(from.out, &m.queues[i]), append(to.in, &m.queues[i])
		from.push = append(from.push, claims(q.Push, class.Size, links)...)
		to.pull = append(to.pull, claims(q.Pull, class.Size, links)...)
	}
	for i := range m.actors {
		m.actors[i].number = i
	}
	return m
}

// claims spreads the uses of a class of queues over the classes of links that they cross.
func claims(uses []Use, queues int, links partition) []claim {
	var all []claim
	for _, use := range uses {
		link := int(links.classOf[use.Link])
		at := slices.IndexFunc(all, func(c claim) bool { return c.link == link && c.cost == use.Cost })
		if at < 0 {
			at, all = len(all), append(all, claim{link: link, cost: use.Cost})
		}
		all[at].times += Time(queues) * Time(1+use.Others)
	}
	for i := range all {
		all[i].times /= Time(links.classes[all[i].link].Size)
	}
	return all
}
