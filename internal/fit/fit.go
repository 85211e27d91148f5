// Package fit adjusts the replay's constants to measured tables. It serves
// the program that refits the shipped constants, and predict --calibrate.
//
// The fit takes Gauss-Newton steps on the logarithm of expected over measured time. Its Geman-McClure
// loss lets a run with a hidden fault hardly pull, and a Gaussian prior holds each constant's logarithm.
package fit

import (
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/mat"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/parallel"
)

// Fit is the state of one fit.
type Fit struct {
	constants []calibration.Constant
	index     map[string]int // by name
	tables    []*Table
	// logs holds each constant as the logarithm of its value over its prior.
	logs []float64
	// observations holds, by table, the rows that the fit reads.
	observations [][]observation
	// inEvents marks the constants that the simulated events depend on, as against the terms added to them.
	inEvents []atomic.Bool
	// tolerance multiplies the error that counts as usual. Above 1, rows that are far off pull too.
	tolerance float64
}

// New starts a fit at the constants' values. One whose Spread is 0 stays as it is.
func New(constants []calibration.Constant, tables []*Table) *Fit {
	f := &Fit{constants: constants, tables: tables, index: map[string]int{}, tolerance: 1}
	f.inEvents = make([]atomic.Bool, len(constants))
	for i, c := range constants {
		f.index[c.Name], f.logs = i, append(f.logs, math.Log(c.Value/c.Prior))
	}
	tablesOf := map[string]int{}
	for _, t := range tables {
		tablesOf[t.Cluster]++
	}
	for _, t := range tables {
		f.observations = append(f.observations, observe(t, 1/float64(tablesOf[t.Cluster])))
	}
	return f
}

// Constants returns the constants as fitted so far.
func (f *Fit) Constants() []calibration.Constant { return f.constantsAt(f.logs) }

func (f *Fit) constantsAt(logs []float64) []calibration.Constant {
	constants := slices.Clone(f.constants)
	for i := range constants {
		constants[i].Value = constants[i].Prior * math.Exp(logs[i])
	}
	return constants
}

// Improve finds the slopes once, which is the dear part, and takes a few steps along them.
// Each step is damped until the real replay bears it out.
func (f *Fit) Improve() {
	const steps = 3
	f.linearise()
	for range steps {
		if !slices.ContainsFunc([]float64{0.01, 0.5, 10}, func(damping float64) bool { return f.step(damping, nil) }) {
			break
		}
	}
	// Any change to the events reshuffles their queues, and that noise can hide a small gain.
	// The other constants act smoothly.
	inEvents := make([]bool, len(f.logs))
	for i := range inEvents {
		inEvents[i] = f.inEvents[i].Load()
	}
	f.step(0.01, inEvents)
}

// step moves the constants that are not held, and reports whether that lowers the loss. If not, they stay as they were.
func (f *Fit) step(damping float64, held []bool) bool {
	next := f.solve(damping, held)
	moved := f.residualsAt(next)
	if f.loss(next, moved) >= f.loss(f.logs, f.observations) {
		return false
	}
	f.logs, f.observations = next, moved
	return true
}

// sensitivity returns the most that any row's time changes with a constant, in percent for each percent,
// as of the last Improve.
func (f *Fit) sensitivity(constant int) float64 {
	most := 0.0
	for _, rows := range f.observations {
		for _, o := range rows {
			for _, s := range o.slopes {
				if s.constant == constant {
					most = max(most, math.Abs(s.value))
				}
			}
		}
	}
	return most
}

func (f *Fit) residualsAt(logs []float64) [][]observation {
	moved, values := make([][]observation, len(f.tables)), calibration.Values(f.constantsAt(logs))
	parallel.Tasks(len(moved), func(t int) {
		moved[t] = slices.Clone(f.observations[t])
		for i, residual := range residuals(f.tables[t].engine(values), moved[t]) {
			moved[t][i].residual = residual
		}
	})
	return moved
}

func (f *Fit) loss(logs []float64, observations [][]observation) float64 {
	total := 0.0
	for i, c := range f.constants {
		if c.Spread > 0 {
			total += logs[i] * logs[i] / (2 * c.Spread * c.Spread)
		}
	}
	for _, rows := range observations {
		for _, o := range rows {
			scale := f.tolerance * o.scale
			total += o.weight * o.residual * o.residual / (scale*scale + o.residual*o.residual)
		}
	}
	return total
}

// solve returns the best constants under the linearised replay.
// Damping holds each constant near its value, as in the Levenberg-Marquardt method.
func (f *Fit) solve(damping float64, held []bool) []float64 {
	const reweightings = 6
	n, logs := len(f.logs), slices.Clone(f.logs)
	for range reweightings {
		normal, right := make([]float64, n*n), make([]float64, n)
		for i, c := range f.constants {
			// A fixed constant has no slopes, so any weight keeps it at its prior.
			normal[i*n+i] = 1 / max(c.Spread*c.Spread, 1e-12)
		}
		for _, rows := range f.observations {
			for _, o := range rows {
				atPriors := o.residual - o.change(f.logs)
				now, scale := atPriors+o.change(logs), f.tolerance*o.scale
				trust := scale / (scale*scale + now*now)
				o.addTo(normal, right, 2*o.weight*trust*trust, atPriors)
			}
		}
		for i, value := range f.logs {
			hold := damping * normal[i*n+i]
			if held != nil && held[i] {
				hold = 1e9 * normal[i*n+i]
			}
			normal[i*n+i], right[i] = normal[i*n+i]+hold, right[i]+hold*value
		}
		// The priors make the matrix positive definite.
		var factors mat.Cholesky
		if !factors.Factorize(mat.NewSymDense(n, normal)) ||
			factors.SolveVecTo(mat.NewVecDense(n, logs), mat.NewVecDense(n, right)) != nil {
			break
		}
	}
	for i, c := range f.constants {
		if held != nil && held[i] {
			logs[i] = f.logs[i]
		}
		if c.Unit == "payload" {
			logs[i] = min(logs[i], -math.Log(c.Prior)) // no link carries more than its line rate
		}
	}
	return logs
}
