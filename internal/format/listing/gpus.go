package listing

import (
	"regexp"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// GPUs are the lists of GPUs and NVLinks that nvidia-smi and its like print.
var GPUs = format.LineFormat{Keywords: gpuKeywords, Read: readGPU}

var gpuKeywords = format.Keywords("(UUID: ", ": NVIDIA ", ": Tesla ", ": AMD Instinct", ": GeForce ", ": Quadro ",
	"NVIDIA-SMI ", "Card series", "Card Series",
	"pci.bus_id", "pstate", "utilization.gpu", "memory.total", "driver_version")

var (
	// nvidia-smi -L and nvlink -s, and the environment reports of PyTorch, vLLM and SGLang.
	gpuNamed    = regexp.MustCompile(`(?:^|[\s>])GPU (\d{1,3}(?:,\d{1,3})*): ((?:NVIDIA|Tesla|AMD Instinct|GeForce|Quadro) [^(]+?|[^(]+? (?:\(UUID:))(?:\s*\(UUID:.*|\s*(?:GPU|MIG)-[\w-]+\)|\s*$)`)
	productName = regexp.MustCompile(`^\s*Product Name +: ((?:NVIDIA|Tesla|GeForce|Quadro) .*\S)`) // nvidia-smi -q
	amdNamed    = regexp.MustCompile(`GPU\[(\d{1,3})\]\s*: Card [Ss]eries:\s+(\S.*?)\s*$`)
	nvlinkRow   = regexp.MustCompile(`\bLink \d+: (?:([\d.]+) GB/s|(<inactive>))`)
	// The first two lines of a GPU in nvidia-smi's own table.
	smiGPU  = regexp.MustCompile(`\|\s+(\d{1,3})\s+(\S.*?)\s+(?:On|Off|N/A)\s+\|\s+([[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.\d)`)
	smiLoad = regexp.MustCompile(`\s(P\d+)\s.*\|.*\|\s+(?:(\d+)%|N/A)`)
)

const maxNVLinks = 256

func readGPU(in *format.Input, l *format.Line) bool {
	if match := format.SubmatchWith(l.Body, "GPU ", gpuNamed); match != nil {
		name := strings.TrimSuffix(match[2], " (UUID:")
		for index := range strings.SplitSeq(match[1], ",") {
			addGPU(in,
				parsed.ListedGPU{Index: format.WholeNumber(index), Name: format.Shortened(name), Utilization: -1}, l)
		}
		if strings.Contains(l.Body, "(UUID:") {
			in.Open(l, &nvlinkBlock{parsed.NVLinkStatus{GPU: format.WholeNumber(match[1]), Name: format.Shortened(name), Line: l.Line}}, 2)
		}
		return true
	}
	if match := format.SubmatchWith(l.Body, "Product Name", productName); match != nil {
		return addGPU(in, parsed.ListedGPU{Index: -1, Name: format.Shortened(match[1]), Utilization: -1}, l)
	}
	if match := format.SubmatchWith(l.Body, "Card ", amdNamed); match != nil {
		addGPU(in,
			parsed.ListedGPU{Index: format.WholeNumber(match[1]), Name: format.Shortened(match[2]), Utilization: -1}, l)
		return true
	}
	if strings.Contains(l.Body, "NVIDIA-SMI ") && strings.Contains(l.Body, "Version") {
		in.Open(l, &smiBlock{last: -1}, 8)
		return true
	}
	if columns := queryCells(l.Body); isQueryHeader(columns) {
		in.Open(l, &queryBlock{columns}, 1)
		return true
	}
	return false
}

func addGPU(in *format.Input, gpu parsed.ListedGPU, l *format.Line) bool {
	if gpu.Line = l.Line; !in.Afford(l.Line) {
		return false
	}
	in.FoundOnMachine(parse.KindGPUList, l)
	in.Docs.GPUs = append(in.Docs.GPUs, gpu)
	return true
}

// nvlinkBlock is one GPU of nvidia-smi nvlink -s.
type nvlinkBlock struct{ parsed.NVLinkStatus }

func (b *nvlinkBlock) Take(in *format.Input, l *format.Line) bool {
	match := nvlinkRow.FindStringSubmatch(l.Body)
	switch {
	case len(b.Speeds)+len(b.Inactive) >= maxNVLinks:
		return false
	case match != nil && match[1] != "":
		b.Speeds = append(b.Speeds, format.RealNumber(match[1]))
	case match != nil, strings.Contains(strings.ToLower(l.Body), "all links are inactive"):
		if in.Afford(l.Line) {
			b.Inactive = append(b.Inactive, l.Line)
		}
	default:
		return false
	}
	return true
}

func (b *nvlinkBlock) Finish(in *format.Input) {
	if len(b.Speeds)+len(b.Inactive) > 0 && in.Afford(b.Line) {
		in.Found(parse.KindNVLink)
		in.Docs.NVLinks = append(in.Docs.NVLinks, b.NVLinkStatus)
	}
}

// smiBlock is the table that nvidia-smi prints without options.
type smiBlock struct{ last int } // the GPU whose second line is to come, or -1

func (b *smiBlock) Take(in *format.Input, l *format.Line) bool {
	if match := smiGPU.FindStringSubmatch(l.Body); match != nil {
		gpu := parsed.ListedGPU{
			Index: format.WholeNumber(match[1]), Name: format.Shortened(match[2]),
			BusID: format.PCIAddress(match[3]), Utilization: -1,
		}
		if strings.HasSuffix(gpu.Name, "...") {
			gpu.Name = "" // shortened to fit, and the end tells the models apart
		}
		if b.last = -1; addGPU(in, gpu, l) {
			b.last = len(in.Docs.GPUs) - 1
		}
		return true
	}
	match := smiLoad.FindStringSubmatch(l.Body)
	if match == nil || b.last < 0 {
		return false
	}
	gpu := &in.Docs.GPUs[b.last]
	if gpu.PState, b.last = match[1], -1; match[2] != "" {
		gpu.Utilization = format.WholeNumber(match[2])
	}
	return true
}

func (*smiBlock) Finish(*format.Input) {}

// queryBlock is the output of nvidia-smi --query-gpu --format=csv.
type queryBlock struct{ columns []string }

// queryCells drops the units that follow a name or a figure.
func queryCells(text string) []string {
	cells := format.CSVCells(text)
	for i, cell := range cells {
		cell, _, _ = strings.Cut(cell, " [")
		cells[i] = strings.TrimSuffix(cell, " %")
	}
	return cells
}

var (
	queryColumn = regexp.MustCompile(`^(?:index|name|uuid|pstate|driver_version|(?:pcie?|memory|utilization)\.[a-z_.]+)$`)
	busAddress  = regexp.MustCompile(`^[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.\d$`)
	gpuMaker    = regexp.MustCompile(`^(?:NVIDIA|Tesla|GeForce|Quadro) `)
	powerState  = regexp.MustCompile(`^P\d+$`)
)

func isQueryHeader(columns []string) bool {
	known := 0
	for _, name := range columns {
		if queryColumn.MatchString(name) {
			known++
		}
	}
	// The command that asks for the columns names them too.
	return known >= 2 && !strings.Contains(columns[0], "=")
}

func (b *queryBlock) Take(in *format.Input, l *format.Line) bool {
	cells := queryCells(l.Body)
	if len(cells) < 2 || len(cells) > len(b.columns) || isQueryHeader(cells) {
		return false
	}
	gpu := parsed.ListedGPU{Index: -1, Utilization: -1}
	for i, cell := range cells {
		switch column := b.columns[i]; {
		case column == "name":
			gpu.Name = format.Shortened(cell)
		case column == "index" && format.IsSmallNumber(cell):
			gpu.Index = format.WholeNumber(cell)
		case column == "pci.bus_id" && busAddress.MatchString(cell):
			gpu.BusID = format.PCIAddress(cell)
		case column == "pstate" && powerState.MatchString(cell):
			gpu.PState = cell
		case column == "utilization.gpu" && format.IsSmallNumber(cell):
			gpu.Utilization = format.WholeNumber(cell)
		}
	}
	// A sentence with a comma has none of the figures.
	described := gpu.Index >= 0 || gpu.BusID+gpu.PState != "" || gpu.Utilization >= 0 || gpuMaker.MatchString(gpu.Name)
	return described && addGPU(in, gpu, l)
}

func (*queryBlock) Finish(*format.Input) {}
