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
func (a *attempt) silentRanks(waiting []report, shared bool) (silent []party) {
	size := a.worldSize()
	spoke := map[int]bool{}
	for _, r := range waiting {
		if r.renumbered() {
			return nil // another group
		}
		spoke[r.who.rank], size = true, max(size, r.who.rank+1)
	}
	mentioned := map[int]party{}
	for _, kind := range []parse.EventKind{parse.EventExit, parse.EventProgress} {
		for _, r := range a.reports[kind] {
			mentioned[r.who.rank], size = r.who, max(size, r.who.rank+1)
			spoke[r.who.rank] = spoke[r.who.rank] || kind == parse.EventProgress && r.Enqueued >= waiting[0].Sequence
		}
	}
	if size > 2*len(waiting) {
		return nil
	}
	for rank := range size {
		who, seen := a.whois().byRank[rank]
		if !seen {
			who, seen = mentioned[rank]
		}
		if !seen {
			// A lone gap among ranks that share their output is a silent rank. A run of them is a host whose log is missing.
			lone := (rank == 0 || spoke[rank-1]) && (rank == size-1 || spoke[rank+1])
			who, seen = a.whois().resolve(&parse.Event{Rank: rank}), lone && shared
		}
		if !spoke[rank] && seen {
			silent = append(silent, who)
		}
	}
	return silent
}

// outputIsShared reports whether the timeouts of several ranks stand in one file, or the one file is a launcher's.
func (a *attempt) outputIsShared() bool {
	timeouts := a.reports[parse.EventTimeout]
	return len(camps(timeouts, func(r report) string { return r.Line.Path })) < len(timeouts) || len(a.job.Inputs) == 1 && a.reported(parse.EventExit)
}

// subgroupOf returns the global ranks of the process group in which these ranks wait, or nil where it is the
// default group or cannot be told. PyTorch prints a rank's number in the group, but not the group's size.
func (a *attempt) subgroupOf(waiting []report) []int {
	renumbered := slices.ContainsFunc(waiting, report.renumbered)
	if group := waiting[0].Group; !renumbered && (group == "" || group == "0") {
		return nil
	}
	if comm := smallestCommunicatorOf(waiting); comm != nil {
		if comm.Size.Value == a.worldSize() && !renumbered {
			return nil
		}
		members := make([]int, len(comm.Ranks))
		for i, rank := range comm.Ranks {
			members[i] = partyOf(rank.Process, rank.Device).rank
		}
		return members
	}
	if !renumbered {
		return nil
	}
	return evenlySpaced(waiting)
}

// smallestCommunicatorOf returns the smallest in which each of these processes has the number that it has in its group.
func smallestCommunicatorOf(waiting []report) *topo.Communicator {
	if slices.ContainsFunc(waiting, func(r report) bool { return r.who.process == nil }) {
		return nil
	}
	var smallest *topo.Communicator
	for _, candidate := range waiting[0].who.process.Ranks {
		comm := candidate.Communicator
		stranger := func(r report) bool {
			return !slices.ContainsFunc(r.who.process.Ranks, func(rank *topo.Rank) bool { return rank.Communicator == comm && rank.Number == r.GroupRank })
		}
		if comm.ID != "" && (smallest == nil || comm.Size.Value < smallest.Size.Value) && !slices.ContainsFunc(waiting, stranger) {
			smallest = comm
		}
	}
	return smallest
}

// evenlySpaced returns a group's members up to the last that waits, if those that wait are evenly spaced, as the ranks of a device mesh are.
func evenlySpaced(waiting []report) []int {
	byNumber := func(a, b report) int { return cmp.Compare(a.GroupRank, b.GroupRank) }
	first, last := slices.MinFunc(waiting, byNumber), slices.MaxFunc(waiting, byNumber)
	if first.GroupRank < 0 || first.GroupRank == last.GroupRank || last.GroupRank >= 2*len(waiting) {
		return nil
	}
	stride := (last.Rank - first.Rank) / (last.GroupRank - first.GroupRank)
	base := first.Rank - stride*first.GroupRank
	if stride < 1 || base < 0 || slices.ContainsFunc(waiting, func(r report) bool { return r.Rank != base+stride*r.GroupRank }) {
		return nil
	}
	members := make([]int, last.GroupRank+1)
	for i := range members {
		members[i] = base + stride*i
	}
	return members
}

// silentMembers returns the minority of a group that times out in no group at all, though its output is in the input.
func (a *attempt) silentMembers(members []int, waiting []report, complained map[int]bool, shared bool) (silent []party) {
	if len(members) > 2*len(waiting) {
		return nil
	}
	for _, rank := range members {
		_, seen := a.whois().byRank[rank]
		lone := (rank == 0 || complained[rank-1]) && complained[rank+1]
		if rank >= 0 && !complained[rank] && (seen || lone && shared) {
			silent = append(silent, a.whois().resolve(&parse.Event{Rank: rank}))
		}
	}
	return silent
}

// lagReport fits the ranks in TORCH_NCCL_DESYNC_DEBUG's report and in the error of monitored_barrier.
var lagReport = regexp.MustCompile(`\[([\d, ]+)\] (?:finished collective #\d+, but didn't join collective #(\d+)|are the lagging ranks)|Ranks? ([\d, ]+) failed to pass monitoredBarrier`)

// checkDesyncReport reads the ranks that PyTorch itself names as behind. It numbers them within their group.
func checkDesyncReport(a *attempt) *Finding {
	for _, r := range a.reports[parse.EventDesync] {
		found := lagReport.FindStringSubmatch(r.Text)
		if found == nil {
			continue
		}
		members, known := a.groupOfReporter(r)
		var behind []party
		for digits := range strings.FieldsSeq(strings.ReplaceAll(found[1]+found[3], ",", " ")) {
			number := decimal(digits)
			if number < len(members) {
				number = members[number]
			} else if members != nil {
				known = false
			}
			behind = append(behind, a.whois().resolve(&parse.Event{Rank: number}))
		}
		if len(behind) == 0 {
			continue
		}
		f := accusing(behind)
		name, _ := naming(behind)
		if !known {
			f, name = &Finding{}, "part of a process group"
		}
		awaited := "the collective that the others wait in"
		if found[2] != "" {
			awaited = "operation " + found[2]
		}
		f.Message = capitalized(name) + " never reached " + awaited
		f.Detail = "PyTorch says so itself, from what each rank has told it. Its numbers count within the process group."
		f.Evidence = []parse.Line{r.Line, a.firstReport(parse.EventTimeout)}
		return f
	}
	return nil
}

// groupOfReporter returns the members of the group in which a rank timed out: nil for the default group.
func (a *attempt) groupOfReporter(r report) (members []int, known bool) {
	for _, waiting := range a.timeoutsByGroup() {
		if r.Rank >= 0 && !slices.ContainsFunc(waiting, func(w report) bool { return w.Rank == r.Rank }) {
			continue
		}
		members = a.subgroupOf(waiting)
		return members, members != nil || !slices.ContainsFunc(waiting, report.renumbered)
	}
	return nil, true
}

// renumbered reports whether a rank has another number in its group than in the job.
func (r report) renumbered() bool { return r.Rank >= 0 && r.GroupRank >= 0 && r.Rank != r.GroupRank }
