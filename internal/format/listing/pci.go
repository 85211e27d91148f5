package listing

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// PCI is lspci -vvv.
var PCI = format.LineFormat{Keywords: pciKeywords, Read: readPCI}

var pciKeywords = format.Keywords("LnkCap:", "LnkSta:", "ACSCtl:", "bridge: ", "bridge [", "controller: ",
	"controller [", "accelerators: ", "accelerators [")

var (
	pciHeader = regexp.MustCompile(`(?:^|[\s>])(?:([[:xdigit:]]{4,8}):)?([[:xdigit:]]{2}:[[:xdigit:]]{2}\.[0-7])\s+([^:\[]+?)(?: \[[[:xdigit:]]{4}\])?: (.+)`)
	pciBuses  = regexp.MustCompile(`Bus: primary=\w+, secondary=([[:xdigit:]]{2}), subordinate=([[:xdigit:]]{2})`)
	pciLink   = regexp.MustCompile(`Lnk(Cap|Sta):.*?Speed (?:([\d.]+)GT/s|\w+).*?Width x(\d+)`)
)

// pciBlock is the device that lspci is describing.
type pciBlock struct {
	device  parsed.PCIDevice
	started bool
}

func readPCI(in *format.Input, l *format.Line) bool {
	const patience = 400 // lspci -vvvxxxx prints a device's whole configuration space
	return in.Start(l, &pciBlock{}, patience)
}

func (b *pciBlock) Take(in *format.Input, l *format.Line) bool {
	if match := format.SubmatchWith(l.Body, ".", pciHeader); match != nil {
		b.begin(in, l)
		b.device.Address = format.PCIAddress(cmp.Or(match[1], "0000") + ":" + match[2])
		b.device.Class, b.device.Name = format.Shortened(match[3]), format.Shortened(strings.TrimSpace(match[4]))
		return true
	}
	if match := format.SubmatchWith(l.Body, "Bus: ", pciBuses); match != nil && b.started {
		secondary, _ := strconv.ParseInt(match[1], 16, 0)
		subordinate, _ := strconv.ParseInt(match[2], 16, 0)
		b.device.SecondaryBus, b.device.SubordinateBus = int(secondary), int(subordinate)
		return true
	}
	// A line that the device already has, or that lspci prints before one it has, is of a device that grep has hidden.
	if match := format.SubmatchWith(l.Body, "Lnk", pciLink); match != nil {
		if !b.started || b.device.ACS.Seen() || b.device.Status.Line.Seen() ||
			match[1] == "Cap" && b.device.Capable.Line.Seen() {
			b.begin(in, l)
		}
		link := parsed.PCILink{GTps: format.RealNumber(match[2]), Width: format.WholeNumber(match[3]), Line: l.Line}
		if match[1] == "Cap" {
			b.device.Capable = link
		} else {
			b.device.Status = link
		}
		return true
	}
	if _, flags, found := strings.Cut(l.Body, "ACSCtl:"); found && strings.Contains(flags, "SrcValid") {
		if !b.started || b.device.ACS.Seen() {
			b.begin(in, l)
		}
		b.device.ACS, b.device.Redirects = l.Line, strings.Contains(flags, "ReqRedir+") || strings.Contains(flags, "CmpltRedir+")
		return true
	}
	if strings.Contains(l.Body, "Capabilities: <access denied>") {
		in.Doubt(l.Line, "lspci ran without root, so it shows neither link speeds nor ACS; run sudo lspci -vvv")
		return true
	}
	return false
}

func (b *pciBlock) begin(in *format.Input, l *format.Line) {
	b.Finish(in)
	b.device, b.started = parsed.PCIDevice{SecondaryBus: -1, SubordinateBus: -1, Line: l.Line}, true
	in.FoundOnMachine(parse.KindPCI, l)
}

func (b *pciBlock) Finish(in *format.Input) {
	if b.started && in.Afford(b.device.Line) {
		in.Docs.PCI = append(in.Docs.PCI, b.device)
	}
}
