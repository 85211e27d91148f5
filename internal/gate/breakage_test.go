package gate

import (
	"cmp"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
)

var rounds = flag.Int("rounds", 2, "how many runs to try each breakage and each harmless change on")

// trial is a generated healthy run, about to be changed.
type trial struct {
	*testing.T
	*rand.Rand
	job    fixtures.Job
	logged bool // with NCCL_DEBUG=INFO
	files  files
	hints  hardware.Hints
}

var shapes = []fixtures.Job{
	{Machine: fixtures.A100, Nodes: 1, Version: "2.18.5"},
	{Machine: fixtures.A100, Nodes: 2, Version: "2.11.4"},
	{Machine: fixtures.A100, Nodes: 3, Collective: "reduce_scatter"},
	{Machine: fixtures.H100, Nodes: 1, Version: "2.27.7"},
	{Machine: fixtures.H100, Nodes: 2, Version: "2.23.4", Collective: "all_gather"},
	{Machine: fixtures.H100, Nodes: 2},
	{Machine: fixtures.H100, Nodes: 4},
}

// needs says which shapes a change applies to.
type needs struct{ network, log bool }

func newTrial(t *testing.T, seed uint64, needs needs) *trial {
	r := &trial{T: t, Rand: rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(t.Name())))))}
	for r.job = pick(r, shapes...); needs.network && r.job.Nodes == 1; {
		r.job = pick(r, shapes...)
	}
	r.job.Seed, r.logged = r.Uint64(), needs.log || r.IntN(2) == 0
	r.files = files{"job.log": r.output(r.job)}
	nics, gbps := "4", "200"
	if r.job.Machine == fixtures.H100 {
		nics, gbps = "8", "400"
	}
	stated := map[string]string{"nodes": strconv.Itoa(r.job.Nodes), "net": "ib", "nics": nics, "nic-gbps": gbps, "nccl": cmp.Or(r.job.Version, "2.21.5")}
	for key, value := range stated {
		if err := r.hints.Assume(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func pick[T any](r *trial, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r *trial) output(job fixtures.Job) string {
	if r.logged {
		return written(r.T, job.WriteLog)
	}
	return written(r.T, job.WriteTable)
}

// another is the output of a second launch, on other hosts.
func (r *trial) another(fault fixtures.Fault) string {
	job := r.job
	job.Seed, job.HostPrefix, job.Fault = r.Uint64(), "spare", fault
	return r.output(job)
}

// add puts the output of a second launch after the first, or in a file beside it.
func (r *trial) add(output string) {
	r.files[pick(r, "job.log", "second.log")] += output
}

func (r *trial) plant(fault fixtures.Fault) {
	r.job.Fault = fault
	r.files["job.log"] = r.output(r.job)
}

var tableRow = regexp.MustCompile(`(?m)^ +\d+ +\d+ +float .*$`)

// slowed rewrites the rows of a table as a run would print them that is slower by a factor for each size and half.
func slowed(output string, factor func(bytes int64, half int) float64) string {
	return tableRow.ReplaceAllStringFunc(output, func(row string) string {
		cells := strings.Fields(row)
		bytes, _ := strconv.ParseInt(cells[0], 10, 64)
		for half := range 2 {
			by := factor(bytes, half)
			for i, scale := range []float64{by, 1 / by, 1 / by} {
				cell := &cells[5+4*half+i]
				figure, _ := strconv.ParseFloat(*cell, 64)
				*cell = strconv.FormatFloat(figure*scale, 'f', 2, 64)
			}
		}
		return "  " + strings.Join(cells, "  ")
	})
}

// slow makes some cells three to ten times as slow.
func (r *trial) slow(where func(bytes int64, half int) bool) {
	r.files["job.log"] = r.slowCopy(r.files["job.log"], where)
}

func (r *trial) slowCopy(output string, where func(bytes int64, half int) bool) string {
	by := 3 + 7*r.Float64()
	return slowed(output, func(bytes int64, half int) float64 {
		if where(bytes, half) {
			return by
		}
		return 1
	})
}

func everywhere(int64, int) bool { return true }

// within is true from one size to another. nccl-tests rounds sizes down a little.
func within(from, to int64) func(int64, int) bool {
	return func(bytes int64, _ int) bool { return from-from/100 <= bytes && bytes <= to }
}

// cycles repeats the largest size alone, as -N does. slow says in which cycles it is slow.
func (r *trial) cycles(slow func(cycle int) bool) {
	log := r.files["job.log"]
	rows := tableRow.FindAllStringIndex(log, -1)
	first, last := rows[0], rows[len(rows)-1]
	var cycles []string
	for cycle := range 20 {
		row := log[last[0]:last[1]]
		if slow(cycle) {
			row = r.slowCopy(row, everywhere)
		}
		cycles = append(cycles, row)
	}
	r.files["job.log"] = log[:first[0]] + strings.Join(cycles, "\n") + log[last[1]:]
}

// limit sets a variable that takes much of the bandwidth. The table then shows just what the replay expects with it.
func (r *trial) limit(set func(name, value string)) {
	limits := []string{"NCCL_MAX_NCHANNELS=1", "NCCL_MAX_CTAS=2", "NCCL_PROTO=LL", "NCCL_P2P_DISABLE=1", "NCCL_P2P_LEVEL=LOC",
		"NCCL_BUFFSIZE=32768", "NCCL_NTHREADS=64", "NCCL_NVLS_ENABLE=0", "NCCL_NVLS_NCHANNELS=2"}
	if r.job.Nodes > 1 {
		limits = append(limits, "NCCL_IB_HCA=mlx5_0", "NCCL_IB_HCA==mlx5_1:1", "NCCL_IB_DISABLE=1", "NCCL_NET=Socket", "NCCL_NET_GDR_LEVEL=LOC")
	}
	bare := files{"job.log": written(r.T, r.job.WriteTable)}
	for {
		name, value, _ := strings.Cut(pick(r, limits...), "=")
		flagged := r.hints
		flagged.Setenv(name, value)
		slowdown, last := map[int64]float64{}, 0.0
		for _, row := range bare.analyze(r.T, flagged).Benchmarks[0].Rows {
			if row.ExpectedMicros != nil {
				last = *row.ExpectedMicros / *row.MeasuredMicros
				slowdown[row.Bytes] = last
			}
		}
		// Not every variable limits every job: NVLS has channels of its own, and old releases know no NCCL_MAX_CTAS.
		if last > 1.3 {
			r.Log(name, value)
			r.files["job.log"] = slowed(r.files["job.log"], func(bytes int64, _ int) float64 { return cmp.Or(slowdown[bytes], 1) })
			set(name, value)
			return
		}
	}
}

const (
	mib = 1 << 20
	gib = 1 << 30

	timeLimit = "slurmstepd: error: *** JOB 77 ON node01 CANCELLED AT 2027-01-10T08:00:00 DUE TO TIME LIMIT ***\n"
)

// cutAnywhere ends an output before its closing lines.
func (r *trial) cutAnywhere(output string) string {
	firstLine := strings.IndexByte(output, '\n')
	return output[:firstLine+r.IntN(strings.Index(output, "# Out of bounds")-firstLine)]
}

type change struct {
	needs
	apply func(*trial)
}

var breakages = map[string]change{
	"cut anywhere":             {apply: func(r *trial) { r.files["job.log"] = r.cutAnywhere(r.files["job.log"]) }},
	"killed":                   {apply: func(r *trial) { r.files["job.log"] = r.cutAnywhere(r.files["job.log"]) + "\n" + timeLimit }},
	"a second run is cut":      {apply: func(r *trial) { r.add(r.cutAnywhere(r.another(fixtures.Healthy))) }},
	"a second run only starts": {apply: func(r *trial) { r.add("# Collective test starting: alltoall_perf\n") }},
	"a second run is killed":   {apply: func(r *trial) { r.add(r.another(fixtures.CutOff) + timeLimit) }},
	"a second run cannot start": {apply: func(r *trial) {
		r.add("alltoall_perf: error while loading shared libraries: libnccl.so.2: cannot open shared object file: No such file or directory\n" +
			"srun: error: node01: tasks 0-7: Exited with exit code 127\n")
	}},
	"a second run prints nothing": {apply: func(r *trial) { r.files = files{"run1.log": r.files["job.log"], "run2.log": ""} }},
	"a second run is slow":        {apply: func(r *trial) { r.add(r.slowCopy(r.another(fixtures.Healthy), everywhere)) }},
	"a host's log is missing": {needs{network: true, log: true}, func(r *trial) {
		r.files.edited(`(?m)^`+r.job.Host(r.IntN(r.job.Nodes))+`:.*\n`, "")
	}},
	"a rank's log is missing": {needs{log: true}, func(r *trial) {
		r.files.edited(fmt.Sprintf(`(?m)^node01:\d+:\d+ \[%d\] .*\n`, r.IntN(8)), "")
	}},
	"a host takes no part": {needs{network: true}, func(r *trial) { r.job.Nodes--; r.plant(fixtures.Healthy) }},
	"every size is slow":   {apply: func(r *trial) { r.slow(everywhere) }},
	"a half is slow": {apply: func(r *trial) {
		slow := r.IntN(2)
		r.slow(func(_ int64, half int) bool { return half == slow })
	}},
	"a stretch is slow": {apply: func(r *trial) {
		from := int64(256 * mib << r.IntN(5))
		r.slow(within(from, from<<(1+r.IntN(4))))
	}},
	"a stretch of one half is slow": {apply: func(r *trial) {
		from, slow := int64(256*mib<<r.IntN(5)), r.IntN(2)
		r.slow(func(bytes int64, half int) bool { return half == slow && within(from, 2*from)(bytes, half) })
	}},
	"only the largest size is fast": {apply: func(r *trial) { r.slow(within(0, 4*gib)) }},
	"the largest size is slow":      {apply: func(r *trial) { r.slow(within(8*gib, 8*gib)) }},
	"one cycle is fast":             {apply: func(r *trial) { fast := r.IntN(20); r.cycles(func(cycle int) bool { return cycle != fast }) }},
	"one cycle is slow":             {apply: func(r *trial) { slow := r.IntN(20); r.cycles(func(cycle int) bool { return cycle == slow }) }},
	"wrong values":                  {apply: func(r *trial) { r.plant(fixtures.WrongResults) }},
	"sockets":                       {needs{network: true}, func(r *trial) { r.plant(fixtures.Sockets) }},
	"a host has no GDR":             {needs{network: true, log: true}, func(r *trial) { r.plant(fixtures.NoGDROnNode) }},
	"one NIC has no GDR": {needs{network: true, log: true}, func(r *trial) {
		r.files.edited(`(?m)^(node02:.* via NET/IB/0)/GDRDMA`, "$1")
	}},
	"a limit in nccl.conf": {apply: func(r *trial) {
		r.limit(func(name, value string) { r.files["nccl.conf"] = name + "=" + value + "\n" })
	}},
	"a limit in a script": {apply: func(r *trial) {
		r.limit(func(name, value string) { r.files["job.sbatch"] = "#!/bin/bash\nexport " + name + "=" + value + "\n" })
	}},
	"a limit on the command line": {apply: func(r *trial) {
		r.limit(func(name, value string) {
			program := cmp.Or(r.job.Collective, "all_reduce") + "_perf"
			r.files["job.log"] = fmt.Sprintf("$ mpirun -x %s=%s %s -b 8 -e 8G -f 2\n", name, value, program) + r.files["job.log"]
		})
	}},
	"a limit in the log": {needs{log: true}, func(r *trial) {
		r.limit(func(name, value string) {
			r.files.edited(`(?m)^(.* NCCL INFO )Using network IB$`, "${1}"+name+" set by environment to "+value+"\n$0")
		})
	}},
	"a limit in --env": {apply: func(r *trial) { r.limit(r.hints.Setenv) }},
}

var harmlessChanges = map[string]change{
	"none": {apply: func(*trial) {}},
	"clutter": {apply: func(r *trial) {
		r.files["job.err"], r.files["notes.txt"], r.files["plot.png"] = "", "Run on Monday.\n", "\x89PNG\r\n\x1a\n\x00\x00\x00\x0d\x01\x02"
	}},
	"one noisy cell": {apply: func(r *trial) {
		size, noisy := int64(8*gib>>r.IntN(12)), r.IntN(2)
		r.slow(func(bytes int64, half int) bool { return half == noisy && within(size, size)(bytes, half) })
	}},
	"jitter": {apply: func(r *trial) {
		r.files["job.log"] = slowed(r.files["job.log"], func(int64, int) float64 { return 0.98 + 0.04*r.Float64() })
	}},
	"healthy cycles":       {apply: func(r *trial) { r.cycles(func(int) bool { return false }) }},
	"a second healthy run": {apply: func(r *trial) { r.add(r.another(fixtures.Healthy)) }},
	"Windows line ends":    {apply: func(r *trial) { r.files.edited(`\n`, "\r\n") }},
	"a launcher's labels":  {apply: func(r *trial) { r.files.edited(`(?m)^(.)`, "[1,0]<stdout>:$1") }},
	"site settings": {apply: func(r *trial) {
		r.files["nccl.conf"] = "NCCL_SOCKET_IFNAME=eth0\nNCCL_IB_TIMEOUT=22\nNCCL_IB_HCA=mlx5\nNCCL_MAX_NCHANNELS=32\n"
	}},
	"a topology": {apply: func(r *trial) { r.files["topo.xml"] = written(r.T, r.job.WriteTopology) }},
}

func tryEach(t *testing.T, changes map[string]change, check func(*trial, *Report)) {
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(*rounds) {
				r := newTrial(t, seed, change.needs)
				change.apply(r)
				check(r, Decide(r.files.analyze(t, r.hints), Options{}))
			}
		})
	}
}

func TestNoBrokenRunPasses(t *testing.T) {
	tryEach(t, breakages, func(r *trial, report *Report) {
		if report.Status == Passed {
			r.Errorf("%+v, logged %v:\n%s", r.job, r.logged, written(r.T, report.WriteText))
		}
	})
}

func TestHarmlessChangesPass(t *testing.T) {
	tryEach(t, harmlessChanges, func(r *trial, report *Report) {
		if report.Status != Passed || !strings.HasPrefix(report.Analysis.Headline, "This is normal") {
			r.Errorf("%+v, logged %v: %s\n%s", r.job, r.logged, report.Analysis.Headline, written(r.T, report.WriteText))
		}
	})
}
