package rules

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

var p2pHang = register(&rule{
	Doc: Doc{
		ID: "p2p-hang", Severity: Error, Title: "Peer-to-peer transfers over PCIe do not arrive",
		Evidence: "Every rank reaches Init COMPLETE, channels go via P2P over PCIe, nothing warns, and the first collective never ends. ACS redirection or IOMMU faults support it. From a log alone it is a suspicion.",
		NotThis:  "GPUs that are joined by NVLink. Some ranks missing from the timeout (straggler). ACS on a machine that works.",
		Fix:      "Turn off PCI ACS, or IO virtualization (VT-d, AMD-Vi), in the BIOS, or boot with iommu=pt; then power-cycle. On GeForce cards, which have no peer-to-peer, update the driver.",
		Traits:   Traits{Hops: HopsP2P},
	},
	stage: stageHang, needs: []*rule{initIncomplete}, yields: true, diagnose: checkP2P,
})

func checkP2P(l *launch) *Finding {
	stall := l.firstCollectiveStalls()
	if !stall.Seen() || l.firstSeriousWarn() != nil || l.SpansHosts() && !l.Redirection.Seen() {
		return nil
	}
	f := l.peerToPeerOverPCIe()
	if f == nil {
		return nil
	}
	f.Evidence = append(f.Evidence, stall)
	f.Severity = errorIf(l.troubled)
	f.Message = "The first collective hangs" + atHosts(f.Hosts) + ", probably in peer-to-peer over PCIe"
	f.Detail = "No rank is missing and none reports an error. That is how it looks when ACS or an IOMMU diverts the writes between GPUs."
	if acs := l.Redirection; acs.Seen() {
		f.Detail, f.Evidence = f.Detail+" lspci shows ACS redirection on a bridge.", append(f.Evidence, acs)
	}
	if i := slices.IndexFunc(l.job.KernelLog, func(r model.Event) bool { return r.Match.Is(message.IOMMUFault) }); i >= 0 {
		f.Detail, f.Evidence = f.Detail+" The kernel log has faults of the IOMMU.", append(f.Evidence, l.job.KernelLog[i].Line)
	}
	if !l.troubled {
		f.Detail += " A log that was cut at this point looks the same."
	}
	f.Confirm = "Run again with NCCL_P2P_DISABLE=1. If that works, peer-to-peer is the cause."
	f.Workaround = "Keep NCCL_P2P_DISABLE=1. Traffic then goes through host memory, with less bandwidth and more latency."
	return f
}

// peerToPeerOverPCIe starts the finding if every rank is set up to use that.
// Without an INFO log, a matrix with no NVLink has to do.
func (l *launch) peerToPeerOverPCIe() *Finding {
	if p2p := l.ConnectionBy(parse.P2P); p2p != nil {
		if l.usesNVLink() || slices.ContainsFunc(l.Processes, func(p *model.Process) bool { return !p.Initialized() }) {
			return nil
		}
		return &Finding{Hosts: hostsOfProcesses(l.Processes), Evidence: []parse.Line{p2p.Line()}}
	}
	matrix := l.GPUMatrix
	hosts := blame(slices.Collect(l.Workers())).Hosts
	if l.hasInfoLog() || matrix == nil || len(setOf(hosts)) > 1 ||
		len(l.Events[parsed.EventTimeout]) > len(matrix.GPUs) ||
		matrix.JoinsAny() {
		return nil
	}
	return &Finding{Hosts: hosts, Evidence: []parse.Line{matrix.GPUs[0].Line}}
}

// firstCollectiveStalls returns the line that shows that no collective has ever finished.
func (l *launch) firstCollectiveStalls() parse.Line {
	if table := l.EmptyTable(); table != nil && !l.MovedData() && !l.HasEvent(parsed.EventNCCLError, parsed.EventCUDAError) {
		return cmp.Or(l.FirstEvent(parsed.EventStopped), table.Start)
	}
	timeouts := l.Events[parsed.EventTimeout]
	if len(timeouts) == 0 ||
		slices.ContainsFunc(timeouts, func(r model.Event) bool { return r.Sequence > 1 || r.Sequence < 0 }) {
		return parse.Line{}
	}
	return timeouts[0].Line
}

// usesNVLink reports whether the GPUs of the launch are known to be joined by NVLink or xGMI alone.
func (l *launch) usesNVLink() bool {
	if matrix := l.GPUMatrix; matrix != nil {
		return !l.crossesPCIe(matrix)
	}
	n, intra := l.NodeOf(l.Processes[0].Host), l.job.Hints.Intra.Value
	return n.OnBoard() || n.Has(message.Multicast) || intra == hardware.IntraNVSwitch ||
		intra == hardware.IntraNVLink || intra == hardware.IntraXGMI ||
		!l.hasConnection(func(c *summary.Connection) bool {
			// NCCL reads instead of writing only between Ampere GPUs that NVLink joins.
			return c.Route.Transport == parse.P2P && !c.Route.Reads()
		})
}

// crossesPCIe reports whether the matrix has no NVLink between two GPUs that a P2P connection joins.
func (l *launch) crossesPCIe(matrix *parsed.Matrix) bool {
	return l.hasConnection(func(c *summary.Connection) bool {
		from, to := l.WorkerOfRank(int(c.From)).Device, l.WorkerOfRank(int(c.To)).Device
		if min(from, to) < 0 || max(from, to) >= len(matrix.GPUs) {
			from, to = 0, 1
		}
		return c.Route.Transport == parse.P2P && !matrix.Joins(from, to)
	})
}

func (l *launch) hasConnection(test func(*summary.Connection) bool) bool {
	for _, connection := range l.Connections {
		if test(connection) {
			return true
		}
	}
	return false
}
