package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/ncclscope/ncclscope/fixtures"
)

// largeJob has 131,072 ranks and one host without GPUDirect RDMA. Its COLL lines bring it to 1 GB.
var largeJob = fixtures.Job{Machine: fixtures.H100, Nodes: 16384, Fault: fixtures.NoGDROnNode, Operations: 8}

// generate writes a job's files, and waits for the disk so that writing them back does not disturb the timings.
func generate(b *testing.B, write func(dir string) error) string {
	dir := b.TempDir()
	if err := write(dir); err != nil {
		b.Fatal(err)
	}
	run(b, exec.Command("sync", "-f", dir))
	return dir
}

// sideBySide runs the commands in turn, once to warm the caches and then
// for each round. It returns the mean times and the highest memory of each.
// A shared machine flips between a fast and a slow state, and a median would flip with it.
func sideBySide(b *testing.B, commands ...[]string) []usage {
	runs := make([][]usage, len(commands))
	means := make([]usage, len(commands))
	for i, command := range commands {
		means[i].output = run(b, exec.Command(command[0], command[1:]...)).output
	}
	for b.Loop() {
		for i, command := range commands {
			used := run(b, exec.Command(command[0], command[1:]...))
			used.output = nil
			runs[i] = append(runs[i], used)
		}
	}
	for i, all := range runs {
		for _, used := range all {
			means[i].wall += used.wall / time.Duration(len(all))
			means[i].cpu += used.cpu / time.Duration(len(all))
			means[i].peakMB = max(means[i].peakMB, used.peakMB)
		}
	}
	b.ReportMetric(0, "ns/op")
	return means
}

func againstGrep(b *testing.B, dir string) (analysis []byte) {
	used := sideBySide(b, []string{"grep", "-rc", "NCCL INFO", dir}, []string{build(b), "analyze", dir})
	grep, ours := used[0], used[1]
	b.ReportMetric(ours.wall.Seconds()/grep.wall.Seconds(), "x-grep")
	b.ReportMetric(ours.wall.Seconds(), "s")
	b.ReportMetric(ours.cpu.Seconds(), "cpu-s")
	b.ReportMetric(grep.wall.Seconds(), "grep-s")
	b.ReportMetric(ours.peakMB, "peak-MB")
	return ours.output
}

func largeJobAgainstGrep(b *testing.B, job fixtures.Job, write func(string) error) {
	analysis := againstGrep(b, generate(b, write))
	if host, _ := job.Culprit(); !bytes.Contains(analysis, []byte(host+" has no GPUDirect RDMA")) {
		b.Fatalf("the analysis does not blame %s:\n%s", host, analysis)
	}
}

func BenchmarkOneFile(b *testing.B) { largeJobAgainstGrep(b, largeJob, largeJob.WriteDir) }

func BenchmarkManyFiles(b *testing.B) { largeJobAgainstGrep(b, largeJob, largeJob.WriteDirByHost) }

func BenchmarkFileForEachRank(b *testing.B) {
	largeJobAgainstGrep(b, largeJob, largeJob.WriteDirByRank)
}

// BenchmarkInterleaved is OneFile with the lines of 1,024 ranks at a time in random turns.
func BenchmarkInterleaved(b *testing.B) {
	job := largeJob
	job.Interleaved = true
	largeJobAgainstGrep(b, job, job.WriteDir)
}

// BenchmarkFailed is OneFile for a PyTorch job in which one rank is killed, and one in which all but one time out.
func BenchmarkFailed(b *testing.B) {
	for _, fault := range []fixtures.Fault{fixtures.Crash, fixtures.Straggler} {
		b.Run(string(fault), func(b *testing.B) {
			job := largeJob
			job.Fault = fault
			host, rank := job.Culprit()
			analysis := againstGrep(b, generate(b, job.WriteDir))
			if !bytes.Contains(analysis, fmt.Appendf(nil, "Rank %d on %s", rank, host)) {
				b.Fatalf("the analysis does not blame rank %d:\n%s", rank, analysis)
			}
		})
	}
}

// BenchmarkLongJob is 1 GB of the other kind: 512 ranks that log every operation.
func BenchmarkLongJob(b *testing.B) {
	job := fixtures.Job{Machine: fixtures.H100, Nodes: 64, Fault: fixtures.NoGDROnNode, Operations: 9600}
	largeJobAgainstGrep(b, job, job.WriteDir)
}

func compareJobs(b *testing.B, small, large fixtures.Job) (_, _ usage) {
	program := build(b)
	used := sideBySide(b, []string{program, "analyze", generate(b, small.WriteDir)}, []string{program, "analyze", generate(b, large.WriteDir)})
	return used[0], used[1]
}

func BenchmarkTenTimesTheRanks(b *testing.B) {
	job := largeJob
	job.Nodes /= 10
	small, large := compareJobs(b, job, largeJob)
	b.ReportMetric(large.wall.Seconds()/small.wall.Seconds(), "x-time")
	b.ReportMetric(large.cpu.Seconds()/small.cpu.Seconds(), "x-cpu")
}

func BenchmarkTenTimesTheOperations(b *testing.B) {
	short, long := compareJobs(b, fixtures.Job{Nodes: 8, Operations: 8000}, fixtures.Job{Nodes: 8, Operations: 80000})
	b.ReportMetric(long.peakMB/short.peakMB, "x-memory")
	b.ReportMetric(long.peakMB, "peak-MB")
}

func BenchmarkTwoNodes(b *testing.B) {
	dir := generate(b, fixtures.Job{Fault: fixtures.NoGDROnNode}.WriteDir)
	b.ReportMetric(sideBySide(b, []string{build(b), "analyze", dir})[0].wall.Seconds()*1000, "ms")
}

// BenchmarkDigest digests one node of the large job after 100,000 operations for each rank.
func BenchmarkDigest(b *testing.B) {
	job := largeJob
	job.Operations = 100000
	dir := generate(b, func(dir string) error {
		file, err := os.Create(filepath.Join(dir, "node.log"))
		if err != nil {
			return err
		}
		defer file.Close()
		return job.WriteHostLog(file, 1)
	})
	log, err := os.Stat(filepath.Join(dir, "node.log"))
	if err != nil {
		b.Fatal(err)
	}
	digest := sideBySide(b, []string{build(b), "digest", dir, "-o", "-"})[0]
	b.ReportMetric(float64(log.Size())/1e6, "log-MB")
	b.ReportMetric(float64(len(digest.output))/1e3, "digest-kB")
	b.ReportMetric(digest.wall.Seconds(), "s")
}

// BenchmarkFromDigest analyses the large job from its digest, and checks that on one core the logs give the same.
func BenchmarkFromDigest(b *testing.B) {
	program, dir := build(b), generate(b, largeJob.WriteDirByHost)
	digest := filepath.Join(b.TempDir(), "job.digest")
	run(b, exec.Command(program, "digest", dir, "-o", digest))
	used := sideBySide(b, []string{program, "analyze", "--format", "json", digest})[0]
	checkCulprit(b, used.output, largeJob)
	fromLogs := exec.Command(program, "analyze", "--format", "json", dir)
	fromLogs.Env = append(os.Environ(), "GOMAXPROCS=1")
	if !bytes.Equal(run(b, fromLogs).output, used.output) {
		b.Fatal("the digest and the logs give different results")
	}
	b.ReportMetric(used.wall.Seconds(), "s")
	b.ReportMetric(used.peakMB, "peak-MB")
}
