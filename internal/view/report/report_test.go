package report

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/input"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func generate(t testing.TB, job fixtures.Job) string {
	t.Helper()
	folder := t.TempDir()
	must(t, job.WriteDir(folder))
	return folder
}

func write(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func logOf(t testing.TB, job fixtures.Job) string {
	t.Helper()
	var log strings.Builder
	must(t, job.WriteLog(&log))
	return log.String()
}

func reportOn(t testing.TB, request Request) *Report {
	t.Helper()
	request.Version = "test"
	r, err := New(t.Context(), request)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func render(t testing.TB, r *Report, as func(*Report, io.Writer) error) string {
	t.Helper()
	var text strings.Builder
	must(t, as(r, &text))
	return text.String()
}

func unzip(t *testing.T, archive string) map[string]string {
	t.Helper()
	reader, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	must(t, err)
	members := map[string]string{"(comment)": reader.Comment}
	for _, file := range reader.File {
		member, err := file.Open()
		must(t, err)
		content, err := io.ReadAll(member)
		must(t, err)
		members[file.Name] = string(content)
	}
	return members
}

func reanalyze(t *testing.T, archive string) *ncclscope.Result {
	t.Helper()
	result, err := ncclscope.Analyze(t.Context(), []string{write(t, "ticket.zip", archive)}, ncclscope.Options{})
	must(t, err)
	if len(result.Skipped) > 0 {
		t.Errorf("skipped %v", result.Skipped)
	}
	return result
}

func headlines(result *ncclscope.Result) []string {
	lines := []string{result.Summary}
	for _, f := range result.Findings {
		lines = append(lines, fmt.Sprint(f.Rule, " ", f.Severity, " ", f.Hosts, " ", f.Ranks, " ", f.Message))
		for _, evidence := range f.Evidence {
			lines = append(lines, fmt.Sprint("line ", evidence.Number))
		}
	}
	return lines
}

func wantAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing", want)
		}
	}
}

// writeMarkup writes a log whose host, interface and WARN hold markup, quotes, backticks and a leading equals sign.
func writeMarkup(t *testing.T) string {
	log := strings.NewReplacer("node02", "<blink>", "mlx5_0", "=\"`'<img/src=x/onerror=alert(1)>").Replace(logOf(t, fixtures.Job{Fault: fixtures.NoGDROnNode}))
	header := regexp.MustCompile(`<blink>:\d+:\d+ \[0\]`).FindString(log)
	warning := header + " misc/shmutils.cc:72 NCCL WARN Error: failed to extend /dev/shm/nccl-a to 9 bytes <script>alert(2)</script> ``` | @admin #12\n"
	return write(t, "=a.log", log+warning)
}

func TestZipGivesTheSameFindings(t *testing.T) {
	for _, fault := range []fixtures.Fault{fixtures.NoGDROnNode, fixtures.Sockets, fixtures.WrongResults, fixtures.Crash, fixtures.Straggler} {
		t.Run(string(fault), func(t *testing.T) {
			folder := generate(t, fixtures.Job{Fault: fault})
			r := reportOn(t, Request{Paths: []string{folder}, Bundle: true})
			archive := render(t, r, (*Report).Zip)
			want := headlines(r.Result)
			if diff := cmp.Diff(want, headlines(reanalyze(t, archive))); diff != "" || len(want) < 2 {
				t.Errorf("of %d lines: %s", len(want), diff)
			}
			if again := render(t, reportOn(t, Request{Paths: []string{folder}, Bundle: true}), (*Report).Zip); again != archive {
				t.Error("the same inputs gave other bytes")
			}

			redacted := render(t, reportOn(t, Request{Paths: []string{folder}, Bundle: true, Redact: true}), (*Report).Zip)
			renamed := strings.ReplaceAll(strings.Join(want, "\n"), "node0", "host0")
			renamed = strings.ReplaceAll(renamed, "node[0", "host[0")
			if diff := cmp.Diff(strings.Split(renamed, "\n"), headlines(reanalyze(t, redacted))); diff != "" {
				t.Errorf("redacted: %s", diff)
			}
		})
	}
}

func TestZipKeepsTheFlags(t *testing.T) {
	var hints hardware.Hints
	must(t, hints.Assume("nic-gbps", "100"))
	hints.Setenv("NCCL_ALGO", "Tree")
	log := write(t, "job.log", logOf(t, fixtures.Job{}))
	r := reportOn(t, Request{Paths: []string{log}, Options: ncclscope.Options{Hints: hints}, Bundle: true})
	again := reanalyze(t, render(t, r, (*Report).Zip))
	if !strings.Contains(again.Summary, "100 Gb/s") || again.Variables["NCCL_ALGO"] != "Tree" {
		t.Errorf("got %q with %v", again.Summary, again.Variables)
	}
	wantAll(t, render(t, r, (*Report).Markdown), "`--assume nic-gbps=100 --env NCCL_ALGO=Tree`")
}

func TestLargeLogsAreCutDown(t *testing.T) {
	progress := strings.Repeat("step 1 of 9: the loss is 2.5 and falling\n", wholeBytes/32)
	log := progress + logOf(t, fixtures.Job{Fault: fixtures.NoGDROnNode, Operations: 3000})
	r := reportOn(t, Request{Paths: []string{"-"}, Options: ncclscope.Options{Stdin: strings.NewReader(log)}, Bundle: true})
	archive := render(t, r, (*Report).Zip)
	copied := unzip(t, archive)["inputs/stdin"]
	if operations := strings.Count(copied, "opCount"); strings.Contains(copied, "loss") || operations < 16*keptRepeats || len(copied) > wholeBytes*5/4 {
		t.Errorf("the copy has %d operations in %d bytes", operations, len(copied))
	}
	if kept, all := strings.Count(copied, " via "), strings.Count(log, " via "); kept != all {
		t.Errorf("the copy has %d of %d connection lines", kept, all)
	}
	if diff := cmp.Diff(headlines(r.Result), headlines(reanalyze(t, archive))); diff != "" {
		t.Error(diff)
	}
}

func TestCuttingStopsShortOfAFinding(t *testing.T) {
	lines := strings.SplitAfter(logOf(t, fixtures.Job{Fault: fixtures.Straggler, Operations: 2000}), "\n")
	// One rank's last collective but two is another than the rest's.
	var own []int
	for i, line := range lines {
		if strings.HasPrefix(line, "node02") && strings.Contains(line, " [3] NCCL INFO AllReduce: opCount") {
			own = append(own, i)
		}
	}
	lines[own[len(own)-3]] = strings.Replace(lines[own[len(own)-3]], "AllReduce", "Broadcast", 1)
	log := strings.Join(lines, "")
	r := reportOn(t, Request{Paths: []string{write(t, "job.log", log)}, Bundle: true})
	if again := reanalyze(t, render(t, r, (*Report).Zip)); len(again.Findings) == 0 || again.Findings[0].Rule != "collective-mismatch" || len(r.Warnings) > 0 {
		t.Errorf("got %q, with the warnings %q", headlines(again), r.Warnings)
	}
}

// secrets are the names that siteFiles holds.
var secrets = []string{
	"kestrel", "falconry", "10.77.", "mwexler", "moonshot", "3f6ceb8", "b8:ce:f6", "5e1ec7ed", "hunter2", "perplexity", "bace:f6ff", "loginbox",
}

func siteFiles(t *testing.T) string {
	job := fixtures.Job{Fault: fixtures.NoGDROnNode, HostPrefix: "kestrel"}
	folder := filepath.Join(t.TempDir(), "mwexler", "moonshot")
	must(t, job.WriteDirByHost(folder))
	log, err := os.ReadFile(filepath.Join(folder, "kestrel01.log"))
	must(t, err)
	header := regexp.MustCompile(`kestrel01:\d+:\d+ \[0\]`).FindString(string(log))
	lines := strings.ReplaceAll(string(log), "10.10.0.", "10.77.3.") + strings.Join([]string{
		"epoch 3: perplexity 12.5",
		header + " NCCL INFO NCCL_TOPO_FILE set by environment to /home/mwexler/moonshot/topo.xml",
		header + " NCCL INFO NCCL_COMM_ID set by environment to kestrel01.hpc.falconry.edu:4000",
		header + " NCCL INFO NET/Socket : Using [0]ib0:fe80::bace:f6ff:fe03:1%ib0<0> [1]enxb8cef6ceb803:10.77.4.1<0>",
		header + " misc/socket.cc:9 NCCL WARN A link of b8:ce:f6:03:00:01 to \x1b[1mkestrel07\x1b[0m is slow",
	}, "\n")
	for name, content := range map[string]string{
		"kestrel01.log":       lines,
		"moonshot-launch.txt": "mwexler@loginbox:~/moonshot$ HF_TOKEN=hunter2 NCCL_DEBUG=INFO srun -A moonshot -w kestrel[01-02] ./all_reduce_perf -b 8 -e 8G\n",
		"kestrel02-gpus.txt":  "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-5e1ec7ed-0000-4000-8000-123456789abc)\n",
		"kestrel02-ports.txt": "CA 'mlx5_0'\n\tCA type: MT4123\n\tNode GUID: 0xb8cef60003f6ceb8\n\tPort 1:\n\t\tState: Active\n\t\tRate: 200\n\t\tPort GUID: 0xb8cef60003f6ceb8\n\t\tLink layer: InfiniBand\n",
		"moonshot-notes.txt":  "nothing of use\n",
	} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644))
	}
	return folder
}

func leaks(members map[string]string) []string {
	var found []string
	for _, secret := range secrets {
		for name, content := range members {
			if strings.Contains(strings.ToLower(name+content), secret) {
				found = append(found, secret)
				break
			}
		}
	}
	return found
}

func TestRedactedBundleHoldsNoOriginalName(t *testing.T) {
	var hints hardware.Hints
	hints.Setenv("NCCL_DEBUG_FILE", "/home/mwexler/moonshot/%h.log")
	request := Request{Paths: []string{siteFiles(t)}, Options: ncclscope.Options{Hints: hints}, Bundle: true}
	const neverKept = 4 // the token, the prompt, and two lines that nothing reads
	if found := leaks(unzip(t, render(t, reportOn(t, request), (*Report).Zip))); len(found) != len(secrets)-neverKept {
		t.Fatalf("without redaction the bundle holds only %q", found)
	}
	request.Redact = true
	r := reportOn(t, request)
	members := unzip(t, render(t, r, (*Report).Zip))
	if found := leaks(members); found != nil || r.Warnings != nil {
		t.Errorf("the bundle holds %q, with the warnings %q", found, r.Warnings)
	}
	wantAll(t, members["report.md"], "host02 has no GPUDirect RDMA")
	wantAll(t, members["inputs/host02.log"], "NCCL INFO")
	wantAll(t, render(t, r, (*Report).WriteKey), "host,host02,kestrel02\n", ",mwexler\n")
}

func TestDigestsAreBundledAndRedacted(t *testing.T) {
	summaries, _, err := input.Read(t.Context(), []string{siteFiles(t)}, input.Options{})
	must(t, err)
	var digest bytes.Buffer
	must(t, summary.WriteDigest(&digest, summaries))
	r := reportOn(t, Request{Paths: []string{write(t, "moonshot.digest", digest.String())}, Bundle: true, Redact: true})
	archive := render(t, r, (*Report).Zip)
	members := unzip(t, archive)
	_, packed, _ := strings.Cut(members["inputs/"+digestName], "\n")
	_, err = input.Walk(t.Context(), []string{"-"}, input.Options{Stdin: strings.NewReader(packed)}, func(_ string, text io.Reader) error {
		unpacked, err := io.ReadAll(text)
		members["(digest)"] = string(unpacked)
		return err
	})
	must(t, err)
	wantAll(t, members["(digest)"], "host02")
	if found := leaks(members); found != nil || r.Warnings != nil {
		t.Errorf("the bundle holds %q, with the warnings %q", found, r.Warnings)
	}
	wantAll(t, reanalyze(t, archive).Headline, "host02 has no GPUDirect RDMA")
}

func TestHostsNamedLikeWordsOfTheLog(t *testing.T) {
	for _, hosts := range [][2]string{{"a", "b"}, {"rank", "via"}, {"NET", "Channel"}, {"0", "1"}, {"gpu", "nranks"}, {"host01", "host02"}} {
		t.Run(hosts[0], func(t *testing.T) {
			log := strings.NewReplacer("node01", hosts[0], "node02", hosts[1]).Replace(logOf(t, fixtures.Job{Fault: fixtures.NoGDROnNode}))
			r := reportOn(t, Request{Paths: []string{write(t, hosts[1]+".log", log)}, Bundle: true, Redact: true})
			if len(r.Result.Hosts) != 2 || r.Result.Findings[0].Rule != "gdr-missing-on-node" || strings.Contains(strings.Join(r.Warnings, ""), "same analysis") {
				t.Fatalf("got %q, with the warnings %q", headlines(r.Result), r.Warnings)
			}
			asHost := regexp.MustCompile(fmt.Sprintf(`(?m)^(%[1]s|%[2]s):\d+:| on +(%[1]s|%[2]s) device|inputs/(%[1]s|%[2]s)\.log`, hosts[0], hosts[1]))
			for name, content := range unzip(t, render(t, r, (*Report).Zip)) {
				if found := asHost.FindString(name + "\n" + content); found != "" {
					t.Errorf("%s holds %q", name, found)
				}
			}
		})
	}
}

func TestMarkdownOpensWithWhatMaintainersAsk(t *testing.T) {
	text := render(t, reportOn(t, Request{Paths: []string{generate(t, fixtures.Job{Fault: fixtures.Crash})}}), (*Report).Markdown)
	opening, _, _ := strings.Cut(text, "###")
	wantAll(t, opening, "**NCCL version:** 2.21.5+cuda12.4", "**CUDA driver:** 12.4", "**Platform:** ", "**NICs:** `mlx5_[0-3]`", "**First WARN:** `node0")
}

func TestMarkupStaysTextInMarkdown(t *testing.T) {
	text := render(t, reportOn(t, Request{Paths: []string{writeMarkup(t)}}), (*Report).Markdown)
	wantAll(t, text, "<blink>", "onerror", "alert(2)", "@admin")
	// What stands between equal runs of backticks is code.
	var outside strings.Builder
	for open := ""; text != ""; {
		run := backticks.FindStringIndex(text + "`")
		switch ticks := (text + "`")[run[0]:run[1]]; open {
		case "":
			outside.WriteString(text[:run[0]])
			open = ticks
		case ticks:
			open = ""
		}
		text = text[min(len(text), run[1]):]
	}
	if active := regexp.MustCompile(`<(blink|img|script)|@admin|#12`).FindString(outside.String()); active != "" {
		t.Errorf("%q stands outside code", active)
	}
}

func TestPagesStayWithinTheirLimits(t *testing.T) {
	r := reportOn(t, Request{Paths: []string{generate(t, fixtures.Job{Fault: fixtures.NoGDROnNode})}})
	wordy := strings.Repeat("<&> ", 2000)
	for i := range 500 {
		evidence := []parse.Line{{Path: wordy, Number: i + 1, Text: wordy}}
		r.Result.Findings = append(r.Result.Findings, ncclscope.Finding{Rule: "x", Severity: rules.Warning, Message: wordy, Detail: wordy, Fix: wordy, Evidence: evidence})
		r.Result.Benchmarks = append(r.Result.Benchmarks, r.Result.Benchmarks[0])
		r.Result.Hosts = append(r.Result.Hosts, ncclscope.Host{Name: fmt.Sprint("h", i), NICs: []string{fmt.Sprint(i, wordy)}, Variables: map[string]string{fmt.Sprint("NCCL_", i): wordy}})
	}
	markdown, html := render(t, r, (*Report).Markdown), render(t, r, (*Report).HTML)
	if len(markdown) > maxMarkdown || len(html) > 2e6 {
		t.Errorf("%d bytes of Markdown and %d of HTML", len(markdown), len(html))
	}
	wantAll(t, markdown, "node02 has no GPUDirect RDMA", "Left out to fit a GitHub issue", "further findings")
}

func TestLargeJobMakesASmallPage(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes a log of 16,384 ranks")
	}
	r := reportOn(t, Request{Paths: []string{generate(t, fixtures.Job{Machine: fixtures.H100, Nodes: 2048, Fault: fixtures.NoGDROnNode})}})
	html := render(t, r, (*Report).HTML)
	if t.Logf("%d bytes", len(html)); len(html) > 2e6 {
		t.Fail()
	}
	wantAll(t, html, "node2048 has no GPUDirect RDMA", "node[0001-2047]", "2047 like nodes")
}
