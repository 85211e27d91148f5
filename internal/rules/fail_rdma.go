package rules

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "ib-protection-error", Severity: Error, Title: "The NIC may not access GPU memory",
		Evidence: "A completion with status 4 (vendor error 81), typically on the first transfers over GDRDMA channels. ACS redirection in lspci supports it.",
		NotThis:  "Status 5 or 12 on the peers, which follows from it. ACSCap lines, which show only what a bridge can do.",
		Fix:      "On bare metal, turn off PCI ACS and the IOMMU (VT-d) in the BIOS; a change with setpci is lost at reboot. A virtual machine needs ACS, so enable ATS on its NICs instead.",
		Traits:   Traits{Hops: HopsGDR},
	},
	stage: stageOwnFault, diagnose: checkProtection,
})

func checkProtection(l *launch) *Finding {
	warns := l.warnsOf(message.SaysProtection)
	if len(warns) == 0 {
		return nil
	}
	f := blameWarns(warns)
	f.Message = "The NIC" + atHosts(f.Hosts) + " is denied access to the memory that it transfers"
	f.Detail = "Completion status 4 is a protection error of the host that prints it. The likely cause is that PCI ACS or the IOMMU redirects GPUDirect RDMA; lspci -vvv, run as root, would show it."
	f.Confirm = "Run again with NCCL_NET_GDR_LEVEL=0. If that works, the fault is on the path between GPU and NIC."
	f.Workaround = "Keep NCCL_NET_GDR_LEVEL=0. Traffic then goes through host memory, often at half the bandwidth or less."
	process := warns[0].Who.Process
	switch acs := l.Redirection; {
	case process != nil && process.Host.GDR.Known() && !process.Host.GDR.Value:
		f.Detail = "Completion status 4 is a protection error of the host that prints it. None of its connections uses GPUDirect RDMA, so suspect the IOMMU or the NIC's driver, and not ACS."
		f.Fix, f.Confirm, f.Workaround = "Boot with iommu=pt, and update the NIC's driver and firmware.", "Run ib_write_bw -a between the two hosts.", socketsInstead
	case acs.Seen():
		f.Detail = "Completion status 4 is a protection error of the host that prints it. lspci shows ACS redirection on a bridge, which breaks GPUDirect RDMA in just this way."
		f.Evidence = append(f.Evidence, acs)
	}
	return f
}

var linkLayerMixed = register(&rule{
	Doc: Doc{
		ID: "link-layer-mixed", Severity: Error, Title: "An InfiniBand port is paired with a RoCE port",
		Evidence: "The two ends of a connection use ports of different link layers, and ibv_modify_qp or the first transfer fails. From 2.24 NCCL says so itself.",
		NotThis:  "A mixed list of ports on a single host, or one whose odd port carries no channel.",
		Fix:      "Restrict NCCL_IB_HCA to the ports of one fabric, on every host. ^ and = go once, at the front, as in ^=mlx5_2,mlx5_7.",
		Traits:   Traits{Hops: HopsNetwork},
	},
	stage: stageDisagreement, needs: []*rule{versionMismatch, netMismatch}, diagnose: checkLinkLayers,
})

func checkLinkLayers(l *launch) *Finding {
	told, failures := l.warnsOf(message.SaysOtherLinkLayer), l.warnsOf(message.SaysQueuePair, message.SaysRetryExceeded)
	// A merge that fails may have been reported as a known bug.
	told = filter(told, func(c *warn) bool {
		return !c.is(message.MergedLinkLayers) || !l.explained || l.releaseAt(c).AtLeast(2, 26)
	})
	if len(told) == 0 && (len(failures) == 0 || l.explained || l.MovedData()) {
		return nil
	}
	f := &Finding{
		Message: "InfiniBand and RoCE ports are mixed in one job",
		Confirm: "Run ibv_devinfo | grep -E 'hca_id|link_layer' on each host.",
	}
	crossing, checked := l.crossingOfLinkLayers()
	listed := l.portsByLinkLayer()
	switch {
	case len(crossing) > 0:
		from, to := crossing[0], crossing[1]
		f.Detail = fmt.Sprintf("Rank %d sends through %s, and rank %d receives through %s. The two kinds cannot talk to each other.",
			from.connection.From, from, to.connection.To, to)
		f.Evidence = []parse.Line{from.connection.Line(), to.connection.Line(), to.device.Line}
	case len(told) > 0:
		f.Detail = "NCCL was about to join ports of the two kinds, which cannot talk to each other."
	case len(listed) > 1 && !checked:
		f.Message = "InfiniBand and RoCE ports are probably paired with each other"
		f.Detail = "NCCL lists ports of both kinds, and a connection fails. The input does not show both ends of it."
		f.Evidence = []parse.Line{listed[1][0].device.Line}
	default:
		return nil
	}
	f.Evidence = append(f.Evidence, quoteWarns(slices.Concat(told, failures))...)
	if len(listed) > 1 {
		var names []string
		for _, port := range listed[1] {
			names, f.Hosts = append(names, port.device.Name), append(f.Hosts, port.host)
		}
		f.Hosts = filter(f.Hosts, func(name string) bool { return name != "" })
		names = slices.Compact(slices.Sorted(slices.Values(names)))
		if !slices.ContainsFunc(listed[0],
			func(port portInUse) bool { return slices.Contains(names, port.device.Name) }) {
			f.Fix = fmt.Sprintf("Set NCCL_IB_HCA=%s on every host, to leave the %s ports out.",
				words.ShellWord("^="+strings.Join(names, ",")), listed[1][0].device.LinkLayer)
		}
	}
	return f
}

// portInUse is an RDMA port of a host, with a connection that goes through it if there is one.
type portInUse struct {
	host       string
	device     parsed.NetDevice
	connection *summary.Connection
}

func (p portInUse) String() string {
	return fmt.Sprintf("%s (%s)%s", p.device.Name, p.device.LinkLayer, atHosts([]string{p.host}))
}

// portsByLinkLayer groups the ports that the hosts list, the commoner kind first.
func (l *launch) portsByLinkLayer() [][]portInUse {
	var ports []portInUse
	for _, process := range l.onePerHost {
		for _, device := range filter(process.NetDevices, parsed.NetDevice.IsRDMA) {
			ports = append(ports, portInUse{host: process.Host.Name, device: device})
		}
	}
	return groupBy(ports, func(port portInUse) string { return port.device.LinkLayer })
}

// crossingOfLinkLayers returns the sending and the receiving end of a connection whose link layers differ. It
// has checked the matter if it found none while both ends of each connection are known,
// or all use one link layer on several hosts.
func (l *launch) crossingOfLinkLayers() (ends []portInUse, checked bool) {
	type edge struct {
		from, to  int32
		direction summary.Direction
	}
	seen := map[edge][]portInUse{}
	layers, hosts := map[string]bool{}, map[string]bool{}
	for rank, connection := range l.Connections {
		device, ok := netDeviceOf(rank, connection)
		if !ok || !device.IsRDMA() {
			continue
		}
		end := portInUse{rank.Process.Host.Name, device, connection}
		layers[device.LinkLayer], hosts[end.host] = true, true
		for _, other := range seen[edge{connection.From, connection.To, summary.Send + summary.Receive - connection.Direction}] {
			farEnd := other.host != end.host && shareChannel(other.connection.Channels(), connection.Channels())
			if !farEnd || other.device.LinkLayer == device.LinkLayer {
				continue
			}
			if connection.Direction == summary.Send {
				return []portInUse{end, other}, true
			}
			return []portInUse{other, end}, true
		}
		key := edge{connection.From, connection.To, connection.Direction}
		if len(seen[key]) < maxEndsOfEdge {
			seen[key] = append(seen[key], end)
		}
	}
	paired := len(seen) > 0
	for key := range seen {
		paired = paired && seen[edge{key.from, key.to, summary.Send + summary.Receive - key.direction}] != nil
	}
	return nil, paired || len(layers) == 1 && (len(hosts) > 1 || layers[parsed.LinkIB])
}

// maxEndsOfEdge bounds the work where thousands of small communicators have the same rank numbers.
const maxEndsOfEdge = 32

func shareChannel(a, b summary.ChannelSet) bool {
	for channel := range a.All() {
		if b.Has(channel) {
			return true
		}
	}
	return false
}

var roceGID = register(&rule{
	Doc: Doc{
		ID: "roce-gid", Severity: Error, Title: "RoCE uses a GID that is not routed between the hosts",
		Evidence: "The first RoCE transfer or ibv_modify_qp fails, and the GID is link-local or empty, or NCCL is older than 2.21 and NCCL_IB_GID_INDEX is not set.",
		NotThis:  "InfiniBand ports, and a RoCE port that is listed beside them and carries no channel. A failure after hours of work. IPv4 GIDs (::ffff:a.b.c.d) on both ends.",
		Fix:      "Set NCCL_IB_GID_INDEX to the index that show_gids lists as RoCE v2 with an IPv4 address (often 3), or upgrade to NCCL 2.21 or later, which finds it by itself.",
		Traits:   Traits{Hops: HopsNetwork},
	},
	stage: stageConnection, yields: true, diagnose: checkGID,
})

func checkGID(l *launch) *Finding {
	failures := l.warnsOf(message.SaysRetryExceeded, message.SaysQueuePair)
	if len(failures) == 0 || l.MovedData() {
		return nil
	}
	const name = "NCCL_IB_GID_INDEX"
	first, index := failures[0], l.Variable(name)
	local, remote := first.Match.Text(message.LocalGID), first.Match.Text(message.RemoteGID)
	if !l.failsOnRoCE(first) {
		return nil
	}
	chooses := mayChooseGID(first.Who.Process)
	f := &Finding{Message: "RoCE probably uses the wrong GID", Evidence: []parse.Line{first.Line}}
	switch {
	case unroutable(local) || unroutable(remote):
		f.Message = "RoCE uses a GID that cannot be routed"
		f.Detail = fmt.Sprintf("The connection goes from %s to %s. A link-local or empty GID does not cross a router.",
			local, cmp.Or(remote, "its peer"))
	case local != "":
		return nil
	case !chooses && (!index.Known() || index.Value == "0"):
		f.Detail = "Before 2.21 NCCL takes GID index 0 unless told otherwise. That is RoCE v1 with a link-local address, which does not cross a router, and the first use of it fails."
	case index.Known() && first.symptom == message.SaysQueuePair:
		f.Detail = fmt.Sprintf("%s is %s, and the NIC refuses the address. The index of a GID differs between hosts and inside containers.", name, index.Value)
	default:
		return nil
	}
	f.Evidence = append(f.Evidence, index.Line)
	if roce := l.rocePort(); roce != nil {
		f.Evidence = append(f.Evidence, roce.device.Line)
	}
	if chooses && index.Known() {
		f.Fix = "Unset " + name +
			": from 2.21 NCCL finds the RoCE v2 GID by itself. Each port needs an IP address for that."
	} else if chooses && first.Who.Process != nil && first.Who.Process.Version.Known() {
		f.Fix = "Give each RoCE port an IP address, inside the container too, so that it has a RoCE v2 GID for NCCL to find."
	}
	f.Confirm = "Run show_gids on both hosts, then ib_write_bw -x INDEX between them with the RoCE v2 index."
	f.Workaround = socketsInstead
	return f
}

// rocePort returns the first RoCE port that a host lists, or nil.
func (l *launch) rocePort() *portInUse {
	for _, ports := range l.portsByLinkLayer() {
		if ports[0].device.LinkLayer == parsed.LinkRoCE {
			return &ports[0]
		}
	}
	return nil
}

// failsOnRoCE reports whether the connection of a WARN is shown to run over RoCE.
// That a host has such a port shows nothing.
func (l *launch) failsOnRoCE(c *warn) bool {
	listed := l.portsByLinkLayer()
	hca := c.Match.Text(message.HCA)
	for _, port := range slices.Concat(listed...) {
		if port.host == c.Who.Host && hca != "" && port.device.Name == hca {
			return port.device.LinkLayer == parsed.LinkRoCE
		}
	}
	switch len(listed) {
	case 0:
		return c.Match.Has(message.LocalGID) // NCCL prints one in a completion only for RoCE
	case 1:
		return listed[0][0].device.LinkLayer == parsed.LinkRoCE
	}
	inUse := map[string]bool{}
	for rank, connection := range l.Connections {
		if device, ok := netDeviceOf(rank, connection); ok {
			inUse[device.LinkLayer] = true
		}
	}
	return inUse["RoCE"] && !inUse["IB"]
}

// mayChooseGID reports whether the process can be of a release that finds the GID by itself.
func mayChooseGID(process *model.Process) bool {
	if process != nil && process.Version.Known() {
		return process.Version.Value >= choosesGIDSince
	}
	return process == nil || process.Releases().Until > choosesGIDSince
}

func unroutable(gid string) bool {
	address, err := netip.ParseAddr(gid)
	return err == nil && (address.IsUnspecified() || address.Is6() && !address.Is4In6() && address.IsLinkLocalUnicast())
}

var _ = register(&rule{
	Doc: Doc{
		ID: "ib-retry-exceeded", Severity: Error, Title: "RDMA packets between two NICs get no answer",
		Evidence: "A completion with status 12 (vendor error 129), or ibv_modify_qp that times out. A host is blamed only if it is common to all the pairs that fail.",
		NotThis:  "Status 5, which is the flush after another error. Where peer-died, nic-down, link-layer-mixed or roce-gid has evidence, that is reported instead.",
		Fix:      "Mend the path between the two NICs: addresses, routes, cables and switch ports. If the rails are not connected to each other, set NCCL_CROSS_NIC=0.",
		Traits:   Traits{Hops: HopsNetwork},
	},
	stage: stageConnection, needs: []*rule{connectFailed}, yields: true, diagnose: checkRetries,
})

func checkRetries(l *launch) *Finding {
	failures := filter(l.warnsOf(message.SaysRetryExceeded, message.SaysQueuePair), func(c *warn) bool {
		return c.symptom == message.SaysRetryExceeded || c.Match.Has(message.NoAnswer)
	})
	if len(failures) == 0 {
		return nil
	}
	first := failures[0]
	f := &Finding{
		Evidence: quoteWarns(failures), Message: "RDMA packets get no answer" + atHosts(blameWarns(failures).Hosts),
	}
	switch pairs, common := l.failingPairs(failures); {
	case len(pairs) == 1:
		f.Message, f.Hosts = fmt.Sprintf("RDMA packets between %s and %s get no answer", cmp.Or(pairs[0][0], "this host"), pairs[0][1]), common
		f.Detail = "One pair fails, so the log cannot tell which end is at fault."
	case len(pairs) > 1 && len(common) > 0:
		f.Message, f.Hosts = "RDMA packets to and from "+words.Hosts(common)+" get no answer", common
		f.Detail = fmt.Sprintf("It is in each of the %d pairs of hosts that fail.", len(pairs))
	case len(pairs) > 1:
		f.Message = fmt.Sprintf("RDMA packets get no answer between %d pairs of hosts", len(pairs))
		f.Detail = "No host is common to them, which points to the fabric or its configuration."
	}
	f.Hosts = filter(f.Hosts,
		func(name string) bool { _, err := netip.ParseAddr(name); return name != "" && err != nil })
	if local, remote := first.Match.Address(message.LocalGID), first.Match.Address(message.RemoteGID); local != "" && remote != "" {
		f.Detail = sentences(f.Detail, fmt.Sprintf("The path that fails is from %s to %s; the \"peer\" in the line is only the address used for start-up.",
			local, remote))
	}
	f.Confirm = "Run ib_write_bw between the two NICs, with the GID index and traffic class that NCCL uses."
	if device := first.Match.Text(message.HCA); device != "" {
		f.Confirm = fmt.Sprintf("Run ib_write_bw -d %s%s against the peer's NIC, with the GID index and traffic class that NCCL uses.", words.ShellWord(device), atHosts([]string{first.Who.Host}))
	}
	if l.MovedData() {
		f.Detail = sentences(f.Detail,
			"The job had been running, so suspect packet loss, a link that dropped or a peer that died.")
		f.Fix = "Read the peer's log and dmesg for that moment, and the error counters of both ports and their switches. On RoCE, check PFC and ECN."
		f.Workaround = "NCCL_IB_TIMEOUT=22 rides out a short loss, at the price of minutes before a real failure is noticed."
	} else {
		if roce := l.rocePort(); roce != nil && !l.failsOnRoCE(first) && !first.Match.Has(message.HCA) {
			f.Detail = sentences(f.Detail,
				fmt.Sprintf("One suspect is %s, which is listed too: nothing shows that it carried this traffic, "+
					"and NCCL_IB_HCA=%s would rule it out.", roce, words.ShellWord("^="+roce.device.Name)))
		}
		f.Detail = sentences(f.Detail, "If this was their first transfer, the two NICs cannot reach each other; after hours of work, suspect packet loss, a link or a dead peer.")
	}
	return f
}

// failingPairs returns the distinct pairs of hosts that the warns name, and the hosts that are in all of them.
func (l *launch) failingPairs(warns []*warn) (pairs [][2]string, common []string) {
	seen := map[[2]string]bool{}
	for _, c := range warns {
		address, _ := c.peer()
		if address == "" {
			continue
		}
		peer := l.HostAt(address)
		if pair := [2]string{min(c.Who.Host, peer), max(c.Who.Host, peer)}; !seen[pair] {
			if seen[pair], pairs = true, append(pairs, pair); len(pairs) == 1 {
				common = []string{pair[0], pair[1]}
			}
			common = filter(common, func(host string) bool { return slices.Contains(pair[:], host) })
		}
	}
	return pairs, common
}
