package fleet

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// Effect is a difference in settings that goes with faster or with failing runs.
type Effect struct {
	// Names holds the settings that differ. Several always changed together, so the runs cannot say which matters.
	Names         []string
	Better, Worse Side
	// Bytes is the size at which the sides are compared. It is 0 where the worse side only failed.
	Bytes int64
	// SameHosts is false where the sides never ran on the same hosts, which may then be the cause.
	SameHosts bool
}

// Side is the runs with one choice of settings.
type Side struct {
	*Series
	Runs, Failed int
	BusBW        float64 // the median, or 0 where all failed
}

// Fails reports whether the effect is on the runs' ending rather than on their speed.
func (e Effect) Fails() bool { return e.Bytes == 0 }

// strength orders effects: failures first, then by the ratio of speeds.
func (e Effect) strength() float64 {
	if e.Fails() {
		return math.Inf(1)
	}
	return e.Better.BusBW / e.Worse.BusBW
}

// Effects compares the series that differ in their settings and in nothing else, the strongest effect first.
// Each series is set beside the ones that differ from it least.
func (a *Analysis) Effects() []Effect {
	type likeness struct {
		Shape
		Rail
	}
	var effects []Effect
	for _, like := range groupBy(a.Series, func(s *Series) likeness { return likeness{s.Shape, s.Rail} }) {
		for _, pair := range nearestPairs(like) {
			if effect, matters := compareSettings(pair[0], pair[1]); matters {
				effects = append(effects, effect)
			}
		}
	}
	slices.SortStableFunc(effects, func(a, b Effect) int { return cmp.Compare(b.strength(), a.strength()) })
	// One change, tried under several other settings, is told once.
	change := func(e Effect) string {
		return e.Better.Settings.Only(e.Names).key() + "\n" + e.Worse.Settings.Only(e.Names).key() + "\n" +
			string(e.Better.Collective)
	}
	var told []Effect
	for _, same := range groupBy(effects, change) {
		told = append(told, same[0])
	}
	return told
}

// nearestPairs pairs the series that differ in one setting: each with the fastest of those. A series that has
// no such neighbour is paired with the fastest of all.
func nearestPairs(like []*Series) [][2]*Series {
	faster := func(a, b *Series) int { return cmp.Compare(a.Usual, b.Usual) }
	var all []Settings
	for _, s := range like {
		all = append(all, s.Settings)
	}
	var pairs [][2]*Series
	paired := map[*Series]bool{}
	for _, name := range differing(all...) {
		others := func(s *Series) string {
			rest := maps.Clone(s.Settings)
			delete(rest, name)
			return rest.key()
		}
		for _, neighbours := range groupBy(like, others) {
			best := slices.MaxFunc(neighbours, faster)
			for _, s := range filter(neighbours,
				func(s *Series) bool { return s.Settings[name] != best.Settings[name] }) {
				pairs, paired[s] = append(pairs, [2]*Series{best, s}), true
			}
		}
	}
	best := slices.MaxFunc(like, faster)
	for _, s := range like {
		if !paired[s] && s.family != best.family {
			pairs = append(pairs, [2]*Series{best, s})
		}
	}
	return pairs
}

// leastEffect is the ratio of speeds below which a setting is not said to matter.
const leastEffect = 1.08

func compareSettings(one, other *Series) (Effect, bool) {
	effect := Effect{Names: differing(one.Settings, other.Settings), Bytes: sharedSize(one, other)}
	if other.Bytes == 0 {
		effect.Names = filter(effect.Names, func(name string) bool { return !other.Results[0].printedLate(name) })
	}
	// What a culprit explains says nothing of a setting.
	blameless := func(r *Result) bool { return r.Cause == nil || r.Cause.Kind == Scatter }
	sides := [2][]*Result{filter(one.Results, blameless), filter(other.Results, blameless)}
	onBoth := [2][]*Result{onHostsOf(sides[0], sides[1]), onHostsOf(sides[1], sides[0])}
	if effect.SameHosts = len(onBoth[0]) > 0; effect.SameHosts {
		sides = onBoth
	}
	effect.Better, effect.Worse = sideOf(one, sides[0], effect.Bytes), sideOf(other, sides[1], effect.Bytes)
	if effect.Worse.mostlyFails() != effect.Better.mostlyFails() {
		if effect.Bytes = 0; effect.Better.mostlyFails() {
			effect.Better, effect.Worse = effect.Worse, effect.Better
		}
		return effect, len(effect.Names) > 0 && effect.Better.Runs > 0
	}
	if effect.Worse.BusBW > effect.Better.BusBW {
		effect.Better, effect.Worse = effect.Worse, effect.Better
	}
	least := max(leastEffect, 1+2*max(one.Noise, other.Noise))
	return effect, effect.Worse.BusBW > 0 && effect.strength() >= least
}

func (s Side) mostlyFails() bool { return 2*s.Failed > s.Runs }

// sharedSize returns the largest size that runs of both series measured, or 0.
func sharedSize(one, other *Series) int64 {
	for _, point := range slices.Backward(Typical(one.Results).Points) {
		if _, shared := Typical(other.Results).At(point.Bytes); shared && point.Bytes <= min(one.Bytes, other.Bytes) {
			return point.Bytes
		}
	}
	return 0
}

// onHostsOf returns the runs whose hosts also made one of the other runs.
func onHostsOf(runs, others []*Result) []*Result {
	used := map[string]bool{}
	for _, r := range others {
		used[r.hostsKey()] = true
	}
	return filter(runs, func(r *Result) bool { return used[r.hostsKey()] })
}

func sideOf(s *Series, runs []*Result, bytes int64) Side {
	var values []float64
	for _, r := range runs {
		if point, measured := r.At(bytes); measured && !r.Failed {
			values = append(values, point.BusBW)
		}
	}
	return Side{Series: s, Runs: len(runs), Failed: count(runs, func(r *Result) bool { return r.Failed }),
		BusBW: median(values)}
}

// Words writes the side's values of some settings.
func (s Side) Words(names []string) string {
	var parts []string
	for _, name := range names {
		parts = append(parts, Word(name, s.Settings[name]))
	}
	return strings.Join(parts, ", ")
}

// Scalings returns the sets of series that differ in their number of nodes and in nothing else, each by rising count.
// On one node, the number of GPUs takes that place.
func (a *Analysis) Scalings() [][]*Series {
	type likeness struct {
		family
		Rail
	}
	measured := filter(a.Series, func(s *Series) bool { return s.Usual > 0 })
	overNodes := func(s *Series) likeness {
		return likeness{family{Shape{Collective: s.Collective, GPU: s.GPU, Ranks: s.Ranks / max(1, s.Nodes)},
			s.family.settings}, s.Rail}
	}
	overGPUs := func(s *Series) likeness {
		rest := maps.Clone(s.Settings)
		delete(rest, "-g")
		return likeness{family{Shape{Collective: s.Collective, GPU: s.GPU}, rest.key()}, s.Rail}
	}
	sets := append(groupBy(measured, overNodes),
		groupBy(filter(measured, func(s *Series) bool { return s.Nodes == 1 }), overGPUs)...)
	var scalings [][]*Series
	for _, set := range sets {
		slices.SortStableFunc(set, func(a, b *Series) int { return cmp.Compare(a.Ranks, b.Ranks) })
		if set = slices.CompactFunc(set, func(a, b *Series) bool { return a.Ranks == b.Ranks }); len(set) > 1 {
			scalings = append(scalings, set)
		}
	}
	return scalings
}
