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
			c.refine(g)
		}
		now := actors.sort(c.actors) + queues.sort(c.queues) + links.sort(c.links)
		if now == sets {
			return g.quotient(actors, queues, links)
		}
		sets = now
	}
}

type colours struct{ actors, queues, links []uint64 }

// mix hashes two words. Sums of its results stand for multisets.
func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xd1b54a32d192ed03)
	x := (high ^ low) * 0xbf58476d1ce4e5b9
	return x ^ x>>31
}

func (c Cost) colour() uint64 { return mix(uint64(c.Fixed), math.Float64bits(c.PerByte)) }

func (g *Graph) firstColours() colours {
	c := colours{make([]uint64, len(g.Actors)), make([]uint64, len(g.Queues)), make([]uint64, len(g.Links))}
	for i, a := range g.Actors {
		c.actors[i] = mix(mix(uint64(a.Role), uint64(a.Start)), a.Cost.colour())
	}
	for i, q := range g.Queues {
		c.queues[i] = mix(mix(uint64(q.Latency), uint64(q.Slots)), uint64(q.Grain))
	}
	for i, label := range g.Links {
		c.links[i] = mix(uint64(label), 0)
	}
	return c
}

func (c colours) refine(g *Graph) {
	for i := range g.Queues {
		q := &g.Queues[i]
		colour := mix(mix(c.queues[i], c.actors[q.From]), c.actors[q.To])
		for _, uses := range [...][]Use{q.Push, q.Pull} {
			var sum uint64
			for _, use := range uses {
				sum += mix(c.links[use.Link], use.Cost.colour())
			}
			colour = mix(colour, sum)
		}
		c.queues[i] = colour
	}
	for i := range g.Queues {
		q := &g.Queues[i]
		pushed, pulled := mix(c.queues[i], 1), mix(c.queues[i], 2)
		c.actors[q.From] += pushed
		c.actors[q.To] += pulled
		for _, use := range q.Push {
			c.links[use.Link] += mix(pushed, use.Cost.colour())
		}
		for _, use := range q.Pull {
			c.links[use.Link] += mix(pulled, use.Cost.colour())
		}
	}
}

type partition struct {
	classOf []int32
	classes []Class
}

func apart(n int) partition {
	p := partition{make([]int32, n), make([]Class, n)}
	for i := range n {
		p.classOf[i], p.classes[i] = int32(i), Class{First: i, Size: 1}
	}
	return p
}

// sort makes a class of each colour, in the order in which they first appear, and returns their number.
func (p *partition) sort(colours []uint64) int {
	p.classOf, p.classes = slices.Grow(p.classOf[:0], len(colours)), p.classes[:0]
	classes := make(map[uint64]int32, cap(p.classes))
	for i, colour := range colours {
		class, seen := classes[colour]
		if !seen {
			class = int32(len(p.classes))
			classes[colour], p.classes = class, append(p.classes, Class{First: i})
		}
		p.classOf = append(p.classOf, class)
		p.classes[class].Size++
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
		all[at].times += Time(queues)
	}
	for i := range all {
		all[i].times /= Time(links.classes[all[i].link].Size)
	}
	return all
}
