package training

// Step is where the time of a step goes, in microseconds, on the average traced rank.
// Where the traces mark no steps, it is of all that they recorded.
type Step struct {
	// Micros is the whole step: Computing, Exposed and Idle. Without a Timeline it is only NCCL's part.
	Micros, Computing, Idle float64
	// Communicating is the time of NCCL's kernels. Exposed is the part of it that computation does not hide.
	Communicating, Exposed float64

	// The parts of Exposed. Waiting is for the last rank to arrive. Slow is transfer beyond what sound hardware takes.
	// Small is what messages lose by being too small to reach the bandwidth,
	// and Hardware what the bytes cost in any case.
	Waiting, Slow, Small, Hardware float64
	// Unjudged is transfer that nothing can be set beside. Unsplit may be waiting or transfer, as a rank is not seen.
	Unjudged, Unsplit float64

	// HeadStart is left out of all these: the longest that a rank waited only because its profiler started early.
	HeadStart float64
	// Foreign is the part of Computing that seems to be communication without NCCL.
	Foreign float64
}

// Divide accounts for a step. Healthy gives a kind's expectation with every fault fixed, or nil.
func (r *Recording) Divide(healthy func(*Kind) *Expectation) Step {
	type yardstick struct {
		healthy *Expectation
		verdict Verdict
	}
	yardsticks := map[*Kind]yardstick{}
	for _, kind := range r.Kinds() {
		if kind.Expected != nil {
			yardsticks[kind] = yardstick{healthy(kind), kind.Verdict()}
		}
	}
	var step Step
	slowest := 0.0
	for _, rank := range r.Ranks {
		own, weight := rank.outline(), 1/rank.steps()
		for _, k := range rank.kernels {
			by := yardsticks[k.operation.kind]
			own.addTransfer(k, by.healthy, by.verdict)
		}
		step.add(own, weight/float64(len(r.Ranks)))
		step.HeadStart, slowest = max(step.HeadStart, own.HeadStart), max(slowest, own.Slow*weight)
	}
	// Ranks that a slow transfer holds up are late for their other groups, whose waiting is then that transfer's doing.
	knockOn := min(step.Waiting, slowest-step.Slow)
	step.Waiting, step.Slow = step.Waiting-knockOn, step.Slow+knockOn
	if !r.Timeline {
		step.Micros, step.Idle = step.Exposed, 0
	}
	return step
}

// outline adds up all the rank's steps, without dividing the transfers.
func (r *Rank) outline() Step {
	var all Step
	for _, t := range r.Traces {
		all.Micros, all.Computing, all.Foreign = all.Micros+t.Micros, all.Computing+t.ComputeMicros, all.Foreign+t.ForeignMicros
	}
	for _, k := range r.kernels {
		all.HeadStart += k.headStart
		all.Communicating += k.Micros - k.headStart
		all.Waiting += k.exposedWait()
		all.Exposed += k.exposedWait() + k.exposedTransfer()
	}
	all.Micros = max(all.Micros-all.HeadStart, all.Computing+all.Exposed)
	all.Idle = all.Micros - all.Computing - all.Exposed
	return all
}

// addTransfer divides the exposed part of a kernel's transfer in the proportions of the whole transfer.
func (s *Step) addTransfer(k *kernel, healthy *Expectation, verdict Verdict) {
	exposed, o := k.exposedTransfer(), k.operation
	if exposed == 0 {
		return
	}
	sound := 0.0
	if healthy != nil {
		sound = min(1, healthy.Micros/o.transfer)
		if verdict != Slow && o.whole && o.inAllowance() {
			// A time inside the allowance is what this hardware does for a training job,
			// but for what a proven fault adds.
			byFault := max(0, min(o.transfer, o.kind.Expected.Micros)-healthy.Micros)
			sound, verdict = 1-byFault/o.transfer, Slow
		}
		atPeak := min(1, healthy.AtPeak/healthy.Micros)
		s.Hardware += exposed * sound * atPeak
		s.Small += exposed * sound * (1 - atPeak)
	}
	switch rest := exposed * (1 - sound); {
	case !o.whole:
		s.Unsplit += rest
	case verdict == Slow:
		s.Slow += rest
	default:
		s.Unjudged += rest
	}
}

func (s *Step) add(other Step, weight float64) {
	for _, part := range [][2]*float64{
		{&s.Micros, &other.Micros}, {&s.Computing, &other.Computing}, {&s.Idle, &other.Idle}, {&s.Foreign, &other.Foreign},
		{&s.Communicating, &other.Communicating}, {&s.Exposed, &other.Exposed}, {&s.Waiting, &other.Waiting},
		{&s.Slow, &other.Slow}, {&s.Small, &other.Small}, {&s.Hardware, &other.Hardware},
		{&s.Unjudged, &other.Unjudged}, {&s.Unsplit, &other.Unsplit},
	} {
		*part[0] += weight * *part[1]
	}
}

// AsConfigured accounts for a step against the job's own configuration, faults included.
func (r *Recording) AsConfigured() Step {
	return r.Divide(func(k *Kind) *Expectation { return k.Expected })
}

// Step accounts for one rank's average step. It gives the Waiting, and does not divide the transfers.
func (r *Rank) Step() Step {
	var step Step
	step.add(r.outline(), 1/r.steps())
	return step
}

// Saving returns by how much a step would shorten if these kinds took the time that the function gives
// them, which is 0 to leave a kind as it is. Only the slowest rank's gain counts, as the others wait for it.
func (r *Recording) Saving(faster func(*Kind) float64) float64 {
	targets := map[*Kind]float64{}
	for _, kind := range r.Kinds() {
		targets[kind] = faster(kind)
	}
	most := 0.0
	for _, rank := range r.Ranks {
		saved := 0.0
		for _, k := range rank.kernels {
			if o := k.operation; targets[o.kind] > 0 && o.transfer > 0 {
				saved += k.exposedTransfer() * max(0, 1-targets[o.kind]/o.transfer)
			}
		}
		most = max(most, saved/rank.steps())
	}
	return most
}

// Retimed returns a step's exposed transfers, as measured and if each kind took the time that the function gives it.
// A kind for which that is 0 stays as it is. What computation hid of a transfer it is taken to hide again, and no more.
func (r *Recording) Retimed(micros func(*Kind) float64) (measured, retimed float64) {
	targets := map[*Kind]float64{}
	for _, kind := range r.Kinds() {
		if kind.replayable() {
			targets[kind] = micros(kind)
		}
	}
	for _, rank := range r.Ranks {
		weight := 1 / (rank.steps() * float64(len(r.Ranks)))
		for _, k := range rank.kernels {
			o, exposed := k.operation, k.exposedTransfer()
			measured += weight * exposed
			if target := targets[o.kind]; target > 0 {
				exposed = max(0, target-(o.transfer-exposed))
			}
			retimed += weight * exposed
		}
	}
	return measured, retimed
}
