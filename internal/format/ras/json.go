package ras

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/events"
	"github.com/ncclscope/ncclscope/parse"
)

// JSONStatus is the report of ncclras -f json.
var JSONStatus = format.LineFormat{Keywords: rasJSONKeywords, Read: readRASJSON}

var rasJSONKeywords = format.Keywords(`"communicators_count"`)

// rasMember is one rank of a communicator in the output of ncclras -f json.
type rasMember struct {
	rank, pid, device int
	host              string
	missing, dead     bool
	line              parse.Line
}

// rasLevel is the ranks that have launched one number of one kind of collective.
type rasLevel struct {
	ranks   int
	members []int // the first few
	line    parse.Line
}

// maxRASOutliers is how many ranks of a minority the text report names.
const maxRASOutliers = 10

// rasJSON gives the events that the text report of the same job would give, so that rules know one form.
type rasJSON struct {
	hash    string
	missing bool // in the list of missing ranks
	members []rasMember
	counts  map[string]map[int]*rasLevel
}

func readRASJSON(in *format.Input, l *format.Line) bool {
	const patience = 8 // closing brackets
	in.Found(parse.KindRAS)
	return in.Start(l, &rasJSON{}, patience)
}

func (b *rasJSON) Take(in *format.Input, l *format.Line) bool {
	matches := format.JSONField.FindAllStringSubmatch(l.Body, -1)
	for _, match := range matches {
		switch key, value := match[1], match[2]; {
		case key == "hash":
			b.Finish(in)
			*b = rasJSON{hash: strings.TrimPrefix(value, "0x"), counts: map[string]map[int]*rasLevel{}}
		case key == "missing_ranks":
			b.missing = true
		case key == "rank" && b.counts != nil && len(b.members) < parse.MaxRanks:
			b.members = append(b.members, rasMember{rank: format.WholeNumber(value), missing: b.missing})
		case len(b.members) > 0:
			b.set(key, value, l.Line)
		}
	}
	return len(matches) > 0
}

func (b *rasJSON) set(key, value string, line parse.Line) {
	member := &b.members[len(b.members)-1]
	switch key {
	case "host":
		member.host, member.line = strings.Clone(value), line
	case "pid":
		member.pid = format.WholeNumber(value)
	case "cuda_dev":
		member.device = format.WholeNumber(value)
	case "considered_dead":
		if member.dead = value == "true"; member.dead {
			member.line = line
		}
	case "Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce":
		if b.counts[key] == nil {
			b.counts[key] = map[int]*rasLevel{}
		}
		level := b.counts[key][format.WholeNumber(value)]
		if level == nil {
			level = &rasLevel{line: line}
			b.counts[key][format.WholeNumber(value)] = level
		}
		if level.ranks++; level.ranks <= maxRASOutliers {
			level.members = append(level.members, len(b.members)-1)
		}
	}
}

func (b *rasJSON) Finish(in *format.Input) {
	for _, member := range b.members {
		if member.dead {
			b.say(in, member.line, nil, "1 job process is considered dead (unreachable via the RAS network)")
			b.say(in, member.line, &member, "Process %d on node %s managing GPU %d", member.pid, member.host, member.device)
		} else if member.missing {
			b.say(in, member.line, nil, "Missing communicator data from 1 rank")
			b.name(in, member)
		}
	}
	for _, collective := range slices.Sorted(maps.Keys(b.counts)) {
		levels := b.counts[collective]
		for i, operations := range slices.Sorted(maps.Keys(levels)) {
			level := levels[operations]
			if len(levels) == 1 {
				break
			} else if i == 0 {
				b.say(in, level.line, nil, "Communicator ranks have different %s operation counts", collective)
			}
			b.say(in, level.line, nil, "%d ranks have launched up to operation %d", level.ranks, operations)
			if level.ranks <= maxRASOutliers {
				for _, member := range level.members {
					b.name(in, b.members[member])
				}
			}
		}
	}
}

func (b *rasJSON) name(in *format.Input, m rasMember) {
	b.say(in, m.line, &m, "Rank %d -- GPU %d managed by process %d on node %s", m.rank, m.device, m.pid, m.host)
}

func (b *rasJSON) say(in *format.Input, line parse.Line, about *rasMember, wording string, args ...any) {
	event := events.New(parse.EventRAS, &format.Line{Line: line, Body: fmt.Sprintf(wording, args...), From: format.Origin{Rank: -1}})
	if event.Group = b.hash; about != nil {
		event.Rank, event.PID, event.Host = about.rank, about.pid, about.host
	}
	if line.Seen() && in.Afford(line) {
		in.Docs.Events = append(in.Docs.Events, event)
	}
}
