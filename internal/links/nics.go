package links

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	// slowShare is the share of a port's rate, or of a like test's, under which a NIC is slow. Headers take up to 10%.
	slowShare = 0.75
	// oneQueuePairGbps is as much as one queue pair can be relied on to carry.
	oneQueuePairGbps = 400
)

// nicTest is a test with its host, which is empty if unknown.
type nicTest struct {
	*parsed.NICTest
	host string
}

// nicPeers holds what a test is compared with.
type nicPeers struct {
	hints hardware.Hints
	ports map[portKey]parsed.Port
	// fromHost has the best test from host memory of each device in each host,
	// and fastest the best of each kind anywhere.
	fromHost map[kindKey]nicTest
	fastest  map[kindKey]nicTest
}

type portKey struct{ host, device string }

// kindKey is equal for tests that should give the same.
type kindKey struct {
	host, device, verb            string
	gpuMemory, bothWays, loopback bool
	onePair                       bool
}

func (t nicTest) kind(host, device string, gpuMemory bool) kindKey {
	return kindKey{host, device, t.Verb, gpuMemory, t.BothWays, t.Loopback, t.QueuePairs <= 1}
}

func judgeNICs(job *model.Job) []Verdict {
	s := nicPeers{hints: job.Hints, fromHost: map[kindKey]nicTest{}, fastest: map[kindKey]nicTest{}}
	keepBest := func(best map[kindKey]nicTest, key kindKey, t nicTest) {
		if other, ok := best[key]; t.CanFillLink() && (!ok || t.Gbps > other.Gbps) {
			best[key] = t
		}
	}
	var tests []nicTest
	for _, input := range job.Inputs {
		for i := range input.Documents.NICTests {
			t := nicTest{NICTest: &input.Documents.NICTests[i]}
			t.host = hostOf(t.Host, input)
			tests = append(tests, t)
			keepBest(s.fastest, t.kind("", t.Device, t.GPUMemory), t)
			keepBest(s.fastest, t.kind("", "", t.GPUMemory), t)
			if !t.GPUMemory {
				keepBest(s.fromHost, t.kind(t.host, t.Device, false), t)
			}
		}
	}
	if len(tests) == 0 {
		return nil
	}
	s.ports = ratedPorts(job)
	verdicts := make([]Verdict, len(tests))
	for i, t := range tests {
		verdicts[i] = s.judge(t)
	}
	return verdicts
}

// ratedPorts returns the ports whose rate a listing, a topology dump or a log states.
func ratedPorts(job *model.Job) map[portKey]parsed.Port {
	ports := map[portKey]parsed.Port{}
	add := func(host string, port parsed.Port) {
		// A test that names no host is held only to a rate that the device has on every host.
		for _, key := range []portKey{{host, port.Device}, {"", port.Device}} {
			if other, ok := ports[key]; !ok || port.Gbps < other.Gbps {
				ports[key] = port
			}
		}
	}
	for _, input := range job.Inputs {
		for _, port := range input.Documents.Ports {
			if port.Gbps > 0 && port.MayBeActive() {
				add(input.HostName(), port)
			}
		}
	}
	for _, topology := range job.Topologies {
		if topology.Dump == nil {
			continue
		}
		machine, err := job.MachineOf(topology)
		if err != nil {
			continue
		}
		host := ""
		if topology.Host != nil {
			host = topology.Host.Name
		}
		for _, nic := range machine.NICs {
			if nic.Gbps > 0 && nic.Name != "" {
				add(host, parsed.Port{Device: nic.Name, Gbps: nic.Gbps, Line: topology.Line})
			}
		}
	}
	for _, host := range job.Hosts {
		for _, process := range host.Processes[:min(1, len(host.Processes))] {
			for _, device := range process.NetDevices {
				if device.Gbps > 0 {
					add(host.Name, parsed.Port{Device: device.Name, Gbps: device.Gbps, Line: device.Line})
				}
			}
		}
	}
	return ports
}

// portOf returns the port of a test. Its rate is 0 where nothing states one.
func (s *nicPeers) portOf(t nicTest) parsed.Port {
	// A listing that was cut down with grep names no device, and its slowest port is then the bar.
	port := cmp.Or(s.ports[portKey{t.host, t.Device}], s.ports[portKey{"", t.Device}], s.ports[portKey{}])
	if system, ok := hardware.SystemNamed(s.hints.Machine.Value); ok {
		port.Gbps = cmp.Or(port.Gbps, s.hints.NICGbps.Value, system.NICGbps)
	}
	port.Gbps = cmp.Or(port.Gbps, s.hints.NICGbps.Value)
	return port
}

func gbps(rate float64) string { return words.Figure(rate) + " Gb/s" }

func (s *nicPeers) judge(t nicTest) Verdict {
	v := Verdict{
		Part: NIC, Standing: CannotTell, Host: t.host, Program: t.Program(), Subject: cmp.Or(words.Printable(t.Device), "the NIC"),
		GBps: t.Gbps / 8, Evidence: []parse.Line{t.Line}, NIC: t.NICTest,
	}
	if t.GPUMemory {
		v.Subject += " from GPU memory"
	}
	port, lineRate := s.portOf(t), t.LineRate()
	fromHost, hasTwin := s.fromHost[t.kind(t.host, t.Device, false)]
	peer, hasPeer := s.fasterPeer(t)
	switch reachesPort := port.Gbps > 0 && t.Gbps >= slowShare*port.Gbps; {
	case t.GPUMemory && hasTwin && t.CanFillLink() && t.Gbps < slowShare*fromHost.Gbps:
		v.Part, v.Standing, v.Expected, v.Evidence = NICToGPU, Slow, fromHost.Gbps/8, append(v.Evidence, fromHost.Line)
		v.Reason = fmt.Sprintf("From host memory it gives %s, so the way between the GPU and the NIC is what is slow.",
			gbps(fromHost.Gbps))
	case t.Loopback && !hasPeer:
		v.Reason = "Both ends are the same port, so this shows its PCIe link, and neither a cable nor a switch."
	case reachesPort && !t.Loopback:
		v.Standing, v.Expected = Sound, port.Gbps/8
		v.Reason = fmt.Sprintf("That is %.0f%% of the port's %g Gb/s.", 100*t.Gbps/port.Gbps, port.Gbps)
	case !t.CanFillLink():
		v.Reason = fmt.Sprintf("Messages of %s may be too small to fill a link. Run ib_write_bw -s 1048576 -q 4.",
			words.Size(t.Bytes))
	case port.Gbps > 0 && !t.Loopback:
		s.judgeUnderPort(&v, t, port)
	case hasPeer:
		v.Standing, v.Expected, v.Evidence = Slow, peer.Gbps/8, append(v.Evidence, peer.Line)
		v.Reason = fmt.Sprintf("The same test gives %s on %s.", gbps(peer.Gbps), peer.describeBeside(t))
	case lineRate > 0:
		// A port that has come up at half its rate gives the same.
		v.FillsLink = true
		v.Reason = fmt.Sprintf("That fills a link of %g Gb/s, and nothing says whether the port should be a faster one. "+
			"Add the output of ibstat, or --assume nic-gbps=.", lineRate)
	default:
		v.Reason = "That is no link's full rate. Add the output of ibstat, or --assume nic-gbps=, to have it judged."
	}
	return v
}

func (s *nicPeers) judgeUnderPort(v *Verdict, t nicTest, port parsed.Port) {
	v.Expected, v.Evidence = port.Gbps/8, append(v.Evidence, port.Line)
	v.Reason = fmt.Sprintf("That is %.0f%% of the port's %g Gb/s", 100*t.Gbps/port.Gbps, port.Gbps)
	switch {
	case t.QueuePairs <= 1 && t.Gbps >= slowShare*oneQueuePairGbps:
		v.Reason += ", which may be all that one queue pair carries. Run it with -q 4."
	case t.Verb == "read":
		v.Reason += ", but reads are often slower than the writes that NCCL makes. Run ib_write_bw."
	default:
		v.Standing, v.Reason = Slow, v.Reason+"."
	}
}

// fasterPeer returns a like test that gave far more. A port of another name may be of another network, so that it
// counts only against a rate that is no link's own.
func (s *nicPeers) fasterPeer(t nicTest) (nicTest, bool) {
	devices := []string{t.Device}
	if t.LineRate() == 0 && !t.Loopback {
		devices = append(devices, "")
	}
	i := slices.IndexFunc(devices, func(device string) bool {
		peer, ok := s.fastest[t.kind("", device, t.GPUMemory)]
		return ok && t.CanFillLink() && t.Gbps < slowShare*peer.Gbps
	})
	if i < 0 {
		return nicTest{}, false
	}
	return s.fastest[t.kind("", devices[i], t.GPUMemory)], true
}

func (t nicTest) describeBeside(other nicTest) string {
	device := cmp.Or(words.Printable(t.Device), "a NIC")
	switch {
	case t.host != other.host && t.host != "":
		return device + " of " + t.host
	case t.Device == other.Device:
		return device + " in another run"
	}
	return device
}
