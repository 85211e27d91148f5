package summary

import (
	"reflect"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// maxSetupLines bounds what is kept of one process's variables and devices.
const maxSetupLines = 1024

// SetupLine is a line in which a process names its software, a variable or its network.
type SetupLine struct{ Quote }

// Fact returns what the line says. Like lines share it.
func (l SetupLine) Fact() *SetupFact { return l.wording.meaning.(*SetupFact) }

// SetupFact is what one SetupLine says. All else is zero.
type SetupFact struct {
	Release         parsed.Release
	Driver          *int   // cudaDriverVersion
	Network         string // "Using network X"
	Variable, Value string
	// Bootstrap is the interface for set-up traffic: on its own line, or at the end of a list of devices.
	Bootstrap parsed.NetDevice
	// DevicesOf is the network whose Devices the line names. AllDevices is false for a line about single ones.
	DevicesOf  string
	Devices    []parsed.NetDevice
	AllDevices bool
}

// Equal reports whether two lines say the same.
func (f *SetupFact) Equal(other *SetupFact) bool { return f == other || reflect.DeepEqual(f, other) }

// ReleaseLine returns the process's first version line, which is not Seen if it has none.
func (p *Process) ReleaseLine() SetupLine {
	return p.firstSetupLine(func(fact *SetupFact) bool { return fact.Release.Version != 0 })
}

// Bootstrap returns the interface that the process uses for set-up traffic, or the zero device.
func (p *Process) Bootstrap() parsed.NetDevice {
	if line := p.firstSetupLine(func(fact *SetupFact) bool { return fact.Bootstrap.Name != "" }); line.Seen() {
		return line.Fact().Bootstrap
	}
	return parsed.NetDevice{}
}

func (p *Process) firstSetupLine(wanted func(*SetupFact) bool) SetupLine {
	for _, line := range p.Setup {
		if wanted(line.Fact()) {
			return line
		}
	}
	return SetupLine{}
}

func (s *summarizer) addSetupLine(p *openProcess, t *openThread, r *scan.Record) {
	quote := s.quoteMessage(p.printer, r)
	if _, known := quote.wording.meaning.(*SetupFact); !known {
		quote.wording = quote.wording.withMeaning(setupFactOf(r.Detail))
	}
	p.addSetup(SetupLine{quote}, &s.usual.setup)
	switch detail := r.Detail.(type) {
	case scan.Driver:
		p.sawDriver = true
	case *scan.NetList:
		if detail.Network != "" {
			s.addMessage(p, t, r)
		} else if detail.Bootstrap.Name != "" {
			p.sawBootstrap = true
		}
	}
	if beginsProcess(r) && !p.Began {
		p.Began = true
		p.host.begun++
	}
}

// addSetup passes over a line that the process has printed before, as it does for each communicator.
func (p *Process) addSetup(line SetupLine, usual *usualLength) {
	repeats := func(earlier SetupLine) bool {
		return earlier.wording.pattern == line.wording.pattern && earlier.Fact().Equal(line.Fact())
	}
	if len(p.Setup) < maxSetupLines && !slices.ContainsFunc(p.Setup, repeats) {
		p.Setup = appendTo(p.Setup, line, usual)
	}
}

func setupFactOf(detail any) *SetupFact {
	switch detail := detail.(type) {
	case parsed.Release:
		return &SetupFact{Release: detail}
	case scan.Driver:
		return &SetupFact{Driver: new(int(detail))}
	case scan.NetworkName:
		return &SetupFact{Network: string(detail)}
	case parsed.Setting:
		return &SetupFact{Variable: detail.Name, Value: detail.Value}
	case *scan.NetList:
		return &SetupFact{
			Bootstrap: detail.Bootstrap, DevicesOf: detail.Network, Devices: detail.Devices, AllDevices: detail.Whole,
		}
	}
	return &SetupFact{}
}

// bareRelease is a version line without a header.
type bareRelease struct {
	release parsed.Release
	line    parse.Line
	after   *openProcess // the one that printed last, or nil
}

// claimReleases gives each version line without a header to the process that printed it,
// which is one that holds a rank 0.
func (s *summarizer) claimReleases() {
	if len(s.bare) == 0 {
		return
	}
	alike := !slices.ContainsFunc(s.bare, func(b bareRelease) bool { return b.release != s.bare[0].release })
	roots := slices.DeleteFunc(slices.Clone(s.processes), func(p *openProcess) bool {
		return !slices.ContainsFunc(p.ranks, func(r *openRank) bool { return r.Number == 0 })
	})
	for _, bare := range s.bare {
		for len(roots) > 0 && (roots[0].ReleaseLine().Seen() || roots[0].lastLine < bare.line.Number) {
			roots = roots[1:]
		}
		owner := bare.after
		next, _ := slices.BinarySearchFunc(s.processes, bare.line.Number, func(p *openProcess, line int) int {
			return p.First.Number() - line
		})
		isOver := owner == nil || owner.ReleaseLine().Seen() ||
			owner.lastLine < bare.line.Number && len(owner.ranks) > 0
		switch {
		case alike && len(roots) > 0:
			owner = roots[0]
		case isOver && next < len(s.processes):
			owner = s.processes[next]
		}
		if owner != nil {
			owner.addSetup(s.setupLine(owner.printer, bare.line, &SetupFact{Release: bare.release}), &s.usual.setup)
		}
	}
}

// setupLine keeps a line whose meaning is already known.
func (c *cutter) setupLine(by *printer, line parse.Line, fact *SetupFact) SetupLine {
	quote := c.quote(by, line.Number, []byte(line.Text))
	if known, ok := quote.wording.meaning.(*SetupFact); !ok || !known.Equal(fact) {
		quote.wording = quote.wording.withMeaning(fact)
	}
	return SetupLine{quote}
}
