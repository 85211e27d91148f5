package fit

import (
	"math"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/calibration"
)

// siteSpreads holds the families of constants in which one site differs from the next, and how far,
// as natural logarithms.
// The others belong to a GPU or to NCCL, and are the same everywhere.
var siteSpreads = map[string]float64{
	"link": 0.05, "multicast": 0.05, "pcie": 0.3, "host": 0.3, "port": 0.3, "tcp": 0.5, "opa": 0.5,
	"latency": 0.5, "proxy": 0.4, "launch": 0.3,
}

// Site fits the link constants to one site's tables, starting from the defaults. It returns all constants,
// and apart from them those that the tables bear on, each with its default as its Prior.
func Site(defaults []calibration.Constant, tables []*Table) (all, shown []calibration.Constant) {
	start := slices.Clone(defaults)
	for i, c := range start {
		family, _, _ := strings.Cut(c.Name, ".")
		start[i].Prior, start[i].Spread = c.Value, siteSpreads[family]
	}
	f := New(start, tables)
	// A whole site may be far from the defaults, so at first no row counts as an outlier.
	for _, f.tolerance = range []float64{8, 3, 1} {
		f.Improve()
	}
	const telling = 0.15 // percent of some row's time, for each percent of the constant
	all = f.Constants()
	for i, c := range all {
		if moved := math.Abs(math.Log(c.Value/c.Prior)) > 0.05; c.Spread > 0 && (moved || f.sensitivity(i) >= telling) {
			shown = append(shown, c)
		}
	}
	return all, shown
}
