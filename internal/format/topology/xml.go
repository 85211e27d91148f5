// Package topology reads descriptions of one machine's wiring.
package topology

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/antchfx/xmlquery"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// XML is NCCL's topology file and its graph dump.
var XML = format.LineFormat{Keywords: format.Keywords("<system ", "<graphs "), Read: readXML}

// A dump of a 72-GPU NVLink domain has about 2,000 elements, 8 deep.
const (
	maxXMLBytes    = 8 << 20
	maxXMLElements = 1 << 16
	maxXMLDepth    = 64
)

// NCCL requires the version, and prompts in the logs of language models have a bare <system>.
var xmlRoot = regexp.MustCompile(`<(system|graphs)\s+version\s*=`)

// xmlBlock gathers a topology or graph file, which may stand in the middle of other text.
type xmlBlock struct {
	root    string
	text    strings.Builder
	lines   []parse.Line // one for each line of text
	inTag   bool
	closed  bool
	refused bool
}

func readXML(in *format.Input, l *format.Line) bool {
	match := xmlRoot.FindStringSubmatchIndex(l.Body)
	if match == nil {
		return false
	}
	first := *l
	first.Body = l.Body[match[0]:]
	const patience = 16
	return in.Start(&first, &xmlBlock{root: l.Body[match[2]:match[3]]}, patience)
}

func (b *xmlBlock) Take(in *format.Input, l *format.Line) bool {
	text := strings.TrimSpace(l.Body)
	if b.closed || len(b.lines) > 0 && xmlRoot.MatchString(text) {
		return false
	}
	if text == "..." || text == "…" {
		b.refuse(in, l.Line, errors.New("it has been shortened; give the whole file"))
		return true
	}
	if !b.inTag && !strings.ContainsAny(text, "<>") {
		return false
	}
	end := "</" + b.root + ">"
	if before, _, found := strings.Cut(text, end); found {
		text, b.closed = before+end, true
	}
	b.inTag = strings.LastIndexByte(text, '<') > strings.LastIndexByte(text, '>') ||
		b.inTag && !strings.Contains(text, ">")
	if b.text.Len()+len(text) > maxXMLBytes || len(b.lines) > 2*maxXMLElements {
		b.refuse(in, b.firstLine(l),
			fmt.Errorf("it exceeds the limit of %d MiB or %d elements", maxXMLBytes>>20, maxXMLElements))
	}
	if !b.refused && in.Spend(2*len(text), l.Line) {
		b.text.WriteString(text + "\n")
		b.lines = append(b.lines, l.Line)
		in.NoteMachine(l.From.Host, l.Line)
	}
	return true
}

func (b *xmlBlock) firstLine(l *format.Line) parse.Line {
	if len(b.lines) > 0 {
		return b.lines[0]
	}
	return l.Line
}

func (b *xmlBlock) refuse(in *format.Input, line parse.Line, cause error) {
	if !b.refused {
		in.Loss(line, "the <%s> XML was passed over: %v", b.root, cause)
	}
	b.refused = true
}

func (b *xmlBlock) Finish(in *format.Input) {
	if b.refused || in.IsFull() {
		return
	}
	root, err := b.parse(in)
	switch {
	case err != nil:
	case b.root == "graphs":
		err = addGraphs(in, root)
	default:
		err = addDump(in, root)
	}
	if err != nil {
		b.refuse(in, b.lines[0], err)
	}
}

func (b *xmlBlock) parse(in *format.Input) (*parsed.Element, error) {
	if !b.closed {
		return nil, fmt.Errorf("it ends before </%s>", b.root)
	}
	starts, err := b.startLines(in)
	if err != nil {
		return nil, err
	}
	document, err := xmlquery.ParseWithOptions(strings.NewReader(b.text.String()),
		xmlquery.ParserOptions{Decoder: &xmlquery.DecoderOptions{}})
	if err != nil {
		return nil, err
	}
	root := document.SelectElement(b.root)
	if root == nil {
		return nil, errors.New("it has no root element")
	}
	return elementOf(root, &starts), nil
}

// startLines returns the line of each element in document order. It checks the limits before a tree is built.
func (b *xmlBlock) startLines(in *format.Input) ([]parse.Line, error) {
	decoder := xml.NewDecoder(strings.NewReader(b.text.String()))
	decoder.Strict = false // NCCL does not escape what it writes
	var starts []parse.Line
	var open []string
	for {
		at, _ := decoder.InputPos()
		line := b.lines[min(at, len(b.lines))-1]
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) {
			return starts, nil
		} else if err != nil {
			return nil, fmt.Errorf("line %d is not well-formed", line.Number)
		}
		switch tag := token.(type) {
		case xml.StartElement:
			starts, open = append(starts, line), append(open, tag.Name.Local)
		case xml.EndElement:
			if len(open) == 0 || open[len(open)-1] != tag.Name.Local {
				return nil, fmt.Errorf("line %d closes an element that is not open, so lines are missing", line.Number)
			}
			open = open[:len(open)-1]
			if !in.Afford(line) {
				return nil, errors.New("the file holds too much")
			}
		}
		if len(open) > maxXMLDepth {
			return nil, fmt.Errorf("it exceeds the limit of %d levels", maxXMLDepth)
		} else if len(starts) > maxXMLElements {
			return nil, fmt.Errorf("it exceeds the limit of %d elements", maxXMLElements)
		}
	}
}

// elementOf converts a node, taking each element's line from the front of starts.
func elementOf(node *xmlquery.Node, starts *[]parse.Line) *parsed.Element {
	element := &parsed.Element{Name: node.Data, Attributes: make(map[string]string, len(node.Attr))}
	if len(*starts) > 0 {
		element.Line, *starts = (*starts)[0], (*starts)[1:]
	}
	for _, attribute := range node.Attr {
		element.Attributes[attribute.Name.Local] = attribute.Value
	}
	for child := node.FirstChild; child != nil; child = child.NextSibling {
		if child.Type == xmlquery.ElementNode {
			element.Children = append(element.Children, elementOf(child, starts))
		}
	}
	return element
}

func childrenNamed(e *parsed.Element, name string) []*parsed.Element {
	return slices.DeleteFunc(slices.Clone(e.Children), func(child *parsed.Element) bool { return child.Name != name })
}

func addDump(in *format.Input, root *parsed.Element) error {
	cpus := childrenNamed(root, "cpu")
	if len(cpus) == 0 {
		return errors.New("it has no <cpu> under <system>, so it is not an NCCL topology")
	}
	in.Found(parse.KindTopology)
	in.Docs.Dumps = append(in.Docs.Dumps, &parsed.Dump{CPUs: cpus, Line: root.Line})
	return nil
}

func addGraphs(in *format.Input, root *parsed.Element) error {
	graphs := childrenNamed(root, "graph")
	if len(graphs) == 0 {
		return errors.New("it has no <graph>")
	}
	// A channel names GPUs by device. An NVLS channel names only its head, so positions are counted over all graphs.
	var devices []int64
	for _, graph := range graphs {
		for _, channel := range graph.Children {
			for _, gpu := range childrenNamed(channel, "gpu") {
				devices = append(devices, graphDevice(gpu))
			}
		}
	}
	slices.Sort(devices)
	devices = slices.Compact(devices)
	for _, graph := range graphs {
		in.Docs.Searches = append(in.Docs.Searches, graphResult(graph, devices))
	}
	in.Found(parse.KindGraph)
	return nil
}

// graphDevice reads a dev attribute: decimal, or from 2.21 hexadecimal with the host's number in the top byte.
func graphDevice(element *parsed.Element) int64 {
	device, err := strconv.ParseInt(element.Attributes["dev"], 0, 64)
	if err != nil {
		return -1
	}
	return device
}

func graphResult(graph *parsed.Element, devices []int64) parse.SearchResult {
	number := func(name string) int { return format.WholeNumber(graph.Attributes[name]) }
	bandwidth := func(name string) float64 {
		value, _ := format.Figure(graph.Attributes[name])
		return value
	}
	pathType := func(name string) parse.PathType {
		found, _ := parsed.PathTypeNamed(strings.Replace(graph.Attributes[name], "XGMI", "NVL", 1))
		return found
	}
	channels := childrenNamed(graph, "channel")
	result := parse.SearchResult{ID: number("id"), Pattern: number("pattern"), CrossNIC: number("crossnic"), SameChannels: number("samechannels"),
		Channels: len(channels), IntraBandwidth: bandwidth("speedintra"), InterBandwidth: bandwidth("speedinter"),
		IntraType: pathType("typeintra"), InterType: pathType("typeinter"), Line: graph.Line}
	for _, channel := range channels {
		order := parse.ChannelOrder{NICIn: -1, NICOut: -1}
		for _, gpu := range childrenNamed(channel, "gpu") {
			position, _ := slices.BinarySearch(devices, graphDevice(gpu))
			order.GPUs = append(order.GPUs, position)
		}
		if nets := childrenNamed(channel, "net"); len(nets) > 0 {
			order.NICIn, order.NICOut = int(int32(graphDevice(nets[0]))), int(int32(graphDevice(nets[len(nets)-1])))
		}
		result.Orders = append(result.Orders, order)
	}
	return result
}
