package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const notSet = "not set"

// Incidental reports whether a variable only steers NCCL's output, or names something of one launch.
func Incidental(variable string) bool {
	return strings.HasPrefix(variable, "NCCL_DEBUG") || strings.Contains(variable, "_DUMP_FILE") ||
		slices.Contains([]string{"NCCL_COMM_ID", "NCCL_HOSTID", "NCCL_RAS_ADDR"}, variable)
}

// LogsVariables reports whether a run's log names the variables that NCCL read. Before 2.16 that takes NCCL_DEBUG_SUBSYS=ENV.
func LogsVariables(r *ncclscope.Result) bool {
	return hasLog(r) && slices.ContainsFunc(r.Hosts, func(host ncclscope.Host) bool {
		version, _ := parse.VersionNamed(known(host.NCCL))
		return version.AtLeast(2, 16) || len(host.Variables) > 0
	})
}

// environment is what a run shows of its variables.
type environment struct {
	// hosts holds, by name and value, the hosts that have it. The job as a whole is the host "".
	hosts map[string]map[string][]string
	// logging holds the hosts whose logs name each variable that NCCL read.
	logging []string
	// listed is true where a listing or a command line shows variables, and complete where it would show any.
	listed, complete bool
}

func environmentOf(r *ncclscope.Result) environment {
	e := environment{hosts: map[string]map[string][]string{}}
	add := func(name, value string, hosts ...string) {
		if value = cmp.Or(value, `""`); e.hosts[name] == nil {
			e.hosts[name] = map[string][]string{}
		}
		e.hosts[name][value] = append(e.hosts[name][value], hosts...)
	}
	logs := LogsVariables(r)
	for _, host := range r.Hosts {
		if logs && (host.Logged || len(host.Variables) > 0) {
			e.logging = append(e.logging, host.Name)
		}
		for name, value := range host.Variables {
			add(name, value, host.Name)
		}
	}
	// What NCCL logs is what it took, so the other places count only for the variables that no log shows.
	logged := maps.Clone(e.hosts)
	for _, o := range r.Observations {
		if o.Subject == ncclscope.SubjectVariable && logged[o.Name] == nil {
			add(o.Name, o.Value, "")
		}
	}
	for name, value := range r.Variables {
		if e.hosts[name] == nil {
			add(name, value, "")
		}
	}
	for _, input := range r.Inputs {
		if slices.Contains(input.Kinds, parse.KindSettings) {
			// nccl.conf is only one of the places in which a variable may be set.
			e.listed, e.complete = true, e.complete || !strings.HasSuffix(input.Path, ".conf")
		}
	}
	for _, b := range r.Benchmarks {
		e.listed = e.listed || b.Command
	}
	e.complete = e.complete || logs || !hasLog(r) && len(r.Benchmarks) == 0 && len(e.hosts) > 0
	return e
}

// lacking returns the hosts whose logs do not show a variable that other hosts' logs do.
func (e environment) lacking(name string) []string {
	has := map[string]bool{}
	for _, hosts := range e.hosts[name] {
		for _, host := range hosts {
			has[host] = true
		}
	}
	if len(has) == 0 || has[""] {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(e.logging), func(host string) bool { return has[host] })
}

// isOnlyListed reports whether a variable stands in a listing or on a command line, and in no log.
func (e environment) isOnlyListed(name string) bool {
	for _, hosts := range e.hosts[name] {
		return slices.Contains(hosts, "")
	}
	return false
}

// value words a variable without host names, which are no difference. It is empty where that cannot be told.
func (e environment) value(name string, other environment) string {
	values := slices.Sorted(maps.Keys(e.hosts[name]))
	switch {
	case len(values) > 0:
		return strings.Join(values, " or ")
	case e.complete, e.listed && other.listed && other.isOnlyListed(name):
		return notSet
	}
	return ""
}

// compareVariables lists first the variables that were set or unset, which is the usual way to change a job.
func (c *Comparison) compareVariables(a, b *ncclscope.Result) {
	inA, inB := environmentOf(a), environmentOf(b)
	names := slices.AppendSeq(slices.Collect(maps.Keys(inA.hosts)), maps.Keys(inB.hosts))
	inBoth := func(name string) int { return min(1, len(inA.hosts[name]), len(inB.hosts[name])) }
	slices.SortFunc(names, func(x, y string) int { return cmp.Or(cmp.Compare(inBoth(x), inBoth(y)), cmp.Compare(x, y)) })
	for _, name := range slices.Compact(names) {
		if Incidental(name) {
			continue
		}
		valueA, valueB := inA.value(name, inB), inB.value(name, inA)
		// Some variables are logged by one rank alone, so hosts that lack one count only where no host did before,
		// or where there are as many hosts as before.
		lackA, lackB := inA.lacking(name), inB.lacking(name)
		likeHosts := len(inA.logging) == len(inB.logging) || min(len(lackA), len(lackB)) == 0 && min(len(inA.logging), len(inB.logging)) > 1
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
