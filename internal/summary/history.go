package summary

import (
	"encoding/binary"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// recentCalls is how many of a rank's last collectives are kept. It is a power of two.
const recentCalls = 64

// History is a sequence of collectives, in bounded space. Sends and receives are not part of it.
// Ranks that issued the same sequence mostly share one History.
type History struct {
	Count  int                // all operations logged
	Recent []parsed.Operation // the last ones
	Hash   uint64             // of the name, count and type of those before Recent
	// Gaps is true where the input has lost operations to torn lines or to Ray.
	// OpCount still holds then; Count and Hash do not.
	Gaps bool

	patterns []string // of the lines of Recent
}

// Calls is one rank's History, with what sets its lines apart from those of the ranks that share it.
type Calls struct {
	History *History
	printer *printer
	comm    uint64
	// own holds the ownNumbers of each line, as varints of how they differ from those of the line before.
	own string
}

// ownNumbers is a COLL line's place, its buffers and its stream.
type ownNumbers [4]uint64

// Line returns the rank's line for History.Recent[i].
func (c *Calls) Line(i int) parse.Line {
	var numbers ownNumbers
	packed := []byte(c.own)
	for range i + 1 {
		for k := range numbers {
			step, size := binary.Varint(packed)
			numbers[k], packed = numbers[k]+uint64(step), packed[size:]
		}
	}
	at, send, receive, stream := numbers[0], numbers[1], numbers[2], numbers[3]
	own := []uint64{c.History.Recent[i].OpCount, send, receive, c.comm, stream}
	return place{c.printer, unpackPlace(at)}.fill(c.History.patterns[i], own)
}

// A place is packed with its line's number in the low bits, since only that changes from one call to the next.
func packPlace(at uint64) uint64   { return at>>lineShift | at<<(64-lineShift) }
func unpackPlace(at uint64) uint64 { return at<<lineShift | at>>(64-lineShift) }

// call is a COLL line while its input is read.
type call struct {
	wording *wording // of an *issued
	opCount uint64
	own     ownNumbers
}

// issued is what like COLL lines say.
type issued struct {
	parsed.Operation          // without its OpCount
	kind             Workload // without its Count
}

func (c *call) line() int { return int(unpackPlace(c.own[0]) >> lineShift) }

func (c *call) issued() *issued { return c.wording.meaning.(*issued) }

// call keeps a COLL line. It fills the call in place, since a long job prints hardly any other line.
func (c *cutter) call(into *call, by *printer, number int, line []byte, op *scan.Call) {
	const opCount, send, receive, address, stream = 0, 1, 2, 3, 4
	guess := c.callLines.guess(uint64(op.Elements), uint64(op.Root)<<16+uint64(op.Datatype)<<8+uint64(len(op.Name)))
	var found holeNumbers
	found[opCount], found[address] = op.OpCount, op.Comm
	quote, ok := c.fit(guess, by, number, line, &found)
	if !ok || found[opCount] != op.OpCount || found[address] != op.Comm {
		c.start(by, number, line)
		c.cutKnown("opCount ", hexHole+opCount, op.OpCount)
		found[send], found[receive] = c.cutAddress("sendbuff 0x", hexHole+send), c.cutAddress("recvbuff 0x", hexHole+receive)
		c.cutKnown("comm 0x", hexHole+address, op.Comm)
		found[stream] = c.cutAddress("stream 0x", hexHole+stream)
		quote = c.finish(guess)
	}
	if known, _ := quote.wording.meaning.(*issued); known == nil || !known.is(op) {
		said := &issued{op.Operation, Workload{Collective: op.Collective, Bytes: op.Bytes}}
		said.OpCount, quote.wording = 0, quote.wording.withMeaning(said)
	}
	into.wording, into.opCount = quote.wording, op.OpCount
	into.own[0], into.own[1], into.own[2], into.own[3] = packPlace(quote.at), found[send], found[receive], found[stream]
}

func (i *issued) is(op *scan.Call) bool {
	return i.Elements == op.Elements && i.Datatype == op.Datatype && i.Root == op.Root && i.kind.Bytes == op.Bytes &&
		i.Name == op.Name && i.kind.Collective == op.Collective
}

// openHistory is a rank's collectives while they are read.
type openHistory struct {
	count int
	hash  uint64
	// ring holds the last calls. Once it is full, the oldest is at count.
	ring []call
	// counted is how many calls the rank's Workload has. The others are counted late,
	// when most ranks can share the result.
	counted int
}

// next returns the place for one more call.
func (h *openHistory) next(usual *usualLength) *call {
	at := h.count % recentCalls
	if h.count++; len(h.ring) < recentCalls {
		h.ring = appendTo(h.ring, call{}, usual)
	} else {
		h.hash = hashOperation(h.hash, &h.ring[at].issued().Operation)
	}
	return &h.ring[at]
}

// inOrder returns the calls of the ring, oldest first.
func (h *openHistory) inOrder() []call {
	if oldest := h.count % len(h.ring); oldest > 0 {
		return slices.Concat(h.ring[oldest:], h.ring[:oldest])
	}
	return h.ring
}

// hashOperation is FNV-1a over words, which is the same on every machine that writes a digest.
func hashOperation(hash uint64, op *parsed.Operation) uint64 {
	const prime = 1099511628211
	for _, c := range []byte(op.Name) {
		hash = (hash ^ uint64(c)) * prime
	}
	hash = (hash ^ uint64(op.Elements)) * prime
	return (hash ^ hash>>32 ^ uint64(op.Datatype)) * prime
}

// histories finds the History that an earlier rank has.
type histories struct {
	last   *History
	byHash map[uint64]*History // of all its operations
}

// share returns a rank's calls. Of outline it takes Count, Hash and Gaps.
func (h *histories) share(outline History, recent []call, by *printer, comm uint64) *Calls {
	before, own := ownNumbers{}, make([]byte, 0, 1024)
	for i := range recent {
		for k, number := range recent[i].own {
			own = binary.AppendVarint(own, int64(number-before[k]))
		}
		before = recent[i].own
	}
	if !h.last.holds(&outline, recent) {
		h.last = h.find(outline, recent)
	}
	return &Calls{History: h.last, printer: by, comm: comm, own: string(own)}
}

func (h *histories) find(outline History, recent []call) *History {
	key := outline.Hash + uint64(outline.Count)
	for _, c := range recent {
		key = hashOperation(key+c.opCount+uint64(len(c.wording.pattern)), &c.issued().Operation)
	}
	if !h.byHash[key].holds(&outline, recent) {
		if h.byHash == nil || len(h.byHash) >= maxShared/recentCalls {
			h.byHash = map[uint64]*History{}
		}
		h.byHash[key] = newHistory(outline, recent)
	}
	return h.byHash[key]
}

func newHistory(outline History, recent []call) *History {
	outline.Recent, outline.patterns = make([]parsed.Operation, len(recent)), make([]string, len(recent))
	for i, c := range recent {
		outline.Recent[i], outline.patterns[i] = c.issued().Operation, c.wording.pattern
		outline.Recent[i].OpCount = c.opCount
	}
	return &outline
}

func (h *History) holds(outline *History, recent []call) bool {
	if h == nil || h.Count != outline.Count || h.Hash != outline.Hash || h.Gaps != outline.Gaps ||
		len(h.Recent) != len(recent) {
		return false
	}
	for i, c := range recent {
		op := c.issued().Operation
		if op.OpCount = c.opCount; op != h.Recent[i] || c.wording.pattern != h.patterns[i] {
			return false
		}
	}
	return true
}
