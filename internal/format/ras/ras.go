// Package ras reads the reports of NCCL's RAS subsystem.
package ras

import (
	"regexp"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/events"
	"github.com/ncclscope/ncclscope/parse"
)

// Status is the report of ncclras.
var Status = format.LineFormat{Keywords: rasKeywords, Read: readRAS}

var rasKeywords = format.Keywords("Communicators...", ") MISMATCH", ") INCOMPLETE", ") ERROR", "job process", "managed by process", "launched up to operation")

var (
	rasCommunicator = regexp.MustCompile(`#\d+-\d+ \(([[:xdigit:]]+)\) (?:MISMATCH|INCOMPLETE|ERROR)`)
	rasHeading      = regexp.MustCompile(`^(?:INCOMPLETE|DEAD|TIMEOUT)$`)
	rasGroupStatus  = regexp.MustCompile(`^\d+\s+\d+\s+\d+\s+[\d-]+\s+\d+\s+\d+\s+[A-Z,]+\s+[A-Z,]+$`)
	rasFrame        = regexp.MustCompile(`^(?:Communicators\.\.\..*|Errors|Warnings|=+|Group\s+Comms.*|#\s+in group.*)$`)
	rasRank         = regexp.MustCompile(`Rank (\d+) .*?-- (?:GPU \S+(?: \(NVML \d+\))? managed by process (\d+) on node (\S+)|\[process)`)
	rasProcess      = regexp.MustCompile(`Process (\d+) on node (\S+) managing GPU`)
	rasDetail       = regexp.MustCompile(`^(?:Communicator ranks have different |\d+ ranks (?:have|reported) |Missing communicator data from |The missing ranks?: |` +
		`\d+ job process(?:es are| is) considered dead|(?:Initialization|Asynchronous) errors? on |Encountered \d+ communication timeout|\[could not find information)`)
)

// rasBlock is the part of a RAS report from the table of communicators on. Each line of substance is an event.
type rasBlock struct{ communicator string }

func readRAS(in *format.Input, l *format.Line) bool {
	const patience = 4
	return in.Start(l, &rasBlock{}, patience)
}

func (b *rasBlock) Take(in *format.Input, l *format.Line) bool {
	text := strings.TrimSpace(l.Body)
	event := events.New(parse.EventRAS, l)
	event.Host, event.Rank, event.PID = "", -1, 0 // the prefix is of whoever ran ncclras
	communicator, rank, process := rasCommunicator.FindStringSubmatch(text), rasRank.FindStringSubmatch(text), rasProcess.FindStringSubmatch(text)
	switch {
	case rasFrame.MatchString(text):
		in.Found(parse.KindRAS)
		return true
	case communicator != nil:
		b.communicator = communicator[1]
	case rasHeading.MatchString(text), rasGroupStatus.MatchString(text):
		b.communicator = ""
	case rank != nil:
		event.Rank, event.PID, event.Host = format.WholeNumber(rank[1]), format.WholeNumber(rank[2]), rank[3]
	case process != nil:
		event.PID, event.Host = format.WholeNumber(process[1]), process[2]
	case !rasDetail.MatchString(text):
		return false
	}
	event.Group = b.communicator
	if in.Found(parse.KindRAS); in.Afford(l.Line) {
		in.Docs.Events = append(in.Docs.Events, event)
	}
	return true
}

func (*rasBlock) Finish(*format.Input) {}
