package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// gpuNIC is one GPU's use of one NIC. Like hosts have GPUDirect RDMA on the same ones.
type gpuNIC struct{ gpu, nic int }

// gdrUse counts the connections of a gpuNIC with and without GPUDirect RDMA.
type gdrUse struct{ direct, staged model.Tally }

// lacksGDR asks for two connections and none with the tag, since a single line may have lost its end.
func (u gdrUse) lacksGDR() bool { return u.direct.Count == 0 && u.staged.Count > 1 }

func isRDMARoute(route *parsed.Route) bool {
	return route != nil && route.Transport == parse.NET && route.Device >= 0 && !route.OverTCP()
}

func gdrUsesOf(n *model.Node) map[gpuNIC]gdrUse {
	uses := map[gpuNIC]gdrUse{}
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			for i := range rank.Connections {
				c := &rank.Connections[i]
				if !isRDMARoute(c.Route) {
					continue
				}
				pair := gpuNIC{rank.Device, c.Route.Device}
				use := uses[pair]
				if c.Route.GDR {
					use.direct.Add(c)
				} else {
					use.staged.Add(c)
				}
				uses[pair] = use
			}
		}
	}
	return uses
}

// gpusLackingGDR returns the GPUs that lack GPUDirect RDMA with a NIC, where a peer has it, and a line of the first.
func gpusLackingGDR(n *model.Node, onPeers map[gpuNIC]bool) (gpus []int, example parse.Line) {
	uses := gdrUsesOf(n)
	inOrder := func(a, b gpuNIC) int { return cmp.Or(cmp.Compare(a.gpu, b.gpu), cmp.Compare(a.nic, b.nic)) }
	for _, pair := range slices.SortedFunc(maps.Keys(uses), inOrder) {
		if onPeers[pair] && uses[pair].lacksGDR() {
			gpus, example = append(gpus, pair.gpu), cmp.Or(example, uses[pair].staged.Line())
		}
	}
	return gpus, example
}

// reportPartialGDR names the hosts on which some GPUs and NICs lack GPUDirect RDMA, while the same ones have it on
// a peer that has it everywhere. Pairs that lack it on every host are only far apart.
func (p *pass) reportPartialGDR() {
	mixed := p.where(func(n *model.Node) bool { return n.Direct.Count > 0 && n.Staged.Count > 0 })
	peers := p.where(func(n *model.Node) bool { return n.Direct.Count > 0 && n.Staged.Count == 0 })
	// Over several launches, a host that was repaired between them looks mixed too. Each is examined by itself.
	if len(mixed) == 0 || len(peers) == 0 || len(p.launchScopes) > 0 {
		return
	}
	peer, onPeers := peers[0], map[gpuNIC]bool{}
	for _, n := range peers {
		for pair := range gdrUsesOf(n) {
			onPeers[pair] = true
		}
	}
	culprits := filter(mixed, func(n *model.Node) bool {
		gpus, _ := gpusLackingGDR(n, onPeers)
		return len(gpus) > 0 && n.Model.Name == peer.Model.Name
	})
	if len(culprits) == 0 {
		return
	}
	n, name, peerName := culprits[0], p.nodeList(culprits[:1]), p.nodeList(peers[:1])
	gpus, example := gpusLackingGDR(n, onPeers)
	p.report(Finding{
		Hosts: nodeNames(culprits),
		Message: fmt.Sprintf("%s %s GPUDirect RDMA on only some connections",
			p.nodeList(culprits), agree(len(culprits), "has", "have")),
		Detail: fmt.Sprintf("On %s, %d of %d say GDRDMA, while all %d on %s do. "+
			"The traffic of GPU %s is copied through host memory, and the rings wait for it.",
			name, n.Direct.Count, n.Direct.Count+n.Staged.Count, peer.Direct.Count, peerName, words.Ranks(gpus)),
		Fix: fmt.Sprintf("Compare nvidia-smi topo -m on %s with %s: each of those GPUs needs PIX or PXB to its NIC. "+
			"If it has, compare the variables that each rank gets.", name, peerName),
		Confirm: "Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH, " +
			"which says for each GPU and NIC why GPUDirect RDMA is off.",
		Evidence: []parse.Line{example, peer.Direct.Line()},
		Repair:   betweenNodes(onHosts(nodeNames(culprits), enableGDR)),
	})
}
