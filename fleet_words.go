package ncclscope

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
)

func (f Finding) isAlarm() bool { return f.Severity != rules.Note }

func (b Benchmark) isSlow() bool { return b.Standing != nil && *b.Standing == rules.Slow }

// summary describes a fleet in one line: "A fleet of 17 hosts with H100, NCCL 2.28.7: 810 runs of alltoall, 33 failed".
func (d fleetDescriber) summary(f *Fleet) string {
	var gpus, releases, collectives []string
	add := func(list *[]string, item string) {
		if item != "" && !slices.Contains(*list, item) {
			*list = append(*list, item)
		}
	}
	library := "NCCL"
	for _, s := range d.Series {
		gpu := s.GPU
		if r := typical(s); r.Table >= 0 && d.benchmarks[r.Table].Hardware != nil && gpu != "" && !strings.Contains(gpu, ", ") {
			gpu = *cmp.Or(d.benchmarks[r.Table].Hardware.GPU, &gpu)
		}
		if message.IdentifyGPU(s.GPU).OfAMD {
			library = "RCCL"
		}
		add(&gpus, gpu)
		add(&releases, s.Settings[fleet.Release])
		add(&collectives, string(s.Collective))
	}
	few := func(lead string, items []string, noun string) string {
		const most = 3
		switch slices.Sort(items); {
		case len(items) == 0:
			return ""
		case len(items) > most:
			return lead + words.Count(len(items), noun)
		default:
			return lead + words.List(items)
		}
	}
	subject := words.Count(len(f.Hosts), "host")
	if f.ComparesHosts {
		subject = "A fleet of " + subject
	} else if len(f.Hosts) == 0 {
		subject = "Unnamed hosts"
	}
	failures := "none"
	if _, failed := countBad(d.Results); failed > 0 {
		failures = fmt.Sprint(failed)
	}
	return fmt.Sprintf("%s%s%s: %s%s, %s failed", subject, few(" with ", gpus, "GPU model"),
		few(", "+library+" ", releases, "release"),
		words.Count(len(d.Results), "run"), few(" of ", collectives, "collective"), failures)
}

// headline is the answer where no rule has found a fault.
func (d fleetDescriber) headline(f *Fleet) string {
	_, failed := countBad(d.Results)
	unjudged := len(f.Hosts) - len(f.HostsWith(HostHealthy))
	switch {
	case len(f.Effects) > 0 && (f.Effects[0].Ratio == nil || len(d.benchmarks) == 0 && !f.ComparesHosts):
		return f.Effects[0].Message
	case failed > 0:
		return fmt.Sprintf("%d of %s failed, and no host or setting explains it.", failed,
			words.Count(len(d.Results), "run"))
	case !f.ComparesHosts && len(d.benchmarks) == 0:
		return "These runs are too few, or too unlike, to compare their hosts."
	case !f.ComparesHosts:
		return ""
	case unjudged > 0:
		return fmt.Sprintf("No host, link or switch stands out, but %d of the %d hosts could not be judged.", unjudged,
			len(f.Hosts))
	case slices.ContainsFunc(d.Compared(), isWidelySpread):
		return "No host, link or switch stands out, but the runs scatter widely."
	default:
		return "The fleet is even: no host, link or switch stands out."
	}
}

// isWidelySpread reports whether a series has so much noise that a loss of a fifth could hide in it.
func isWidelySpread(s *fleet.Series) bool {
	const wide = 0.05
	return s.Noise > wide
}

// remarks says what holds for a series as a whole.
func (d fleetDescriber) remarks(f *Fleet) []string {
	remarks := []string{}
	if standing := d.standing(f); standing != "" {
		remarks = append(remarks, standing)
	}
	compared := d.Compared()
	if i := slices.IndexFunc(compared, isWidelySpread); i >= 0 {
		remarks = append(remarks, fmt.Sprintf("The runs of %s scatter by about %.0f%% with no pattern, which can "+
			"hide a small loss. Repeat them on an idle fabric, or with more iterations.", compared[i].Name,
			100*compared[i].Noise))
	}
	if i := slices.IndexFunc(compared, func(s *fleet.Series) bool { return s.Faster > 0 }); i >= 0 {
		s := compared[i]
		best := fleet.WorstFirst(s.Healthy())[len(s.Healthy())-1]
		remarks = append(remarks, fmt.Sprintf("%d of the runs of %s reached far more than the usual %s GB/s, up to "+
			"%s on %s. Either they had settings that their output does not show, or all the others are slow.",
			s.Faster, s.Name, words.Figure(s.Usual), words.Figure(best.BusBW), words.Hosts(best.Hosts)))
	}
	if apart := len(d.Results) - countCompared(d.Results); f.ComparesHosts && apart > 0 {
		remarks = append(remarks, fmt.Sprintf("%d of the %d runs say nothing about hosts: they name none, or too "+
			"few other runs are like them.",
			apart, len(d.Results)))
	}
	return remarks
}

func countCompared(results []*fleet.Result) int {
	return len(slices.DeleteFunc(slices.Clone(results), func(r *fleet.Result) bool { return !r.IsCompared() }))
}

// standing sets the healthy runs of a fleet beside its hardware. A shortfall on known hardware is a finding, and not
// repeated.
func (d fleetDescriber) standing(f *Fleet) string {
	judged := slices.DeleteFunc(slices.Clone(f.Series), func(s FleetSeries) bool {
		return !s.Compared || s.ExpectedBusBW == nil || s.UsualBusBW == nil || s.Standing == nil
	})
	if len(judged) == 0 {
		if f.ComparesHosts {
			return "The runs were compared with each other only, and not judged against their hardware."
		}
		return ""
	}
	if slices.ContainsFunc(judged, func(s FleetSeries) bool { return *s.Standing == rules.Slow }) {
		return ""
	}
	s := judged[max(0, slices.IndexFunc(judged, func(s FleetSeries) bool { return *s.Standing != rules.Normal }))]
	figures := fmt.Sprintf("%s GB/s in %s, where %s is expected", words.Figure(*s.UsualBusBW), s.Name,
		words.Figure(*s.ExpectedBusBW))
	switch {
	case *s.Standing == rules.Normal && s.Assumed:
		return "The healthy runs are as fast as the assumed hardware allows: " + figures + "."
	case *s.Standing == rules.Normal:
		return "The healthy runs are as fast as the hardware allows: " + figures + "."
	case s.Assumed:
		return "Even the healthy runs reach " + figures + ". That rests on assumed hardware: pass --assume nics= " +
			"and nic-gbps= to settle it."
	default:
		return "The healthy runs reach " + figures + "."
	}
}

// reasonFor words the verdict on a host that was in so many bad runs.
func reasonFor(h fleet.HostVerdict, bad int) string {
	runs, c := words.Count(len(h.Results), "run"), h.Culprit
	switch {
	case c != nil && !c.Proven() && len(c.Hosts) > 1:
		return "it is one of " + words.Hosts(c.Hosts) + ", which the runs cannot tell apart"
	case c != nil && c.Open == fleet.ItsGPU:
		return fmt.Sprintf("it is in %s, but so is the GPU at %s", words.Count(len(c.Results), "bad run"), c.Slot)
	case c != nil && !c.Proven():
		return "it is the likeliest cause of " + words.Count(len(c.Results), "bad run")
	case c != nil && c.AtTimes && bad == 0:
		return "it does well now, but has been slow twice before"
	case c != nil && c.Kind == fleet.SlowRail:
		return fmt.Sprintf("%s on %s were slow or failed", words.Count(len(c.Results), "run"), c.Rail)
	case c != nil && len(h.Results) == 1:
		return "its one run was slow"
	case c != nil && bad == len(h.Results):
		return "none of its " + runs + " was good"
	case c != nil:
		return fmt.Sprintf("it is to blame for %d of its %s", len(c.Results), runs)
	case h.Verdict == fleet.Retest:
		return "none of its runs was good, but something else may explain them"
	case h.Verdict == fleet.Untested:
		return "too few runs on other hosts are like its own"
	case bad > 0:
		return fmt.Sprintf("%d of its %s were good, and the others are not put down to it", len(h.Results)-bad, runs)
	default:
		return "none of its runs was slow or failed"
	}
}
