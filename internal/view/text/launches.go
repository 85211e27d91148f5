package text

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/parse"
)

// launches lists those that did not finish, where there are several and one of them ended badly.
func (p *page) launches() {
	const shown = 8
	ended := func(l ncclscope.Launch) bool { return l.Outcome != model.Finished && l.Outcome != model.OutcomeUnknown }
	if len(p.result.Launches) < 2 || !slices.ContainsFunc(p.result.Launches, ended) {
		return
	}
	p.Printf("\n%s\n", p.Bold("Launches that did not finish"))
	listed := slices.DeleteFunc(slices.Clone(p.result.Launches), func(l ncclscope.Launch) bool { return !ended(l) })
	for i, launch := range listed {
		if i == shown && !p.Verbose {
			p.Printf("  %s\n", p.Faint(fmt.Sprintf("and %d more; -v lists all", len(listed)-shown)))
			break
		}
		cause := ""
		if launch.Cause != nil {
			cause = "  " + *launch.Cause
		}
		p.Printf("  %-7s  %s%s\n", launch.Outcome,
			p.place(parse.Line{Path: launch.Source, Number: launch.Line}, p.Verbose), p.Faint(cause))
	}
}
