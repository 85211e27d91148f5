package rules

import (
	"fmt"
	"strings"
)

// actor writes the lines of one process of a failing job. Host number n is called oak<n> and has the address 10.7.0.<n>.
type actor struct{ rank, size, perHost int }

// cast returns the processes of a job.
func cast(hosts, perHost int) []actor {
	actors := make([]actor, hosts*perHost)
	for rank := range actors {
		actors[rank] = actor{rank, len(actors), perHost}
	}
	return actors
}

// each joins what every process says.
func each(actors []actor, says func(actor) string) string {
	var all strings.Builder
	for _, a := range actors {
		all.WriteString(says(a))
	}
	return all.String()
}

func (a actor) host() string    { return fmt.Sprintf("oak%d", a.node()) }
func (a actor) address() string { return fmt.Sprintf("10.7.%d.%d", a.node()/256, a.node()%256) }
func (a actor) node() int       { return 1 + a.rank/a.perHost }
func (a actor) device() int     { return a.rank % a.perHost }
func (a actor) pid() int        { return 700 + a.rank }

func (a actor) header() string {
	return fmt.Sprintf("%s:%d:%d [%d]", a.host(), a.pid(), a.pid(), a.device())
}

func (a actor) info(format string, args ...any) string {
	return a.header() + " NCCL INFO " + fmt.Sprintf(format, args...) + "\n"
}

func (a actor) warn(site, text string, trace ...string) string {
	lines := "\n" + a.header() + " " + site + " NCCL WARN " + text + "\n"
	for _, frame := range trace {
		lines += a.info("%s -> 2", frame)
	}
	return lines
}

// boots prints what comes before any communicator.
func (a actor) boots(version string) string {
	return a.info("Bootstrap : Using ens5:%s<0>", a.address()) + a.info("NCCL version %s+cuda12.4", version)
}

func (a actor) usesPorts(list string) string {
	return a.info("NET/IB : Using %s [RO]; OOB ens5:%s<0>", list, a.address()) + a.info("Using network IB")
}

func (a actor) usesSockets(list string) string {
	return a.info("NET/Socket : Using %s", list) + a.info("Using network Socket")
}

func (a actor) comm() string {
	return fmt.Sprintf("comm 0x55aa%04x rank %d nranks %d cudaDev %d", a.rank, a.rank, a.size, a.device())
}

func (a actor) busID() string { return fmt.Sprintf("%x", 0x31000+0x10000*a.device()) }

func (a actor) stage(name string) string {
	return a.info("ncclCommInitRank %s nvmlDev %d busId %s commId 0x5eed0c0ffee - Init %s", a.comm(), a.device(), a.busID(), name)
}

func (a actor) starts() string    { return a.stage("START") }
func (a actor) completes() string { return a.stage("COMPLETE") }
func (a actor) destroys() string {
	return a.info("%s busId %s - Destroy COMPLETE", a.comm(), a.busID())
}

const twoIBPorts = "[0]mlx5_0:1/IB [1]mlx5_1:1/IB"

// begins prints the start-up on InfiniBand up to Init START, and ready up to Init COMPLETE.
func (a actor) begins() string { return a.boots("2.22.3") + a.usesPorts(twoIBPorts) + a.starts() }
func (a actor) ready() string  { return a.begins() + a.completes() }

// connects prints both of the rank's connections in a ring of hosts with one rank each.
func (a actor) connects(route string) string {
	return a.info("Channel 00/0 : %d[0] -> %d[0] [receive] via %s", (a.rank+a.size-1)%a.size, a.rank, route) +
		a.info("Channel 00/0 : %d[0] -> %d[0] [send] via %s", a.rank, (a.rank+1)%a.size, route)
}

// reaches prints the connection to the next rank of one host.
func (a actor) reaches(route string) string {
	next := (a.rank + 1) % a.size
	return a.info("Channel 00/0 : %d[%d] -> %d[%d] via %s", a.rank, a.rank, next, next, route)
}

func (a actor) calls(name string, opCount, elements int) string {
	return a.info("%s: opCount %x sendbuff 0x7f10 recvbuff 0x7f20 count %d datatype 7 op 0 root 0 comm 0x55aa%04x [nranks=%d] stream 0x99", name, opCount, elements, a.rank, a.size)
}

// completion is a failed transfer, as 2.22 words it.
func (a actor) completion(peer actor, status int, tail string) string {
	return a.warn("transport/net_ib.cc:1900", fmt.Sprintf("NET/IB: Got completion from peer %s<41000> with status=%d opcode=0 len=0 vendor err 129 (Recv)%s hca mlx5_1", peer.address(), status, tail))
}

func (a actor) loses(peer actor) string {
	return a.warn("misc/socket.cc:50", "socketProgress: Connection closed by remote peer "+peer.host()+".example.net<41000>")
}

func (a actor) prints(text string) string { return fmt.Sprintf("[rank%d]: %s\n", a.rank, text) }

func (a actor) timesOut(sequence int, operation string, elements int) string {
	return fmt.Sprintf("[rank%d]:[E412 09:15:02.1 ProcessGroupNCCL.cpp:616] [Rank %[1]d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=%s, NumelIn=%d, NumelOut=%[4]d, Timeout(ms)=600000) ran for 600051 milliseconds before timing out.\n"+
		"[rank%[1]d]:[E412 09:15:02.2 ProcessGroupNCCL.cpp:1785] [PG ID 0 PG GUID 0(default_pg) Rank %[1]d] Exception (either an error or timeout) detected by watchdog at work: %[2]d, last enqueued NCCL work: %[2]d, last completed NCCL work: %[5]d.\n",
		a.rank, sequence, operation, elements, sequence-1)
}

// dumps is the line of a rank that another's timeout has woken.
func (a actor) dumps(enqueued int) string {
	return fmt.Sprintf("[rank%d]:[E412 09:15:03.0 ProcessGroupNCCL.cpp:1484] [PG ID 0 PG GUID 0(default_pg) Rank %[1]d] Received a dump signal due to a collective timeout from rank 0 and we will try our best to dump the debug info. Last enqueued NCCL work: %d, last completed NCCL work: %[2]d.\n", a.rank, enqueued)
}

func (a actor) exits(code int) string {
	return fmt.Sprintf("E0412 09:15:09.000000 650 torch/distributed/elastic/multiprocessing/api.py:874] failed (exitcode: %d) local_rank: %d (pid: %d) of binary: /usr/bin/python3\n", code, a.device(), a.pid())
}

const (
	torchError = "torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled system error (run with NCCL_DEBUG=INFO for details), NCCL version 2.22.3\n"
	timeLimit  = "slurmstepd: error: *** STEP 52.0 ON oak1 CANCELLED AT 2025-04-12T09:45:00 DUE TO TIME LIMIT ***\n"
)

// lastErrorOf is all that PyTorch prints without NCCL_DEBUG.
func lastErrorOf(warning string) string { return torchError + "Last error:\n" + warning + "\n" }

// testsBanner is what nccl-tests prints before its first row.
func testsBanner(actors []actor, gpu string) string {
	return "# nThread 1 nGpus 1 minBytes 1048576 maxBytes 1048576 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0\n#\n# Using devices\n" +
		each(actors, func(a actor) string {
			return fmt.Sprintf("#  Rank %2d Group  0 Pid %6d on %10s device %2d [0x%s] %s\n", a.rank, a.pid(), a.host(), a.device(), a.busID()[:2], gpu)
		})
}

const testsColumns = `#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
`
