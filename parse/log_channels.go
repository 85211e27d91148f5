package parse

import "bytes"

// readLink reads "00/0 : 7[a000] -> 8[1000] [send] via NET/IB/0". Old versions lack the index and the brackets.
func (m *messageReader) readLink(r *Record, c cursor) bool {
	var link Link
	channel := c.number()
	if c.accept("/") {
		link.Peer = c.number() != 0
	}
	c.expect(" : ")
	from, fromBus := c.endpoint()
	c.expect(" ")
	c.arrow()
	c.expect(" ")
	to, toBus := c.endpoint()
	if link.Bus = fromBus; !c.accept(" via ") {
		if link.Receive = !c.accept(" [send] via "); link.Receive {
			c.expect(" [receive] via ")
			link.Bus = toBus
		}
	}
	if c.failed || from < 0 || to < 0 || !m.readVia(&link, c.rest()) {
		return false
	}
	link.Channel, link.From, link.To = m.checkChannel(r, channel), m.checkRank(r, from), m.checkRank(r, to)
	r.Detail = store(&m.links, &link)
	return true
}

func (c *cursor) endpoint() (rank int64, bus uint64) {
	rank = c.number()
	if c.accept("[") {
		bus = c.hex()
		c.expect("]")
	}
	return rank, bus
}

// readCollNetLink reads "00/0 : 7 [receive] via COLLNET/SHARP/0".
func (m *messageReader) readCollNetLink(r *Record, c cursor) bool {
	var link Link
	channel := c.number()
	if c.accept("/") {
		c.number()
	}
	c.expect(" : ")
	rank := c.number()
	if link.Receive = !c.accept(" [send] via "); link.Receive {
		c.expect(" [receive] via ")
	}
	if c.failed || rank < 0 || !m.readVia(&link, c.rest()) {
		return false
	}
	link.Channel, link.From, link.To = m.checkChannel(r, channel), m.checkRank(r, rank), -1
	if link.Receive {
		link.From, link.To = link.To, link.From
	}
	r.Detail = store(&m.links, &link)
	return true
}

// readVia reads the route, and the " comm 0x2f1fafb0 nRanks 16" that RCCL adds.
func (m *messageReader) readVia(link *Link, tail []byte) bool {
	slot := m.routeSlot(tail)
	if *slot == nil || (*slot).Text != string(tail) {
		if at := bytes.Index(tail, []byte(" comm ")); at >= 0 {
			c := cursor{text: tail[at+len(" comm "):]}
			if comm := c.hex(); c.accept(" nRanks") {
				link.Comm = comm
			}
			tail = tail[:at]
			slot = m.routeSlot(tail)
		}
		if *slot == nil || (*slot).Text != string(tail) {
			*slot = m.route(tail)
		}
	}
	link.Route = *slot
	return link.Route != nil
}

// readRingStep reads "00 : 7 -> 0 -> 1".
func (m *messageReader) readRingStep(r *Record, c cursor) bool {
	channel := c.number()
	c.expect(" : ")
	c.number()
	c.expect(" -> ")
	rank := c.number()
	c.expect(" -> ")
	next := c.number()
	if !c.atEnd() && (c.failed || !c.accept(" comm ")) || rank < 0 || next < 0 {
		return false
	}
	r.Detail = store(&m.links, &Link{Channel: m.checkChannel(r, channel), From: m.checkRank(r, rank), To: m.checkRank(r, next)})
	return true
}

// readRingOrder reads "00/08 :    0   7   6".
func (m *messageReader) readRingOrder(r *Record, c cursor) bool {
	channel := c.number()
	if c.accept("/") {
		c.number()
	}
	c.accept(" :")
	first := len(m.ranks)
	for c.accept(" ") && !c.failed {
		c.skipSpaces()
		rank := c.number()
		c.failed = c.failed || rank < 0 || rank >= MaxRanks
		m.ranks = append(m.ranks, int32(rank))
	}
	if !c.atEnd() || len(m.ranks) == first {
		m.ranks = m.ranks[:first]
		return false
	}
	r.Detail = store(&m.rings, &RingOrder{Channel: m.checkChannel(r, channel), Ranks: m.ranks[first:]})
	return true
}

// readTrees reads "[0] 1/-1/-1->0->-1 [1] ...". Before 2.8 each entry goes on after a "|" with
// the same tree read downwards, and 2.4 prints only that direction.
func (m *messageReader) readTrees(r *Record, c cursor) bool {
	first := len(m.places)
	trees := Trees{Rank: -1}
	var place TreePlace
	var spelling []byte // of place
	for c.accept("[") {
		channel := c.number()
		c.expect("] ")
		// Most channels repeat the one before.
		if len(spelling) > 0 && !c.failed && bytes.HasPrefix(c.rest(), spelling) {
			c.at += len(spelling)
			place.Channel = m.checkChannel(r, channel)
			m.places = append(m.places, place)
			continue
		}
		start := c.at
		var rank int32
		if lead := c.treeRank(); c.accept("/") {
			place.Children = [3]int32{lead, c.treeRank(), c.treeRankAfter("/")}
			rank, place.Parent = c.treeRankAfterArrow(), c.treeRankAfterArrow()
		} else {
			place.Parent, rank = lead, c.treeRankAfterArrow()
			place.Children = [3]int32{c.treeRankAfterArrow(), c.treeRankAfter("/"), c.treeRankAfter("/")}
		}
		if c.accept("|") {
			c.word()
		}
		// An entry that ends a line of full length may have lost digits.
		const cutAfter = 900
		if c.failed || rank < 0 || trees.Rank >= 0 && rank != trees.Rank || !c.accept(" ") && (len(c.rest()) > 0 || len(r.Text) > cutAfter) {
			break
		}
		if spelling = c.text[start:c.at]; spelling[len(spelling)-1] != ' ' {
			spelling = nil
		}
		trees.Rank, place.Channel = rank, m.checkChannel(r, channel)
		m.places = append(m.places, place)
	}
	if trees.Places = m.places[first:]; len(trees.Places) == 0 {
		return false
	}
	r.Detail = store(&m.trees, &trees)
	return true
}

func (c *cursor) treeRank() int32 {
	rank := c.number()
	c.failed = c.failed || rank < -1 || rank >= MaxRanks
	return int32(rank)
}

func (c *cursor) treeRankAfter(separator string) int32 {
	c.expect(separator)
	return c.treeRank()
}

func (c *cursor) treeRankAfterArrow() int32 {
	c.arrow()
	return c.treeRank()
}

// readCounts reads "24 coll channels, 0 nvls channels, 32 p2p channels, 8 p2p channels per peer".
func (m *messageReader) readCounts(r *Record, c cursor) bool {
	coll := c.number()
	if c.expect(" coll channels"); c.failed {
		return false
	}
	counts := ChannelCounts{Coll: int(coll), CollNet: -1, NVLS: -1, P2P: -1, P2PPerPeer: -1}
	for c.accept(", ") {
		switch n := int(c.number()); {
		case c.accept(" collnet channels"):
			counts.CollNet = n
		case c.accept(" nvls channels"):
			counts.NVLS = n
		case c.accept(" p2p channels per peer"):
			counts.P2PPerPeer = n
		case c.accept(" p2p channels"):
			counts.P2P = n
		}
	}
	return m.addCounts(r, &counts)
}

// readRCCLCounts reads "0x35, nRanks:2, nNodes:2, coll channels:8 collnet channels:8, nvls channels:0, ...".
func (m *messageReader) readRCCLCounts(r *Record, c cursor) bool {
	next := func(label string) int {
		if !c.seek(label) {
			return -1
		}
		return int(c.number())
	}
	counts := ChannelCounts{Coll: next(" coll channels:"), CollNet: next(" collnet channels:"), NVLS: next(" nvls channels:"),
		P2P: next(" p2p channels:"), P2PPerPeer: next(" p2p channels per peer:")}
	return !c.failed && m.addCounts(r, &counts)
}

func (m *messageReader) addCounts(r *Record, counts *ChannelCounts) bool {
	if counts.Coll <= 0 {
		return false
	}
	m.checkChannel(r, int64(max(counts.Coll, counts.CollNet, counts.NVLS, counts.P2P, counts.P2PPerPeer))-1)
	r.Detail = store(&m.counts, counts)
	return true
}
