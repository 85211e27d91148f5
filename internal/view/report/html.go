package report

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/view/graph"
	"github.com/ncclscope/ncclscope/internal/view/svg"
	"github.com/ncclscope/ncclscope/internal/words"
)

var (
	//go:embed page.html.tmpl sections
	templates embed.FS
	//go:embed page.css
	pageStyle string
)

// section is one part of the HTML page. Its body is the template sections/ID.html.tmpl, which is given the page.
type section struct {
	ID, Title string
	shown     bool
}

// sections lists the parts that have something to show, in their order.
func (p *page) sections() []section {
	return slices.DeleteFunc([]section{
		{"fleet", "The fleet", p.Fleet != nil},
		{"findings", "Findings", len(p.Findings) > 0},
		{"ranks", "Who waits for whom", len(p.Waits()) > 0},
		{"training", "Training", len(p.Result.Training) > 0},
		{"bandwidth", "Bandwidth", len(p.Benchmarks) > 0},
		{"links", "Links, measured without NCCL", len(p.Result.LinkTests) > 0},
		{"notes", "Notes", len(p.Notes) > 0},
		{"channels", "Channels", len(p.Result.Channels.Routes) > 0},
		{"machines", "Machines", len(p.Result.Channels.Machines) > 0},
		{"hosts", "Versions and variables", len(p.Hosts)+len(p.Variables) > 0},
		{"coverage", "Assumptions and coverage", true},
	}, func(s section) bool { return !s.shown })
}

// pictureBudget is the bytes that the pictures of further channels may take, which keeps a page under 2 MB.
const pictureBudget = 800 << 10

var functions = map[string]any{
	"contains": strings.Contains, "hostColumns": func() []string { return hostColumns },
	"linkFigure": linkFigure, "clip": clip, "long": long, "figure": figure, "choice": choice, "span": span, "size": words.Size, "kinds": kinds,
}

// picker is the routes of one kind, of which the reader sees one at a time.
type picker struct {
	Kind    channels.Kind
	Title   string
	Choices []pickerChoice
	// Rest names the channels that have no picture.
	Rest string
}

type pickerChoice struct {
	Label, Title, Caption string
	// Like is true where an earlier choice has the same shape, so that print can do without this one.
	Like    bool
	Picture template.HTML
}

// HTML writes one self-contained page. It has no script: the channel picker is a row of radio buttons.
func (r *Report) HTML(w io.Writer) error {
	content, layout := r.page(), template.New("page.html.tmpl")
	_, err := layout.Funcs(functions).Funcs(template.FuncMap{
		"sections": content.sections,
		"body": func(s section) (template.HTML, error) {
			var body strings.Builder
			err := layout.ExecuteTemplate(&body, s.ID+".html.tmpl", content)
			return template.HTML(body.String()), err
		},
		"style":   func() template.CSS { return template.CSS(pageStyle + svg.Style) },
		"pickers": r.pickers,
		"machine": func(m channels.Machine) template.HTML {
			return bothWidths(m.Title, func(width float64) *svg.Canvas { return graph.MachinePicture(m, width) })
		},
		"chart": func(b benchmark) template.HTML {
			return bothWidths("busbw by size for "+b.Title, func(width float64) *svg.Canvas {
				return drawChart(b, width)
			})
		},
	}).ParseFS(templates, "page.html.tmpl", "sections/*")
	if err != nil {
		return err
	}
	// The template engine drops comments, so the marker is written apart.
	if _, err := fmt.Fprintf(w, "<!doctype html><!-- %s -->\n", marker); err != nil {
		return err
	}
	return layout.Execute(w, content)
}

// bothWidths lays a picture out twice, since scaling it down to a phone would make its text unreadable.
func bothWidths(title string, draw func(width float64) *svg.Canvas) template.HTML {
	return template.HTML(`<div class="wide">` + draw(svg.Wide).Inline(title) + `</div><div class="narrow">` + draw(svg.Narrow).Inline(title) + "</div>")
}

func (r *Report) pickers() []picker {
	var pickers []picker
	titles := map[channels.Kind]string{
		channels.Ring: "Rings", channels.Tree: "Trees", channels.Connections: "Logged connections",
	}
	for _, route := range r.Result.Channels.Routes {
		if !slices.ContainsFunc(pickers, func(p picker) bool { return p.Kind == route.Kind }) {
			pickers = append(pickers, picker{Kind: route.Kind, Title: titles[route.Kind]})
		}
	}
	for i := range pickers {
		pickers[i].fill(r.Result.Channels.Routes, pictureBudget/len(pickers))
	}
	return pickers
}

// fill draws the routes of its kind while the budget lasts, those with a shape of their own first.
func (p *picker) fill(routes []channels.Route, budget int) {
	pictures := make([]template.HTML, len(routes))
	for _, like := range []bool{false, true} {
		for i, route := range routes {
			if route.Kind == p.Kind && (route.LikeChannel != nil) == like && budget > 0 {
				pictures[i] = bothWidths(route.Title(), func(width float64) *svg.Canvas {
					return graph.RoutePicture(route, width)
				})
				budget -= len(pictures[i])
			}
		}
	}
	var rest []int
	for i, route := range routes {
		switch {
		case pictures[i] != "":
			p.Choices = append(p.Choices, pickerChoice{words.Ranks(route.Channels), route.Title(), graph.Caption(route), route.LikeChannel != nil, pictures[i]})
		case route.Kind == p.Kind:
			rest = append(rest, route.Channels...)
		}
	}
	if len(rest) > 0 {
		p.Rest = channels.ChannelList(rest)
	}
}
