// Package variables knows NCCL's environment variables: what each is for, and which releases read it.
package variables

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Kind says what a variable is meant for.
type Kind string

// The kinds.
const (
	Site      Kind = "site"      // describes the cluster, and may stay set
	Logging   Kind = "logging"   // changes what is printed, and not what is done
	Tuning    Kind = "tuning"    // trades one thing for another, and should be measured
	Debugging Kind = "debugging" // turns a feature off or overrides a choice
	Internal  Kind = "internal"  // read by NCCL, and not described here
)

// String names the kind for a reader.
func (k Kind) String() string {
	return map[Kind]string{Site: "site setting", Logging: "logging", Tuning: "tuning knob", Debugging: "debugging switch", Internal: "internal setting"}[k]
}

// Variable is one entry of the table.
type Variable struct {
	Name    string
	Kind    Kind
	Summary string
	Default string // empty where it has none, or it depends on the machine or the release
	// Since and Until are the first and the last release that reads it, with a patch number of 0. Zero sets no bound.
	Since, Until parse.Version
	Successor    string // the variable that took its place
	Reader       string // what reads it, if not NCCL: "PyTorch"
	PerHost      bool   // it may rightly differ between the hosts of a job
}

//go:embed variables.txt
var tableFile string

var table = sync.OnceValue(func() []Variable {
	var all []Variable
	for line := range strings.Lines(tableFile) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		fields := strings.Split(strings.TrimSpace(line), "|")
		kind, perHost := strings.CutSuffix(fields[1], "*")
		since, _ := parsed.VersionNamed(fields[2])
		until, _ := parsed.VersionNamed(fields[3])
		all = append(all, Variable{
			Name: fields[0], Kind: Kind(kind), PerHost: perHost, Since: since, Until: until, Default: fields[4], Successor: fields[5], Reader: fields[6],
			Summary: cmp.Or(fields[7], "A setting of NCCL's inner workings. Leave it unset unless NCCL's maintainers or your vendor ask for it."),
		})
	}
	slices.SortFunc(all, func(a, b Variable) int { return cmp.Compare(a.Name, b.Name) })
	return all
})

// All lists the variables by name.
func All() []Variable { return slices.Clone(table()) }

// Lookup finds a variable by its exact name.
func Lookup(name string) (Variable, bool) {
	i, found := slices.BinarySearchFunc(table(), name, func(v Variable, name string) int {
		return cmp.Compare(v.Name, name)
	})
	if !found {
		return Variable{}, false
	}
	return table()[i], true
}

// Closest returns the variable that an unknown name is probably a slip for: one that it differs
// from only in case, underscores or the order of its words, or by a letter or two.
func Closest(name string) (string, bool) {
	// The table holds only some of the variables of PyTorch and RCCL, so a near miss among theirs may be real.
	if !strings.HasPrefix(strings.ToUpper(name), "NCCL_") {
		return "", false
	}
	// Short names lie close together: NCCL_NET is two letters from many things.
	const longName = 14
	closest, least := "", 2
	if len(name) >= longName {
		least = 3
	}
	for _, v := range table() {
		if v.Name == name {
			return "", false
		}
		if distance := slip(strings.ToUpper(name), v.Name); distance < least && v.Until == 0 && strings.HasPrefix(v.Name, "NCCL_") {
			closest, least = v.Name, distance
		}
	}
	return closest, closest != ""
}

func slip(a, b string) int {
	sorted := func(name string) []string { return slices.Sorted(strings.SplitSeq(name, "_")) }
	letters := func(name string) []byte { return slices.Sorted(slices.Values([]byte(name))) }
	distance := levenshtein.ComputeDistance(a, b)
	switch {
	case slices.Equal(sorted(a), sorted(b)), strings.ReplaceAll(a, "_", "") == strings.ReplaceAll(b, "_", ""):
		return 0
	case distance == 2 && slices.Equal(letters(a), letters(b)):
		return 1 // two letters have changed places
	}
	return distance
}

// IgnoredBy says why a release does not read the variable, as the rest of a sentence that starts with
// its name. It is empty if the release does. An unknown release, 0, is taken to be a recent one.
func (v Variable) IgnoredBy(version parse.Version) string {
	release := func(version parse.Version) string { return strings.TrimSuffix(version.String(), ".0") }
	// A variable that went only lately may well be read by a release that is unknown.
	longGone := !v.Until.AtLeast(2, 12)
	switch {
	case version != 0 && version < v.Since:
		return fmt.Sprintf("is read from NCCL %s on, and this is %s", release(v.Since), version)
	case v.Until == 0, version == 0 && !longGone, version != 0 && version/100 <= v.Until/100:
		return ""
	case v.Successor != "":
		return fmt.Sprintf("was last read by NCCL %s; %s took its place", release(v.Until), v.Successor)
	default:
		return "was last read by NCCL " + release(v.Until)
	}
}
