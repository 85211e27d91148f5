package replay

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"sync"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/dataflow"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
)

// Engine replays operations on one planned cluster. It is safe for concurrent
// use, and a sweep is quicker on one Engine because its sizes share work.
type Engine struct {
	plan     *predict.Plan
	constant func(name string) float64
	kinds    []*nodeKind
	usual    *nodeKind   // the commonest kind
	nodes    []*nodeKind // by node
	// stepByStep turns off samples, symmetry and steady state, for the tests that hold them to the full run.
	stepByStep bool

	mutex           sync.Mutex // guards what follows, and the routes of the kinds
	layouts         map[kernelShape]*layout
	criticalIslands [2][]int
}

// maxRemembered bounds each cache, since a training log may hold any number of sizes.
const maxRemembered = 64

// New returns an engine for a plan.
func New(plan *predict.Plan) (*Engine, error) { return NewCalibrated(plan, calibration.Value) }

// NewCalibrated is New with other physical constants than the shipped ones, which
// internal/calibration/constants.csv lists by name. Each must be positive.
func NewCalibrated(plan *predict.Plan, constant func(name string) float64) (*Engine, error) {
	if plan == nil || plan.Cluster == nil || plan.Ranks() == 0 {
		return nil, errors.New("there is no GPU to replay on")
	}
	e := &Engine{plan: plan, constant: constant, layouts: map[kernelShape]*layout{}}
	e.findNodeKinds()
	return e, nil
}

// Run replays one operation. It fails where NCCL could not run it with that algorithm and protocol.
func (e *Engine) Run(op Operation) (Outcome, error) {
	breakdown, err := e.Explain(op)
	if err == nil && op.Bytes >= plateauBytes && op.Algorithm == "" {
		breakdown.Alternative = e.ringAlternative(op, breakdown.Outcome)
	}
	return breakdown.Outcome, err
}

// ringAlternative replays Ring where a sound job may have run it,
// and where that would be slower than the plan's choice.
func (e *Engine) ringAlternative(op Operation, planned Outcome) *Alternative {
	why := e.plan.WhyRingIsOpen(planned.Choice)
	if why == "" {
		return nil
	}
	op.Algorithm = parse.Ring
	ring, err := e.Explain(op)
	// A range as wide as that of TCP or host memory would let any slow run pass for a ring.
	const widestTellingRange = 2.5
	if err != nil || ring.Low >= planned.Low || ring.High > widestTellingRange*ring.Low {
		return nil
	}
	return &Alternative{ring.Choice, ring.Micros, ring.BusBandwidth, ring.Low, ring.High, why}
}

// Explain is Run with the time by link and by phase, and without an Alternative.
func (e *Engine) Explain(op Operation) (Breakdown, error) {
	choice, err := e.choose(op)
	if err != nil {
		return Breakdown{}, err
	}
	kernels, err := e.kernelsOf(op, choice)
	if err != nil {
		return Breakdown{}, err
	}
	var total timing
	for _, k := range kernels {
		t, err := e.replay(k.kernelShape, k.bytes)
		if err == nil {
			t, err = e.withJitter(k, t)
		}
		if err != nil {
			return Breakdown{}, fmt.Errorf("cannot replay %s: %w", op.Collective, err)
		}
		total = total.then(t)
	}
	return e.account(op, choice, total, len(kernels)), nil
}

func (e *Engine) choose(op Operation) (predict.Choice, error) {
	const largest = 1 << 44
	if op.Bytes < 0 || op.Bytes > largest {
		return predict.Choice{}, fmt.Errorf("cannot replay %d bytes", op.Bytes)
	}
	return e.plan.ChooseFor(op)
}

// kernel is one launch. Its bytes are the operation's, or for sends and receives one pair's.
type kernel struct {
	kernelShape
	bytes int64
}

func (e *Engine) kernelsOf(op Operation, choice predict.Choice) ([]kernel, error) {
	ranks := e.plan.Ranks()
	k := kernel{bytes: op.Bytes, kernelShape: kernelShape{
		collective: op.Collective, algorithm: choice.Algorithm,
		protocol: cmp.Or(choice.Protocol, parse.Simple), channels: max(1, choice.Channels),
	}}
	if op.Collective.PointToPoint() && op.Collective != parse.SendRecv {
		k.bytes /= int64(ranks)
	}
	switch {
	case ranks == 1:
		return nil, nil
	case op.Collective != parse.Hypercube:
		return []kernel{k}, e.checkHeads(k.kernelShape)
	case bits.OnesCount(uint(ranks)) != 1:
		return nil, fmt.Errorf("hypercube needs a power of two of ranks, not %d", ranks)
	}
	var rounds []kernel
	for distance := 1; distance < ranks; distance *= 2 {
		k.distance = min(distance, 1<<bits.Len(uint(e.islandRanks()-1))) // all partners beyond the island are alike
		rounds = append(rounds, k)
		k.bytes *= 2
	}
	return rounds, nil
}

// checkHeads guards against a logged algorithm that the hardware, as far as it is known, cannot run.
func (e *Engine) checkHeads(s kernelShape) error {
	switch s.algorithm {
	case parse.NVLS, parse.NVLSTree, parse.CollNetDirect, parse.CollNetChain:
		for _, h := range e.kinds {
			if len(e.headsOf(s.algorithm, h.first/e.islandNodes())) == 0 {
				return fmt.Errorf("cannot replay %s: the plan has no heads for it", s.algorithm)
			}
		}
	}
	return nil
}

func (e *Engine) layoutOf(s kernelShape) *layout {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if l := e.layouts[s]; l != nil {
		return l
	}
	l := &layout{
		kernelShape: s, engine: e, plainRoles: map[step]int{}, nodeLinksOf: map[int][]int{},
		timings: map[chunking]timing{},
	}
	l.speeds = make([]dataflow.Cost, len(e.kinds))
	l.lay()
	l.nodeLinksOf = nil
	if len(e.layouts) >= maxRemembered {
		clear(e.layouts)
	}
	e.layouts[s] = l
	return l
}

func (l *layout) lay() {
	switch {
	case l.collective.PointToPoint():
		l.layPairs(l.engine.sample(l.islands))
	case l.chain():
		l.layChain(l.engine.sample(l.islands))
	case l.algorithm == parse.Tree:
		l.layTree()
	case l.algorithm == parse.NVLS || l.algorithm == parse.CollNetDirect:
		l.laySwitched(l.engine.sample(l.islands))
	case l.algorithm == parse.NVLSTree:
		l.layNVLSTree()
	case l.algorithm == parse.CollNetChain:
		l.layCollNetChain(l.engine.sample(l.islands))
	case l.algorithm == parse.PAT:
		l.layPAT(l.engine.sample(l.islands))
	default:
		l.layRing(l.engine.sample(l.islands))
	}
}
