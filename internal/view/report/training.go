package report

import (
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/view/svg"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
)

// maxRecordings bounds the traced runs on a page.
const maxRecordings = 8

// Recordings returns the traced runs that the page shows.
func (p *page) Recordings() []ncclscope.Training {
	return p.Result.Training[:min(len(p.Result.Training), maxRecordings)]
}

// TracedGroups returns the communicators whose operations a trace has timed.
func (p *page) TracedGroups() []ncclscope.Communicator {
	return slices.DeleteFunc(slices.Clone(p.Result.Communicators), func(c ncclscope.Communicator) bool {
		return c.Group == nil
	})
}

// StepPicture draws where a step's time goes, on average and on each rank.
func (p *page) StepPicture(t ncclscope.Training) template.HTML {
	return bothWidths("Where the time of a step goes", func(width float64) *svg.Canvas {
		canvas := drawParts(t, width)
		if len(t.ByRank) > 1 {
			canvas.Place(drawRanks(t, width), 0, canvas.Height+14)
		}
		return canvas
	})
}

// TransferSuspects introduces a run's suspects.
func (p *page) TransferSuspects(t ncclscope.Training) string {
	return text.TransferSuspectsIntroduction(t)
}

// Duration writes a time that may be unknown.
func (p *page) Duration(micros *float64) string {
	if micros == nil {
		return none
	}
	return words.Duration(*micros)
}

// partClasses gives the style of each part of a step. All others are transfer.
var partClasses = map[string]string{"waiting": "waiting", "slow": "excess", "unsplit": "untold"}

// drawParts gives each part of the step a bar that starts where the last one ended.
func drawParts(t ncclscope.Training, width float64) *svg.Canvas {
	type bar struct {
		class, title string
		micros       float64
	}
	var bars []bar
	whole := t.ExposedMicros
	if t.StepMicros != nil {
		whole, bars = *t.StepMicros, []bar{{"computing", "computation", *t.ComputeMicros}, {"idle", "GPU idle", *t.IdleMicros}}
	}
	for _, part := range t.Parts {
		class, styled := partClasses[part.Part]
		if !styled {
			class = "transfer"
		}
		bars = append(bars, bar{class, part.Title, part.Micros})
	}
	const rowHeight = 34
	canvas, x := &svg.Canvas{Width: width, Height: rowHeight * float64(len(bars))}, 1.0
	for i, b := range bars {
		y, share := rowHeight*float64(i), b.micros/max(whole, 1)
		canvas.Text("", 1, y+12, b.title)
		canvas.Text("end bold", width-1, y+12, words.Share(share))
		if width > svg.Narrow && b.micros > 0 {
			canvas.Text("end faint", width-80, y+12, words.Duration(b.micros))
		}
		canvas.Rect("card", 1, y+17, width-2, 10, 0)
		canvas.Rect(b.class, x, y+17, share*(width-2), 10, 0)
		x += share * (width - 2)
	}
	return canvas
}

// drawRanks lays the ranks' steps side by side, where a late rank is the one that does not wait.
func drawRanks(t ncclscope.Training, width float64) *svg.Canvas {
	const rowHeight, legendHeight = 18, 24
	labelWidth, longest := min(200, width/3), 1.0
	for _, r := range t.ByRank {
		longest = max(longest, r.ComputeMicros+r.IdleMicros+r.WaitingMicros+r.TransferMicros)
	}
	canvas := &svg.Canvas{Width: width, Height: legendHeight + rowHeight*float64(len(t.ByRank))}
	classes, x := []string{"computing", "idle", "waiting", "transfer"}, 1.0
	for _, class := range classes {
		canvas.Rect(class, x, 3, 10, 10, 0)
		canvas.Text("small", x+14, 12, class)
		x += 24 + svg.TextWidth(class)
	}
	for i, r := range t.ByRank {
		y, x, class := legendHeight+rowHeight*float64(i), labelWidth, "small"
		if r.Late {
			class += " fault"
		}
		canvas.Text(class, 1, y+11, svg.Fit(rankLabel(r, width > svg.Narrow), labelWidth-6))
		for k, micros := range []float64{r.ComputeMicros, r.IdleMicros, r.WaitingMicros, r.TransferMicros} {
			length := micros / longest * (width - labelWidth - 1)
			canvas.Rect(classes[k], x, y+1, length, 12, 0)
			x += length
		}
	}
	return canvas
}

func rankLabel(r ncclscope.RankStep, roomy bool) string {
	var parts []string
	if r.Rank != nil {
		parts = append(parts, fmt.Sprint("rank ", *r.Rank))
	}
	if r.Host != nil && (roomy || r.Rank == nil) {
		parts = append(parts, *r.Host)
	}
	if r.Late {
		parts = append(parts, "late")
	}
	return strings.Join(parts, ", ")
}

func (p *page) trainingMarkdown() string {
	var page strings.Builder
	for _, t := range p.Recordings() {
		fmt.Fprintf(&page, "### %s\n\n%s\n\n| Where the time goes | Time | |\n|---|--:|---|\n",
			prose(t.Summary), prose(t.Answer))
		if t.StepMicros != nil {
			fmt.Fprintf(&page, "| computation | %s | |\n| GPU idle | %s | |\n", p.Duration(t.ComputeMicros),
				p.Duration(t.IdleMicros))
		}
		for _, part := range t.Parts {
			fmt.Fprintf(&page, "| %s | %s | %s |\n", prose(part.Title), words.Duration(part.Micros), prose(part.Detail))
		}
		page.WriteString("\n")
		for _, suspect := range t.Suspects {
			fmt.Fprintf(&page, "- Suspect: %s\n", prose(suspect.String()))
		}
		for _, lack := range t.Lacks {
			fmt.Fprintf(&page, "- %s\n", prose(lack))
		}
	}
	return page.String()
}
