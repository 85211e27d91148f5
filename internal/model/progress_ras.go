package model

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// rasCount names one of the counts that RAS keeps.
type rasCount struct {
	communicator string
	collective   parse.Collective
}

// readRAS makes a group of each count that did not move between the last two queries.
func (r *roster) readRAS() {
	var counts []rasCount
	queries, world := map[rasCount][]*parsed.RASReport{}, r.WorldSize()
	placed := map[parsed.RASRank]int{}
	for _, report := range r.RAS {
		if size := rasSize(report); report.Kind == parsed.RASCounts && size > 1 && size <= parsed.MaxRanks {
			key := rasCount{report.Communicator, report.Collective}
			if len(queries[key]) == 0 {
				counts = append(counts, key)
			}
			queries[key], world = append(queries[key], report), max(world, size)
		} else if report.Kind == parsed.RASPlacement && size >= world {
			for _, rank := range report.Levels[0].Ranks {
				placed[gpuOf(rank)], world = rank.Rank, size
			}
		}
	}
	strangers := map[parsed.RASRank]*Participant{}
	for _, key := range counts {
		all := queries[key]
		last := all[len(all)-1]
		if len(all) > 1 && len(last.Levels) > 1 && !sameCounts(last, all[len(all)-2]) {
			r.RASMoves = cmp.Or(r.RASMoves, last.Levels[0].Line)
			continue
		}
		// A subgroup in step shows nothing, and the report does not say who is in it.
		if size := rasSize(last); len(last.Levels) > 1 || size == world {
			r.addCounts(last, len(all) > 1, func(rank parsed.RASRank) *Participant {
				return r.ofRASRank(rank, key.communicator, size == world, placed, strangers)
			})
		}
	}
}

func gpuOf(rank parsed.RASRank) parsed.RASRank {
	return parsed.RASRank{Address: rank.Address, PID: rank.PID, Device: rank.Device}
}

func rasSize(report *parsed.RASReport) int {
	size := 0
	for _, level := range report.Levels {
		size += level.Count
	}
	return size
}

func sameCounts(a, b *parsed.RASReport) bool {
	return slices.EqualFunc(a.Levels, b.Levels, func(x, y parsed.RASLevel) bool {
		return x.Operations == y.Operations && x.Count == y.Count
	})
}

// RASWorker identifies a rank or a process that a report of RAS names, as far as the launch's other lines allow.
func (l *Launch) RASWorker(report *parsed.RASReport, rank parsed.RASRank) Worker {
	who := l.workerAt(rank)
	isOther := func(other *parsed.RASReport) bool {
		return other.Kind == parsed.RASPlacement && other.Communicator != report.Communicator
	}
	if who.Rank < 0 && !slices.ContainsFunc(l.RAS, isOther) {
		who.Rank = rank.Rank
	}
	return who
}

func (l *Launch) workerAt(rank parsed.RASRank) Worker {
	who := l.Identify(-1, rank.Address, rank.PID)
	if who.Process != nil && rank.Device >= 0 {
		return who.Process.Worker(rank.Device)
	}
	if who.Device < 0 {
		who.Device = rank.Device
	}
	return who
}

func (r *roster) ofRASRank(rank parsed.RASRank, communicator string, isWorld bool,
	placed map[parsed.RASRank]int, strangers map[parsed.RASRank]*Participant) *Participant {
	if isWorld && rank.Address == "" && rank.Rank >= 0 {
		return r.ofRank(rank.Rank)
	}
	who, key := NoWorker, gpuOf(rank)
	if rank.Address == "" {
		key = parsed.RASRank{Rank: rank.Rank, Address: communicator}
	} else {
		who = r.workerAt(rank)
	}
	if global, known := placed[key]; known {
		who.Rank = global
	} else if isWorld {
		who.Rank = rank.Rank
	}
	if who.Rank >= 0 || rank.Rank < 0 {
		return r.participant(who)
	}
	if strangers[key] == nil {
		strangers[key] = r.enrol(who)
	}
	return strangers[key]
}

// addCounts places the ranks that RAS does not list too: where one level lists none, it has all the others.
func (r *roster) addCounts(report *parsed.RASReport, repeated bool, identify func(parsed.RASRank) *Participant) {
	group := &Group{
		Name: report.Communicator, Source: FromRAS, Only: report.Collective, Repeated: repeated,
		Members: make([]Progress, rasSize(report)),
	}
	var unlisted []*Position
	for _, level := range report.Levels {
		position := &Position{
			Source: FromRAS, Enqueued: max(level.Operations, 0), Finished: parsed.Untold, Line: level.Line,
		}
		for _, rank := range level.Ranks {
			if rank.Rank >= len(group.Members) && rank.Rank < parsed.MaxRanks {
				group.Members = append(group.Members, make([]Progress, rank.Rank+1-len(group.Members))...)
			}
			if rank.Rank >= 0 && rank.Rank < len(group.Members) {
				group.Members[rank.Rank] = Progress{Who: identify(rank), Position: position}
			}
		}
		for range level.Count - len(level.Ranks) {
			unlisted = append(unlisted, position)
		}
	}
	// With more seats than ranks to place, some did not answer, and which is which cannot be told.
	placeable := len(unlisted) > 0 && unlisted[0] == unlisted[len(unlisted)-1] && len(group.Members) == rasSize(report)
	for i := range group.Members {
		if group.Members[i].Who != nil || len(unlisted) == 0 {
			continue
		}
		rank := parsed.RASRank{Rank: -1, Device: -1}
		if placeable {
			rank.Rank = i
		}
		group.Members[i], unlisted = Progress{Who: identify(rank), Position: unlisted[0]}, unlisted[1:]
	}
	group.Members = slices.DeleteFunc(group.Members, func(member Progress) bool { return member.Who == nil })
	r.Groups = append(r.Groups, group)
}

// addRAS gives each report to the launch of the lines around it.
func (x *launchIndex) addRAS(input *Input) {
	for _, report := range input.Documents.RAS {
		if len(report.Levels) == 0 {
			continue
		}
		clue := &parsed.Event{Kind: parsed.EventRAS, Rank: -1, GroupRank: -1, Line: report.Levels[0].Line}
		launch := x.launchOfEvent(clue)
		launch.RAS = append(launch.RAS, report)
	}
}
