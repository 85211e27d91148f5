package report

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/view/graph"
	"github.com/ncclscope/ncclscope/internal/words"
)

// maxMarkdown is GitHub's limit for an issue, in characters. Counting bytes keeps on the safe side of it.
const maxMarkdown = 65536

// Markdown writes a page for a GitHub issue. It opens with what NCCL's issue form asks for.
func (r *Report) Markdown(w io.Writer) error {
	p := r.page()
	blocks := []string{fmt.Sprintf("<!-- %s -->\n## %s\n\n%s\n", marker, prose(r.Result.Headline), p.ticket())}
	blocks = append(blocks, p.Fleet.markdown()...)
	for _, f := range p.Findings {
		blocks = append(blocks, f.markdown())
	}
	blocks = append(blocks, p.waitsMarkdown(), p.trainingMarkdown(), p.linksMarkdown(), p.hostsMarkdown())
	for _, b := range p.Benchmarks {
		blocks = append(blocks, b.markdown())
	}
	for _, note := range p.Notes {
		note.Fix = ""
		blocks = append(blocks, note.markdown())
	}
	if !r.Result.Channels.Empty() {
		blocks = append(blocks,
			folded("Channels and topology", fenced(firstLines(graph.Text(r.Result.Channels), maxMarkdown/4))))
	}
	_, err := io.WriteString(w, fit(blocks, p.coverageMarkdown()))
	return err
}

// fit joins the blocks that there is room for, the earlier ones first, and always ends with the last.
func fit(blocks []string, last string) string {
	const apology = "_Left out to fit a GitHub issue: %s. The .html report has them._\n"
	last = firstLines(last, maxMarkdown/8)
	room, left := maxMarkdown-len(last)-2*len(apology), 0
	var kept []string
	for _, block := range blocks {
		if len(block) >= room {
			left++
		} else if block != "" {
			kept, room = append(kept, block), room-len(block)-1
		}
	}
	if left > 0 {
		kept = append(kept, fmt.Sprintf(apology, words.Count(left, "section")))
	}
	return strings.Join(append(kept, last), "\n")
}

func firstLines(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return text[:strings.LastIndexByte(text[:bytes], '\n')+1] + "…\n"
}

// ticket answers the questions of NCCL's issue form.
func (p *page) ticket() string {
	distinct := func(column func(hostGroup) string) string {
		var values []string
		for _, group := range p.Hosts {
			if value := column(group); value != none && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		return strings.Join(values, "; ")
	}
	var lines []string
	item := func(name, markdown string) {
		if markdown != "" {
			lines = append(lines, "- **"+name+":** "+markdown)
		}
	}
	item("NCCL version", prose(cmp.Or(p.versions(), "not in the inputs")))
	item("CUDA driver", prose(distinct(func(g hostGroup) string { return g.Driver })))
	item("Platform", prose(p.Result.Summary))
	item("Outcome", prose(p.Result.Ending))
	item("NICs", prose(distinct(func(g hostGroup) string { return g.NICs })))
	var settings []string
	for _, v := range p.Variables[:min(len(p.Variables), maxListed)] {
		settings = append(settings, code(clipTo(v.Name+"="+v.Value, maxText/4)))
	}
	item("Variables", strings.Join(settings, " "))
	if warning := p.firstWarning(); warning != "" {
		item("First WARN", code(clip(warning)))
	}
	if len(p.Benchmarks) > 0 {
		item("Expected and actual", prose(p.Benchmarks[0].comparison()))
	}
	item("Logs", prose(p.Result.Coverage.Summary))
	return strings.Join(lines, "\n")
}

// versions gives the builds as NCCL printed them: "2.21.5+cuda12.4".
func (p *page) versions() string {
	var builds []string
	for _, seen := range p.Result.Observations {
		if seen.Subject == ncclscope.SubjectBuild {
			builds = append(builds, seen.Value)
		}
	}
	builds = slices.Compact(builds)
	for _, group := range p.Hosts {
		if group.NCCL != none &&
			!slices.ContainsFunc(builds, func(build string) bool { return strings.HasPrefix(build, group.NCCL) }) {
			builds = append(builds, group.NCCL)
		}
	}
	return strings.Join(builds, ", ")
}

// firstWarning is the WARN that the findings rest on, or else the earliest in the first input that has one.
func (p *page) firstWarning() string {
	for _, f := range p.Findings {
		for _, line := range f.Evidence {
			if strings.Contains(line.Text, "NCCL WARN") {
				return line.Text
			}
		}
	}
	return valueOf(p.Result.FirstWarning).Text
}

func (b benchmark) comparison() string {
	if b.Key == nil {
		return ""
	}
	text := fmt.Sprintf("%s, at %s: measured %s GB/s", b.Title, words.Size(b.Key.Bytes), figure(b.Key.MeasuredBusBW))
	if b.Key.ExpectedBusBW != nil {
		text += fmt.Sprintf(", expected %s (%s) as configured", figure(b.Key.ExpectedBusBW), span(*b.Key))
	}
	if b.Fixed {
		text += fmt.Sprintf(", %s once fixed", figure(b.Key.HealthyBusBW))
	}
	return text + "."
}

// labelled writes the pairs of a name and a text as a list, without those whose text is empty.
func labelled(pairs ...string) string {
	text := ""
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			text += "- **" + pair[0] + ":** " + prose(pair[1]) + "\n"
		}
	}
	return text
}

func paragraphs(parts ...string) string {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	for i, part := range parts {
		parts[i] = strings.TrimSuffix(part, "\n") + "\n"
	}
	return strings.Join(parts, "\n")
}

func (f finding) markdown() string {
	var quoted strings.Builder
	for _, excerpt := range f.Excerpts {
		quoted.WriteString(clip(excerpt.Path) + "\n")
		for _, line := range excerpt.Lines {
			if line.Evidence {
				fmt.Fprintf(&quoted, "> %d  %s\n", line.Number, clip(line.Text))
			} else {
				fmt.Fprintf(&quoted, "  %d  %s\n", line.Number, clipTo(line.Text, maxText/2))
			}
		}
	}
	return paragraphs(fmt.Sprintf("### %s: %s (`%s`)", f.Severity, prose(f.Message), f.Rule),
		prose(f.Detail), fenced(quoted.String()),
		labelled("Where", f.Where, "Follows from", valueOf(f.CausedBy), "As a result", strings.Join(f.Echoes, "; "),
			"Cost", f.Price, "Fix", f.Fix, "Confirm", valueOf(f.Confirm), "Meanwhile", valueOf(f.Workaround)))
}

func (b benchmark) markdown() string {
	header := []string{"Size", "Measured", "Expected", "Range", "Once fixed", "Algorithm"}
	rows := rowsOf(b.Plotted, func(r ncclscope.Row) []string {
		return []string{
			words.Size(r.Bytes), figure(r.MeasuredBusBW), figure(r.ExpectedBusBW), span(r),
			figure(r.HealthyBusBW), choice(r),
		}
	})
	source := ""
	if b.Source != nil {
		source = b.Source.String()
	}
	return paragraphs(fmt.Sprintf("### %s: %s", prose(b.Title), b.Verdict), prose(b.Reason),
		labelled("Busbw", b.comparison(), "Limit", valueOf(b.Bottleneck), "Arithmetic",
			valueOf(b.Arithmetic), "Table", source),
		b.suspectsMarkdown(),
		folded("The figures by size, in GB/s", table(header, rows)))
}

func (p *page) hostsMarkdown() string {
	hosts := table(append([]string{"Hosts"}, hostColumns...),
		rowsOf(p.Hosts, func(g hostGroup) []string { return append([]string{g.Names}, g.Values()...) }))
	variables := table([]string{"Variable", "Value", "Where"},
		rowsOf(p.Variables, func(v variable) []string { return []string{v.Name, v.Value, v.Where} }))
	return folded("Versions and variables by host", paragraphs(hosts, variables))
}

func (p *page) coverageMarkdown() string {
	var list strings.Builder
	if p.Flags != "" {
		list.WriteString("- Analysed with " + code(long(p.Flags)) + "\n")
	}
	for _, item := range slices.Concat(p.Assumptions, p.Gaps) {
		list.WriteString("- " + prose(item) + "\n")
	}
	made := "Made by ncclscope (" + prose(p.Version) + ") from " + words.Count(len(p.Result.Inputs), "input") + "."
	if p.Redacted {
		made += " Names, addresses and paths are stand-ins."
	}
	return paragraphs("### Assumptions and coverage", made, list.String())
}

func rowsOf[T any](items []T, cells func(T) []string) [][]string {
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = cells(item)
	}
	return rows
}

func table(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	text := "| " + strings.Join(header, " | ") + " |\n" + strings.Repeat("|---", len(header)) + "|\n"
	for _, row := range rows {
		for _, cell := range row {
			text += "| " + strings.ReplaceAll(prose(clip(cell)), "|", `\|`) + " "
		}
		text += "|\n"
	}
	return text
}

func folded(summary, body string) string {
	if body == "" {
		return ""
	}
	return "<details><summary>" + summary + "</summary>\n\n" + body + "\n</details>\n"
}

var backticks = regexp.MustCompile("`+")

// fence returns more backticks than the text has in a row.
func fence(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

func fenced(text string) string {
	if text == "" {
		return ""
	}
	return fence(text, 3) + "text\n" + text + fence(text, 3) + "\n"
}

func code(text string) string {
	if strings.Contains(text, "`") {
		return fence(text, 1) + " " + text + " " + fence(text, 1)
	}
	return "`" + text + "`"
}

// active matches a word that Markdown or GitHub would act on: markup, a link, a mention, an issue number, an emoji.
var active = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~@#$]|:[^ ]*:|://|(?i:www\\.|gh-[0-9])|^[-+=]+$|^=")

// listNumber matches what would start a list at the start of a line.
var listNumber = regexp.MustCompile(`^(\d+)([.)])( |$)`)

// prose keeps a text as text, by setting each active word as code. A backslash would not stop a mention.
func prose(text string) string {
	parts := strings.Fields(long(text))
	for i, part := range parts {
		operator := i > 0 && (part == "=" || part == "+" || part == "-")
		if word := strings.TrimRight(part, ".,;:"); active.MatchString(part) && word != "" && !operator {
			parts[i] = code(word) + part[len(word):]
		}
	}
	return listNumber.ReplaceAllString(strings.Join(parts, " "), `$1\$2$3`)
}
