package trace

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"sort"
	"unique"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// The reasons for which a whole, sound trace is of no use.
var (
	errForeign   = errors.New("this trace is in Chrome's format, but not from the PyTorch profiler")
	errNoKernels = errors.New("this profiler trace has no GPU kernels; record it with ProfilerActivity.CUDA as well as CPU")
	errNoNCCL    = errors.New("this profiler trace has no NCCL kernel, so the GPU did not wait for NCCL while it was recorded")
	errManyGPUs  = errors.New("this profiler trace is of one process that drives several GPUs; only traces with one GPU for each process are read")
)

// trace ties the events together.
func (e *events) trace(h *header) (*parsed.Trace, error) {
	switch {
	case len(e.kernels) > 0:
	case len(e.computing) > 0:
		return nil, errNoNCCL
	case e.sawProgram:
		return nil, errNoKernels
	default:
		return nil, errForeign
	}
	slices.SortStableFunc(e.kernels, func(a, b kernel) int { return cmp.Compare(a.start, b.start) })
	device := e.kernels[0].Device
	if slices.ContainsFunc(e.kernels, func(k kernel) bool { return k.Device != device }) {
		return nil, errManyGPUs
	}
	t := h.newTrace(device)
	t.Line = e.kernels[0].line
	computing := cmp.Or(e.computing[device], new(timeline))
	e.rebase(computing)
	e.keepBusySteps()
	computing.unite()
	recorded := e.recorded(computing)
	t.Start, t.Micros, t.Steps = recorded.start, recorded.length(), len(e.steps)
	t.ComputeMicros, t.ForeignMicros = computing.during(recorded), e.foreign[device]

	launches := e.launchesOfKernels()
	e.fillArguments(launches)
	groups := groupIndex{header: h, trace: t, places: map[groupKey]int{}}
	t.Operations = make([]parsed.TracedOperation, len(e.kernels))
	for i := range e.kernels {
		k := &e.kernels[i]
		t.Operations[i] = parsed.TracedOperation{
			Group: groups.of(k), Collective: cmp.Or(k.collective, k.name.collective),
			Bytes: k.bytes, PerRank: k.perRank, Uneven: k.uneven, Datatype: k.datatype, Sequence: -1,
			Step: e.stepOf(k, launches), Start: k.start, Micros: k.length(), Line: k.line,
		}
		if k.sequence != nil {
			t.Operations[i].Sequence = *k.sequence
		}
	}
	e.addOverlaps(t.Operations, computing)
	return t, nil
}

func (h *header) newTrace(device int) *parsed.Trace {
	t := &parsed.Trace{Rank: -1, Host: words.Printable(h.host), Device: device, Devices: len(h.devices), Timeline: true}
	if d := h.distributed; d.Rank != nil && 0 <= *d.Rank && *d.Rank < d.WorldSize && d.WorldSize <= parsed.MaxRanks {
		t.Rank, t.WorldSize = *d.Rank, d.WorldSize
	}
	if version, ok := parsed.VersionNamed(h.distributed.Version); ok {
		t.Version = version
	}
	for _, listed := range h.devices {
		if listed.ID == device {
			t.GPU = words.Printable(listed.Name)
		}
	}
	return t
}

// rebase counts time from the first NCCL kernel. Microseconds since 1970 leave a
// float too few digits to slice a short kernel.
func (e *events) rebase(computing *timeline) {
	zero := e.kernels[0].start
	shift := func(s *span) { s.start, s.end = s.start-zero, s.end-zero }
	for i := range e.kernels {
		shift(&e.kernels[i].span)
	}
	for s := range computing.all {
		shift(s)
	}
	for i := range e.calls {
		shift(&e.calls[i].span)
	}
	for i := range e.steps {
		shift(&e.steps[i].span)
	}
	for l := range e.launches.all {
		l.at -= zero
	}
}

// keepBusySteps sorts the steps, and drops the stub that follows the last call of prof.step().
func (e *events) keepBusySteps() {
	slices.SortFunc(e.steps, func(a, b step) int { return cmp.Compare(a.start, b.start) })
	last := len(e.steps) - 1
	if last < 1 || e.launches.length == 0 {
		return
	}
	for l := range e.launches.all {
		if e.steps[last].holds(l.at) {
			return
		}
	}
	e.steps = e.steps[:last]
}

// recorded returns the time that the steps took. Their marks are on the CPU, which may run ahead of the GPU.
func (e *events) recorded(computing *timeline) span {
	onGPU := e.kernels[0].span
	for _, k := range e.kernels {
		onGPU.end = max(onGPU.end, k.end)
	}
	if busy := computing.length; busy > 0 {
		onGPU = span{min(onGPU.start, computing.at(0).start), max(onGPU.end, computing.at(busy-1).end)}
	}
	if len(e.steps) == 0 {
		return onGPU
	}
	marked := span{e.steps[0].start, e.steps[len(e.steps)-1].end}
	if onGPU.start = max(onGPU.start, marked.start); onGPU.length() > marked.length() {
		return onGPU
	}
	// The steps keep their length, and end when their last kernel does.
	lag := max(0, onGPU.end-marked.end)
	return span{marked.start + lag, marked.end + lag}
}

func (e *events) launchesOfKernels() map[uint32]launch {
	wanted, found := map[uint32]bool{}, map[uint32]launch{}
	for _, k := range e.kernels {
		wanted[uint32(k.Correlation)] = true
	}
	for l := range e.launches.all {
		if wanted[l.correlation] {
			found[l.correlation] = *l
		}
	}
	return found
}

// fillArguments gives a kernel without arguments those of the CPU's event that launched it.
// Where one call launched several kernels, nothing says how they divide its bytes.
func (e *events) fillArguments(launches map[uint32]launch) {
	slices.SortFunc(e.calls, func(a, b call) int {
		return cmp.Or(cmp.Compare(a.thread, b.thread), cmp.Compare(a.start, b.start))
	})
	type caller struct {
		external int64
		call     int
	}
	launched := map[caller][]*kernel{}
	for i := range e.kernels {
		k := &e.kernels[i]
		if recorded, ok := e.arguments[k.External]; ok && k.collective == "" {
			k.arguments = recorded
		}
		if k.collective != "" {
			if by := (caller{external: k.External}); k.External != 0 {
				launched[by] = append(launched[by], k)
			}
			continue
		}
		if l, ok := launches[uint32(k.Correlation)]; ok {
			if at := e.callAround(l); at >= 0 {
				k.arguments, launched[caller{call: at}] = e.calls[at].arguments, append(launched[caller{call: at}], k)
			}
		}
	}
	for kernels := range maps.Values(launched) {
		for i := 0; i < len(kernels) && len(kernels) > 1; i++ {
			kernels[i].bytes = 0
		}
	}
}

// callAround returns the index of the call during which a launch was made, or -1.
func (e *events) callAround(l launch) int {
	at := sort.Search(len(e.calls), func(i int) bool {
		return cmp.Or(cmp.Compare(e.calls[i].thread, l.thread), cmp.Compare(e.calls[i].start, l.at)) > 0
	}) - 1
	if at < 0 || e.calls[at].thread != l.thread || !e.calls[at].holds(l.at) {
		return -1
	}
	return at
}

func (e *events) stepOf(k *kernel, launches map[uint32]launch) int {
	issued := k.start
	if l, ok := launches[uint32(k.Correlation)]; ok {
		issued = l.at
	} else if len(launches) > 0 {
		return -1 // it was launched before the recording began
	}
	at := sort.Search(len(e.steps), func(i int) bool { return e.steps[i].start > issued }) - 1
	if at < 0 {
		return -1
	}
	return e.steps[at].number
}

// addOverlaps says of each kernel what ran beside it.
func (e *events) addOverlaps(operations []parsed.TracedOperation, computing *timeline) {
	// What of a kernel lies before the end of the earlier ones is run side by side.
	earlierEnds, communicating := make([]float64, len(e.kernels)), new(timeline)
	earlierEnd := math.Inf(-1)
	for i, k := range e.kernels {
		if shared := (span{k.start, min(k.end, earlierEnd)}); shared.length() > 0 {
			communicating.add(shared)
		}
		earlierEnds[i], earlierEnd = earlierEnd, max(earlierEnd, k.end)
	}
	communicating.unite()
	for i, k := range e.kernels {
		own := span{earlierEnds[i], k.end}
		operations[i].Overlap = parsed.Overlap{
			Exposed: sliced(k.span,
				func(s span) float64 { s = s.within(own); return max(0, s.length()-computing.during(s)) }),
			Computing:     sliced(k.span, computing.during),
			Communicating: sliced(k.span, communicating.during),
		}
	}
}

// groupIndex adds each group to the trace when a kernel first uses it.
type groupIndex struct {
	header *header
	trace  *parsed.Trace
	places map[groupKey]int
}

type groupKey struct {
	args   unique.Handle[groupArgs]
	stream int
}

func (g groupIndex) of(k *kernel) int {
	var args groupArgs
	if k.group != (unique.Handle[groupArgs]{}) {
		args = k.group.Value()
	}
	key := groupKey{args: k.group}
	if args.name == "" {
		key.stream = k.Stream
	}
	at, known := g.places[key]
	if !known {
		at = len(g.trace.Groups)
		g.places[key], g.trace.Groups = at, append(g.trace.Groups, g.describe(args))
	}
	return at
}

func (g groupIndex) describe(args groupArgs) parsed.TracedGroup {
	group := parsed.TracedGroup{Name: words.Printable(args.name), Rank: -1}
	if args.description != "undefined" {
		group.Description = words.Printable(args.description)
	}
	if args.size > 0 && args.size <= parsed.MaxRanks {
		group.Size = args.size
	}
	group.Members = rankList(args.ranks).members(group.Size, g.trace.WorldSize)
	for _, config := range g.header.distributed.Groups {
		// Unlike a kernel's arguments, the list at the top of the file is never cut short.
		if listed := config.Ranks; args.name != "" && config.Name == args.name && config.Size == group.Size {
			if members := listed.members(group.Size, g.trace.WorldSize); members != nil {
				group.Members = members
			}
		}
	}
	return group
}
