package model

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// usualSocketGbps stands in for the speed of an interface that carries TCP.
const usualSocketGbps = 100

// nicResolver decides which NICs one machine has, and which of them the job used.
type nicResolver struct {
	*resolver
	machine      *hardware.Machine
	loggedRoutes loggedRoutes
	ports        []parsed.Port // those that are up
	// exact is true where the machine's NICs are as NCCL saw them, from a dump or a listing.
	exact bool
	// interfaces holds those that a dump made under sockets lists.
	interfaces []hardware.NIC
}

// installed returns the NICs that could carry the job's traffic.
func (f nicResolver) installed() []hardware.NIC {
	m, h := f.machine, f.hints
	nics := slices.Clone(m.NICs)
	if f.exact && len(nics) > 0 {
		f.contradictedIf(h.NICs.Known() && h.NICs.Value != len(nics) || h.NICGbps.Known() && h.NICGbps.Value != f.fastest())
	} else if listed := len(f.loggedRoutes.listed); listed > 0 && h.NICs.Known() {
		f.contradictedIf(min(h.NICs.Value, len(m.GPUs)) > listed || h.NICs.Value < len(f.loggedRoutes.used))
	}
	if f.exact && (len(nics) == 0 || !f.changed || !h.NICs.Known() && !h.NICGbps.Known()) {
		f.settleBasis(facts.Logged, facts.Logged)
		return f.withCollNet(nics)
	}
	if len(f.ports) >= 2 {
		nics = keepNamed(nics, func(name string) bool {
			return slices.ContainsFunc(fastestPorts(f.ports), func(p parsed.Port) bool { return p.Device == name })
		})
	}
	count := f.count(nics)
	speed := f.speed(count.Value)
	f.settleBasis(count.Origin, speed.Origin)
	if f.networked() && f.cluster.Network != hardware.Socket {
		f.noteGuesses(count, speed)
	}
	// NCCL and its plugins merge the ports beside one GPU into one device.
	merged := 1
	if gpus := len(m.GPUs); count.Value > gpus && !f.exact {
		merged = count.Value / gpus
		count.Value = gpus * merged
	}
	if nics = nearestNICs(m, nics, count.Value); len(nics) == count.Value {
		nics = mergePorts(nics, merged)
	} else {
		nics = spreadNICs(m, count.Value/merged)
	}
	for i := range nics {
		nics[i].Gbps, nics[i].Ports = speed.Value*float64(merged), merged
		nics[i].GTps, nics[i].Width = slotFor(nics[i].Gbps)
	}
	return f.withCollNet(nics)
}

// mergePorts joins each run of n ports into one device, named as NCCL names it.
func mergePorts(ports []hardware.NIC, n int) []hardware.NIC {
	var devices []hardware.NIC
	for resolver := range slices.Chunk(ports, n) {
		device := resolver[0]
		for _, port := range resolver[1:] {
			device.Name += "+" + port.Name
		}
		devices = append(devices, device)
	}
	return devices
}

func (f nicResolver) withCollNet(nics []hardware.NIC) []hardware.NIC {
	for i := range nics {
		nics[i].CollNet = f.cluster.SHARP
	}
	return nics
}

func (f nicResolver) settleBasis(count, speed facts.Origin) {
	c := f.cluster
	c.InstalledBasis = hardware.Basis{NICs: count, NICSpeed: speed}
	if f.counted() {
		count = facts.Logged
	}
	c.Basis.NICs, c.Basis.NICSpeed = min(c.Basis.NICs, count), min(c.Basis.NICSpeed, speed)
}

// counted reports whether the log tells how many NICs are in use.
func (f nicResolver) counted() bool {
	return (f.loggedRoutes.complete || f.loggedRoutes.found > 0) && !f.changed
}

func (f nicResolver) noteGuesses(count facts.Fact[int], speed facts.Fact[float64]) {
	counted := count.Firm() || f.counted()
	switch {
	case !counted && !speed.Firm():
		f.assume("Each node is taken to have %s of %g Gb/s; set --assume nics= and --assume nic-gbps=.",
			words.Count(count.Value, "NIC"), speed.Value)
	case !counted:
		f.assume("Each node is taken to have %s; set --assume nics=.", words.Count(count.Value, "NIC"))
	case !speed.Firm():
		f.assume("Each NIC is taken to run at %g Gb/s; set --assume nic-gbps=.", speed.Value)
	}
}

// count returns the number of ports, given the NICs that a topology shows.
func (f nicResolver) count(shown []hardware.NIC) facts.Fact[int] {
	m, listed := f.machine, 0
	if f.loggedRoutes.network.Value != hardware.Socket {
		for _, device := range f.loggedRoutes.carriers() {
			listed += device.Ports()
		}
	}
	// What grep has left of a listing tells the ports' speed, and not how many there are.
	fastest := len(slices.DeleteFunc(fastestPorts(f.ports), func(port parsed.Port) bool { return port.Device == "" }))
	matrix := slices.IndexFunc(f.job.inventory.common, func(t *Topology) bool { return t.Matrix != nil && t.NICs > 0 })
	cloud := f.system.Network == f.cluster.InstalledNetwork &&
		!slices.Contains([]hardware.Network{hardware.InfiniBand, hardware.RoCE}, f.system.Network)
	switch used := len(f.loggedRoutes.used); {
	case f.hints.NICs.Known() && f.hints.NICs.Value < used && !f.whatIf &&
		f.loggedRoutes.network.Value != hardware.Socket:
		f.assume("The log shows %d NICs in use, so the %d given with --assume is not used.", used, f.hints.NICs.Value)
		return facts.Derive(used)
	case f.hints.NICs.Known():
		return f.hints.NICs
	case f.exact:
		return facts.FromLog(len(shown), parse.Line{})
	case f.hints.Machine.Known():
		return facts.FromUser(f.system.NICs)
	case cloud:
		return facts.Assume(f.system.NICs)
	case fastest > 1 && fastest >= listed || fastest == 1 && len(shown) <= 1 && listed <= 1 && len(m.GPUs) == 1:
		return facts.FromLog(fastest, f.ports[0].Line)
	case listed > 0 && len(shown) == 0 && (f.loggedRoutes.complete || len(m.GPUs)%listed == 0):
		return facts.Derive(max(listed, min(len(f.loggedRoutes.listed), len(m.GPUs))))
	case len(shown) > 0:
		return facts.Assume(likelyPorts(m, shown))
	case matrix >= 0:
		drawn := hardware.MachineFromMatrix(f.job.inventory.common[matrix].Matrix, f.model, f.system)
		return facts.Assume(likelyPorts(drawn, drawn.NICs))
	case listed > 0:
		return facts.Assume(min(listed, len(m.GPUs)))
	default:
		return facts.Assume(max(f.system.NICs, len(f.loggedRoutes.used)))
	}
}

func (f nicResolver) fastest() float64 {
	return slices.MaxFunc(f.machine.NICs, func(a, b hardware.NIC) int { return cmp.Compare(a.Gbps, b.Gbps) }).Gbps
}

// speed returns that of one port.
func (f nicResolver) speed(ports int) facts.Fact[float64] {
	var shown facts.Fact[float64]
	for _, device := range f.loggedRoutes.carriers() {
		gbps := device.Gbps / float64(device.Ports())
		if gbps > shown.Value && f.loggedRoutes.network.Value != hardware.Socket {
			shown = facts.FromLog(gbps, device.Line)
		}
	}
	if fastest := fastestPorts(f.ports); len(fastest) > 0 && fastest[0].Gbps > 0 {
		shown = shown.Or(facts.FromLog(fastest[0].Gbps, fastest[0].Line))
	}
	if f.exact {
		shown = facts.FromLog(f.fastest(), parse.Line{})
	}
	usual := facts.Fact[float64]{Value: f.system.NICGbps, Origin: max(facts.Assumed, f.hints.Machine.Origin)}
	if merged := ports / len(f.machine.GPUs); merged > 1 && f.system.NICs <= f.system.GPUs {
		usual.Value /= float64(merged)
	}
	if blade, ok := hardware.FindSystem(func(s hardware.SystemEntry) bool { return s.Network == hardware.Slingshot }); ok && f.cluster.InstalledNetwork == hardware.Slingshot {
		usual.Value = blade.NICGbps
	}
	if f.cluster.InstalledNetwork == hardware.OmniPath {
		usual = facts.Assume(100.0) // the only speed of the hfi1 driver's first cards
	}
	if listed := f.loggedRoutes.listed; len(listed) > 0 && message.IdentifyDriver(listed[0].Name) == message.MLX4 {
		usual = facts.Assume(56.0) // that driver serves ConnectX-3, which ends at FDR
	}
	stated := prefer(f.resolver, shown, f.hints.NICGbps)
	if test := f.job.inventory.fastestNIC; test != nil && !stated.Known() && !usual.Firm() {
		if f.networked() && f.cluster.Network != hardware.Socket {
			f.assume("Each NIC is taken to run at %g Gb/s, since %s measured %s on one.", test.LineRate(),
				test.Program(), words.Figure(test.Gbps))
		}
		return facts.Fact[float64]{Value: test.LineRate(), Origin: facts.Derived, Line: test.Line}
	}
	return stated.Or(usual)
}

// slotFor returns the oldest PCIe link that a card of this speed is made for. Up to FDR, that has eight lanes.
func slotFor(gbps float64) (gtps float64, width int) {
	const fastestOnEightLanes = 56
	if gtps = 8; gbps <= fastestOnEightLanes {
		return gtps, hardware.FullWidth / 2
	}
	for gtps*12.5 < gbps {
		gtps *= 2
	}
	return gtps, hardware.FullWidth
}

// inUse returns those of the installed NICs that the job's traffic took.
func (f nicResolver) inUse(installed []hardware.NIC) []hardware.NIC {
	nics, u := slices.Clone(installed), f.loggedRoutes
	switch {
	case f.cluster.Network == hardware.Socket:
		return f.sockets(nics)
	case f.exact || !f.networked():
		return nics
	case f.changed:
		u = loggedRoutes{}
	}
	if carriers := u.carriers(); len(carriers) > 0 {
		nics = keepNamed(nics, func(name string) bool {
			return slices.ContainsFunc(carriers, func(d parsed.NetDevice) bool { return sharePort(d.Name, name) })
		})
	}
	if len(u.listed) == 0 {
		nics = selectedPorts(nics, f.cluster.Env)
	}
	limit := len(nics)
	switch ports := namedPorts(f.cluster.Env["NCCL_IB_HCA"].Value); {
	case u.complete:
		limit = len(u.used)
	case len(u.listed) > 0:
		limit = len(u.listed)
	case u.found > 0:
		limit = u.found
	case ports > 0 && nics[0].Name == "" &&
		(f.cluster.Network == hardware.InfiniBand || f.cluster.Network == hardware.RoCE):
		f.assume("Each name in NCCL_IB_HCA is taken to match one port; add the output of nvidia-smi topo -m.")
		merged := max(1, f.hints.NICs.Value/len(nics))
		limit = (ports + merged - 1) / merged
		if ports < merged {
			nics[0].Gbps *= float64(ports) / float64(merged)
		}
	}
	guessed := nics[0].Name == ""
	nics = nearestNICs(f.machine, nics, limit)
	if guessed && u.complete && u.gdr && len(nics) == len(u.used) {
		f.placeBesideReceivers(nics)
	}
	if len(u.listed) > 0 {
		// The list has been through NCCL_IB_HCA already, and our choice among equals may not bear the same names.
		for i := range nics {
			nics[i].Name = ""
		}
	}
	return nics
}

// placeBesideReceivers moves made-up NICs to where the log shows them to be: a GPU receives through a NIC beside it.
func (f nicResolver) placeBesideReceivers(nics []hardware.NIC) {
	var gpus []int
	for _, used := range f.loggedRoutes.used {
		device, known := f.loggedRoutes.receiverOf(used)
		gpu := slices.IndexFunc(f.machine.GPUs, func(g hardware.GPU) bool { return g.Device == device })
		if !known || gpu < 0 || slices.Contains(gpus, gpu) {
			return
		}
		gpus = append(gpus, gpu)
	}
	for i, gpu := range gpus {
		nics[i].CPU, nics[i].Bridge = f.machine.GPUs[gpu].CPU, f.machine.GPUs[gpu].Bridge
	}
}

func sharePort(a, b string) bool {
	return slices.ContainsFunc(message.PortNames(a), parsed.NetDevice{Name: b}.Includes)
}

// selectedPorts leaves each NIC the speed of those of its ports that NCCL_IB_HCA allows.
func selectedPorts(nics []hardware.NIC, env facts.Env) []hardware.NIC {
	var selected []hardware.NIC
	for _, nic := range nics {
		ports := message.PortNames(nic.Name)
		allowed := slices.DeleteFunc(slices.Clone(ports), func(name string) bool {
			return !routing.NICSelected(hardware.NIC{Name: name, Port: nic.Port}, env)
		})
		if len(allowed) > 0 {
			nic.Gbps *= float64(len(allowed)) / float64(len(ports))
			selected = append(selected, nic)
		}
	}
	if len(selected) == 0 {
		return nics
	}
	return selected
}

// sockets returns the interfaces that carry TCP.
func (f nicResolver) sockets(installed []hardware.NIC) []hardware.NIC {
	c, u := f.cluster, f.loggedRoutes
	switch {
	case f.interfaces != nil:
		c.Basis.NICs, c.Basis.NICSpeed = facts.Logged, facts.Logged
		return f.interfaces
	case f.exact && !slices.ContainsFunc(installed, func(nic hardware.NIC) bool { return nic.GDR }):
		return installed
	}
	count := 1
	if u.network.Value == hardware.Socket {
		count = max(1, len(u.used))
	}
	nics := spreadNICs(f.machine, count)
	speed := facts.Assume(float64(usualSocketGbps))
	// NCCL takes an IPoIB interface before any other, and that runs at its port's speed.
	overIB := len(u.listed) > 0 && u.listed[0].Kind() == message.IPOverIB ||
		len(u.listed) == 0 && c.InstalledNetwork == hardware.InfiniBand && !c.Env["NCCL_SOCKET_IFNAME"].Known()
	if c.InstalledNetwork == hardware.Socket || overIB {
		speed = f.hints.NICGbps.Or(speed)
	}
	if !speed.Firm() {
		f.assume("The interface that carries TCP is taken to run at %d Gb/s; set --assume net=socket and --assume nic-gbps=.", usualSocketGbps)
	}
	c.Basis.NICSpeed = speed.Origin
	for i := range nics {
		nics[i].Gbps = speed.Value
		nics[i].GTps, nics[i].Width = slotFor(speed.Value)
	}
	return nics
}

var onePortName = regexp.MustCompile(`_\D*\d+(:\d*){0,3}$`) // a port, a rail and a plane may follow

// namedPorts counts the entries of an NCCL_IB_HCA value that lists ports one by one, and is 0 for any other.
func namedPorts(value string) int {
	entries := strings.Split(value, ",")
	if strings.HasPrefix(value, "^") ||
		slices.ContainsFunc(entries, func(entry string) bool { return !onePortName.MatchString(entry) }) {
		return 0
	}
	return len(entries)
}

// keepNamed returns the NICs whose names pass, or all where none does, as the names are then of another scheme.
func keepNamed(nics []hardware.NIC, passes func(string) bool) []hardware.NIC {
	kept := slices.DeleteFunc(slices.Clone(nics), func(nic hardware.NIC) bool { return !passes(nic.Name) })
	if len(kept) == 0 {
		return nics
	}
	return kept
}

// likelyPorts guesses how many of a matrix's NICs carry traffic: one for each
// GPU at most, only the nearest ones, and one port of each two-port card.
func likelyPorts(m *hardware.Machine, nics []hardware.NIC) int {
	reach := max(parse.PathPXB, nearestNIC(&hardware.Machine{Bridges: m.Bridges, GPUs: m.GPUs, NICs: nics}))
	var cards []int
	count := 0
	for _, nic := range nics {
		near := slices.ContainsFunc(m.GPUs, func(g hardware.GPU) bool {
			return m.SlotDistance(g.Slot, nic.Slot) <= reach
		})
		ownSwitch := nic.Bridge >= 0 && !slices.ContainsFunc(m.GPUs, func(g hardware.GPU) bool {
			return g.Bridge == nic.Bridge
		})
		if near && (!ownSwitch || !slices.Contains(cards, nic.Bridge)) {
			cards, count = append(cards, nic.Bridge), count+1
		}
	}
	return max(1, min(count, len(m.GPUs)))
}

// nearestNICs keeps count NICs: the nearest to a GPU, spread evenly over the switches.
func nearestNICs(m *hardware.Machine, nics []hardware.NIC, count int) []hardware.NIC {
	left, kept := slices.Clone(nics), []hardware.NIC{}
	for len(kept) < count && len(left) > 0 {
		cost := func(nic hardware.NIC) int {
			crowding := 0
			for _, other := range kept {
				crowding += int(parse.PathSYS - m.SlotDistance(nic.Slot, other.Slot))
			}
			reach := max(parse.PathPXB,
				nearestNIC(&hardware.Machine{Bridges: m.Bridges, GPUs: m.GPUs, NICs: []hardware.NIC{nic}}))
			return int(reach)<<16 + crowding
		}
		best := slices.MinFunc(left, func(a, b hardware.NIC) int { return cmp.Compare(cost(a), cost(b)) })
		kept, left = append(kept, best), slices.DeleteFunc(left, func(nic hardware.NIC) bool { return nic == best })
	}
	slices.SortFunc(kept, func(a, b hardware.NIC) int { return cmp.Compare(a.Device, b.Device) })
	return kept
}

// spreadNICs makes up NICs, evenly beside the GPUs.
func spreadNICs(m *hardware.Machine, count int) []hardware.NIC {
	const madeUpDomain = 0xffff << 20
	nics := make([]hardware.NIC, count)
	for i := range nics {
		at := m.GPUs[i*len(m.GPUs)/count].Slot
		at.BusID = madeUpDomain + uint64(i)<<12
		nics[i] = hardware.NIC{Slot: at, Device: i, Port: 1, GUID: uint64(i + 1), GDR: true}
	}
	return nics
}
