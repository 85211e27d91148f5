package flight

import (
	"fmt"
	"strings"
	"unique"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// document is a dump as PyTorch lays it out, in either encoding.
type document struct {
	configs  map[string]config   // by the group's name
	counters map[string]counters // by the number that this rank gives the group
	entries  []entry
	// endless is true where the cut fell among the entries, so that the newest are lost.
	endless bool
}

type config struct {
	Description string `json:"desc"`
	Ranks       string `json:"ranks"` // "[0, 1, 2]"
}

// counters are the numbers of the last work that a group enqueued, and that its watchdog saw end.
type counters struct{ enqueued, completed int64 }

// entry is one record of the buffer.
type entry struct {
	Record      int64     `json:"record_id"`
	GroupID     int64     `json:"pg_id"`
	Group       [2]string `json:"process_group"` // its name and description
	Collective  int64     `json:"collective_seq_id"`
	P2P         int64     `json:"p2p_seq_id"`
	IsP2P       bool      `json:"is_p2p"`
	Name        string    `json:"profiling_name"`
	State       string    `json:"state"`
	Retired     bool      `json:"retired"`
	Created     int64     `json:"time_created_ns"`
	Completed   int64     `json:"time_discovered_completed_ns"`
	TimeoutMS   int64     `json:"timeout_ms"`
	readDetails func() details
}

// details are the parts of an entry that are read only if it is kept.
type details struct {
	Sizes  [][]int64 `json:"input_sizes"`
	Types  []string  `json:"input_dtypes"`
	Frames []frame   `json:"frames"` // the innermost first
}

type frame struct {
	Function string `json:"name"`
	File     string `json:"filename"`
	Line     int    `json:"line"`
}

func (d *document) add(e entry) error {
	if len(d.entries) == maxEntries {
		return fmt.Errorf("the dump exceeds the limit of %d entries; lower TORCH_FR_BUFFER_SIZE", maxEntries)
	}
	if e.Name == "" {
		return fmt.Errorf("entry %d of the dump names no operation", len(d.entries))
	}
	const maxNumber = 1 << 48 // leaves room to add and subtract
	if min(e.Record, e.Collective, e.P2P) < 0 || max(e.Record, e.Collective, e.P2P) > maxNumber {
		return fmt.Errorf("entry %d of the dump has a sequence number that no job reaches", len(d.entries))
	}
	e.Name = clipped(e.Name)
	d.entries = append(d.entries, e)
	return nil
}

func (d details) elements() int64 {
	const most = 1 << 50
	var total int64
	for _, tensor := range d.Sizes {
		count := int64(1)
		for _, length := range tensor {
			if length < 0 || length > 0 && count > most/length {
				return 0
			}
			count *= length
		}
		if total += count; total > most {
			return 0
		}
	}
	return total
}

// sites returns the two innermost frames of the user's own code. Where all of the program is installed as
// packages, they are the innermost outside PyTorch.
func (d details) sites() (site, caller parsed.Frame) {
	for _, foreign := range []func(string) bool{isInstalled, isRuntime} {
		for _, f := range d.Frames {
			file := clipped(f.File)
			if foreign(file) {
				continue
			}
			own := parsed.Frame{Function: shared(f.Function), File: shared(file), Line: f.Line}
			if site.File != "" {
				return site, own
			}
			site = own
		}
		if site.File != "" {
			break
		}
	}
	return site, parsed.Frame{}
}

func isInstalled(file string) bool { return isRuntime(file) || strings.Contains(file, "-packages/") }

// isRuntime reports whether a file is PyTorch's, Python's own, or not Python at all.
func isRuntime(file string) bool {
	standard := strings.Contains(file, "/lib/python") && !strings.Contains(file, "-packages/")
	ofTorch := strings.Contains(file, "-packages/torch/") || strings.Contains(file, "torch/distributed/")
	return standard || ofTorch || !strings.HasSuffix(file, ".py")
}

func clipped(text string) string { return text[:min(len(text), maxNameBytes)] }

// shared returns a name as it is kept: short, printable, and held once for all ranks.
func shared(text string) string { return unique.Make(words.Printable(clipped(text))).Value() }
