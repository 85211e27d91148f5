package linktests

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// GPUCopies is the output of p2pBandwidthLatencyTest from NVIDIA's CUDA samples, and of nvbandwidth.
var GPUCopies = format.LineFormat{
	Keywords: format.Keywords("pciBusID: ", "Access Peer Device", "P2P Connectivity",
		"directional P2P=", "nvbandwidth Version",
		"_memcpy_", "GPU(column)", "Device 0: "),
	Read: readCopies,
}

const (
	p2pProgram  = "p2pBandwidthLatencyTest"
	nvbProgram  = "nvbandwidth"
	maxCopyGPUs = 256
)

var (
	p2pDevice   = regexp.MustCompile(`\bDevice: (\d{1,3}), (.+), pciBusID: `)
	p2pAccess   = regexp.MustCompile(`\bDevice=(\d{1,3}) (CAN|CANNOT) Access Peer Device=(\d{1,3})`)
	p2pTitle    = regexp.MustCompile(`(Uni|Bi)directional P2P=(Enabled|Disabled) Bandwidth.*\(GB/s\)`)
	nvbDevice   = regexp.MustCompile(`^\s*Device (\d{1,3}): ((?:NVIDIA|Tesla|Quadro|GeForce) [^(]*[^( ])(?: \([[:xdigit:]:]+\))?\s*$`)
	nvbTest     = regexp.MustCompile(`\bRunning (\w+)\.\s*$`)
	nvbTitle    = regexp.MustCompile(`memcpy (?:CE|SM) (CPU|GPU)\(row\) (->|<-|<->) GPU\(column\) (\w+ )?bandwidth \(GB/s\)`)
	twoDecimals = regexp.MustCompile(`\.\d\d$`)
	hostName    = regexp.MustCompile(`^\s*([A-Za-z0-9][\w.-]*)\s*$`)
)

// copyOutput is one run of either program while it is read.
type copyOutput struct {
	host, gpu string
	// mayNameHost is true between nvbandwidth's versions and its devices, where it prints the host's name alone.
	mayNameHost bool
	noAccess    map[[2]int]bool
	testName    string // nvbandwidth's

	// matrix is the one being read, or nil. Without a Route it is the table of peer access.
	matrix  *parsed.CopyTest
	columns int
}

func readCopies(in *format.Input, l *format.Line) bool {
	const patience = 2 * maxCopyGPUs // the matrices of latencies, and the tests that are not read
	return in.Start(l, &copyOutput{}, patience)
}

func (o *copyOutput) Take(in *format.Input, l *format.Line) bool {
	if o.matrix != nil && o.takeCells(in, l) {
		return true
	}
	if o.takeTitle(in, l) || o.takeDevice(l) {
		return true
	}
	if match := format.SubmatchWith(l.Body, "Access Peer", p2pAccess); match != nil {
		o.noteAccess(format.WholeNumber(match[1]), format.WholeNumber(match[3]), match[2] == "CAN")
		return true
	}
	if match := format.SubmatchWith(l.Body, "Running ", nvbTest); match != nil && strings.Contains(match[1], "_") {
		o.testName = match[1]
		return true
	}
	if strings.Contains(l.Body, "nvbandwidth Version") {
		o.Finish(in)
		*o = copyOutput{mayNameHost: true}
		return true
	}
	if match := hostName.FindStringSubmatch(l.Body); match != nil && o.mayNameHost {
		o.host, o.mayNameHost = match[1], false
		return true
	}
	return false
}

func (o *copyOutput) noteAccess(from, to int, can bool) {
	if o.noAccess == nil {
		o.noAccess = map[[2]int]bool{}
	}
	if max(from, to) < maxCopyGPUs {
		o.noAccess[[2]int{from, to}] = !can
	}
}

func (o *copyOutput) takeDevice(l *format.Line) bool {
	match := format.SubmatchWith(l.Body, "pciBusID", p2pDevice)
	if match == nil {
		match = format.SubmatchWith(l.Body, "Device ", nvbDevice)
	}
	switch {
	case match == nil:
		return false
	case match[1] == "0":
		o.gpu, o.noAccess, o.mayNameHost = format.Shortened(match[2]), nil, false
	case match[2] != o.gpu:
		o.gpu = ""
	}
	return true
}

func (o *copyOutput) takeTitle(in *format.Input, l *format.Line) bool {
	test := parsed.CopyTest{Host: l.From.Host, Program: p2pProgram, GPU: o.gpu, Line: l.Line}
	if test.Host == "" {
		test.Host = o.host
	}
	switch match := format.SubmatchWith(l.Body, "P2P=", p2pTitle); {
	case match != nil:
		if test.Route, test.BothWays = parsed.PeerCopy, match[1] == "Bi"; match[2] == "Disabled" {
			test.Route = parsed.StagedCopy
		}
	case strings.Contains(l.Body, `"bandwidth_description"`):
		in.Loss(l.Line,
			"nvbandwidth's JSON was passed over: it is read only as a file of its own, with no other text in it")
		return true
	case strings.Contains(l.Body, "GPU(column)"):
		if !describeNVBandwidth(in, &test, o.testName, l.Body) {
			return false
		}
	case !strings.Contains(l.Body, "P2P Connectivity Matrix"):
		return false
	}
	o.Finish(in)
	o.matrix, o.columns = &test, 0
	return true
}

// describeNVBandwidth reports whether a test is one that measures each path alone. The others load several at once.
func describeNVBandwidth(in *format.Input, test *parsed.CopyTest, name, title string) bool {
	match := nvbTitle.FindStringSubmatch(title)
	if match == nil {
		return false
	}
	test.Program, test.BothWays = nvbProgram, match[2] == "<->"
	switch {
	case strings.HasPrefix(name, "multinode_"):
		in.Doubt(test.Line, "nvbandwidth's tests between nodes are not judged")
	case match[1] == "GPU" && (name == "" || strings.HasPrefix(name, "device_to_device_")) &&
		(!test.BothWays || match[3] == "Total "):
		test.Route = parsed.PeerCopy
	case strings.HasPrefix(name, "host_to_device_memcpy_"), strings.HasPrefix(name, "device_to_host_memcpy_"):
		test.Route = parsed.HostCopy
	}
	return test.Route != ""
}

// takeCells reads the line of column numbers, or the next row.
func (o *copyOutput) takeCells(in *format.Input, l *format.Line) bool {
	cells, m := cellsOf(l.Body), o.matrix
	if o.columns == 0 {
		if len(cells) > 0 && strings.HasPrefix(cells[0], "D") {
			cells = cells[1:]
		}
		for i, cell := range cells {
			if cell != strconv.Itoa(i) || i == maxCopyGPUs {
				return false
			}
		}
		o.columns = len(cells)
		return o.columns > 0
	}
	if len(cells) != 1+o.columns || cells[0] != strconv.Itoa(len(m.Rows)) {
		return false
	}
	// Each rate has two decimals, so one with fewer was cut short. A spreadsheet drops zeros, but leaves separators.
	last := cells[o.columns]
	cutShort := m.Route != "" && last != "N/A" && !twoDecimals.MatchString(last) && !strings.ContainsAny(l.Body, ",;\t")
	rates, ok := ratesOf(cells[1:])
	if !ok || cutShort || !in.Spend(format.RecordOverhead+len(l.Text)+8*len(rates), l.Line) {
		return false
	}
	if m.Rows = append(m.Rows, parsed.CopyRow{GBps: rates, Line: l.Line}); len(m.Rows) == o.columns || m.Route == parsed.HostCopy {
		o.fileMatrix(in)
	}
	return true
}

func ratesOf(cells []string) ([]float64, bool) {
	rates := make([]float64, len(cells))
	for i, cell := range cells {
		var ok bool
		if rates[i], ok = format.Figure(cell); !ok && cell != "N/A" {
			return nil, false
		}
	}
	return rates, true
}

func (o *copyOutput) fileMatrix(in *format.Input) {
	test := *o.matrix
	o.matrix = nil
	for from, row := range test.Rows {
		for to, rate := range row.GBps {
			if test.Route == "" {
				o.noteAccess(from, to, rate > 0)
			} else if test.Route == parsed.PeerCopy && o.noAccess[[2]int{from, to}] {
				row.GBps[to] = 0 // the program measured a copy through host memory instead
			}
		}
	}
	if test.Route != "" {
		addCopyTest(in, test)
	}
}

func addCopyTest(in *format.Input, test parsed.CopyTest) {
	for _, row := range test.Rows {
		for i := 0; test.BothWays && i < len(row.GBps); i++ {
			row.GBps[i] /= 2
		}
	}
	in.Found(parse.KindGPUCopies)
	in.Docs.CopyTests = append(in.Docs.CopyTests, test)
}

func (o *copyOutput) Finish(in *format.Input) {
	if m := o.matrix; m != nil && m.Route != "" {
		in.Loss(m.Line, "a matrix of %s was passed over: it is cut short or damaged", m.Program)
	}
	o.matrix = nil
}
