package listing

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/parse"
)

// Ports is ibstat, ibstatus and ibv_devinfo.
var Ports = format.LineFormat{Keywords: portKeywords(), Read: readPort}

func portKeywords() []format.Keyword {
	keywords := format.Keywords("Infiniband device", "hca_id:", "CA ‘")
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
	"active": "Active", "active_defer": "Active", "down": "Down", "init": "Init", "initializing": "Init", "armed": "Armed",
}

// portBlock is the adapter that ibstat, ibstatus or ibv_devinfo is describing.
type portBlock struct {
	port            parse.Port
	lanes, laneGbps float64 // ibv_devinfo -v
}

func readPort(in *format.Input, l *format.Line) bool {
	const patience = 320 // ibv_devinfo -v lists up to 256 GIDs before a port's width
	return portDevice.MatchString(l.Body) && in.Start(l, &portBlock{}, patience)
}

func (b *portBlock) Take(in *format.Input, l *format.Line) bool {
	if match := portDevice.FindStringSubmatch(l.Body); match != nil {
		b.Finish(in)
		*b = portBlock{port: parse.Port{Device: cmp.Or(match[1], match[2], match[4]), Number: max(format.WholeNumber(match[3]), 1), Line: l.Line}}
		in.FoundOnMachine(parse.KindPorts, l)
		return true
	}
	if match := portNumber.FindStringSubmatch(l.Body); match != nil {
		b.Finish(in)
		*b = portBlock{port: parse.Port{Device: b.port.Device, Firmware: b.port.Firmware, Number: format.WholeNumber(match[1] + match[2]), Line: b.port.Line}}
		return true
	}
	match := portField.FindStringSubmatch(l.Body)
	return match != nil && b.set(strings.ToLower(match[1]), match[2])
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
		port.LinkLayer = cmp.Or(port.LinkLayer, map[string]string{"InfiniBand": "IB", "IB": "IB", "Ethernet": "RoCE"}[value])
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
