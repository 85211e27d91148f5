// Package saved reads the runs of a JSON result that analyze, fleet or gate wrote, of this release or an earlier one.
package saved

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Result is a saved result.
var Result = format.FileFormat{
	Recognize: func(_ string, head []byte) bool { return resultStart.Match(head) }, Read: read,
}

var (
	resultStart = regexp.MustCompile(`\A\s*\{\s*"schema"\s*:\s*\d+\s*,\s*"(?:summary|status)"`)
	fleetStart  = regexp.MustCompile(`"fleet"\s*:\s*\{\s*"compares_hosts"\s*:\s*true`)
)

// IsOfFleet reports whether the start of a file is that of a saved result which compares hosts.
func IsOfFleet(head []byte) bool { return resultStart.Match(head) && fleetStart.Match(head) }

// result holds the fields that are read. Their names are part of the stored format.
type result struct {
	Schema     int               `json:"schema"`
	Analysis   *result           `json:"analysis"` // in the gate's JSON
	Fleet      *fleet            `json:"fleet"`
	Benchmarks []benchmark       `json:"benchmarks"`
	Variables  map[string]string `json:"variables"`
	Hosts      []host            `json:"hosts"`
}

type source struct {
	Path string `json:"path"`
	Line int    `json:"line"`
}

type fleet struct {
	Settings map[string]string `json:"settings"`
	Runs     []struct {
		Source     string            `json:"source"`
		Line       int               `json:"line"`
		Collective parse.Collective  `json:"collective"`
		Nodes      int               `json:"nodes"`
		Ranks      int               `json:"nranks"`
		GPU        string            `json:"gpu"`
		Hosts      []string          `json:"hosts"`
		Settings   map[string]string `json:"settings"`
		NIC        string            `json:"nic"`
		Device     string            `json:"device"`
		Slots      []string          `json:"slots"`
		Outcome    string            `json:"outcome"`
		Failed     bool              `json:"failed"`
		Bytes      int64             `json:"bytes"`
		BusBW      float64           `json:"busbw"`
		Expected   float64           `json:"expected_busbw"`
	} `json:"runs"`
}

type benchmark struct {
	Source     *source          `json:"source"` // nil for a prediction
	Collective parse.Collective `json:"collective"`
	Nodes      int              `json:"nodes"`
	Ranks      int              `json:"nranks"`
	Hosts      []string         `json:"hosts"`
	Options    []string         `json:"options"`
	Finished   bool             `json:"finished"`
	Rows       []struct {
		Bytes    int64   `json:"bytes"`
		BusBW    float64 `json:"measured_busbw"`
		InPlace  float64 `json:"in_place_busbw"`
		Expected float64 `json:"expected_busbw"`
	} `json:"rows"`
}

type host struct {
	Name      string            `json:"name"`
	NCCL      string            `json:"nccl"`
	GPU       string            `json:"gpu"`
	Variables map[string]string `json:"variables"`
}

func read(in *format.Input, content io.Reader) error {
	const maxBytes, schema = 512 << 20, 1
	limited := &io.LimitedReader{R: content, N: maxBytes}
	saved := &result{}
	err := json.UnmarshalRead(limited, saved)
	switch {
	case limited.N == 0:
		return fmt.Errorf("a saved result may have %d MiB at most; that of ncclscope fleet is much smaller",
			maxBytes>>20)
	case err != nil:
		return fmt.Errorf("the saved JSON is damaged: %w", err)
	case saved.Schema != schema:
		return fmt.Errorf("the saved JSON has schema %d, and this release reads schema %d", saved.Schema, schema)
	}
	saved = cmp.Or(saved.Analysis, saved)
	runs := saved.tableRuns()
	if saved.Fleet != nil {
		runs = saved.Fleet.runs()
	}
	if len(runs) == 0 {
		return errors.New("this saved result holds no run of nccl-tests")
	}
	for _, run := range runs {
		if in.Spend(format.RecordOverhead*(1+len(run.Hosts)+len(run.Settings)), parse.Line{}) {
			in.Docs.SavedRuns = append(in.Docs.SavedRuns, run)
		}
	}
	in.Found(parse.KindResult)
	return nil
}

func (f *fleet) runs() []parsed.SavedRun {
	var runs []parsed.SavedRun
	for _, run := range f.Runs {
		settings := map[string]string{}
		maps.Copy(settings, f.Settings)
		maps.Copy(settings, run.Settings)
		runs = append(runs, parsed.SavedRun{
			Source: parse.Line{Path: run.Source, Number: run.Line}, Collective: run.Collective, Nodes: run.Nodes,
			Ranks: run.Ranks,
			GPU:   run.GPU, Hosts: run.Hosts, Settings: settings, NIC: run.NIC, Device: run.Device, Slots: run.Slots,
			Outcome: run.Outcome, Failed: run.Failed,
			Points: []parsed.SavedPoint{{Bytes: run.Bytes, BusBW: run.BusBW, Expected: run.Expected}},
		})
	}
	return runs
}

// tableRuns reads a result that has no list of runs: that of one run, or of the first release.
// It has settings only by host, so a run is given those of its first host.
func (r *result) tableRuns() []parsed.SavedRun {
	hosts := map[string]host{}
	for _, h := range r.Hosts {
		hosts[h.Name] = h
	}
	var runs []parsed.SavedRun
	for _, b := range r.Benchmarks {
		if b.Source == nil {
			continue
		}
		run := parsed.SavedRun{
			Source: parse.Line{Path: b.Source.Path, Number: b.Source.Line}, Collective: b.Collective, Nodes: b.Nodes,
			Ranks: b.Ranks,
			Hosts: b.Hosts, Settings: map[string]string{}, Outcome: "unknown", Failed: !b.Finished && len(b.Rows) == 0,
		}
		if b.Finished {
			run.Outcome = "finished"
		}
		maps.Copy(run.Settings, r.Variables)
		if len(b.Hosts) > 0 {
			first := hosts[b.Hosts[0]]
			maps.Copy(run.Settings, first.Variables)
			run.GPU, run.Settings["release"] = first.GPU, first.NCCL
		}
		for _, option := range b.Options {
			flag, value, _ := strings.Cut(option, " ")
			run.Settings[flag] = cmp.Or(value, "1")
		}
		for _, row := range b.Rows {
			run.Points = append(run.Points, parsed.SavedPoint{Bytes: row.Bytes, BusBW: max(row.BusBW, row.InPlace),
				Expected: row.Expected})
		}
		runs = append(runs, run)
	}
	return runs
}
