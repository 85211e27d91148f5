package fleet

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/variables"
	"github.com/ncclscope/ncclscope/parse"
)

// Of compares the runs of a job, and those of the saved results among its inputs.
// It returns nil unless there are two or more.
func Of(job *model.Job) *Analysis {
	var runs []*Run
	var switches []parsed.Switch
	for _, input := range job.Inputs {
		for _, saved := range input.Documents.SavedRuns {
			runs = append(runs, savedRun(input.Path, saved))
		}
		switches = append(switches, input.Documents.Switches...)
	}
	// The tables of processes that each ran alone are no measurement of their hosts.
	tables := count(job.Benchmarks, func(b *model.Benchmark) bool { return b.Table.Copies <= 1 })
	if len(runs)+tables < 2 {
		return nil
	}
	ofHost := variablesOfHosts(job)
	for i, benchmark := range job.Benchmarks {
		if benchmark.Table.Copies <= 1 {
			run := tableRun(benchmark, job.VariablesOf(benchmark), ofHost)
			run.Table, runs = i, append(runs, run)
		}
	}
	for _, launch := range job.Launches {
		if len(launch.Tables) == 0 && isFailure(launch.Outcome) {
			runs = append(runs, &Run{Start: launch.Start, Ending: launch.Ending, Mentioned: launch.Hosts,
				Settings: Settings{},
				Outcome:  string(launch.Outcome), Failed: true, Table: -1})
		}
	}
	nameHostsByFile(runs)
	dropLabels(runs)
	return Analyze(runs, switches)
}

// dropLabels removes the variables that only label a run, such as a path with the job's id in it. They would make
// every run unlike every other.
func dropLabels(runs []*Run) {
	uses, values := map[string]int{}, map[string]map[string]bool{}
	for _, r := range runs {
		for name, value := range r.Settings {
			if _, known := variables.Lookup(name); name == Release || isFlag(name) || known && !strings.Contains(value, "/") {
				continue
			}
			if uses[name]++; values[name] == nil {
				values[name] = map[string]bool{}
			}
			values[name][value] = true
		}
	}
	hostSets := len(groupBy(resultsOf(runs), (*Result).hostsKey))
	for name, distinct := range values {
		// On the same hosts, a new value for each run is an experiment.
		if len(distinct) >= leastHostSets && hostSets >= leastHostSets && 2*len(distinct) >= uses[name] {
			for _, r := range runs {
				delete(r.Settings, name)
			}
		}
	}
}

// nameHostsByFile gives hosts to the runs that failed before they listed any, as they do when one host's driver is
// broken. It trusts the names of files only where those of the other runs spell out exactly their hosts.
func nameHostsByFile(runs []*Run) {
	hostless := filter(runs, func(r *Run) bool { return r.Failed && len(r.Hosts) == 0 && r.Saved == "" })
	if len(hostless) == 0 {
		return
	}
	known := map[string]bool{}
	for _, r := range runs {
		for _, host := range slices.Concat(r.Hosts, r.Mentioned) {
			known[host] = true
		}
	}
	listed := filter(runs, func(r *Run) bool { return len(r.Hosts) > 0 && r.Saved == "" })
	sizes := map[int]bool{}
	for _, r := range listed {
		if sizes[r.Nodes] = true; !slices.Equal(hostsIn(r.Start.Path, known), r.Hosts) {
			return
		}
	}
	for _, r := range hostless {
		if hosts := hostsIn(r.Start.Path, known); sizes[len(hosts)] {
			r.Hosts, r.Nodes, r.Mentioned = hosts, len(hosts), nil
		}
	}
}

// hostsIn returns the known hosts that stand in a file's name as whole words.
func hostsIn(path string, known map[string]bool) []string {
	name := filepath.Base(path)
	edges := []int{-1}
	for at, c := range name + "." {
		if !unicode.IsLetter(c) && !unicode.IsDigit(c) {
			edges = append(edges, at)
		}
	}
	var hosts []string
	for i, before := range edges {
		for _, end := range edges[i+1:] {
			if known[name[before+1:end]] {
				hosts = append(hosts, name[before+1:end])
			}
		}
	}
	return hostlist.Sorted(hosts)
}

func isFailure(outcome model.Outcome) bool { return outcome == model.Failed || outcome == model.Hung }

func savedRun(path string, saved parsed.SavedRun) *Run {
	run := &Run{
		Shape: Shape{Collective: saved.Collective, Nodes: saved.Nodes, Ranks: saved.Ranks, GPU: saved.GPU},
		Start: saved.Source, Hosts: hostlist.Sorted(saved.Hosts), Settings: Settings{}, NIC: saved.NIC,
		Device: saved.Device, Slots: saved.Slots,
		Outcome: saved.Outcome, Failed: saved.Failed, Table: -1, Saved: path,
	}
	if len(run.Hosts) != run.Nodes {
		run.Hosts = nil
	}
	for name, value := range saved.Settings {
		run.set(name, value)
	}
	for _, point := range saved.Points {
		run.addPoint(Point{Bytes: point.Bytes, BusBW: point.BusBW, Expected: point.Expected})
	}
	return run
}

func tableRun(b *model.Benchmark, env facts.Env, ofHost map[string]bool) *Run {
	table := b.Table
	run := &Run{
		Shape: Shape{Collective: b.Collective.Value, Ranks: table.Ranks}, Start: table.Start, Settings: Settings{},
	}
	run.readDevices(b)
	for name, value := range env {
		if !ofHost[name] {
			run.set(name, value.Value)
		}
	}
	run.readFlags(table)
	run.SettingsLogged = b.Communicator != nil
	if c := b.Cluster; c != nil && c.Basis.Version > facts.Assumed {
		run.Settings[Release] = c.Version.String()
	} else if table.Version != 0 {
		run.Settings[Release] = table.Version.String()
	}
	wrong := table.OutOfBounds > 0
	for _, row := range table.Rows {
		wrong = wrong || row.OutOfPlace.Wrong > 0 || row.InPlace.Wrong > 0
		run.addPoint(Point{Bytes: row.Bytes, BusBW: rowBusBW(row, run.Collective, table.Ranks), Line: row.Line})
	}
	outcome := b.Launch.Outcome
	switch {
	case wrong:
		outcome = model.Failed
	case table.Finished:
		outcome = model.Finished
	}
	// A run that a timeout killed leaves a header and nothing else.
	neverBegan := len(table.Rows) == 0 && outcome == model.OutcomeUnknown
	run.Outcome, run.Failed = string(outcome), isFailure(outcome) || neverBegan
	if run.Failed {
		run.Ending = cmp.Or(table.Footer, b.Launch.Ending)
	}
	return run
}

// rowBusBW returns the bus bandwidth of the faster half of a row, or 0.
func rowBusBW(row parsed.Row, collective parse.Collective, ranks int) float64 {
	best := max(row.OutOfPlace.BusBandwidth, row.InPlace.BusBandwidth)
	// Two decimals say little of a small figure, and the time says more.
	const coarse = 0.25
	if micros := row.OutOfPlace.Micros; best < coarse && micros > 0 && collective != "" && ranks > 1 {
		micros = min(micros, cmp.Or(row.InPlace.Micros, micros))
		return collective.BusFactor(ranks) * float64(row.Bytes) / micros / 1e3
	}
	return best
}

// addPoint keeps the points sorted. Of the cycles of a repeated size it keeps the best.
func (r *Run) addPoint(point Point) {
	if point.Bytes <= 0 || !(point.BusBW > 0) {
		return
	}
	i, found := slices.BinarySearchFunc(r.Points, point, func(a, b Point) int { return cmp.Compare(a.Bytes, b.Bytes) })
	if !found {
		r.Points = slices.Insert(r.Points, i, point)
	} else if point.BusBW > r.Points[i].BusBW {
		r.Points[i] = point
	}
}

func (r *Run) readDevices(b *model.Benchmark) {
	var hosts, models, devices []string
	for _, host := range b.Hosts {
		hosts = append(hosts, host.Name)
	}
	for _, device := range b.Table.Devices {
		models, devices = append(models, device.GPU), append(devices, strconv.Itoa(device.Device))
		if device.BusID != "" && !slices.Contains(r.Slots, device.BusID) {
			r.Slots = append(r.Slots, device.BusID)
		}
	}
	r.GPU, r.Nodes = strings.Join(slices.Compact(slices.Sorted(slices.Values(models))), ", "), len(hosts)
	if listed := len(b.Table.Devices); listed >= b.Table.Ranks*max(1, b.Table.Groups) {
		r.Hosts = hostlist.Sorted(hosts)
	} else {
		r.Mentioned = hosts
	}
	switch {
	case len(r.Hosts) > 0:
	case len(b.Table.Rows) == 0:
		r.Nodes, r.Ranks, r.Mentioned = 0, 0, b.Launch.Hosts
	case b.Cluster != nil:
		r.Nodes, r.Ranks = b.Cluster.Nodes(), b.Cluster.Ranks()
	}
	if len(slices.Compact(devices)) == 1 {
		r.Device = devices[0]
	}
}

// set records a setting, unless it cannot bear on the speed.
func (r *Run) set(name, value string) {
	variable, _ := variables.Lookup(name)
	switch {
	case value == "", variable.Kind == variables.Logging, slices.Contains(addresses, name):
	case name == "NCCL_IB_HCA" && !strings.ContainsAny(value, ",^"):
		r.NIC, _, _ = strings.Cut(strings.TrimPrefix(value, "="), ":")
	default:
		r.Settings[name] = value
	}
}

// addresses are the variables that name a process or a host, and so differ between like runs.
var addresses = []string{"NCCL_COMM_ID", "NCCL_HOSTID", "NCCL_MNNVL_CLIQUE_ID", "NCCL_TESTS_DEVICE"}

// readFlags records the flags of nccl-tests that change the figures.
func (r *Run) readFlags(table *parsed.Table) {
	add := func(given bool, flag string, value int) {
		if given {
			r.Settings[flag] = strconv.Itoa(value)
		}
	}
	add(table.GPUsPerThread > 1, "-g", table.GPUsPerThread)
	add(table.Threads > 1, "-t", table.Threads)
	add(table.Aggregated > 1, "-m", table.Aggregated)
	add(table.Unaligned > 0, "-u", table.Unaligned)
	add(table.DeviceKernel > 0, "-D", table.DeviceKernel)
	add(table.CUDAGraph, "-G", 1)
	add(table.Registered, "-R", 1)
	add(table.Blocking, "-z", 1)
	if table.Groups > 1 && r.Settings["NCCL_TESTS_SPLIT"] == "" && r.Settings["NCCL_TESTS_SPLIT_MASK"] == "" {
		r.Settings["NCCL_TESTS_SPLIT"] = "MOD " + strconv.Itoa(table.Groups)
	}
	if len(table.Rows) == 0 {
		return
	}
	if datatype := table.Rows[0].Datatype; datatype != "float" && datatype != "" {
		r.Settings["-d"] = datatype
	}
	if op := table.Rows[0].ReduceOp; op != "sum" && op != "none" && op != "" {
		r.Settings["-o"] = op
	}
}

// variablesOfHosts returns the variables on which the hosts of one launch differ by design, such as the names of
// their interfaces. These belong to a host, and make no run unlike another.
func variablesOfHosts(job *model.Job) map[string]bool {
	ofHost := map[string]bool{}
	for _, launch := range job.Launches {
		first := facts.Env{}
		for _, process := range model.OnePerHost(launch.Processes) {
			for name, value := range process.Env {
				if earlier, seen := first[name]; seen && earlier.Value != value.Value {
					variable, _ := variables.Lookup(name)
					ofHost[name] = variable.PerHost
				}
			}
			maps.Copy(first, process.Env)
		}
	}
	return ofHost
}
