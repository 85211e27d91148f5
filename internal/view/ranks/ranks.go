// Package ranks shows where each rank is and whom it waits for, as a table and as a picture.
package ranks

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
)

var evidenceTitles = map[string]string{
	"dumps": "Flight Recorder dumps", "watchdog": "the watchdog's lines", "coll-lines": "COLL lines", "ras": "RAS",
}

// Title returns "16 ranks, from Flight Recorder dumps".
func Title(progress ncclscope.Progress) string {
	sources := make([]string, len(progress.Evidence))
	for i, evidence := range progress.Evidence {
		sources[i] = cmp.Or(evidenceTitles[evidence], evidence)
	}
	return words.Count(progress.Ranks, "rank") + ", from " + words.List(sources)
}

// Table returns rows as they are shown to people, without the columns that are empty.
func Table(rows []ncclscope.RankRow) (headings []string, cells [][]string) {
	table := [][]string{{"ranks", "hosts", "state", "group", "call", "enqueued", "finished", "waits for", "in"}}
	for _, row := range rows {
		table = append(table, cellsOf(row))
	}
	for column := len(table[0]) - 1; column >= 0; column-- {
		if !slices.ContainsFunc(table[1:], func(cells []string) bool { return cells[column] != "" }) {
			for i := range table {
				table[i] = slices.Delete(table[i], column, column+1)
			}
		}
	}
	return table[0], table[1:]
}

func cellsOf(row ncclscope.RankRow) []string {
	awaited := ""
	if len(row.WaitsFor) > 0 {
		awaited = brief(row.WaitsFor, len(row.WaitsFor))
	}
	return []string{
		brief(row.Ranks, row.Count), hostsOf(row), string(row.State), groupOf(row), callOf(row),
		orBlank(row.Enqueued), orBlank(row.Finished), awaited, orBlank(row.Site),
	}
}

func hostsOf(row ncclscope.RankRow) string {
	const width = 24
	if hosts := words.Hosts(row.Hosts); len(hosts) <= width || len(row.Hosts) == 1 {
		return hosts
	}
	return words.Count(len(row.Hosts), "host")
}

func groupOf(row ncclscope.RankRow) string {
	if row.Groups > 1 {
		return fmt.Sprintf("%s ×%d", orBlank(row.Group), row.Groups)
	}
	return orBlank(row.Group)
}

// callOf names the call that the ranks are in, or the one after which they stopped.
func callOf(row ncclscope.RankRow) string {
	call := strings.TrimSpace(orBlank(row.Operation) + " " + orBlank(row.Number))
	if row.Operation == nil && row.Number != nil {
		call = "collective " + call
	}
	if row.State != ncclscope.RankAbsent && row.State != ncclscope.RankIdle || call == "" {
		return call
	}
	return "after " + call
}

func orBlank[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func listOf(ranks []int) parsed.RankList {
	var list parsed.RankList
	for _, rank := range ranks {
		list = list.With(rank)
	}
	return list
}

// brief writes ranks in a cell's width, with their count where that cannot be seen at a glance.
func brief(ranks []int, count int) string {
	const width, countable = 22, 8
	list := listOf(ranks).String()
	switch {
	case len(ranks) == 0:
		return words.Count(count, "rank")
	case len(list) > width:
		return fmt.Sprintf("%s,… (%d)", list[:max(strings.LastIndex(list[:width], ","), 0)], count)
	case count > countable || count > len(ranks):
		return fmt.Sprintf("%s (%d)", list, count)
	default:
		return list
	}
}

// Text prints a table for each launch.
func Text(w io.Writer, result *ncclscope.Result) error {
	p := text.NewPrinter(w)
	for i, progress := range result.Progress {
		title := Title(progress)
		if len(result.Progress) > 1 {
			title = result.Launches[progress.Launch].Source + ": " + title
		}
		if i > 0 {
			p.Printf("\n")
		}
		p.Printf("%s\n", p.Faint(title))
		if cause := result.Launches[progress.Launch].Cause; cause != nil && len(result.Progress) == 1 {
			p.Wrap(0,
				fmt.Sprintf("%s (%s). ncclscope analyze tells more.", strings.TrimSuffix(result.Headline, "."), *cause))
		} else if progress.Moving {
			p.Wrap(0, "The job was running when these dumps were taken, so a rank that waits here need not hang.")
		}
		p.Printf("\n")
		printTable(p, progress.Rows)
	}
	return p.Err()
}

func printTable(p *text.Printer, rows []ncclscope.RankRow) {
	headings, body := Table(rows)
	table, widths := append([][]string{headings}, body...), make([]int, len(headings))
	for _, cells := range table {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for i, cells := range table {
		var line strings.Builder
		for k, cell := range cells {
			fmt.Fprintf(&line, "%-*s  ", widths[k], cell)
		}
		switch line := strings.TrimRight(line.String(), " "); {
		case i == 0:
			p.Printf("%s\n", p.Faint(line))
		case rows[i-1].Culprit:
			p.Printf("%s\n", p.Severity(rules.Error, line))
		default:
			p.Printf("%s\n", line)
		}
	}
}

// CSV writes the rows of all launches, with every rank and host.
func CSV(w io.Writer, result *ncclscope.Result) error {
	records := [][]string{{
		"launch", "ranks", "count", "hosts", "state", "culprit", "group", "groups", "operation", "number",
		"enqueued", "finished", "waits_for", "site",
	}}
	for _, progress := range result.Progress {
		for _, row := range progress.Rows {
			record := []string{
				result.Launches[progress.Launch].Source, listOf(row.Ranks).String(), strconv.Itoa(row.Count), strings.Join(row.Hosts, ","),
				string(row.State), strconv.FormatBool(row.Culprit), orBlank(row.Group), strconv.Itoa(row.Groups),
				orBlank(row.Operation), orBlank(row.Number), orBlank(row.Enqueued), orBlank(row.Finished),
				listOf(row.WaitsFor).String(), orBlank(row.Site),
			}
			for i, cell := range record {
				record[i] = words.CSVText(cell)
			}
			records = append(records, record)
		}
	}
	return csv.NewWriter(w).WriteAll(records)
}
