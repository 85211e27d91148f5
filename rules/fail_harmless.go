package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// harmlessLine is a kind of line that worries people for no reason.
type harmlessLine struct {
	name     string
	patterns []string // in lower case
	meaning  string
	// unlessOnSockets marks the reasons for a fallback to sockets, which matter where sockets carry the traffic between hosts.
	unlessOnSockets bool
}

var harmlessKinds = []harmlessLine{
	{
		name: `"Failed to open libibverbs"`, patterns: []string{" open libibverbs", " open libmlx5"}, unlessOnSockets: true,
		meaning: "RDMA is optional, and only traffic between hosts would gain from it",
	},
	{name: `"No device found"`, patterns: []string{"net/ib : no device found"}, unlessOnSockets: true, meaning: "RDMA is optional, and only traffic between hosts would gain from it"},
	{
		name: `"NET/OFI initialization failed"`, unlessOnSockets: true, meaning: "the OFI plugin found no fabric of its own, and NCCL goes on without it",
		patterns: []string{"only efa provider is supported", "ofi…initialization failed", "net/ofi initializing plugin failed", "net/ofi failed to initialize", "net/ofi no eligible providers", "net/ofi unable to find a protocol", "net/ofi…find any optimal provider"},
	},
	{name: `"Could not find ncclGetVersion symbol"`, patterns: []string{"could not find ncclgetversion"}, meaning: "the OFI plugin cannot tell NCCL's version, and uses its defaults"},
	{name: `"Missing iommu=pt"`, patterns: []string{"missing \"iommu=pt\""}, meaning: "RCCL reads only the kernel's command line; it matters only if the job hangs"},
	{name: `"NUMA auto balancing enabled"`, patterns: []string{"numa auto balancing enabled"}, meaning: "advice from RCCL, as it can make timings vary"},
	{name: `"Cannot enable MSCCL++"`, patterns: []string{"cannot enable msccl++"}, meaning: "an optional feature of RCCL stays off"},
	{name: `"LL cutoff points not detected"`, patterns: []string{"ll cutoff points not detected"}, meaning: "RCCL uses its default tuning for this GPU"},
	{name: `"Could not find any local path to net"`, patterns: []string{"could not find any local path from gpu"}, unlessOnSockets: true, meaning: "a GPU has no NIC, and one host needs none"},
	{name: `"cuDriverGetVersion failed"`, patterns: []string{"cudrivergetversion failed"}, meaning: "NCCL goes on without the optional calls of the driver's API"},
	{name: `"[Rem Allocator] Allocation failed"`, patterns: []string{"[rem allocator]"}, meaning: "a stray connection, such as a port scan, reached NCCL's allocator"},
	{name: `"wrong magic"`, patterns: []string{"wrong magic", "socket magic mismatch"}, meaning: "a stray connection reached one of NCCL's ports, and was dropped"},
	{
		name: `"async event"`, meaning: "the fabric announces a change that breaks no connection",
		patterns: []string{"async…client reregistration", "async…port active", "async…gid table change", "gid table changed", "async…sm change", "async…communication established"},
	},
	{name: `"cuMem host allocations do not appear to be working"`, patterns: []string{"cumem host allocations do not appear"}, meaning: "NCCL falls back to /dev/shm"},
	{name: `"P2P is disabled between connected GPUs"`, patterns: []string{"p2p is disabled between connected gpus"}, meaning: "GeForce cards have no peer-to-peer, so NCCL uses shared memory"},
	{
		name: `"No plugin found"`, unlessOnSockets: true, meaning: "InfiniBand, RoCE and sockets are built in, and only fabrics such as EFA need a plugin",
		patterns: []string{"net/plugin…no plugin found", "net/plugin…could not find", "net/plugin…plugin load", "net/plugin…dlerror"},
	},
	{
		name: "No tuner or profiler plugin", meaning: "they are optional",
		patterns: []string{"/plugin…could not find", "tuner…no plugin found", "tuner…plugin load"},
	},
	{name: `"Failed to find ... symbol"`, patterns: []string{"failed to find nccl…plugin", "and lower are not supported"}, meaning: "NCCL tries each version of the plugin interface in turn"},
	{name: `"NVLS multicast support is not available"`, patterns: []string{"nvls multicast support is not available"}, meaning: "it needs NVSwitch and Hopper or later"},
	{name: `"Using non-device net plugin"`, patterns: []string{"using non-device net plugin"}, meaning: "that is the ordinary kind"},
	{name: `"GPU Direct RDMA Disabled"`, patterns: []string{"net/socket : gpu direct rdma disabled"}, unlessOnSockets: true, meaning: "sockets never have it"},
	{name: `"dlvsym failed"`, patterns: []string{"dlvsym failed on mlx5dv", "dlvsym failed on ibv_reg_dmabuf_mr", "dlvsym failed on ibv_…_ece"}, meaning: "an older rdma-core lacks an optional call"},
	{name: `"Could not find real path"`, patterns: []string{"could not find real path of /sys/class/net"}, meaning: "a virtual interface has no PCI device"},
	{
		name: `"could not read" or "falling back"`, meaning: "NCCL takes a default for an attribute that the system does not give",
		patterns: []string{"could not read…ignoring", "kv convert to int", "attribute coll of node net not found", "could not get speed from"},
	},
	{name: `"Connection closed by localRank"`, patterns: []string{"connection closed by localrank"}, meaning: "a rank closed its communicator"},
}

// harmlessKind returns the kind of a text in lower case, or nil.
func harmlessKind(text string) *harmlessLine {
	for i := range harmlessKinds {
		if matchesAnyWording(text, harmlessKinds[i].patterns...) {
			return &harmlessKinds[i]
		}
	}
	return nil
}

// The harmless lines that are known by their context.
var (
	harmlessTeardown  = &harmlessLine{name: "Errors of the proxy and its sockets", meaning: "ranks close their connections in no fixed order when a job ends"}
	harmlessUnusedNIC = &harmlessLine{name: `"Unable to open device"`, meaning: "NCCL skips a device that the job may not use; it matters only if you meant to use it", unlessOnSockets: true}
	harmlessRetry     = &harmlessLine{name: `"connect returned, retrying"`, meaning: "a peer was not listening yet, and a later try worked"}
	harmlessAllocator = &harmlessLine{name: `"memory allocation failed with OOM"`, meaning: "PyTorch then frees its cache and tries again; a real failure raises an exception"}
	harmlessRASSkew   = &harmlessLine{name: `"RAS MISMATCH"`, meaning: "the counts move between queries, so the job is running"}
	harmlessRounding  = &harmlessLine{name: "Small values in the error column", meaning: "floating-point rounding, as \"Out of bounds values : 0 OK\" shows"}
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
	kind *harmlessLine
	line parse.Line
	loud bool // a WARN, or another tool's error
}

// harmlessSightings collects one sighting of each kind.
type harmlessSightings struct {
	sightings []harmlessSighting
	settled   map[*harmlessLine]bool // seen, or ruled out
}

func runHarmless(p *pass) {
	s := harmlessSightings{settled: map[*harmlessLine]bool{nil: true}}
	for _, finding := range p.earlier {
		for _, line := range finding.Evidence {
			s.settled[p.read(line.Text).harmless] = true
		}
	}
	s.settled[harmlessUnusedNIC] = p.fired(nicDown, nicsUnderused)
	s.settled[p.read("NVLS multicast support is not available").harmless] = p.fired(nvlsOff)
	onSockets := p.fired(socketFallback, netPluginMissing, netMismatch)
	for _, l := range p.launches {
		s.collect(l, onSockets || l.SpansHosts() && l.usesSockets())
	}
	if len(s.sightings) == 0 {
		return
	}
	f := Finding{}
	var said []string
	for _, loud := range []bool{true, false} {
		for _, sighting := range s.sightings {
			if sighting.loud == loud && len(said) < maxEvidence {
				said = append(said, fmt.Sprintf("%s: %s.", sighting.kind.name, sighting.kind.meaning))
				f.Evidence = append(f.Evidence, sighting.line)
			}
		}
	}
	f.Message, f.Detail = "These lines look alarming and are harmless", sentences(said...)
	if len(said) == 1 {
		f.Message = "This line looks alarming and is harmless"
	}
	p.report(f)
}

func (l *launch) usesSockets() bool {
	return slices.ContainsFunc(l.Processes, func(p *topo.Process) bool { return p.Network.Value == "Socket" })
}

func (s *harmlessSightings) collect(l *launch, onSockets bool) {
	see := func(kind *harmlessLine, line parse.Line, loud bool) {
		if !s.settled[kind] && line.Seen() && (!kind.unlessOnSockets || !onSockets) {
			s.settled[kind], s.sightings = true, append(s.sightings, harmlessSighting{kind, line, loud})
		}
	}
	for _, c := range l.warns {
		switch {
		case c.symptom == sayCannotOpenNIC && !l.failed:
			see(harmlessUnusedNIC, c.line, true)
		case c.symptom == sayHarmless && (!l.troubled || !matchesAnyWording(c.text, "iommu=pt", "Rem Allocator", "wrong magic")):
			see(l.read(c.text).harmless, c.line, true)
		case l.inTeardown(c):
			see(harmlessTeardown, c.line, true)
		}
	}
	if !l.HasEvent(parse.EventCUDAError) {
		see(harmlessAllocator, l.FirstEvent(parse.EventNotice), true)
	}
	if stalled, _ := l.stalledRASCounts(); len(stalled) == 0 && len(l.rasCounts()) > 0 {
		see(harmlessRASSkew, l.rasCounts()[0].levels[0].line, true)
	}
	for _, table := range l.Tables {
		i := slices.IndexFunc(table.Rows, func(row parse.Row) bool { return strings.Contains(row.Line.Text, "e-0") })
		if i >= 0 && table.Finished && table.OutOfBounds == 0 {
			see(harmlessRounding, table.Rows[i].Line, false)
		}
	}
	var before []topo.Message // processes mostly print the same texts in the same order
	for _, process := range l.Processes {
		for i, m := range process.Messages {
			if m.Warn {
				continue
			}
			if i >= len(before) || before[i].Warn || before[i].Text != m.Text {
				see(l.read(m.Text).harmless, m.Line(), false)
			}
			if strings.Contains(m.Text, "retrying") && l.symptomOf(m.Text) == sayCannotConnect && completedAfter(process, m.Line()) {
				see(harmlessRetry, m.Line(), false)
			}
		}
		if len(process.Messages) > 0 {
			before = process.Messages
		}
	}
}
