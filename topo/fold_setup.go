package topo

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unique"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on what is kept of a Setup.
const (
	maxSettings    = 512
	maxNetDevices  = 256
	maxDeviceLists = 8
)

// setupFold is a Setup while its lines are read.
type setupFold struct {
	*Setup
	lists []deviceList
}

// deviceList is the devices of one network.
type deviceList struct {
	network string
	devices []parse.NetDevice
	whole   bool // a line has listed them all
}

// hostShare is what the processes of one launch on one host have in common, in a large job.
type hostShare struct {
	setup      *setupFold
	remarks    []remark
	opening    string // of the last Init START line
	vias       []*Via
	quoted     quotedRoutes
	graphOwner *processFold
}

// remark is a routine message that the host has printed.
type remark struct{ shape, wording uint32 }

// quotedRoutes is whether a host's first network connection without GPUDirect, and its first with it, has come.
type quotedRoutes struct{ staged, direct bool }

// isFirst reports whether a route is one of those two, which keep their whole line.
func (q *quotedRoutes) isFirst(route *parse.Route) bool {
	seen := &q.staged
	if route.GDR {
		seen = &q.direct
	}
	first := route.Transport == parse.NET && !*seen
	*seen = *seen || first
	return first
}

// maxShared bounds the lists of a hostShare.
const maxShared = 256

// shareFor returns the share of a new process. One that has an earlier process's id, or that
// started after an earlier one had made its threads, is of a later launch and starts a new share.
func (h *hostFold) shareFor(pid int32) *hostShare {
	if h.share != nil && h.process(pid) == nil {
		if last := h.processes[len(h.processes)-1].processFold; len(last.ranks) == 0 || last.ranks[0].settingUp() || pid < last.lastThread {
			return h.share
		}
	}
	const usualRoutes = 2*usualCards + 2 // each NIC by itself and through a relay, and NVLink
	h.share = &hostShare{setup: &setupFold{Setup: &Setup{}}, vias: make([]*Via, 0, usualRoutes)}
	return h.share
}

// firstToPrint reports whether no process of the host has printed a routine message in this wording yet.
// The shape would not do: "GPU Direct RDMA Enabled" and "Disabled" have the same.
func (s *hostShare) firstToPrint(r *scan.Record) bool {
	wordings := 0
	for _, earlier := range s.remarks {
		if earlier.wording == r.Routine {
			return false
		}
		if earlier.shape == r.Shape {
			wordings++
		}
	}
	if len(s.remarks) == maxShared || wordings == maxTextsOfKind {
		return false
	}
	s.remarks = append(s.remarks, remark{r.Shape, r.Routine})
	return true
}

// startsAnew reports whether an Init START line opens otherwise than the host's last. The opening dates the release.
func (s *hostShare) startsAnew(text []byte) bool {
	opening := openingOf(text)
	if s.opening == string(opening) {
		return false
	}
	s.opening = unique.Make(string(opening)).Value()
	return true
}

// openingOf returns what stands before the first digit.
func openingOf[Text string | []byte](text Text) Text {
	for i := range len(text) {
		if text[i]-'0' < 10 {
			return text[:i]
		}
	}
	return text
}

// mayWrite reports whether a process should write a value into its Setup. The first value stands, unless
// it may be another process's: one that contradicts a shared Setup goes on with a copy of its own.
func (p *processFold) mayWrite(known, same bool) bool {
	if !known {
		return true
	}
	if same || p.share == nil {
		return false
	}
	if p.setup == p.share.setup {
		own := *p.Setup
		own.Env = maps.Clone(own.Env)
		p.Setup, p.setup = &own, &setupFold{Setup: &own, lists: slices.Clone(p.setup.lists)}
		for i := range p.setup.lists {
			p.setup.lists[i].devices = slices.Clone(p.setup.lists[i].devices)
		}
	}
	return true
}

func (f *folder) addProcessFact(p *processFold, t *threadFold, r *scan.Record) {
	line := func() parse.Line { return f.line(r) }
	switch detail := r.Detail.(type) {
	case parse.Release:
		p.setRelease(detail, line)
	case scan.Driver:
		if p.mayWrite(p.Driver.Known(), p.Driver.Value == int(detail)) {
			p.Driver = logged(int(detail), line())
		}
		p.sawDriver = true
		p.begin()
	case scan.NetworkName:
		if p.mayWrite(p.Network.Known(), p.Network.Value == string(detail)) {
			p.Network = logged(string(detail), line())
		}
	case parse.Setting:
		if old, ok := p.Env[detail.Name]; len(p.Env) < maxSettings && p.mayWrite(ok, old.Value == detail.Value) {
			if p.Env == nil {
				p.Env = Env{}
			}
			p.Env[detail.Name] = logged(detail.Value, line())
		}
	case *scan.NetList:
		p.addBootstrap(detail, line)
		if detail.Network != "" {
			p.addDevices(detail, line)
			f.addMessage(p, t, r)
		}
	}
}

func (p *processFold) setRelease(release parse.Release, line func() parse.Line) {
	if p.mayWrite(p.Version.Known(), p.Version.Value == release.Version) {
		p.Version, p.Toolkit, p.RCCL = logged(release.Version, line()), release.Toolkit, p.RCCL || release.RCCL
	}
}

// addBootstrap takes the Bootstrap line, or failing that the interface that a list of devices ends with.
func (p *processFold) addBootstrap(list *scan.NetList, line func() parse.Line) {
	if list.Bootstrap.Name == "" {
		return
	}
	own := list.Network == ""
	if p.mayWrite(p.Bootstrap.Known(), !own || p.Bootstrap.Value.Address == list.Bootstrap.Address) {
		p.Bootstrap = logged(list.Bootstrap, line())
		p.Bootstrap.Value.Line = p.Bootstrap.Line
	}
	p.sawBootstrap = p.sawBootstrap || own
	p.begin()
}

func (p *processFold) begin() {
	if !p.Began {
		p.Began = true
		p.host.begun++
	}
}

func (p *processFold) addDevices(list *scan.NetList, line func() parse.Line) {
	network := networkFamily(list.Network)
	at := slices.IndexFunc(p.setup.lists, func(l deviceList) bool { return l.network == network })
	if len(list.Devices) == 0 || at < 0 && len(p.setup.lists) == maxDeviceLists {
		return
	}
	if at < 0 {
		at, p.setup.lists = len(p.setup.lists), append(p.setup.lists, deviceList{network: network})
	}
	if kept := &p.setup.lists[at]; list.Whole && kept.whole {
		if !p.mayWrite(true, kept.agreesWith(list.Devices)) {
			return
		}
		p.setup.lists[at].devices = nil
	}
	if kept := &p.setup.lists[at]; kept.devices == nil {
		kept.devices = p.supplies.devices.take(min(len(list.Devices), maxNetDevices))[:0]
	}
	p.setup.lists[at].update(list, line)
}

// agreesWith reports whether a full list names the same devices. Those that NCCL has merged from them may follow.
func (l *deviceList) agreesWith(listed []parse.NetDevice) bool {
	for i := range l.devices {
		if own := &l.devices[i]; i < len(listed) && own.Name != listed[i].Name || i >= len(listed) && (own.Port != 0 || own.Address != "") {
			return false
		}
	}
	return len(l.devices) >= len(listed)
}

func (l *deviceList) indexOf(device *parse.NetDevice) int {
	for i := range l.devices {
		if own := &l.devices[i]; own.Index == device.Index || device.Index < 0 && own.Name == device.Name {
			return i
		}
	}
	return -1
}

// networkFamily gives one name to a plugin and the verbs transport that it replaces, which both list their devices as NET/IB.
func networkFamily(name string) string {
	if strings.HasPrefix(name, "IBext") || strings.HasPrefix(name, "NCCL RDMA Plugin") || name == "gIB" {
		return "IB"
	}
	return name
}

// update takes in what a line says of some devices. The full list wins over lines about single ones.
func (l *deviceList) update(list *scan.NetList, quote func() parse.Line) {
	l.devices, l.whole = slices.Grow(l.devices, max(0, len(list.Devices)-len(l.devices))), l.whole || list.Whole
	var quoted parse.Line
	line := func() parse.Line {
		if !quoted.Seen() {
			quoted = quote()
		}
		return quoted
	}
	for _, device := range list.Devices {
		at := l.indexOf(&device)
		switch {
		case at < 0 && len(l.devices) < maxNetDevices:
			if device.Line = line(); device.Index < 0 {
				device.Index = len(l.devices)
			}
			l.devices = append(l.devices, device)
			l.inheritLinkLayer(&l.devices[len(l.devices)-1])
		case at < 0:
		case list.Whole && (l.devices[at].Name != device.Name || l.devices[at].Port != device.Port):
			if device.Line = line(); l.devices[at].Name == device.Name {
				device.Gbps = l.devices[at].Gbps
			}
			l.devices[at] = device
		case l.devices[at].Name == device.Name:
			l.devices[at].Gbps = cmp.Or(l.devices[at].Gbps, device.Gbps)
		}
	}
}

// inheritLinkLayer gives a device merged from several ports the link layer of the first.
func (l *deviceList) inheritLinkLayer(device *parse.NetDevice) {
	if first, _, merged := strings.Cut(device.Name, "+"); merged && device.LinkLayer == "" {
		if at := slices.IndexFunc(l.devices, func(d parse.NetDevice) bool { return d.Name == first }); at >= 0 {
			device.LinkLayer = l.devices[at].LinkLayer
		}
	}
}

// finish picks the devices of the network in use. Before 2.6 no line names that network, and it is the last to list its devices.
func (s *setupFold) finish() {
	if len(s.lists) > 0 && !s.Network.Known() {
		last := s.lists[len(s.lists)-1]
		s.Network = Fact[string]{Value: last.network, Origin: Derived, Line: last.devices[0].Line}
	}
	for _, list := range s.lists {
		if list.network == networkFamily(s.Network.Value) {
			slices.SortStableFunc(list.devices, func(a, b parse.NetDevice) int { return cmp.Compare(a.Index, b.Index) })
			s.NetDevices = list.devices
		}
	}
	s.lists = nil
}
