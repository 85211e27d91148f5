package rules

import (
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// harmlessLine is a kind of line that worries people for no reason.
type harmlessLine struct {
	label, meaning string
	// leadsToSockets marks the reasons for a fallback to sockets,
	// which matter where sockets carry the traffic between hosts.
	leadsToSockets bool
}

func harmlessAs(entry *message.Entry) harmlessLine {
	return harmlessLine{entry.Label, entry.Meaning, entry.LeadsToSockets}
}

// The harmless lines that are known by their context.
var (
	harmlessTeardown = harmlessLine{
		label:   "Errors of the proxy and its sockets",
		meaning: "Ranks close their connections in no fixed order when a job ends.",
	}
	harmlessPeerLoss = harmlessLine{
		label:   "Lost connections at the end",
		meaning: "The job had done its work, and some ranks were still there when the first had left.",
	}
	harmlessRetry = harmlessLine{
		label: message.ConnectRetry.Label, meaning: "A peer was not listening yet, and a later try worked.",
	}
	harmlessNoNIC = harmlessLine{
		label: message.NoPathToNIC.Label, meaning: "A GPU has no NIC, and NCCL went on, as one host needs none.",
		leadsToSockets: true,
	}
	harmlessRASSkew = harmlessLine{
		label: `"RAS MISMATCH"`, meaning: "The counts move between queries, so the job is running.",
	}
	harmlessRounding = harmlessLine{
		label:   "Small values in the error column",
		meaning: "Floating-point rounding, as \"Out of bounds values : 0 OK\" shows.",
	}
)

var _ = register(&rule{
	Doc: Doc{
		ID: "harmless-lines", Severity: Note, Title: "Lines that look alarming and are harmless",
		Evidence: "Missing optional plugins and libraries, features that the hardware lacks, RCCL's advice, retries that worked, and socket errors while a job ends.",
		NotThis:  "The reasons for a fallback to sockets where sockets carry the traffic between hosts, and any line that another finding quotes.",
		Fix:      "Nothing to fix.",
	},
	stage: stageRemark, run: runHarmless,
})

// harmlessSighting is the first line of a harmless kind.
type harmlessSighting struct {
	kind harmlessLine
	line parse.Line
	loud bool // a WARN, or another tool's error
}

// harmlessSightings collects one sighting of each kind.
type harmlessSightings struct {
	sightings []harmlessSighting
	seen      map[harmlessLine]bool // or ruled out
}

func runHarmless(p *pass) {
	s := harmlessSightings{seen: map[harmlessLine]bool{}}
	s.ruleOutQuoted(p)
	s.seen[harmlessAs(message.CannotOpenNIC)] = p.fired(nicDown, nicsUnderused)
	s.seen[harmlessAs(message.NoMulticast)] = p.fired(nvlsOff)
	onSockets := p.fired(socketFallback, netPluginMissing, netMismatch)
	for _, l := range p.launches {
		s.collect(l, onSockets || (l.SpansHosts() || p.fired(socketInterface)) && l.usesSockets())
	}
	f := Finding{}
	var said []string
	for _, loud := range []bool{true, false} {
		for _, sighting := range s.sightings {
			if sighting.loud == loud && len(said) < maxEvidence {
				said = append(said, sighting.kind.label+": "+uncapitalized(sighting.kind.meaning))
				f.Evidence = append(f.Evidence, sighting.line)
			}
		}
	}
	if len(said) == 0 {
		return
	}
	f.Message = agree(len(said), "This line looks alarming and is harmless",
		"These lines look alarming and are harmless")
	f.Detail = sentences(said...)
	p.report(f)
}

// ruleOutQuoted passes over each kind of which an earlier finding quotes a line.
func (s *harmlessSightings) ruleOutQuoted(p *pass) {
	quoted := map[int][]string{} // the paths, by line number
	for _, finding := range p.earlier {
		for _, line := range finding.Evidence {
			quoted[line.Number] = append(quoted[line.Number], line.Path)
		}
	}
	if len(quoted) == 0 {
		return
	}
	check := func(match *message.Match, line parse.Line) {
		if slices.Contains(quoted[line.Number], line.Path) {
			s.seen[harmlessAs(match.Entry())] = true
		}
	}
	for _, l := range p.launches {
		for _, c := range l.Warns {
			check(c.Match, c.Line)
		}
		for _, process := range l.Processes {
			for i := range process.Messages {
				if m := &process.Messages[i]; m.Match.Entry().Label != "" {
					check(m.Match, m.Position())
				}
			}
		}
	}
}

// uncapitalized makes a sentence follow a colon. A name such as NCCL or GeForce keeps its capital.
func uncapitalized(sentence string) string {
	if first, _, _ := strings.Cut(sentence[1:], " "); first != strings.ToLower(first) {
		return sentence
	}
	return strings.ToLower(sentence[:1]) + sentence[1:]
}

func (l *launch) usesSockets() bool { return l.usesNetworkNamed(message.SocketName) }

func (l *launch) usesNetworkNamed(name string) bool {
	return slices.ContainsFunc(l.Processes, func(p *model.Process) bool { return p.Network.Value == name })
}

func (s *harmlessSightings) collect(l *launch, onSockets bool) {
	see := func(kind harmlessLine, line parse.Line, loud bool) {
		if !s.seen[kind] && kind.label != "" && line.Seen() && (!kind.leadsToSockets || !onSockets) {
			s.seen[kind], s.sightings = true, append(s.sightings, harmlessSighting{kind, line, loud})
		}
	}
	for _, c := range l.warns {
		mayBeCause := l.troubled && c.is(message.IOMMUAdvice, message.RemoteAllocator, message.StrayConnection)
		switch {
		case c.is(message.CannotOpenNIC) && !l.failed, c.Match.Entry().Effect == message.Harmless && !mayBeCause:
			see(harmlessAs(c.Match.Entry()), c.Line, true)
		case c.is(message.NoPathToNIC) && l.survived(c):
			see(harmlessNoNIC, c.Line, true)
		case l.inTeardown(c):
			see(harmlessTeardown, c.Line, true)
		}
	}
	if l.Outcome == model.Finished {
		see(harmlessPeerLoss, l.FirstEvent(parsed.EventPeerLost), true)
	}
	// Ranks on the wrong GPU hang, or fail as duplicates.
	mayHaveWrongGPU := (l.Outcome == model.Hung || l.troubled) && !l.MovedData()
	for _, notice := range l.Events[parsed.EventNotice] {
		mayBeCause := notice.Match.Is(message.AllocatorRetries) && l.HasEvent(parsed.EventCUDAError) ||
			notice.Match.Is(message.BarrierGuessesDevice) && mayHaveWrongGPU
		if !mayBeCause {
			see(harmlessAs(notice.Match.Entry()), notice.Line, true)
		}
	}
	if l.RASMoves.Seen() && len(l.graph.Waits) == 0 {
		see(harmlessRASSkew, l.RASMoves, true)
	}
	for _, table := range l.Tables {
		i := slices.IndexFunc(table.Rows, parsed.Row.ShowsRounding)
		if i >= 0 && table.Finished && table.OutOfBounds == 0 {
			see(harmlessRounding, table.Rows[i].Line, false)
		}
	}
	for _, process := range l.Processes {
		for _, m := range process.Messages {
			switch entry := m.Match.Entry(); {
			case m.Warn:
			case entry.Effect == message.Harmless && !s.seen[harmlessAs(entry)]:
				see(harmlessAs(entry), m.Line(), false)
			case entry == message.ConnectRetry && completedAfter(process, m.Line()):
				see(harmlessRetry, m.Line(), false)
			}
		}
	}
}
