// Package fleet explains a folder of nccl-tests runs by the fewest culprits: hosts, links, rails, and boundaries
// between groups of hosts.
//
// Runs that differ only in their hosts form a Series. Each series has a usual bandwidth, and a run is bad if it failed
// or fell well short of that. Bad runs are put down to a boundary, then to hosts, then to links.
// What is left is scatter.
// No expectation plays a part in this, so it works on hardware of which nothing is known.
package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Run is one nccl-tests table, or a launch that failed before it printed one.
type Run struct {
	Shape
	// Start is where it stands in the inputs, and Ending the line that shows a failure.
	Start, Ending parse.Line
	// Hosts is in the order of hostlist.Sorted. It is empty where the output does not name them all.
	Hosts []string
	// Mentioned holds the hosts that a run without Hosts names, such as the one that complained.
	Mentioned []string
	Settings  Settings
	// SettingsLogged is true where the variables come from NCCL's log, which shows each only once NCCL has read it.
	SettingsLogged bool
	// NIC is the one device that NCCL_IB_HCA allows, if it allows only one.
	NIC string
	// Device is the CUDA device, where each host used only that one.
	Device string
	// Slots holds the PCI addresses of the GPUs that it used, each once.
	Slots []string
	// Points holds what was measured, by rising size.
	Points []Point
	// Outcome is how its launch ended, in the words of the JSON output.
	Outcome string
	// Failed is true where it crashed, hung or gave wrong results. A run that was stopped or cut short has not failed.
	Failed bool
	// Table is its place among the job's benchmarks, or -1.
	Table int
	// Saved is the path of the saved result that it comes from, or empty for a log.
	Saved string
}

// Shape is what a run did, and on what hardware.
type Shape struct {
	Collective   parse.Collective
	Nodes, Ranks int
	GPU          string
}

// Name writes "all_reduce on 2 × 8 GPUs".
func (s Shape) Name() string {
	name := cmp.Or(string(s.Collective), "an unnamed collective")
	switch {
	case s.Ranks == 0:
		return name
	case s.Nodes > 1 && s.Ranks%s.Nodes == 0:
		return fmt.Sprintf("%s on %d × %s", name, s.Nodes, words.Count(s.Ranks/s.Nodes, "GPU"))
	default:
		return name + " on " + words.Count(s.Ranks, "GPU")
	}
}

// Point is the bandwidth at one size, in GB/s.
type Point struct {
	Bytes int64
	// BusBW is that of the faster half of the row, so that one disturbed cell blames nobody.
	BusBW float64
	// Expected is the replay's figure, or 0. It is only shown.
	Expected float64
	Line     parse.Line
}

// At returns the run's point of a size.
func (r *Run) At(bytes int64) (Point, bool) {
	i, found := slices.BinarySearchFunc(r.Points, bytes,
		func(p Point, bytes int64) int { return cmp.Compare(p.Bytes, bytes) })
	if !found {
		return Point{}, false
	}
	return r.Points[i], true
}

// Settings holds what a run was given besides its hosts: NCCL's variables by name, the flags of nccl-tests
// by their letter ("-g"), and NCCL's release. A default value is left out.
type Settings map[string]string

// Release is the key of NCCL's release in Settings.
const Release = "release"

// Word writes one setting as a user would: "NCCL_ALGO=Tree", "-g 8", "release 2.27.7".
func Word(name, value string) string {
	switch {
	case value == "" && name == Release:
		return "an unknown release"
	case value == "" && flagDefaults[name] != "":
		return name + " " + flagDefaults[name]
	case value == "":
		return "no " + name
	case name == Release || isFlag(name):
		return name + " " + value
	default:
		return name + "=" + value
	}
}

var flagDefaults = map[string]string{"-d": "float", "-o": "sum", "-g": "1", "-t": "1", "-m": "1"}

func isFlag(name string) bool { return strings.HasPrefix(name, "-") }

// Words writes every setting, by name.
func (s Settings) Words() []string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		all = append(all, Word(name, s[name]))
	}
	return all
}

func (s Settings) key() string { return strings.Join(s.Words(), "\x00") }

// Only returns the settings that have one of these names.
func (s Settings) Only(names []string) Settings {
	kept := Settings{}
	for _, name := range names {
		if value, set := s[name]; set {
			kept[name] = value
		}
	}
	return kept
}

// differing returns the names of the settings in which these are not all alike.
func differing(all ...Settings) []string {
	alike, first := map[string]int{}, Settings{}
	for _, settings := range all {
		for name, value := range settings {
			if _, seen := first[name]; !seen {
				first[name] = value
			}
			if first[name] == value {
				alike[name]++
			}
		}
	}
	maps.DeleteFunc(alike, func(_ string, count int) bool { return count == len(all) })
	return slices.Sorted(maps.Keys(alike))
}

// groupBy sorts items into groups of equal key, in the order in which the keys first occur.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	place := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := place[k]; !seen {
			place[k], groups = len(groups), append(groups, nil)
		}
		groups[place[k]] = append(groups[place[k]], item)
	}
	return groups
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func count[T any](items []T, counts func(T) bool) int {
	n := 0
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}
