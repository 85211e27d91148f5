package rules

import (
	"cmp"
	"fmt"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// lapse is a launch in which a host goes without the GPUDirect RDMA that the same GPU has in another.
// The nodes span launches, so they hide it.
type lapse struct {
	launch       *topo.Launch
	host         *topo.Host
	without, has parse.Line
}

// gpuOfHost tells GPUs apart by bus id, and by number where the log has none.
type gpuOfHost struct {
	host   *topo.Host
	busID  uint64
	device int
}

func gpuOf(rank *topo.Rank) gpuOfHost {
	if rank.BusID != 0 {
		return gpuOfHost{host: rank.Process.Host, busID: rank.BusID}
	}
	return gpuOfHost{host: rank.Process.Host, device: rank.Device}
}

// findLapses compares GPU with GPU, since another may just be farther from the NICs.
func (s *survey) findLapses() []lapse {
	if len(s.attempts) < 2 || !s.some(func(n *node) bool { return n.direct.count > 0 && n.staged.count > 0 }) {
		return nil
	}
	direct := map[gpuOfHost]parse.Line{}
	for _, a := range s.attempts {
		for rank, c := range a.connections {
			if c.Route.GDR {
				direct[gpuOf(rank)] = cmp.Or(direct[gpuOf(rank)], c.Line)
			}
		}
	}
	var lapses []lapse
	for _, a := range s.attempts {
		tagged := map[*topo.Host]bool{}
		for rank, c := range a.connections {
			tagged[rank.Process.Host] = tagged[rank.Process.Host] || c.Route.GDR
		}
		for rank, c := range a.connections {
			if host, has := rank.Process.Host, direct[gpuOf(rank)]; c.Route.Transport == parse.NET && !tagged[host] && has.Seen() {
				lapses = append(lapses, lapse{rank.Process.Launch, host, c.Line, has})
				break
			}
		}
	}
	return lapses
}

// within returns the survey with only what one launch shows of its hosts.
func (s *survey) within(launch *topo.Launch) *survey {
	part := *s
	part.nodes, part.byHost = nil, map[*topo.Host]*node{}
	for _, process := range launch.Processes {
		n := part.byHost[process.Host]
		if n == nil {
			whole, host := s.byHost[process.Host], *process.Host
			host.Processes, host.Version = nil, process.Version
			n = &node{host: &host, model: whole.model, layout: whole.layout, ncclsView: whole.ncclsView, ports: whole.ports}
			part.nodes, part.byHost[process.Host] = append(part.nodes, n), n
		}
		n.host.Processes = append(n.host.Processes, process)
		part.readProcess(n, process)
	}
	for _, comm := range launch.Communicators {
		part.readCommunicator(comm)
	}
	return &part
}

// inAnyLaunch runs a rule on GPUDirect RDMA for the whole job and, if that finds nothing, for each launch with a lapse until one does.
// So the logs from before and after a repair may lie in one folder.
func inAnyLaunch(run func(*pass)) func(*pass) {
	return func(p *pass) {
		run(p)
		for _, l := range p.lapses {
			if len(p.findings) > 0 {
				return
			}
			part := *p
			part.survey = p.within(l.launch)
			run(&part)
			for _, f := range part.findings {
				other := "Another"
				if precedes(l.without, l.has) {
					other = "A later"
				}
				f.Detail = sentences(f.Detail, fmt.Sprintf("That is the launch at %s. %s launch, at %s, has it%s, so this may be mended already.", l.without, other, l.has, atHosts([]string{l.host.Name})))
				f.Evidence = append(f.Evidence[:min(len(f.Evidence), maxEvidence-1)], l.has)
				p.findings = append(p.findings, f)
			}
		}
	}
}
