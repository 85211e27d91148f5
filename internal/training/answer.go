package training

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Noticeable is the share of a step from which a part of it is worth anybody's time.
const Noticeable = 0.05

// Whole names what a Step is of, as in "12% of a step".
func (r *Recording) Whole() string {
	switch {
	case !r.Timeline:
		return "NCCL's time"
	case r.Steps() == 0:
		return "the recorded time"
	}
	return "a step"
}

// Answer says in a sentence or two whether the network makes the job slow.
func (r *Recording) Answer(s Step) string {
	answer := r.aboutNetwork(s)
	if transfer := s.Exposed - s.Waiting; s.Waiting >= Noticeable*s.Micros && s.Waiting <= transfer && r.Timeline {
		answer += fmt.Sprintf(" Waiting for late ranks takes %s.", words.Share(s.Waiting/s.Micros))
	}
	if s.Idle > s.Exposed && s.Idle > s.Micros/4 {
		answer += fmt.Sprintf(" The larger loss is that the GPU runs no kernel for %s of the time.",
			words.Share(s.Idle/s.Micros))
	}
	return answer
}

func (r *Recording) aboutNetwork(s Step) string {
	share := func(micros float64) string { return words.Share(micros / max(s.Micros, 1)) }
	of := func(micros float64) string { return share(micros) + " of " + r.Whole() }
	noticeable := Noticeable * s.Micros
	sound := s.Small + s.Hardware
	transfer := sound + s.Slow + s.Unjudged
	innocent, works := "The network is not your problem", "The network works as it should"
	if s.Foreign >= noticeable {
		innocent = "NCCL is not your problem"
	}
	if slices.ContainsFunc(r.Kinds(), func(k *Kind) bool { return k.Expected != nil && !k.Expected.Firm }) {
		works = "The transfers are as fast as the assumed hardware allows"
	}
	switch {
	case s.Slow >= noticeable:
		return fmt.Sprintf("The network slows this job: transfers slower than the hardware allows take %s.", of(s.Slow))
	case r.Timeline && s.Exposed < noticeable:
		return fmt.Sprintf("%s: communication that computation does not hide is %s.", innocent, of(s.Exposed))
	case transfer+s.Unsplit < noticeable:
		return fmt.Sprintf("%s: %s is waiting for late ranks, and only %s is transfer.", innocent, of(s.Waiting),
			share(transfer+s.Unsplit))
	case s.Waiting > transfer+s.Unsplit:
		return fmt.Sprintf("Late ranks cost more than the network does: waiting is %s, and transfer at most %s.",
			of(s.Waiting), share(transfer+s.Unsplit))
	case s.Unsplit >= noticeable && s.Unsplit >= s.Unjudged:
		return fmt.Sprintf("These traces cannot tell whether the network is slow: %s may be transfer, or waiting for other ranks.", of(s.Unsplit))
	case s.Unjudged >= noticeable || sound < s.Unjudged+s.Unsplit:
		return fmt.Sprintf("Transfers take up to %s. Whether the hardware allows them to be faster cannot be told.",
			of(transfer+s.Unsplit))
	case s.Slow > 0:
		return fmt.Sprintf("Some transfers are slower than the hardware allows, but that costs only %s. The others take %s.", of(s.Slow), share(sound))
	case s.Small > s.Hardware:
		return fmt.Sprintf("%s, but messages that are too small to reach its bandwidth cost %s. Send fewer, larger ones.", works, of(s.Small))
	case !r.Timeline:
		return works + "."
	}
	return fmt.Sprintf("%s. Its transfers take %s, which only faster links, fewer bytes or more overlap would shorten.",
		works, of(sound))
}

// Compares reports whether any operation is seen on two ranks, without which no waiting shows.
func (r *Recording) Compares() bool {
	return slices.ContainsFunc(r.Kinds(), func(k *Kind) bool { _, known := k.Waited(); return known })
}

// Lacks says what the traces cannot show, what was left out, and what was allowed for.
func (r *Recording) Lacks(s Step, sites map[*Group]*Site) []string {
	var lacks []string
	say := func(applies bool, format string, args ...any) {
		if sentence := fmt.Sprintf(format, args...); applies && !slices.Contains(lacks, sentence) {
			lacks = append(lacks, sentence)
		}
	}
	const bound = "each transfer time is only an upper bound, and none is called slow."
	say(r.Timeline && r.WorldSize == 0, "The trace does not say which rank it is of, so "+bound)
	say(len(r.Ranks) < r.WorldSize,
		"Not every rank has a trace. Where a group's other ranks are missing, "+bound+" Record them all.")
	var unmatched, sends, sizeless, shared, guessed bool
	for _, kind := range r.Kinds() {
		g := kind.Group
		if sends = sends || kind.Collective == parse.SendRecv; kind.Collective == parse.SendRecv {
			continue
		}
		sizeless = sizeless || kind.Bytes == 0 && g.Size > 0
		shared = shared || kind.Expected != nil && kind.Sharing() > Noticeable
		guessed = guessed || g.Guessed
		unmatched = unmatched || slices.ContainsFunc(kind.Operations, func(o *Operation) bool {
			return len(o.kernels) < len(g.Traced)
		})
		if err := sites[g].Lacks; err != nil {
			say(true, "No time can be expected, as %v.", err)
		}
		if kind.Verdict() == CannotTell && kind.Expected != nil && s.Unjudged > 0 {
			say(true, "%s", kind.whyUnjudged())
		}
	}
	lacks = slices.DeleteFunc(lacks, func(sentence string) bool { return sentence == "" })
	say(unmatched,
		"Some kernels could not be found on the other ranks: the traces cover different operations, or lack some.")
	say(guessed, "The traces name no process group, so their operations are taken to be of all ranks.")
	say(sends, "Sends and receives are not split into waiting and transfer, as a trace does not name their peers. "+
		"A pipeline's bubbles are among them.")
	say(sizeless, "Some kernels have no size: those of a CUDA graph or a coalesced call, and in an older PyTorch all, "+
		"unless recorded with record_shapes=True.")
	say(shared, "Kernels that share the GPU with computation run slower than a benchmark's, so they may take up to %g times as long "+
		"before they are called slow.", sharingFactor)
	say(s.Foreign > Noticeable/5*s.Micros,
		"Kernels that seem to communicate without NCCL, such as an inference engine's own all-reduce, "+
			"take %s of %s. They count as computation here.", words.Share(s.Foreign/max(s.Micros, 1)), r.Whole())
	say(s.HeadStart > Noticeable*s.Micros,
		"The ranks' profilers did not start together. That made a rank wait up to %s in its "+
			"first step, which is left out.", words.Duration(s.HeadStart))
	say(r.Timeline && r.Steps() == 0,
		"The traces mark no steps. Give the profiler a schedule, and call prof.step() after each.")
	say(r.Steps() == 1, "One step cannot tell a habit from chance. Record three or more.")
	say(!r.Timeline, "NCCL Inspector sees no computation, so how much of this a step waits for cannot be told.")
	return lacks
}

// whyUnjudged says why a transfer that is over its allowance is not called slow. It is empty where a rank is missing.
func (k *Kind) whyUnjudged() string {
	_, whole := k.measured()
	switch {
	case !whole:
		return ""
	case k.Bytes < smallestJudged:
		return "Transfers under 1 MiB are not called slow, since the replay knows their latency only roughly."
	case k.Varying && k.Collective == parse.AllToAll:
		return "An alltoall with uneven parts is not called slow, since its busiest pair of ranks sets its time."
	case !k.Expected.Firm:
		return "Some transfers take longer than the assumed hardware would. State the hardware with --assume, or pass the job's INFO log."
	}
	return "An operation that ran slowly only once is not called slow. Record more steps."
}
