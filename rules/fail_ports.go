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

var nicDown = &rule{
	Doc: Doc{
		ID: "nic-down", Severity: Error, Title: "A NIC that the job needs is down or missing",
		Evidence: "An asynchronous \"port error\" or \"local catastrophic error\". A host that cannot open a device, or lists fewer than its peers, in a job that fails. A port that NCCL uses and ibstat shows down.",
		NotThis:  "Ports that are down and that nobody uses. A device that no host can open, as in containers that get only some. \"client reregistration\", \"port active\" or \"GID table change\" alone.",
		Fix:      "Check that port's cable, its switch port and its error counters. In a container, pass in every /dev/infiniband/uverbs device that the other hosts have.",
	},
	stage: stageFailure, run: diagnosing(checkNICs),
}

func checkNICs(a *attempt) *Finding {
	f := checkPortEvents(a)
	if f == nil && a.cause == "" && !a.finished {
		f = cmp.Or(checkMissingNICs(a), checkPortStates(a))
	}
	if f != nil {
		f.Confirm = "Run ibv_devinfo inside the job there, and compare it with a good host's."
		f.Workaround = "Leave that rail out on every host with NCCL_IB_HCA, at the price of its bandwidth."
		f.Evidence = append(f.Evidence, quoting(a.saying(sayRetryExceeded))...)
	}
	return f
}

func checkPortEvents(a *attempt) *Finding {
	events := keeping(a.complaints, func(c *complaint) bool { return c.symptom == sayPortDown })
	if len(events) == 0 {
		return nil
	}
	f := &Finding{Hosts: blaming(events).Hosts, Evidence: quoting(events)}
	f.Message = cmp.Or(events[0].extract(namedHCA), "An RDMA port") + " went down" + atHosts(f.Hosts)
	f.Detail = "The NIC's driver reported it. Transfers through it then run out of retries, mostly on other hosts."
	if len(setOf(f.Hosts)) > 2 {
		f.Detail += " So many hosts at once point to a switch."
	}
	if !a.troubled {
		f.Severity = Warning
		f.Detail = "The NIC's driver reported it. The input does not show that the job failed of it, but a link that drops once tends to do so again."
	}
	return f
}

var fewerNICs = regexp.MustCompile(`Rank (\d+) has \d+ local Net devices`)

// checkMissingNICs finds the hosts that lack a device which their peers have.
func checkMissingNICs(a *attempt) *Finding {
	short, lacking := a.hostsShortOfNICs()
	counted := a.informing("Rank … local Net devices")
	f := &Finding{Hosts: hostsOfProcesses(short)}
	if found := fewerNICs.FindStringSubmatch(counted.Text); found != nil {
		culprit := accusing([]party{a.whois().rank(decimal(found[1]))})
		f.Hosts, f.Ranks = append(f.Hosts, culprit.Hosts...), culprit.Ranks
	}
	if len(f.Hosts) == 0 {
		f.Hosts = a.aloneInNotOpening()
	}
	culprits := setOf(f.Hosts)
	unopened := keeping(a.saying(sayCannotOpenNIC), func(c *complaint) bool { return culprits[c.who.host] && c.extract(namedHCA) != "" })
	refused := a.saying(sayOtherNICCount)
	hangs := (a.troubled || a.emptyTable() != nil) && !a.movedData() && !a.says(sayCannotConnect, sayPeerGone)
	hurt := hangs || a.says(sayRetryExceeded, sayQueuePair, sayBrokenRing, sayOtherSize)
	differ := len(f.Hosts) > 0 || len(short) > 0 || counted.Seen()
	if matters := differ && (hurt || len(unopened) > 0); !matters && len(refused) == 0 {
		return nil
	}
	f.Severity = errorIf(a.troubled)
	f.Message = "An RDMA device is missing" + atHosts(f.Hosts)
	f.Detail = "The hosts do not have the same devices, so channels that the others put on that rail find no NIC at the far end."
	if len(unopened) > 0 {
		lacking = unopened[0].extract(namedHCA)
		f.Message, f.Evidence = "NCCL cannot open "+lacking+atHosts(f.Hosts), []parse.Line{unopened[0].line}
		f.Fix = "Let the job open that device: in a container, pass in its /dev/infiniband/uverbs file; on bare metal, check that file's permissions and dmesg."
	} else if lacking != "" {
		f.Message = lacking + " is missing" + atHosts(f.Hosts)
	}
	if len(short) > 0 {
		f.Evidence = append(f.Evidence, short[0].NetDevices[0].Line)
	}
	f.Evidence = append(append(f.Evidence, counted), quoting(refused)...)
	if !a.troubled {
		f.Detail += " The job hangs, or runs on fewer NICs; the log does not show which."
	}
	return f
}

// aloneInNotOpening returns the hosts that cannot open a device while most can, where transfers fail and no list of devices is logged.
func (a *attempt) aloneInNotOpening() []string {
	unopened := blaming(a.saying(sayCannotOpenNIC)).Hosts
	if a.hasInfoLog() || !a.says(sayRetryExceeded, sayQueuePair) || 2*len(setOf(unopened)) > len(a.hosts) {
		return nil
	}
	return unopened
}

// hostsShortOfNICs returns the hosts that list fewer RDMA ports than most do, and a port that the first of them lacks.
func (a *attempt) hostsShortOfNICs() (short []*topo.Process, lacking string) {
	count := func(p *topo.Process) int { return len(portNames(p)) }
	listing := keeping(a.processes, func(p *topo.Process) bool { return slices.ContainsFunc(p.NetDevices, isRDMA) })
	groups := camps(firstOfEachHost(listing), count)
	if len(groups) < 2 {
		return nil, ""
	}
	usual := groups[0]
	if len(groups[1]) == len(usual) && count(groups[1][0]) > count(usual[0]) {
		usual = groups[1]
	}
	short = keeping(slices.Concat(groups...), func(p *topo.Process) bool { return count(p) < count(usual[0]) })
	if len(short) == 0 {
		return nil, ""
	}
	own := portNames(short[0])
	missing := keeping(portNames(usual[0]), func(name string) bool { return !slices.Contains(own, name) })
	if len(missing) == count(usual[0])-len(own) { // else the hosts name their devices differently
		lacking = words.List(missing)
	}
	return short, lacking
}

// portNames lists the RDMA devices of a process, with merged ones taken apart.
func portNames(process *topo.Process) []string {
	var names []string
	for _, device := range keeping(process.NetDevices, isRDMA) {
		names = append(names, strings.Split(device.Name, "+")...)
	}
	return names
}

// checkPortStates looks in ibstat's output for a port that NCCL was using when transfers failed.
func checkPortStates(a *attempt) *Finding {
	if len(a.portsDown) == 0 || !a.says(sayRetryExceeded, sayQueuePair) {
		return nil
	}
	needed := map[string]int{}
	for _, process := range a.hosts {
		for _, device := range keeping(process.NetDevices, isRDMA) {
			needed[device.Name] = device.Port
		}
	}
	for _, c := range a.saying(sayRetryExceeded, sayQueuePair) {
		if name := c.extract(namedHCA); needed[name] == 0 {
			needed[name] = 1
		}
	}
	i := slices.IndexFunc(a.portsDown, func(port portOfHost) bool { return needed[port.Device] == port.Number })
	if i < 0 {
		return nil
	}
	port := a.portsDown[i]
	f := accusing([]party{{host: port.host, rank: -1}})
	f.Message = fmt.Sprintf("%s is in state %s%s", port.Device, port.State, atHosts(f.Hosts))
	f.Detail, f.Evidence = "The job uses that port, and its transfers fail.", []parse.Line{port.Line}
	if port.State == "Init" {
		f.Detail += " Its link is up, and no subnet manager has configured it."
		f.Fix = "Check that a subnet manager runs on that fabric (sminfo)."
	}
	return f
}
