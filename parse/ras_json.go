package parse

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

var rasJSONKeywords = keywordsOf(`"communicators_count"`)

// rasMember is one rank of a communicator in the output of ncclras -f json.
type rasMember struct {
	rank, pid, device int
	host              string
	missing, dead     bool
	line              Line
}

// rasLevel is the ranks that have launched one number of one kind of collective.
type rasLevel struct {
	ranks   int
	members []int // the first few
	line    Line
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

func (d *documentReader) readRASJSON(l *docLine) bool {
	const patience = 8 // closing brackets
	d.found(KindRAS)
	return d.start(l, &rasJSON{}, patience)
}

func (b *rasJSON) take(d *documentReader, l *docLine) bool {
	matches := recordField.FindAllStringSubmatch(l.body, -1)
	for _, match := range matches {
		switch key, value := match[1], match[2]; {
		case key == "hash":
			b.finish(d)
			*b = rasJSON{hash: strings.TrimPrefix(value, "0x"), counts: map[string]map[int]*rasLevel{}}
		case key == "missing_ranks":
			b.missing = true
		case key == "rank" && b.counts != nil && len(b.members) < MaxRanks:
			b.members = append(b.members, rasMember{rank: wholeNumber(value), missing: b.missing})
		case len(b.members) > 0:
			b.set(key, value, l.Line)
		}
	}
	return len(matches) > 0
}

func (b *rasJSON) set(key, value string, line Line) {
	member := &b.members[len(b.members)-1]
	switch key {
	case "host":
		member.host, member.line = strings.Clone(value), line
	case "pid":
		member.pid = wholeNumber(value)
	case "cuda_dev":
		member.device = wholeNumber(value)
	case "considered_dead":
		if member.dead = value == "true"; member.dead {
			member.line = line
		}
	case "Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce":
		if b.counts[key] == nil {
			b.counts[key] = map[int]*rasLevel{}
		}
		level := b.counts[key][wholeNumber(value)]
		if level == nil {
			level = &rasLevel{line: line}
			b.counts[key][wholeNumber(value)] = level
		}
		if level.ranks++; level.ranks <= maxRASOutliers {
			level.members = append(level.members, len(b.members)-1)
		}
	}
}

func (b *rasJSON) finish(d *documentReader) {
	for _, member := range b.members {
		if member.dead {
			b.say(d, member.line, nil, "1 job process is considered dead (unreachable via the RAS network)")
			b.say(d, member.line, &member, "Process %d on node %s managing GPU %d", member.pid, member.host, member.device)
		} else if member.missing {
			b.say(d, member.line, nil, "Missing communicator data from 1 rank")
			b.name(d, member)
		}
	}
	for _, collective := range slices.Sorted(maps.Keys(b.counts)) {
		levels := b.counts[collective]
		for i, operations := range slices.Sorted(maps.Keys(levels)) {
			level := levels[operations]
			if len(levels) == 1 {
				break
			} else if i == 0 {
				b.say(d, level.line, nil, "Communicator ranks have different %s operation counts", collective)
			}
			b.say(d, level.line, nil, "%d ranks have launched up to operation %d", level.ranks, operations)
			if level.ranks <= maxRASOutliers {
				for _, member := range level.members {
					b.name(d, b.members[member])
				}
			}
		}
	}
}

func (b *rasJSON) name(d *documentReader, m rasMember) {
	b.say(d, m.line, &m, "Rank %d -- GPU %d managed by process %d on node %s", m.rank, m.device, m.pid, m.host)
}

func (b *rasJSON) say(d *documentReader, line Line, about *rasMember, format string, args ...any) {
	event := newEvent(EventRAS, &docLine{Line: line, body: fmt.Sprintf(format, args...), from: origin{rank: -1}})
	if event.Group = b.hash; about != nil {
		event.Rank, event.PID, event.Host = about.rank, about.pid, about.host
	}
	if line.Seen() && d.afford(line) {
		d.docs.Events = append(d.docs.Events, event)
	}
}
