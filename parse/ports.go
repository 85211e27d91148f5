package parse

import (
	"cmp"
	"regexp"
	"strings"
)

func portKeywords() []keyword {
	keywords := keywordsOf("Infiniband device", "hca_id:", "CA ‘")
	for _, initial := range lowerLetters { // "CA '" alone is too short for a keyword
		keywords = append(keywords, keyword{text: "CA '" + string(initial)})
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
	port            Port
	lanes, laneGbps float64 // ibv_devinfo -v
}

func (d *documentReader) readPort(l *docLine) bool {
	const patience = 320 // ibv_devinfo -v lists up to 256 GIDs before a port's width
	return portDevice.MatchString(l.body) && d.start(l, &portBlock{}, patience)
}

func (b *portBlock) take(d *documentReader, l *docLine) bool {
	if match := portDevice.FindStringSubmatch(l.body); match != nil {
		b.finish(d)
		*b = portBlock{port: Port{Device: cmp.Or(match[1], match[2], match[4]), Number: max(wholeNumber(match[3]), 1), Line: l.Line}}
		d.foundOnMachine(KindPorts, l)
		return true
	}
	if match := portNumber.FindStringSubmatch(l.body); match != nil {
		b.finish(d)
		*b = portBlock{port: Port{Device: b.port.Device, Firmware: b.port.Firmware, Number: wholeNumber(match[1] + match[2]), Line: b.port.Line}}
		return true
	}
	match := portField.FindStringSubmatch(l.body)
	return match != nil && b.set(strings.ToLower(match[1]), match[2])
}

// set takes the first value of each field, so that later text cannot change a port.
func (b *portBlock) set(field, value string) bool {
	port := &b.port
	switch field {
	case "state":
		port.State = cmp.Or(port.State, portStates[strings.TrimPrefix(strings.ToLower(value), "port_")])
	case "rate":
		gbps, _ := figure(value)
		port.Gbps = cmp.Or(port.Gbps, gbps)
	case "link layer", "link_layer":
		port.LinkLayer = cmp.Or(port.LinkLayer, map[string]string{"InfiniBand": "IB", "IB": "IB", "Ethernet": "RoCE"}[value])
	case "firmware version", "fw_ver":
		port.Firmware = cmp.Or(port.Firmware, value)
	case "active_width":
		b.lanes, _ = figure(strings.TrimSuffix(value, "X"))
	case "active_speed":
		b.laneGbps, _ = figure(value)
	default:
		return false
	}
	return true
}

func (b *portBlock) finish(d *documentReader) {
	port := b.port
	port.Gbps = cmp.Or(port.Gbps, b.lanes*b.laneGbps)
	if (port.State != "" || port.Gbps > 0) && d.afford(port.Line) {
		d.docs.Ports = append(d.docs.Ports, port)
	}
}
