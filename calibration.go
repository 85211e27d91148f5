package ncclscope

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/fit"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Calibration holds the replay's link constants as fitted to one site's own runs.
type Calibration struct {
	// Tables counts those that were fitted, and MostNodes is the size of the largest.
	Tables    int `json:"tables"`
	MostNodes int `json:"most_nodes"`
	// Constants lists those that the runs bear on. All others keep their defaults.
	Constants []FittedConstant `json:"constants"`
	// DefaultError and FittedError are the mean error over the fitted rows, as a share, before and after.
	DefaultError float64 `json:"default_error"`
	FittedError  float64 `json:"fitted_error"`
	// Caveats says what a prediction inherits from these runs, and what they cannot show.
	Caveats []string `json:"caveats"`

	values func(name string) float64
}

// FittedConstant is one physical quantity, as shipped and as this site measures it.
type FittedConstant struct {
	Name    string  `json:"name"`
	Meaning string  `json:"meaning"`
	Unit    string  `json:"unit"`
	Default float64 `json:"default"`
	Fitted  float64 `json:"fitted"`
}

// Calibrate fits the link constants to a job's nccl-tests tables. It fails if none of them ran on known hardware.
func Calibrate(job *topo.Job) (*Calibration, error) {
	runs, err := calibrationRuns(opaque.Open(job))
	if err != nil {
		return nil, err
	}
	tables, skipped := fit.TablesOf(each(runs, func(run benchmarkRun) *model.Benchmark { return run.Benchmark }))
	if len(tables) == 0 {
		return nil, fmt.Errorf("no table can be calibrated on. %s", skipped[0])
	}
	defaults := calibration.Shipped()
	all, shown := fit.Site(defaults, tables)
	c := &Calibration{
		Tables: len(tables), Constants: []FittedConstant{}, values: calibration.Values(all),
		DefaultError: meanError(tables, defaults), FittedError: meanError(tables, all),
	}
	for _, t := range tables {
		c.MostNodes = max(c.MostNodes, t.Plan.Nodes())
	}
	for _, constant := range shown {
		c.Constants = append(c.Constants, FittedConstant{
			Name: constant.Name, Meaning: constant.Meaning, Unit: constant.Unit,
			Default: constant.Prior, Fitted: *estimate(constant.Value),
		})
	}
	c.Caveats = calibrationCaveats(runs, c.MostNodes)
	return c, nil
}

// Predict is the function of that name, with the fitted constants.
func (c *Calibration) Predict(cluster *topo.Cluster, collective parse.Collective, sizes []int64) (Benchmark, error) {
	return predictWith(c.values, cluster, collective, sizes)
}

// calibrationRuns picks the tables to fit: a few of each shape, so that a folder of many like runs stays quick.
func calibrationRuns(job *model.Job) ([]benchmarkRun, error) {
	const mostOfAShape, most = 3, 24
	type shape struct {
		collective   parse.Collective
		nodes, ranks int
		largest      int64
	}
	engines, taken := newEngines(), map[shape]int{}
	var runs []benchmarkRun
	refusal := errors.New("--calibrate needs nccl-tests tables among the inputs")
	// The largest runs say most about larger ones.
	for _, b := range slices.SortedStableFunc(slices.Values(job.Benchmarks), byNodesFalling) {
		if len(b.Table.Rows) == 0 || len(runs) == most {
			continue
		}
		if b.Cluster == nil {
			refusal = errors.New(b.Lacks)
			continue
		}
		if !b.Cluster.Firm() {
			refusal = fmt.Errorf("--calibrate needs the hardware that the tables ran on, or it would fit a wrong guess; pass %s", missingFlags(b.Cluster))
			continue
		}
		key := shape{b.Collective.Value, b.Cluster.Nodes(), b.Cluster.Ranks(), b.Table.Rows[len(b.Table.Rows)-1].Bytes}
		if taken[key] == mostOfAShape {
			continue
		}
		run := engines.replayBenchmark(underOneLeaf(b))
		if !run.verdict.Compared {
			refusal = errors.New(run.verdict.Reason)
			continue
		}
		taken[key]++
		runs = append(runs, run)
	}
	if len(runs) == 0 {
		return nil, refusal
	}
	return runs, nil
}

func byNodesFalling(a, b *model.Benchmark) int {
	nodes := func(b *model.Benchmark) int {
		if b.Cluster == nil {
			return 0
		}
		return b.Cluster.Nodes()
	}
	return cmp.Compare(nodes(b), nodes(a))
}

func missingFlags(cluster *hardware.Cluster) string {
	assumed := slices.DeleteFunc(describeHardware(cluster).Assumed, func(key string) bool {
		return key == "nccl" || key == "net"
	})
	return words.List(each(assumed, func(key string) string { return "--assume " + key + "=" }))
}

// underOneLeaf keeps --assume oversubscription= from a small run,
// since it speaks of the large job that is to be predicted.
func underOneLeaf(b *model.Benchmark) *model.Benchmark {
	const nodesUnderLeaf = 32
	if b.Cluster.Oversubscription == 0 || b.Cluster.Nodes() > nodesUnderLeaf {
		return b
	}
	benchmark, cluster := *b, *b.Cluster
	benchmark.Cluster, cluster.Oversubscription = &cluster, 0
	return &benchmark
}

func meanError(tables []*fit.Table, constants []calibration.Constant) float64 {
	var misses []float64
	for _, t := range tables {
		for i, outcome := range t.Replay(constants) {
			misses = append(misses, min(1, math.Abs(t.Rows[i].Micros/outcome.Micros-1)))
		}
	}
	return math.Round(1000*stat.Mean(misses, nil)) / 1000
}

func calibrationCaveats(runs []benchmarkRun, mostNodes int) []string {
	caveats := []string{}
	if slices.ContainsFunc(runs, func(run benchmarkRun) bool { return run.verdict.Standing == rules.Slow }) {
		caveats = append(caveats, "Some of these runs are slow for their hardware, and the prediction may inherit that. Run analyze on them first.")
	}
	switch {
	case mostNodes == 1:
		caveats = append(caveats, "No run crosses the network, so its constants keep their defaults.")
	case mostNodes == 2 && !slices.ContainsFunc(runs, benchmarkRun.limitedByNetwork):
		caveats = append(caveats,
			"On two nodes the network is not the limit of these runs, so they hardly show its rate. "+
				"Add a run on three nodes or more, or one with NCCL_ALGO=Ring.")
	}
	return caveats
}

func (run benchmarkRun) limitedByNetwork() bool {
	return run.Outcomes[run.verdict.Row].Limit.Transport == parse.NET
}
