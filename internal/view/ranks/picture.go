package ranks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/view/svg"
)

// The picture's measures.
const (
	mostCards  = 24
	lineHeight = 16
	cardGap    = 16
	cardInset  = 10
	laneWidth  = 9
	mostLanes  = 10
)

var faultCaptions = map[ncclscope.RankState]string{
	ncclscope.RankAbsent:    "never made the call",
	ncclscope.RankSilent:    "printed no timeout",
	ncclscope.RankNoDump:    "left no dump",
	ncclscope.RankGPUStuck:  "the GPU is stuck or has failed",
	ncclscope.RankOtherCall: "made another call",
	ncclscope.RankInCycle:   "waits in a cycle",
	ncclscope.RankUnknown:   "nothing is known",
	ncclscope.RankIdle:      "in no call",
}

// HasWaits reports whether there is anything to draw.
func HasWaits(progress ncclscope.Progress) bool {
	waits := func(row ncclscope.RankRow) bool { return len(row.WaitsFor) > 0 || row.Steps != nil }
	return !progress.Moving && slices.ContainsFunc(progress.Rows, waits)
}

// Picture draws a card for each row, the culprits on top.
// Arrows lead from the ranks that wait to those that they wait for.
func Picture(progress ncclscope.Progress, width float64) *svg.Canvas {
	rows := progress.Rows[:min(len(progress.Rows), mostCards)]
	var awaited []int // the rows that arrows lead to, each of which has a lane
	for i, row := range rows {
		for _, target := range row.WaitsForRows {
			if target != i && target < len(rows) && !slices.Contains(awaited, target) {
				awaited = append(awaited, target)
			}
		}
	}
	slices.Sort(awaited)
	lanes := min(len(awaited), mostLanes)
	cardHeight := 2*lineHeight + 14.0
	if slices.ContainsFunc(rows, func(row ncclscope.RankRow) bool { return row.Site != nil }) {
		cardHeight += lineHeight
	}
	const widest = 620
	left := float64(lanes*laneWidth + 2*laneWidth)
	canvas := &svg.Canvas{Width: min(width, widest), Height: float64(len(rows))*(cardHeight+cardGap) - cardGap + 2}
	top := func(row int) float64 { return 1 + float64(row)*(cardHeight+cardGap) }
	for lane, target := range slices.Backward(awaited) {
		class := ""
		if rows[target].Culprit {
			class = "fault"
		}
		x, tip := float64(laneWidth/2+lane%mostLanes*laneWidth), svg.Point{X: left - 1, Y: top(target) + cardHeight/4}
		for i, row := range rows {
			if i != target && slices.Contains(row.WaitsForRows, target) {
				y := top(i) + cardHeight/2 + float64(slices.Index(row.WaitsForRows, target)%4*6)
				canvas.Path("wire waits "+class, svg.Point{X: left, Y: y}, svg.Point{X: x, Y: y},
					svg.Point{X: x, Y: tip.Y}, svg.Point{X: tip.X - 4, Y: tip.Y})
			}
		}
		canvas.Tip(class, svg.Point{X: x, Y: tip.Y}, tip, 8)
	}
	for i, row := range rows {
		drawCard(canvas, row, left, top(i), cardHeight)
	}
	if more := len(progress.Rows) - len(rows); more > 0 {
		canvas.Height += 22
		canvas.Text("faint", left, canvas.Height-5, fmt.Sprintf("%d more rows are in the table", more))
	}
	return canvas
}

func drawCard(canvas *svg.Canvas, row ncclscope.RankRow, x, y, height float64) {
	width := canvas.Width - x - 1
	box, title := "card", "bold"
	if row.Culprit {
		box, title = "card fault", "fault"
	}
	canvas.Rect(box, x, y, width, height, 6)
	who := brief(row.Ranks, row.Count)
	if len(row.Ranks) == 1 {
		who = "rank " + who
	} else if len(row.Ranks) > 1 {
		who = "ranks " + who
	}
	if len(row.Hosts) > 0 {
		who += " on " + hostsOf(row)
	}
	what := callOf(row)
	if row.Group != nil {
		what = strings.TrimPrefix(what+" in "+groupOf(row), " in ")
	}
	if caption := faultCaptions[row.State]; caption != "" {
		who += ": " + caption
	}
	room := width - 2*cardInset
	canvas.Text(title, x+cardInset, y+19, svg.Fit(who, room))
	canvas.Text("", x+cardInset, y+20+lineHeight, svg.Fit(what, room))
	canvas.Text("mono faint", x+cardInset, y+20+2*lineHeight, svg.Fit(orBlank(row.Site), room))
}
