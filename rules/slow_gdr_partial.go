package rules

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// gdrEnd is one GPU's use of one NIC, in one direction. Like hosts have GPUDirect RDMA on the same ones.
type gdrEnd struct {
	gpu, nic  int
	direction topo.Direction
}

// gdrEnds calls visit for each RDMA connection that a host printed.
func (n *node) gdrEnds(visit func(gdrEnd, *topo.Connection)) {
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			for i := range rank.Connections {
				c := &rank.Connections[i]
				if route := c.Route; route != nil && route.Transport == parse.NET && route.Device >= 0 && !strings.Contains(route.Network, "Socket") {
					visit(gdrEnd{rank.Device, route.Device, c.Direction}, c)
				}
			}
		}
	}
}

// reportPartialGDR names the hosts on which some GPUs and NICs lack GPUDirect RDMA, while the same ones have it on
// a peer that has it everywhere. Pairs that lack it on every host are only far apart.
func (p *pass) reportPartialGDR() {
	mixed := p.where(func(n *node) bool { return n.Direct.Count > 0 && n.Staged.Count > 0 })
	peers := p.where(func(n *node) bool { return n.Direct.Count > 0 && n.Staged.Count == 0 })
	// Over several launches, a host that was repaired between them looks mixed too. Each is examined by itself.
	if len(mixed) == 0 || len(peers) == 0 || len(p.launchSurveys) > 0 {
		return
	}
	direct := map[gdrEnd]bool{}
	for _, peer := range peers {
		peer.gdrEnds(func(end gdrEnd, c *topo.Connection) { direct[end] = true })
	}
	var gpus []int
	var example parse.Line
	culprits := filter(mixed, func(n *node) bool {
		first, lacking := len(gpus) == 0, false
		n.gdrEnds(func(end gdrEnd, c *topo.Connection) {
			if c.Route.GDR || !direct[end] || n.model != peers[0].model {
				return
			}
			if lacking = true; first {
				gpus, example = append(gpus, end.gpu), cmp.Or(example, c.Line())
			}
		})
		return lacking
	})
	if len(culprits) == 0 {
		return
	}
	n, hosts := culprits[0], nodeNames(culprits)
	p.report(Finding{
		Hosts:   hosts,
		Message: fmt.Sprintf("%s %s GPUDirect RDMA on only some connections", p.nodeList(culprits), agree(len(culprits), "has", "have")),
		Detail: fmt.Sprintf("On %s, %d of %d say GDRDMA, while all %d on %s do. The traffic of GPU %s is copied through host memory, and the rings wait for it.",
			p.nodeList(culprits[:1]), n.Direct.Count, n.Direct.Count+n.Staged.Count, peers[0].Direct.Count, p.nodeList(peers[:1]), words.Ranks(gpus)),
		Fix: fmt.Sprintf("Compare nvidia-smi topo -m on %s with %s: each of those GPUs needs PIX or PXB to its NIC. If it has, compare the variables that each rank gets.",
			p.nodeList(culprits[:1]), p.nodeList(peers[:1])),
		Confirm:  "Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH, which says for each GPU and NIC why GPUDirect RDMA is off.",
		Evidence: []parse.Line{example, peers[0].Direct.Line()},
		Repair:   betweenNodes(onHosts(hosts, enableGDR)),
	})
}
