package topo

import (
	"bytes"
	"slices"
	"strings"
	"unique"

	"github.com/ncclscope/ncclscope/parse"
)

// largeJobRanks is the size above which the fold keeps only as much of each process as sets it apart.
const largeJobRanks = 4096

// maxInterned bounds a table of shared texts. A full one is emptied.
const maxInterned = 4096

// maxUnrecognized bounds the examples of unknown messages in one input.
const maxUnrecognized = 100

// folder folds the records of one input, in order, into what its processes have said.
type folder struct {
	path      string
	hosts     map[string]*hostFold
	byID      map[processID]*processFold
	byPID     map[int32]*processFold // the latest on any host
	processes []*processFold
	current   *processFold
	lines     int
	large     bool
	// lostCalls is true once a COLL line was seen that could not be read.
	lostCalls     bool
	bare          []bareRelease
	texts         map[string]string
	lastListing   []parse.SystemNode
	unrecognized  []parse.Line
	unknownShapes []uint32
}

// bareRelease is a version line without a header.
type bareRelease struct {
	Fact[parse.Release]
	after *processFold // the one that printed last, or nil
}

func newFolder(path string) *folder {
	return &folder{path: path, hosts: map[string]*hostFold{}, byID: map[processID]*processFold{}, byPID: map[int32]*processFold{}, texts: map[string]string{}}
}

func (f *folder) add(r *parse.Record) {
	if r.Bare {
		f.bare = append(f.bare, bareRelease{logged(r.Detail.(parse.Release), r.Line(f.path)), f.current})
		return
	}
	p := f.processOf(r)
	t := p.thread(r.Thread)
	f.markLine(p, r)
	if r.Class == parse.Unknown && !r.Cut && len(f.unrecognized) < maxUnrecognized && !slices.Contains(f.unknownShapes, r.Shape) {
		f.unrecognized, f.unknownShapes = append(f.unrecognized, r.Line(f.path)), append(f.unknownShapes, r.Shape)
	}
	if r.Class == parse.Trace && !r.Warn && p.addFrame(t, r) {
		return
	}
	t.warning = 0
	switch detail := r.Detail.(type) {
	case *parse.Link:
		f.addLink(p, t, r, detail)
	case *parse.Call:
		f.addCall(p, r, detail)
	case *parse.Decision:
		f.addDecision(p, r, detail)
	case *parse.CommEvent:
		f.addEvent(p, t, r, detail)
	case *parse.Trees:
		p.addTrees(t, r, detail)
	case *parse.RingOrder:
		p.initialising(t, r, -1).addRingOrder(detail)
	case *parse.ChannelCounts:
		f.addCounts(p, p.initialising(t, r, -1), r, detail)
	case *parse.ListingLine:
		f.addListingLine(p, t, r, detail)
	case *parse.SearchResult:
		f.addSearch(p, p.initialising(t, r, -1), r, detail)
	case *parse.OrderLine:
		p.initialising(t, r, -1).addOrder(detail)
	case *parse.TableLine:
		p.initialising(t, r, -1).addTableLine(detail)
	case nil:
		f.addOther(p, t, r)
	default:
		f.addProcessFact(p, t, r)
		p.host.began = p.host.began || p.Began
	}
}

func (f *folder) markLine(p *processFold, r *parse.Record) {
	f.lines++
	if p.lines++; !r.Glued {
		p.cleanLines++
	}
	if p.lines == 1 {
		p.First = f.line(r)
	}
	p.LastThread = max(p.LastThread, int(r.Thread))
	p.Last.Number, p.lastText = r.Number, p.lastText[:0]
	if !f.large {
		p.lastText = append(p.lastText, r.Evidence...)
	}
}

// addOther takes a message that has no detail.
func (f *folder) addOther(p *processFold, t *threadFold, r *parse.Record) {
	switch {
	case r.Warn:
		f.addMessage(p, t, r)
	case (r.Cut || r.Class <= parse.Chatter) && bytes.Contains(r.Text[:min(len(r.Text), len("ReduceScatter: opC"))], []byte(": opC")):
		f.lostCalls = true
	case r.Class != parse.Chatter && !r.Cut:
		f.addMessage(p, t, r)
	}
}

// line returns a record as evidence. In a large job it leaves out the header, so that processes can share the text.
func (f *folder) line(r *parse.Record) parse.Line {
	if f.large && !r.Warn {
		return f.excerpt(r, infoMarker)
	}
	return r.Line(f.path)
}

const infoMarker = "NCCL INFO "

// excerpt returns the end of a record's line, from where the given text stands.
func (f *folder) excerpt(r *parse.Record, from string) parse.Line {
	const shortest = 12
	start := max(0, min(bytes.Index(r.Evidence, []byte(from)), len(r.Evidence)-shortest))
	if text, ok := f.texts[string(r.Evidence[start:])]; ok {
		return parse.Line{Path: f.path, Number: r.Number, Text: text}
	}
	line := (&parse.Record{Number: r.Number, Evidence: r.Evidence[start:]}).Line(f.path)
	line.Text = f.intern(line.Text)
	return line
}

// text returns a record's message.
func (f *folder) text(r *parse.Record) string {
	if text, ok := f.texts[string(r.Text)]; ok {
		return text
	}
	return f.intern(r.Message())
}

// intern makes equal texts share their bytes, within this input and with the others.
func (f *folder) intern(text string) string {
	if len(f.texts) >= maxInterned {
		clear(f.texts)
	}
	shared, ok := f.texts[text]
	if !ok {
		shared = unique.Make(text).Value()
		f.texts[shared] = shared
	}
	return shared
}

// noteSize turns to the sparing ways of a large job, for what has been kept so far too.
func (f *folder) noteSize(ranks int) {
	if f.large || ranks <= largeJobRanks {
		return
	}
	f.large = true
	for _, p := range f.processes {
		f.shrink(p)
	}
}

func (f *folder) shrink(p *processFold) {
	shorten := func(line *parse.Line) {
		if at := strings.Index(line.Text, infoMarker); at > 0 {
			line.Text = f.intern(line.Text[at:])
		}
	}
	for _, line := range []*parse.Line{&p.First, &p.Version.Line, &p.Driver.Line, &p.Network.Line, &p.Bootstrap.Line, &p.Bootstrap.Value.Line} {
		shorten(line)
	}
	for i, setting := range p.settings {
		p.settings[i] = p.host.sharedSetting(setting)
	}
	for i, list := range p.lists {
		p.lists[i] = p.host.sharedList(list)
	}
	messages, kinds := p.Messages, p.kinds
	p.Messages, p.kinds, p.lastText, p.warning = nil, nil, nil, 0
	for i, message := range messages {
		if !kinds[i].alike || p.host.firstToPrint(kinds[i].shape) {
			shorten(&message.Line)
			p.Messages, p.kinds = append(p.Messages, message), append(p.kinds, kinds[i])
		}
	}
	for i := range p.threads {
		p.threads[i].warning = 0
	}
}

func (f *folder) finish() inputLog {
	f.settleHosts()
	log := inputLog{Release: f.claimReleases()}
	for i, p := range f.processes {
		f.processes[i] = nil
		// In an input whose lines have headers, the few that lack one are the ends of torn lines.
		const fewAmong = 10
		if p.PID == 0 && p.lines*fewAmong < f.lines && !slices.ContainsFunc(p.Messages, func(m parse.Message) bool { return m.Warn }) {
			continue
		}
		p.HostName = p.host.name
		p.Last = (&parse.Record{Number: p.Last.Number, Evidence: p.lastText}).Line(f.path)
		p.Env, p.NetDevices = p.host.envOf(p.settings), p.devicesInUse()
		for _, rank := range p.ranks {
			rank.finishSearches(p.Listing)
			rank.finishCalls(f)
			p.Members = append(p.Members, rank.rankLog)
		}
		log.Processes = append(log.Processes, p.processLog)
	}
	return log
}

// claimReleases gives each version line without a header to the process that printed it, which is one that holds a rank 0.
func (f *folder) claimReleases() Fact[parse.Release] {
	if len(f.bare) == 0 {
		return Fact[parse.Release]{}
	}
	if len(f.processes) == 0 {
		return f.bare[0].Fact
	}
	alike := !slices.ContainsFunc(f.bare, func(b bareRelease) bool { return b.Value != f.bare[0].Value })
	roots := slices.DeleteFunc(slices.Clone(f.processes), func(p *processFold) bool {
		return !slices.ContainsFunc(p.ranks, func(r *rankFold) bool { return r.Number == 0 })
	})
	for _, bare := range f.bare {
		for len(roots) > 0 && (roots[0].Version.Known() || roots[0].Last.Number < bare.Line.Number) {
			roots = roots[1:]
		}
		printer := bare.after
		next, _ := slices.BinarySearchFunc(f.processes, bare.Line.Number, func(p *processFold, line int) int { return p.First.Number - line })
		switch {
		case alike && len(roots) > 0:
			printer = roots[0]
		case next < len(f.processes) && (printer == nil || printer.Version.Known() || printer.Last.Number < bare.Line.Number && len(printer.ranks) > 0):
			printer = f.processes[next]
		}
		if printer != nil {
			printer.setRelease(bare.Value, bare.Line)
		}
	}
	return Fact[parse.Release]{}
}
