package scan

import (
	"bytes"
	"strconv"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/ncclscope/ncclscope/internal/memo"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// listingSyntax is "+ PCI[24.0] - GPU/0-84000 (0)", or "CPU/0-1 (1/2/-1)" at the top.
type listingSyntax struct {
	Link      string `parser:"('+' @Word"`
	Bandwidth string `parser:"'[' @Word ']' '-')?"`
	Node      string `parser:"@Node"`
	Detail    string `parser:"@Detail?"`
}

// orderSyntax is " 0 : NET/0 GPU/8 GPU/9 NET/0".
type orderSyntax struct {
	Channel string   `parser:"@Word ':'"`
	Nodes   []string `parser:"@Node+"`
}

var graphLexer = sync.OnceValue(func() participle.Option {
	return participle.Lexer(lexer.MustSimple([]lexer.SimpleRule{
		{Name: "Node", Pattern: `[A-Z]{3}/[[:xdigit:]]+(-[[:xdigit:]]+)*`},
		{Name: "Word", Pattern: `[\w.]+`},
		{Name: "Detail", Pattern: `\([^()]*\)`},
		{Name: "Mark", Pattern: `[-+:\[\]]`},
		{Name: "space", Pattern: `\s+`},
	}))
})

var (
	listingParser = sync.OnceValue(func() *participle.Parser[listingSyntax] {
		return participle.MustBuild[listingSyntax](graphLexer())
	})
	orderParser = sync.OnceValue(func() *participle.Parser[orderSyntax] {
		return participle.MustBuild[orderSyntax](graphLexer())
	})
)

// readGraphLine reads the lines of the GRAPH and TUNING subsystems that describe a machine,
// and returns nil for any other.
func readGraphLine(text []byte) any {
	if len(text) > maxMessageBytes {
		return nil
	}
	c := cursor{text: text}
	c.skipSpaces()
	line := c.rest()
	switch {
	case len(line) == 0:
		return nil
	case c.accept("=== System :"):
		return &ListingLine{First: true}
	case c.accept("=========="):
		return &ListingLine{Last: true}
	case c.accept("+ "):
		return readListingLine(line, len(text)-len(line))
	case c.accept("CPU/"):
		return readListingLine(line, -1)
	case c.accept("Pattern "):
		return readPattern(c)
	case isDigit(line[0]) && bytes.Contains(line, []byte(" GPU/")):
		return orderLines.Get(string(line), func() any { return readOrderLine(line) })
	case line[len(line)-1] == '|':
		return readTableLine(line)
	}
	return nil
}

// The lines already parsed. Those of like hosts differ only in the ranks that they name.
var (
	listingLines memo.Cache[*listingSyntax]
	orderLines   memo.Cache[any]
)

func readListingLine(text []byte, indent int) any {
	syntax := listingLines.Get(printable(text), func() *listingSyntax {
		syntax, err := listingParser().ParseString("", printable(text))
		if err != nil {
			return nil
		}
		return syntax
	})
	if syntax == nil {
		return nil
	}
	node := parsed.SystemNode{Link: syntax.Link, Detail: strings.Trim(syntax.Detail, "()")}
	// From 2.30.3 a DEV node has the GPU's place and links, and a PCI id where the GPU had its rank.
	// The GPU nodes hang from it by LOC links, and tell nothing more.
	if node.Kind, node.ID, _ = readNodeName(syntax.Node); node.Kind == "DEV" {
		node.Kind, node.Detail = "GPU", ""
	}
	c := cursor{text: []byte(syntax.Bandwidth)}
	node.Bandwidth = c.decimal()
	return &ListingLine{Indent: indent, Node: node}
}

// readNodeName reads "GPU/84000" or, with the system's id, "GPU/0-84000".
func readNodeName(name string) (kind string, id uint64, withSystem bool) {
	kind, digits, _ := strings.Cut(name, "/")
	if _, local, found := strings.Cut(digits, "-"); found {
		digits, withSystem = local, true
	}
	c := cursor{text: []byte(digits)}
	// Above its bus id, a GPU has its number among the ranks that share the device.
	const localBits, busBits = 56, 40
	if kind == "GPU" {
		return kind, c.hex() & (1<<busBits - 1), withSystem
	}
	return kind, c.hex() & (1<<localBits - 1), withSystem
}

func readOrderLine(text []byte) any {
	syntax, err := orderParser().ParseString("", printable(text))
	if err != nil {
		return nil
	}
	line := &OrderLine{NICIn: -1, NICOut: -1}
	if line.Channel, err = strconv.Atoi(syntax.Channel); err != nil || line.Channel >= parsed.MaxChannels {
		return nil
	}
	for _, name := range syntax.Nodes {
		kind, id, withSystem := readNodeName(name)
		if decimal, err := strconv.ParseUint(name[len("GPU/"):], 10, 31); err == nil {
			id = decimal
		}
		switch {
		case kind == "GPU":
			line.GPUs, line.ByBus = append(line.GPUs, id), withSystem
		case line.GPUs == nil:
			line.NICIn = int(uint16(id))
		default:
			line.NICOut = int(uint16(id))
		}
	}
	return line
}

// readPattern reads "4, crossNic 0, nChannels 8, bw 20.000000/20.000000, type NVL/PIX, sameChannels 1".
func readPattern(c cursor) any {
	search := &parse.SearchResult{ID: -1, Pattern: int(c.number())}
	c.expect(", crossNic ")
	search.CrossNIC = int(c.number())
	c.expect(", nChannels ")
	search.Channels = int(c.number())
	if !c.accept(", bw ") {
		c.expect(", speed ")
	}
	search.IntraBandwidth = c.decimal()
	c.expect("/")
	search.InterBandwidth = c.decimal()
	// 2.5 prints one number of a scale of its own, which says too little to keep.
	c.expect(", type ")
	intra, inter, _ := strings.Cut(strings.TrimSuffix(string(c.word()), ","), "/")
	var intraKnown, interKnown bool
	search.IntraType, intraKnown = parsed.PathTypeNamed(strings.Replace(intra, "XGMI", "NVL", 1))
	search.InterType, interKnown = parsed.PathTypeNamed(strings.Replace(inter, "XGMI", "NVL", 1))
	c.expect(" sameChannels ")
	search.SameChannels = int(c.number())
	if c.failed || !intraKnown || !interKnown || uint(search.Channels) > parsed.MaxChannels {
		return nil
	}
	return search
}

func readTableLine(text []byte) any {
	cells := strings.Split(strings.TrimSuffix(string(text), "|"), "|")
	label, cells := strings.TrimSpace(cells[0]), cells[1:]
	line := &TableLine{}
	protocols := parsed.Protocols()
	if label == "Algorithm" || label == "Latency/AlgBw" {
		for i, cell := range cells {
			// The old heading has a cell for each protocol: "Tree/ LL128".
			if name, _, perProtocol := strings.Cut(cell, "/"); !perProtocol || i%len(protocols) == 0 {
				if name = strings.TrimSpace(name); name == "CollNet" {
					name = string(parse.CollNetDirect)
				}
				algorithm, _ := parsed.AlgorithmNamed(name)
				line.Algorithms = append(line.Algorithms, algorithm)
			}
		}
		return line
	}
	collective, ok := parsed.CollectiveNamed(label)
	for i, cell := range cells {
		c := cursor{text: []byte(strings.TrimSpace(cell))}
		entry := parse.TuningEntry{Collective: collective, Protocol: protocols[i%len(protocols)], Micros: c.decimal()}
		c.expect("/")
		entry.Bandwidth = c.decimal()
		line.Cells, ok = append(line.Cells, entry), ok && c.atEnd()
	}
	if !ok {
		return nil
	}
	return line
}
