package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// party is a process or one of its GPUs, as far as the input identifies it.
type party struct {
	process *topo.Process // nil if it printed no NCCL line
	host    string        // empty if unknown
	rank    int           // in its largest communicator, or -1
	device  int           // or -1
	pid     int           // or 0
	busID   uint64        // or 0
}

var nobody = party{rank: -1, device: -1}

// partyOf identifies the GPU of a process that has this CUDA device, or its only one.
func partyOf(process *topo.Process, device int) party {
	who := party{process: process, host: process.Host.Name, rank: -1, device: device, pid: process.PID}
	oneGPU := !slices.ContainsFunc(process.Ranks, func(rank *topo.Rank) bool { return rank.Device != process.Ranks[0].Device })
	size := -1
	for _, rank := range process.Ranks {
		if !oneGPU && rank.Device != device {
			continue
		}
		who.device, who.busID = rank.Device, cmp.Or(who.busID, rank.BusID)
		if rank.Number >= 0 && rank.Communicator.Size.Value > size {
			who.rank, size = rank.Number, rank.Communicator.Size.Value
		}
	}
	return who
}

func partiesOf(processes []*topo.Process) []party {
	parties := make([]party, len(processes))
	for i, process := range processes {
		parties[i] = partyOf(process, -1)
	}
	return parties
}

func complainers(complaints []*complaint) []party {
	parties := make([]party, len(complaints))
	for i, c := range complaints {
		parties[i] = c.who
	}
	return parties
}

func reporters(reports []report) []party {
	parties := make([]party, len(reports))
	for i, r := range reports {
		parties[i] = r.who
	}
	return parties
}

func (p party) known() bool { return p.host != "" || p.rank >= 0 || p.pid != 0 }

// String returns "rank 3 on node2 (pid 811, GPU 1 at 0000:0f:00.0)", or as much of it as is known.
func (p party) String() string {
	var facts []string
	if p.pid != 0 && p.rank >= 0 {
		facts = append(facts, fmt.Sprintf("pid %d", p.pid))
	}
	if p.device >= 0 && p.busID != 0 {
		facts = append(facts, fmt.Sprintf("GPU %d at %s", p.device, words.PCIAddress(p.busID)))
	} else if p.device >= 0 {
		facts = append(facts, fmt.Sprintf("GPU %d", p.device))
	}
	if len(facts) == 0 {
		return p.name()
	}
	return p.name() + " (" + strings.Join(facts, ", ") + ")"
}

// name returns "rank 3 on node2", short enough for a headline.
func (p party) name() string {
	switch {
	case p.rank >= 0:
		return fmt.Sprintf("rank %d%s", p.rank, atHosts([]string{p.host}))
	case p.pid != 0:
		return fmt.Sprintf("process %d%s", p.pid, atHosts([]string{p.host}))
	default:
		return "a process" + atHosts([]string{p.host})
	}
}

// naming returns "ranks 4-7 on node2" for a headline, and whether that is a plural.
func naming(parties []party) (name string, count int) {
	distinct := camps(parties, func(p party) party { return p })
	culprits := accusing(parties)
	switch {
	case len(distinct) == 1:
		return parties[0].name(), 1
	case len(culprits.Ranks) == len(parties):
		return "ranks " + words.Ranks(culprits.Ranks) + atHosts(culprits.Hosts), len(distinct)
	default:
		return fmt.Sprintf("%d processes%s", len(distinct), atHosts(culprits.Hosts)), len(distinct)
	}
}

func hostsOfProcesses(processes []*topo.Process) []string {
	return accusing(partiesOf(firstOfEachHost(processes))).Hosts
}

type hostAndPID struct {
	host string
	pid  int
}

// directory turns the ranks, pids and addresses of one attempt into processes.
type directory struct {
	onlyHost  string
	byRank    map[int]party
	byPID     map[hostAndPID]*topo.Process // also without the host, where it is nil for a pid that several hosts have
	byAddress map[string][]*topo.Process   // one for each host that has the address or the name
}

func (a *attempt) whois() *directory {
	if a.directory != nil {
		return a.directory
	}
	d := &directory{byRank: map[int]party{}, byPID: map[hostAndPID]*topo.Process{}, byAddress: map[string][]*topo.Process{}}
	a.directory = d
	for _, r := range a.reports[parse.EventPlacement] {
		d.byRank[r.Rank] = party{host: r.Host, rank: r.Rank, device: -1}
	}
	for _, table := range a.tables {
		for _, device := range table.Devices {
			d.byRank[device.Rank] = party{host: device.Host, rank: device.Rank, device: device.Device, pid: device.PID}
		}
	}
	world := a.worldSize()
	for _, process := range a.processes {
		d.byPID[hostAndPID{process.Host.Name, process.PID}] = process
		if other, taken := d.byPID[hostAndPID{pid: process.PID}]; taken && other != process {
			d.byPID[hostAndPID{pid: process.PID}] = nil
		} else {
			d.byPID[hostAndPID{pid: process.PID}] = process
		}
		for _, rank := range process.Ranks {
			if rank.Number >= 0 && rank.Communicator.Size.Value == world {
				d.byRank[rank.Number] = partyOfRank(rank)
			}
		}
	}
	for _, process := range a.hosts {
		for address := range setOf(addressesOf(process)) {
			d.byAddress[address] = append(d.byAddress[address], process)
		}
	}
	if len(a.processes) > 0 && !a.manyHosts() && a.seesEveryRank() {
		d.onlyHost = a.processes[0].Host.Name
	}
	return d
}

func partyOfRank(rank *topo.Rank) party {
	process := rank.Process
	return party{process: process, host: process.Host.Name, rank: rank.Number, device: rank.Device, pid: process.PID, busID: rank.BusID}
}

// seesEveryRank reports whether no communicator is known to have ranks whose lines are missing.
func (a *attempt) seesEveryRank() bool {
	return !slices.ContainsFunc(a.communicators, func(c *topo.Communicator) bool { return len(c.Ranks) < c.Size.Value && c.Nodes.Value != 1 })
}

func addressesOf(process *topo.Process) []string {
	addresses := []string{bareAddress(process.Host.Name), bareAddress(process.Bootstrap.Value.Address)}
	for _, device := range process.NetDevices {
		addresses = append(addresses, bareAddress(device.Address))
	}
	return keeping(addresses, func(address string) bool { return address != "" })
}

// bareAddress drops an IPv6 zone, which names an interface of the host that printed it, and a host name's domain.
func bareAddress(address string) string {
	address, _, _ = strings.Cut(address, "%")
	if strings.Trim(address, "0123456789.") != "" && !strings.Contains(address, ":") {
		address, _, _ = strings.Cut(address, ".")
	}
	return address
}

func (d *directory) resolve(event *parse.Event) party {
	rank := event.Rank
	if rank < 0 && event.PID == 0 && (event.Group == "" || event.Group == "0") {
		rank = event.GroupRank // older versions of PyTorch print no global rank, which is the same in the default group
	}
	who := d.rank(rank)
	host := event.Host
	if owner := d.owner(host); owner != nil {
		host = owner.Host.Name
	}
	if process := d.byPID[hostAndPID{host, event.PID}]; process != nil && event.PID != 0 && process != who.process {
		who = partyOf(process, -1)
	}
	if who.rank < 0 {
		who.rank = rank
	}
	who.host, who.pid = cmp.Or(who.host, host, d.onlyHost), cmp.Or(who.pid, event.PID)
	return who
}

func (d *directory) rank(number int) party {
	if who, ok := d.byRank[number]; ok && number >= 0 {
		return who
	}
	return party{rank: number, device: -1}
}

// owner returns a process of the one host that has an address or a name, or nil.
func (d *directory) owner(address string) *topo.Process {
	if owners := d.byAddress[bareAddress(address)]; len(owners) == 1 {
		return owners[0]
	}
	return nil
}

// hostAt returns the name of the host that has an address, or else the address.
func (d *directory) hostAt(address string) string {
	if owner := d.owner(address); owner != nil {
		return cmp.Or(owner.Host.Name, address)
	}
	return address
}

// socketAddress is how NCCL prints a peer: an address or a name, and the port in angle brackets.
var socketAddress = regexp.MustCompile(`([\w.:%-]+)<(\d+)>`)

// peer returns the address and port that a complaint names, or empty strings.
func (c *complaint) peer() (address, port string) {
	if found := socketAddress.FindStringSubmatch(c.text); found != nil {
		return found[1], found[2]
	}
	return "", ""
}

// owners tells to which attempt a line that is not NCCL's belongs.
type owners struct {
	survey *survey
	byPID  map[hostAndPID]*attempt
	byHost map[string]*attempt // nil for a host of several attempts
	byPath map[string][]opening
	only   *attempt // where there is one launch; else made for what belongs to none
}

// opening is the first line of an attempt in a file.
type opening struct {
	number  int
	attempt *attempt
}

func newOwners(s *survey) *owners {
	if len(s.attempts) == 1 {
		return &owners{only: s.attempts[0]}
	}
	o := &owners{survey: s, byPID: map[hostAndPID]*attempt{}, byHost: map[string]*attempt{}, byPath: map[string][]opening{}}
	for _, a := range s.attempts {
		first := map[string]int{}
		for _, process := range a.processes {
			o.byPID[hostAndPID{process.Host.Name, process.PID}] = a
			if other, taken := o.byHost[process.Host.Name]; taken && other != a {
				o.byHost[process.Host.Name] = nil
			} else {
				o.byHost[process.Host.Name] = a
			}
			if number, ok := first[process.First.Path]; !ok || process.First.Number < number {
				first[process.First.Path] = process.First.Number
			}
		}
		for path, number := range first {
			o.byPath[path] = append(o.byPath[path], opening{number, a})
		}
	}
	for _, openings := range o.byPath {
		slices.SortStableFunc(openings, func(a, b opening) int { return a.number - b.number })
	}
	return o
}

func (o *owners) at(line parse.Line, host string, pid int) *attempt {
	if a := o.byPID[hostAndPID{host, pid}]; a != nil && pid != 0 {
		return a
	}
	if a := o.byHost[host]; a != nil && host != "" {
		return a
	}
	if openings := o.byPath[line.Path]; len(openings) > 0 {
		after, _ := slices.BinarySearchFunc(openings, line.Number, func(o opening, number int) int { return o.number - number })
		return openings[max(after-1, 0)].attempt
	}
	if o.only == nil {
		o.only = o.survey.newAttempt(nil, nil)
	}
	return o.only
}
