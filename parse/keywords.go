package parse

import "encoding/binary"

// keyword is text that every line of some shape holds. It has at least five bytes.
type keyword struct {
	text string
	// confirm, if set, is a quick look at the surroundings of a keyword that applications also print.
	confirm func(before, after []byte) bool
}

func keywordsOf(texts ...string) []keyword { return confirmedKeywords(nil, texts...) }

func confirmedKeywords(confirm func(before, after []byte) bool, texts ...string) []keyword {
	keywords := make([]keyword, len(texts))
	for i, text := range texts {
		keywords[i] = keyword{text, confirm}
	}
	return keywords
}

const gramHashBits = 14

// keywordIndex finds all keywords in one pass over a line. It hashes four bytes
// at every second position: wherever a keyword stands, one of those probes falls
// on its last four bytes or on the four that end one byte earlier.
type keywordIndex struct {
	slots   [1 << gramHashBits]uint16 // into buckets, or 0
	buckets [][]indexedKeyword
}

type indexedKeyword struct {
	keyword
	offset int // of the probed bytes in the keyword
	format uint32
}

func gramHash(gram []byte) uint32 {
	return binary.LittleEndian.Uint32(gram) * 0x9e3779b1 >> (32 - gramHashBits)
}

func newKeywordIndex(formats []docFormat) *keywordIndex {
	index := &keywordIndex{buckets: make([][]indexedKeyword, 1)}
	for i, format := range formats {
		for _, word := range format.keywords {
			for offset := len(word.text) - 5; offset <= len(word.text)-4; offset++ {
				slot := &index.slots[gramHash([]byte(word.text[offset:]))]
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

// match returns a bit for each format that has a keyword in the line.
func (x *keywordIndex) match(line []byte) uint32 {
	var formats uint32
	for at := 0; at <= len(line)-4; at += 2 {
		if slot := x.slots[gramHash(line[at:at+4:at+4])]; slot != 0 {
			formats |= x.verify(slot, line, at)
		}
	}
	return formats
}

func (x *keywordIndex) verify(slot uint16, line []byte, at int) uint32 {
	var formats uint32
	for i := range x.buckets[slot] {
		word := &x.buckets[slot][i]
		start := at - word.offset
		end := start + len(word.text)
		if start >= 0 && end <= len(line) && line[start] == word.text[0] && string(line[start:end]) == word.text &&
			(word.confirm == nil || word.confirm(line[:start], line[end:])) {
			formats |= word.format
		}
	}
	return formats
}
