package rules

import (
	"strings"
	"testing"
)

// These are pastes with no INFO log, or with a kernel log beside a bare timeout.
func TestFragments(t *testing.T) {
	three := cast(3, 1)
	unopened := func(a actor) string {
		return a.warn("transport/net_ib.cc:588", "NET/IB : Unable to open device mlx5_3")
	}
	retries := three[0].completion(three[1], 12, "") + three[2].completion(three[1], 12, "")
	hang := each(cast(1, 2), actor.ready) + each(cast(1, 2), func(a actor) string { return a.timesOut(400, "ALLREDUCE", 8) })
	const xid = "[911.2] NVRM: Xid (PCI:0000:41:00): "
	const sxid = "[911.2] nvidia-nvswitch1: SXid (PCI:0000:c4:00.0): 20034, "
	refused := three[0].warn("transport/p2p.cc:275", "Cuda failure 800 'operation not permitted'")
	unknown := want{rule: "unexplained-failure"}
	runScenarios(t, []scenario{
		{name: "a quoted allocation", log: lastErrorOf("Failed to CUDA calloc 2097152 bytes"), want: []want{{rule: "out-of-memory", says: "2 MiB"}}},
		{name: "a quoted allocation after a kernel's fault", want: []want{{rule: "cuda-error"}},
			log: "RuntimeError: CUDA error: an illegal memory access was encountered\n" + lastErrorOf("Failed to CUDA calloc 2097152 bytes")},
		{name: "one host cannot open a device", log: unopened(three[1]) + retries, want: []want{{rule: "nic-down", hosts: []string{"oak2"}, says: "mlx5_3"}}},
		{name: "no host can open it", log: each(three, unopened) + retries, want: []want{{rule: "ib-retry-exceeded"}}},
		{name: "a DRAM error", log: hang + xid + "171, GDDR, Uncorrectable DRAM error\n", want: []want{{rule: "gpu-fault", ranks: []int{1}}}},
		{name: "a GPU that needs a reset", log: hang + xid + "154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)\n", want: []want{{rule: "gpu-fault", ranks: []int{1}}}},
		{name: "a GPU that no longer does", log: hang + xid + "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)\n", want: []want{unknown, {rule: "gpu-fault", severity: Note}}},
		{name: "a fatal SXid", log: hang + sxid + "Fatal, Link 30 LTSSM Fault Up\n", want: []want{{rule: "gpu-fault", severity: Error, says: "The NVSwitch at"}}},
		{name: "an SXid that is not", log: hang + sxid + "Non-fatal, Link 30 RX Short Error Rate\n", want: []want{unknown}},
		{name: "a transfer that the peer refuses", log: three[0].completion(three[1], 10, ""), want: []want{{rule: "unexplained-failure", severity: Error, says: "The peer's NIC refused"}}},
		{name: "one rank is stuck an operation earlier", log: each(three, func(a actor) string { return a.timesOut(41-a.rank/2, "ALLREDUCE", 8) }),
			want: []want{{rule: "gpu-stuck", ranks: []int{2}, says: "which the others have passed"}}},
		{name: "IMEX before NCCL checked for it", want: []want{{rule: "mnnvl-imex", hosts: []string{"oak1"}}},
			log: three[0].info("MNNVL 1 cliqueId 7ffe cliqueSize 8 cliqueRank 0 ") + refused},
		{name: "the same failure without MNNVL", log: refused, want: []want{{rule: "unknown-warning"}}},
		{name: "a socket of the other network, as 2.30 words it", want: []want{{rule: "net-mismatch", severity: Error, hosts: []string{"oak1"}}},
			log: three[0].info("socketFinalizeAccept from 10.7.0.2<4100>: wrong socket type (peer 4 != expected 3 -- peer connected to wrong NCCL socket), discarding peer connection")},
		{name: "a last error under a logger's prefix", want: []want{{rule: "fd-limit"}},
			log: strings.ReplaceAll("\n"+lastErrorOf("Accept failed: Too many open files"), "\n", "\nERROR 04-12 09:15:02 [core.py:51] ")},
		{name: "an empty one", log: strings.ReplaceAll("\n"+lastErrorOf(""), "\n", "\nERROR 04-12 09:15:02 [core.py:51] "),
			want: []want{{rule: "unexplained-failure", says: "An error code is never the cause"}}},
		{name: "Paddle", log: "OSError: (External) NCCL error(3), internal error.\n", want: []want{unknown}},
		{name: "TensorFlow", log: "InternalError: NCCL: unhandled cuda error. Set NCCL_DEBUG=WARN for detail.\n", want: []want{unknown}},
		{name: "CuPy", log: "nccl.NcclError: NCCL_ERROR_SYSTEM_ERROR: unhandled system error\n", want: []want{unknown}},
		{name: "NCCL's examples", log: "Failed, NCCL error ring.cu:40 'invalid usage'\n", want: []want{unknown}},
		{name: "a stuck watchdog", log: three[0].prints("ProcessGroupNCCL's watchdog got stuck for 600 seconds without making progress"),
			want: []want{{rule: "unexplained-failure", says: "watchdog is itself stuck"}}},
		{name: "a lead for a WARN without a rule", log: lastErrorOf("nvmlInit_v2() failed: Driver/library version mismatch"), want: []want{{rule: "unexplained-failure", says: "without a reboot"}}},
	})
}
