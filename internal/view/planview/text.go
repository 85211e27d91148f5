package planview

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// WriteText shows plans of one machine for different numbers of nodes.
// With detail, it adds each channel's way and the cost table.
func WriteText(w io.Writer, plans []*predict.Plan, collectives []parse.Collective, detail bool) error {
	v := view{Printer: text.NewPrinter(w), detail: detail}
	v.heading(plans)
	v.paths(largest(plans).Groups[0].Paths)
	for _, plan := range plans {
		v.run(plan, collectives)
	}
	v.Printf("\n%s\n",
		v.Faint("Bandwidths and times are NCCL's own model. For what to expect of a measurement, use predict."))
	return v.Err()
}

type view struct {
	*text.Printer
	detail bool
}

// table prints rows of cells with tabs between them, the first as a header.
func (v view) table(indent int, rows []string) {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush() // a Builder does not fail
	for i, line := range strings.Split(strings.TrimSuffix(aligned.String(), "\n"), "\n") {
		if line = strings.TrimRight(line, " "); i == 0 {
			v.Printf("%*s%s\n", indent, "", v.Faint(line))
		} else {
			v.Printf("%*s%s\n", indent, "", line)
		}
	}
}

func plain(value float64) string { return strconv.FormatFloat(sixDigits(value), 'f', -1, 64) }

func (v view) heading(plans []*predict.Plan) {
	cluster := largest(plans).Cluster
	m, library := cluster.Groups[0].Machine, "NCCL"
	gpu := m.GPUs[0]
	if cluster.RCCL || gpu.GFX != "" {
		library = "RCCL"
	}
	if cluster.Version != 0 {
		library += " " + strings.TrimSuffix(cluster.Version.String(), ".0")
	}
	model := cmp.Or(gpu.Model, gpu.GFX, fmt.Sprintf("GPU (compute capability %.1f)", float64(gpu.SM)/10))
	v.Printf("%s\n", v.Bold(fmt.Sprintf("%d × %s and %s per node, %s", len(m.GPUs), model, words.Count(len(m.NICs), "NIC"), library)))
	var caveats []string
	for _, plan := range plans {
		for _, caveat := range plan.Caveats {
			if !slices.Contains(caveats, caveat) {
				caveats = append(caveats, caveat)
			}
		}
	}
	for _, note := range slices.Concat(assumptionsOf(plans), caveats) {
		v.Wrap(2, note)
	}
}

var pathMeanings = map[parse.PathType]string{
	parse.PathNVL: "NVLink or xGMI", parse.PathNVB: "NVLink, through another GPU", parse.PathC2C: "C2C, through the CPU",
	parse.PathPIX: "one PCIe switch", parse.PathPXB: "several PCIe switches", parse.PathP2C: "C2C to the CPU, then PCIe",
	parse.PathPXN: "NVLink to the GPU beside the NIC", parse.PathPHB: "through the CPU", parse.PathSYS: "between NUMA nodes",
	parse.PathNET: "through the NICs", parse.PathDIS: "no route, or ruled out by NCCL_IB_HCA",
}

// legend gathers, for each kind of cell in the path tables, what it means and the bandwidths seen.
type legend struct {
	cells      []string
	meanings   map[string]string
	bandwidths map[string][]float64
}

func (l *legend) note(path routing.Path, mark, meaning string) string {
	cell := path.Type.String() + mark
	if l.meanings[cell] == "" {
		l.cells, l.meanings[cell] = append(l.cells, cell), pathMeanings[path.Type]+meaning
	}
	l.bandwidths[cell] = append(l.bandwidths[cell], path.Bandwidth)
	return cell
}

func (l *legend) toGPU(path routing.Path) string {
	switch {
	case path.Type == parse.PathLOC:
		return "X"
	case path.OverNetwork:
		path.Type = parse.PathNET
		return l.note(path, "", "; the figure is for the way that NCCL passes over")
	case !path.P2P:
		return l.note(path, "*", ", staged in host memory (no P2P or GDR)")
	default:
		return l.note(path, "", "")
	}
}

func (l *legend) toNIC(out, in routing.Path) string {
	switch {
	case out.GDR, out.Type == parse.PathDIS:
		return l.note(out, "", "")
	case in.GDR:
		return l.note(out, "'", ", with GDR for receiving only")
	default:
		return l.note(out, "*", ", staged in host memory (no P2P or GDR)")
	}
}

func (v view) paths(paths *routing.Paths) {
	const columns = 12
	m, key := paths.Machine, &legend{meanings: map[string]string{}, bandwidths: map[string][]float64{}}
	// Each column is a header and a cell for each GPU.
	var all [][]string
	for peer := range m.GPUs {
		column := []string{gpuName(m, peer)}
		for g := range m.GPUs {
			column = append(column, key.toGPU(paths.GPUToGPU[g][peer]))
		}
		all = append(all, column)
	}
	for n := range m.NICs {
		column := []string{nicName(m, n)}
		for g := range m.GPUs {
			column = append(column, key.toNIC(paths.GPUToNIC[g][n], paths.NICToGPU[n][g]))
		}
		all = append(all, column)
	}
	v.Printf("\n%s\n", v.Bold("Paths"))
	tables := [][][]string{all}
	if gpus := len(m.GPUs); len(all) > columns {
		tables = slices.Concat(slices.Collect(slices.Chunk(all[:gpus], columns)),
			slices.Collect(slices.Chunk(all[gpus:], columns)))
	}
	for _, chunk := range tables {
		rows := append([]string{"from"}, make([]string, len(m.GPUs))...)
		for g := range m.GPUs {
			rows[g+1] = gpuName(m, g)
		}
		for _, column := range chunk {
			for i, cell := range column {
				rows[i] += "\t" + cell
			}
		}
		v.table(2, rows)
		v.Printf("\n")
	}
	rows := []string{"path\tGB/s\tway"}
	for _, cell := range key.cells {
		bandwidth := plain(slices.Min(key.bandwidths[cell]))
		if most := plain(slices.Max(key.bandwidths[cell])); most != bandwidth {
			bandwidth += " to " + most
		}
		rows = append(rows, cell+"\t"+bandwidth+"\t"+key.meanings[cell])
	}
	if len(key.cells) > 0 {
		v.table(2, rows)
	}
	v.nicNames(m)
}

func (v view) nicNames(m *hardware.Machine) {
	var names []string
	for n, nic := range m.NICs {
		if nic.Name != "" {
			names = append(names, nicName(m, n)+"="+nic.Name)
		}
	}
	v.Wrap(2, strings.Join(names, " "))
}

func (v view) run(plan *predict.Plan, collectives []parse.Collective) {
	title := words.Count(plan.Nodes(), "node") + ", " + words.Count(plan.Ranks(), "GPU")
	if plan.NCCLNodes() != plan.Nodes() {
		title += " (" + words.Count(plan.NCCLNodes(), "node") + " to NCCL)"
	}
	v.Printf("\n%s\n", v.Bold(title))
	if plan.Ranks() == 1 {
		v.Printf("  With one GPU there is nothing to choose: NCCL copies.\n")
		return
	}
	v.graphs(plan)
	counts := fmt.Sprintf("%s for collectives", words.Count(plan.Counts.Coll, "channel"))
	if plan.Counts.NVLS > 0 {
		counts += fmt.Sprintf(", %d for NVLS", plan.Counts.NVLS)
	}
	v.Printf("  %s, %d for send/recv (%d to a peer)\n", counts, plan.Counts.P2P, plan.Counts.P2PPerPeer)
	if plan.LL128.Forced {
		v.Wrap(2, "NCCL_PROTO forces LL128, which can corrupt data here: "+plan.LL128.Refused+".")
	}
	v.choices(plan, collectives)
	v.exclusions(plan, collectives)
}

func (v view) graphs(plan *predict.Plan) {
	var shown []string
	for g, group := range plan.Groups {
		rows := []string{"graph\tchannels\tbetween GPUs"}
		if plan.NCCLNodes() > 1 {
			rows[0] += "\tto the NICs"
		}
		for _, graph := range graphsOf(group) {
			if graph.SearchResult != nil {
				rows = append(rows, graphRow(graph, plan.NCCLNodes() > 1))
			}
		}
		key := strings.Join(rows, "\n")
		if slices.Contains(shown, key) {
			continue
		}
		if shown = append(shown, key); len(shown) > 1 {
			v.Printf("  %s differs, and the job goes by the worst of each figure:\n",
				words.Hosts(plan.Cluster.Groups[g].Hosts))
		}
		v.table(2, rows)
		if v.detail {
			v.orders(group)
		}
	}
}

func graphRow(graph namedGraph, networked bool) string {
	row := fmt.Sprintf("%s\t%d\t%s GB/s %s\t", graph.name, graph.Channels, plain(graph.IntraBandwidth), graph.IntraType)
	if networked {
		if row += fmt.Sprintf("%s GB/s %s", plain(graph.InterBandwidth), graph.InterType); graph.CrossNIC != 0 {
			row += ", in and out by different NICs"
		}
	}
	if graph.Line.Seen() {
		row += "\t(logged)"
	}
	return row
}

// orders lists the way of each channel through the node, by local rank.
func (v view) orders(group predict.GroupPlan) {
	nics := group.Paths.Machine.NICs
	for _, graph := range graphsOf(group) {
		if graph.SearchResult == nil {
			continue
		}
		for c, order := range graph.Orders {
			way := strings.Trim(fmt.Sprint(order.GPUs), "[]")
			if min(order.NICIn, order.NICOut) >= 0 && max(order.NICIn, order.NICOut) < len(nics) {
				way = fmt.Sprintf("net%d %s net%d", nics[order.NICIn].Device, way, nics[order.NICOut].Device)
			}
			v.Printf("    %s %2d: %s\n", graph.name, c, way)
		}
	}
}

// choices shows the sizes at which the choice changes. Collectives that come out alike share a table.
func (v view) choices(plan *predict.Plan, collectives []parse.Collective) {
	tables := grouping{}
	for _, collective := range collectives {
		choices, err := choicesOf(plan, collective)
		if err != nil {
			v.Printf("\n  %s\n", v.Bold(string(collective)))
			v.Wrap(4, "NCCL fails: "+err.Error()+".")
			continue
		}
		rows := choiceRows(choices, collective.BusFactor(plan.Ranks()))
		if v.detail {
			rows += "\f" + costRows(plan.Table(collective))
		}
		tables.add(rows, string(collective))
	}
	for _, group := range tables {
		v.Printf("\n  %s\n", v.Bold(strings.Join(group.members, ", ")))
		for rows := range strings.SplitSeq(group.key, "\f") {
			v.table(4, strings.Split(rows, "\n"))
		}
	}
}

func choiceRows(choices []Choice, busFactor float64) string {
	rows := "sizes\tchoice\tchannels\tat the largest"
	for len(choices) > 0 {
		first, run := choices[0], 1
		for run < len(choices) && choices[run].Algorithm == first.Algorithm && choices[run].Protocol == first.Protocol {
			run++
		}
		last := choices[run-1]
		estimate := "no estimate"
		if last.Micros != nil {
			estimate = fmt.Sprintf("%s, busbw %s GB/s", words.Duration(*last.Micros),
				words.Figure(float64(last.Bytes) / *last.Micros / 1000 * busFactor))
		}
		rows += fmt.Sprintf("\n%s\t%s\t%s\t%s", fromTo(words.Size(first.Bytes), words.Size(last.Bytes)),
			pairName(first.Algorithm, first.Protocol),
			fromTo(strconv.Itoa(cmp.Or(first.Used, first.Channels)), strconv.Itoa(cmp.Or(last.Used, last.Channels))),
			estimate)
		if slices.ContainsFunc(choices[:run], func(c Choice) bool { return c.Logged }) {
			rows += "\t(logged)"
		}
		choices = choices[run:]
	}
	return rows
}

func fromTo(first, last string) string {
	if first == last {
		return first
	}
	return first + " to " + last
}

func costRows(costs []predict.Cost) string {
	rows := "cost table\tlatency\talgbw"
	for _, cost := range costs {
		if cost.Out == "" {
			rows += fmt.Sprintf("\n%s\t%s\t%s GB/s", pairName(cost.Algorithm, cost.Protocol),
				words.Duration(cost.Micros), words.Figure(cost.Bandwidth))
		}
	}
	return rows
}

// grouping gathers members under their keys, in the order first seen.
type grouping []struct {
	key     string
	members []string
}

func (g *grouping) add(key, member string) {
	for i, group := range *g {
		if group.key == key {
			if !slices.Contains(group.members, member) {
				(*g)[i].members = append((*g)[i].members, member)
			}
			return
		}
	}
	*g = append(*g, grouping{{key, []string{member}}}...)
}

// exclusions gives each reason once, with all that it rules out.
func (v view) exclusions(plan *predict.Plan, collectives []parse.Collective) {
	scopes, served := grouping{}, map[string]int{}
	for _, collective := range collectives {
		for costs := range slices.Chunk(plan.Table(collective), len(parsed.Protocols())) {
			algorithm := costs[0].Algorithm
			// With several collectives, that an algorithm is not for all of them is no news.
			if len(collectives) > 1 && !plan.Serves(algorithm, collective) {
				continue
			}
			for name, reason := range exclusionsOf(costs) {
				scopes.add(name+"\t"+reason, string(collective))
			}
			served[string(algorithm)]++
		}
	}
	reasons := grouping{}
	for _, scope := range scopes {
		name, reason, _ := strings.Cut(scope.key, "\t")
		if algorithm, _, _ := strings.Cut(name, "/"); len(scope.members) < served[algorithm] {
			name += " for " + words.List(scope.members)
		}
		reasons.add(reason, name)
	}
	if len(reasons) > 0 {
		v.Printf("\n  %s\n", v.Bold("Out"))
	}
	for _, reason := range reasons {
		v.Wrap(4, strings.Join(reason.members, ", ")+": "+reason.key)
	}
}

// exclusionsOf yields an algorithm if one reason rules out all its protocols, and else each of its pairs that is out.
func exclusionsOf(costs []predict.Cost) iter.Seq2[string, string] {
	return func(yield func(name, reason string) bool) {
		algorithm, last := costs[0].Algorithm, costs[len(costs)-1]
		simpleOnly := algorithm != parse.Ring && algorithm != parse.Tree
		if simpleOnly || !slices.ContainsFunc(costs, func(c predict.Cost) bool { return c.Out != last.Out }) {
			if last.Out != "" {
				yield(string(algorithm), last.Out)
			}
			return
		}
		for _, cost := range costs {
			if cost.Out != "" && !yield(pairName(algorithm, cost.Protocol), cost.Out) {
				return
			}
		}
	}
}
