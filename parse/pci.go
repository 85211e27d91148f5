package parse

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

var pciKeywords = keywordsOf("LnkCap:", "LnkSta:", "ACSCtl:", "bridge: ", "bridge [", "controller: ", "controller [", "accelerators: ", "accelerators [")

var (
	pciHeader = regexp.MustCompile(`(?:^|[\s>])(?:([[:xdigit:]]{4,8}):)?([[:xdigit:]]{2}:[[:xdigit:]]{2}\.[0-7])\s+([^:\[]+?)(?: \[[[:xdigit:]]{4}\])?: (.+)`)
	pciBuses  = regexp.MustCompile(`Bus: primary=\w+, secondary=([[:xdigit:]]{2}), subordinate=([[:xdigit:]]{2})`)
	pciLink   = regexp.MustCompile(`Lnk(Cap|Sta):.*?Speed (?:([\d.]+)GT/s|\w+).*?Width x(\d+)`)
)

// pciBlock is the device that lspci is describing.
type pciBlock struct {
	device  PCIDevice
	started bool
}

func (d *documentReader) readPCI(l *docLine) bool {
	const patience = 400 // lspci -vvvxxxx prints a device's whole configuration space
	return d.start(l, &pciBlock{}, patience)
}

func (b *pciBlock) take(d *documentReader, l *docLine) bool {
	if match := submatchWith(l.body, ".", pciHeader); match != nil {
		b.begin(d, l)
		b.device.Address = pciAddress(cmp.Or(match[1], "0000") + ":" + match[2])
		b.device.Class, b.device.Name = shortened(match[3]), shortened(strings.TrimSpace(match[4]))
		return true
	}
	if match := submatchWith(l.body, "Bus: ", pciBuses); match != nil && b.started {
		secondary, _ := strconv.ParseInt(match[1], 16, 0)
		subordinate, _ := strconv.ParseInt(match[2], 16, 0)
		b.device.SecondaryBus, b.device.SubordinateBus = int(secondary), int(subordinate)
		return true
	}
	// A line that the device already has, or that lspci prints before one it has, is of a device that grep has hidden.
	if match := submatchWith(l.body, "Lnk", pciLink); match != nil {
		if !b.started || b.device.ACS.Seen() || b.device.Status.Line.Seen() || match[1] == "Cap" && b.device.Capable.Line.Seen() {
			b.begin(d, l)
		}
		link := PCILink{GTps: realNumber(match[2]), Width: wholeNumber(match[3]), Line: l.Line}
		if match[1] == "Cap" {
			b.device.Capable = link
		} else {
			b.device.Status = link
		}
		return true
	}
	if _, flags, found := strings.Cut(l.body, "ACSCtl:"); found && strings.Contains(flags, "SrcValid") {
		if !b.started || b.device.ACS.Seen() {
			b.begin(d, l)
		}
		b.device.ACS, b.device.Redirects = l.Line, strings.Contains(flags, "ReqRedir+") || strings.Contains(flags, "CmpltRedir+")
		return true
	}
	if strings.Contains(l.body, "Capabilities: <access denied>") {
		d.problem(l.Line, "lspci ran without root, so it shows neither link speeds nor ACS; run sudo lspci -vvv")
		return true
	}
	return false
}

func (b *pciBlock) begin(d *documentReader, l *docLine) {
	b.finish(d)
	b.device, b.started = PCIDevice{SecondaryBus: -1, SubordinateBus: -1, Line: l.Line}, true
	d.foundOnMachine(KindPCI, l)
}

func (b *pciBlock) finish(d *documentReader) {
	if b.started && d.afford(b.device.Line) {
		d.docs.PCI = append(d.docs.PCI, b.device)
	}
}

// pciAddress writes an address as Linux does. nvidia-smi uses capitals and a domain of eight digits.
func pciAddress(text string) string {
	for strings.IndexByte(text, ':') > 4 && text[0] == '0' {
		text = text[1:]
	}
	return strings.ToLower(text)
}
