package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/variables"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

func readHeader(record *scan.Record) explainedLine {
	var r explainedLine
	if len(record.Host) > 0 {
		r.add(string(record.Host), "the host")
	}
	if record.PID != 0 {
		r.add(fmt.Sprintf("%d:%d", record.PID, record.Thread), "the process and its thread")
	}
	if record.Device >= 0 && !record.Bare {
		r.add(fmt.Sprintf("[%d]", record.Device), "the thread's CUDA device, which is not its rank")
	}
	if len(record.Site) > 0 {
		r.add(string(record.Site), "the place in the source that printed it")
	}
	if record.Warn {
		r.add("WARN", "%s", levelMeaning(message.Identify(record.Message())))
	}
	return r
}

func readMessage(record *scan.Record, r explainedLine) explainedLine {
	match := message.Identify(record.Message())
	switch detail := record.Detail.(type) {
	case *scan.Link:
		r.link(detail)
	case *scan.CommEvent:
		r.communicator(detail)
	case *scan.Call:
		r.call(detail)
	case *scan.Decision:
		r.decision(detail)
	case *scan.Trees:
		r.trees(detail)
	case *scan.RingOrder:
		r.summary = "The order of the ranks in one channel's ring, as rank 0 prints it. It is cut short on large jobs."
		r.add(fmt.Sprintf("Channel %02d", detail.Channel),
			"the channel; a number after the slash is the count of channels")
		r.add(strings.Trim(fmt.Sprint(detail.Ranks), "[]"), "each rank sends to the next, and the last to the first")
	case *parse.ChannelCounts:
		r.counts(detail)
	case *scan.NetList:
		r.devices(detail)
	case *parse.SearchResult:
		r.search(detail)
	case parsed.Setting:
		r.setting(detail)
	case parsed.Release:
		r.summary = "The version of the library that was loaded, which can differ from the one that a framework was built with."
		r.add(detail.Version.String(), "the release")
		if detail.Toolkit != "" {
			r.add(detail.Toolkit, "the toolkit that it was built with")
		}
	case scan.Driver:
		r.summary = "The newest CUDA that the driver supports. Its major version must not be below that of NCCL's build."
		r.add(strconv.Itoa(int(detail)), "CUDA %d.%d", detail/1000, detail%1000/10)
	case scan.NetworkName:
		r.summary = "The network that this communicator uses between hosts. Within one host it carries nothing."
		r.add(string(detail), "%s", networkMeaning(string(detail)))
	default:
		r.summary = summaryOf(record, match)
	}
	if record.Class == scan.Trace {
		r.value(message.ResultOfFrame(record.Message()))
	}
	r.values(match)
	return r
}

func networkMeaning(name string) string {
	switch message.IdentifyNetwork(name) {
	case message.SocketsNetwork:
		return "TCP, which is several times slower than RDMA"
	case message.VerbsNetwork:
		return "RDMA, over InfiniBand or RoCE"
	case message.OFINetwork:
		return "the OFI plugin, which drives EFA and Slingshot through libfabric"
	case message.GoogleNetwork:
		return "Google's plugin for GPUDirect-TCPX"
	default:
		return "a plugin's network"
	}
}

var transportMeanings = map[parse.Transport]string{
	parse.P2P:     "straight from GPU to GPU, over NVLink or PCIe; the line does not say which",
	parse.SHM:     "through host memory, because peer-to-peer is off or not possible between these GPUs",
	parse.NET:     "through the network",
	parse.CollNet: "through switches that reduce the data (SHARP)",
}

func (r *explainedLine) link(link *scan.Link) {
	route := link.Route
	if route == nil {
		r.summary = fmt.Sprintf("The neighbours of rank %d in the ring of channel %d: it receives from the one before it and sends to the one after.", link.From, link.Channel)
		return
	}
	r.summary = "A connection between two ranks, and the route that it takes."
	r.add(fmt.Sprintf("Channel %02d", link.Channel), "one of the parallel lanes that an operation is split into")
	if link.Peer {
		r.add("/1", "a connection for sends and receives; those of rings and trees have /0")
	}
	r.add(fmt.Sprintf("%d -> %d", link.From, link.To),
		"the sending and the receiving rank; a bracket holds the GPU's bus id up to NCCL 2.18.1, and its index later")
	if link.Receive {
		r.add("[receive]", "the receiver printed this, and the rest describes its end alone")
	} else if route.Transport == parse.NET {
		r.add("[send]", "the sender printed this, and the rest describes its end alone")
	}
	r.add(string(route.Transport), "%s", transportMeanings[route.Transport])
	if route.Mode != "" {
		r.add(route.Mode, "how the memory is mapped and copied, which is no sign of a fault")
	}
	if route.Network != "" {
		r.add(route.Network, "%s", networkMeaning(route.Network))
	}
	if route.Device >= 0 {
		r.add(strconv.Itoa(route.Device),
			"the NIC, as an index into this process's \"Using [0]...\" list; it need not be mlx5_%d", route.Device)
	}
	if route.PXN {
		r.add(fmt.Sprintf("(%d)", link.Relay), "PXN: the data goes over NVLink to rank %d, which is next to that NIC",
			link.Relay)
	}
	if route.GDR {
		r.add("GDRDMA", "GPUDirect RDMA: at this end the NIC accesses GPU memory directly")
	} else if route.Transport == parse.NET {
		r.add("no GDRDMA", "at this end the data is copied through host memory")
	}
	if route.Shared {
		r.add("Shared", "the buffers come from a pool; it says nothing about RDMA")
	}
}

var stageSummaries = map[scan.Stage]string{
	scan.Placed:        "A rank's place in a communicator.",
	scan.InitStarted:   "A rank begins to create a communicator. It waits until all the others have done so too.",
	scan.InitCompleted: "A rank's communicator is ready. From NCCL 2.22 its connections are made later, at first use, so this does not prove that data can flow.",
	scan.Ending:        "A rank begins to close a communicator.",
	scan.Ended:         "A rank has closed a communicator. Frameworks abort theirs after successful runs too.",
}

func (r *explainedLine) communicator(event *scan.CommEvent) {
	r.summary = stageSummaries[event.Stage]
	if event.Comm != 0 {
		r.add(fmt.Sprintf("comm %#x", event.Comm), "the communicator's address in this process; each rank has another")
	}
	r.add(fmt.Sprintf("rank %d", event.Rank), "its number in this communicator")
	if event.Size > 0 {
		r.add(fmt.Sprintf("nranks %d", event.Size), "the communicator's size")
	}
	if event.Nodes > 0 {
		r.add(fmt.Sprintf("nNodes %d", event.Nodes), "the hosts that it spans, as NCCL tells them apart")
	}
	if event.Device >= 0 {
		r.add(fmt.Sprintf("cudaDev %d", event.Device),
			"the GPU, counted among those in CUDA_VISIBLE_DEVICES; nvmlDev is its number in nvidia-smi")
	}
	if id := event.BusID; id != 0 {
		r.add(fmt.Sprintf("busId %x", id), "the GPU's PCI address, %s", words.PCIAddress(id))
	}
	if event.Parent != 0 {
		r.add(fmt.Sprintf("parent %#x", event.Parent),
			"the communicator that it is split from; ranks of one color stay together")
	} else if event.ID != 0 {
		r.add(fmt.Sprintf("commId %#x", event.ID), "the same on all ranks of this communicator")
	}
}

// datatypes are in the order of ncclDataType_t.
var datatypes = []string{
	"int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64", "bfloat16",
	"float8 e4m3", "float8 e5m2",
}

func (r *explainedLine) call(call *scan.Call) {
	r.summary = "The application called " + call.Name +
		". The line is printed at the call, and does not say that the operation ran."
	r.add(fmt.Sprintf("opCount %x", call.OpCount), "the communicator's counter, in hexadecimal: %d", call.OpCount)
	r.add(fmt.Sprintf("count %d", call.Elements),
		"elements, not bytes; for AllGather and ReduceScatter, one rank's share")
	if call.Datatype >= 0 && int(call.Datatype) < len(datatypes) {
		r.add(fmt.Sprintf("datatype %d", call.Datatype), "%s", datatypes[call.Datatype])
	}
	r.add(fmt.Sprintf("root %d", call.Root), "the root of a Broadcast or Reduce, or the peer of a Send or Recv")
	if call.Size > 0 {
		r.add(fmt.Sprintf("nranks=%d", call.Size), "the communicator's size")
	}
	if call.Bytes > 0 {
		r.summary += " nccl-tests would call its size " + words.Size(call.Bytes) + "."
	}
}

func (r *explainedLine) decision(d *scan.Decision) {
	r.summary = "The algorithm and protocol that NCCL chose for one operation."
	r.add(fmt.Sprintf("%d Bytes", d.Bytes), "%s", words.Size(d.Bytes))
	for _, name := range []string{string(d.Algorithm), string(d.Protocol)} {
		if t := termNamed(name); t != nil {
			first, _, _ := strings.Cut(t.meaning, ". ")
			r.add(name, "%s", first)
		}
	}
	if d.Micros > 0 {
		r.add("time", "NCCL's own estimate, %s, and not a measurement", words.Duration(d.Micros))
	}
	if d.Channels > 0 {
		r.add("channel", "it uses %s", words.Count(d.Channels, "channel"))
	}
}

func (r *explainedLine) trees(trees *scan.Trees) {
	const shown = 4
	r.summary = fmt.Sprintf("The place of rank %d in each channel's tree, as children->rank->parent. -1 is none.",
		trees.Rank)
	places := trees.Places
	for _, place := range places[:min(len(places), shown)] {
		var children []string
		for _, child := range place.Children {
			if child >= 0 {
				children = append(children, strconv.Itoa(int(child)))
			}
		}
		above := "it is the root"
		if place.Parent >= 0 {
			above = fmt.Sprintf("its parent is %d", place.Parent)
		}
		r.add(fmt.Sprintf("[%d]", place.Channel), "in channel %d %s, with %s below it", place.Channel, above,
			cmp.Or(words.List(children), "no rank"))
	}
}

func (r *explainedLine) counts(counts *parse.ChannelCounts) {
	r.summary = "How many channels the communicator has. Each takes one block of GPU threads, and more of them fill more links."
	for _, kind := range []struct {
		count         int
		name, meaning string
	}{
		{counts.Coll, "coll", "for rings and trees"},
		{counts.CollNet, "collnet", "for SHARP; the number is printed whether or not SHARP is in use"},
		{counts.NVLS, "nvls", "for NVLink SHARP; 0 is normal without NVSwitch and before Hopper"},
		{counts.P2P, "p2p", "for sends and receives, and so for alltoall"},
		{counts.P2PPerPeer, "per peer", "of those, for any one pair of ranks"},
	} {
		if kind.count >= 0 {
			r.add(fmt.Sprintf("%d %s", kind.count, kind.name), "%s", kind.meaning)
		}
	}
}

func (r *explainedLine) devices(list *scan.NetList) {
	r.summary = "The network devices that this process may use. Connection lines refer to them by index."
	if len(list.Devices) == 0 {
		r.summary = "The interface through which the ranks find each other."
	}
	for _, device := range list.Devices {
		meaning := map[string]string{"IB": "InfiniBand", "RoCE": "RDMA over Ethernet", "Socket": "TCP, at " + device.Address}[device.LinkLayer]
		if strings.Contains(device.Name, "+") {
			meaning += "; NCCL has merged these ports into one device"
		}
		r.add(fmt.Sprintf("[%d]%s", max(0, device.Index), device.Name), "%s",
			cmp.Or(meaning, device.LinkLayer, "a plugin's device"))
	}
	if oob := list.Bootstrap; oob.Name != "" {
		r.add(oob.Name+":"+oob.Address,
			"for start-up only, so its speed does not matter; every other host must be able to reach it")
	}
}

func (r *explainedLine) search(s *parse.SearchResult) {
	r.summary = "The best set of routes that NCCL found through this node for one algorithm."
	patterns := map[int]string{
		1: "a balanced tree", 2: "a split tree", 3: "a tree", 4: "a ring", 5: "NVLS", 6: "CollNet direct",
	}
	r.add(fmt.Sprintf("Pattern %d", s.Pattern), "%s",
		cmp.Or(patterns[s.Pattern], "a pattern that ncclscope does not know"))
	r.add(fmt.Sprintf("crossNic %d", s.CrossNIC),
		"whether a channel may leave the node by another NIC than it came in by")
	r.add(fmt.Sprintf("nChannels %d", s.Channels), "the routes found; NCCL later doubles them")
	r.add(fmt.Sprintf("bw %g/%g", s.IntraBandwidth, s.InterBandwidth), "GB/s for each, inside the node and between nodes: %s GB/s between nodes in all", words.Figure(s.InterBandwidth*float64(s.Channels)))
	r.add(fmt.Sprintf("type %s/%s", s.IntraType, s.InterType),
		"the longest path allowed between GPUs, and between a GPU and its NIC")
}

func (r *explainedLine) setting(s parsed.Setting) {
	r.summary = "NCCL has read a variable. It prints each at its first use, so a variable that is not printed may still be set."
	meaning := "a variable that ncclscope does not know"
	if v, ok := variables.Lookup(s.Name); ok {
		meaning = fmt.Sprintf("%s: %s", v.Kind, v.Summary)
	}
	r.add(s.Name, "%s", meaning)
	r.add(s.Value, "its value in this process")
}
