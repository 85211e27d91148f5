package parse

import (
	"regexp"
	"strings"
)

var gpuKeywords = keywordsOf("(UUID: ", ": NVIDIA ", ": Tesla ", ": AMD Instinct", ": GeForce ", ": Quadro ", "NVIDIA-SMI ", "Card series", "Card Series",
	"pci.bus_id", "pstate", "utilization.gpu", "memory.total", "driver_version")

var (
	// nvidia-smi -L and nvlink -s, and the environment reports of PyTorch, vLLM and SGLang.
	gpuNamed  = regexp.MustCompile(`(?:^|[\s>])GPU (\d{1,3}(?:,\d{1,3})*): ((?:NVIDIA|Tesla|AMD Instinct|GeForce|Quadro) [^(]+?|[^(]+? (?:\(UUID:))(?:\s*\(UUID:.*|\s*(?:GPU|MIG)-[\w-]+\)|\s*$)`)
	amdNamed  = regexp.MustCompile(`GPU\[(\d{1,3})\]\s*: Card [Ss]eries:\s+(\S.*?)\s*$`)
	nvlinkRow = regexp.MustCompile(`\bLink \d+: (?:([\d.]+) GB/s|(<inactive>))`)
	// The first two lines of a GPU in nvidia-smi's own table.
	smiGPU  = regexp.MustCompile(`\|\s+(\d{1,3})\s+(\S.*?)\s+(?:On|Off|N/A)\s+\|\s+([[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.\d)`)
	smiLoad = regexp.MustCompile(`\s(P\d+)\s.*\|.*\|\s+(?:(\d+)%|N/A)`)
)

const maxNVLinks = 256

func (d *documentReader) readGPU(l *docLine) bool {
	if match := submatchWith(l.body, "GPU ", gpuNamed); match != nil {
		name := strings.TrimSuffix(match[2], " (UUID:")
		for index := range strings.SplitSeq(match[1], ",") {
			d.addGPU(ListedGPU{Index: wholeNumber(index), Name: shortened(name), Utilization: -1}, l)
		}
		if strings.Contains(l.body, "(UUID:") {
			d.open(l, &nvlinkBlock{NVLinkStatus{GPU: wholeNumber(match[1]), Name: shortened(name), Line: l.Line}}, 2)
		}
		return true
	}
	if match := submatchWith(l.body, "Card ", amdNamed); match != nil {
		d.addGPU(ListedGPU{Index: wholeNumber(match[1]), Name: shortened(match[2]), Utilization: -1}, l)
		return true
	}
	if strings.Contains(l.body, "NVIDIA-SMI ") && strings.Contains(l.body, "Version") {
		d.open(l, &smiBlock{last: -1}, 8)
		return true
	}
	if columns := queryCells(l.body); isQueryHeader(columns) {
		d.open(l, &queryBlock{columns}, 1)
		return true
	}
	return false
}

func (d *documentReader) addGPU(gpu ListedGPU, l *docLine) bool {
	if gpu.Line = l.Line; !d.afford(l.Line) {
		return false
	}
	d.foundOnMachine(KindGPUList, l)
	d.docs.GPUs = append(d.docs.GPUs, gpu)
	return true
}

// nvlinkBlock is one GPU of nvidia-smi nvlink -s.
type nvlinkBlock struct{ NVLinkStatus }

func (b *nvlinkBlock) take(d *documentReader, l *docLine) bool {
	match := nvlinkRow.FindStringSubmatch(l.body)
	switch {
	case len(b.Speeds)+len(b.Inactive) >= maxNVLinks:
		return false
	case match != nil && match[1] != "":
		b.Speeds = append(b.Speeds, realNumber(match[1]))
	case match != nil, strings.Contains(strings.ToLower(l.body), "all links are inactive"):
		if d.afford(l.Line) {
			b.Inactive = append(b.Inactive, l.Line)
		}
	default:
		return false
	}
	return true
}

func (b *nvlinkBlock) finish(d *documentReader) {
	if len(b.Speeds)+len(b.Inactive) > 0 && d.afford(b.Line) {
		d.found(KindNVLink)
		d.docs.NVLinks = append(d.docs.NVLinks, b.NVLinkStatus)
	}
}

// smiBlock is the table that nvidia-smi prints without options.
type smiBlock struct{ last int } // the GPU whose second line is to come, or -1

func (b *smiBlock) take(d *documentReader, l *docLine) bool {
	if match := smiGPU.FindStringSubmatch(l.body); match != nil {
		gpu := ListedGPU{Index: wholeNumber(match[1]), Name: shortened(match[2]), BusID: pciAddress(match[3]), Utilization: -1}
		if strings.HasSuffix(gpu.Name, "...") {
			gpu.Name = "" // shortened to fit, and the end tells the models apart
		}
		if b.last = -1; d.addGPU(gpu, l) {
			b.last = len(d.docs.GPUs) - 1
		}
		return true
	}
	match := smiLoad.FindStringSubmatch(l.body)
	if match == nil || b.last < 0 {
		return false
	}
	gpu := &d.docs.GPUs[b.last]
	if gpu.PState, b.last = match[1], -1; match[2] != "" {
		gpu.Utilization = wholeNumber(match[2])
	}
	return true
}

func (*smiBlock) finish(*documentReader) {}

// queryBlock is the output of nvidia-smi --query-gpu --format=csv.
type queryBlock struct{ columns []string }

// csvCells splits a line of values that hold no separator, as written or as a spreadsheet saves it again.
func csvCells(text string) []string {
	const maxColumns = 128
	cells := strings.SplitN(strings.TrimRight(otherSeparators.Replace(strings.TrimSpace(text)), ", "), ",", maxColumns)
	for i, cell := range cells {
		cells[i] = strings.Trim(cell, `" `)
	}
	return cells
}

var otherSeparators = strings.NewReplacer(";", ",", "\t", ",")

// queryCells drops the units that follow a name or a figure.
func queryCells(text string) []string {
	cells := csvCells(text)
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

func (b *queryBlock) take(d *documentReader, l *docLine) bool {
	cells := queryCells(l.body)
	if len(cells) < 2 || len(cells) > len(b.columns) || isQueryHeader(cells) {
		return false
	}
	gpu := ListedGPU{Index: -1, Utilization: -1}
	for i, cell := range cells {
		switch column := b.columns[i]; {
		case column == "name":
			gpu.Name = shortened(cell)
		case column == "index" && singleNumber.MatchString(cell):
			gpu.Index = wholeNumber(cell)
		case column == "pci.bus_id" && busAddress.MatchString(cell):
			gpu.BusID = pciAddress(cell)
		case column == "pstate" && powerState.MatchString(cell):
			gpu.PState = cell
		case column == "utilization.gpu" && singleNumber.MatchString(cell):
			gpu.Utilization = wholeNumber(cell)
		}
	}
	// A sentence with a comma has none of the figures.
	described := gpu.Index >= 0 || gpu.BusID+gpu.PState != "" || gpu.Utilization >= 0 || gpuMaker.MatchString(gpu.Name)
	return described && d.addGPU(gpu, l)
}

func (*queryBlock) finish(*documentReader) {}
