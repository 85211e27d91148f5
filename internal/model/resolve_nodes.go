package model

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// shownNode is a node of one run as some input shows it, before its hardware is resolved.
type shownNode struct {
	host  *Host // nil where the input names none
	seats []hardware.GPUSeat
	// processes are those whose logs show what this node used.
	processes []*Process
}

// mayBeSeveral reports whether it has no name, or two of its ranks seem to be on one GPU.
func (n shownNode) mayBeSeveral() bool {
	for i, seat := range n.seats {
		if slices.Contains(n.seats[:i], seat) {
			return true
		}
	}
	return n.host == nil || n.host.Name == ""
}

// maxGPUsPerNode is the most that NCCL runs on in one operating system: eight MI300X in eight partitions each.
const maxGPUsPerNode = 64

// firstGroup returns the devices of one communicator: a table may list several groups, or copies of itself.
func firstGroup(table *parsed.Table) []parsed.TestDevice {
	plain := table.Copies <= 1
	for i := 1; plain && i < len(table.Devices); i++ {
		plain = table.Devices[i].Group == table.Devices[0].Group && table.Devices[i].Rank > table.Devices[i-1].Rank
	}
	if plain {
		return table.Devices
	}
	var devices []parsed.TestDevice
	seen := map[int]bool{}
	for _, device := range table.Devices {
		if first := table.Devices[0]; device.Group == first.Group && !seen[device.Rank] && (table.Copies <= 1 || device.Host == first.Host) {
			seen[device.Rank] = true
			devices = append(devices, device)
		}
	}
	return devices
}

// nodeList gathers seats by host, in the order in which the hosts first appear.
type nodeList struct {
	nodes   []shownNode
	current map[*Host]int
	last    int // the node of the last seat
}

func (l *nodeList) add(host *Host, s hardware.GPUSeat, process *Process) {
	if l.current == nil {
		l.current = map[*Host]int{}
	}
	i, known := l.last, len(l.nodes) > 0 && l.nodes[l.last].host == host
	if !known {
		i, known = l.current[host]
	}
	// Hosts may share a name: a GPU met again is on another. Ranks that each see
	// only their own GPU also repeat, with device 0 and at times one bus number.
	repeats := known && len(l.nodes[i].seats) > 1 && l.nodes[i].seats[0] == s && l.nodes[i].seats[1] != s
	if !known || repeats || len(l.nodes[i].seats) == maxGPUsPerNode {
		i = len(l.nodes)
		l.current[host] = i
		l.nodes = append(l.nodes, shownNode{host: host, seats: make([]hardware.GPUSeat, 0, usualCards)})
	}
	n := &l.nodes[i]
	l.last = i
	n.seats = append(n.seats, s)
	if process != nil && !slices.Contains(n.processes, process) {
		n.processes = append(n.processes, process)
	}
}

func (j *Job) tableNodes(table *parsed.Table) []shownNode {
	devices := firstGroup(table)
	hosts, seats := make([]*Host, len(devices)), make([]hardware.GPUSeat, len(devices))
	parallel.Each(len(devices), func(i int) {
		hosts[i] = j.inventory.hostOf(&devices[i])
		seats[i] = hardware.GPUSeat{Device: devices[i].Device, BusID: devices[i].Bus()}
	})
	list := nodeList{nodes: make([]shownNode, 0, len(devices)/usualCards)}
	for i := range devices {
		list.add(hosts[i], seats[i], nil)
	}
	return list.nodes
}

func communicatorNodes(c *Communicator) []shownNode {
	var list nodeList
	for i, rank := range c.Ranks {
		if i == 0 || rank.Number < 0 || rank.Number != c.Ranks[i-1].Number {
			list.add(rank.Process.Host, hardware.GPUSeat{Device: rank.Device, BusID: rank.BusID}, rank.Process)
		}
	}
	return list.nodes
}

// ownCommunicator finds the communicator that ran a table: by the pid of a
// listed device, or, where the table lists none, by its size and nearness.
func (j *Job) ownCommunicator(table *parsed.Table) *Communicator {
	var ranks []*Rank
	devices := firstGroup(table)
	for i := 0; i < len(devices) && len(ranks) == 0; i++ {
		if host := j.inventory.hostOf(&devices[i]); host != nil {
			for _, process := range host.Processes {
				if process.PID == devices[i].PID {
					ranks = append(ranks, process.Ranks...)
				}
			}
		}
	}
	if len(devices) == 0 {
		// nccl-tests lists its devices before it calls NCCL, so a run that ends before that has no log in another file.
		endedEarly := table.Threads > 0 && len(table.Rows) == 0
		for _, c := range j.Communicators {
			if c.Size.Known() && len(c.Ranks) > 0 && (!endedEarly || c.Ranks[0].firstLine().Path == table.Start.Path) {
				ranks = append(ranks, c.Ranks[0])
			}
		}
	}
	ranks = slices.DeleteFunc(ranks, func(r *Rank) bool {
		size := r.Communicator.Size
		return size.Known() && table.Ranks > 0 && size.Value != table.Ranks
	})
	if slices.ContainsFunc(ranks, func(r *Rank) bool { return r.Communicator.ID != "" }) {
		ranks = slices.DeleteFunc(ranks, func(r *Rank) bool { return r.Communicator.ID == "" })
	}
	// NCCL sets up after the banner and before the first row.
	anchor := table.Start
	if len(table.Rows) > 0 {
		anchor = table.Rows[0].Line
	}
	before := func(r *Rank) bool { return r.firstLine().Path != anchor.Path || r.firstLine().Number <= anchor.Number }
	if slices.ContainsFunc(ranks, before) {
		ranks = slices.DeleteFunc(ranks, func(r *Rank) bool { return !before(r) })
	}
	if rank, ok := nearest(anchor, ranks, (*Rank).firstLine); ok {
		return rank.Communicator
	}
	return nil
}

func (r *Rank) firstLine() parse.Line {
	return cmp.Or(r.Started.Position(), r.Completed.Position(), r.Process.First.Position())
}

// witness gives each node the processes whose logs speak for it: those of the
// run's own launch or, failing that, of the nearest launch on the same host.
// It reports whether any came from another launch.
func witness(nodes []shownNode, own *Launch, near parse.Line) (borrowed bool) {
	for i := range nodes {
		n := &nodes[i]
		if n.host == nil || len(n.processes) > 0 {
			continue
		}
		launch := own
		if launch == nil {
			process, ok := nearest(near, n.host.Processes, func(p *Process) parse.Line { return p.First.Position() })
			if !ok {
				continue
			}
			launch, borrowed = process.Launch, true
		}
		ofAnother := func(p *Process) bool { return p.Launch != launch }
		if n.processes = n.host.Processes; slices.ContainsFunc(n.processes, ofAnother) {
			n.processes = slices.DeleteFunc(slices.Clone(n.processes), ofAnother)
		}
	}
	return borrowed
}

func seatsOf(nodes []shownNode) (total, most int) {
	for _, n := range nodes {
		total, most = total+len(n.seats), max(most, len(n.seats))
	}
	return total, most
}

func unknownSeats(count int) []hardware.GPUSeat {
	return slices.Repeat([]hardware.GPUSeat{{Device: -1}}, count)
}
