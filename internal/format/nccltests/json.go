package nccltests

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// JSONReport is what nccl-tests writes with -J.
var JSONReport = format.LineFormat{Keywords: testsJSONKeywords, Read: readTestsJSON}

var testsJSONKeywords = format.Keywords(`"start_time"`, `"minimum_bytes"`)

const (
	maxJSONBytes        = 32 << 20
	maxDevicesOfProcess = 256
)

// testsReport is the file that nccl-tests writes with -J.
type testsReport struct {
	Args    []string `json:"args"`
	Env     []string `json:"env"`
	Version int      `json:"nccl_version"`
	Config  struct {
		Threads    int   `json:"nthreads"`
		GPUs       int   `json:"ngpus"`
		MaxBytes   int64 `json:"maximum_bytes"`
		Iterations int   `json:"iterations"`
		Validation int   `json:"validation"`
		Graph      int   `json:"graph"`
		Devices    []struct {
			Rank   int    `json:"rank"`
			Group  int    `json:"group"`
			PID    int    `json:"pid"`
			Host   string `json:"hostname"`
			Device int    `json:"device"`
			BusID  string `json:"device_hex"`
			GPU    string `json:"device_info"`
		} `json:"devices"`
	} `json:"config"`
	Results []struct {
		Size       int64       `json:"size"`
		Count      int64       `json:"count"`
		Type       string      `json:"type"`
		ReduceOp   string      `json:"redop"`
		Root       string      `json:"root"`
		OutOfPlace *reportHalf `json:"out_of_place"`
		InPlace    *reportHalf `json:"in_place"`
	} `json:"results"`
	OutOfBounds *struct {
		Count int `json:"count"`
	} `json:"out_of_bounds"`
}

type reportHalf struct {
	Time    reportFigure  `json:"time"`
	CPUTime reportFigure  `json:"cpu_time"`
	Alg     reportFigure  `json:"alg_bw"`
	Bus     reportFigure  `json:"bus_bw"`
	Wrong   *reportFigure `json:"nwrong"`
}

// reportFigure is a number, or "nan", which reads as 0.
type reportFigure float64

func (f *reportFigure) UnmarshalJSON(text []byte) error {
	value, _ := format.Figure(string(text))
	*f = reportFigure(value)
	return nil
}

func (h *reportHalf) measurement() (parsed.Measurement, bool) {
	if h == nil {
		return parsed.Measurement{}, true
	}
	half := parsed.Measurement{
		Micros: float64(max(h.Time, h.CPUTime)), AlgBandwidth: float64(h.Alg), BusBandwidth: float64(h.Bus),
	}
	if h.Wrong != nil {
		half.Wrong = int64(*h.Wrong)
	}
	return half, h.Wrong == nil
}

// jsonBlock gathers a report. nccl-tests writes one line, and people pass it through jq.
type jsonBlock struct {
	text     strings.Builder
	start    parse.Line
	depth    int
	inString bool
}

func readTestsJSON(in *format.Input, l *format.Line) bool {
	at := strings.Index(l.Body, `"start_time"`)
	if before := strings.TrimSpace(l.Body[:max(at, 0)]); at < 0 || before != "" && !strings.HasPrefix(before, `{"version"`) && !strings.HasPrefix(before, `{ "version"`) {
		if strings.Contains(l.Body, `"minimum_bytes"`) {
			in.Loss(parse.Line{Path: l.Path, Number: l.Number}, "the nccl-tests JSON was passed over: its start is missing or its keys were sorted; give the file as nccl-tests wrote it")
			in.CopyAs(`"minimum_bytes"`)
			return true
		}
		return false
	}
	first := *l
	first.Body = "{" + l.Body[at:]
	start := l.Line
	start.Text, _, _ = strings.Cut(start.Text, `"args"`) // what follows is the command and the whole environment
	return in.Start(&first, &jsonBlock{start: start}, 0)
}

func (b *jsonBlock) Take(in *format.Input, l *format.Line) bool {
	if b.text.Len() > 0 && (b.depth <= 0 || !b.isReport()) || b.text.Len() > maxJSONBytes ||
		!in.Spend(len(l.Body), l.Line) {
		return false
	}
	text := l.Body
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case b.inString && c == '\\':
			i++
		case c == '"':
			b.inString = !b.inString
		case !b.inString && c == '{':
			b.depth++
		case !b.inString && c == '}':
			b.depth--
		}
	}
	b.text.WriteString(text)
	in.CopyAs("")
	return b.isReport()
}

// isReport tells the report from other JSON with a start time, by the key that follows.
func (b *jsonBlock) isReport() bool {
	head := b.text.String()
	parts := strings.SplitN(head[:min(len(head), 256)], `"`, 7)
	return len(parts) < 7 || parts[5] == "args"
}

func (b *jsonBlock) Finish(in *format.Input) {
	text := b.text.String()
	if !b.isReport() || !strings.Contains(text, `"nccl_version"`) {
		return
	}
	in.CopyAsRecords()
	var report testsReport
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true))
	err := json.UnmarshalDecode(decoder, &report)
	switch mismatch, isMismatch := errors.AsType[*json.SemanticError](err); {
	case len(text) > maxJSONBytes:
		in.Loss(b.start, "the nccl-tests JSON was passed over: it exceeds the limit of %d MiB", maxJSONBytes>>20)
	case isMismatch:
		in.Loss(b.start, "the nccl-tests JSON was passed over: its field %s holds a %s",
			words.Printable(mismatch.JSONPointer.LastToken()), mismatch.JSONKind)
	case err != nil:
		in.Loss(b.start, "the nccl-tests JSON was passed over: it is cut short or damaged, as after a run that did not end; give the run's standard output")
	default:
		addReport(in, &report, b.start)
	}
}

func addReport(in *format.Input, report *testsReport, line parse.Line) {
	EndRuns(in)
	next := &testsOf(in).next
	*next = testRun{}
	if len(report.Args) > 0 {
		next.program = report.Args[0][strings.LastIndexAny(report.Args[0], `/\`)+1:]
		next.Command = line
		next.takeOptions(report.Args[1:])
	}
	for _, variable := range report.Env {
		if name, value, _ := strings.Cut(variable, "="); format.IsVariable(name) {
			next.own = format.WithSetting(next.own,
				parsed.Setting{Name: name, Value: format.Shortened(value), Line: line})
		}
	}
	run, config := beginRun(in, line, ""), report.Config
	run.Version, run.Threads, run.GPUsPerThread = versionFromCode(min(max(report.Version, 0), 999999)), config.Threads, config.GPUs
	run.MaxBytes, run.Iterations, run.Unchecked, run.CUDAGraph = config.MaxBytes, config.Iterations, config.Validation == 0, config.Graph > 0
	// The report lists only the first GPU of each process.
	perProcess := 1
	if min(config.Threads, config.GPUs) > 0 && max(config.Threads, config.GPUs) <= maxDevicesOfProcess {
		perProcess = config.Threads * config.GPUs
	}
	for _, device := range config.Devices {
		for i := 0; i < perProcess && device.Rank >= 0 && device.Rank < parsed.MaxRanks && in.Afford(line); i++ {
			run.Devices = append(run.Devices, parsed.TestDevice{Rank: device.Rank + i, Group: device.Group, PID: device.PID, Device: device.Device + i,
				Host: device.Host, GPU: device.GPU, Line: line})
			if i == 0 {
				run.Devices[len(run.Devices)-1].BusID = device.BusID
			}
		}
	}
	for _, result := range report.Results {
		row := &testRow{Row: parsed.Row{Bytes: result.Size, Elements: result.Count, Datatype: result.Type, ReduceOp: result.ReduceOp, Line: line},
			root: format.WholeNumber(strings.TrimSpace(result.Root)), hasRoot: true, halves: 2}
		run.layout.cpuTime = run.layout.cpuTime || result.InPlace != nil && result.InPlace.CPUTime > 0
		row.OutOfPlace, row.unchecked[0] = result.OutOfPlace.measurement()
		row.InPlace, row.unchecked[1] = result.InPlace.measurement()
		if result.OutOfPlace == nil {
			row.OutOfPlace, row.InPlace, row.halves = row.InPlace, parsed.Measurement{}, 1
		}
		if slices.IsSorted([]int64{0, row.Elements, row.Bytes, maxRowBytes}) && row.OutOfPlace.Micros > 0 &&
			testTypeBytes[row.Datatype] > 0 {
			if in.Afford(line) {
				run.rows = append(run.rows, row)
			}
		} else if row.Bytes != 0 {
			in.Doubt(line, "a row of the nccl-tests JSON was passed over: its size, type or time is unreadable")
		}
	}
	if report.OutOfBounds != nil {
		run.Finished, run.OutOfBounds, run.Footer = true, report.OutOfBounds.Count, line
	}
	EndRuns(in)
}
