package fleet

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/parse"
)

var seeds = flag.Int("seeds", 40, "the number of made-up fleets for each design")

// world is a made-up fleet, with its faults.
type world struct {
	*rand.Rand
	hosts []string
	noise float64 // the standard deviation of a run, as a share
	// slow holds what is left of the bandwidth of each slow host, and of each slow pair by its key.
	slow  map[string]float64
	flaky string // a host that is slow in half of its runs
	rack  map[string]int
	// across is what is left of the bandwidth between racks.
	across float64
	runs   []*Run
}

const usualBusBW, comparedBytes = 180, 1 << 30

func newWorld(seed uint64, hosts int) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 20)), slow: map[string]float64{}, rack: map[string]int{}}
	for i := range hosts {
		w.hosts = append(w.hosts, fmt.Sprintf("n%03d", i))
	}
	w.Shuffle(hosts, func(i, j int) { w.hosts[i], w.hosts[j] = w.hosts[j], w.hosts[i] })
	return w
}

// loss draws what a fault leaves: from four fifths down to nothing, which is a failure.
func (w *world) loss() float64 { return []float64{0.8, 0.8, 0.7, 0.5, 0.1, 0}[w.IntN(6)] }

// run makes a run on some hosts. The slowest part sets its pace.
func (w *world) run(hosts ...string) *Run {
	hosts = hostlist.Sorted(hosts)
	left := 1.0
	for _, part := range append(slices.Clone(hosts), strings.Join(hosts, " ")) {
		if share, isSlow := w.slow[part]; isSlow {
			left = min(left, share)
		}
		if part == w.flaky && w.IntN(2) == 0 {
			left = min(left, 0.6)
		}
	}
	if slices.ContainsFunc(hosts, func(host string) bool { return w.rack[host] != w.rack[hosts[0]] }) {
		left = min(left, w.across)
	}
	run := &Run{
		Shape: Shape{Collective: parse.AllReduce, Nodes: len(hosts), Ranks: 8 * len(hosts), GPU: "H100"},
		Start: parse.Line{Path: fmt.Sprint(len(w.runs), ".log"), Number: 1}, Hosts: hosts, Settings: Settings{}, Failed: left == 0, Table: -1,
	}
	if left > 0 {
		run.Points = []Point{{Bytes: comparedBytes, BusBW: usualBusBW * left * (1 + w.noise*w.NormFloat64())}}
	}
	w.runs = append(w.runs, run)
	return run
}

// allPairs runs each pair, but for a share that goes missing. A slow pair always runs.
func (w *world) allPairs(missing float64) *world {
	for i, a := range w.hosts {
		for _, b := range w.hosts[:i] {
			if _, isSlow := w.slow[pairKey(a, b)]; isSlow || w.Float64() >= missing {
				w.run(a, b)
			}
		}
	}
	return w
}

func (w *world) ring() *world {
	for i, host := range w.hosts {
		w.run(host, w.hosts[(i+1)%len(w.hosts)])
	}
	return w
}

// randomGroups shuffles the hosts into groups of a size, so many times.
func (w *world) randomGroups(size, times int) *world {
	for range times {
		order := slices.Clone(w.hosts)
		w.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		for group := range slices.Chunk(order, size) {
			if len(group) == size {
				w.run(group...)
			}
		}
	}
	return w
}

func pairKey(a, b string) string { return strings.Join(hostlist.Sorted([]string{a, b}), " ") }

// plantHosts slows the hosts at some places, and returns what must be blamed.
func (w *world) plantHosts(places ...int) (want []string) {
	for _, place := range places {
		w.slow[w.hosts[place]], want = w.loss(), append(want, "slow-host "+w.hosts[place])
	}
	return want
}

// plantLinks slows pairs of neighbours, from a place on.
func (w *world) plantLinks(from, links int) (want []string) {
	for i := range links {
		key := pairKey(w.hosts[from+2*i], w.hosts[from+2*i+1])
		w.slow[key], want = w.loss(), append(want, "slow-link "+key)
	}
	return want
}

// plantRacks shares the hosts out. The first few are slow themselves, and so in no group.
func (w *world) plantRacks(racks, slowHosts int) (want []string) {
	w.across = w.loss()
	members := make([][]string, racks)
	for i, host := range w.hosts {
		if w.rack[host] = i % racks; i >= slowHosts {
			members[i%racks] = append(members[i%racks], host)
		}
	}
	for _, rack := range members {
		want = append(want, "slow-between-groups "+strings.Join(hostlist.Sorted(rack), " "))
	}
	return want
}

// blamed writes each culprit as a line, in a fixed order.
func blamed(a *Analysis) []string {
	var lines []string
	for _, c := range a.Culprits {
		line := strings.Join(append([]string{c.Kind.Rule()}, c.Hosts...), " ")
		switch {
		case c.Kind == Boundary:
			for _, group := range c.Groups {
				lines = append(lines, line+" "+strings.Join(group, " "))
			}
			continue
		case c.AtTimes:
			line += " at times"
		case c.Kind == SlowRail:
			line += " on " + c.Rail.String()
		}
		if !c.Proven() && (c.Kind == Host || c.Kind == SlowRail) {
			line += "?"
		}
		lines = append(lines, line)
	}
	return slices.Sorted(slices.Values(lines))
}

func wantBlamed(t *testing.T, a *Analysis, want ...string) {
	t.Helper()
	if got := blamed(a); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("blamed:\n%.900s\nwant:\n%.900s", strings.Join(got, "\n"), strings.Join(slices.Sorted(slices.Values(want)), "\n"))
	}
}

// designs plant faults that their runs are enough to tell, and return what must be blamed.
var designs = map[string]func(w *world) []string{
	"all pairs": func(w *world) []string {
		slowHosts := w.IntN(3)
		want := append(w.plantHosts([]int{0, 1}[:slowHosts]...), w.plantLinks(2, w.IntN(3))...)
		w.allPairs(0.15 * w.Float64())
		return want
	},
	"racks": func(w *world) []string {
		slowHosts := w.IntN(2)
		want := append(w.plantRacks(2+w.IntN(len(w.hosts)/6-1), slowHosts), w.plantHosts([]int{0}[:slowHosts]...)...)
		if slowHosts > 0 && w.slow[w.hosts[0]] == w.across {
			want[len(want)-1] += "?" // it may as well be a rack by itself
		}
		if racks := len(want) - slowHosts; w.IntN(2) == 0 {
			key := pairKey(w.hosts[1], w.hosts[1+racks]) // inside one rack
			w.slow[key], want = w.loss(), append(want, "slow-link "+key)
		}
		w.allPairs(0.1 * w.Float64())
		return want
	},
	"a host that is slow at times": func(w *world) []string {
		w.flaky = w.hosts[0]
		want := append(w.plantHosts([]int{1}[:w.IntN(2)]...), "slow-host "+w.flaky+" at times")
		for range 1 + 48/len(w.hosts) {
			w.allPairs(0.1)
		}
		return want
	},
	"neighbours": func(w *world) []string {
		want := append(w.plantHosts([]int{0, 4}[:w.IntN(3)]...), w.plantLinks(7, w.IntN(2))...)
		w.ring()
		return want
	},
	"random groups": func(w *world) []string {
		want := w.plantHosts([]int{0, 1}[:w.IntN(3)]...)
		w.randomGroups(3+w.IntN(min(14, len(w.hosts)/6-1)), 24)
		return want
	},
	"single nodes": func(w *world) []string {
		want := w.plantHosts([]int{0, 1, 2}[:w.IntN(4)]...)
		times := 1 + w.IntN(3)
		w.randomGroups(1, times)
		for i := range want {
			if times == 1 && w.slow[w.hosts[i]] == 0 {
				want[i] += "?" // one failure may be chance
			}
		}
		return want
	},
}

func TestPlantedCulpritsAndNoOthersAreFound(t *testing.T) {
	for name, plant := range designs {
		for seed := range uint64(*seeds) {
			hosts := 12 + int(seed*7%40)
			if seed%40 == 39 {
				hosts = 256
			}
			t.Run(fmt.Sprintf("%s, seed %d, %d hosts", name, seed, hosts), func(t *testing.T) {
				w := newWorld(seed, hosts)
				w.noise = 0.02 * w.Float64()
				want := plant(w)
				wantBlamed(t, Analyze(w.runs, nil), want...)
			})
		}
	}
}

// Scatter and noise may name a link or two by chance, but they must never take a host out of service.
func TestScatterBlamesNoHost(t *testing.T) {
	for seed := range uint64(*seeds) {
		for _, design := range []string{"all pairs", "groups of four"} {
			w := newWorld(seed, 12+int(seed*7%40))
			w.noise = []float64{0.01, 0.04, 0.1}[seed%3]
			if design == "all pairs" {
				w.allPairs(0.1)
			} else {
				w.randomGroups(4, 24)
			}
			share := 0.15 + 0.3*w.Float64()
			for _, run := range w.runs {
				if w.Float64() < share {
					run.Points[0].BusBW *= 0.05 + 0.4*w.Float64()
				}
			}
			if got := blamed(Analyze(w.runs, nil)); !slices.Equal(got, []string{"fleet-scatter"}) {
				t.Errorf("%s, seed %d, with %.0f%% of the runs slow at random: %q", design, seed, 100*share, got)
			}
		}
	}
}

func TestNoiseBlamesNoHost(t *testing.T) {
	for seed := range uint64(*seeds) {
		for i, design := range []func(*world){
			func(w *world) { w.allPairs(0) }, func(w *world) { w.ring() }, func(w *world) { w.randomGroups(1, 1) },
		} {
			w := newWorld(seed, 24+int(seed*7%40))
			w.noise = 0.02 + 0.08*w.Float64()
			design(w)
			a := Analyze(w.runs, nil)
			if slices.ContainsFunc(a.Hosts, func(h HostVerdict) bool { return h.Verdict == Drain }) || len(a.CulpritsOf(Boundary)) > 0 {
				t.Errorf("design %d, seed %d, with %.0f%% of noise: %.200q", i, seed, 100*w.noise, blamed(a))
			}
		}
	}
}

// The further runs must settle what they are asked for: after them one host is proven slow, and all others healthy.
func TestFurtherRunsSettleTheDoubts(t *testing.T) {
	for seed := range uint64(*seeds) {
		size := 2 + int(seed%15)
		w := newWorld(seed, 6*size)
		w.noise = 0.01
		want := w.plantHosts(0)
		a := Analyze(w.randomGroups(size, 1).runs, nil)
		if len(a.Doubts) != 1 || len(a.Doubts[0].Runs) > min(size, 6) {
			t.Fatalf("seed %d: one slow group of %d leaves the doubts %+v", seed, size, a.Doubts)
		}
		for _, hosts := range a.Doubts[0].Runs {
			w.run(hosts...)
		}
		a = Analyze(w.runs, nil)
		wantBlamed(t, a, want...)
		if len(a.Doubts) > 0 {
			t.Errorf("seed %d: the doubts %+v are left", seed, a.Doubts)
		}
	}
}

func BenchmarkAllPairsOf256(b *testing.B) {
	w := newWorld(1, 256)
	w.noise = 0.01
	w.plantRacks(8, 1)
	w.plantHosts(0)
	w.allPairs(0)
	for b.Loop() {
		Analyze(w.runs, nil)
	}
}
