package scan

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// factFormat is one of NCCL's format strings for a line that gives a fact, with the releases that have it.
type factFormat struct {
	releases, format string
	// values fills the format's verbs, with "|" between them.
	values string
	want   string
}

const (
	toPeer  = "3|1|4|7000|5|b000"
	netLink = "channel 3 4>5 receive=%t peer=%t bus=%s comm=0 NET IB nic=2 relay=%d gdr=%t shared=%t"
	inside  = "channel 3 4>5 receive=false peer=false bus=%s comm=0 %s nic=-1 relay=-1 gdr=false shared=false"
	call    = "1f|0x10|0x20|256|7|0|0|0x55|8|0x3"
	inComm  = "0x55|3|8|1|1|7000"
)

// factFormats was compared with the source of every tag from 2.3.5 to 2.30.7. Formats that differ only in the width
// or the C type of a verb are listed once. A line that NCCL builds from pieces has them joined.
var factFormats = []factFormat{
	{"2.3", "Ring %02d : %d -> %d via NET/%s/%d%s%s", "03|4|5|IB|2|/GDRDMA|", fmt.Sprintf(netLink, false, false, "0", -1, true, false)},
	{"2.4", "Ring %02d : %d -> %d [receive] via NET/%s/%d%s", "03|4|5|IB|2|", fmt.Sprintf(netLink, true, false, "0", -1, false, false)},
	{"2.5-2.6", "Ring %02d : %d[%lx] -> %d[%lx] [send] via NET/%s/%d%s", "03|4|7000|5|b000|IB|2|/GDRDMA", fmt.Sprintf(netLink, false, false, "7000", -1, true, false)},
	{"2.7-2.11", "Channel %02d : %d[%lx] -> %d[%lx] [receive] via NET/%s/%d%s%s", "03|4|7000|5|b000|IB|2|/GDRDMA|/Shared", fmt.Sprintf(netLink, true, false, "b000", -1, true, true)},
	{"2.12-2.25", "Channel %02d/%d : %d[%lx] -> %d[%lx] [send] via NET/%s/%d%s%s", toPeer + "|IB|2|/GDRDMA|/Shared", fmt.Sprintf(netLink, false, true, "7000", -1, true, true)},
	{"2.12-2.25", "Channel %02d/%d : %d[%lx] -> %d[%lx] [send] via NET/%s/%d(%d)%s%s", toPeer + "|IB|2|6|/GDRDMA|", fmt.Sprintf(netLink, false, true, "7000", 6, true, false)},
	{"2.26-", "Channel %02d/%d : %d[%d] -> %d[%d] [receive] via NET/%s/%d%s%s%s", "03|0|4|4|5|5|IB|2|/GDRDMA|(PCI)|/Shared", fmt.Sprintf(netLink, true, false, "5", -1, true, true)},
	{"2.26-", "Channel %02d/%d : %d[%d] -> %d[%d] [send] via NET/%s/%d(%d)%s%s%s", "03|0|4|4|5|5|IB|2|6|/GDRDMA|(PCI)|", fmt.Sprintf(netLink, false, false, "4", 6, true, false)},

	{"2.3-2.4", "Ring %02d : %d -> %d via P2P/common device", "03|4|5", fmt.Sprintf(inside, "0", "P2P common device")},
	{"2.3-2.6", "Ring %02d : %d[%d] -> %d[%d] via direct shared memory", "03|4|4|5|5", fmt.Sprintf(inside, "4", "SHM direct/direct")},
	{"2.7-2.13", "Channel %02d : %d[%lx] -> %d[%lx] via P2P/IPC%s%s", "03|4|7000|5|b000|/read|", fmt.Sprintf(inside, "7000", "P2P IPC")},
	{"2.7-", "Channel %02d/%01d : %d[%d] -> %d[%d] via P2P/direct pointer%s", "03|0|4|4|5|5|", fmt.Sprintf(inside, "4", "P2P direct pointer")},
	{"2.8-", "Channel %02d/%01d : %d[%d] -> %d[%d] via P2P/indirect/%d[%d]%s", "03|0|4|4|5|5|6|6|", fmt.Sprintf(inside, "4", "P2P indirect")},
	{"2.18-", "Channel %02d/%01d : %d[%d] -> %d[%d] via P2P/%s%s%s", "03|0|4|4|5|5|MNNVL|/read|/CE", fmt.Sprintf(inside, "4", "P2P MNNVL")},
	{"2.13-2.30.4", "Channel %02d : %d[%d] -> %d[%d] via SHM/%s/%s", "03|4|4|5|5|direct|CE", fmt.Sprintf(inside, "4", "SHM direct/CE")},
	{"2.30.7-", "Channel %02d : %d[%d] -> %d[%d] via SHM/direct", "03|4|4|5|5", fmt.Sprintf(inside, "4", "SHM direct")},

	{"2.6-2.8", "Coll %02d : %d [send] via COLLNET/%s/%d%s", "03|4|SHARP|2|/GDRDMA", "channel 3 4>-1 receive=false peer=false bus=0 comm=0 COLLNET SHARP nic=2 relay=-1 gdr=true shared=false"},
	{"2.9-", "CollNet %02d/%1d : %d [receive] via COLLNET/%s/%d%s%s", "03|0|4|SHARP|2|/GDRDMA|(PCI)", "channel 3 -1>4 receive=true peer=false bus=0 comm=0 COLLNET SHARP nic=2 relay=-1 gdr=true shared=false"},
	{"2.10-", "Ring %02d : %d -> %d -> %d", "03|3|4|5", "channel 3 4>5 receive=false peer=false bus=0 comm=0"},
	{"2.3", "Ring %02d :  %3d %3d", "03|  0|  1", "{3 [0 1]}"},
	{"2.4", "Channel %02d :  %3d %3d", "03|  0|  1", "{3 [0 1]}"},
	{"2.5-", "Channel %02d/%02d : %*d %*d", "03|16| 0|12", "{3 [0 12]}"},
	{"2.4", "Trees [%d] %d->%d->%d/%d/%d", "0|3|4|5|-1|-1", "{4 [{0 3 [5 -1 -1]}]}"},
	{"2.5-2.7", "Trees [%d] %d/%d/%d->%d->%d%s%d->%d->%d/%d/%d", "0|5|-1|-1|4|3|¦|3|4|5|-1|-1", "{4 [{0 3 [5 -1 -1]}]}"},
	{"2.8-", "Trees [%d] %d/%d/%d->%d->%d", "0|5|-1|-1|4|3", "{4 [{0 3 [5 -1 -1]}]}"},

	{"2.7-2.16", "%d coll channels, %d p2p channels, %d p2p channels per peer", "8|16|2", "{8 -1 -1 16 2}"},
	{"2.17-2.19", "%d coll channels, %d nvls channels, %d p2p channels, %d p2p channels per peer", "8|4|16|2", "{8 -1 4 16 2}"},
	{"2.20-", "%d coll channels, %d collnet channels, %d nvls channels, %d p2p channels, %d p2p channels per peer", "8|6|4|16|2", "{8 6 4 16 2}"},

	{"2.3", "rank %d nranks %d", "3|8", "{0 0 0 3 8 0 -1 0 0 0 0}"},
	{"2.3.7", "comm %p rank %d nranks %d - COMPLETE", "0x55|3|8", "{2 85 0 3 8 0 -1 0 0 0 0}"},
	{"2.4", "comm %p rank %d nranks %d cudaDev %d nvmlDev %d - Init COMPLETE", "0x55|3|8|1|1", "{2 85 0 3 8 0 1 0 0 0 0}"},
	{"2.5-2.15", "comm %p rank %d nranks %d cudaDev %d busId %lx - Init COMPLETE", "0x55|3|8|1|7000", "{2 85 0 3 8 0 1 28672 0 0 0}"},
	{"2.16-2.18.1", "comm %p rank %d nranks %d cudaDev %d busId %lx commId 0x%llx - Init COMPLETE", "0x55|3|8|1|7000|ff", "{2 85 255 3 8 0 1 28672 0 0 0}"},
	{"2.18.3-2.20", "comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %lx commId 0x%llx - Init START", inComm + "|ff", "{1 85 255 3 8 0 1 28672 0 0 0}"},
	{"2.21-", "%s comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %lx commId 0x%llx - Init COMPLETE", "ncclCommInitRankScalable|" + inComm + "|ff", "{2 85 255 3 8 0 1 28672 0 0 0}"},
	{"2.29-", "[Rank %d] %s comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %lx commId 0x%llx - Init START", "3|ncclCommInitAll|" + inComm + "|ff", "{1 85 255 3 8 0 1 28672 0 0 0}"},
	{"2.21-2.22", "ncclCommSplit comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %lx parent %p color %d key %d commId 0x%llx - Init START", inComm + "|0x44|9|3|ff", "{1 85 255 3 8 0 1 28672 68 0 9}"},
	{"2.23", "%s comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %lx parent %p color %d key %d- Init START", "ncclCommSplit|" + inComm + "|0x44|9|3", "{1 85 0 3 8 0 1 28672 68 0 9}"},
	{"2.24-2.28", "%s comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %lx parent %p splitCount %d color %d key %d- Init START", "ncclCommSplit|" + inComm + "|0x44|2|9|3", "{1 85 0 3 8 0 1 28672 68 2 9}"},
	{"2.29-", "%s comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %lx parent %p childCount %d color %d key %d - Init COMPLETE", "ncclCommShrink|" + inComm + "|0x44|2|9|3", "{2 85 0 3 8 0 1 28672 68 2 9}"},
	{"2.20-", "comm %p rank %d nRanks %d nNodes %d localRanks %d localRank %d MNNVL %d", "0x55|3|8|2|4|3|0", "{0 85 0 3 8 2 -1 0 0 0 0}"},
	{"2.12-", "comm %p rank %d nranks %d cudaDev %d busId %lx - %s COMPLETE", "0x55|3|8|1|7000|Destroy", "{4 85 0 3 8 0 1 28672 0 0 0}"},
	{"2.28-", "comm %p rank %d nRanks %d cudaDev %d busId %lx - Abort START", "0x55|3|8|1|7000", "{3 85 0 3 8 0 1 28672 0 0 0}"},
	{"2.28.7-", "comm %p rank %d nRanks %d cudaDev %d busId %lx - Revoke COMPLETE, result %d", "0x55|3|8|1|7000|0", "{3 85 0 3 8 0 1 28672 0 0 0}"},

	{"2.3.7-", "%s: opCount %lx sendbuff %p recvbuff %p count %zu datatype %d op %d root %d comm %p [nranks=%d] stream %p", "AllGather|" + call, "all_gather 8192 85 8"},
	{"2.5-2.22", "%ld Bytes -> Algo %d proto %d time %f", "64|1|2|25.500000", "64 Ring Simple 25.5 0"},
	{"2.23", "%s: %ld Bytes -> Algo %d proto %d time %f", "AllReduce|64|0|1|25.500000", "all_reduce 64 Tree LL128 25.5 0"},
	{"2.24-", "%s: %ld Bytes -> Algo %s proto %s channel{Lo..Hi}={%d..%d}", "AllReduce|64|NVLS_TREE|SIMPLE|0|15", "all_reduce 64 NVLSTree Simple 0 16"},

	{"2.22-", "NCCL version %d.%d.%d+cuda%d.%d", "2|30|7|13|0", "{2.30.7 cuda13.0 false}"},
	{"2.13-", "cudaDriverVersion %d", "13000", "13000"},
	{"2.3", "Using internal Network %s", "IB", "IB"},
	{"2.6-", "Using network %s", "AWS Libfabric", "AWS Libfabric"},
	{"2.3-", "%s set by environment to %lld.", "NCCL_IB_TC|41", "NCCL_IB_TC 41"},
	{"2.7-", "%s set by environment to %s", "NCCL_ALGO|Ring", "NCCL_ALGO Ring"},
	{"2.6-", "%s set to %s", "NCCL_IB_HCA|=mlx5_0:1:0:0", "NCCL_IB_HCA =mlx5_0:1:0:0"},

	{"2.3", "NET : Using interface %s:%s", "eth0|10.0.0.1<0>", "Socket whole=false oob=eth0@10.0.0.1 -1=eth0:0/Socket@10.0.0.1/0"},
	{"2.4.8-2.7", "Bootstrap : Using [%d]%s:%s", "0|eth0|10.0.0.1<0>", " whole=false oob=eth0@10.0.0.1"},
	{"2.8-2.23", "Bootstrap : Using %s:%s", "eth0|10.0.0.1<0>", " whole=false oob=eth0@10.0.0.1"},
	{"2.24-", "Bootstrap: Using %s:%s", "eth0|10.0.0.1<0>", " whole=false oob=eth0@10.0.0.1"},
	// With NCCL_OOB_NET_ENABLE a process names an RDMA port too, which is not its start.
	{"2.24-", "Bootstrap: Using %s:%d", "mlx5_0|1", "nothing"},
	{"2.4-", "NET/Socket : Using [%d]%s:%s", "0|eth0|10.0.0.1<0>", "Socket whole=true oob=@ 0=eth0:0/Socket@10.0.0.1/0"},
	{"2.3", "NET/IB: [%d] %s:%d/%s ", "2|mlx5_2|1|IB", "IB whole=false oob=@ 2=mlx5_2:0/IB@/0"},
	{"2.4-2.11", "NET/IB : Using [%d]%s:%d/%s ; OOB %s:%s", "0|mlx5_0|1|IB|ib0|10.0.0.1<0>", "IB whole=true oob=ib0@10.0.0.1 0=mlx5_0:1/IB@/0"},
	{"2.12-2.30.4", "NET/IB : Using [%d]%s:%d/%s %s; OOB %s:%s", "0|mlx5_0|1|RoCE|[RO]|ib0|10.0.0.1<0>", "IB whole=true oob=ib0@10.0.0.1 0=mlx5_0:1/RoCE@/0"},
	{"2.20-2.23", "NET/IB : Using [%d]={[%d] %s:%d/%s, [%d] %s:%d/%s} %s; OOB %s:%s", "0|0|mlx5_0|1|IB|1|mlx5_1|1|IB||ib0|10.0.0.1<0>", "IB whole=true oob=ib0@10.0.0.1 0=mlx5_0+mlx5_1:1/IB@/0"},
	{"2.30.7-", "NET/IB : Using [%d]%s:%d:%d:%d/%s [%d]%s:%d::%d/%s %s; OOB %s:%s", "0|mlx5_0|1|3|0|RoCE|1|mlx5_1|2|1|IB|[RO]|ib0|10.0.0.1<0>", "IB whole=true oob=ib0@10.0.0.1 0=mlx5_0:1/RoCE@/0 1=mlx5_1:2/IB@/0"},
	{"2.13-", "NET/%s : GPU Direct RDMA %s for HCA %d '%s'", "IB|Enabled|2|mlx5_2", "IB whole=false oob=@ 2=mlx5_2:0/@/0"},
	{"2.24-2.30.4", "NET/IB : Made virtual device [%d] name=%s speed=%d ndevs=%d", "2|mlx5_2|400000|1", "IB whole=false oob=@ 2=mlx5_2:0/@/400"},
	{"2.30.7-", "NET/IB : Made virtual device [%d] name=%s speed=%d ndevs=%d rail=%d plane=%d", "2|mlx5_2|400000|1|-1|-1", "IB whole=false oob=@ 2=mlx5_2:0/@/400"},
	{"2.27-", "NET/IB: [%d] %s:%s:%d/%s provider=%s speed=%d context=%p pciPath=%s ar=%d oooRqSize=%d", "2|mlx5_2|uverbs2|1|RoCE|Mlx5|400000|0x1|/sys/devices/x|0|0", "IB whole=false oob=@ 2=mlx5_2:0/RoCE@/400"},

	{"2.5", "=== System : maxWidth %2d maxSpeed %2d ===", "12|24", "first"},
	{"2.6-", "=== System : maxBw %2.1f totalBw %2.1f ===", "24.0|240.0", "first"},
	{"2.6-2.20", "%s/%lX (%d/%d/%d)", "CPU|1|1|2|-1", "{0  0 CPU 1 1/2/-1}"},
	{"2.21-", "%s/%lx-%lx (%d/%d/%d)", "CPU|0|1|1|1|3", "{0  0 CPU 1 1/1/3}"},
	{"2.5", "+ %s[%2d] - %s/%lX (%d)", "PCI| 9|GPU|B000|5", "{0 PCI 9 GPU 45056 5}"},
	{"2.6-2.20", "+ %s[%2.1f] - %s/%lX (%d)", "PCI|24.0|GPU|B000|5", "{0 PCI 24 GPU 45056 5}"},
	{"2.21-2.29", "+ %s[%2.1f] - %s/%lx-%lx (%d)", "PCI|24.0|GPU|0|b000|5", "{0 PCI 24 GPU 45056 5}"},
	{"2.30.3-", "+ %s[%2.1f] - %s/%lx-%lx (%lx)", "PCI|48.0|DEV|0|b000|10de233010de16c1", "{0 PCI 48 GPU 45056 }"},
	{"2.30.3-", "+ %s[%2.1f] - %s/%lx-%lx", "NVL|370.8|DEV|0|b000", "{0 NVL 370.8 GPU 45056 }"},
	{"2.30.3-", "+ %s[%2.1f] - %s/%lx-%lx", "LOC|5000.0|GPU|0|1000000b000", "{0 LOC 5000 GPU 45056 }"},
	{"2.6-2.22", "+ %s[%2.1f] - %s/%lX (%lx/%d/%f)", "NET|25.0|NET|2|a0b1|1|25.000000", "{0 NET 25 NET 2 a0b1/1/25.000000}"},
	{"2.24-", "+ %s[%2.1f] - %s/%lx-%lx (%d/%lx/%d/%f)", "NET|50.0|NET|0|2|0|a0b1|1|50.000000", "{0 NET 50 NET 2 0/a0b1/1/50.000000}"},
	{"2.6-2.13", "Pattern %d, crossNic %d, nChannels %d, speed %f/%f, type %s/%s, sameChannels %d", "4|0|8|20.000000|20.000000|NVL|PIX|1", "{-1 4 0 1 8 20 20 NVL PIX []}"},
	{"2.14-", "Pattern %d, crossNic %d, nChannels %d, bw %f/%f, type %s/%s, sameChannels %d", "4|2|8|30.000000|30.000000|NVL|P2C|0", "{-1 4 2 0 8 30 30 NVL P2C []}"},
	{"2.5-2.20", "%2d : %s/%d %s/%d %s/%d %s/%d", " 1|NET|10|GPU|11|GPU|12|NET|2", "{1 [11 12] false 10 2}"},
	{"2.21-2.22", "%2d : %s/%lx %s/%d %s/%d %s/%lx", " 1|NET|a|GPU|11|GPU|12|NET|2", "{1 [11 12] false 10 2}"},
	{"2.23-2.27.3", "%2d : %s/%lx-%lx %s/%d %s/%d %s/%lx-%lx", " 1|NET|0|a|GPU|11|GPU|12|NET|0|2", "{1 [11 12] false 10 2}"},
	{"2.27.5-", "%2d : %s/%lx-%lx %s/%lx-%lx %s/%lx-%lx", " 1|NET|0|a|GPU|0|b000|NET|0|2", "{1 [45056] true 10 2}"},

	{"2.3-2.30.4", "%s:%d -> %d", "init.cc|12|2", "frame"},
	{"2.3-2.30.4", "%s:%d -> %d [Async thread]", "group.cc|12|2", "frame"},
	{"2.30.7-", "%s:%d (%s) -> %d", "transport/net.cc|12|sendProxyConnect|2", "frame"},
	{"2.30.7-", "%s:%d (%s) -> %d [Progress Thread]", "proxy.cc|12|operator()|2", "frame"},
}

var cVerb = regexp.MustCompile(`%[\d.*]*(?:ll?|z)?[a-zA-Z]`)

func (f factFormat) line(t *testing.T) string {
	values := strings.Split(f.values, "|")
	if verbs := len(cVerb.FindAllString(f.format, -1)); verbs != len(values) {
		t.Fatalf("%q has %d verbs, and %d values", f.format, verbs, len(values))
	}
	return cVerb.ReplaceAllStringFunc(f.format, func(verb string) (value string) {
		if value, values = values[0], values[1:]; verb == "%02d" && len(value) == 1 {
			return "0" + value
		}
		return strings.ReplaceAll(value, "¦", "|")
	})
}

func describeFact(r *Record) string {
	switch detail := r.Detail.(type) {
	case *CommEvent:
		e := detail
		return fmt.Sprintf("{%d %d %d %d %d %d %d %d %d %d %d}", e.Stage, e.Comm, e.ID, e.Rank, e.Size, e.Nodes, e.Device, e.BusID, e.Parent, e.Split, e.Color)
	case *Call:
		return fmt.Sprint(detail.Collective, " ", detail.Bytes, detail.Comm, detail.Size)
	case *Decision:
		return strings.TrimSpace(fmt.Sprintln(detail.Collective, detail.Bytes, detail.Algorithm, detail.Protocol, detail.Micros, detail.Channels))
	case parsed.Setting:
		return detail.Name + " " + detail.Value
	case *ListingLine:
		if detail.First {
			return "first"
		}
		return fmt.Sprint(detail.Node)
	}
	if r.Class == Trace {
		return "frame"
	}
	return describeDetail(r)
}

func TestEachReleasesWordingGivesItsFact(t *testing.T) {
	for _, f := range factFormats {
		line := f.line(t)
		if got, _ := readRecords(t, "elm:7:8 [0] NCCL INFO "+line+"\n", describeFact); len(got) != 1 || got[0] != f.want {
			t.Errorf("%s: %q\n got %q\nwant  %q", f.releases, line, got, f.want)
		}
	}
}
