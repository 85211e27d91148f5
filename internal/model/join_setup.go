package model

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on what a Setup holds.
const (
	maxNetDevices  = 256
	maxDeviceLists = 8
)

// addSetups gives each member its Setup. Those of one host and launch that print the same share that of the lowest pid.
func addSetups(hosts []*namedHost, derived func(*member) facts.Fact[parsed.Release]) {
	parallel.Each(len(hosts), func(i int) {
		const maxCompared = 16
		var distinct []*member
		slices.SortStableFunc(hosts[i].members, func(a, b *member) int { return cmp.Compare(a.PID, b.PID) })
		for _, m := range hosts[i].members {
			recent := distinct[max(0, len(distinct)-maxCompared):]
			at := slices.IndexFunc(recent, func(earlier *member) bool {
				return m.printsSetupOf(earlier) && (m.input == earlier.input || derived(m) == derived(earlier))
			})
			if at >= 0 {
				m.model.Setup = recent[at].model.Setup
			} else {
				m.model.Setup, distinct = newSetup(m.Process, derived(m)), append(distinct, m)
			}
		}
	})
}

func (m *member) printsSetupOf(other *member) bool {
	sameFact := func(a, b summary.SetupLine) bool { return a.Fact().Equal(b.Fact()) }
	sameListing := m.Listing == other.Listing ||
		m.Listing != nil && other.Listing != nil && slices.Equal(m.Listing.Nodes, other.Listing.Nodes)
	return m.model.Launch == other.model.Launch && m.model.Host == other.model.Host && m.RCCL == other.RCCL &&
		sameListing && slices.EqualFunc(m.Setup, other.Setup, sameFact)
}

// newSetup reads a process's lines in order. The first value of each thing stands.
func newSetup(p *summary.Process, derived facts.Fact[parsed.Release]) *Setup {
	s := &Setup{RCCL: p.RCCL, Listing: p.Listing}
	var lists deviceLists
	for _, quoted := range p.Setup {
		fact, line := quoted.Fact(), quoted.Line()
		if fact.Release.Version != 0 {
			s.setRelease(facts.FromLog(fact.Release, line))
		}
		if fact.Driver != nil {
			s.Driver = s.Driver.Or(facts.FromLog(*fact.Driver, line))
		}
		if fact.Network != "" {
			s.Network = s.Network.Or(facts.FromLog(fact.Network, line))
		}
		if fact.Variable != "" {
			if s.Env == nil {
				s.Env = facts.Env{}
			}
			s.Env[fact.Variable] = s.Env[fact.Variable].Or(facts.FromLog(fact.Value, line))
		}
		if fact.Bootstrap.Name != "" && !s.Bootstrap.Known() {
			s.Bootstrap = facts.FromLog(fact.Bootstrap, line)
			s.Bootstrap.Value.Line = line
		}
		lists.add(fact, line)
	}
	s.setRelease(derived)
	s.pickDevices(lists)
	return s
}

func (s *Setup) setRelease(release facts.Fact[parsed.Release]) {
	if release.Known() && !s.Version.Known() {
		s.Version = facts.Fact[parse.Version]{Value: release.Value.Version, Origin: release.Origin, Line: release.Line}
		s.Toolkit, s.RCCL = release.Value.Toolkit, s.RCCL || release.Value.RCCL
	}
}

// pickDevices takes those of the network in use. Before 2.6 no line names that network, and it is the last to list any.
func (s *Setup) pickDevices(lists deviceLists) {
	if len(lists) > 0 && !s.Network.Known() {
		last := lists[len(lists)-1]
		s.Network = facts.Fact[string]{Value: last.network, Origin: facts.Derived, Line: last.devices[0].Line}
	}
	for _, list := range lists {
		if list.network == message.NetworkFamily(s.Network.Value) {
			slices.SortStableFunc(list.devices, func(a, b parsed.NetDevice) int {
				return cmp.Compare(a.Index, b.Index)
			})
			s.NetDevices = list.devices
		}
	}
}

// deviceList is the devices of one network.
type deviceList struct {
	network string
	devices []parsed.NetDevice
	whole   bool // a line has listed them all
}

type deviceLists []deviceList

func (lists *deviceLists) add(fact *summary.SetupFact, line parse.Line) {
	network := message.NetworkFamily(fact.DevicesOf)
	at := slices.IndexFunc(*lists, func(l deviceList) bool { return l.network == network })
	if network == "" || len(fact.Devices) == 0 || at < 0 && len(*lists) == maxDeviceLists {
		return
	}
	if at < 0 {
		at, *lists = len(*lists), append(*lists, deviceList{network: network})
	}
	if list := &(*lists)[at]; !list.whole || !fact.AllDevices {
		list.update(fact, line)
	}
}

func (l *deviceList) indexOf(device *parsed.NetDevice) int {
	for i := range l.devices {
		if own := &l.devices[i]; own.Index == device.Index || device.Index < 0 && own.Name == device.Name {
			return i
		}
	}
	return -1
}

// update takes in what a line says of some devices. The full list wins over lines about single ones.
func (l *deviceList) update(list *summary.SetupFact, line parse.Line) {
	l.devices, l.whole = slices.Grow(l.devices, max(0, len(list.Devices)-len(l.devices))), l.whole || list.AllDevices
	for _, device := range list.Devices {
		at := l.indexOf(&device)
		switch {
		case at < 0 && len(l.devices) < maxNetDevices:
			if device.Line = line; device.Index < 0 {
				device.Index = len(l.devices)
			}
			l.devices = append(l.devices, device)
			l.inheritLinkLayer(&l.devices[len(l.devices)-1])
		case at < 0:
		case list.AllDevices && (l.devices[at].Name != device.Name || l.devices[at].Port != device.Port):
			if device.Line = line; l.devices[at].Name == device.Name {
				device.Gbps = l.devices[at].Gbps
			}
			l.devices[at] = device
		case l.devices[at].Name == device.Name:
			l.devices[at].Gbps = cmp.Or(l.devices[at].Gbps, device.Gbps)
		}
	}
}

// inheritLinkLayer gives a device merged from several ports the link layer of the first.
func (l *deviceList) inheritLinkLayer(device *parsed.NetDevice) {
	if device.LinkLayer == "" && device.Ports() > 1 {
		first := message.PortNames(device.Name)[0]
		if at := slices.IndexFunc(l.devices, func(d parsed.NetDevice) bool { return d.Name == first }); at >= 0 {
			device.LinkLayer = l.devices[at].LinkLayer
		}
	}
}
