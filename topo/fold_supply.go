package topo

import (
	"math/bits"
	"reflect"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// supplies has one supply for each thing that grows with the ranks.
type supplies struct {
	folds       supply[processFold]
	processes   supply[processLog]
	ranks       supply[rankLog]
	connections supply[Connection]
	vias        supply[Via]
	histories   supply[History]
	operations  supply[parse.Operation]
	devices     supply[parse.NetDevice]
}

// supply hands out the zero values that a large input needs by the hundred thousand. Most of their cost is the
// kernel's, for each fresh page. The fold runs on one core, so another makes the next batch ready meanwhile.
type supply[T any] struct {
	free   []T
	handed int
	next   chan []T // the batch in the making; nil at first
}

const (
	// Up to fewBytes, values are allocated as they are needed: a large job may come as many small inputs.
	fewBytes   = 1 << 20
	batchBytes = 128 << 10
)

func (s *supply[T]) one() *T { return &s.take(1)[0] }

// take returns count values that have no room after them.
func (s *supply[T]) take(count int) []T {
	size := int(reflect.TypeFor[T]().Size())
	if s.handed += count; s.handed*size < fewBytes {
		return make([]T, count)
	}
	if len(s.free) < count {
		s.refill(batchBytes / size)
	}
	taken := s.free[:count:count]
	s.free = s.free[count:]
	return taken
}

func (s *supply[T]) refill(count int) {
	select {
	case s.free = <-s.next:
	default:
		if s.free = make([]T, count); s.next != nil {
			return // the other cores are busy, and that batch will do next time
		}
	}
	next := make(chan []T, 1)
	s.next = next
	go func() {
		batch := make([]T, count)
		clear(batch) // touches its pages
		next <- batch
	}()
}

// newFold returns an empty fold, with the buffers of an earlier input's if there is one.
func (f *folder) newFold() *processFold {
	if n := len(f.spareFolds); n > 0 {
		p := f.spareFolds[n-1]
		f.spareFolds[n-1], f.spareFolds = nil, f.spareFolds[:n-1]
		return p
	}
	p := f.supplies.folds.one()
	p.threads = p.firstThreads[:0]
	return p
}

func (f *folder) newSetup() *setupFold {
	if n := len(f.spareSetups); n > 0 {
		setup := f.spareSetups[n-1]
		f.spareSetups[n-1], f.spareSetups = nil, f.spareSetups[:n-1]
		return setup
	}
	return &setupFold{Setup: &Setup{}}
}

// shareBlankSetups gives one Setup to the processes that printed nothing of theirs, as in the later files of a rotated log.
func (f *folder) shareBlankSetups(folds []*processFold) {
	var blank *Setup
	for _, p := range folds {
		if p.share != nil || !p.hasValuesOf(&Setup{}) {
			continue
		}
		if blank == nil {
			blank = p.Setup
		} else if p.Setup = blank; len(f.spareSetups) < maxSpares {
			f.spareSetups = append(f.spareSetups, p.setup)
		}
	}
}

// recycle keeps the folds of a small input for the next, and leaves each process its messages in a list of their exact size.
func (f *folder) recycle(folds []*processFold) {
	if len(f.spareFolds)+len(folds) > maxSpares || f.supplies.folds.next != nil {
		return
	}
	for _, p := range folds {
		if room := p.Messages; len(room) < cap(room) {
			p.Messages = slices.Clone(room)
			f.spareMessages.put(room)
		}
		clear(p.threads)
		*p = processFold{lastText: p.lastText[:0], threads: p.threads[:0], kinds: p.kinds[:0]}
		f.spareFolds = append(f.spareFolds, p)
	}
}

const maxSpares = 256

// spareLists keeps the lists that one process has outgrown for the next. Those at place i have a capacity of 2 to the i.
type spareLists[T any] [8][][]T

// withRoom returns the list with room for one more.
func (s *spareLists[T]) withRoom(list []T) []T {
	if len(list) < cap(list) {
		return list
	}
	var grown []T
	if size := bits.Len(uint(len(list))); size < len(s) && len(s[size]) > 0 {
		last := len(s[size]) - 1
		grown, s[size][last], s[size] = s[size][last], nil, s[size][:last]
	} else {
		grown = make([]T, 0, 1<<size)
	}
	grown = append(grown, list...)
	s.put(list)
	return grown
}

func (s *spareLists[T]) put(list []T) {
	if size := bits.TrailingZeros(uint(cap(list))); size < len(s) && len(s[size]) < maxSpares {
		clear(list)
		s[size] = append(s[size], list[:0])
	}
}
