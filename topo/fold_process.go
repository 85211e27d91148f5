package topo

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on what is kept of one process.
const (
	maxTextsOfKind = 8
	maxMessages    = 256 // of INFO, and as many again of WARN
	maxFrames      = 24
	maxSettings    = 512
	maxThreads     = 64
	maxNetDevices  = 256
	maxDeviceLists = 8
)

// processFold is a process while its lines are read.
type processFold struct {
	*processLog
	host              *hostFold
	lines, cleanLines int
	lastText          []byte
	threads           []threadFold
	ranks             []*rankFold
	active            *rankFold     // the one last initialised or called
	kinds             []messageKind // of each of Messages
	settings          []*parse.Setting
	lists             []*deviceList
	warning           int32 // 1 + the index in Messages of the last WARN
	sawBootstrap      bool
}

type threadFold struct {
	id      int32
	warning int32 // like the process's, while the thread has printed only frames since
	rank    *rankFold
	listing *listingFold
}

type messageKind struct {
	shape uint32
	alike bool // an INFO that the processes of a host print alike
}

// deviceList is the devices of one network.
type deviceList struct {
	network string
	text    string // of the line that opened it
	devices []parse.NetDevice
}

func (p *processFold) thread(id int32) *threadFold {
	for i := len(p.threads) - 1; i >= 0; i-- {
		if p.threads[i].id == id {
			return &p.threads[i]
		}
	}
	if len(p.threads) == maxThreads {
		p.threads = slices.Delete(p.threads, 1, 2)
	}
	p.threads = append(p.threads, threadFold{id: id})
	return &p.threads[len(p.threads)-1]
}

func (f *folder) addMessage(p *processFold, t *threadFold, r *parse.Record) {
	kind := messageKind{shape: r.Shape, alike: !r.Warn && r.Class != parse.ProcessRemark}
	if f.large && kind.alike && !p.host.firstToPrint(kind.shape) {
		return
	}
	at, kept := p.findMessage(kind, r)
	if at < 0 && kept < maxMessages {
		at = len(p.Messages)
		p.kinds = append(p.kinds, kind)
		p.Messages = append(p.Messages, parse.Message{Warn: r.Warn, Known: r.Class != parse.Unknown, Device: int(r.Device), Text: f.text(r), Line: f.line(r)})
		if len(r.Site) > 0 {
			p.Messages[at].Site = f.intern(words.Printable(string(r.Site)))
		}
	}
	if at >= 0 {
		if p.Messages[at].Count++; r.Warn {
			p.warning, t.warning = int32(at+1), int32(at+1)
		}
	}
}

// findMessage returns the message that stands for a record, or -1, and how many of its level are kept.
func (p *processFold) findMessage(kind messageKind, r *parse.Record) (at, kept int) {
	at, texts := -1, 0
	for i := range p.kinds {
		if p.Messages[i].Warn != r.Warn {
			continue
		}
		if kept++; p.kinds[i] == kind {
			if at, texts = i, texts+1; p.Messages[i].Text == string(r.Text) {
				return at, kept
			}
		}
	}
	if texts < maxTextsOfKind {
		return -1, kept
	}
	return at, kept
}

// addFrame adds a "file:line -> code" line to the WARN that it follows, and reports whether there is one.
// An error surfaces on the thread that waited for the one that failed, so the frames may change threads.
func (p *processFold) addFrame(t *threadFold, r *parse.Record) bool {
	const nearLines = 4
	if t.warning == 0 {
		if p.warning == 0 || !slices.ContainsFunc(p.threads, func(other threadFold) bool { return other.warning == p.warning }) &&
			r.Number-p.Messages[p.warning-1].Line.Number > nearLines {
			return false
		}
		t.warning = p.warning
	}
	warning := &p.Messages[t.warning-1]
	if len(warning.Trace) < maxFrames && !slices.ContainsFunc(warning.Trace, func(frame string) bool { return frame == string(r.Text) }) {
		warning.Trace = append(warning.Trace, r.Message())
	}
	return true
}

func (f *folder) addProcessFact(p *processFold, t *threadFold, r *parse.Record) {
	switch detail := r.Detail.(type) {
	case parse.Release:
		p.setRelease(detail, f.line(r))
	case parse.Driver:
		p.Driver, p.Began = p.Driver.Or(logged(int(detail), f.line(r))), true
	case parse.NetworkName:
		if p.Network.Origin != Logged {
			p.Network = logged(string(detail), f.line(r))
		}
	case parse.Setting:
		f.addSetting(p, r, detail)
	case *parse.NetList:
		f.addNetList(p, r, detail)
		if detail.Network != "" {
			f.addMessage(p, t, r)
		}
	}
}

func (p *processLog) setRelease(release parse.Release, line parse.Line) {
	if !p.Version.Known() {
		p.Version, p.Toolkit, p.RCCL = logged(release.Version, line), release.Toolkit, p.RCCL || release.RCCL
	}
}

func (f *folder) addSetting(p *processFold, r *parse.Record, setting parse.Setting) {
	if len(p.settings) == maxSettings || slices.ContainsFunc(p.settings, func(s *parse.Setting) bool { return s.Name == setting.Name }) {
		return
	}
	kept := p.host.knownSetting(setting.Name, setting.Value)
	if kept == nil {
		if kept = (&parse.Setting{Name: setting.Name, Value: setting.Value, Line: f.line(r)}); f.large {
			p.host.sharedSetting(kept)
		}
	}
	p.settings = append(p.settings, kept)
}

func (f *folder) addNetList(p *processFold, r *parse.Record, list *parse.NetList) {
	if isBootstrap := list.Network == ""; list.Bootstrap.Name != "" && (!p.Bootstrap.Known() || isBootstrap && !p.sawBootstrap) {
		p.Bootstrap = logged(list.Bootstrap, f.line(r))
		p.Bootstrap.Value.Line = p.Bootstrap.Line
		p.sawBootstrap, p.Began = isBootstrap, true
	}
	if len(list.Devices) == 0 {
		return
	}
	network := networkFamily(list.Network)
	at := slices.IndexFunc(p.lists, func(l *deviceList) bool { return l.network == network })
	if at < 0 {
		if at = len(p.lists); at == maxDeviceLists {
			return
		}
		kept := p.host.knownList(f.text(r))
		if kept == nil {
			if kept = (&deviceList{network: network, text: f.text(r)}); f.large {
				p.host.sharedList(kept)
			}
		}
		p.lists = append(p.lists, kept)
	}
	var line parse.Line
	p.lists[at].update(list, func() parse.Line {
		if !line.Seen() {
			line = f.line(r)
		}
		return line
	})
}

// networkFamily gives one name to a plugin and the verbs transport that it replaces, which both list their devices as NET/IB.
func networkFamily(name string) string {
	if strings.HasPrefix(name, "IBext") || strings.HasPrefix(name, "NCCL RDMA Plugin") || name == "gIB" {
		return "IB"
	}
	return name
}

// update takes in what a line says of some devices. The full list wins over lines about single ones.
func (l *deviceList) update(list *parse.NetList, line func() parse.Line) {
	l.devices = slices.Grow(l.devices, max(0, len(list.Devices)-len(l.devices)))
	for _, device := range list.Devices {
		at := slices.IndexFunc(l.devices, func(d parse.NetDevice) bool {
			return d.Index == device.Index || device.Index < 0 && d.Name == device.Name
		})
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

// devicesInUse picks the list of the network in use. Before 2.6 no line names that network, and it is the last to list its devices.
func (p *processFold) devicesInUse() []parse.NetDevice {
	if len(p.lists) == 0 {
		return nil
	}
	if !p.Network.Known() {
		last := p.lists[len(p.lists)-1]
		p.Network = Fact[string]{Value: last.network, Origin: Derived, Line: last.devices[0].Line}
	}
	for _, list := range p.lists {
		if list.network == networkFamily(p.Network.Value) {
			slices.SortStableFunc(list.devices, func(a, b parse.NetDevice) int { return cmp.Compare(a.Index, b.Index) })
			return list.devices
		}
	}
	return nil
}
