package gate

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
)

var today = time.Date(2027, time.January, 15, 12, 0, 0, 0, time.UTC)

// files maps names to contents.
type files map[string]string

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func filesOf(t *testing.T, job fixtures.Job) files {
	return files{"job.log": written(t, job.WriteLog), "topo.xml": written(t, job.WriteTopology)}
}

// edited replaces what a pattern matches in the log.
func (f files) edited(pattern, replacement string) files {
	f["job.log"] = regexp.MustCompile(pattern).ReplaceAllString(f["job.log"], replacement)
	return f
}

func (f files) analyze(t *testing.T, hints hardware.Hints) *ncclscope.Result {
	t.Helper()
	dir := t.TempDir()
	for name, content := range f {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	result, err := ncclscope.Analyze(context.Background(), []string{dir}, ncclscope.Options{Hints: hints})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func (f files) decide(t *testing.T, policy string, options Options) *Report {
	t.Helper()
	if options.Now = today; policy != "" {
		options.Policy = policyOf(t, policy)
	}
	return Decide(f.analyze(t, options.Policy.Hints(hardware.Hints{})), options)
}

// expect checks the verdict, and that one check's "status id: message" holds the text.
func expect(t *testing.T, report *Report, status Status, text string) {
	t.Helper()
	var lines []string
	for _, check := range report.Checks {
		lines = append(lines, string(check.Status)+" "+check.ID+": "+check.Message)
	}
	if report.Status != status || !slices.ContainsFunc(lines, regexp.MustCompile(text).MatchString) {
		t.Errorf("got %s, want %s with %q:\n%s", report.Status, status, text, strings.Join(lines, "\n"))
	}
}

func TestDecisions(t *testing.T) {
	job := func(fault fixtures.Fault) files { return filesOf(t, fixtures.Job{Version: "2.11.4", Fault: fault}) }
	healthy := func() files { return job(fixtures.Healthy) }
	recent := func() files { return filesOf(t, fixtures.Job{}) }
	with := func(f files, name, content string) files { f[name] = content; return f }
	setting := func(text string) files {
		return recent().edited(`(?m)^(node02.* NCCL INFO )Using network IB$`, "$0\n${1}"+text)
	}
	hardware := func() files { return files{"topo.xml": healthy()["topo.xml"]} }
	const waiver = "waivers: {rule: gdr-missing-on-node, reason: known, "

	for name, test := range map[string]struct {
		files  files
		policy string
		status Status
		text   string
	}{
		"a host's log is missing":  {healthy().edited(`(?m)^node02:.*\n`, ""), "", Undecided, "only 8 of 16 ranks"},
		"an empty file":            {with(healthy(), "node03.log", ""), "", Undecided, "undecided inputs: .*node03.log"},
		"an unrelated file":        {with(healthy(), "README", "Run on Monday.\n"), "", Passed, "passed inputs"},
		"a launcher's error alone": {with(hardware(), "job.log", "srun: error: Unable to allocate resources\n"), "", Undecided, "undecided inputs: .*job.log"},
		"a second launch, cut off": {with(recent(), "b.log", written(t, fixtures.Job{Fault: fixtures.CutOff, Seed: 7}.WriteLog)), "", Undecided, "undecided benchmark"},
		"small sizes only":         {healthy().edited(`(?m)^ +\d{7,} .*float.*\n`, ""), "", Undecided, "measures latency"},
		"a collapse at the end":    {healthy().edited(`(?m)^  8589934592 .*$`, "  8589934592 2147483648 float sum -1 1717987 5.00 9.37 0 1717987 5.00 9.37 0"), "", Failed, "9.37 GB/s at 8 GiB"},
		"a dump cut short":         {with(healthy(), "b.xml", hardware()["topo.xml"][:900]+"\n"+written(t, fixtures.Job{}.WriteMatrix)), "", Undecided, "undecided inputs: .*b.xml"},
		"a rising curve":           {job(fixtures.HalfBandwidth).edited(`(?m)^ +(\d{8,}|[2-9]\d{6}) .*float.*\n`, "").edited(`# Out of`, "    33554432 8388608 float sum -1 1600.0 20.97 39.32 0 1600.0 20.97 39.32 0\n$0"), "", Undecided, "undecided bandwidth: .*39.3 GB/s"},
		"far below, rising or not": {job(fixtures.HalfBandwidth).edited(`(?m)^ +\d{7,} .*float.*\n`, "").edited(`# Out of`, "  1073741824 268435456 float sum -1 107374 10.00 18.75 0 107374 10.00 18.75 0\n  2147483648 536870912 float sum -1 178957 12.00 22.50 0 178957 12.00 22.50 0\n$0"), "", Failed, "failed bandwidth: .*22.5 GB/s"},
		"a latency run beside":     {with(healthy(), "small.txt", files{"job.log": written(t, fixtures.Job{Version: "2.11.4"}.WriteTable)}.edited(`(?m)^ +\d{5,} .*float.*\n`, "")["job.log"]), "", Passed, "2 benchmarks ran"},
		"a topology with no GPU":   {files{"topo.xml": regexp.MustCompile(`(?s)<gpu .*?</gpu>`).ReplaceAllString(hardware()["topo.xml"], "")}, "", Undecided, "nor a topology with a GPU"},
		"hardware alone":           {hardware(), "", Passed, "passed findings"},

		"too few nodes":          {healthy(), "hardware: {nodes: 4}", Failed, "ran on 2 nodes, not 4"},
		"another GPU":            {healthy(), "hardware: {gpu: H100-SXM}", Failed, "failed gpu: .*A100"},
		"slower NICs":            {hardware(), "hardware: {nics: 4, nic-gbps: 400}", Failed, "400 Gb/s NICs is 0"},
		"too few NICs":           {healthy(), "require: {nics-per-node: 8}", Failed, `NICs per node is 4 on node\[01-02\], but must be 8 or more`},
		"too few GPUs":           {hardware(), "require: {gpus-per-node: 16}", Failed, "GPUs per node is 8 in .*topo.xml, but must be 16"},
		"another network":        {job(fixtures.Sockets), "require: {network: ib}", Failed, "the network is Socket"},
		"the fabric's name":      {healthy().edited("network IB", "network IBext_v8"), "require: {network: ib}", Passed, "the network is IBext_v8"},
		"another transport":      {healthy(), "require: {transports: P2P}", Failed, "the transport is NET, but must be P2P"},
		"no GDR":                 {job(fixtures.NoGDROnNode), "require: {gdr: on}", Failed, "GPUDirect RDMA is off on node02,"},
		"GDR on one NIC only":    {healthy().edited(`(via NET/IB/[1-3])/GDRDMA`, "$1"), "require: {gdr: on}", Failed, "failed gdr: .* only some connections on node"},
		"no port is active":      {with(hardware(), "ports.txt", "CA 'mlx5_0'\n\tPort 1:\n\t\tState: Down\n"), "require: {nics-per-node: 4}", Failed, "NICs per node is 0"},
		"forbidden in a command": {files{"t": "$ NCCL_IB_TC=96 all_reduce_perf\n" + written(t, fixtures.Job{Nodes: 1}.WriteTable)}, "variables: {forbidden: NCCL_IB_TC}", Failed, "NCCL_IB_TC is 96"},
		"not on one collected host": {files{
			"topo.xml": hardware()["topo.xml"],
			"a.txt":    "# ncclscope collect on elm1: variables\nNCCL_IB_TC=96\nNCCL_DEBUG=INFO\n",
			"b.txt":    "# ncclscope collect on elm2: variables\nNCCL_DEBUG=INFO\n",
		}, "variables: {required: NCCL_IB_TC}", Failed, "not set on elm2,"},
		"a floor and a slow half":   {files{"t": slowed(written(t, fixtures.Job{Nodes: 1}.WriteTable), func(_ int64, half int) float64 { return float64(1 + 4*half) })}, "bandwidth: {min-share: 0.4}", Failed, "in place at .* the best of that half"},
		"a stray line in the table": {files{"job.log": written(t, fixtures.Job{Nodes: 1}.WriteTable)}.edited(`(?m)^ +1024 `, "pod:7:7 [0] NCCL INFO Launch mode Parallel\n$0"), "", Passed, "passed benchmark"},
		"a crash after the table":   {healthy().edited(`\z`, "srun: error: node02: task 9: Segmentation fault\n"), "", Failed, "failed benchmark: .* after its last table"},
		"a start is no hardware":    {with(hardware(), "job.log", "# Collective test starting: all_reduce_perf\n"), "", Undecided, "undecided benchmark"},
		"no NVLS":                   {recent(), "require: {nvls: on}", Failed, "NVLS is off"},
		"unchecked results":         {healthy().edited("validation: 1", "validation: 0"), "require: {validation: on}", Failed, "validation is off"},
		"an old NCCL":               {healthy(), "require: {nccl: '>=2.20'}", Failed, "NCCL is 2.11.4"},
		"an old driver":             {recent(), "require: {driver: '>=12.8'}", Failed, "driver is 12.4"},
		"a driver not shown":        {healthy(), "require: {driver: '>=12.8'}", Undecided, "no input shows it"},
		"stated is not shown":       {files{"t": written(t, fixtures.Job{}.WriteTable)}, "hardware: {gdr: on, nccl: 2.21.5, nics: 4, nic-gbps: 200}\nrequire: {gdr: on, nccl: 2.21}", Undecided, "undecided nccl"},
		"a forbidden variable":      {setting("NCCL_IB_TC set by environment to 96."), "variables: {forbidden: NCCL_IB_TC}", Failed, "NCCL_IB_TC is 96 on node02"},
		"another value":             {setting("NCCL_IB_TC set by environment to 96."), "variables: {forbidden: NCCL_IB_TC=0}", Passed, "passed variables"},
		"logged as another":         {setting("NCCL_P2P_LEVEL set by environment to LOC"), "variables: {forbidden: NCCL_P2P_DISABLE=1}", Failed, "NCCL_P2P_DISABLE is 1"},
		"required on every host":    {setting("NCCL_IB_TC set by environment to 96."), "variables: {required: NCCL_IB_TC}", Failed, "is not set on node01,"},
		"variables not logged":      {healthy(), "variables: {forbidden: NCCL_ALGO}", Undecided, "whether NCCL_ALGO is set"},

		"a higher floor":       {healthy(), "bandwidth: {from: 1G, min-share: 120%}", Failed, "asks for 120%"},
		"a lower floor":        {job(fixtures.HalfBandwidth), "bandwidth: {min-share: 0.4}", Passed, "asks for 40%"},
		"a floor at low sizes": {job(fixtures.HalfBandwidth), "bandwidth: {to: 1M, min-share: 0.1}", Failed, "failed bandwidth: .*8 GiB"},
		"a floor with no run":  {healthy(), "bandwidth: {collective: alltoall, min-share: 0.8}", Undecided, "no table measures alltoall"},

		"waived, with its cost":   {job(fixtures.NoGDROnNode), waiver + "hosts: 'node0[2-3]', expires: 2027-01-15}", Passed, "waived gdr-missing-on-node"},
		"waived on another host":  {job(fixtures.NoGDROnNode), waiver + "hosts: node01}", Failed, "unused: the finding names hosts"},
		"an expired waiver":       {job(fixtures.NoGDROnNode), waiver + "hosts: node02, expires: 2027-01-14}", Failed, "expired on 2027-01-14"},
		"an unused waiver":        {healthy(), waiver + "hosts: node02}", Passed, "warning waiver: .* is unused$"},
		"slowness waived":         {job(fixtures.HalfBandwidth), "waivers: {rule: busbw-below-expected, hosts: '*', reason: known}", Passed, "waived bandwidth"},
		"slowness waived in part": {job(fixtures.HalfBandwidth), "waivers: {rule: busbw-below-expected, hosts: node01, reason: known}", Failed, "failed bandwidth"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect(t, test.files.decide(t, test.policy, Options{}), test.status, test.text)
		})
	}
}

func TestFailOnWarning(t *testing.T) {
	dip := filesOf(t, fixtures.Job{}).edited(`(?m)^    67108864 .*$`, "    67108864 16777216 float sum -1 67109 1.00 1.87 0 67109 1.00 1.87 0")
	expect(t, dip.decide(t, "", Options{}), Passed, "warning busbw-cliff")
	expect(t, dip.decide(t, "fail-on: warning", Options{}), Failed, "failed busbw-cliff")
}

func TestNoCutOfAHealthyLogPasses(t *testing.T) {
	whole := filesOf(t, fixtures.Job{Version: "2.11.4"})
	log := whole["job.log"]
	end := strings.Index(log, "# Out of bounds")
	for cut := end; cut > 0; cut -= 40 + (end-cut)/3 {
		whole["job.log"] = log[:cut]
		if report := whole.decide(t, "", Options{}); report.Status == Passed {
			t.Errorf("the log passes when cut after %q", log[max(0, cut-60):cut])
		}
	}
}

func TestHardwareOnlySkipsNothingOfARun(t *testing.T) {
	const policy = "require: {gpus-per-node: 8, driver: '>=12.4'}"
	run := filesOf(t, fixtures.Job{Version: "2.11.4"})
	hardware := files{"topo.xml": run["topo.xml"]}
	expect(t, hardware.decide(t, policy, Options{}), Undecided, "undecided driver")
	expect(t, hardware.decide(t, policy, Options{HardwareOnly: true}), Passed, "skipped driver")
	expect(t, run.decide(t, policy, Options{HardwareOnly: true}), Undecided, "undecided driver")
}

func TestBaseline(t *testing.T) {
	against := Options{Baseline: filesOf(t, fixtures.Job{}).analyze(t, hardware.Hints{})}
	for _, test := range []struct {
		job    fixtures.Job
		status Status
		text   string
	}{
		{fixtures.Job{Version: "2.23.4", Seed: 5, HostPrefix: "other"}, Passed, "passed baseline"},
		{fixtures.Job{Fault: fixtures.HalfBandwidth}, Failed, `failed baseline: .*(49|50|51)% slower`},
		{fixtures.Job{Fault: fixtures.WrongResults}, Failed, "failed baseline: .*wrong-results is new"},
		{fixtures.Job{Nodes: 4}, Undecided, "another scale"},
		{fixtures.Job{Collective: "all_gather"}, Undecided, "the baseline measured all_reduce"},
	} {
		expect(t, filesOf(t, test.job).decide(t, "", against), test.status, test.text)
	}
}

func TestARunPassesItsOwnDraft(t *testing.T) {
	for _, run := range []files{
		filesOf(t, fixtures.Job{Version: "2.11.4"}),
		filesOf(t, fixtures.Job{Machine: fixtures.H100, Nodes: 1, Version: "2.27.7", Collective: "all_gather"}),
		{"topo.txt": written(t, fixtures.Job{}.WriteMatrix)},
	} {
		expect(t, run.decide(t, Draft(run.analyze(t, hardware.Hints{})), Options{}), Passed, "passed gpus-per-node")
	}
}

func TestAPolicyOfFormat1StillWorks(t *testing.T) {
	policy, err := os.ReadFile("testdata/format-1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	run := filesOf(t, fixtures.Job{Machine: fixtures.H100}).edited(`(?m)^(.* NCCL INFO )Using network IB$`, "${1}NCCL_IB_HCA set to mlx5\n$0")
	report := run.decide(t, string(policy), Options{})
	for _, id := range []string{"gpu", "nic-gbps", "gpus-per-node", "nics-per-node", "network", "transports", "gdr", "nvls", "validation", "nccl", "driver", "variables", "bandwidth"} {
		expect(t, report, Passed, "passed "+id+":")
	}
}

func TestThePolicyInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/gate.md")
	if err != nil {
		t.Fatal(err)
	}
	policy := regexp.MustCompile("(?s)```yaml\r?\n(format:.*?)```").FindSubmatch(page)[1]
	expect(t, filesOf(t, fixtures.Job{}).decide(t, string(policy), Options{}), Passed, "asks for 85%")
}

func TestBaselineNamesThePairThatChanged(t *testing.T) {
	pairs := func(fault fixtures.Fault) files {
		first := fixtures.Job{Version: "2.11.4", HostPrefix: "ash"}
		second := fixtures.Job{Version: "2.11.4", HostPrefix: "oak", Seed: 3, Fault: fault}
		return files{"ash.log": written(t, first.WriteTable), "oak.log": written(t, second.WriteTable)}
	}
	const policy = "hardware: {nics: 4, nic-gbps: 200, nccl: 2.11.4}\n"
	against := Options{Baseline: pairs(fixtures.Healthy).analyze(t, hardware.Hints{})}
	slow := pairs(fixtures.HalfBandwidth)
	expect(t, slow.decide(t, policy, against), Failed, `failed baseline: .* on oak\[01-02\], of 2 sets of hosts`)
	waiver := "waivers: {rule: busbw-below-expected, hosts: 'oak*', reason: known}"
	expect(t, slow.decide(t, policy+waiver, against), Passed, "waived baseline")
}
