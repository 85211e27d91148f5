package scan

import (
	"bytes"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// readLink reads "00/0 : 7[a000] -> 8[1000] [send] via NET/IB/0". Old versions lack the index and the brackets.
func (m *messageReader) readLink(r *Record, p place) bool {
	channel, p := p.count()
	var index int64
	if p.before("/") {
		index, p = p.after("/").count()
	}
	from, bus, p := p.after(" : ").endpoint()
	if p.before(" -> ") {
		p = p.after(" -> ")
	} else {
		p = p.after(" ").afterArrow().after(" ")
	}
	to, toBus, p := p.endpoint()
	receive, printer := p.before(" [rec"), from
	if receive {
		printer, bus, p = to, toBus, p.after(" [rec").after("eive]")
	} else {
		p = p.afterAny(" [send]")
	}
	link := m.readVia(p.after(" via "), printer)
	if link == nil {
		return false
	}
	link.Channel, link.From, link.To = m.checkChannel(r, channel), m.checkRank(r, from), m.checkRank(r, to)
	link.Receive, link.Peer, link.Bus, r.Detail = receive, index != 0, bus, link
	return true
}

func (p place) endpoint() (rank int64, bus uint64, _ place) {
	if rank, p = p.count(); p.before("[") {
		// From 2.18.3 it is one digit.
		if end := (place{p.text, p.at + 2}); end.before("]") && isDigit(p.text[p.at+1]) {
			return rank, uint64(p.text[p.at+1] - '0'), end.after("]")
		}
		bus, p = p.after("[").hex()
		p = p.after("]")
	}
	return rank, bus, p
}

// readCollNetLink reads "00/0 : 7 [receive] via COLLNET/SHARP/0".
func (m *messageReader) readCollNetLink(r *Record, p place) bool {
	channel, p := p.number()
	if p.before("/") {
		_, p = p.after("/").count()
	}
	rank, p := p.after(" : ").count()
	receive := !p.before(" [send]")
	if receive {
		p = p.after(" [receive]")
	} else {
		p = p.after(" [send]")
	}
	link := m.readVia(p.after(" via "), rank)
	if link == nil {
		return false
	}
	link.Channel, link.From, link.To, link.Receive = m.checkChannel(r, channel), m.checkRank(r, rank), -1, receive
	if r.Detail = link; receive {
		link.From, link.To = link.To, link.From
	}
	return true
}

// readVia starts a link with its route, and the " comm 0x2f1fafb0 nRanks 16" that RCCL adds.
// It returns nil for a damaged one.
func (m *messageReader) readVia(p place, printer int64) *Link {
	if p.lost() {
		return nil
	}
	tail, comm, relay := p.rest(), uint64(0), int32(-1)
	route := *m.routeSlot(tail)
	if route == nil || route.Text != string(tail) {
		if bytes.IndexByte(tail, ' ') >= 0 {
			tail, comm = withoutComm(tail)
		}
		tail, relay = m.withoutRelay(tail, printer)
		route = m.route(tail)
	}
	if route == nil || route.PXN && relay < 0 {
		return nil
	}
	link := another(&m.links)
	link.Route, link.Comm, link.Relay = route, comm, relay
	return link
}

func withoutComm(tail []byte) (_ []byte, comm uint64) {
	at := bytes.Index(tail, []byte(" comm "))
	if at < 0 {
		return tail, 0
	}
	if address, end := (place{tail, uint(at)}).after(" comm ").hex(); end.before(" nRanks") {
		comm = address
	}
	return tail[:at], comm
}

// readRingStep reads "00 : 7 -> 0 -> 1".
func (m *messageReader) readRingStep(r *Record, p place) bool {
	channel, p := p.number()
	_, p = p.after(" : ").number()
	rank, p := p.after(" -> ").count()
	next, p := p.after(" -> ").count()
	if !p.atEnd() && !p.before(" comm ") {
		return false
	}
	link := another(&m.links)
	link.Channel, link.From, link.To, r.Detail = m.checkChannel(r, channel), m.checkRank(r, rank), m.checkRank(r, next), link
	return true
}

// readRingOrder reads "00/08 :    0   7   6".
func (m *messageReader) readRingOrder(r *Record, p place) bool {
	channel, p := p.number()
	if p.before("/") {
		_, p = p.after("/").count()
	}
	first, highest := len(m.ranks), int64(0)
	for p = p.afterAny(" :"); p.before(" "); {
		var rank int64
		rank, p = p.afterSpaces().count()
		m.ranks, highest = append(m.ranks, int32(rank)), max(highest, rank)
	}
	if !p.atEnd() || len(m.ranks) == first || highest >= parsed.MaxRanks {
		m.ranks = m.ranks[:first]
		return false
	}
	r.Detail = store(&m.rings, &RingOrder{Channel: m.checkChannel(r, channel), Ranks: m.ranks[first:]})
	return true
}

// readTrees reads "[0] 1/-1/-1->0->-1 [1] ..." up to the first entry that is damaged.
func (m *messageReader) readTrees(r *Record, p place) bool {
	var entry TreePlace
	channel, rank, _ := p.treeEntry(&entry)
	if rank < 0 {
		return false
	}
	// The last entry has the highest channel.
	last, _ := place{r.Text, uint(bytes.LastIndexByte(r.Text, '['))}.after("[").count()
	m.checkChannel(r, max(channel, last))
	first := len(m.treePlaces)
	var spelled []byte // entry, from its "]" to the next "[": most channels repeat it
	for {
		channel, start := p.after("[").count()
		if len(spelled) > 0 && !start.lost() && bytes.HasPrefix(start.rest(), spelled) {
			p.at = start.at + uint(len(spelled))
		} else {
			var printer int32
			if _, printer, p = p.treeEntry(&entry); printer != rank {
				break
			}
			spelled = p.text[start.at:p.at]
		}
		if entry.Channel = int32(channel); channel >= parsed.MaxChannels {
			break
		}
		m.treePlaces = append(m.treePlaces, entry)
	}
	r.Detail = store(&m.trees, &Trees{Rank: rank, Places: m.treePlaces[first:]})
	return true
}

// treeEntry returns a rank of -1 where there is no whole entry. Before 2.8 each goes on after
// a "|" with the same tree read downwards, and 2.4 prints only that direction.
func (p place) treeEntry(into *TreePlace) (channel int64, rank int32, next place) {
	const cutAfter = 900 // an entry that ends a longer line may have lost digits
	channel, p = p.after("[").count()
	if rank, p = p.after("] ").treePlace(into); !p.before(" ") && (!p.atEnd() || len(p.text) > cutAfter) {
		rank = -1
	}
	return channel, rank, p.afterAny(" ")
}

func (p place) treePlace(into *TreePlace) (rank int32, _ place) {
	lead, p := p.treeRank()
	if p.before("/") {
		into.Children[0] = lead
		into.Children[1], p = p.after("/").treeRank()
		into.Children[2], p = p.after("/").treeRank()
		rank, p = p.afterArrow().treeRank()
		into.Parent, p = p.afterArrow().treeRank()
	} else {
		into.Parent = lead
		rank, p = p.afterArrow().treeRank()
		into.Children[0], p = p.afterArrow().treeRank()
		into.Children[1], p = p.after("/").treeRank()
		into.Children[2], p = p.after("/").treeRank()
	}
	if p.before("|") {
		p.at = uint(indexByteFrom(p.text, int(p.at), ' '))
	}
	return rank, p
}

func (p place) treeRank() (int32, place) {
	rank, p := p.number()
	if rank < -1 || rank >= parsed.MaxRanks {
		p.at = nowhere
	}
	return int32(rank), p
}

// readCounts reads "24 coll channels, 0 nvls channels, 32 p2p channels, 8 p2p channels per peer".
func (m *messageReader) readCounts(r *Record, p place) bool {
	coll, p := p.count()
	if p = p.after(" coll channels"); p.lost() {
		return false
	}
	counts := parse.ChannelCounts{Coll: int(coll), CollNet: -1, NVLS: -1, P2P: -1, P2PPerPeer: -1}
	for p.before(", ") {
		var n int64
		switch n, p = p.after(", ").number(); {
		case p.before(" collnet channels"):
			counts.CollNet, p = int(n), p.after(" collnet channels")
		case p.before(" nvls channels"):
			counts.NVLS, p = int(n), p.after(" nvls channels")
		case p.before(" p2p channels per peer"):
			counts.P2PPerPeer, p = int(n), p.after(" p2p channels per peer")
		case p.before(" p2p channels"):
			counts.P2P, p = int(n), p.after(" p2p channels")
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
	counts := parse.ChannelCounts{Coll: next(" coll channels:"), CollNet: next(" collnet channels:"), NVLS: next(" nvls channels:"),
		P2P: next(" p2p channels:"), P2PPerPeer: next(" p2p channels per peer:")}
	return !c.failed && m.addCounts(r, &counts)
}

func (m *messageReader) addCounts(r *Record, counts *parse.ChannelCounts) bool {
	if counts.Coll <= 0 {
		return false
	}
	m.checkChannel(r, int64(max(counts.Coll, counts.CollNet, counts.NVLS, counts.P2P, counts.P2PPerPeer))-1)
	r.Detail = store(&m.counts, counts)
	return true
}
