package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
)

var ll128Unsupported = register(&rule{
	Doc: Doc{
		ID: "ll128-unsupported", Severity: Error,
		Title: "NCCL_PROTO allows a protocol where it can corrupt data",
		Evidence: "NCCL_PROTO enables LL128, by name or by excluding only others (^LL, ^Simple), where that version of NCCL would refuse it: for the GPU architecture, for mixed GPUs, for PCIe between GPUs, or for a path to the NIC that is not direct. It is a warning where the refusal rests on assumed hardware. " +
			"Or it allows LL or LL128 on a fabric that does not deliver bytes in order, as EFA on p4d: the OFI plugin forces Simple there, but not over a value of yours.",
		NotThis: "NCCL_PROTO=^LL128 on InfiniBand or RoCE. NVLink with GPUDirect RDMA under one PCIe switch, where NCCL would use LL128 by itself. The value that Google prescribes for its networks.",
		Fix:     "Unset NCCL_PROTO, and distrust the results computed with it.",
	},
	byLaunch: true, stage: stageWrongResults, explains: slowness | wrongValues,
	run: func(p *pass) {
		forcesLL128 := func(s *model.Setting) bool { return s.Allows(parse.LL128) && !p.isPrescribed(s) }
		if p.reportRemovedGuard() || p.Setting("NCCL_PROTO", forcesLL128) == nil {
			return
		}
		forced, refusal, sure := p.ll128ByPlan()
		if forced == nil || !sure {
			if byRoute, reason := p.ll128ByRoute(); byRoute != nil {
				forced, refusal, sure = byRoute, reason, true
			}
		}
		if forced == nil {
			return
		}
		finding := Finding{
			Message:  forced.String() + " forces LL128 where it can corrupt data silently",
			Detail:   fmt.Sprintf("LL128 relies on 128-byte stores arriving whole, and NCCL would not use it here: %s. The errors come and go, so a check that passes clears nothing.", refusal),
			Confirm:  confirmCorruption,
			Evidence: []parse.Line{p.quote(forced), p.indirectRoute()},
			Repair:   unset("NCCL_PROTO"),
		}
		if !sure {
			finding.Severity = Warning
			finding.Detail = sentences(finding.Detail,
				"That rests on assumed hardware: add nvidia-smi topo -m and an INFO log to settle it.")
		}
		p.report(finding)
	},
})

// nccl-tests checks as many iterations as -c says. Those of -n are only timed.
const confirmCorruption = "Run all_reduce_perf -c 1000 with the variable and without, and compare #wrong."

// reportRemovedGuard reports an NCCL_PROTO that keeps the OFI plugin from holding NCCL to Simple,
// and whether there is one.
func (p *pass) reportRemovedGuard() bool {
	for _, n := range p.Nodes {
		protocols, warned := p.SettingOn(n, "NCCL_PROTO"), n.LineOf(message.OFIGuardRemoved)
		unguarded := protocols != nil && (protocols.Allows(parse.LL) || protocols.Allows(parse.LL128))
		if onOneHost := n.GPUs > 0 && !n.MultiNode; onOneHost || !unguarded && !warned.Seen() {
			continue
		}
		proof := cmp.Or(warned, n.LineOf(message.OFINeedsSimple), n.LineOf(message.OFIWithoutGDR))
		// The plugin says nothing where the fabric keeps the order, as it does from Hopper's instances on.
		suspected := !n.Has(message.OFIProvider) && p.NetworkOf(n) == hardware.EFA && n.Model.SM > 0 && n.Model.SM < 90
		if !proof.Seen() && !suspected {
			continue
		}
		const removesGuard = " removes the network plugin's guard against silent corruption"
		finding := Finding{
			Severity: errorIf(proof.Seen()), Confirm: confirmCorruption, Repair: unset("NCCL_PROTO"),
			Message: "NCCL_PROTO" + removesGuard,
			Detail: "LL and LL128 rely on bytes arriving in order, which this fabric does not promise. The OFI plugin therefore forces Simple, " +
				"but leaves alone any value that is already set, even ^LL128. The errors come and go, so a check that passes clears nothing.",
			Fix:      "Unset NCCL_PROTO, or set it to Simple, and distrust the results computed without that.",
			Evidence: []parse.Line{proof},
		}
		if protocols != nil {
			finding.Message = protocols.String() + removesGuard
			finding.Evidence = []parse.Line{p.quote(protocols), proof}
		}
		if !proof.Seen() {
			finding.Detail += " That this instance is of that kind rests on its GPUs: the plugin's lines in an INFO log would settle it."
		}
		p.report(finding)
		return true
	}
	return false
}

// ll128ByPlan returns NCCL_PROTO where it overrides NCCL's check on one of the job's clusters, with the check's reason.
func (s *scope) ll128ByPlan() (forced *model.Setting, refusal string, sure bool) {
	for _, cluster := range s.clustersWithProtocol() {
		if plan, err := predict.New(cluster); err == nil && plan.LL128.Forced {
			value := cluster.Env["NCCL_PROTO"]
			sure = cluster.Basis.GPU > facts.Assumed || cluster.Network == hardware.Socket
			return &model.Setting{Name: "NCCL_PROTO", Value: value.Value, Line: value.Line}, plan.LL128.Refused, sure
		}
	}
	return nil, "", false
}

// ll128ByRoute needs no knowledge of the hardware: no version of NCCL allows LL128 through host memory.
func (s *scope) ll128ByRoute() (forced *model.Setting, refusal string) {
	for _, n := range s.Nodes {
		protocols := s.SettingOn(n, "NCCL_PROTO")
		if protocols == nil || !indirectRouteOf(n).Seen() || n.RunsRCCL() {
			continue
		}
		selected, err := parsed.SelectProtocols(protocols.Value, n.Host.Version.Value)
		if err != nil {
			continue
		}
		if on, _ := selected.Sets(parse.AllReduce, string(parse.LL128)); on {
			return protocols, "the data pass through host memory"
		}
	}
	return nil, ""
}

func indirectRouteOf(n *model.Node) parse.Line {
	if n.Direct.Count > 0 {
		return cmp.Or(n.SHM.Line(), n.Sockets.Line())
	}
	return cmp.Or(n.SHM.Line(), n.Sockets.Line(), n.StagedReceive)
}

// indirectRouteOf returns a connection that goes through host memory, if the log has one.
func (s *scope) indirectRoute() parse.Line {
	var line parse.Line
	for _, n := range s.Nodes {
		line = cmp.Or(line, indirectRouteOf(n))
	}
	return line
}

// maxPlanned bounds the clusters that one rule plans, as a folder may hold thousands of runs.
const maxPlanned = 16

// clustersWithProtocol returns those that ran with NCCL_PROTO: of the benchmarks,
// and of each launch's widest communicator.
func (s *scope) clustersWithProtocol() []*hardware.Cluster {
	var clusters []*hardware.Cluster
	add := func(cluster *hardware.Cluster) {
		if cluster != nil && cluster.Ranks() > 1 && cluster.Env["NCCL_PROTO"].Value != "" &&
			len(clusters) < maxPlanned {
			clusters = append(clusters, cluster)
		}
	}
	for _, benchmark := range s.job.Benchmarks {
		add(benchmark.Cluster)
	}
	for _, launch := range s.job.Launches {
		printed := slices.ContainsFunc(launch.Processes, func(p *model.Process) bool {
			return p.Env["NCCL_PROTO"].Known()
		})
		if len(launch.Communicators) == 0 || len(clusters) == maxPlanned ||
			!printed && !s.job.Env["NCCL_PROTO"].Known() {
			continue
		}
		widest := slices.MaxFunc(launch.Communicators, func(a, b *model.Communicator) int {
			return cmp.Compare(a.Size.Value, b.Size.Value)
		})
		if cluster, err := s.job.ClusterOf(widest); err == nil {
			add(cluster)
		}
	}
	if s.HardwareOnly() && len(s.job.Topologies) > 0 {
		if cluster, err := s.job.WhatIf(0); err == nil {
			add(cluster)
		}
	}
	return clusters
}
