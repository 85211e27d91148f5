package topology

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/memo"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Matrices are the tables of nvidia-smi topo, rocm-smi and amd-smi.
var Matrices = format.LineFormat{Keywords: matrixKeywords, Read: readMatrix}

const (
	maxMatrixDevices   = 256
	matrixCellBytes    = 16
	maxMatrixLineBytes = 16 << 10
)

var matrixKeywords = format.Keywords("GPU0 ", "GPU0\t", "GPU0|", "GPU0,", "GPU0;",
	"GPU0\u00a0", `GPU0"`, "LINK TYPE TABLE")

// matrixLine is the header or a row of nvidia-smi topo -m or -p2p, rocm-smi --showtopo or amd-smi topology.
type matrixLine struct {
	Devices []string `parser:"@(Device | Name)*"`
	Links   []string `parser:"@(Link | Self)*"`
	Rest    []string `parser:"@(Title | Device | Name | Link | Self | Figures | Other)*"`
}

// The tokens need no space between them, as terminals that wrap a line drop it.
var matrixGrammar = sync.OnceValue(func() *participle.Parser[matrixLine] {
	return participle.MustBuild[matrixLine](participle.Elide("Gap"), participle.Lexer(lexer.MustSimple([]lexer.SimpleRule{
		{Name: "Gap", Pattern: `[\s|;"*]+|,`},
		{Name: "Title", Pattern: `CPU\s*Affinity|NUMA\s*Affinity|GPU\s*NUMA\s*ID`},
		{Name: "Device", Pattern: `(?:GPU|NIC)\d+|[[:xdigit:]]{4}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.\d`},
		{Name: "Link", Pattern: `NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C|XGMI|PCIE|OK|[CGT]?NS|DR|U\b`},
		{Name: "Self", Pattern: `X|SELF`},
		{Name: "Name", Pattern: `mlx\d_\d+|[a-z][a-z\d_.-]*\d[a-z\d_]*`},
		{Name: "Figures", Pattern: `N/A|[\d-]+(?:,[\d-]+)*`},
		{Name: "Other", Pattern: `\S+`},
	})))
})

var (
	nicLegend   = regexp.MustCompile(`\b(NIC\d+):\s+(\S+)\s*$`)
	matrixProse = regexp.MustCompile(`^\W*(?:NIC )?Legend:|^\W*(?:[A-Z]{1,4}|NV#)\s+= |^[\s|:-]+$`)
	// rocm-smi writes 0 on the diagonal of its table of link types.
	amdDiagonal = regexp.MustCompile(`\s0(\s|$)`)
	amdNUMANode = regexp.MustCompile(`GPU\[(\d+)\].*Numa Node: (\d+)`)
	p2pStatuses = []string{"OK", "NS", "CNS", "GNS", "TNS", "DR", "U"}
)

func parseMatrixLine(text string) (matrixLine, bool) {
	if len(text) > maxMatrixLineBytes {
		return matrixLine{}, false
	}
	return matrixLines.Get(text, func() parsedMatrixLine {
		line, ok := runMatrixGrammar(text)
		return parsedMatrixLine{line, ok}
	}).result()
}

type parsedMatrixLine struct {
	matrixLine
	ok bool
}

func (r parsedMatrixLine) result() (matrixLine, bool) { return r.matrixLine, r.ok }

// matrixLines holds the lines already parsed. The hosts of a cluster print the same matrix.
var matrixLines memo.Cache[parsedMatrixLine]

func runMatrixGrammar(text string) (matrixLine, bool) {
	if strings.Contains(text, "XGMI") || strings.Contains(text, "PCIE") {
		text = amdDiagonal.ReplaceAllString(text, " X ")
	}
	line, err := matrixGrammar().ParseString("", text)
	if err != nil {
		return matrixLine{}, false
	}
	return *line, true
}

func (m matrixLine) isRow() bool { return len(m.Devices) == 1 && len(m.Links) > 0 }

func (m matrixLine) isHeader() bool {
	return len(m.Links) == 0 && len(m.Devices) > 0 && (len(m.Rest) == 0 || strings.Contains(m.Rest[0], "Affinity"))
}

// titles counts the columns after the devices.
func (m matrixLine) titles() int {
	return len(slices.DeleteFunc(slices.Clone(m.Rest), func(word string) bool { return !strings.Contains(word, "Affinity") && !strings.Contains(word, "NUMA") }))
}

type matrixRow struct {
	matrixLine
	text string
	line parse.Line
}

// matrixBlock gathers one matrix.
type matrixBlock struct {
	header  matrixRow
	rows    []matrixRow
	legend  map[string]string
	numa    map[int]int
	command string // the options of nvidia-smi topo, if they were pasted
	host    string
	margin  string // a prefix of no known launcher
}

func readMatrix(in *format.Input, l *format.Line) bool {
	const patience = 16
	block := &matrixBlock{header: matrixRow{line: l.Line}, command: in.TopoOptions, host: l.From.Host}
	if strings.Contains(l.Body, "LINK TYPE TABLE") {
		in.Open(l, block, patience)
		return true
	}
	start := max(strings.Index(l.Body, "GPU0"), 0)
	text := l.Body[start:]
	block.margin = strings.TrimSpace(l.Body[:start])
	first, ok := parseMatrixLine(text)
	switch {
	case ok && len(first.Links) == 0 && len(first.Devices) > 1, ok && first.isHeader() && len(first.Rest) > 0:
		block.header.matrixLine, block.header.text = first, text
	case ok && first.isRow() && first.Links[0] == "X" && len(first.Links) > 1:
		block.rows = []matrixRow{{first, text, l.Line}}
	default:
		return false
	}
	in.TopoOptions = ""
	in.Open(l, block, patience)
	return true
}

var matrixRowLabel = regexp.MustCompile(`(?:GPU\d+|NIC\d+|mlx\d_\w+)\s+(?:X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|XGMI|PCIE|OK|[CGT]?NS|0)\s`)

func (b *matrixBlock) Take(in *format.Input, l *format.Line) bool {
	text := strings.TrimPrefix(l.Body, b.margin)
	if match := format.SubmatchWith(text, "NIC", nicLegend); match != nil && len(b.legend) < maxMatrixDevices {
		if b.legend == nil {
			b.legend = map[string]string{}
		}
		b.legend[match[1]] = match[2]
		return true
	}
	if match := format.SubmatchWith(text, "Numa", amdNUMANode); match != nil && format.WholeNumber(match[1]) < maxMatrixDevices {
		if b.numa == nil {
			b.numa = map[int]int{}
		}
		b.numa[format.WholeNumber(match[1])] = format.WholeNumber(match[2])
		return true
	}
	if matrixProse.MatchString(text) {
		return true
	}
	if b.margin != "" {
		if at := matrixRowLabel.FindStringIndex(text); at != nil {
			text = text[at[0]:]
		}
	}
	line, ok := parseMatrixLine(text)
	switch {
	case !ok:
		return false
	case line.isRow():
		if !in.Spend(len(text)+matrixCellBytes*len(line.Links), l.Line) || slices.ContainsFunc(b.rows,
			func(row matrixRow) bool { return row.Devices[0] == line.Devices[0] }) || len(b.rows) > maxMatrixDevices {
			return false
		}
		b.rows = append(b.rows, matrixRow{line, text, l.Line})
		return true
	case len(b.rows) == 0 && len(b.header.Devices) == 0 && line.isHeader():
		b.header = matrixRow{line, text, l.Line}
		return true
	default:
		return b.unwrap(text)
	}
}

// unwrap joins a line to the header or row before it, if that is unfinished and the two make one.
func (b *matrixBlock) unwrap(text string) bool {
	last := &b.header
	if len(b.rows) > 0 {
		last = &b.rows[len(b.rows)-1]
	}
	if len(b.rows) > 0 && len(last.Links) >= len(b.header.Devices) {
		return false
	}
	joined, ok := parseMatrixLine(last.text + text)
	if len(b.rows) == 0 {
		grew := len(joined.Devices) > len(last.Devices) || joined.titles() > last.titles()
		ok = ok && grew && joined.isHeader() && !slices.Contains(joined.Devices[1:], joined.Devices[0])
	} else {
		ok = ok && joined.isRow() && len(joined.Links) > len(last.Links) && len(joined.Links) <= len(b.header.Devices)
	}
	if ok {
		last.matrixLine, last.text = joined, last.text+text
	}
	return ok
}

func isGPULabel(label string) bool {
	return strings.HasPrefix(label, "GPU") || strings.Contains(label, ":")
}

// devices lists the columns, and then any NIC that only has a row.
func (b *matrixBlock) devices() []string {
	devices := slices.Clone(b.header.Devices)
	for _, row := range b.rows {
		if label := row.Devices[0]; !slices.Contains(devices, label) {
			devices = append(devices, label)
		}
	}
	return devices
}

func (b *matrixBlock) Finish(in *format.Input) {
	if len(b.rows) == 0 {
		return // one of rocm-smi's tables of numbers, or prose
	}
	devices := b.devices()
	gpus := len(slices.DeleteFunc(slices.Clone(devices), func(label string) bool { return !isGPULabel(label) }))
	switch {
	case len(devices) > maxMatrixDevices:
		in.Loss(b.header.line, "the topology matrix was passed over: it exceeds the limit of %d devices",
			maxMatrixDevices)
	case gpus == 0 || slices.ContainsFunc(devices[gpus:], isGPULabel) || len(b.rows[0].Links) > len(devices):
		in.Loss(b.header.line,
			"the topology matrix was passed over: its header or some rows are missing, so its columns cannot be named")
	case strings.Contains(b.command, "-mp") || strings.Contains(b.command, "--matrix_pci"):
		in.Loss(b.header.line,
			"the topology matrix was passed over: nvidia-smi topo -mp leaves NVLink out; run nvidia-smi topo -m")
	default:
		b.add(in, devices, gpus)
	}
}

var p2pCapability = regexp.MustCompile(`-p2p\w*\s+([rwnap])`)

func (b *matrixBlock) add(in *format.Input, devices []string, gpus int) {
	if !in.Spend(matrixCellBytes*len(devices)*len(devices), b.header.line) {
		return
	}
	cells := b.cells(devices)
	holds := func(links ...string) bool {
		return slices.ContainsFunc(cells[0], func(cell string) bool { return slices.Contains(links, cell) })
	}
	if slices.ContainsFunc(cells[:gpus], func(row []string) bool { return slices.Contains(row, "") }) {
		in.Doubt(b.header.line, "the topology matrix has lost rows or cells, so some links are unknown")
	}
	in.NoteMachine(b.host, b.header.line)
	if holds(p2pStatuses...) {
		matrix := &parsed.P2PMatrix{Cells: cells, Line: b.header.line}
		if match := p2pCapability.FindStringSubmatch(b.command); match != nil {
			matrix.Capability = match[1]
		}
		in.Found(parse.KindP2P)
		in.Docs.P2PMatrices = append(in.Docs.P2PMatrices, matrix)
		return
	}
	matrix := &parsed.Matrix{Cells: cells, AMD: holds("XGMI", "PCIE"), Line: b.header.line}
	for i, label := range devices[:gpus] {
		matrix.GPUs = append(matrix.GPUs, b.gpu(i, label))
	}
	for _, label := range devices[gpus:] {
		matrix.NICs = append(matrix.NICs, cmp.Or(b.legend[label], label))
	}
	in.Found(parse.KindMatrix)
	in.Docs.Matrices = append(in.Docs.Matrices, matrix)
}

// linkNames holds the cells that other generations and makers spell differently.
var linkNames = map[string]string{"SOC": "SYS", "SELF": "X"}

// cells lays the rows out. A row that has lost a cell cannot be trusted, but the matrix is symmetric.
func (b *matrixBlock) cells(devices []string) [][]string {
	cells := make([][]string, len(devices))
	for i := range cells {
		cells[i] = make([]string, len(devices))
		cells[i][i] = "X"
	}
	for _, row := range b.rows {
		i := slices.Index(devices, row.Devices[0])
		whole := len(row.Links) == len(b.header.Devices) || len(row.Links) == len(devices)
		if !whole || i < len(row.Links) && cmp.Or(linkNames[row.Links[i]], row.Links[i]) != "X" {
			continue
		}
		for j, link := range row.Links {
			cells[i][j] = cmp.Or(linkNames[link], link)
			cells[j][i] = cmp.Or(cells[j][i], cells[i][j])
		}
	}
	return cells
}

var (
	cpuList = regexp.MustCompile(`^\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*$`)
)

func (b *matrixBlock) gpu(index int, label string) parsed.MatrixGPU {
	gpu := parsed.MatrixGPU{NUMA: -1}
	if node, ok := b.numa[index]; ok {
		gpu.NUMA = node
	}
	i := slices.IndexFunc(b.rows, func(row matrixRow) bool { return row.Devices[0] == label })
	if i < 0 {
		return gpu
	}
	gpu.Line = b.rows[i].line
	rest := b.rows[i].Rest
	if len(b.header.Devices) > 0 && b.header.titles() == 0 {
		return gpu
	}
	// The CPU list is blank for a GPU whose cores the process may not use.
	if len(rest) > 0 && len(rest) < b.header.titles() && format.IsSmallNumber(rest[0]) {
		rest = append([]string{""}, rest...)
	}
	if len(rest) > 0 && cpuList.MatchString(rest[0]) {
		gpu.CPUAffinity = rest[0]
	}
	if len(rest) > 1 && format.IsSmallNumber(rest[1]) {
		gpu.NUMA = format.WholeNumber(rest[1])
	}
	return gpu
}
