package ncclscope

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/input"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/training"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/topo"
)

// Options adjusts how inputs are read. The zero value is ready to use.
type Options struct {
	// Hints supplies what the inputs do not say.
	Hints topo.Hints
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Progress, if not nil, is a terminal on which long reads show how far they are.
	Progress io.Writer
	// SavedResults has every saved JSON result read, as runs of the Fleet. Otherwise only those of whole fleets are.
	SavedResults bool
	// Channels, if not nil, asks for Result.Channels, which takes time in a large job.
	Channels *ChannelSelection
	// Ranks changes what Result.Progress lists.
	Ranks RankSelection
}

// Analyze reads files, folders and archives, and examines the job that they
// describe. It is Load followed by Examine, and fails if no input holds anything that it can use.
func Analyze(ctx context.Context, paths []string, options Options) (*Result, error) {
	job, skipped, err := Load(ctx, paths, options)
	if err != nil {
		return nil, err
	}
	result, err := Examine(job, options)
	if err != nil {
		return nil, err
	}
	result.Skipped = append(result.Skipped, skipped...)
	return result, nil
}

// Load reads the inputs into one model, and names those that it passed over.
// With no paths the job holds only the hints.
func Load(ctx context.Context, paths []string, options Options) (*topo.Job, []Skipped, error) {
	if len(paths) == 0 {
		return topo.Join(nil, options.Hints), nil, nil
	}
	summaries, unread, err := input.Read(ctx, paths, input.Options{
		Stdin: options.Stdin, Progress: options.Progress, SavedResults: options.SavedResults,
	})
	if err != nil {
		return nil, nil, err
	}
	var skipped []Skipped
	for _, file := range unread {
		skipped = append(skipped, Skipped{
			Path: strings.TrimSuffix(file.Path, parsed.RenumberedMark), Cause: file.Cause.Error(),
			Unrelated: errors.Is(file, input.ErrUnrelated), Clutter: file.Clutter,
		})
	}
	job := model.Join(summaries, input.WithBundledHints(summaries, options.Hints))
	return opaque.Seal[topo.Job](job), skipped, nil
}

// Examine replays the job as it was configured, runs the rules, and replays it again with their repairs. It leaves
// the job as it is. Of the options it heeds only Channels and Ranks, and it fails only if the job has no such channels.
func Examine(job *topo.Job, options Options) (*Result, error) {
	opened := opaque.Open(job)
	result, err := examine(opened, options)
	if err != nil {
		return nil, err
	}
	return citingFiles(result, opened.Renumbered()), nil
}

func examine(job *model.Job, options Options) (*Result, error) {
	// The job's overview needs no replay and the description needs no finding, so other cores make them meanwhile.
	var check func([]rules.Replayed, ...*training.Recording) []rules.Finding
	var result *Result
	var preparing, describing sync.WaitGroup
	graphs := waits.GraphsOf(job)
	describing.Go(func() { result = describeJob(job, graphs, options.Ranks) })
	preparing.Go(func() { check = rules.Prepare(job, graphs) })

	engines := newEngines()
	runs := make([]benchmarkRun, len(job.Benchmarks))
	replayed := make([]rules.Replayed, len(runs))
	for i, benchmark := range job.Benchmarks {
		runs[i] = engines.replayBenchmark(benchmark)
		replayed[i] = runs[i].Replayed
	}
	traced, recordings := engines.replayTraces(job)
	preparing.Wait()
	findings := check(replayed, recordings...)
	benchmarks := each(runs, func(run benchmarkRun) Benchmark { return run.describe(engines.onceFixed(run, findings)) })
	describing.Wait()

	result.Benchmarks = benchmarks
	engines.addWorkloads(job, result.Communicators)
	for _, run := range traced {
		result.Communicators = run.addTracedWorkloads(job, result.Communicators)
	}
	subjects := costSubjects(job, runs)
	for _, finding := range findings {
		described := describeFinding(finding, engines.cost(finding, subjects))
		described.StepCost = engines.stepCost(finding, traced)
		result.Findings = append(result.Findings, described)
	}
	result.addSuspects(engines.suspectSearches(), runs)
	result.Training = each(traced, func(run tracedRun) Training { return engines.describeTraining(run, findings) })
	result.Launches = describeLaunches(job, findings)
	result.Ending = endingOf(result.Launches)
	result.Summary, result.Headline = summaryOf(job, result), headlineOf(job, result)
	result.addFleet(fleet.Of(job))
	if options.Channels != nil {
		var err error
		if result.Channels, err = mapChannels(job, findings, result, *options.Channels); err != nil {
			return nil, err
		}
	}
	return result, nil
}
