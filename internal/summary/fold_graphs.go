package summary

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on what is kept of the GRAPH and TUNING subsystems.
const (
	maxListedNodes  = 4096
	maxSearches     = 16
	maxTableEntries = 1024
)

// openListing is a SystemListing while its lines are read.
type openListing struct {
	parsed.SystemListing
	// ancestors are the nodes that the next line may hang from, with the indent of each one's own line.
	ancestors []listedAt
	damaged   bool
}

type listedAt struct{ node, indent int }

func (s *summarizer) addListingLine(p *openProcess, r *scan.Record, line *scan.ListingLine) {
	switch listing := p.listings[r.Thread]; {
	case line.First && len(p.listings) < maxThreads:
		if p.listings == nil {
			p.listings = map[int32]*openListing{}
		}
		p.listings[r.Thread] = &openListing{SystemListing: parsed.SystemListing{Line: r.Line(s.path)}}
	case listing == nil || line.First:
	case !line.Last:
		listing.add(line)
	default:
		delete(p.listings, r.Thread)
		// A smaller communicator lists only its own GPUs.
		if listing.damaged || len(listing.Nodes) == 0 ||
			p.Listing != nil && len(p.Listing.Nodes) >= len(listing.Nodes) {
			return
		}
		if !slices.Equal(listing.Nodes, s.lastListing) {
			s.lastListing = listing.Nodes
		}
		p.Listing = &parsed.SystemListing{Nodes: s.lastListing, Line: listing.Line}
	}
}

func (l *openListing) add(line *scan.ListingLine) {
	for len(l.ancestors) > 0 && l.ancestors[len(l.ancestors)-1].indent >= line.Indent {
		l.ancestors = l.ancestors[:len(l.ancestors)-1]
	}
	node := line.Node
	if node.Parent = -1; len(l.ancestors) > 0 {
		node.Parent = l.ancestors[len(l.ancestors)-1].node
	}
	// A paste that has lost its indentation hangs everything from a CPU, and leaves each switch empty.
	onCPU := node.Parent >= 0 && l.Nodes[node.Parent].Kind == "CPU"
	emptySwitch := len(l.Nodes) > 0 && l.Nodes[len(l.Nodes)-1].Kind == "PCI" && l.Nodes[len(l.Nodes)-1].Link == "PCI" &&
		onCPU && l.Nodes[len(l.Nodes)-1].Parent == node.Parent && node.Kind == "GPU"
	if len(l.Nodes) == maxListedNodes || node.Parent < 0 && node.Kind != "CPU" || emptySwitch ||
		onCPU && (node.Kind == "NET" || node.Kind == "NVS") {
		l.damaged = true
	}
	if !l.damaged {
		l.ancestors, l.Nodes = append(l.ancestors, listedAt{len(l.Nodes), line.Indent}), append(l.Nodes, node)
	}
}

// openGraphs is a rank's searches and cost table while their lines are read.
type openGraphs struct {
	orders     [][]*scan.OrderLine // for each of Searches
	open       bool                // order lines belong to the last search
	algorithms []parse.Algorithm   // of the table's last heading
}

func (r *openRank) openGraphs() *openGraphs {
	if r.graphs == nil {
		r.graphs = &openGraphs{}
	}
	return r.graphs
}

// NCCL's search patterns, and the ids of the graphs that it finds with them.
const (
	searchRing, searchNVLS, searchCollNetDirect                        = 4, 5, 6
	graphOfRing, graphOfTree, graphOfChain, graphOfNVLS, graphOfDirect = 0, 1, 2, 3, 4
)

func (r *openRank) addSearch(search parse.SearchResult, line parse.Line) {
	graphs := r.openGraphs()
	if graphs.open = len(r.Searches) < maxSearches; !graphs.open {
		return
	}
	switch search.Line = line; {
	case search.Pattern == searchRing:
		search.ID = graphOfRing
	case search.Pattern == searchNVLS:
		search.ID = graphOfNVLS
	case search.Pattern == searchCollNetDirect:
		search.ID = graphOfDirect
	case slices.ContainsFunc(r.Searches, func(s parse.SearchResult) bool { return s.ID == graphOfTree }):
		search.ID = graphOfChain
	default:
		search.ID = graphOfTree
	}
	r.Searches, graphs.orders = append(r.Searches, search), append(graphs.orders, nil)
}

func (r *openRank) addOrder(line *scan.OrderLine) {
	if r.graphs == nil || !r.graphs.open {
		return
	}
	// Orders are known by their place, so none is kept after one that is lost.
	last := len(r.Searches) - 1
	orders := &r.graphs.orders[last]
	if r.graphs.open = line.Channel == len(*orders) && line.Channel < r.Searches[last].Channels; r.graphs.open {
		if r.Searches[last].ID == graphOfNVLS {
			line = new(*line)
			line.GPUs = line.GPUs[:min(1, len(line.GPUs))] // only the head counts
		}
		*orders = append(*orders, line) // the scanner shares these between records, and never changes one
	}
}

// finishSearches turns the ranks or bus ids of the orders into positions among the node's ranks.
func (r *openRank) finishSearches(listing *parsed.SystemListing) {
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

func (r *openRank) addTableLine(line *scan.TableLine) {
	graphs, root := r.openGraphs(), r.root()
	if line.Cells == nil {
		graphs.algorithms = line.Algorithms
	}
	protocols := len(parsed.Protocols())
	if len(line.Cells) != protocols*len(graphs.algorithms) {
		return
	}
	for i, entry := range line.Cells {
		if entry.Algorithm = graphs.algorithms[i/protocols]; entry.Algorithm != "" && len(root.Table) < maxTableEntries {
			root.Table = append(root.Table, entry)
		}
	}
}
