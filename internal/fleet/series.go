package fleet

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/parse"
)

// Series is a set of runs that differ only in their hosts.
type Series struct {
	// Name is "all_reduce on 2 × 8 GPUs", with the settings in which the series differ.
	Name string
	Shape
	Settings Settings
	// Rail is the NIC or GPU to which its runs were held, where like runs were held to others.
	Rail Rail
	// Bytes is the size at which the runs are compared: the largest that most of them reached.
	Bytes   int64
	Results []*Result
	Hosts   []string
	// Compared is false where the runs are too few, or too small, to tell one host from another.
	Compared bool
	// Usual is the bandwidth of a run with no culprit in it, and Noise the standard deviation of such runs as a share.
	Usual, Noise float64
	// Faster counts the runs that are far above Usual, and too few to be taken for the healthy ones.
	Faster int
	// Groups holds the sets of hosts that are fast inside and slow across, if there are such.
	Groups [][]string

	family   family
	culprits []*Culprit
}

// Rail names the one NIC, or the one GPU, that each host of a run used. The zero value is no rail.
type Rail struct {
	NIC string
	// Device is a CUDA device's number, or its PCI address where the launcher numbers every GPU 0.
	Device string
}

// String writes "mlx5_3" or "GPU 3".
func (r Rail) String() string {
	if r.Device != "" {
		return "GPU " + r.Device
	}
	return r.NIC
}

// Result is a run as judged within its series.
type Result struct {
	*Run
	Series *Series // nil for a run that measured nothing and is like no other
	// Point is the run's figure at the size of the series, or at a smaller one that gives the same. It is zero if it
	// failed.
	Point
	// Slow is true where it is under the usual figure of its series by more than noise explains.
	Slow bool
	// Cause is what a slow or failed run is put down to, or nil.
	Cause *Culprit

	// low is true where it is under the usual figure by enough to matter, even if that may be noise.
	low bool
	// beyondBoundary is true for a run across groups that is no worse than the others there.
	beyondBoundary bool
}

// Evidence returns the row that was compared or, without one, the run's end or its start.
func (r *Result) Evidence() parse.Line { return cmp.Or(r.Line, r.Ending, r.Start) }

// Bad reports whether the run failed or was slow.
func (r *Result) Bad() bool { return r.Failed || r.Slow }

func (r *Result) poor() bool { return r.Failed || r.low }

func (r *Result) good() bool { return !r.poor() }

func (r *Result) hostsKey() string { return strings.Join(r.Hosts, "\x00") }

// family is what the series of several rails have in common.
type family struct {
	Shape
	settings string
}

func familyOf(r *Result) family { return family{r.Shape, r.Settings.key()} }

const (
	// leastHostSets is the number of different sets of hosts from which one can be told to be the odd one.
	leastHostSets = 3
	// leastBytes is the size below which a run measures latency, which rightly differs with the number of hops.
	leastBytes = 1 << 20
)

// formSeries sorts results into series, the largest first.
func formSeries(results []*Result) []*Series {
	var all []*Series
	measured := filter(results, func(r *Result) bool { return len(r.Points) > 0 && !r.Failed })
	for _, like := range groupBy(measured, familyOf) {
		railOf := railsOf(like)
		for _, onRail := range groupBy(like, railOf) {
			all = append(all, splitBySize(onRail, railOf(onRail[0]))...)
		}
	}
	slices.SortStableFunc(all, func(a, b *Series) int { return cmp.Compare(len(b.Results), len(a.Results)) })
	all = append(all, placeFailed(filter(results, func(r *Result) bool { return r.Failed }), all)...)
	for _, s := range all {
		s.Hosts = hostsOf(s.Results)
		s.Compared = s.Bytes >= leastBytes && len(groupBy(s.withHosts(), (*Result).hostsKey)) >= leastHostSets
		s.Usual = median(figures(s.Results))
	}
	return all
}

// railsOf returns what tells like runs apart by rail. A NIC's name or a GPU's number is a rail only if some host ran
// on several: otherwise it is just how that host names its NIC.
func railsOf(like []*Result) func(*Result) Rail {
	byNIC := func(r *Result) Rail { return Rail{NIC: r.NIC} }
	byDevice := func(r *Result) Rail { return Rail{Device: r.Device} }
	bySlot := func(r *Result) Rail { return Rail{Device: onlySlot(r)} }
	switch {
	case like[0].Nodes < 2:
	case someHostVaries(like, byNIC):
		return byNIC
	case !slices.ContainsFunc(like, func(r *Result) bool { return r.Device == "" }) && someHostVaries(like, byDevice):
		return byDevice
	// A scheduler that hands out any free GPU makes no rails, so every run must have matched its hosts' GPUs.
	case !slices.ContainsFunc(like, func(r *Result) bool { return onlySlot(r) == "" }) && someHostVaries(like, bySlot):
		return bySlot
	}
	return func(*Result) Rail { return Rail{} }
}

func onlySlot(r *Result) string {
	if len(r.Slots) != 1 {
		return ""
	}
	return r.Slots[0]
}

func someHostVaries(like []*Result, railOf func(*Result) Rail) bool {
	first := map[string]Rail{}
	for _, r := range like {
		for _, host := range r.Hosts {
			if rail, seen := first[host]; seen && rail != railOf(r) {
				return true
			}
			first[host] = railOf(r)
		}
	}
	return false
}

// splitBySize makes a series of the runs that reach the largest size that most do, and goes on with the others.
func splitBySize(like []*Result, rail Rail) []*Series {
	var all []*Series
	for len(like) > 0 {
		s := newSeries(like[0], rail)
		s.Bytes = commonSize(like)
		var others []*Result
		isOnPlateau := plateauOf(like, s.Bytes)
		for _, r := range like {
			point, reached := r.At(s.Bytes)
			// A host that is slow enough to run into a time limit loses its last rows, and must still be compared.
			if last := r.Points[len(r.Points)-1]; !reached && isOnPlateau(last.Bytes) {
				point, reached = last, true
			}
			if reached {
				r.Point = point
				s.add(r)
			} else {
				others = append(others, r)
			}
		}
		all, like = append(all, s), others
	}
	return all
}

func newSeries(first *Result, rail Rail) *Series {
	return &Series{Shape: first.Shape, Settings: first.Settings, Rail: rail, family: familyOf(first)}
}

func (s *Series) add(r *Result) { r.Series, s.Results = s, append(s.Results, r) }

// commonSize returns the largest size that at least half as many runs reach as any other.
func commonSize(like []*Result) int64 {
	reached, most := map[int64]int{}, 0
	for _, r := range like {
		for _, point := range r.Points {
			reached[point.Bytes]++
			most = max(most, reached[point.Bytes])
		}
	}
	maps.DeleteFunc(reached, func(_ int64, runs int) bool { return 2*runs < most })
	return slices.Max(slices.Collect(maps.Keys(reached)))
}

// plateauOf returns a test for the sizes at which the fastest of some runs is as fast as at this one.
func plateauOf(like []*Result, bytes int64) func(int64) bool {
	figure := func(r *Result, bytes int64) float64 { point, _ := r.At(bytes); return point.BusBW }
	fastest := slices.MaxFunc(like, func(a, b *Result) int { return cmp.Compare(figure(a, bytes), figure(b, bytes)) })
	const flat = 0.05
	return func(other int64) bool { return math.Abs(figure(fastest, other)/figure(fastest, bytes)-1) <= flat }
}

// placeFailed adds each failed run to the series that best agrees with all that it got to print.
// It returns new series for those that fit none.
func placeFailed(failed []*Result, measured []*Series) []*Series {
	type likeness struct {
		family
		nic, device, slot string
	}
	var unplaced []*Result
	likenessOf := func(r *Result) likeness { return likeness{familyOf(r), r.NIC, r.Device, onlySlot(r)} }
	for _, like := range groupBy(failed, likenessOf) {
		fitting := filter(measured, func(s *Series) bool { return s.admits(like[0]) })
		if len(fitting) > 0 {
			unshown := func(s *Series) int { return len(differing(like[0].Settings, s.Settings)) }
			nearest := slices.MinFunc(fitting, func(a, b *Series) int { return unshown(a) - unshown(b) })
			for _, r := range like {
				nearest.add(r)
			}
		} else if like[0].Ranks > 0 {
			unplaced = append(unplaced, like...)
		}
	}
	var added []*Series
	for _, like := range groupBy(unplaced,
		func(r *Result) likeness { return likeness{family: familyOf(r), nic: r.NIC} }) {
		s := newSeries(like[0], Rail{NIC: like[0].NIC})
		for _, r := range like {
			s.add(r)
		}
		added = append(added, s)
	}
	return added
}

// printedLate reports whether a run that dies early may fail to show a setting that it had.
func (r *Run) printedLate(name string) bool {
	return r.Settings[name] == "" &&
		(r.Ranks == 0 || name == Release || name == "-d" || name == "-o" || r.SettingsLogged && !isFlag(name))
}

func (s *Series) admits(r *Result) bool {
	// What the run did not get to print is taken to agree.
	shown := Shape{cmp.Or(r.Collective, s.Collective), r.Nodes, cmp.Or(r.Ranks, s.Ranks), cmp.Or(r.GPU, s.GPU)}
	if shown != s.Shape {
		return false
	}
	if s.Rail != (Rail{}) && !slices.Contains([]Rail{{NIC: r.NIC}, {Device: r.Device}, {Device: onlySlot(r)}}, s.Rail) {
		return false
	}
	return !slices.ContainsFunc(differing(r.Settings, s.Settings), func(name string) bool {
		return !r.printedLate(name)
	})
}

// withHosts returns the results that say something about hosts.
func (s *Series) withHosts() []*Result {
	return filter(s.Results, func(r *Result) bool { return len(r.Hosts) > 0 })
}

func hostsOf(results []*Result) []string {
	return hostlist.Sorted(slices.Collect(maps.Keys(byHost(results))))
}

func byHost(results []*Result) map[string][]*Result {
	runs := map[string][]*Result{}
	for _, r := range results {
		for _, host := range r.Hosts {
			runs[host] = append(runs[host], r)
		}
	}
	return runs
}

// figures returns the bandwidths of the runs that did not fail.
func figures(results []*Result) []float64 {
	var values []float64
	for _, r := range results {
		if !r.Failed && r.BusBW > 0 {
			values = append(values, r.BusBW)
		}
	}
	return values
}

// Median returns the middle bandwidth of the runs that did not fail, or 0.
func Median(results []*Result) float64 { return median(figures(results)) }

// Typical returns the run of median bandwidth or, where all failed, the first that shows how.
func Typical(results []*Result) *Result {
	middle := Median(results)
	return cmp.Or(
		firstOf(results, func(r *Result) bool { return !r.Failed && r.BusBW == middle }),
		firstOf(results, func(r *Result) bool { return r.Ending.Seen() }),
		results[0])
}

// Healthy returns the runs of the series that reach its usual figure.
func (s *Series) Healthy() []*Result { return filter(s.Results, (*Result).good) }

// Share is the run's bandwidth as a share of the usual one in its series. It is 0 for a run that failed.
func (r *Result) Share() float64 {
	if r.Failed || r.Series == nil || r.Series.Usual == 0 {
		return 0
	}
	return r.BusBW / r.Series.Usual
}

// WorstFirst sorts runs by their share of the usual figure. Those that failed come last, since they have none.
func WorstFirst(results []*Result) []*Result {
	return slices.SortedStableFunc(slices.Values(results), func(a, b *Result) int {
		return cmp.Compare(cmp.Or(a.Share(), math.Inf(1)), cmp.Or(b.Share(), math.Inf(1)))
	})
}
