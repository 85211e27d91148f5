package listing

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Ports is ibstat, ibstatus and ibv_devinfo.
var Ports = format.LineFormat{Keywords: portKeywords(), Read: readPort}

func portKeywords() []format.Keyword {
	keywords := format.Keywords("Infiniband device", "hca_id:", "CA ‘", "State: Active",
		"State: Down", "State: Init", "ibstat")
	// Applications print rates and states on line after line, so a keyword alone would make reading them slow.
	isIbstat := func(before, after []byte) bool {
		const longest = len("40 (FDR10) ")
		return len(after) <= longest && len(bytes.Trim(before[max(0, len(before)-2):], " \t:")) == 0
	}
	isIbstatus := func(_, after []byte) bool {
		return bytes.Contains(after, []byte("Gb/sec (")) || bytes.HasSuffix(after, []byte(": ACTIVE")) ||
			bytes.HasSuffix(after, []byte(": DOWN"))
	}
	keywords = append(keywords, format.ConfirmedKeywords(isIbstat, "Rate: ")...)
	keywords = append(keywords, format.ConfirmedKeywords(isIbstatus, "rate:", "state:")...)
	for _, initial := range format.LowerLetters { // "CA '" alone is too short for a keyword
		keywords = append(keywords, format.Keyword{Text: "CA '" + string(initial)})
	}
	return keywords
}

var (
	portDevice = regexp.MustCompile(`\bCA '([^']+)'\s*$|Infiniband device '([^']+)' port (\d+) status|hca_id:\s+(\S+)`)
	portNumber = regexp.MustCompile(`\bPort (\d+):\s*$|(?:^|\s)port:\s+(\d+)\s*$`)
	// No word may stand before the name, as in "Physical state" or "learning rate".
	portField = regexp.MustCompile(`(?:^|[^a-z_ ]|[^a-z] )\s*([Ss]tate|[Rr]ate|Link layer|link_layer|Firmware version|fw_ver|active_width|active_speed):\s+(?:\d: )?(\S+)`)
)

// portStates holds the states by the names of ibstat, ibstatus and ibv_devinfo, in lower case.
var portStates = map[string]string{
	"active": "Active", "active_defer": "Active", "down": "Down", "init": "Init",
	"initializing": "Init", "armed": "Armed",
}

// portBlock is the adapter that ibstat, ibstatus or ibv_devinfo is describing.
type portBlock struct {
	port            parsed.Port
	lanes, laneGbps float64 // ibv_devinfo -v
	// nameless is true where grep has left only the ports' fields. They are then numbered as they come.
	nameless bool
}

func readPort(in *format.Input, l *format.Line) bool {
	const patience = 320 // ibv_devinfo -v lists up to 256 GIDs before a port's width
	if portDevice.MatchString(l.Body) {
		return in.Start(l, &portBlock{}, patience)
	}
	if strings.Contains(l.Body, "ibstat") {
		*format.State[ibstatNamed](in) = true
	}
	if !isLoneField(in, l) {
		return false
	}
	const linesBetween = 8
	in.FoundOnMachine(parse.KindPorts, l)
	return in.Start(l, &portBlock{nameless: true, port: parsed.Port{Number: 1, Line: l.Line}}, linesBetween)
}

var (
	// ibstatus words its fields as nothing else does. Those of ibstat could be any program's.
	ibstatusField = regexp.MustCompile(`^\s*(?:rate:\s+[\d.]+ Gb/sec \(\d+X|state:\s+\d: (?:ACTIVE|DOWN|INIT))`)
	ibstatField   = regexp.MustCompile(`^(\t\t| {4,}|\s*)(?:Rate: (?:2\.5|10|20|25|40|50|56|[1248]00)(?: \(FDR10\))?|State: (?:Active|Down|Initializing))\s*$`)
)

// ibstatNamed is true once a file has named the program, as in a pasted command.
type ibstatNamed bool

// isLoneField reports whether a line is a port's state or rate that grep has taken from its adapter.
func isLoneField(in *format.Input, l *format.Line) bool {
	match := ibstatField.FindStringSubmatch(l.Body)
	if match == nil {
		return ibstatusField.MatchString(l.Body)
	}
	const indent = 4
	isIndentedRate := (strings.HasPrefix(match[1], "\t\t") || len(match[1]) >= indent) &&
		strings.Contains(l.Body, "Rate")
	return isIndentedRate || match[1] == "\t\t" || bool(*format.State[ibstatNamed](in)) ||
		strings.Contains(path.Base(in.Path), "ibstat")
}

func (b *portBlock) Take(in *format.Input, l *format.Line) bool {
	if match := portDevice.FindStringSubmatch(l.Body); match != nil {
		b.Finish(in)
		*b = portBlock{port: parsed.Port{Device: cmp.Or(match[1], match[2], match[4]), Number: max(format.WholeNumber(match[3]), 1), Line: l.Line}}
		in.FoundOnMachine(parse.KindPorts, l)
		return true
	}
	if match := portNumber.FindStringSubmatch(l.Body); match != nil {
		b.Finish(in)
		*b = portBlock{port: parsed.Port{Device: b.port.Device, Firmware: b.port.Firmware, Number: format.WholeNumber(match[1] + match[2]), Line: b.port.Line}}
		return true
	}
	match := portField.FindStringSubmatch(l.Body)
	if match == nil {
		return false
	}
	field := strings.ToLower(match[1])
	if b.nameless && (field == "state" || field == "rate") {
		if !ibstatField.MatchString(l.Body) && !ibstatusField.MatchString(l.Body) {
			return false
		}
		// The state comes first, so that it starts the next port, as does a second rate.
		if b.port.Gbps > 0 || field == "state" && b.port.State != "" {
			b.Finish(in)
			b.port = parsed.Port{Number: b.port.Number + 1, Line: l.Line}
		}
	}
	return b.set(field, match[2])
}

// set takes the first value of each field, so that later text cannot change a port.
func (b *portBlock) set(field, value string) bool {
	port := &b.port
	switch field {
	case "state":
		port.State = cmp.Or(port.State, portStates[strings.TrimPrefix(strings.ToLower(value), "port_")])
	case "rate":
		gbps, _ := format.Figure(value)
		port.Gbps = cmp.Or(port.Gbps, gbps)
	case "link layer", "link_layer":
		port.LinkLayer = cmp.Or(port.LinkLayer,
			map[string]string{"InfiniBand": "IB", "IB": "IB", "Ethernet": "RoCE"}[value])
	case "firmware version", "fw_ver":
		port.Firmware = cmp.Or(port.Firmware, value)
	case "active_width":
		b.lanes, _ = format.Figure(strings.TrimSuffix(value, "X"))
	case "active_speed":
		b.laneGbps, _ = format.Figure(value)
	default:
		return false
	}
	return true
}

func (b *portBlock) Finish(in *format.Input) {
	port := b.port
	port.Gbps = cmp.Or(port.Gbps, b.lanes*b.laneGbps)
	if (port.State != "" || port.Gbps > 0) && in.Afford(port.Line) {
		in.Docs.Ports = append(in.Docs.Ports, port)
	}
}
