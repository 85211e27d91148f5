package topo

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on what is kept of the GRAPH and TUNING subsystems.
const (
	maxListedNodes  = 4096
	maxSearches     = 16
	maxTableEntries = 1024
)

// listingFold is a SystemListing while its lines are read.
type listingFold struct {
	parse.SystemListing
	// ancestors are the nodes that the next line may hang from, with the indent of each one's own line.
	ancestors []listedAt
	damaged   bool
}

type listedAt struct{ node, indent int }

// keepsGraphs reports whether to keep a process's view of its machine. In a large job one process speaks for each host.
func (p *processFold) keepsGraphs() bool {
	if p.share == nil {
		return true
	}
	p.share.graphOwner = cmp.Or(p.share.graphOwner, p)
	return p.share.graphOwner == p
}

func (f *folder) addListingLine(p *processFold, r *scan.Record, line *scan.ListingLine) {
	switch listing := p.listings[r.Thread]; {
	case line.First && p.keepsGraphs() && len(p.listings) < maxThreads:
		if p.listings == nil {
			p.listings = map[int32]*listingFold{}
		}
		p.listings[r.Thread] = &listingFold{SystemListing: parse.SystemListing{Line: f.wholeLine(r)}}
	case listing == nil || line.First:
	case !line.Last:
		listing.add(line)
	default:
		delete(p.listings, r.Thread)
		// A smaller communicator lists only its own GPUs.
		if listing.damaged || len(listing.Nodes) == 0 || p.Listing != nil && len(p.Listing.Nodes) >= len(listing.Nodes) {
			return
		}
		if !slices.Equal(listing.Nodes, f.lastListing) {
			f.lastListing = listing.Nodes
		}
		p.Listing = &parse.SystemListing{Nodes: f.lastListing, Line: listing.Line}
	}
}

func (l *listingFold) add(line *scan.ListingLine) {
	for len(l.ancestors) > 0 && l.ancestors[len(l.ancestors)-1].indent >= line.Indent {
		l.ancestors = l.ancestors[:len(l.ancestors)-1]
	}
	node := line.Node
	if node.Parent = -1; len(l.ancestors) > 0 {
		node.Parent = l.ancestors[len(l.ancestors)-1].node
	}
	// A paste that has lost its indentation hangs everything from a CPU, and leaves each switch empty.
	onCPU := node.Parent >= 0 && l.Nodes[node.Parent].Kind == "CPU"
	emptySwitch := len(l.Nodes) > 0 && l.Nodes[len(l.Nodes)-1].Kind == "PCI" && l.Nodes[len(l.Nodes)-1].Link == "PCI" && onCPU && l.Nodes[len(l.Nodes)-1].Parent == node.Parent && node.Kind == "GPU"
	if len(l.Nodes) == maxListedNodes || node.Parent < 0 && node.Kind != "CPU" || emptySwitch || onCPU && (node.Kind == "NET" || node.Kind == "NVS") {
		l.damaged = true
	}
	if !l.damaged {
		l.ancestors, l.Nodes = append(l.ancestors, listedAt{len(l.Nodes), line.Indent}), append(l.Nodes, node)
	}
}

// graphFold is a rank's searches and cost table while their lines are read.
type graphFold struct {
	orders     [][]*scan.OrderLine // for each of Searches
	open       bool                // order lines belong to the last search
	algorithms []parse.Algorithm   // of the table's last heading
}

func (r *rankFold) graphFold() *graphFold {
	if r.graphs == nil {
		r.graphs = &graphFold{}
	}
	return r.graphs
}

// NCCL's search patterns, and the ids of the graphs that it finds with them.
const (
	searchRing, searchNVLS, searchCollNetDirect                        = 4, 5, 6
	graphOfRing, graphOfTree, graphOfChain, graphOfNVLS, graphOfDirect = 0, 1, 2, 3, 4
)

func (f *folder) addSearch(p *processFold, rank *rankFold, r *scan.Record, found *parse.SearchResult) {
	if !p.keepsGraphs() {
		return
	}
	graphs := rank.graphFold()
	if graphs.open = len(rank.Searches) < maxSearches; !graphs.open {
		return
	}
	search := *found
	switch search.Line = f.line(r); {
	case search.Pattern == searchRing:
		search.ID = graphOfRing
	case search.Pattern == searchNVLS:
		search.ID = graphOfNVLS
	case search.Pattern == searchCollNetDirect:
		search.ID = graphOfDirect
	case slices.ContainsFunc(rank.Searches, func(s parse.SearchResult) bool { return s.ID == graphOfTree }):
		search.ID = graphOfChain
	default:
		search.ID = graphOfTree
	}
	rank.Searches, graphs.orders = append(rank.Searches, search), append(graphs.orders, nil)
}

func (r *rankFold) addOrder(line *scan.OrderLine) {
	if r.graphs == nil || !r.graphs.open {
		return
	}
	// Orders are known by their place, so none is kept after one that is lost.
	last := len(r.Searches) - 1
	orders := &r.graphs.orders[last]
	if r.graphs.open = line.Channel == len(*orders) && line.Channel < r.Searches[last].Channels; r.graphs.open {
		kept := *line
		if r.Searches[last].ID == graphOfNVLS {
			kept.GPUs = kept.GPUs[:min(1, len(kept.GPUs))] // only the head counts
		}
		*orders = append(*orders, &kept)
	}
}

// finishSearches turns the ranks or bus ids of the orders into positions among the node's ranks.
func (r *rankFold) finishSearches(listing *parse.SystemListing) {
	if r.graphs == nil {
		return
	}
	var gpus []uint64
	byBus := false
	for _, line := range slices.Concat(r.graphs.orders...) {
		gpus, byBus = append(gpus, line.GPUs...), line.ByBus
	}
	slices.Sort(gpus)
	if gpus = slices.Compact(gpus); byBus && listing != nil {
		ranks := map[uint64]int{}
		for _, node := range listing.Nodes {
			if rank, err := strconv.Atoi(node.Detail); err == nil && node.Kind == "GPU" {
				ranks[node.ID] = rank
			}
		}
		slices.SortStableFunc(gpus, func(a, b uint64) int { return cmp.Compare(ranks[a], ranks[b]) })
	}
	positions := make(map[uint64]int, len(gpus))
	for position, gpu := range gpus {
		positions[gpu] = position
	}
	for i, lines := range r.graphs.orders {
		for _, line := range lines {
			order := parse.ChannelOrder{GPUs: make([]int, len(line.GPUs)), NICIn: line.NICIn, NICOut: line.NICOut}
			for j, gpu := range line.GPUs {
				order.GPUs[j] = positions[gpu]
			}
			r.Searches[i].Orders = append(r.Searches[i].Orders, order)
		}
	}
}

func (r *rankFold) addTableLine(line *scan.TableLine) {
	graphs, comm := r.graphFold(), r.comm()
	if line.Cells == nil {
		graphs.algorithms = line.Algorithms
	}
	protocols := len(parse.Protocols())
	if len(line.Cells) != protocols*len(graphs.algorithms) {
		return
	}
	for i, entry := range line.Cells {
		if entry.Algorithm = graphs.algorithms[i/protocols]; entry.Algorithm != "" && len(comm.Table) < maxTableEntries {
			comm.Table = append(comm.Table, entry)
		}
	}
}
