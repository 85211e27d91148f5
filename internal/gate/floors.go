package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

func (f floor) isFor(b ncclscope.Benchmark) bool {
	return f.collective == "" || f.collective == value(b.Collective)
}

// rounding allows for nccl-tests, which rounds a size down to whole elements for each rank.
const rounding = 0.99

func (f floor) covered(b ncclscope.Benchmark, rows []measuredRow, key measuredRow) []measuredRow {
	switch {
	case !f.isFor(b):
		return nil
	case f.from == 0 && f.to == 0:
		return []measuredRow{key}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r measuredRow) bool {
		return float64(r.bytes) < rounding*float64(f.from) || f.to > 0 && r.bytes > f.to
	})
}

func worst(rows []measuredRow) measuredRow {
	return slices.MinFunc(rows, func(a, b measuredRow) int { return cmp.Compare(a.share(), b.share()) })
}

func (f floor) check(b ncclscope.Benchmark, covered []measuredRow) Check {
	at := worst(covered)
	check := Check{Subject: benchmarkName(b) + f.sizes(), Status: Passed, Evidence: rowEvidence(b, at.row)}
	check.Message = fmt.Sprintf("%s, and the policy asks for %.4g%%", at.describe(b), 100*f.share)
	if at.share() < f.share {
		check.Status = Failed
	}
	return check
}

func (f floor) sizes() string {
	var sizes string
	if f.from > 0 {
		sizes = " from " + words.Size(f.from)
	}
	if f.to > 0 {
		sizes += " up to " + words.Size(f.to)
	}
	return sizes
}

func (f floor) String() string { return cmp.Or(string(f.collective), "any collective") + f.sizes() }
