package nccltests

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

// AllReduceBench is the output of all_reduce_bench.py from stas00/ml-engineering, which times PyTorch's all_reduce
// and works out its bandwidths as nccl-tests does.
var AllReduceBench = format.LineFormat{
	Keywords: format.Keywords("bandwidth of all_reduce", "algbw", "- software: torch", "_CudaDeviceProperties(",
		"algo throughput", " data size: "),
	Read: readBench,
}

var (
	benchSoftware = regexp.MustCompile(`- software: torch=.*nccl=\((\d+), (\d+), (\d+)\)`)
	benchHardware = regexp.MustCompile(`(?:- hardware|Device info): _CudaDeviceProperties\(name='([^']+)'`)
	// The title of a sweep, of one size's iterations, and of the one size that the script ran until 2025.
	benchSweep  = regexp.MustCompile(`The (?:average|([\d.]+)GiB payload) bandwidth of all_reduce over (\d{1,7}) ranks(?:.* (\d+) trials)?`)
	benchSingle = regexp.MustCompile(`bandwidth of all_reduce with a ([\d.]+) ?GB payload \((\d+) trials, (\d{1,7}) ranks\)`)
	benchRate   = regexp.MustCompile(`^\s*(algbw|busbw|algo throughput): (?:[\d.]+ bps, )?([\d.]+) +(G[Bb]ps)`)
	// Until 2024 each rank printed each trial.
	benchTrialSize = regexp.MustCompile(`^\S+:\d+ data size: ([\d.]+) GB\s*$`)
	benchCell      = regexp.MustCompile(`([\d.]+) ?([KMG]i?B|G[Bb]ps|G[Bb]/s)(?:[^\w/]|$)`)
)

// benchOutput is one run of the script.
type benchOutput struct {
	start, end    parse.Line
	version       parse.Version
	ranks, trials int
	bytes         int64 // where all rows are of one size
	hasColumns    bool
	algbwFirst    bool
	rows          []*testRow
	algbw         float64 // of the row whose busbw is to come
	perTrial      bool
}

func readBench(in *format.Input, l *format.Line) bool {
	const patience = 8 // the lines on the plot
	return in.Start(l, &benchOutput{}, patience)
}

func (b *benchOutput) Take(in *format.Input, l *format.Line) bool {
	return b.takeHeading(in, l) || b.takeColumns(in, l) || b.takeRow(in, l) || b.takeRate(in, l) || b.takeEnd(l)
}

// begin ends the run before, if there was one in the same block.
func (b *benchOutput) begin(in *format.Input, l *format.Line) {
	if len(b.rows) > 0 {
		b.Finish(in)
		*b = benchOutput{}
	}
	b.start = l.Line
}

func (b *benchOutput) takeHeading(in *format.Input, l *format.Line) bool {
	if match := format.SubmatchWith(l.Body, "software", benchSoftware); match != nil {
		b.begin(in, l)
		b.version, _ = parsed.VersionNamed(strings.Join(match[1:], "."))
	} else if match := format.SubmatchWith(l.Body, "_Cuda", benchHardware); match != nil {
		if b.begin(in, l); in.Afford(l.Line) {
			gpu := parsed.ListedGPU{Index: -1, Name: format.Shortened(match[1]), Utilization: -1, Line: l.Line}
			gpu.Line.Text, _, _ = strings.Cut(gpu.Line.Text, ", major") // its serial number follows
			in.Docs.GPUs = append(in.Docs.GPUs, gpu)
		}
	} else if match := format.SubmatchWith(l.Body, " over ", benchSweep); match != nil {
		b.begin(in, l)
		b.bytes, b.ranks, b.trials = sizeOf(match[1], 1<<30), format.WholeNumber(match[2]), format.WholeNumber(match[3])
	} else if match := format.SubmatchWith(l.Body, " with a ", benchSingle); match != nil {
		b.begin(in, l)
		b.bytes, b.trials, b.ranks = sizeOf(match[1], 1e9), format.WholeNumber(match[2]), format.WholeNumber(match[3])
	} else if match := format.SubmatchWith(l.Body, " data size: ", benchTrialSize); match != nil {
		b.begin(in, l)
		b.bytes, b.perTrial = sizeOf(match[1], 1e9), true
	} else {
		return false
	}
	return true
}

func sizeOf(figure string, unit float64) int64 {
	return int64(min(format.RealNumber(figure)*unit, maxRowBytes))
}

func (b *benchOutput) takeColumns(in *format.Input, l *format.Line) bool {
	names := slices.DeleteFunc(rowCells(l.Body), func(name string) bool { return name == "payload" })
	if len(names) != 2 || !slices.Contains(names, "busbw") || !slices.Contains(names, "algbw") {
		return false
	}
	if !b.start.Seen() || len(b.rows) > 0 {
		b.begin(in, l)
	}
	b.hasColumns, b.algbwFirst = true, names[0] == "algbw"
	return true
}

// gigabytes turns a rate into GB/s. A small b means bits.
func gigabytes(figure, unit string) float64 {
	if unit[1] == 'b' {
		return format.RealNumber(figure) / 8
	}
	return format.RealNumber(figure)
}

func (b *benchOutput) takeRow(in *format.Input, l *format.Line) bool {
	if !b.hasColumns {
		return false
	}
	cells := benchCell.FindAllStringSubmatch(l.Body, 4)
	size, scale := b.bytes, 1.0
	if len(cells) > 0 && strings.HasSuffix(cells[0][2], "B") {
		unit := cells[0][2]
		size = sizeOf(cells[0][1], float64(int64(1)<<(10*(1+strings.IndexByte("KMG", unit[0])))))
		// The first sweeps wrote KB for KiB, and also counted 2³⁰ bytes to the GB of their rates.
		if cells = cells[1:]; len(unit) == len("KB") {
			scale = (1 << 30) / 1e9
		}
	} else if len(cells) == 0 {
		return strings.Contains(l.Body, "---")
	}
	if len(cells) != 2 || size == 0 || strings.HasSuffix(cells[0][2], "B") || strings.HasSuffix(cells[1][2], "B") {
		if strings.Contains(l.Body, "Bps") && !strings.Contains(l.Body, "Bytes") {
			in.Doubt(l.Line, "a row of all_reduce_bench.py was passed over: it needs a payload, and a busbw and an algbw with their units")
		}
		return false
	}
	busbw, algbw := scale*gigabytes(cells[0][1], cells[0][2]), scale*gigabytes(cells[1][1], cells[1][2])
	if b.algbwFirst {
		busbw, algbw = algbw, busbw
	}
	b.addRow(in, l, size, algbw, busbw)
	return true
}

func (b *benchOutput) takeRate(in *format.Input, l *format.Line) bool {
	match := format.SubmatchWith(l.Body, "ps", benchRate)
	switch {
	case b.bytes == 0:
		return false
	case match == nil:
		return b.perTrial && (strings.Contains(l.Body, "duration: ") || strings.Contains(l.Body, "-trial-"))
	case match[1] == "algbw":
		b.algbw = gigabytes(match[2], match[3])
	case match[1] == "algo throughput": // it counts what is sent and what is received
		b.algbw = gigabytes(match[2], match[3]) / 2
	default:
		b.addRow(in, l, b.bytes, b.algbw, gigabytes(match[2], match[3]))
		b.algbw, b.end = 0, l.Line
	}
	return true
}

func (b *benchOutput) takeEnd(l *format.Line) bool {
	if len(b.rows) == 0 || !strings.Contains(l.Body, "Elapsed time: ") && !strings.Contains(l.Body, "Legend: 1K") {
		return false
	}
	b.end = l.Line
	return true
}

func (b *benchOutput) addRow(in *format.Input, l *format.Line, size int64, algbw, busbw float64) {
	const fastest = 1e6
	switch {
	case algbw == 0: // too slow for two decimals, so that it has no time
	case busbw > 2.01*algbw+3*printedRounding || algbw > fastest || b.ranks > 1 && busbw < algbw-3*printedRounding:
		in.Doubt(l.Line, "a row of all_reduce_bench.py was passed over: its busbw and algbw do not fit each other")
	case in.Afford(l.Line):
		measured := parsed.Measurement{
			Micros: math.Round(float64(size)/algbw/10) / 100, AlgBandwidth: algbw, BusBandwidth: busbw,
		}
		row := parsed.Row{
			Bytes: size, Elements: size / 4, Datatype: "float", ReduceOp: "sum", OutOfPlace: measured, Line: l.Line,
		}
		b.rows = append(b.rows, &testRow{Row: row, halves: 1})
	}
}

func (b *benchOutput) Finish(in *format.Input) {
	const lastSize = 16 << 30
	if len(b.rows) == 0 {
		return
	}
	if b.perTrial {
		slices.SortStableFunc(b.rows, func(x, y *testRow) int {
			return cmp.Compare(x.OutOfPlace.Micros, y.OutOfPlace.Micros)
		})
		b.rows = b.rows[len(b.rows)/2:][:1]
	}
	last := b.rows[len(b.rows)-1]
	if last.Bytes == lastSize {
		b.end = cmp.Or(b.end, last.Line)
	}
	EndRuns(in)
	testsOf(in).next = testRun{program: string(parse.AllReduce), kind: parse.KindBench}
	run := beginRun(in, b.start, "")
	run.rows, run.Ranks, run.Groups = b.rows, min(b.ranks, parsed.MaxRanks), 1
	run.Version, run.Iterations, run.Unchecked, run.Blocking = b.version, b.trials, true, true
	run.Finished, run.Footer = b.end.Seen(), b.end
	EndRuns(in)
}
