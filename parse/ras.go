package parse

import (
	"regexp"
	"strings"
)

var rasKeywords = keywordsOf("Communicators...", ") MISMATCH", ") INCOMPLETE", ") ERROR", "job process", "managed by process", "launched up to operation")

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

func (d *documentReader) readRAS(l *docLine) bool {
	const patience = 4
	return d.start(l, &rasBlock{}, patience)
}

func (b *rasBlock) take(d *documentReader, l *docLine) bool {
	text := strings.TrimSpace(l.body)
	event := newEvent(EventRAS, l)
	event.Host, event.Rank, event.PID = "", -1, 0 // the prefix is of whoever ran ncclras
	communicator, rank, process := rasCommunicator.FindStringSubmatch(text), rasRank.FindStringSubmatch(text), rasProcess.FindStringSubmatch(text)
	switch {
	case rasFrame.MatchString(text):
		d.found(KindRAS)
		return true
	case communicator != nil:
		b.communicator = communicator[1]
	case rasHeading.MatchString(text), rasGroupStatus.MatchString(text):
		b.communicator = ""
	case rank != nil:
		event.Rank, event.PID, event.Host = wholeNumber(rank[1]), wholeNumber(rank[2]), rank[3]
	case process != nil:
		event.PID, event.Host = wholeNumber(process[1]), process[2]
	case !rasDetail.MatchString(text):
		return false
	}
	event.Group = b.communicator
	if d.found(KindRAS); d.afford(l.Line) {
		d.docs.Events = append(d.docs.Events, event)
	}
	return true
}

func (*rasBlock) finish(*documentReader) {}
