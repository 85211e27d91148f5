package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var nicDown = register(&rule{
	Doc: Doc{
		ID: "nic-down", Severity: Error, Title: "A NIC that the job needs is down or missing",
		Evidence: "An asynchronous \"port error\" or \"local catastrophic error\". A host that cannot open a device, or lists fewer than its peers, in a job that fails. A port that NCCL uses and ibstat shows down.",
		NotThis:  "Ports that are down and that nobody uses. A device that no host can open, as in containers that get only some. \"client reregistration\", \"port active\" or \"GID table change\" alone.",
		Fix:      "Check that port's cable, its switch port and its error counters. In a container, pass in every /dev/infiniband/uverbs device that the other hosts have.",
	},
	stage: stageUnreachable, diagnose: checkNICs,
})

func checkNICs(l *launch) *Finding {
	f := checkPortEvents(l)
	if f == nil && !l.explained && !l.finished {
		f = cmp.Or(checkMissingNICs(l), checkPortStates(l))
	}
	if f != nil {
		f.Confirm = "Run ibv_devinfo inside the job there, and compare it with a good host's."
		f.Workaround = "Leave that rail out on every host with NCCL_IB_HCA, at the price of its bandwidth."
		f.Evidence = append(f.Evidence, quoteWarns(l.warnsOf(message.SaysRetryExceeded))...)
	}
	return f
}

func checkPortEvents(l *launch) *Finding {
	events := filter(l.warns, func(c *warn) bool { return c.symptom == message.SaysPortDown })
	if len(events) == 0 {
		return nil
	}
	f := &Finding{Hosts: blameWarns(events).Hosts, Evidence: quoteWarns(events)}
	f.Message = cmp.Or(events[0].Match.Text(message.HCA), "An RDMA port") + " went down" + atHosts(f.Hosts)
	f.Detail = "The NIC's driver reported it. Transfers through it then run out of retries, mostly on other hosts."
	if len(setOf(f.Hosts)) > 2 {
		f.Detail += " So many hosts at once point to a switch."
	}
	if !l.troubled {
		f.Severity = Warning
		f.Detail = "The NIC's driver reported it. The input does not show that the job failed of it, but a link that drops once tends to do so again."
	}
	return f
}

// checkMissingNICs finds the hosts that lack a device which their peers have.
func checkMissingNICs(l *launch) *Finding {
	short, lacking := l.hostsShortOfNICs()
	counted := l.FirstMessage(message.FewerNICs)
	f := &Finding{Hosts: hostsOfProcesses(short)}
	if rank, named := l.FirstMatch(message.FewerNICs).Int(message.Rank); named {
		culprit := blame([]model.Worker{l.WorkerOfRank(rank)})
		f.Hosts, f.Ranks = append(f.Hosts, culprit.Hosts...), culprit.Ranks
	}
	if len(f.Hosts) == 0 {
		f.Hosts = l.aloneInNotOpening()
	}
	culprits := setOf(f.Hosts)
	unopened := filter(l.warnsOf(message.SaysCannotOpenNIC), func(c *warn) bool {
		return culprits[c.Who.Host] && c.Match.Text(message.HCA) != ""
	})
	refused := l.warnsOf(message.SaysOtherNICCount)
	hangs := (l.troubled || l.EmptyTable() != nil) && !l.MovedData() &&
		!l.hasWarn(message.SaysCannotConnect, message.SaysPeerGone)
	hurt := hangs ||
		l.hasWarn(message.SaysRetryExceeded, message.SaysQueuePair, message.SaysBrokenRing, message.SaysOtherSize)
	differ := len(f.Hosts) > 0 || len(short) > 0 || counted.Seen()
	if matters := differ && (hurt || len(unopened) > 0); !matters && len(refused) == 0 {
		return nil
	}
	f.Severity = errorIf(l.troubled)
	f.Message = "An RDMA device is missing" + atHosts(f.Hosts)
	f.Detail = "The hosts do not have the same devices, so channels that the others put on that rail find no NIC at the far end."
	if len(unopened) > 0 {
		lacking = unopened[0].Match.Text(message.HCA)
		f.Message, f.Evidence = "NCCL cannot open "+lacking+atHosts(f.Hosts), []parse.Line{unopened[0].Line}
		f.Fix = "Let the job open that device: in a container, pass in its /dev/infiniband/uverbs file; on bare metal, check that file's permissions and dmesg."
	} else if lacking != "" {
		f.Message = lacking + " is missing" + atHosts(f.Hosts)
	}
	if len(short) > 0 {
		f.Evidence = append(f.Evidence, short[0].NetDevices[0].Line)
	}
	f.Evidence = append(append(f.Evidence, counted), quoteWarns(refused)...)
	if !l.troubled {
		f.Detail += " The job hangs, or runs on fewer NICs; the log does not show which."
	}
	return f
}

// aloneInNotOpening returns the hosts that cannot open a device while most can,
// where transfers fail and no list of devices is logged.
func (l *launch) aloneInNotOpening() []string {
	unopened := blameWarns(l.warnsOf(message.SaysCannotOpenNIC)).Hosts
	if l.hasInfoLog() || !l.hasWarn(message.SaysRetryExceeded, message.SaysQueuePair) ||
		2*len(setOf(unopened)) > len(l.onePerHost) {
		return nil
	}
	return unopened
}

// hostsShortOfNICs returns the hosts that list fewer RDMA ports than most do, and a port that the first of them lacks.
func (l *launch) hostsShortOfNICs() (short []*model.Process, lacking string) {
	count := func(p *model.Process) int { return len(portNames(p)) }
	listing := filter(l.Processes, func(p *model.Process) bool {
		return slices.ContainsFunc(p.NetDevices, parsed.NetDevice.IsRDMA)
	})
	groups := groupBy(model.OnePerHost(listing), count)
	if len(groups) < 2 {
		return nil, ""
	}
	usual := groups[0]
	if len(groups[1]) == len(usual) && count(groups[1][0]) > count(usual[0]) {
		usual = groups[1]
	}
	short = filter(slices.Concat(groups...), func(p *model.Process) bool { return count(p) < count(usual[0]) })
	if len(short) == 0 {
		return nil, ""
	}
	own := portNames(short[0])
	missing := filter(portNames(usual[0]), func(name string) bool { return !slices.Contains(own, name) })
	if len(missing) == count(usual[0])-len(own) { // else the hosts name their devices differently
		lacking = words.List(missing)
	}
	return short, lacking
}

// portNames lists the RDMA devices of a process, with merged ones taken apart.
func portNames(process *model.Process) []string {
	var names []string
	for _, device := range filter(process.NetDevices, parsed.NetDevice.IsRDMA) {
		names = append(names, message.PortNames(device.Name)...)
	}
	return names
}

// checkPortStates looks in ibstat's output for a port that NCCL was using when transfers failed.
func checkPortStates(l *launch) *Finding {
	if len(l.PortsDown) == 0 || !l.hasWarn(message.SaysRetryExceeded, message.SaysQueuePair) {
		return nil
	}
	needed := map[string]int{}
	for _, process := range l.onePerHost {
		for _, device := range filter(process.NetDevices, parsed.NetDevice.IsRDMA) {
			needed[device.Name] = device.Port
		}
	}
	for _, c := range l.warnsOf(message.SaysRetryExceeded, message.SaysQueuePair) {
		if name := c.Match.Text(message.HCA); needed[name] == 0 {
			needed[name] = 1
		}
	}
	i := slices.IndexFunc(l.PortsDown, func(port model.HostPort) bool { return needed[port.Device] == port.Number })
	if i < 0 {
		return nil
	}
	port := l.PortsDown[i]
	f := blame([]model.Worker{{Host: port.Host, Rank: -1}})
	f.Message = fmt.Sprintf("%s is in state %s%s", port.Device, port.State, atHosts(f.Hosts))
	f.Detail, f.Evidence = "The job uses that port, and its transfers fail.", []parse.Line{port.Line}
	if port.AwaitsSubnetManager() {
		f.Detail += " Its link is up, and no subnet manager has configured it."
		f.Fix = "Check that a subnet manager runs on that fabric (sminfo)."
	}
	return f
}
