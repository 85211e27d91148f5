package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const notSet = "not set"

// Incidental reports whether a variable only steers NCCL's output, or names something of one launch.
func Incidental(variable string) bool {
	return strings.HasPrefix(variable, "NCCL_DEBUG") || strings.Contains(variable, "_DUMP_FILE") ||
		slices.Contains([]string{"NCCL_COMM_ID", "NCCL_HOSTID", "NCCL_RAS_ADDR"}, variable)
}

// LogsVariables reports whether a run's log names the variables that NCCL read.
// Before 2.16 that takes NCCL_DEBUG_SUBSYS=ENV.
func LogsVariables(r *ncclscope.Result) bool {
	return hasLog(r) && slices.ContainsFunc(r.Hosts, func(host ncclscope.Host) bool {
		version, _ := parsed.VersionNamed(known(host.NCCL))
		return version.AtLeast(2, 16) || len(host.Variables) > 0
	})
}

// environment is what a run shows of its variables.
type environment struct {
	variables map[string]*variable
	// logging holds the hosts whose logs name each variable that NCCL read,
	// and listing those whose variables an input lists.
	logging, listing []string
	// listed is true where a listing or a command line shows variables, and complete where any that is set would show.
	listed, complete bool
}

// variable is where one variable stands in a run.
type variable struct {
	logged bool
	values map[string]bool
	hosts  map[string]bool // "" for the job as a whole
}

func (e *environment) add(name, value string, logged bool, hosts ...string) {
	v := e.variables[name]
	if v == nil {
		v = &variable{logged: logged, values: map[string]bool{}, hosts: map[string]bool{}}
		e.variables[name] = v
	}
	// What NCCL logs is what it took, so other places count only where no log shows the variable.
	if v.logged && !logged {
		return
	}
	v.values[cmp.Or(value, `""`)], v.hosts[""] = true, v.hosts[""] || len(hosts) == 0
	for _, host := range hosts {
		v.hosts[host] = true
	}
}

func environmentOf(r *ncclscope.Result) *environment {
	e, logs := &environment{variables: map[string]*variable{}}, LogsVariables(r)
	for _, host := range r.Hosts {
		if logs && (host.Logged || len(host.Variables) > 0) {
			e.logging = append(e.logging, host.Name)
		}
		for name, value := range host.Variables {
			e.add(name, value, true, host.Name)
		}
	}
	for _, o := range r.Observations {
		switch o.Subject {
		case ncclscope.SubjectVariable:
			e.add(o.Name, o.Value, false, o.Hosts...)
		case ncclscope.SubjectEnvironment:
			e.listing = o.Hosts
		}
	}
	for name, value := range r.Variables {
		if e.variables[name] == nil {
			e.add(name, value, false)
		}
	}
	for _, input := range r.Inputs {
		if slices.Contains(input.Kinds, parse.KindSettings) {
			// nccl.conf is only one of the places in which a variable may be set.
			e.listed, e.complete = true, e.complete || !strings.HasSuffix(input.Path, ".conf")
		}
	}
	e.listed = e.listed || slices.ContainsFunc(r.Benchmarks, func(b ncclscope.Benchmark) bool { return b.Command })
	noRun := !hasLog(r) && len(r.Benchmarks) == 0
	e.complete = e.complete || logs || noRun && len(e.variables) > 0
	return e
}

// lacking returns the hosts that do not show a variable which others show, and how many hosts could show it.
func (e *environment) lacking(name string) (hosts []string, of int) {
	v := e.variables[name]
	if v == nil {
		return nil, 0
	}
	all := e.listing
	if v.logged {
		all = e.logging
	}
	return slices.DeleteFunc(slices.Clone(all), func(host string) bool { return v.hosts[host] || v.hosts[""] }),
		len(all)
}

// value words a variable without host names, which are no difference. It is empty where that cannot be told.
func (e *environment) value(name string, other *environment) string {
	switch v := e.variables[name]; {
	case v != nil:
		return strings.Join(slices.Sorted(maps.Keys(v.values)), " or ")
	case e.complete, e.listed && other.listed && !other.variables[name].logged:
		return notSet
	}
	return ""
}

// compareVariables lists first the variables that were set or unset, which is the usual way to change a job.
func (c *Comparison) compareVariables(a, b *ncclscope.Result) {
	inA, inB := environmentOf(a), environmentOf(b)
	names := slices.AppendSeq(slices.Collect(maps.Keys(inA.variables)), maps.Keys(inB.variables))
	inBoth := func(name string) int {
		if inA.variables[name] == nil || inB.variables[name] == nil {
			return 0
		}
		return 1
	}
	slices.SortFunc(names, func(x, y string) int {
		return cmp.Or(cmp.Compare(inBoth(x), inBoth(y)), cmp.Compare(x, y))
	})
	for _, name := range slices.Compact(names) {
		if Incidental(name) {
			continue
		}
		valueA, valueB := inA.value(name, inB), inB.value(name, inA)
		// Some variables are logged by one rank alone, so hosts that lack one count only where no host did before,
		// or where there are as many hosts as before.
		lackA, hostsA := inA.lacking(name)
		lackB, hostsB := inB.lacking(name)
		likeHosts := hostsA == hostsB || min(len(lackA), len(lackB)) == 0 && min(hostsA, hostsB) > 1
		if len(lackA) != len(lackB) && likeHosts {
			valueA, valueB = valueA+butNotOn(lackA), valueB+butNotOn(lackB)
		}
		c.note(Variable, name, valueA, valueB)
	}
}

func butNotOn(hosts []string) string {
	if len(hosts) == 0 {
		return ""
	}
	return ", but not set on " + words.Hosts(hosts)
}
