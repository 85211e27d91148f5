package rules

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var socketInterface = register(&rule{
	Doc: Doc{
		ID: "socket-interface", Severity: Error, Title: "NCCL uses an interface that the other hosts cannot reach",
		Evidence: "A host of a multi-host job advertises a loopback, bridge or link-local address, or the same address as another, and a connection to it fails or start-up stops. Or NCCL_SOCKET_IFNAME matches no interface, or Gloo's mesh fails on a loopback address.",
		NotThis:  "lo or a bridge on one host. A stray interface that is listed while data goes another way. A container's only interface. Different subnets or names alone: routed networks are normal.",
		Fix: "Set NCCL_SOCKET_IFNAME on every rank to the interface that connects the hosts. A name is a prefix, =eth0 is exact, and ^docker0 alone lets lo back in. " +
			"Containers on different hosts need host networking or a routed overlay.",
		Traits: Traits{Hops: HopsSocket},
	},
	stage: stageUnreachable, needs: []*rule{nicDown}, diagnose: checkInterface,
})

const confirmInterface = "Run ip -br addr inside the job on each host, and ping one host's address on that interface from another."

func checkInterface(l *launch) *Finding {
	if f := checkMissingInterface(l); f != nil && !l.explained {
		return f
	}
	if l.explained || l.finished {
		return nil
	}
	return cmp.Or(checkGlooLoopback(l), checkUnreachableTarget(l), checkUnreachableOffer(l))
}

// checkGlooLoopback finds Gloo's mesh, which frameworks set up beside NCCL's, failing on a loopback address.
func checkGlooLoopback(l *launch) *Finding {
	failures := l.eventsLike(parsed.EventException, message.GlooMeshToLoopback)
	if len(failures) == 0 {
		return nil
	}
	// On one host that address works, and a refusal means that the peer has ended.
	fallbacks := l.eventsLike(parsed.EventNotice, message.GlooOnLoopback)
	endedFirst := len(l.Causes) > 0 && !l.Causes[0].Match.Is(message.GlooMeshToLoopback) &&
		l.Causes[0].Proof <= model.Caught
	if onOneHost := len(l.Processes) > 0 && !l.SpansHosts() && l.SeesEveryRank(); onOneHost || endedFirst && len(fallbacks) == 0 {
		return nil
	}
	f := &Finding{
		Message: fmt.Sprintf("Gloo tells its peers to connect to %s, which other hosts cannot reach",
			failures[0].Match.Text(message.Peer)),
		Detail: "Gloo takes the address to which its host's name resolves, and that is a loopback address here, or the name does not resolve. " +
			"NCCL has not been reached yet.",
		Fix:      "Set GLOO_SOCKET_IFNAME on every rank to the interface that connects the hosts, and NCCL_SOCKET_IFNAME with it.",
		Confirm:  "Run getent hosts \"$(hostname)\" inside the job on each host.",
		Evidence: []parse.Line{failures[0].Line},
	}
	if len(fallbacks) > 0 {
		f.Hosts, f.Evidence = blame(workersOfEvents(fallbacks)).Hosts, append(f.Evidence, fallbacks[0].Line)
	}
	return f
}

// checkMissingInterface finds hosts on which NCCL has no interface at all.
// Some versions do not say so, and go on with an address of garbage.
func checkMissingInterface(l *launch) *Finding {
	const name = "NCCL_SOCKET_IFNAME"
	var f *Finding
	without := filter(l.Processes, func(p *model.Process) bool { return p.Env[name].Known() && !p.Bootstrap.Known() })
	switch missing, garbage := l.warnsOf(message.SaysNoInterface), l.warnsOf(message.SaysBadAddress); {
	case len(missing) > 0:
		f = &Finding{Hosts: blameWarns(missing).Hosts, Evidence: quoteWarns(missing)}
		f.Detail = "It needs an IP interface to start up, even where the data goes over NVLink or InfiniBand."
	case len(garbage) > 0 && len(without) > 0:
		f = &Finding{Hosts: hostsOfProcesses(without), Evidence: quoteWarns(garbage)}
		f.Detail = "No Bootstrap line follows the setting, and NCCL then tries to use an address of garbage."
	case len(garbage) > 0 &&
		!slices.ContainsFunc(l.Processes, func(p *model.Process) bool { return p.Bootstrap.Known() }):
		return &Finding{
			Hosts: blameWarns(garbage).Hosts, Evidence: quoteWarns(garbage), Confirm: confirmInterface,
			Message: "NCCL probably found no network interface" + atHosts(blameWarns(garbage).Hosts),
			Detail: "It tried to use an address of garbage, as it does when " + name +
				" matches no interface. A unique id that was not passed on intact looks the same.",
		}
	default:
		return nil
	}
	f.Message, f.Confirm = "NCCL found no network interface"+atHosts(f.Hosts), "Run ip -br addr inside the job there: the interface must be up and have an address."
	setting := l.Variable(name)
	if len(without) > 0 {
		setting = without[0].Env[name]
	}
	if setting.Known() {
		f.Message = fmt.Sprintf("%s=%s matches no interface%s", name, setting.Value, atHosts(f.Hosts))
		f.Evidence = append([]parse.Line{setting.Line}, f.Evidence...)
	}
	return f
}

// wellKnownBridges are the default addresses of docker0 and virbr0.
var wellKnownBridges = []string{"172.17.0.1", "192.168.122.1"}

// containerRanges are those from which Docker and Podman number the containers of every host alike.
var containerRanges = []netip.Prefix{netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("10.88.0.0/16")}

// flawOf says why other hosts cannot reach an address, or nothing if they may.
func (l *launch) flawOf(device parsed.NetDevice) (flaw string, certain bool) {
	address, _ := netip.ParseAddr(model.BareAddress(device.Address)) // a host name is the zero address, which has no flaw
	switch {
	case address.IsLoopback():
		return "a loopback address", true
	case device.Kind() == message.HostLocal, slices.Contains(wellKnownBridges, device.Address):
		return "an address that exists only inside its host", true
	case address.IsValid() && len(l.ProcessesAt(device.Address)) > 1:
		// Containers that share one machine's network have its address under several names.
		return "an address that several hosts have", slices.ContainsFunc(containerRanges, func(r netip.Prefix) bool {
			return r.Contains(address)
		})
	case address.IsLinkLocalUnicast():
		return "a link-local address that no router forwards", false
	case device.Kind() == message.Virtual:
		return "the address of a virtual interface", false
	}
	return "", false
}

func socketDevices(process *model.Process) []parsed.NetDevice {
	devices := filter(process.NetDevices, func(device parsed.NetDevice) bool { return device.Address != "" })
	if !process.Bootstrap.Known() {
		return devices
	}
	bootstrap := process.Bootstrap.Value
	bootstrap.Line = cmp.Or(bootstrap.Line, process.Bootstrap.Line)
	return append([]parsed.NetDevice{bootstrap}, devices...)
}

// checkUnreachableTarget explains a failed connection by the address that it went to.
func checkUnreachableTarget(l *launch) *Finding {
	manyHosts, died := l.SpansHosts(), len(l.deaths()) > 0
	mayHaveManyHosts := manyHosts || !l.SeesEveryRank()
	for _, c := range l.connectFailures() {
		address, _ := c.peer()
		if address == "" {
			continue
		}
		owners := l.ProcessesAt(address)
		device, secondary := parsed.NetDevice{Address: address}, false
		if len(owners) > 0 {
			devices := socketDevices(owners[0])
			if i := slices.IndexFunc(devices, func(d parsed.NetDevice) bool { return model.BareAddress(d.Address) == model.BareAddress(address) }); i >= 0 {
				device, secondary = devices[i], devices[i].Name != devices[0].Name
			}
		}
		flaw, certain := l.flawOf(device)
		if died && (!certain || !manyHosts) {
			continue // the peer's end explains a refusal better
		}
		if flaw == "" && secondary && manyHosts {
			flaw = "on another interface than the one that start-up used"
		}
		// A process whose own addresses are known, and do not include this one, was handed it by another host.
		foreign := len(owners) == 0 && c.Who.Process != nil && c.Who.Process.Bootstrap.Known()
		mayBeOwn := len(owners) > 0 || isLoopback(address) && !foreign
		// Every node of a cluster may have such a second interface, at the same address.
		strayInExcerpt := secondary && len(l.Communicators) == 0
		if flaw == "" || mayBeOwn && !mayHaveManyHosts && !strayInExcerpt {
			continue
		}
		// Every host has 127.0.0.1, but the one that could not connect is innocent unless the others fail too.
		others := filter(owners, func(p *model.Process) bool { return p.Host.Name != c.Who.Host })
		if len(others) > 0 && !l.complainsOf(address, others) {
			owners = others
		}
		f := unreachable(owners, device, flaw)
		f.Detail = sentences(f.Detail, "A connection to it fails"+atHosts([]string{c.Who.Host})+".")
		f.Evidence = append(f.Evidence, c.Line)
		return f
	}
	return nil
}

// complainsOf reports whether one of these hosts fails to connect to the address too.
func (l *launch) complainsOf(address string, hosts []*model.Process) bool {
	names := setOf(hostsOfProcesses(hosts))
	return slices.ContainsFunc(l.warnsOf(message.SaysCannotConnect), func(c *warn) bool {
		target, _ := c.peer()
		return names[c.Who.Host] && target == address
	})
}

// checkUnreachableOffer explains a start-up that stops, with no address in any error,
// by the addresses that the hosts use.
func checkUnreachableOffer(l *launch) *Finding {
	named := slices.ContainsFunc(l.connectFailures(),
		func(c *warn) bool { address, _ := c.peer(); return address != "" })
	if named || !l.SpansHosts() || l.MovedData() || !l.mayHang() && !l.stuckConnecting() {
		return nil
	}
	inUse, cannotConnect, quiet := l.socketsInUse(), l.hasWarn(message.SaysCannotConnect), l.firstSeriousWarn() == nil
	var owners []*model.Process
	var first parsed.NetDevice
	var firstFlaw string
	for _, process := range l.onePerHost {
		for i, device := range socketDevices(process) {
			used := i == 0 && !heardFromAll(process) || inUse[hostInterface{process.Host, device.Name}]
			// A doubtful address may work, so it counts only beside a failed connection,
			// or as a second interface in a silent hang.
			flaw, certain := l.flawOf(device)
			likely := certain || cannotConnect || quiet && device.Name != process.Bootstrap.Value.Name
			if flaw != "" && used && likely {
				if owners = append(owners, process); len(owners) == 1 {
					first, firstFlaw = device, flaw
				}
				break
			}
		}
	}
	if len(owners) == 0 {
		return nil
	}
	f := unreachable(owners, first, firstFlaw)
	f.Severity = errorIf(l.troubled)
	f.Evidence = append(f.Evidence, quoteWarns(l.warnsOf(message.SaysCannotConnect))...)
	if !l.troubled {
		f.Detail = sentences(f.Detail, "The log ends before any data has moved.")
	}
	return f
}

// stuckConnecting reports whether a release that connects at first use has begun to, and no ring is seen to close.
func (l *launch) stuckConnecting() bool {
	return l.Processes[0].Version.Value >= connectsLateSince && l.ConnectionBy(parse.NET) != nil &&
		!l.FirstMessage(message.RingsConnected).Seen()
}

type hostInterface struct {
	host *model.Host
	name string
}

// socketsInUse returns the interfaces that carry a channel.
func (l *launch) socketsInUse() map[hostInterface]bool {
	inUse := map[hostInterface]bool{}
	for rank, connection := range l.Connections {
		if device, ok := netDeviceOf(rank, connection); ok && device.Address != "" {
			inUse[hostInterface{rank.Process.Host, device.Name}] = true
		}
	}
	return inUse
}

// netDeviceOf looks a connection's device up in the list of the process that printed it:
// the order differs between hosts.
func netDeviceOf(rank *model.Rank, connection *summary.Connection) (parsed.NetDevice, bool) {
	devices := rank.Process.NetDevices
	i := slices.IndexFunc(devices, func(device parsed.NetDevice) bool {
		return device.Index == connection.Route.Device
	})
	if i < 0 || connection.Route.Transport != parse.NET {
		return parsed.NetDevice{}, false
	}
	return devices[i], true
}

func unreachable(owners []*model.Process, device parsed.NetDevice, flaw string) *Finding {
	f := &Finding{Hosts: hostsOfProcesses(owners), Evidence: []parse.Line{device.Line}, Confirm: confirmInterface}
	f.Message = fmt.Sprintf("NCCL uses %s%s, which other hosts cannot reach",
		cmp.Or(device.Name, device.Address), atHosts(f.Hosts))
	f.Detail = fmt.Sprintf("Its peers are told to connect to %s, which is %s.", device.Address, flaw)
	if len(owners) == 0 {
		f.Detail += " The log of the host that advertised it is not in the input."
	}
	return f
}

// connectFailures returns the WARNs of failed connections or else, while start-up has not got further,
// the INFO lines of retries.
func (l *launch) connectFailures() []*warn {
	failures := l.warnsOf(message.SaysCannotConnect)
	if len(failures) > 0 || l.finished {
		return failures
	}
	stalled := l.EmptyTable() != nil || l.troubled || len(l.Processes) > 0 && l.stuckConnecting()
	for _, process := range l.Processes {
		if !stalled && process.Initialized() {
			continue
		}
		for _, m := range slices.Backward(process.Messages) {
			if m.Match.Is(message.ConnectRetry) && !completedAfter(process, m.Line()) {
				failures = append(failures, warnOf(process.WarnOf(m)))
				break
			}
		}
	}
	return failures
}

// completedAfter reports whether a communicator of the process became ready after the line.
func completedAfter(process *model.Process, line parse.Line) bool {
	return slices.ContainsFunc(process.Ranks, func(rank *model.Rank) bool {
		return parsed.Precedes(line, rank.Completed.Position())
	})
}

var connectFailed = register(&rule{
	Doc: Doc{
		ID: "connect-failed", Severity: Error, Title: "A connection between ranks is blocked",
		Evidence: "A connect to an ordinary address ends in \"No route to host\", \"Connection timed out\" or \"Connection refused\", or runs out of retries. On EFA, a request that completes with an error on first use.",
		NotThis:  "A few retries before Init COMPLETE. A refusal after the peer has died (peer-died). A loopback or bridge address (socket-interface).",
		Fix:      "Open TCP between the job's hosts on the whole range in net.ipv4.ip_local_port_range, both ways, or narrow that range to ports that are open. NCCL listens on random ports, so MASTER_PORT is not enough.",
		Traits:   Traits{Hops: HopsNetwork},
	},
	stage: stageConnection, needs: []*rule{roceGID}, yields: true, diagnose: checkConnect,
})

func checkConnect(l *launch) *Finding {
	failures := l.connectFailures()
	if len(failures) == 0 {
		return checkEFA(l)
	}
	f := &Finding{
		Severity: errorIf(l.troubled), Evidence: quoteWarns(failures),
		Message: "A TCP connection fails" + atHosts(blameWarns(failures).Hosts),
	}
	f.Confirm = "Run nc -l 45678 on one host and nc -vz HOST 45678 on another, both ways."
	var targets []string
	for _, c := range failures {
		address, port := c.peer()
		if address == "" {
			continue
		}
		owner := l.ProcessAt(address)
		if owner != nil && owner.Host.Name != "" {
			f.Hosts = append(f.Hosts, owner.Host.Name)
		}
		if targets = append(targets, l.HostAt(address)); len(targets) > 1 {
			continue
		}
		f.Detail = fmt.Sprintf("%s cannot connect to %s, port %s. No log in the input has that address.",
			capitalized(c.Who.Name()), address, port)
		if owner != nil {
			f.Detail = fmt.Sprintf("%s cannot connect to port %s of %s, which is %s.", capitalized(c.Who.Name()), port,
				address, cmp.Or(owner.Host.Name, "a host of the job"))
			f.Evidence = append(f.Evidence, owner.Bootstrap.Line)
		}
		f.Confirm = fmt.Sprintf("Run nc -l %s on the target, and nc -vz -- %s %s on the host that failed.", port,
			words.ShellWord(address), port)
	}
	if len(targets) > 0 {
		f.Message = "TCP connections to " + words.Hosts(targets) + " fail"
	}
	f.Detail = sentences(f.Detail, message.ConnectError.Values[failures[0].Match.Text(message.ConnectError)])
	if !l.hasWarn(message.SaysCannotConnect) {
		f.Detail = sentences(f.Detail, "NCCL is still retrying where the log ends.")
	}
	if len(l.Processes) > 0 && !l.SpansHosts() && len(f.Hosts) > 0 && l.SeesEveryRank() {
		f.Workaround = "NCCL_SOCKET_IFNAME=lo avoids the firewall, but only for jobs on one host."
	}
	return f
}

func checkEFA(l *launch) *Finding {
	warns := l.warnsOf(message.SaysFabricError)
	if len(warns) == 0 {
		return nil
	}
	chosen := l.FirstMatch(message.OFIProvider)
	namesEFA := slices.ContainsFunc(warns, func(c *warn) bool { return c.Match.Has(message.OfEFA) })
	onAWS := namesEFA || l.FirstMessage(message.OFIStarts).Seen() || l.usesNetworkNamed(message.AWSName)
	mayBeEFA := chosen.Fabric() == message.EFAFabric || !chosen.Has(message.Provider) && onAWS
	if l.MovedData() || !mayBeEFA {
		return nil
	}
	f := &Finding{
		Message:  "EFA traffic" + atHosts(blameWarns(warns).Hosts) + " does not reach its peer",
		Evidence: quoteWarns(warns),
	}
	f.Detail = "A request failed before any collective is known to have worked. A security group that blocks EFA looks like this, and so does a peer that has died."
	if instance := warns[0].Match.Text(message.PeerInstance); instance != "" {
		f.Detail += " The peer is the instance " + instance + "."
	}
	f.Fix = "Put all instances in one subnet and in one security group that allows all traffic from and to itself. The outbound rule must name the group too: 0.0.0.0/0 does not cover EFA."
	f.Confirm = "Run fi_pingpong -p efa on one instance, and the same with that instance's address on the other."
	return f
}

func isLoopback(address string) bool {
	ip, err := netip.ParseAddr(address)
	return err == nil && ip.Is4() && ip.IsLoopback()
}
