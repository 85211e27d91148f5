package ras

import (
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// JSONStatus is the report of ncclras -f json. It is read line by line, since it is pasted among other output, under
// a launcher's prefixes and in part, and since a finding quotes its lines.
var JSONStatus = format.LineFormat{
	Keywords: format.Keywords(`"communicators_count"`),
	Read: func(in *format.Input, l *format.Line) bool {
		const patience = 8 // closing brackets
		in.Found(parse.KindRAS)
		return in.Start(l, &jsonBlock{}, patience)
	},
}

// jsonBlock is one query's answer.
type jsonBlock struct {
	current *communicator
	largest *communicator // kept to tell the global ranks of the others' members
}

type communicator struct {
	hash    string
	size    int
	members []parsed.RASRank
	// levels holds the members by the kind of collective and by how many of it they have launched.
	levels   map[parse.Collective]map[int64]*parsed.RASLevel
	troubles map[parsed.RASKind]*parsed.RASLevel
}

func (b *jsonBlock) Take(in *format.Input, l *format.Line) bool {
	fields := format.JSONField.FindAllStringSubmatch(l.Body, -1)
	for _, field := range fields {
		if key, value := field[1], field[2]; key == "hash" {
			b.closeCommunicator(in)
			b.current = &communicator{
				hash:   communicatorName(strings.Clone(value)),
				levels: map[parse.Collective]map[int64]*parsed.RASLevel{}, troubles: map[parsed.RASKind]*parsed.RASLevel{},
			}
		} else if b.current != nil {
			b.current.set(key, value, l.Line)
		}
	}
	if len(fields) > 0 && !format.HasJSONField(l.Body, readFields) {
		in.CopyAs("") // it may be another program's JSON
	}
	return len(fields) > 0
}

var readFields = strings.Fields(`communicators_count hash size rank host pid cuda_dev init_state async_error considered_dead
	Broadcast Reduce AllGather ReduceScatter AllReduce`)

func (c *communicator) set(key, value string, line parse.Line) {
	switch {
	case key == "size":
		c.size = rankCount(value)
	case key == "rank" && len(c.members) < parsed.MaxRanks:
		c.members = append(c.members, parsed.RASRank{Rank: rankCount(value), Device: -1})
	case len(c.members) > 0:
		c.describe(&c.members[len(c.members)-1], key, value, line)
	}
}

// inProgress is ncclInProgress, which a communicator that does not block returns while it works.
const inProgress = "7"

func (c *communicator) describe(member *parsed.RASRank, key, value string, line parse.Line) {
	switch key {
	case "host":
		member.Address, member.Line = strings.Clone(value), line
	case "pid":
		member.PID = format.WholeNumber(value)
	case "cuda_dev":
		member.Device = format.WholeNumber(value)
	case "init_state", "async_error":
		if value != "0" && value != inProgress {
			join(c.troubles, parsed.RASError, *member, line)
		}
	case "considered_dead":
		if value == "true" {
			join(c.troubles, parsed.RASDead, *member, line)
		} else {
			join(c.troubles, parsed.RASMissing, *member, member.Line)
		}
	case "Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce":
		collective, operations := parsed.OperationNamed(key), int64(format.WholeNumber(value))
		if c.levels[collective] == nil {
			c.levels[collective] = map[int64]*parsed.RASLevel{}
		}
		join(c.levels[collective], operations, *member, line).Operations = operations
	}
}

func join[K comparable](levels map[K]*parsed.RASLevel, key K, member parsed.RASRank, line parse.Line) *parsed.RASLevel {
	if levels[key] == nil {
		levels[key] = &parsed.RASLevel{Line: line}
	}
	level := levels[key]
	member.Line = line
	level.Count, level.Ranks = level.Count+1, append(level.Ranks, member)
	return level
}

func (b *jsonBlock) closeCommunicator(in *format.Input) {
	c := b.current
	if b.current = nil; c == nil {
		return
	}
	for _, kind := range slices.Sorted(maps.Keys(c.troubles)) {
		keep(in, &parsed.RASReport{Kind: kind, Communicator: c.hash, Levels: []parsed.RASLevel{*c.troubles[kind]}})
	}
	for _, collective := range slices.Sorted(maps.Keys(c.levels)) {
		report := &parsed.RASReport{Kind: parsed.RASCounts, Communicator: c.hash, Collective: collective}
		for _, operations := range slices.Sorted(maps.Keys(c.levels[collective])) {
			report.Levels = append(report.Levels, *c.levels[collective][operations])
		}
		if len(report.Levels) == 1 {
			report.Levels[0].Ranks = nil // all of them
		}
		if len(report.Levels) > 1 || report.Levels[0].Operations > 0 {
			keep(in, report)
		}
	}
	if c.levels, c.troubles = nil, nil; b.largest == nil || len(c.members) > len(b.largest.members) {
		b.largest = c
	}
}

func (b *jsonBlock) Finish(in *format.Input) {
	if b.closeCommunicator(in); b.largest != nil && len(b.largest.members) > 0 {
		members := b.largest.members
		level := parsed.RASLevel{Count: max(b.largest.size, len(members)), Ranks: members, Line: members[0].Line}
		keep(in, &parsed.RASReport{Kind: parsed.RASPlacement, Communicator: b.largest.hash, Levels: []parsed.RASLevel{level}})
	}
}

func keep(in *format.Input, report *parsed.RASReport) {
	const rankBytes = 128
	size := format.RecordOverhead
	for _, level := range report.Levels {
		size += rankBytes * len(level.Ranks)
	}
	if line := report.Levels[0].Line; line.Seen() && in.Spend(size, line) {
		in.Docs.RAS = append(in.Docs.RAS, report)
	}
}
