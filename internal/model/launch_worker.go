package model

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Worker is a process of a launch, or one of its GPUs, as far as the input identifies it.
// NCCL names a host and a pid, PyTorch a rank, and a launcher any of the three.
type Worker struct {
	Process *Process // nil if it printed no NCCL line
	Host    string   // empty if unknown
	Rank    int      // in the whole job, or -1
	Device  int      // or -1
	PID     int      // or 0
	BusID   uint64   // or 0
}

// NoWorker is the Worker of which nothing is known.
var NoWorker = Worker{Rank: -1, Device: -1}

// Worker identifies the GPU of a process that has this CUDA device, or its only one.
func (p *Process) Worker(device int) Worker {
	who := Worker{Process: p, Host: p.Host.Name, Rank: -1, Device: device, PID: p.PID}
	oneGPU := !slices.ContainsFunc(p.Ranks, func(rank *Rank) bool { return rank.Device != p.Ranks[0].Device })
	size := -1
	for _, rank := range p.Ranks {
		if !oneGPU && rank.Device != device {
			continue
		}
		who.Device, who.BusID = rank.Device, cmp.Or(who.BusID, rank.BusID)
		if rank.Number >= 0 && rank.Communicator.Size.Value > size {
			who.Rank, size = rank.Number, rank.Communicator.Size.Value
		}
	}
	return who
}

// Worker identifies a rank, by its number in its own communicator.
func (r *Rank) Worker() Worker {
	p := r.Process
	return Worker{Process: p, Host: p.Host.Name, Rank: r.Number, Device: r.Device, PID: p.PID, BusID: r.BusID}
}

// Known reports whether anything identifies it.
func (w Worker) Known() bool { return w.Host != "" || w.Rank >= 0 || w.PID != 0 }

// String returns "rank 3 on node2 (pid 811, GPU 1 at 0000:0f:00.0)", or as much of it as is known.
func (w Worker) String() string {
	var facts []string
	if w.PID != 0 && w.Rank >= 0 {
		facts = append(facts, fmt.Sprintf("pid %d", w.PID))
	}
	if w.Device >= 0 && w.BusID != 0 {
		facts = append(facts, fmt.Sprintf("GPU %d at %s", w.Device, words.PCIAddress(w.BusID)))
	} else if w.Device >= 0 {
		facts = append(facts, fmt.Sprintf("GPU %d", w.Device))
	}
	if len(facts) == 0 {
		return w.Name()
	}
	return w.Name() + " (" + strings.Join(facts, ", ") + ")"
}

// Name returns "rank 3 on node2", short enough for a headline.
func (w Worker) Name() string {
	name := "a process"
	if w.Rank >= 0 {
		name = fmt.Sprintf("rank %d", w.Rank)
	} else if w.PID != 0 {
		name = fmt.Sprintf("process %d", w.PID)
	}
	if w.Host != "" {
		name += " on " + w.Host
	}
	return name
}

type hostAndPID struct {
	host string
	pid  int
}

// directory turns the ranks, pids and addresses of one launch into workers. A healthy launch never needs it.
type directory struct {
	onlyHost  string
	byRank    map[int]Worker
	byPID     map[hostAndPID]*Process // also without the host, where it is nil for a pid that several hosts have
	byAddress map[string][]*Process   // one for each host that has the address or the name
}

func (l *Launch) whois() *directory {
	l.buildDirectory.Do(func() { l.directory = newDirectory(l) })
	return l.directory
}

func newDirectory(l *Launch) *directory {
	d := &directory{
		byRank: make(map[int]Worker, len(l.Processes)), byPID: make(map[hostAndPID]*Process, len(l.Processes)),
		byAddress: map[string][]*Process{},
	}
	for _, kind := range []parsed.EventKind{parsed.EventPlacement, parsed.EventExit} {
		for _, e := range l.Events[kind] {
			if e.Rank >= 0 && e.Host != "" {
				d.byRank[e.Rank] = Worker{Host: BareAddress(e.Host), Rank: e.Rank, Device: -1, PID: e.PID}
			}
		}
	}
	for _, table := range l.Tables {
		for _, device := range table.Devices {
			d.byRank[device.Rank] = Worker{Host: device.Host, Rank: device.Rank, Device: device.Device, PID: device.PID}
		}
	}
	world := 0
	for _, comm := range l.Communicators {
		world = max(world, comm.Size.Value)
	}
	for _, process := range l.Processes {
		d.byPID[hostAndPID{process.Host.Name, process.PID}] = process
		if other, taken := d.byPID[hostAndPID{pid: process.PID}]; taken && other != process {
			d.byPID[hostAndPID{pid: process.PID}] = nil
		} else {
			d.byPID[hostAndPID{pid: process.PID}] = process
		}
		for _, rank := range process.Ranks {
			if rank.Number >= 0 && rank.Communicator.Size.Value == world {
				d.byRank[rank.Number] = rank.Worker()
			}
		}
	}
	for _, process := range OnePerHost(l.Processes) {
		for _, address := range process.addresses() {
			d.byAddress[address] = append(d.byAddress[address], process)
		}
	}
	if len(l.Processes) > 0 && !l.SpansHosts() && l.SeesEveryRank() {
		d.onlyHost = l.Processes[0].Host.Name
	}
	return d
}

// addresses returns the distinct names and addresses under which a process's host may be reached.
func (p *Process) addresses() []string {
	addresses := []string{BareAddress(p.Host.Name), BareAddress(p.Bootstrap.Value.Address)}
	for _, device := range p.NetDevices {
		addresses = append(addresses, BareAddress(device.Address))
	}
	slices.Sort(addresses)
	return slices.DeleteFunc(slices.Compact(addresses), func(address string) bool { return address == "" })
}

// BareAddress drops an IPv6 zone, which names an interface of the host that printed it, and a host name's domain.
func BareAddress(address string) string {
	address, _, _ = strings.Cut(address, "%")
	if strings.Trim(address, "0123456789.") != "" && !strings.Contains(address, ":") {
		address, _, _ = strings.Cut(address, ".")
	}
	return address
}

// Identify returns all that is known of the worker with this rank (or -1), host (or "") and pid (or 0).
func (l *Launch) Identify(rank int, host string, pid int) Worker {
	who := l.WorkerOfRank(rank)
	if owner := l.ProcessAt(host); owner != nil {
		host = owner.Host.Name
	}
	if process := l.ProcessWithPID(host, pid); process != nil && pid != 0 && process != who.Process {
		who = process.Worker(-1)
	}
	if who.Rank < 0 {
		who.Rank = rank
	}
	who.Host, who.PID = cmp.Or(who.Host, BareAddress(host), l.whois().onlyHost), cmp.Or(who.PID, pid)
	return who
}

func (l *Launch) subjectOf(event *parsed.Event) Worker {
	rank := event.Rank
	if rank < 0 && event.PID == 0 && (event.Group == "" || event.Group == "0") {
		rank = event.GroupRank // older versions of PyTorch print no global rank, which is the same in the default group
	}
	return l.Identify(rank, event.Host, event.PID)
}

// findRank returns the worker with a rank in the whole job, and whether any line shows where it runs.
func (l *Launch) findRank(number int) (Worker, bool) {
	if who, ok := l.whois().byRank[number]; ok && number >= 0 {
		return who, true
	}
	return Worker{Rank: number, Device: -1}, false
}

// WorkerOfRank returns the worker with a rank in the whole job. It may be known by that number alone.
func (l *Launch) WorkerOfRank(number int) Worker {
	who, _ := l.findRank(number)
	return who
}

// Workers yields those that findRank finds, in no order.
func (l *Launch) Workers() iter.Seq[Worker] { return maps.Values(l.whois().byRank) }

// ProcessWithPID returns a process that printed NCCL lines, or nil. Without a host, only one may have the pid.
func (l *Launch) ProcessWithPID(host string, pid int) *Process {
	return l.whois().byPID[hostAndPID{host, pid}]
}

// ProcessesAt returns a process of each host that has an address or a name.
func (l *Launch) ProcessesAt(address string) []*Process {
	return l.whois().byAddress[BareAddress(address)]
}

// ProcessAt returns a process of the one host that has an address or a name, or nil.
func (l *Launch) ProcessAt(address string) *Process {
	if owners := l.ProcessesAt(address); len(owners) == 1 {
		return owners[0]
	}
	return nil
}

// HostAt returns the name of the host that has an address, or else the address.
func (l *Launch) HostAt(address string) string {
	if owner := l.ProcessAt(address); owner != nil {
		return cmp.Or(owner.Host.Name, address)
	}
	return address
}
