package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// member is a process while the job is joined.
type member struct {
	*summary.Process // with all its pieces merged; its Ranks are not to be used
	model            *Process
	input            int // its place in Job.Inputs
	ranks            []*memberRank
	address          string  // of its bootstrap interface, or empty
	leader           *member // of its launch, in a union-find forest; nil for a root
	set              int     // for a root, its place among the launches
}

// memberRank is a rank while the job is joined.
type memberRank struct {
	*summary.Rank
	member *member
	model  *Rank
}

// namedHost is the members that print one host name.
type namedHost struct {
	name    string
	members []*member
}

// gatherMembers makes one member of the pieces of each process: its lines may be spread over files, or quoted twice.
func gatherMembers(summaries []*summary.Summary) (members []*member, hosts []*namedHost) {
	byName := map[string]*namedHost{}
	var host *namedHost
	pieces := newMembers(summaries)
	members = pieces[:0]
	for _, m := range pieces {
		if host == nil || host.name != m.Host {
			if host = byName[m.Host]; host == nil {
				host = &namedHost{name: m.Host, members: make([]*member, 0, usualCards)}
				hosts, byName[m.Host] = append(hosts, host), host
			}
		}
		if earlier := host.latest(m.PID); earlier != nil && m.PID != 0 && earlier.continuedBy(m) {
			earlier.absorb(m)
		} else {
			members, host.members = append(members, m), append(host.members, m)
		}
	}
	parallel.Each(len(members), func(i int) { members[i].mergeRanks() })
	return members, hosts
}

func (h *namedHost) latest(pid int) *member {
	const maxSearched = 512 // a host may start processes without end
	for _, m := range slices.Backward(h.members[max(0, len(h.members)-maxSearched):]) {
		if m.PID == pid {
			return m
		}
	}
	return nil
}

// newMembers makes the members, and their ranks, in one piece each: they go together once the job is joined.
func newMembers(summaries []*summary.Summary) []*member {
	processes, ranks := 0, 0
	for _, s := range summaries {
		processes += len(s.Processes)
		for _, process := range s.Processes {
			ranks += len(process.Ranks)
		}
	}
	all, members := make([]member, processes), make([]*member, 0, processes)
	allRanks, listed := make([]memberRank, ranks), make([]*memberRank, ranks)
	for input, s := range summaries {
		for _, process := range s.Processes {
			m, own := &all[len(members)], len(process.Ranks)
			m.Process, m.input, m.ranks = process, input, listed[:own:own]
			for k := range own {
				m.ranks[k] = &allRanks[k]
			}
			members, allRanks, listed = append(members, m), allRanks[own:], listed[own:]
		}
	}
	parallel.Each(len(members), func(i int) {
		m := members[i]
		m.address = m.Bootstrap().Address
		for k, rank := range m.Ranks {
			*m.ranks[k] = memberRank{Rank: rank, member: m}
		}
	})
	return members
}

// continuedBy reports whether another piece with the same host name and pid is the same process.
func (m *member) continuedBy(other *member) bool {
	first, second := m.firstComm(), other.firstComm()
	if !m.Began || !other.Began {
		// A piece without a start belongs to the process, unless it puts another communicator at the same address.
		return first == nil || second == nil || first.Address != second.Address || first.sameAs(second)
	}
	if differ(m.address, other.address) {
		return false
	}
	if first == nil || second == nil {
		return m.input == other.input && (len(m.ranks) == 0 || second == nil && m.LastThread >= other.LastThread)
	}
	return first.Address == second.Address && first.sameAs(second)
}

// differ reports whether two addresses are both known and unequal.
func differ(a, b string) bool { return a != b && a != "" && b != "" }

func (m *member) firstComm() *memberRank {
	for _, r := range m.ranks {
		if r.Address != 0 {
			return r
		}
	}
	return nil
}

func (r *memberRank) sameAs(other *memberRank) bool {
	return !differ(r.ID, other.ID) && r.Size == other.Size && mayBeEqual(r.Number, other.Number)
}

// mayBeEqual compares two numbers that are -1 where they are unknown.
func mayBeEqual(a, b int) bool { return a == b || min(a, b) < 0 }

func (m *member) absorb(other *member) {
	m.Process = m.Merged(other.Process)
	m.address = m.Bootstrap().Address
	for _, r := range other.ranks {
		r.member = m
	}
	m.ranks = append(m.ranks, other.ranks...)
}

// mergeRanks folds the pieces of a rank into one. A piece that names no communicator joins the only rank that it fits.
func (m *member) mergeRanks() {
	const maxMerged = 1024 // a process may make communicators without end
	if len(m.ranks) < 2 || len(m.ranks) > maxMerged {
		return
	}
	var named, nameless []*memberRank
	for _, r := range m.ranks {
		switch at := slices.IndexFunc(named, r.continues); {
		case r.Size == 0:
			nameless = append(nameless, r)
		case at >= 0:
			named[at].Rank = named[at].Merged(r.Rank)
		default:
			named = append(named, r)
		}
	}
	m.ranks = named
	for _, r := range nameless {
		fitting := slices.DeleteFunc(slices.Clone(m.ranks), func(other *memberRank) bool {
			return !mayBeEqual(other.Number, r.Number) || !mayBeEqual(other.Device, r.Device)
		})
		// A rank that has its trees already cannot be the one that prints them again,
		// unless the lines are quoted twice.
		if len(fitting) == 1 && (!r.Trees.Seen() || !fitting[0].Trees.Seen() || r.Trees == fitting[0].Trees) {
			fitting[0].Rank = fitting[0].Merged(r.Rank)
		} else {
			m.ranks = append(m.ranks, r)
		}
	}
}

// continues reports whether a piece is more of an earlier one,
// and not a new communicator at the address of one that is gone.
func (r *memberRank) continues(earlier *memberRank) bool {
	reusesAddress := earlier.Ended.Seen() && r.Completed.Seen() && (r.ID == "" || earlier.ID == "")
	return earlier.Address == r.Address && earlier.sameAs(r) && !reusesAddress
}
