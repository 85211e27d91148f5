package main

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/replay"
)

// The fit minimises a Geman-McClure loss on the logarithm of expected over measured time,
// so that a run with a hidden fault hardly pulls, plus a Gaussian prior on each constant's logarithm.
const (
	largeBytes = 128 << 20
	// The error that counts as usual for a large row and for a small one.
	largeScale, smallScale = 0.08, 0.4
	// A cluster's large rows together weigh as much as so many independent measurements, and its small rows likewise.
	largeWeight, smallWeight = 4, 8
	// The step for derivatives is long enough to see past the jitter of queueing.
	nudge = 0.04
)

// fit holds each constant as the logarithm of its value over its prior.
type fit struct {
	constants []calibration.Constant
	index     map[string]int
	tables    []*table
	tablesOf  map[string]int // by cluster
	logs      []float64
}

func newFit(constants []calibration.Constant, tables []*table) *fit {
	f := &fit{constants: constants, tables: tables, index: map[string]int{}, tablesOf: map[string]int{}}
	for i, c := range constants {
		f.index[c.Name], f.logs = i, append(f.logs, math.Log(c.Value/c.Prior))
	}
	for _, t := range tables {
		f.tablesOf[t.cluster]++
	}
	return f
}

func (f *fit) result() []calibration.Constant {
	constants := slices.Clone(f.constants)
	for i := range constants {
		constants[i].Value = constants[i].Prior * math.Exp(f.logs[i])
	}
	return constants
}

// replayed is a table with an outcome for each row. One that could not be replayed has no time.
type replayed struct {
	*table
	outcomes []replay.Outcome
	reads    []bool // by constant
}

func (f *fit) replay(t *table, logs []float64) replayed {
	r := replayed{t, make([]replay.Outcome, len(t.rows)), make([]bool, len(logs))}
	engine, err := replay.NewCalibrated(t.plan, func(name string) float64 {
		i := f.index[name]
		r.reads[i] = true
		return f.constants[i].Prior * math.Exp(logs[i])
	})
	for i := 0; err == nil && i < len(t.rows); i++ {
		// A row that fails keeps a zero outcome, which the report counts as wholly wrong.
		r.outcomes[i], _ = engine.Run(replay.Operation{Collective: t.collective, Bytes: t.rows[i].Bytes})
	}
	return r
}

// evaluate replays every table, under the constants of its cluster if it has its own.
func (f *fit) evaluate(logs []float64, byCluster map[string][]float64) []replayed {
	all := make([]replayed, len(f.tables))
	parallel.Tasks(len(all), func(i int) {
		if own := byCluster[f.tables[i].cluster]; own != nil {
			all[i] = f.replay(f.tables[i], own)
		} else {
			all[i] = f.replay(f.tables[i], logs)
		}
	})
	return all
}

// observation is one row, with the change of its residual for a change in each constant.
type observation struct {
	cluster                 string
	residual, scale, weight float64
	slopes                  []float64
}

func large(row parse.Row) bool { return row.Bytes >= largeBytes }

func (f *fit) observations(r replayed) []observation {
	larges := 0
	for _, row := range r.rows {
		if large(row) {
			larges++
		}
	}
	all := make([]observation, len(r.rows))
	for i, row := range r.rows {
		o := observation{cluster: r.cluster, scale: smallScale, weight: smallWeight / float64(len(r.rows))}
		if large(row) {
			o.scale, o.weight = largeScale, largeWeight/float64(larges)
		}
		if o.weight /= float64(f.tablesOf[r.cluster]); r.outcomes[i].Micros > 0 {
			o.residual = math.Log(r.outcomes[i].Micros / row.OutOfPlace.Micros)
		}
		all[i] = o
	}
	return all
}

// linearise finds each row's slopes, for the constants that its replay reads.
func (f *fit) linearise() []observation {
	byTable := make([][]observation, len(f.tables))
	parallel.Tasks(len(byTable), func(t int) {
		base := f.replay(f.tables[t], f.logs)
		rows := f.observations(base)
		for i := range rows {
			rows[i].slopes = make([]float64, len(f.logs))
		}
		for c, read := range base.reads {
			if !read {
				continue
			}
			nudged := slices.Clone(f.logs)
			nudged[c] += nudge
			for i, moved := range f.observations(f.replay(f.tables[t], nudged)) {
				rows[i].slopes[c] = (moved.residual - rows[i].residual) / nudge
			}
		}
		byTable[t] = rows
	})
	return slices.Concat(byTable...)
}

func (f *fit) loss(logs []float64) float64 {
	total := 0.0
	for i, c := range f.constants {
		total += logs[i] * logs[i] / (2 * c.Spread * c.Spread)
	}
	for _, r := range f.evaluate(logs, nil) {
		for _, o := range f.observations(r) {
			total += o.weight * o.residual * o.residual / (o.scale*o.scale + o.residual*o.residual)
		}
	}
	return total
}

// solve returns the best constants under the linearised replay, without one cluster's
// rows. It starts from the priors, so that it owes nothing to where that cluster pulled the fit.
func (f *fit) solve(rows []observation, without string) []float64 {
	const reweightings = 12
	n := len(f.logs)
	logs := make([]float64, n)
	for range reweightings {
		normal, right := mat.NewSymDense(n, nil), make([]float64, n)
		for i, c := range f.constants {
			normal.SetSym(i, i, 1/(c.Spread*c.Spread))
		}
		for _, o := range rows {
			if o.cluster == without {
				continue
			}
			atPriors := o.residual - floats.Dot(o.slopes, f.logs)
			now := atPriors + floats.Dot(o.slopes, logs)
			trust := o.scale / (o.scale*o.scale + now*now)
			weight := 2 * o.weight * trust * trust
			normal.SymRankOne(normal, weight, mat.NewVecDense(n, o.slopes))
			floats.AddScaled(right, -weight*atPriors, o.slopes)
		}
		// The priors make the matrix positive definite.
		var factors mat.Cholesky
		if !factors.Factorize(normal) || factors.SolveVecTo(mat.NewVecDense(n, logs), mat.NewVecDense(n, right)) != nil {
			break
		}
	}
	for i, c := range f.constants {
		if c.Unit == "payload" {
			logs[i] = min(logs[i], -math.Log(c.Prior)) // no link carries more than its line rate
		}
	}
	return logs
}

// improve takes one Gauss-Newton step, shortened until the real replay bears it out.
func (f *fit) improve() {
	const halvings = 4
	before, next := f.loss(f.logs), f.solve(f.linearise(), "")
	for range halvings {
		if f.loss(next) < before {
			f.logs = next
			return
		}
		floats.Add(next, f.logs)
		floats.Scale(0.5, next)
	}
}

// leaveOneOut replays each cluster under constants that were fitted to the others.
func (f *fit) leaveOneOut() []replayed {
	rows, byCluster := f.linearise(), map[string][]float64{}
	// What the linear replay gets wrong with every cluster in is taken out of each.
	bias := f.solve(rows, "")
	floats.Sub(bias, f.logs)
	for cluster := range f.tablesOf {
		byCluster[cluster] = f.solve(rows, cluster)
		floats.Sub(byCluster[cluster], bias)
	}
	return f.evaluate(nil, byCluster)
}
