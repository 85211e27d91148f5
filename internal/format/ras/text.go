// Package ras reads the reports of NCCL's RAS subsystem.
package ras

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Status is the report of ncclras.
var Status = format.LineFormat{
	Keywords: format.Keywords("Communicators...", ") MISMATCH", ") INCOMPLETE", ") ERROR",
		"job process", "managed by process",
		"launched up to operation", "Communicator ranks have different"),
	Read: func(in *format.Input, l *format.Line) bool {
		const patience = 4
		return in.Start(l, &textBlock{}, patience)
	},
}

var (
	frameLine = regexp.MustCompile(`^(?:Communicators\.\.\..*|Errors|Warnings|=+|Group\s+Comms.*|#\s+in group.*)$`)
	// sectionLine is a heading, a row of the table of communicators, or a remark that says nothing of ranks.
	sectionLine = regexp.MustCompile(`^(?:INCOMPLETE|DEAD|TIMEOUT|\d+\s+\d+\s+\d+\s+[\d-]+\s+\d+\s+\d+\s+[A-Z,]+\s+[A-Z,]+)$|` +
		`^Encountered \d+ communication timeout`)
	asideLine        = regexp.MustCompile(`^(?:The missing ranks?: |\[could not find information|\d+ ranks (?:have status|reported) )`)
	communicatorLine = regexp.MustCompile(`#\d+-\d+ \(([[:xdigit:]]+)\) (?:MISMATCH|INCOMPLETE|ERROR)`)
	countsLine       = regexp.MustCompile(`^Communicator ranks have different (\w+) operation counts`)
	levelLine        = regexp.MustCompile(`(?:(\d+) ranks have|Rank \d+ has) (?:launched up to operation (\d+)|not launched any)`)
	rankLine         = regexp.MustCompile(
		`Rank (\d+) .*?-- (?:GPU (\d*)\S*(?: \(NVML \d+\))? managed by process (\d+) on node (\S+)|\[process)`)
	processLine = regexp.MustCompile(`Process (\d+) on node (\S+) managing GPU`)
)

// troubleLines open a report. Each may capture the number of ranks or processes.
var troubleLines = []struct {
	kind    parsed.RASKind
	pattern *regexp.Regexp
}{
	{parsed.RASDead, regexp.MustCompile(`^(\d+) job process(?:es are| is) considered dead`)},
	{parsed.RASMissing, regexp.MustCompile(`^Missing communicator data from (\d+)`)},
	{parsed.RASError, regexp.MustCompile(`^(?:Initialization|Asynchronous) errors? on (\d+)`)},
	{parsed.RASStatus, regexp.MustCompile(`^Communicator ranks have different status()`)},
}

// textBlock is the part of a report from the table of communicators on.
type textBlock struct {
	communicator string
	open         *parsed.RASReport // takes the levels and the ranks that follow
	reports      []*parsed.RASReport
}

func (b *textBlock) Take(in *format.Input, l *format.Line) bool {
	if in.IsFull() || !b.read(strings.TrimSpace(l.Body), l.Line) {
		return false
	}
	in.Found(parse.KindRAS)
	in.Afford(l.Line)
	in.Docs.RAS, b.reports = append(in.Docs.RAS, b.reports...), nil
	return true
}

func (*textBlock) Finish(*format.Input) {}

func (b *textBlock) begin(report parsed.RASReport) {
	report.Communicator, b.open = b.communicator, &report
	b.reports = append(b.reports, b.open)
}

func (b *textBlock) read(text string, line parse.Line) bool {
	if found := communicatorLine.FindStringSubmatch(text); found != nil {
		b.communicator, b.open = communicatorName(found[1]), nil
		return true
	}
	if found := countsLine.FindStringSubmatch(text); found != nil {
		if b.begin(parsed.RASReport{Kind: parsed.RASCounts}); found[1] != "collective" {
			b.open.Collective = parsed.OperationNamed(found[1])
		}
		return true
	}
	for _, trouble := range troubleLines {
		if found := trouble.pattern.FindStringSubmatch(text); found != nil {
			b.begin(parsed.RASReport{Kind: trouble.kind, Levels: []parsed.RASLevel{{Count: rankCount(found[1]), Line: line}}})
			return true
		}
	}
	if sectionLine.MatchString(text) {
		b.communicator, b.open = "", nil
		return true
	}
	// A line may hold both: "Rank 2 has launched up to operation 89 -- GPU 0 managed by ...".
	isLevel := b.readLevel(text, line)
	return b.readRank(text, line) || isLevel || frameLine.MatchString(text) || asideLine.MatchString(text)
}

func (b *textBlock) readLevel(text string, line parse.Line) bool {
	found := levelLine.FindStringSubmatch(text)
	if found == nil {
		return false
	}
	if b.open == nil || b.open.Kind != parsed.RASCounts {
		b.begin(parsed.RASReport{Kind: parsed.RASCounts}) // a paste that begins below the heading
	}
	level := parsed.RASLevel{
		Operations: int64(format.WholeNumber(found[2])), Count: max(rankCount(found[1]), 1), Line: line,
	}
	b.open.Levels = append(b.open.Levels, level)
	return true
}

func (b *textBlock) readRank(text string, line parse.Line) bool {
	rank := parsed.RASRank{Rank: -1, Device: -1, Line: line}
	if found := rankLine.FindStringSubmatch(text); found != nil {
		rank.Rank, rank.PID, rank.Address = rankCount(found[1]), format.WholeNumber(found[3]), found[4]
		if found[2] != "" {
			rank.Device = format.WholeNumber(found[2])
		}
	} else if found := processLine.FindStringSubmatch(text); found != nil {
		rank.PID, rank.Address = format.WholeNumber(found[1]), found[2]
	} else {
		return false
	}
	if b.open != nil && len(b.open.Levels) > 0 {
		level := &b.open.Levels[len(b.open.Levels)-1]
		level.Ranks = append(level.Ranks, rank)
	}
	return true
}

func rankCount(digits string) int { return min(format.WholeNumber(digits), parsed.MaxRanks) }

// communicatorName gives the hash one form: the text report pads it with zeros, and JSON writes 0x before it.
func communicatorName(hash string) string {
	return strings.TrimLeft(strings.TrimPrefix(hash, "0x"), "0")
}

// FromEvents turns the sentences in which a digest of format 1 holds RAS reports into records.
func FromEvents(docs *parsed.Documents) {
	isRAS := func(e parsed.Event) bool { return e.Kind == parsed.EventRAS }
	var b textBlock
	for _, event := range docs.Events {
		if isRAS(event) {
			b.communicator = communicatorName(event.Group)
			b.read(event.Text, event.Line)
		}
	}
	docs.RAS, docs.Events = append(docs.RAS, b.reports...), slices.DeleteFunc(docs.Events, isRAS)
}
