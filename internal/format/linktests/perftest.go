// Package linktests reads the benchmarks that measure one link at a time, without NCCL.
package linktests

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Perftest is the output of ib_write_bw, ib_read_bw and ib_send_bw from linux-rdma/perftest, and their --out_json.
var Perftest = format.LineFormat{
	Keywords: format.Keywords("BW Test", "BW_Test", "BW average[", "Dual-port  ", "Dual-port :", `"MsgSize"`,
		"initializing CUDA", "GPU buffer", "cuMemAlloc()"),
	Read: readPerftest,
}

var (
	perftestBanner = regexp.MustCompile(`(?:^|[\s"])(?:RDMA_)?(Write|Read|Send)(?:_imm)?[ _](Bidirectional[ _])?(?:Post[ _]List[ _])?BW[ _]Test`)
	// A line of the banner has one or two of these.
	perftestField = regexp.MustCompile(`\b(Device|Number[ _]of[ _]qps|Connection[ _]type|Use[ _]ROCm[ _]memory|MsgSize|MsgRate)"?\s*: *"?([\w.-]+)`)
	perftestPort  = regexp.MustCompile(`(local|remote) address: LID (\w+)|GID: ([\d:]+)`)
	perftestUnit  = regexp.MustCompile(`#bytes.*BW average\[(MB|MiB|Gb)/sec\]`)
	gpuBuffer     = regexp.MustCompile(`initializing CUDA|allocat(?:ed|ing).* GPU buffer|cuMemAlloc\(\) of`)
)

// perftestRun is one run while it is read.
type perftestRun struct {
	parsed.NICTest
	// unitGbps is what 1 in the bandwidth columns stands for; 0 before their titles.
	unitGbps float64
	rows     []parsed.NICTest
	// ends holds the local and the remote address, and end says which is being printed.
	ends [2]string
	end  int
}

func readPerftest(in *format.Input, l *format.Line) bool {
	const patience = 48 // the lines of the banner and of CUDA's devices that say nothing to us
	return in.Start(l, &perftestRun{}, patience)
}

func (r *perftestRun) Take(in *format.Input, l *format.Line) bool {
	if r.Host == "" {
		r.Host = l.From.Host
	}
	// Of perftest's lines only that of a GPU's buffer has a "=". Any other is a command, or another program's.
	if strings.Contains(l.Body, "=") && !strings.Contains(l.Body, "GPU buffer") {
		return false
	}
	if match := format.SubmatchWith(l.Body, "BW", perftestBanner); match != nil {
		r.begin(in)
		r.Verb, r.BothWays = strings.ToLower(match[1]), match[2] != ""
		return true
	}
	if match := format.SubmatchWith(l.Body, "#bytes", perftestUnit); match != nil {
		r.begin(in)
		// What older versions call MB is 2²⁰ bytes too.
		if r.unitGbps = 8 * (1 << 20) / 1e9; match[1] == "Gb" {
			r.unitGbps = 1
		}
		return true
	}
	if gpuBuffer.MatchString(l.Body) {
		if !strings.Contains(l.Body, "deallocating") {
			r.begin(in)
		}
		r.GPUMemory = true
		return true
	}
	return r.takeRow(in, l) || r.takeAddress(l) || r.takeFields(in, l)
}

// begin ends the run before, if it has rows.
func (r *perftestRun) begin(in *format.Input) {
	if len(r.rows) > 0 {
		r.Finish(in)
		*r = perftestRun{NICTest: parsed.NICTest{Host: r.Host}}
	}
}

func (r *perftestRun) takeAddress(l *format.Line) bool {
	match := format.SubmatchWith(l.Body, "ID", perftestPort)
	switch {
	case match == nil:
		return false
	case match[1] == "":
		r.ends[r.end] += match[3]
	default:
		// Over Ethernet every LID is 0, and a GID follows.
		r.end = slices.Index([]string{"local", "remote"}, match[1])
		r.ends[r.end] = strings.TrimLeft(match[2], "0x")
	}
	r.Loopback = r.ends[0] != "" && r.ends[0] == r.ends[1]
	return true
}

func (r *perftestRun) takeFields(in *format.Input, l *format.Line) bool {
	fields := perftestField.FindAllStringSubmatch(l.Body, 2)
	// Only JSON has fields after a row, and another program's lines may follow the table.
	if len(r.rows) > 0 && !strings.Contains(l.Body, `"Msg`) {
		return false
	}
	for _, field := range fields {
		switch value := field[2]; strings.ReplaceAll(field[1], "_", " ") {
		case "Device":
			r.Device = cmp.Or(r.Device, format.Shortened(value))
		case "Number of qps":
			r.QueuePairs = format.WholeNumber(value)
		case "Connection type":
			r.Datagrams = value == "UD" || value == "SRD"
		case "Use ROCm memory":
			r.GPUMemory = r.GPUMemory || value == "ON"
		case "MsgSize":
			r.Bytes = int64(format.WholeNumber(value))
		case "MsgRate": // the JSON does not name the unit of its bandwidths
			r.addRow(in, l, r.Bytes, gbpsOf(r.Bytes, format.RealNumber(value)))
		}
	}
	return len(fields) > 0
}

func gbpsOf(bytes int64, millionsPerSecond float64) float64 {
	return float64(bytes) * 8 * millionsPerSecond / 1e3
}

// takeRow reads "bytes iterations peak average rate". The message rate must agree with the average, which keeps other
// figures out.
func (r *perftestRun) takeRow(in *format.Input, l *format.Line) bool {
	const columns = 5
	cells := cellsOf(l.Body)
	if r.unitGbps == 0 || len(cells) == 0 || strings.Trim(cells[0], format.DecimalDigits) != "" {
		return false
	}
	figures := make([]float64, 0, columns)
	for _, cell := range cells[:min(len(cells), columns)] {
		if figure, ok := format.Figure(cell); ok {
			figures = append(figures, figure)
		}
	}
	if len(figures) < len(cells[:min(len(cells), columns)]) || len(figures) < 2 {
		return false
	}
	if len(figures) == columns {
		const rateRounding, tolerance = 1e-6, 0.02
		bytes, gbps := int64(figures[0]), figures[3]*r.unitGbps
		if math.Abs(gbps-gbpsOf(bytes, figures[4])) <= tolerance*gbps+gbpsOf(bytes, rateRounding)+0.01*r.unitGbps {
			r.addRow(in, l, bytes, gbps)
			return true
		}
	}
	in.Doubt(l.Line,
		"a row of perftest was passed over: it is cut short, or its bandwidth does not fit its size and message rate")
	return true
}

func (r *perftestRun) addRow(in *format.Input, l *format.Line, bytes int64, gbps float64) {
	const fastest = 1e5
	if gbps > 0 && gbps < fastest && in.Afford(l.Line) {
		r.rows = append(r.rows, parsed.NICTest{Bytes: bytes, Gbps: gbps, Line: l.Line})
	}
}

// Finish keeps the best size. Of a size that was measured again and again, the median counts.
func (r *perftestRun) Finish(in *format.Input) {
	slices.SortStableFunc(r.rows, func(a, b parsed.NICTest) int {
		return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Gbps, b.Gbps))
	})
	test := r.NICTest
	for rows := r.rows; len(rows) > 0; {
		n := 1
		for n < len(rows) && rows[n].Bytes == rows[0].Bytes {
			n++
		}
		// The largest size that is as good as any shows that the sweep was long enough.
		const noise = 0.99
		if median := rows[n/2]; median.Gbps >= noise*test.Gbps {
			test.Bytes, test.Gbps, test.Line = median.Bytes, median.Gbps, median.Line
		}
		rows = rows[n:]
	}
	if len(r.rows) == 0 {
		return
	}
	if test.BothWays {
		test.Gbps /= 2
	}
	in.Found(parse.KindPerftest)
	in.Docs.NICTests = append(in.Docs.NICTests, test)
}

// cellsOf splits a row at spaces, and at the separators of Markdown and spreadsheets.
func cellsOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t|,;\"", r) })
}
