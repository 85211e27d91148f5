package redact

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// addresses numbers the parts of addresses within their prefix, so that what shared a subnet still does.
type addresses struct {
	// serials holds the number of each prefix within the one above it, and used how many each has given out.
	serials map[netip.Prefix]int
	used    map[netip.Prefix]int
}

func newAddresses() addresses {
	return addresses{serials: map[netip.Prefix]int{}, used: map[netip.Prefix]int{}}
}

func (a addresses) serial(address netip.Addr, above, length int) int {
	prefix, parent := netip.PrefixFrom(address, length).Masked(), netip.PrefixFrom(address, above).Masked()
	if a.serials[prefix] == 0 {
		a.used[parent]++
		a.serials[prefix] = a.used[parent]
	}
	return a.serials[prefix]
}

// The addresses that are the same on every site say nothing of this one, and rules know them by value.
var (
	dockerBridge  = netip.MustParsePrefix("172.17.0.0/24")
	libvirtBridge = netip.MustParseAddr("192.168.122.1")
	dockerPool    = netip.MustParsePrefix("172.16.0.0/12")
)

func universal(address netip.Addr) bool {
	b := address.AsSlice()
	return address.IsLoopback() || address.IsUnspecified() || address.Is4() && b[0] == 255 ||
		dockerBridge.Contains(address) || address == libvirtBridge ||
		dockerPool.Contains(address) && b[2] == 0 && b[3] == 1
}

// address returns a stand-in from ranges that no real network uses: 240.0.0.0/4 and 2001:db8::/32.
func (r *Redactor) address(address netip.Addr) string {
	hidden := r.hide(address.WithZone(""))
	if hidden != address {
		r.standIns[original{"address", address.String()}] = hidden.String()
	}
	return hidden.String()
}

func (r *Redactor) hide(address netip.Addr) netip.Addr {
	switch {
	case universal(address):
		return address
	case address.Is4In6():
		return netip.AddrFrom16(r.hide(address.Unmap()).As16())
	case address.Is4():
		b := [4]byte{169, 254, byte(r.serial(address, 16, 24)), byte(r.serial(address, 24, 32))}
		if !address.IsLinkLocalUnicast() {
			// From the 16th network on, the first number runs down through ranges that clusters do not use either.
			b[0], b[1] = byte(255-r.serial(address, 0, 8)), byte(r.serial(address, 8, 16))
		}
		return netip.AddrFrom4(b)
	}
	b := address.As16()
	if id := binary.BigEndian.Uint64(b[8:]); id != 0 {
		binary.BigEndian.PutUint64(b[8:], uint64(r.serial(address, 64, 128)))
	}
	if !address.IsLinkLocalUnicast() {
		binary.BigEndian.PutUint64(b[:8],
			0x20010db8<<32|uint64(r.serial(address, 0, 48))<<16|uint64(r.serial(address, 48, 64)))
	}
	return netip.AddrFrom16(b)
}

var (
	ipv4Pattern = regexp.MustCompile(`\d{1,3}(\.\d{1,3}){3}`)
	ipv6Pattern = regexp.MustCompile(`[0-9A-Fa-f]*(:[0-9A-Fa-f]*){2,}(\.\d+){0,3}`)
)

func (r *Redactor) findAddresses(w *openWord) {
	closed := func(end int) bool { return end == len(w.text) || !isWordByte(w.text[end]) }
	for _, m := range ipv6Pattern.FindAllStringIndex(w.text, -1) {
		start, end := m[0], m[1]
		if start > 0 && isWordByte(w.text[start-1]) && !strings.HasSuffix(w.text[:start], "Gids") {
			// The interface's name in "ib0:fe80::1" ends in what could be hexadecimal.
			// NCCL prints "remoteGids" with no space after it.
			start += strings.Index(w.text[start:], ":") + 1
		}
		if !strings.HasSuffix(w.text[:end], "::") {
			end = start + len(strings.TrimRight(w.text[start:end], ":"))
		}
		text := w.text[start:end]
		if address, err := netip.ParseAddr(text); err == nil && closed(end) && (strings.Index(text, ":") == 4 || address.Is4In6()) {
			w.claim(start, end, func(string) string { return r.ipv6(address, text) })
		}
	}
	for _, m := range ipv4Pattern.FindAllStringIndex(w.text, -1) {
		before, after := w.text[:m[0]], w.text[m[1]:]
		version := w.version || strings.HasPrefix(after, "+") || strings.HasSuffix(before, ".so.") ||
			strings.HasSuffix(before, "==")
		if address, err := netip.ParseAddr(w.text[m[0]:m[1]]); err == nil && !version {
			w.claim(m[0], m[1], func(string) string { return r.address(address) })
		}
	}
}

// ipv6 keeps a GID's spelling with all its zeros.
func (r *Redactor) ipv6(address netip.Addr, text string) string {
	if hidden := r.address(address); text != address.StringExpanded() {
		return hidden
	}
	return r.hide(address).StringExpanded()
}

// hardware lists the identifiers that their form gives away, each with the form of its stand-in.
var hardware = []struct {
	kind    string
	pattern *regexp.Regexp
	format  func(n int) string
}{
	{"uuid", regexp.MustCompile(`(?i)()([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`),
		func(n int) string { return fmt.Sprintf("00000000-0000-0000-0000-%012x", n) }},
	{"serial", regexp.MustCompile(`(?i)(^|[^0-9a-f])([0-9a-f]{2}(?:-[0-9a-f]{2}){7})`),
		func(n int) string { return fmt.Sprintf("00-00-00-00-00-00-%02x-%02x", n>>8, n&0xff) }},
	// perftest prints a GID's bytes in decimal.
	{"gid", regexp.MustCompile(`(^|[^0-9a-z])(\d{2,3}(?::\d{2,3}){15})`),
		func(n int) string {
			return fmt.Sprintf("32:01:13:184%s:%02d:%02d", strings.Repeat(":00", 10), n>>8, n&0xff)
		}},
	{"mac", regexp.MustCompile(`(?i)(^|[^0-9a-z])([0-9a-f]{2}(?::[0-9a-f]{2}){5,})`),
		func(n int) string { return fmt.Sprintf("02:00:00:%02x:%02x:%02x", n>>16, n>>8&0xff, n&0xff) }},
	{"interface", regexp.MustCompile(`(enx|wlx)([0-9a-f]{12})`),
		func(n int) string { return fmt.Sprintf("020000%06x", n) }},
	{"guid", regexp.MustCompile(`(?i)(^|[^0-9a-z:])([0-9a-f]{4}(?::[0-9a-f]{4}){3})(?:$|[^0-9a-z:])`),
		func(n int) string { return fmt.Sprintf("0200:0000:%04x:%04x", n>>16, n&0xffff) }},
}

func (r *Redactor) findHardware(w *openWord) {
	for _, h := range hardware {
		for _, m := range h.pattern.FindAllStringSubmatchIndex(w.text, -1) {
			w.claim(m[4], m[5], func(text string) string { return r.standIn(h.kind, strings.ToLower(text), h.format) })
		}
	}
}

var (
	// listedPortPattern is a port's GUID in a GRAPH listing: "(a1b2c30003f6ceb8/1/25.000000)".
	listedPortPattern = regexp.MustCompile(`[(/]([0-9a-f]{9,16})/\d+/[\d.]+\)`)
	numberPattern     = regexp.MustCompile(`(?i)(?:^|[^0-9a-z-])(?:0x([0-9a-f]{9,32})|([0-9a-f]{12,32}))\b`)
)

func (r *Redactor) findIdentifiers(w *openWord) {
	for _, m := range listedPortPattern.FindAllStringSubmatchIndex(w.text, -1) {
		w.claim(m[2], m[3], r.guid)
	}
	if w.identifiers {
		for _, m := range numberPattern.FindAllStringSubmatchIndex(w.text, -1) {
			w.claim(max(m[2], m[4]), max(m[3], m[5]), r.guid)
		}
	}
}

func (r *Redactor) guid(text string) string {
	if strings.Trim(text, "0") == "" {
		return text
	}
	// NCCL prints half of a GID as a little-endian number, in which FFFF0000 marks an IPv4 address.
	if value, err := strconv.ParseUint(text, 16, 64); err == nil && uint32(value) == 0xffff0000 {
		var b [4]byte
		binary.LittleEndian.PutUint32(b[:], uint32(value>>32))
		b = r.hide(netip.AddrFrom4(b)).As4()
		return fmt.Sprintf("%XFFFF0000", bits.ReverseBytes32(binary.BigEndian.Uint32(b[:])))
	}
	return r.standIn("guid", strings.TrimLeft(strings.ToLower(text), "0"), func(n int) string {
		return fmt.Sprintf("2%015d", n)
	})
}
