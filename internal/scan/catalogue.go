package scan

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
)

// The catalogue holds the opening of each message that NCCL, RCCL and their plugins can print, one a
// line. In an opening, %d stands for a number in any base, %s for any text, and a leading %s for one word.
var (
	//go:embed messages.txt
	extractedOpenings string
	//go:embed messages_assembled.txt
	assembledOpenings string
)

// chatterOpenings are the starts of the catalogue's entries whose Class is Chatter.
var chatterOpenings = []string{
	"Channel %d", "Ring %d", "Tree %d", "Trees", "CollNet %d", "NVLS Head", "NVLS Trees", "NVLS comm", "comm %d rank", "%s comm %d", "[Rank %d]",
	"%s: opCount", "%s: %d Bytes", "%d Bytes", "%s:%d Cuda", "%s:%d memory stack", "Init timings", "Bootstrap timings", "threadThresholds",
	"Connected all trees", "Connected NVLS", "Connected binomial", "Connected to proxy", "Connection to proxy", "New proxy", "Received and initiated", "Memory used",
	"proxyProgressAsync", "ncclPollProxyResponse", "resp.opId", "Queuing opId", "sendConnect", "recvConnect", "recvProxyProgress", "Mem Realloc",
	"Allocated shareable", "Imported shareable", "Allocated %d bytes", "MMAP ", "CUMEM allocated", "CUMEM imported", "UDS: Creating", "Created %d queue",
	"[Proxy Progress] Device", "[Proxy Service] Device", "[Proxy Service UDS] Device", "[Proxy Service UDS] exit", "[node_id =",
	"NET/IB: IbDev", "NET/IB: NCCL Dev", "NET/IB: Dev %d Port", "NET/OFI Libfabric provider associates", "NET/OFI NIC group", "NET/OFI GUID",
	"GPU/%s", "NET/%d", "--%s->", "Paths from", "Protocol ", "Max NThreads", "AllToAllPivot |", "ncclTopoPopulateNics", "Retrieving state",
	"RAS handling", "RAS finished", "RAS link", "RAS peer", "RAS new incoming", "RAS thread", "RAS %s connection with",
	"P2P Chunksize", "CC %s", "Check P2P Type",
}

// processOpenings are the starts of the entries whose Class is ProcessRemark.
var processOpenings = []string{"Setting affinity", "%s: Affinity for GPU", "Affinity for GPU", "cuMem host allocations", "Rank %d has", "Launch mode"}

// opening is an entry of the catalogue.
type opening struct {
	literal string        // up to the first placeholder
	pattern []placeholder // from there on
	length  int           // of the pattern's text
	shorter int           // the nearest entry before this one whose literal is a prefix of this one's, or -1
	class   Class
}

// placeholder is a %d or a %s, with the text after it.
type placeholder struct {
	anyText bool
	literal string
}

// openingList finds a message's opening by binary search.
type openingList struct {
	entries []opening // sorted by literal
	heads   []uint64  // of their literals, apart so that a search stays in the core's cache
}

type openingIndex struct {
	fixed     openingList
	afterWord openingList // those that start with a word of any spelling
}

var knownMessages = sync.OnceValue(func() *openingIndex {
	var index openingIndex
	for entry := range strings.Lines(extractedOpenings + assembledOpenings) {
		if entry = strings.TrimSpace(entry); entry == "" || strings.HasPrefix(entry, "# ") {
			continue
		}
		o := opening{class: classOfOpening(entry)}
		list := &index.fixed
		if rest, ok := strings.CutPrefix(entry, "%s"); ok {
			list, entry = &index.afterWord, rest
		}
		split := indexPlaceholder(entry)
		o.literal, o.pattern, o.length = entry[:split], readPlaceholders(entry[split:]), len(entry)-split
		list.entries = append(list.entries, o)
	}
	index.fixed.chain()
	index.afterWord.chain()
	return &index
})

func classOfOpening(entry string) Class {
	starts := func(start string) bool { return start[0] == entry[0] && strings.HasPrefix(entry, start) }
	switch {
	case slices.ContainsFunc(chatterOpenings, starts):
		return Chatter
	case slices.ContainsFunc(processOpenings, starts):
		return ProcessRemark
	}
	return HostRemark
}

// chain sorts the entries so that following shorter from any one tries the most specific first.
func (l *openingList) chain() {
	entries := l.entries
	slices.SortStableFunc(entries, func(a, b opening) int {
		if order := strings.Compare(a.literal, b.literal); order != 0 {
			return order
		}
		return a.length - b.length
	})
	for i := range entries {
		shorter := i - 1
		for shorter >= 0 && !strings.HasPrefix(entries[i].literal, entries[shorter].literal) {
			shorter = entries[shorter].shorter
		}
		entries[i].shorter, l.heads = shorter, append(l.heads, headOf([]byte(entries[i].literal)))
	}
}

func readPlaceholders(pattern string) (all []placeholder) {
	for pattern != "" {
		end := len("%d") + indexPlaceholder(pattern[len("%d"):])
		all, pattern = append(all, placeholder{pattern[1] == 's', pattern[len("%d"):end]}), pattern[end:]
	}
	return all
}

func indexPlaceholder(pattern string) int {
	for i := 0; i+1 < len(pattern); i++ {
		if pattern[i] == '%' && (pattern[i+1] == 'd' || pattern[i+1] == 's') {
			return i
		}
	}
	return len(pattern)
}

// classify looks a message up in the catalogue.
func classify(text []byte) classified {
	index := knownMessages()
	text = bytes.TrimLeft(text[:min(len(text), maxMessageBytes)], " ")
	// gIB is closed, and prints the messages of the verbs transport under its own name.
	if rest, ok := bytes.CutPrefix(text, []byte("NET/gIB")); ok {
		text = append(append(make([]byte, 0, 256), "NET/IB"...), rest...)
	}
	if i := index.fixed.find(text); i >= 0 {
		return classified{class: index.fixed.entries[i].class, shape: uint32(i)}
	}
	for end, c := range text {
		if end > 0 && (c == ' ' || c == ':' || c == '/') {
			if i := index.afterWord.find(text[end:]); i >= 0 {
				return classified{class: index.afterWord.entries[i].class, shape: uint32(len(index.fixed.entries) + i)}
			}
		}
		if c == ' ' {
			break
		}
	}
	return classified{class: Unknown, shape: shapeOfUnknown(text)}
}

// headOf returns the first 8 bytes of a text as a number that sorts as they do.
func headOf(text []byte) uint64 {
	if len(text) >= 8 {
		return binary.BigEndian.Uint64(text)
	}
	var head [8]byte
	copy(head[:], text)
	return binary.BigEndian.Uint64(head[:])
}

func (l *openingList) find(text []byte) int {
	entries := l.entries
	low, high, head := 0, len(entries), headOf(text)
	for low < high {
		if middle := (low + high) / 2; l.heads[middle] < head || l.heads[middle] == head && entries[middle].literal <= string(text) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	for i := low - 1; i >= 0; i = entries[i].shorter {
		if c := (cursor{text: text}); c.accept(entries[i].literal) && c.matches(entries[i].pattern) {
			return i
		}
	}
	return -1
}

// matches reports whether the text starts as the pattern says.
func (c *cursor) matches(pattern []placeholder) bool {
	for _, p := range pattern {
		if p.anyText && !c.textThen(p.literal) || !p.anyText && !c.numberThen(p.literal) {
			return false
		}
	}
	return true
}

// textThen passes over any text and the literal. After "NET/" or "[" that is a name, and not looked for far: dozens of entries start so.
func (c *cursor) textThen(literal string) bool {
	const maxName = 48
	near := *c
	if c.at > 0 && (c.text[c.at-1] == '[' || string(c.text[:c.at]) == "NET/") {
		near.text = c.text[:min(len(c.text), c.at+maxName+len(literal))]
	}
	found := near.seek(literal)
	c.at = near.at
	return found
}

// numberThen passes over a number and the literal, whose first letters may look like hexadecimal digits.
func (c *cursor) numberThen(literal string) bool {
	c.skipSpaces()
	if c.accept("(nil)") {
		return c.accept(literal)
	}
	c.accept("-")
	start, end := c.at, c.at
	for end < len(c.text) && (hexValues[c.text[end]] != notHex || end > start && (c.text[end] == '.' || c.text[end] == 'x')) {
		end++
	}
	for c.at = start + 1; c.at <= end; c.at++ {
		if (literal == "" || c.at < len(c.text) && c.text[c.at] == literal[0]) && c.accept(literal) {
			return true
		}
	}
	return false
}

// shapeOfUnknown hashes the first words of a message that hold no digit, with FNV-1a.
func shapeOfUnknown(text []byte) uint32 {
	const wordsHashed, aboveCatalogue = 5, 1 << 31
	hash, hashed := uint32(2166136261), 0
	for word := range bytes.FieldsSeq(text) {
		if bytes.ContainsAny(word, "0123456789") {
			continue
		}
		for _, c := range word {
			hash = (hash ^ uint32(c)) * 16777619
		}
		if hashed++; hashed == wordsHashed {
			break
		}
	}
	return hash | aboveCatalogue
}
