package report

import (
	"html/template"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/view/ranks"
	"github.com/ncclscope/ncclscope/internal/view/svg"
)

// The bounds on the launches whose waits a page shows, and on the rows of each.
const (
	maxHungLaunches = 4
	maxRankRows     = 40
)

// waitsTable is one launch's waits.
type waitsTable struct {
	Progress ncclscope.Progress
	Title    string
	Columns  []string
	Cells    [][]string
	More     int // rows left out
}

// Waits returns the launches that failed or hung with ranks waiting. The log of any running job ends with some ahead.
func (p *page) Waits() []waitsTable {
	var tables []waitsTable
	for _, progress := range p.Result.Progress {
		launch := p.Result.Launches[progress.Launch]
		showsHang := launch.Cause != nil || slices.Contains(progress.Evidence, "dumps")
		if !showsHang || !ranks.HasWaits(progress) || len(tables) == maxHungLaunches {
			continue
		}
		rows := progress.Rows[:min(len(progress.Rows), maxRankRows)]
		table := waitsTable{Progress: progress, Title: ranks.Title(progress), More: len(progress.Rows) - len(rows)}
		if table.Columns, table.Cells = ranks.Table(rows); len(p.Result.Progress) > 1 {
			table.Title = launch.Source + ": " + table.Title
		}
		tables = append(tables, table)
	}
	return tables
}

// WaitsPicture draws who waits for whom.
func (p *page) WaitsPicture(progress ncclscope.Progress) template.HTML {
	return bothWidths("Who waits for whom", func(width float64) *svg.Canvas { return ranks.Picture(progress, width) })
}

func (p *page) waitsMarkdown() string {
	var page strings.Builder
	for _, waits := range p.Waits() {
		page.WriteString("### Who waits for whom\n\n" + prose(waits.Title) + "\n\n" + table(waits.Columns, waits.Cells))
	}
	return page.String()
}
