package format

import (
	"encoding/binary"
	"math"
	"strings"
)

// Keyword is text that every line of some shape holds. It has at least five bytes.
type Keyword struct {
	Text string
	// confirm, if set, is a quick look at the surroundings of a keyword that applications also print.
	Confirm func(before, after []byte) bool
}

// Keywords returns keywords that need no confirming.
func Keywords(texts ...string) []Keyword { return ConfirmedKeywords(nil, texts...) }

// ConfirmedKeywords returns keywords that count only where confirm agrees.
func ConfirmedKeywords(confirm func(before, after []byte) bool, texts ...string) []Keyword {
	keywords := make([]Keyword, len(texts))
	for i, text := range texts {
		keywords[i] = Keyword{text, confirm}
	}
	return keywords
}

const gramHashBits = 16

// KeywordIndex finds all keywords in one pass over a line. It hashes four bytes
// at every second position: wherever a keyword stands, one of those probes falls
// on the first or the last four of any five of its bytes.
type KeywordIndex struct {
	slots   [1 << gramHashBits]uint16 // into buckets, or 0
	buckets [][]indexedKeyword
}

type indexedKeyword struct {
	Keyword
	offset int // of the probed bytes in the keyword
	format uint32
}

func gramHash(gram []byte) uint16 {
	return uint16(binary.LittleEndian.Uint32(gram) * 0x9e3779b1 >> (32 - gramHashBits))
}

// rarestFive returns where the five bytes of a keyword start that other text is least likely to hold: those with the
// fewest common letters.
func rarestFive(word string) int {
	best, least := 0, math.MaxInt
	for start := range len(word) - 4 {
		common := 0
		for _, c := range []byte(word[start : start+5]) {
			common += 1 + strings.IndexByte("LCNyfpmudhlcrsnoiate", c)
		}
		if common <= least {
			best, least = start, common
		}
	}
	return best
}

// NewKeywordIndex indexes the keywords of up to 32 formats.
func NewKeywordIndex(formats []LineFormat) *KeywordIndex {
	if len(formats) > 32 {
		panic("format: a line's formats no longer fit in the bits that Match returns")
	}
	index := &KeywordIndex{buckets: make([][]indexedKeyword, 1)}
	for i, format := range formats {
		for _, word := range format.Keywords {
			first := rarestFive(word.Text)
			for offset := first; offset <= first+1; offset++ {
				slot := &index.slots[gramHash([]byte(word.Text[offset:]))]
				if *slot == 0 {
					*slot = uint16(len(index.buckets))
					index.buckets = append(index.buckets, nil)
				}
				index.buckets[*slot] = append(index.buckets[*slot], indexedKeyword{word, offset, 1 << i})
			}
		}
	}
	return index
}

// Match returns a bit for each format that has a keyword in the line.
func (x *KeywordIndex) Match(line []byte) uint32 {
	var formats uint32
	rest := line
	for ; len(rest) >= 10; rest = rest[8:] {
		// Hardly any probe finds a slot, so four share a branch.
		if x.slots[gramHash(rest[0:4])]|x.slots[gramHash(rest[2:6])]|x.slots[gramHash(rest[4:8])]|x.slots[gramHash(rest[6:10])] != 0 {
			formats |= x.probe(line, len(line)-len(rest))
		}
	}
	return formats | x.probe(line, len(line)-len(rest))
}

// probe makes four probes, or as many as fit.
func (x *KeywordIndex) probe(line []byte, from int) (formats uint32) {
	for at := from; at <= min(from+6, len(line)-4); at += 2 {
		if slot := x.slots[gramHash(line[at:at+4])]; slot != 0 {
			formats |= x.verify(slot, line, at)
		}
	}
	return formats
}

func (x *KeywordIndex) verify(slot uint16, line []byte, at int) uint32 {
	var formats uint32
	for i := range x.buckets[slot] {
		word := &x.buckets[slot][i]
		start := at - word.offset
		end := start + len(word.Text)
		if start >= 0 && end <= len(line) && line[start] == word.Text[0] && string(line[start:end]) == word.Text &&
			(word.Confirm == nil || word.Confirm(line[:start], line[end:])) {
			formats |= word.format
		}
	}
	return formats
}
