package message

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// maxTextBytes bounds the work on a line: a message says what it is long before that.
const maxTextBytes = 8 << 10

// IdentifyEvent looks up a line of a program around NCCL, without its launcher's prefix. It returns nil for any other.
func IdentifyEvent(text string) *Match { return lookup().match(&lookup().events, text) }

// Identify looks up a message of NCCL or a plugin: what follows "NCCL WARN " or "NCCL INFO ", or another program's line
// that may quote one. A WARN with no entry of its own gets that of its part. It returns nil for any other.
func Identify(text string) *Match {
	text = text[:min(len(text), maxTextBytes)]
	slot := &recent[maphash.String(recentSeed, text)%uint64(len(recent))]
	if known := slot.Load(); known != nil && known.text == text {
		return known.match
	}
	match := lookup().match(&lookup().library, text)
	if match == nil {
		if listing := Recognize([]byte(text)); listing != nil {
			match = listing.match
		}
	}
	slot.Store(&identified{strings.Clone(text), match})
	return match
}

// recent saves the work on texts that come again, as the processes of a job print much the same ones.
var (
	recent     [1 << 12]atomic.Pointer[identified]
	recentSeed = maphash.MakeSeed()
)

type identified struct {
	text  string
	match *Match
}

// Keyword is text that every line of some event holds.
type Keyword struct {
	Text    string
	Confirm func(before, after []byte) bool // or nil
}

// EventKeywords lets a scanner pass over the lines that can be no event.
func EventKeywords() []Keyword {
	var keywords []Keyword
	plain := map[string]bool{}
	for _, w := range lookup().events.wordings {
		if !plain[w.keyword] {
			keywords = append(keywords, Keyword{w.keyword, w.entry.Confirm})
			plain[w.keyword] = w.entry.Confirm == nil
		}
	}
	return keywords
}

// index is the table, made ready for looking lines up.
type index struct {
	library, events wordingSet
	details, unless map[*Entry][]*wording
}

// wordingSet finds the wordings whose keyword may stand in a text, by four of that keyword's bytes.
type wordingSet struct {
	wordings []*wording // the one to be preferred first
	occupied [1 << 16]bool
	bySlot   map[uint16][]slotted
}

// slotted is a wording's place in its set, and where the four bytes stand in its keyword.
type slotted struct{ wording, offset int }

var lookup = sync.OnceValue(func() *index {
	x := &index{details: map[*Entry][]*wording{}, unless: map[*Entry][]*wording{}}
	type piece struct {
		text    string
		inEvent bool
	}
	pieces := map[piece]*wording{} // entries share their details
	prepare := func(entry *Entry, texts []string) (prepared []*wording) {
		for _, text := range texts {
			key := piece{text, entry.Event != ""}
			if pieces[key] == nil {
				pieces[key] = newWording(entry, text)
			}
			prepared = append(prepared, pieces[key])
		}
		return prepared
	}
	for _, entry := range table {
		set := &x.library
		if entry.Event != "" {
			set = &x.events
		}
		for _, text := range entry.Wordings {
			set.wordings = append(set.wordings, newWording(entry, text))
		}
		for _, dated := range entry.Dated {
			w := newWording(entry, dated.Wording)
			w.since, w.until = dated.Since, dated.Until
			set.wordings = append(set.wordings, w)
		}
		x.details[entry], x.unless[entry] = prepare(entry, entry.Details), prepare(entry, entry.Unless)
	}
	x.library.arrange()
	x.events.arrange()
	return x
})

func (s *wordingSet) arrange() {
	slices.SortStableFunc(s.wordings, func(a, b *wording) int {
		return cmp.Or(cmp.Compare(b.entry.Precedence, a.entry.Precedence), b.fixed-a.fixed,
			cmp.Compare(a.entry.ID, b.entry.ID))
	})
	s.bySlot = map[uint16][]slotted{}
	for i, w := range s.wordings {
		if len(w.keyword) < shortestKeyword {
			panic("message " + w.entry.ID + ": a wording has too little fixed text")
		}
		// The emptiest slot keeps the wordings that share common words apart.
		slot, offset := slotOf(w.keyword), 0
		for at := 1; at+4 <= len(w.keyword) && s.occupied[slot]; at++ {
			if other := slotOf(w.keyword[at:]); len(s.bySlot[other]) < len(s.bySlot[slot]) {
				slot, offset = other, at
			}
		}
		s.occupied[slot], s.bySlot[slot] = true, append(s.bySlot[slot], slotted{i, offset})
	}
}

// slotOf hashes the first four bytes of a text, whatever their case.
func slotOf(text string) uint16 {
	return uint16((binary.LittleEndian.Uint32([]byte(text[:4])) | lowerCase*0x01010101) * 0x9e3779b1 >> 16)
}

// candidates appends the wordings whose keyword stands in a text, in order. Only that of an event must have its case.
func (s *wordingSet) candidates(found []int, text string) []int {
	for at := 0; at+4 <= len(text); at++ {
		slot := slotOf(text[at:])
		if !s.occupied[slot] {
			continue
		}
		for _, c := range s.bySlot[slot] {
			w, start := s.wordings[c.wording], at-c.offset
			if start < 0 || start+len(w.keyword) > len(text) {
				continue
			}
			word := text[start : start+len(w.keyword)]
			if word == w.keyword || w.entry.Event == "" && strings.EqualFold(word, w.keyword) {
				found = append(found, c.wording)
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (x *index) match(set *wordingSet, text string) *Match {
	text = text[:min(len(text), maxTextBytes)]
	for _, i := range set.candidates(make([]int, 0, 8), text) {
		w := set.wordings[i]
		if spans, found := w.find(text); found && !x.rulesOut(w.entry, text) {
			return newMatch(w, text, append(spans, x.detailsIn(w.entry, text)...))
		}
	}
	return nil
}

func (x *index) rulesOut(entry *Entry, text string) bool {
	return slices.ContainsFunc(x.unless[entry], func(w *wording) bool {
		_, found := w.find(text)
		return found
	})
}

func (x *index) detailsIn(entry *Entry, text string) []Span {
	var all []Span
	for _, detail := range x.details[entry] {
		spans, _ := detail.find(text)
		all = append(all, spans...)
	}
	return all
}

func newMatch(w *wording, text string, spans []Span) *Match {
	var values []Value
	for _, span := range spans {
		if span.Field != nil {
			// A copy, so that a record does not hold on to the whole line.
			values = append(values, Value{span.Field, strings.Clone(text[span.Start:span.End])})
		}
	}
	if values == nil {
		return &w.bare
	}
	return &Match{w, values}
}
