package rules

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// silentRanks returns the minority of the default process group that reports no timeout, though its output is in the input.
func (l *launch) silentRanks(waiting []topo.Event, shared bool) (silent []topo.Worker) {
	size := l.WorldSize()
	spoke := map[int]bool{}
	for _, r := range waiting {
		if renumbered(r) {
			return nil // another group
		}
		spoke[r.Who.Rank], size = true, max(size, r.Who.Rank+1)
	}
	mentioned := map[int]topo.Worker{}
	for _, kind := range []parse.EventKind{parse.EventExit, parse.EventProgress} {
		for _, r := range l.Events[kind] {
			mentioned[r.Who.Rank], size = r.Who, max(size, r.Who.Rank+1)
			spoke[r.Who.Rank] = spoke[r.Who.Rank] || kind == parse.EventProgress && r.Enqueued >= waiting[0].Sequence
		}
	}
	if size > 2*len(waiting) {
		return nil
	}
	for rank := range size {
		who, seen := l.FindRank(rank)
		if !seen {
			who, seen = mentioned[rank]
		}
		if !seen {
			// A lone gap among ranks that share their output is a silent rank. A run of them is a host whose log is missing.
			lone := (rank == 0 || spoke[rank-1]) && (rank == size-1 || spoke[rank+1])
			who, seen = l.Identify(rank, "", 0), lone && shared
		}
		if !spoke[rank] && seen {
			silent = append(silent, who)
		}
	}
	return silent
}

// outputIsShared reports whether the timeouts of several ranks stand in one file, or the one file is a launcher's.
func (l *launch) outputIsShared() bool {
	timeouts := l.Events[parse.EventTimeout]
	return len(groupBy(timeouts, func(r topo.Event) string { return r.Line.Path })) < len(timeouts) || len(l.job.Inputs) == 1 && l.HasEvent(parse.EventExit)
}

// subgroupOf returns the global ranks of the process group in which these ranks wait, or nil where it is the
// default group or cannot be told. PyTorch prints a rank's number in the group, but not the group's size.
func (l *launch) subgroupOf(waiting []topo.Event) []int {
	renumbered := slices.ContainsFunc(waiting, renumbered)
	if group := waiting[0].Group; !renumbered && (group == "" || group == "0") {
		return nil
	}
	if comm := smallestCommunicatorOf(waiting); comm != nil {
		if comm.Size.Value == l.WorldSize() && !renumbered {
			return nil
		}
		members := make([]int, len(comm.Ranks))
		for i, rank := range comm.Ranks {
			members[i] = rank.Process.Worker(rank.Device).Rank
		}
		return members
	}
	if !renumbered {
		return nil
	}
	return evenlySpaced(waiting)
}

// smallestCommunicatorOf returns the smallest in which each of these processes has the number that it has in its group.
func smallestCommunicatorOf(waiting []topo.Event) *topo.Communicator {
	if slices.ContainsFunc(waiting, func(r topo.Event) bool { return r.Who.Process == nil }) {
		return nil
	}
	var smallest *topo.Communicator
	for _, candidate := range waiting[0].Who.Process.Ranks {
		comm := candidate.Communicator
		stranger := func(r topo.Event) bool {
			return !slices.ContainsFunc(r.Who.Process.Ranks, func(rank *topo.Rank) bool { return rank.Communicator == comm && rank.Number == r.GroupRank })
		}
		if comm.ID != "" && (smallest == nil || comm.Size.Value < smallest.Size.Value) && !slices.ContainsFunc(waiting, stranger) {
			smallest = comm
		}
	}
	return smallest
}

// evenlySpaced returns a group's members up to the last that waits, if those that wait are evenly spaced, as the ranks of a device mesh are.
func evenlySpaced(waiting []topo.Event) []int {
	byNumber := func(a, b topo.Event) int { return cmp.Compare(a.GroupRank, b.GroupRank) }
	first, last := slices.MinFunc(waiting, byNumber), slices.MaxFunc(waiting, byNumber)
	if first.GroupRank < 0 || first.GroupRank == last.GroupRank || last.GroupRank >= 2*len(waiting) {
		return nil
	}
	stride := (last.Rank - first.Rank) / (last.GroupRank - first.GroupRank)
	base := first.Rank - stride*first.GroupRank
	if stride < 1 || base < 0 || slices.ContainsFunc(waiting, func(r topo.Event) bool { return r.Rank != base+stride*r.GroupRank }) {
		return nil
	}
	members := make([]int, last.GroupRank+1)
	for i := range members {
		members[i] = base + stride*i
	}
	return members
}

// silentMembers returns the minority of a group that times out in no group at all, though its output is in the input.
func (l *launch) silentMembers(members []int, waiting []topo.Event, complained map[int]bool, shared bool) (silent []topo.Worker) {
	if len(members) > 2*len(waiting) {
		return nil
	}
	for _, rank := range members {
		_, seen := l.FindRank(rank)
		lone := (rank == 0 || complained[rank-1]) && complained[rank+1]
		if rank >= 0 && !complained[rank] && (seen || lone && shared) {
			silent = append(silent, l.Identify(rank, "", 0))
		}
	}
	return silent
}

// lagReport fits the ranks in TORCH_NCCL_DESYNC_DEBUG's report and in the error of monitored_barrier.
var lagReport = regexp.MustCompile(`\[([\d, ]+)\] (?:finished collective #\d+, but didn't join collective #(\d+)|are the lagging ranks)|Ranks? ([\d, ]+) failed to pass monitoredBarrier`)

// checkDesyncReport reads the ranks that PyTorch itself names as behind. It numbers them within their group.
func checkDesyncReport(l *launch) *Finding {
	for _, r := range l.Events[parse.EventDesync] {
		found := lagReport.FindStringSubmatch(r.Text)
		if found == nil {
			continue
		}
		members, known := l.groupOfReporter(r)
		var behind []topo.Worker
		for digits := range strings.FieldsSeq(strings.ReplaceAll(found[1]+found[3], ",", " ")) {
			number := decimal(digits)
			if number < len(members) {
				number = members[number]
			} else if members != nil {
				known = false
			}
			behind = append(behind, l.Identify(number, "", 0))
		}
		if len(behind) == 0 {
			continue
		}
		f := blame(behind)
		name, _ := nameWorkers(behind)
		if !known {
			f, name = &Finding{}, "part of a process group"
		}
		awaited := "the collective that the others wait in"
		if found[2] != "" {
			awaited = "operation " + found[2]
		}
		f.Message = capitalized(name) + " never reached " + awaited
		f.Detail = "PyTorch says so itself, from what each rank has told it. Its numbers count within the process group."
		f.Evidence = []parse.Line{r.Line, l.FirstEvent(parse.EventTimeout)}
		return f
	}
	return nil
}

// groupOfReporter returns the members of the group in which a rank timed out: nil for the default group.
func (l *launch) groupOfReporter(r topo.Event) (members []int, known bool) {
	for _, waiting := range l.timeoutsByGroup() {
		if r.Rank >= 0 && !slices.ContainsFunc(waiting, func(w topo.Event) bool { return w.Rank == r.Rank }) {
			continue
		}
		members = l.subgroupOf(waiting)
		return members, members != nil || !slices.ContainsFunc(waiting, renumbered)
	}
	return nil, true
}

// renumbered reports whether a rank has another number in its group than in the job.
func renumbered(r topo.Event) bool { return r.Rank >= 0 && r.GroupRank >= 0 && r.Rank != r.GroupRank }
