package rules

import (
	"cmp"
	"slices"
)

// Doc is a rule's one text. It feeds both the explain command and the rules page.
type Doc struct {
	ID       string
	Severity Severity // the usual one
	Title    string
	Evidence string // what makes it fire
	NotThis  string // the look-alikes that do not
	Fix      string
	Traits
}

// Traits is what a view needs to know of a rule, so that it need not know the rule.
type Traits struct {
	Kind Kind
	Hops Hops
}

// Kind says what sort of statement a rule makes.
type Kind string

// The kinds.
const (
	KindFault      Kind = ""            // something is wrong with the job or its machines
	KindShortfall  Kind = "shortfall"   // it restates a benchmark's verdict
	KindCurve      Kind = "curve"       // the shape of a table's curve is wrong
	KindShortSweep Kind = "short-sweep" // a table ends before its curve has flattened
	KindSkipped    Kind = "skipped"     // it lists what could not be checked
)

// FromTableAlone reports whether a table's figures are all the evidence that such a rule needs.
func (k Kind) FromTableAlone() bool {
	return k == KindShortfall || k == KindCurve || k == KindShortSweep
}

// Hops says which connections of a finding's culprits are at fault.
type Hops string

// The sets of connections.
const (
	HopsNone    Hops = ""
	HopsStaged  Hops = "staged" // over the network, through host memory
	HopsGDR     Hops = "gdr"    // over the network, with GPUDirect RDMA
	HopsSocket  Hops = "socket"
	HopsNetwork Hops = "network"
	HopsSHM     Hops = "shm"
	HopsP2P     Hops = "p2p"
)

// rule is one check. It says all there is to know about itself, and register makes it run.
// It has either run or diagnose, and neither prints nor opens a file.
type rule struct {
	Doc
	// stage places it among the others. It sees the findings of all earlier stages.
	stage stage
	// needs lists the rules of its own stage whose findings it sees too. It sees no others.
	needs []*rule
	// reports is the effect that its findings describe, if another fault can have that effect.
	reports effect
	// explains holds the effects of its fault. A finding that reports one of them is shown as its consequence.
	explains effect
	// local is true where only a fault of the same host can explain its findings.
	local bool

	// run examines the whole job, and calls the pass's report for each finding.
	run func(*pass)
	// byLaunch has run examine each launch by itself too, as it does in all stages from transport to guess.
	byLaunch bool

	// diagnose examines one launch, and returns nil if it finds nothing. An error explains that launch.
	diagnose func(*launch) *Finding
	// yields keeps diagnose from a launch that a rule which it sees has explained, and keeps its warning
	// from a launch of which such a rule has warned.
	yields bool
}

// stage orders the rules by how much their findings prove. A cause of an earlier stage leaves those of a later one
// no chance to matter, so it also orders findings of equal severity.
type stage int

const (
	stageWrongResults stage = iota

	// A job that crashes or hangs.
	stageOwnFault     // a process met the fault itself, and says so
	stageExhaustion   // it ran out of memory, which another fault can bring about
	stageDisagreement // the processes run different software or networks
	stageUnreachable  // a port or an interface leads nowhere
	stageOtherCalls   // the processes are set up differently, or make different calls
	stageDeath        // a process ended, for a reason outside NCCL
	stageConnection   // a connection failed, although both ends live
	stageHang         // who waits for whom
	stageStopped      // it was ended from outside, and had not hung
	stageUnexplained  // what is left to say when no cause shows

	// A job that runs.
	stageInvalidRun  // the benchmark did not measure what it was meant to
	stageHardware    // links and devices that are degraded
	stageTransport   // the traffic takes a slower transport than it could
	stageGDR         // it passes through host memory
	stageNICs        // it uses too few NICs, or the wrong ones
	stageTuning      // settings that hold NCCL back
	stageGuess       // what may be at fault where nothing else is
	stageComparison  // one host differs from the others
	stageMeasurement // the figures themselves
	stageAudit       // settings and runs that deserve a second look
	stageRemark      // nothing to fix
	stageCoverage    // what could not be checked
)

func (r *rule) aboutFailure() bool { return r.stage >= stageOwnFault && r.stage <= stageUnexplained }

// readsWarns reports whether its evidence may be a WARN that the job has survived.
func (r *rule) readsWarns() bool { return r.stage >= stageOwnFault && r.stage <= stageUnreachable }

// hasEchoes reports whether timeouts and lost peers are results of its fault. To the rules on hangs they are evidence.
func (r *rule) hasEchoes() bool {
	return r.readsWarns() || r.stage == stageDeath || r.stage == stageConnection
}

func (r *rule) runsByLaunch() bool {
	return r.run != nil && (r.byLaunch || r.stage >= stageTransport && r.stage <= stageGuess)
}

// sees reports whether a rule may read another's findings.
func (r *rule) sees(other *rule) bool {
	return other.stage < r.stage ||
		slices.ContainsFunc(r.needs, func(needed *rule) bool { return needed == other || needed.sees(other) })
}

// depth is the length of its longest chain of needs.
func (r *rule) depth() int {
	depth := 0
	for _, needed := range r.needs {
		depth = max(depth, needed.depth()+1)
	}
	return depth
}

// effect is a set of things that go wrong as the result of some other fault.
type effect uint32

const (
	lowBandwidth effect = 1 << iota
	oneSlowHost
	oneOddHost
	curveWithCliff
	curveStillRising
	wrongValues
	topologyFlat
	trafficOnSockets
	trafficOnSHM
	gdrMissingOnHost
	gdrOff
	gdrOutOfReach
	fewNICsUsed
	railsCrossed
	nvlsUnused
	cpusFarFromGPU
	slowPath // as a benchmark of one link measures it

	// slowness is what any cause of lost bandwidth explains.
	slowness = lowBandwidth | oneSlowHost
)

// registry holds every rule. Its order means nothing.
var registry []*rule

// register adds a rule. One that no other rule needs is declared as "var _ = register(...)".
func register(r *rule) *rule {
	registry = append(registry, r)
	return r
}

// inRunningOrder puts each rule after all that it sees.
func inRunningOrder(all []*rule) []*rule {
	return slices.SortedFunc(slices.Values(all), func(a, b *rule) int {
		return cmp.Or(cmp.Compare(a.stage, b.stage), cmp.Compare(a.depth(), b.depth()), cmp.Compare(a.ID, b.ID))
	})
}

// Docs describes every rule, by id.
func Docs() []Doc {
	var docs []Doc
	for _, r := range registry {
		docs = append(docs, r.Doc)
	}
	slices.SortFunc(docs, func(a, b Doc) int { return cmp.Compare(a.ID, b.ID) })
	// A fault that can either end a job or slow it is checked in two stages, under one text.
	return slices.Compact(docs)
}
