package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// orderly returns a fleet with no noise, whose hosts are n000, n001 and on.
func orderly(hosts int) *world {
	w := newWorld(1, hosts)
	w.hosts = hostlist.Sorted(w.hosts)
	return w
}

func verdictsOf(a *Analysis, verdict Verdict) string {
	var names []string
	for _, host := range filter(a.Hosts, func(h HostVerdict) bool { return h.Verdict == verdict }) {
		names = append(names, host.Name)
	}
	return hostlist.Compress(names)
}

func TestUnlikeRunsAreNotCompared(t *testing.T) {
	for name, change := range map[string]func(*Run){
		"a variable": func(r *Run) { r.Settings["NCCL_ALGO"] = "Tree" },
		"a flag":     func(r *Run) { r.Settings["-g"] = "8" },
		"release":    func(r *Run) { r.Settings[Release] = "2.18.5" },
		"GPU":        func(r *Run) { r.GPU = "A100" },
		"GPU count":  func(r *Run) { r.Ranks = 8 },
		"collective": func(r *Run) { r.Collective = parse.AllToAll },
		"size":       func(r *Run) { r.Points[0].Bytes /= 64 },
	} {
		w := orderly(8)
		w.slow["n000"] = 0.5
		w.allPairs(0)
		for _, run := range filter(w.runs, func(r *Run) bool { return r.Hosts[0] == "n000" }) {
			change(run)
		}
		a := Analyze(w.runs, nil)
		if got := blamed(a); len(got) > 0 {
			t.Errorf("the runs of n000 differ in %s, and yet: %q", name, got)
		}
		if got := verdictsOf(a, Untested); name == "a variable" && got != "n000" {
			t.Errorf("only n000 ran with the variable, and the untested hosts are %q", got)
		}
	}
}

func TestARunThatIsCutShortOnThePlateauIsCompared(t *testing.T) {
	w := orderly(6)
	w.slow["n002"] = 0.1
	for _, run := range w.allPairs(0).runs {
		last := run.Points[0]
		if run.Points[0].Bytes /= 2; last.BusBW == usualBusBW {
			run.Points = append(run.Points, last)
		}
	}
	wantBlamed(t, Analyze(w.runs, nil), "slow-host n002")
}

func TestAFewLuckyRunsBlameNobody(t *testing.T) {
	w := orderly(9).allPairs(0)
	w.runs[3].Points[0].BusBW *= 1.5
	a := Analyze(w.runs, nil)
	if wantBlamed(t, a); a.Series[0].Faster != 1 {
		t.Errorf("%d runs are counted as faster", a.Series[0].Faster)
	}
}

func TestWhatARingCannotTell(t *testing.T) {
	// n002 lies between two slow hosts, and so never had a sound partner.
	w := orderly(9)
	w.slow["n001"], w.slow["n003"] = 0.5, 0.5
	a := Analyze(w.ring().runs, nil)
	wantBlamed(t, a, "slow-host n001", "slow-host n003")
	if got := verdictsOf(a, Retest); got != "n002" || len(a.Doubts) != 1 || !slices.Contains(a.Doubts[0].Runs[0], "n002") {
		t.Errorf("to retest: %s; doubts: %+v", got, a.Doubts)
	}

	// Two racks in a ring look like two links, until a run crosses elsewhere or a map is given.
	w = orderly(8)
	w.across = 0.5
	for _, host := range w.hosts[4:] {
		w.rack[host] = 1
	}
	a = Analyze(w.ring().runs, nil)
	wantBlamed(t, a, "slow-link n000 n007", "slow-link n003 n004")
	if run := a.Doubts[0].Runs[0]; w.rack[run[0]] == w.rack[run[1]] || !strings.Contains(a.Doubts[0].Question, "boundary") {
		t.Errorf("the doubt is %+v", a.Doubts[0])
	}
	wantBlamed(t, Analyze(w.runs, leaves(w.hosts, 4)), "slow-between-groups n000 n001 n002 n003", "slow-between-groups n004 n005 n006 n007")
}

// leaves puts hosts below switches, in their order, and those below a spine.
func leaves(hosts []string, perLeaf int) []parsed.Switch {
	switches := []parsed.Switch{{Name: "spine"}}
	for group := range slices.Chunk(hosts, perLeaf) {
		leaf := parsed.Switch{Name: fmt.Sprint("leaf", len(switches))}
		for _, host := range group {
			leaf.Ports = append(leaf.Ports, parsed.SwitchPort{Host: host + ".example.org"})
		}
		switches[0].Children = append(switches[0].Children, leaf.Name)
		switches = append(switches, leaf)
	}
	return switches
}

func TestSwitchesAreNamed(t *testing.T) {
	w := orderly(12)
	a := Analyze(w.allPairs(0).runs, leaves(w.hosts, 4))
	for _, c := range []struct {
		hosts []string
		want  string
	}{
		{w.hosts[4:8], "[leaf2] true"}, {w.hosts[4:], "[leaf2 leaf3] false"}, {w.hosts[3:8], "[] false"}, {w.hosts, "[spine] true"},
	} {
		if got := fmt.Sprint(a.SwitchesOf(c.hosts, w.hosts)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.hosts, got, c.want)
		}
	}
	// A map with a loop in it must end.
	Analyze(w.runs, []parsed.Switch{{Name: "a", Children: []string{"b"}}, {Name: "b", Children: []string{"a", "absent"}}})
}

func TestRails(t *testing.T) {
	onRails := func(w *world, design func(), slow func(rail, host string) bool) *Analysis {
		for _, rail := range []string{"mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3"} {
			before := len(w.runs)
			design()
			for _, run := range w.runs[before:] {
				if run.NIC = rail; slices.ContainsFunc(run.Hosts, func(host string) bool { return slow(rail, host) }) {
					run.Points[0].BusBW *= 0.8
				}
			}
		}
		return Analyze(w.runs, nil)
	}
	w := orderly(8)
	wantBlamed(t, onRails(w, func() { w.ring() }, func(rail, host string) bool {
		return rail == "mlx5_1" && host == "n002" || host == "n006" || rail == "mlx5_3"
	}), "slow-rail n002 on mlx5_1", "slow-host n006", "slow-rail on mlx5_3")

	w = orderly(2)
	wantBlamed(t, onRails(w, func() { w.allPairs(0) }, func(rail, _ string) bool { return rail == "mlx5_2" }), "slow-rail n000 n001 on mlx5_2?")
}

func TestAPairThatAlwaysFailsStandsOutFromScatter(t *testing.T) {
	w := orderly(16)
	w.slow["n003 n009"] = 0
	for _, ranks := range []int{2, 8, 16} {
		before := len(w.runs)
		for _, run := range w.allPairs(0).runs[before:] {
			if run.Ranks = ranks; !run.Failed && w.IntN(8) == 0 {
				run.Points[0].BusBW /= 4
			}
		}
	}
	wantBlamed(t, Analyze(w.runs, nil), "slow-link n003 n009", "fleet-scatter")
}

func TestScatterIsTracedToAGPU(t *testing.T) {
	w := orderly(16).allPairs(0)
	for _, run := range w.runs {
		run.Slots = []string{fmt.Sprint("gpu", w.IntN(8)), fmt.Sprint("gpu", w.IntN(8))}
		if slices.Contains(run.Slots, "gpu5") && w.IntN(2) == 0 {
			run.Points[0].BusBW /= 10
		}
	}
	a := Analyze(w.runs, nil)
	if wantBlamed(t, a, "fleet-scatter"); a.Culprits[0].Slot != "gpu5" {
		t.Errorf("the scatter goes with %q", a.Culprits[0].Slot)
	}
}

func TestEffectsOfSettings(t *testing.T) {
	w := orderly(2)
	for _, algo := range []string{"Ring", "Tree"} {
		for _, qps := range []string{"1", "4"} {
			run := w.run(w.hosts...)
			if run.Settings = (Settings{"NCCL_ALGO": algo, "NCCL_IB_QPS_PER_CONNECTION": qps}); algo == "Tree" {
				run.Points[0].BusBW *= 1.5
			}
		}
	}
	crash := w.run(w.hosts...)
	crash.Settings, crash.Failed, crash.Points = Settings{"NCCL_ALGO": "NVLS", "NCCL_IB_QPS_PER_CONNECTION": "1"}, true, nil
	var got []string
	for _, e := range Analyze(w.runs, nil).Effects() {
		got = append(got, fmt.Sprint(e.Better.Words(e.Names), " over ", e.Worse.Words(e.Names), " ", e.Fails(), " ", e.SameHosts))
	}
	want := []string{"NCCL_ALGO=Tree over NCCL_ALGO=NVLS true true", "NCCL_ALGO=Tree over NCCL_ALGO=Ring false true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSweepsOverTime(t *testing.T) {
	// weeks makes a sweep for each slow host, of which the last is in logs.
	weeks := func(slowHosts ...string) *world {
		w := orderly(8)
		for week, host := range slowHosts {
			before := len(w.runs)
			w.noise, w.slow = 0.005, map[string]float64{host: 0.5}
			for _, run := range w.allPairs(0).runs[before:] {
				if week < len(slowHosts)-1 {
					run.Saved = fmt.Sprint("week", week)
				}
			}
		}
		return w
	}
	a := Analyze(weeks("n001", "n002").runs, nil)
	if wantBlamed(t, a, "slow-host n002"); fmt.Sprint(a.Record("n001")) != "[drain healthy]" {
		t.Errorf("the record of a repaired host is %v", a.Record("n001"))
	}
	wantBlamed(t, Analyze(weeks("n001", "", "n001", "").runs, nil), "slow-host n001 at times")

	// A few further runs add to the saved sweep.
	w := orderly(8)
	w.slow["n001"] = 0.5
	for pair := range slices.Chunk(w.hosts, 2) {
		w.run(pair...).Saved = "first.json"
	}
	w.run("n000", "n002")
	w.run("n001", "n003")
	a = Analyze(w.runs, nil)
	if wantBlamed(t, a, "slow-host n001"); len(a.History) > 0 {
		t.Errorf("%d sweeps", len(a.History))
	}
}

func TestScheduleRunsEachPairOnceAndNoHostTwiceInARound(t *testing.T) {
	for hosts := 2; hosts <= 33; hosts++ {
		rounds, err := Plan{Hosts: orderly(hosts).hosts}.Schedule()
		if err != nil {
			t.Fatal(err)
		}
		met, pairs := map[[2]string]bool{}, 0
		for _, round := range rounds {
			busy := map[string]bool{}
			for _, pair := range round {
				busy[pair[0]], busy[pair[1]], met[pair] = true, true, true
			}
			if pairs += len(round); len(busy) != 2*len(round) {
				t.Fatalf("%d hosts: one is twice in %v", hosts, round)
			}
		}
		if all := hosts * (hosts - 1) / 2; len(met) != all || pairs != all || len(rounds) != hosts-1+hosts%2 {
			t.Errorf("%d hosts: %d runs of %d pairs, in %d rounds", hosts, pairs, len(met), len(rounds))
		}
	}
}

func TestCommandsKeepTextFromALogAsText(t *testing.T) {
	s := &Series{
		Shape: Shape{Collective: parse.AllGather, Nodes: 2, Ranks: 16}, Bytes: 3 << 30,
		Settings: Settings{"-g": "4", Release: "2.27.7", "NCCL_ALGO": "$(id)"},
	}
	want := `(set -x; env 'NCCL_ALGO=$(id)' srun -w 'a;b,_etc_hosts' --ntasks-per-node=2 --exclusive all_gather_perf -b 3G -e 3G -g 4) >> retest.log 2>&1`
	if got := s.Command([]string{"a;b", "/etc/hosts"}); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
