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
)

// deviceListSyntax is "[0]mlx5_0:1/IB [1]={[1] mlx5_1:1/RoCE, [2] mlx5_2:1/RoCE}" or "[0]eth0:10.0.0.1<0>".
type deviceListSyntax struct {
	Entries []deviceEntry `parser:"@@*"`
}

type deviceEntry struct {
	Index  string   `parser:"@Index"`
	Device string   `parser:"( @Device"`
	Merged []string `parser:"| '={' (Index @Device ','?)+ '}' )"`
}

var deviceListParser = sync.OnceValue(func() *participle.Parser[deviceListSyntax] {
	return participle.MustBuild[deviceListSyntax](participle.Lexer(lexer.MustSimple([]lexer.SimpleRule{
		{Name: "Index", Pattern: `\[\d{1,4}\]`},
		{Name: "Mark", Pattern: `=\{|[,}]`},
		{Name: "Device", Pattern: `[^\s,}]+`},
		{Name: "space", Pattern: `\s+`},
	})))
})

// deviceLists holds the lists already parsed. The hosts of a cluster differ only in the address after the list.
var deviceLists memo.Cache[[]parsed.NetDevice]

// readNetList reads the lines that name network devices, and returns nil for any other.
func readNetList(text []byte) *NetList {
	c := cursor{text: text}
	switch {
	case c.accept("Bootstrap : Using ") || c.accept("Bootstrap: Using "):
		c.accept("[0]")
		name := printable(c.word())
		if _, port, _ := strings.Cut(name, ":"); port == "1" || port == "2" || port == "-1" {
			return nil // the RDMA port of NCCL_OOB_NET_ENABLE, which is not the start of a process
		}
		return &NetList{Bootstrap: readInterface(name)}
	case c.accept("NET : Using interface "):
		device := readInterface(printable(c.word()))
		list := &NetList{Network: "Socket", Devices: []parsed.NetDevice{device}, Bootstrap: device}
		list.Devices[0].Index = -1
		return list
	case c.accept("NET/"):
		network, rest, _ := bytes.Cut(c.rest(), []byte{':'})
		list := &NetList{Network: printable(bytes.TrimSpace(network))}
		if list.readDevices(cursor{text: rest}) {
			return list
		}
	}
	return nil
}

func (l *NetList) readDevices(c cursor) bool {
	var device parsed.NetDevice
	switch {
	case c.accept(" Using"):
		entries, bootstrap, _ := bytes.Cut(c.rest(), []byte("; OOB "))
		if len(bootstrap) > 0 {
			l.Bootstrap = readInterface(printable(bootstrap))
		}
		l.Devices = readDeviceList(bytes.TrimSuffix(bytes.TrimSpace(entries), []byte("[RO]")))
		l.Whole = true
		return l.Devices != nil || len(bootstrap) > 0
	case c.accept(" Made virtual device ["):
		device.Index = int(c.number())
		c.expect("] name=")
		device.Name = printable(c.word())
	case c.accept(" ["):
		device.Index = int(c.number())
		c.expect("] ")
		name := printable(c.word())
		device.Name, _, _ = strings.Cut(name, ":")
		_, device.LinkLayer, _ = strings.Cut(name, "/")
	case c.accept(" GPU Direct RDMA Enabled for HCA ") || c.accept(" GPU Direct RDMA Disabled for HCA "):
		device.Index = int(c.number())
		c.expect(" '")
		name, _, closed := bytes.Cut(c.rest(), []byte{'\''})
		device.Name, c.failed = printable(name), c.failed || !closed
	default:
		return false
	}
	if c.seek(" speed=") {
		device.Gbps = float64(max(c.number(), 0)) / 1000
	}
	l.Devices = []parsed.NetDevice{device}
	return !c.failed && device.Index >= 0
}

func readDeviceList(text []byte) []parsed.NetDevice {
	const maxListBytes = 4096
	if len(text) > maxListBytes {
		return nil
	}
	return deviceLists.Get(string(text), func() (devices []parsed.NetDevice) {
		if syntax, err := deviceListParser().ParseString("", printable(text)); err == nil {
			for _, entry := range syntax.Entries {
				devices = append(devices, entry.device())
			}
		}
		return devices
	})
}

func (e deviceEntry) device() parsed.NetDevice {
	var device parsed.NetDevice
	if e.Merged == nil {
		device = readDevice(e.Device)
	} else {
		device = readDevice(e.Merged[0])
		for _, member := range e.Merged[1:] {
			device.Name += "+" + readDevice(member).Name
		}
	}
	device.Index, _ = strconv.Atoi(strings.Trim(e.Index, "[]"))
	return device
}

// readDevice reads an RDMA port, "mlx5_0:1/IB/SHARP", or an interface.
// From 2.30.7 a rail and a plane may follow the port's number, as in "mlx5_0:1:3:0/IB".
func readDevice(text string) parsed.NetDevice {
	name, rest, _ := strings.Cut(text, ":")
	port, layer, found := strings.Cut(rest, "/")
	port, _, _ = strings.Cut(port, ":")
	number, err := strconv.Atoi(port)
	if !found || err != nil {
		return readInterface(text)
	}
	layer, _, _ = strings.Cut(layer, "/")
	return parsed.NetDevice{Name: name, Port: number, LinkLayer: layer}
}

// readInterface reads "eth0:10.0.0.1<0>" or "ib0:fe80::1%ib0<0>".
func readInterface(text string) parsed.NetDevice {
	name, address, _ := strings.Cut(text, ":")
	address, _, whole := strings.Cut(address, "<")
	if !whole {
		address = "" // without its port, it may have lost its own end too
	}
	// An alias such as "eth0:1" has a colon of its own, which no IPv4 address does.
	if alias, ip, found := strings.Cut(address, ":"); found && strings.Count(ip, ".") == 3 && !strings.Contains(ip, ":") {
		name, address = name+":"+alias, ip
	}
	return parsed.NetDevice{Name: name, LinkLayer: "Socket", Address: address}
}
