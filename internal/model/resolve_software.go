package model

import (
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// firstLoggedProcesses returns the processes of the first node that has a log.
func (r *resolver) firstLoggedProcesses() []*Process {
	for _, n := range r.nodes {
		if len(n.processes) > 0 {
			return n.processes
		}
	}
	return nil
}

// settleSoftware decides on the version, the variables and the plugins.
func (r *resolver) settleSoftware() {
	c, processes := r.cluster, r.firstLoggedProcesses()
	var version facts.Fact[parse.Version]
	c.Env = r.job.inventory.envNear(r.line)
	if r.table != nil {
		for _, setting := range r.table.Settings {
			c.Env[setting.Name] = facts.FromLog(setting.Value, setting.Line)
		}
		if c.RCCL = r.table.RCCL; r.table.Version != 0 {
			version = facts.Derive(r.table.Version)
		}
	}
	maps.Copy(c.Env, r.hints.Env)
	for _, process := range processes {
		version, c.RCCL = version.Or(process.Version), c.RCCL || process.RCCL
		// Unlike a host's faults, the variables of another launch say nothing of this one.
		if r.table == nil || r.own != nil || r.whatIf {
			maps.Copy(c.Env, process.Env)
		}
	}
	if r.whatIf {
		for name, value := range r.hints.Env {
			r.contradictedIf(len(processes) == 0 || processes[0].Env[name].Value != value.Value)
			c.Env[name] = value
		}
	}
	maps.DeleteFunc(c.Env, func(_ string, value facts.Fact[string]) bool { return value.Value == "" })
	if version = prefer(r, version, r.hints.Version); !version.Known() {
		version = facts.Assume(likelyVersion(r.model, processes))
		r.assume("NCCL is taken to be version %s; set --assume nccl=.", version.Value)
	}
	c.Version, c.Basis.Version, c.RCCL = version.Value, version.Origin, c.RCCL || r.model.GFX != ""
	c.TunerPlugin = said(processes, message.TunerInUse)
	refused := said(processes, message.NoMulticast)
	c.NoMulticast = !prefer(r, facts.Fact[bool]{Value: !refused, Origin: originIf(refused)}, r.hints.NVLS).Or(facts.Assume(true)).Value
	if r.whatIf && r.hints.NVLS.Value {
		delete(c.Env, "NCCL_NVLS_ENABLE")
	}
	r.contradictedIf(r.hints.NVLS.Known())
}

// likelyVersion is the usual version, unless the log counts its channels as only those before NVLS do.
func likelyVersion(model hardware.GPUModel, processes []*Process) parse.Version {
	for _, process := range processes {
		for _, rank := range process.Ranks {
			if counts := rank.Communicator.Counts; counts.Known() && counts.Value.NVLS < 0 {
				return parse.NewVersion(2, 16, 5)
			}
		}
	}
	// The tree search of 2.25 to 2.28 can fail on older GPUs, which a guess must not bring about.
	if model.SM > 0 && model.SM < 90 {
		return parse.NewVersion(2, 23, 4)
	}
	return hardware.UsualVersion
}

func originIf(shown bool) facts.Origin {
	if shown {
		return facts.Derived
	}
	return facts.Unknown
}

// settleStated takes over the decisions that the log records.
func (r *resolver) settleStated() {
	c := r.cluster
	if r.changed {
		return
	}
	if r.own == nil {
		// The channel count follows from the hosts, so that of another launch on all of them holds.
		for _, process := range r.firstLoggedProcesses() {
			for _, rank := range process.Ranks {
				size := rank.Communicator.Size
				if !r.whatIf && (!size.Known() || size.Value == c.Ranks()) {
					c.Stated.Counts = c.Stated.Counts.Or(rank.Communicator.Counts)
				}
			}
		}
		return
	}
	c.Stated = hardware.Stated{Counts: r.own.Counts, Table: r.own.Table, Choices: r.own.Choices}
	if len(r.own.Ranks) != c.Ranks() || !numberedByNode(r.own) {
		return
	}
	c.Stated.Rings = r.own.Rings()
	if !slices.ContainsFunc(r.own.Ranks, func(rank *Rank) bool { return !rank.Trees.Seen() }) {
		c.Stated.Trees = make([]summary.Trees, len(r.own.Ranks))
		for i, rank := range r.own.Ranks {
			c.Stated.Trees[i] = rank.Trees
		}
	}
}

// numberedByNode reports whether each host's ranks are consecutive, as those of a Cluster are.
func numberedByNode(c *Communicator) bool {
	seen := map[*Host]bool{}
	var current *Host
	for i, rank := range c.Ranks {
		host := rank.Process.Host
		if rank.Number != i || host != current && seen[host] {
			return false
		}
		if host != current {
			current, seen[host] = host, true
		}
	}
	return true
}
