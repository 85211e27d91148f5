package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Benchmark compares the tables of one collective at one scale. Repeats on the same hosts are pooled.
type Benchmark struct {
	Name string `json:"name"`
	// TablesA and TablesB count the tables in each run. Where one is 0, nothing was compared.
	TablesA int `json:"tables_a"`
	TablesB int `json:"tables_b"`
	// SameScale is false where the runs differ in ranks or nodes.
	SameScale bool `json:"same_scale"`
	// StopsShort is true where B's sweep ends at half of A's largest size, or less.
	StopsShort bool `json:"stops_short"`
	// HostSets counts the different sets of hosts on which B ran it. Where there are several, Changed lists those that
	// moved as the one did that moved most, and Shifts and Sizes are of that one.
	HostSets int        `json:"host_sets"`
	Changed  [][]string `json:"changed_hosts"`
	Shifts   []Shift    `json:"shifts"`
	Sizes    []Size     `json:"sizes"`
}

func (b Benchmark) differs() bool { return len(b.Sizes) == 0 || len(b.Shifts) > 0 }

// MainShift returns the shift that matters most of those that pass a test, with its weight. That is 0 if there is none.
func (b Benchmark) MainShift(counts func(Shift) bool) (main Shift, weight float64) {
	for _, shift := range b.Shifts {
		if own := shift.weight(b.Sizes[len(b.Sizes)-1].To); own > weight && counts(shift) {
			main, weight = shift, own
		}
	}
	return main, weight
}

func anyShift(Shift) bool { return true }

// IsLoss reports whether B is the slower.
func (s Shift) IsLoss() bool { return s.Direction == Slower }

// Describe says a shift of this benchmark in full: what, by how much, and on which hosts.
func (b Benchmark) Describe(shift Shift) string { return b.Name + " is " + shift.String() + b.where() }

// Summary is the outcome in one line.
func (b Benchmark) Summary() string {
	switch {
	case b.TablesB == 0:
		return b.Name + " is missing from B"
	case b.TablesA == 0:
		return b.Name + " is new in B"
	case len(b.Sizes) == 0:
		return b.Name + " has no size that both runs measured"
	case len(b.Shifts) == 0:
		return b.Name + " is within noise"
	}
	var shifts []string
	for _, shift := range b.Shifts {
		shifts = append(shifts, shift.String())
	}
	return b.Name + " is " + strings.Join(shifts, ", and ") + b.where()
}

// kind is what tables must share to be repeats of each other. Unknown parts are empty.
type kind struct{ collective, ranks, nodes, datatype, reduceOp, options string }

func (k kind) name() string {
	name := cmp.Or(k.collective, "an unnamed collective")
	if ranks, err := strconv.Atoi(k.ranks); err == nil {
		name += " on " + words.Count(ranks, "rank")
	}
	unusual := slices.DeleteFunc([]string{k.datatype, k.reduceOp}, func(word string) bool {
		return slices.Contains([]string{"", "float", "sum", "none"}, word)
	})
	if len(unusual) > 0 {
		name += " (" + strings.Join(unusual, " ") + ")"
	}
	return name
}

func (k kind) sameData(other kind) bool {
	return agree(k.datatype, other.datatype) && agree(k.reduceOp, other.reduceOp)
}

func agree(a, b string) bool { return a == b || a == "" || b == "" }

func (k kind) sameScale(other kind) bool {
	return agree(k.ranks, other.ranks) && agree(k.nodes, other.nodes)
}

// series is the tables of one kind in one run.
type series struct {
	kind
	tables []ncclscope.Benchmark
}

func seriesOf(r *ncclscope.Result) []*series {
	var all []*series
	byKind := map[kind]*series{}
	for _, table := range r.Benchmarks {
		if !slices.ContainsFunc(table.Rows, func(row ncclscope.Row) bool { return row.MeasuredMicros != nil }) {
			continue
		}
		k := kind{
			known(table.Collective), known(table.Ranks), known(table.Nodes), known(table.Datatype),
			known(table.ReduceOp), options(table),
		}
		if byKind[k] == nil {
			byKind[k] = &series{kind: k}
			all = append(all, byKind[k])
		}
		byKind[k].tables = append(byKind[k].tables, table)
	}
	return all
}

// matches says which series belong together, the surest way first.
var matches = []func(a, b kind) bool{
	func(a, b kind) bool { return a == b },
	func(a, b kind) bool { return agree(a.collective, b.collective) && a.sameScale(b) && a.sameData(b) },
	func(a, b kind) bool { return agree(a.collective, b.collective) && a.sameScale(b) },
	func(a, b kind) bool { return a.collective == b.collective },
}

func (c *Comparison) compareBenchmarks(a, b *ncclscope.Result) {
	inA, inB := seriesOf(a), seriesOf(b)
	partners := make([]*series, len(inA))
	for _, match := range matches {
		for i, s := range inA {
			if j := slices.IndexFunc(inB, func(other *series) bool { return match(s.kind, other.kind) }); partners[i] == nil && j >= 0 {
				partners[i] = inB[j]
				inB = slices.Delete(inB, j, j+1)
			}
		}
	}
	for i, s := range inA {
		if partners[i] == nil {
			c.Benchmarks = append(c.Benchmarks, Benchmark{Name: s.name(), TablesA: len(s.tables), Changed: [][]string{}, Shifts: []Shift{}, Sizes: []Size{}})
			continue
		}
		c.compareSeries(s, partners[i])
		// A choice is worked out from what is known of the run, so one that differs with that knowledge is no change.
		if hasLog(a) == hasLog(b) {
			c.compareChoices(s, partners[i])
		}
	}
	for _, s := range inB {
		c.Benchmarks = append(c.Benchmarks, Benchmark{Name: s.name(), TablesB: len(s.tables), Changed: [][]string{}, Shifts: []Shift{}, Sizes: []Size{}})
	}
}

func (c *Comparison) compareSeries(a, b *series) {
	c.note(Scale, "ranks", a.ranks, b.ranks)
	c.note(Scale, "nodes", a.nodes, b.nodes)
	c.compareOptions(a, b)
	result := Benchmark{Name: b.name(), TablesA: len(a.tables), TablesB: len(b.tables), SameScale: a.sameScale(b.kind)}
	setsA, setsB := hostSetsOf(a.tables), hostSetsOf(b.tables)
	result.compareHostSets(setsA, setsB)
	if len(setsA) > 1 || len(setsB) > 1 {
		c.note(Extent, "sets of hosts for "+result.Name, strconv.Itoa(len(setsA)), strconv.Itoa(len(setsB)))
	}
	largestA, largestB := samplesOf(a.tables).largest(), samplesOf(b.tables).largest()
	if 2*min(largestA, largestB) <= max(largestA, largestB) {
		result.StopsShort = result.StopsShort || largestB < largestA
		c.note(Extent, "largest size of "+result.Name, words.Size(largestA), words.Size(largestB))
	}
	c.Benchmarks = append(c.Benchmarks, result)
	c.compared++
}

func (c *Comparison) compareOptions(a, b *series) {
	optionsA, optionsB := a.options, b.options
	// A result that was saved without the data type lacks most options too, and shows nothing of them.
	if a.datatype == "" || b.datatype == "" {
		optionsA, optionsB = launchOptions(a.tables[0]), launchOptions(b.tables[0])
	} else {
		c.note(Scale, "data type", a.datatype, b.datatype)
	}
	if a.reduceOp != "" && b.reduceOp != "" {
		c.note(Scale, "reduction", a.reduceOp, b.reduceOp)
	}
	c.note(Scale, "nccl-tests options", optionsA, optionsB)
}

// launchOptions gives only -g, -t, -G and -R.
func launchOptions(table ncclscope.Benchmark) string {
	table.Options = slices.DeleteFunc(slices.Clone(table.Options), func(option string) bool {
		flag, _, _ := strings.Cut(option, " ")
		return !slices.Contains([]string{"-g", "-t", "-G", "-R"}, flag)
	})
	return options(table)
}

func options(table ncclscope.Benchmark) string {
	if table.Options == nil {
		return ""
	}
	return cmp.Or(strings.Join(table.Options, " "), "none")
}

// compareChoices records each run of sizes at which the algorithm or protocol changed in the same way.
func (c *Comparison) compareChoices(a, b *series) {
	first, second := a.tables[0], b.tables[0]
	if first.Hardware == nil || second.Hardware == nil ||
		!slices.Equal(first.Hardware.Assumed, second.Hardware.Assumed) {
		return
	}
	inA, inB := choices(first), choices(second)
	sizes := slices.DeleteFunc(slices.Sorted(maps.Keys(inA)), func(size int64) bool { return inB[size] == "" })
	for len(sizes) > 0 {
		from, n := sizes[0], 1
		for n < len(sizes) && inA[sizes[n]] == inA[from] && inB[sizes[n]] == inB[from] {
			n++
		}
		c.note(Algorithm, cmp.Or(b.collective, "choice")+" "+sizeRange(from, sizes[n-1]), inA[from], inB[from])
		sizes = sizes[n:]
	}
}

func choices(table ncclscope.Benchmark) map[int64]string {
	bySize := map[int64]string{}
	for _, row := range table.Rows {
		if row.Algorithm != nil && row.Protocol != nil {
			bySize[row.Bytes] = fmt.Sprintf("%s/%s", *row.Algorithm, *row.Protocol)
		}
	}
	return bySize
}

func sizeRange(from, to int64) string {
	if from == to {
		return "at " + words.Size(from)
	}
	return "from " + words.Size(from) + " to " + words.Size(to)
}
