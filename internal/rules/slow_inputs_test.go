package rules

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

const (
	a100SXM  = "NVIDIA A100-SXM4-80GB"
	a100PCIe = "NVIDIA A100-PCIE-40GB"
	h100SXM  = "NVIDIA H100 80GB HBM3"

	viaGDR    = "NET/IB/#/GDRDMA"
	viaHost   = "NET/IB/#"
	viaSocket = "NET/Socket/0"
	viaSHM    = "SHM/direct/direct"
)

var (
	oneHost  = []string{"elm1"}
	twoHosts = []string{"elm1", "elm2"}
)

// ringLog describes the INFO log of one ring. In its texts, # stands for the NIC of the rank that prints them.
type ringLog struct {
	hosts    []string
	gpus     int    // on each host; 8 if zero
	version  string // 2.21.5 if empty
	inside   string // the route between GPUs of a host; P2P/CUMEM if empty
	between  string // the route between hosts
	channels int    // 16 if zero
	nics     int    // how many the connections are spread over; one for each GPU if zero
	listed   int    // how many RDMA ports NCCL lists, if any
	iface    string // eno1 if empty
	// lines are further messages of every rank.
	lines []string
	// edit changes what one host prints.
	edit map[string]*strings.Replacer
	// without drops the lines that hold it.
	without string
	// apart gives the hosts different bus ids, and isolated shows each rank only its own GPU.
	apart, isolated bool
}

func (l ringLog) String() string {
	var text strings.Builder
	l.gpus = cmp.Or(l.gpus, 8)
	for h, host := range l.hosts {
		for gpu := range l.gpus {
			device := gpu
			if l.isolated {
				device = 0
			}
			for _, message := range l.messages(h, gpu, device) {
				if edit := l.edit[host]; edit != nil {
					message = edit.Replace(message)
				}
				if message = strings.ReplaceAll(message, "#", fmt.Sprint(gpu%cmp.Or(l.nics, l.gpus))); message != "" && (l.without == "" || !strings.Contains(message, l.without)) {
					fmt.Fprintf(&text, "%s:%d:%[2]d [%d] NCCL INFO %s\n", host, 700+10*h+gpu, device, message)
				}
			}
		}
	}
	return text.String()
}

func (l ringLog) messages(h, gpu, device int) []string {
	ranks, rank, busID := len(l.hosts)*l.gpus, h*l.gpus+gpu, 0x11000+0x10000*gpu
	if l.apart {
		busID = 0x11000 + 0x10000*rank
	}
	comm := fmt.Sprintf("comm 0x5a%04x rank %d nranks %d cudaDev %d nvmlDev %[4]d busId %x commId 0x%.8x - Init ", rank, rank, ranks, device, busID, l.hosts[0])
	messages := []string{
		fmt.Sprintf("Bootstrap : Using %s:10.7.0.%d<0>", cmp.Or(l.iface, "eno1"), h+1),
		"NCCL version " + cmp.Or(l.version, "2.21.5") + "+cuda12.4",
	}
	if l.listed > 0 {
		list := "NET/IB : Using"
		for nic := range l.listed {
			list += fmt.Sprintf(" [%d]mlx5_%[1]d:1/IB", nic)
		}
		messages = append(messages, list+" [RO]; OOB eno1:10.7.0.1<0>", "Using network IB")
	}
	messages = append(append(messages, comm+"START"), l.lines...)
	hop := func(channel, from, to int, route string) {
		messages = append(messages, fmt.Sprintf("Channel %02d/0 : %d[%d] -> %d[%d] %s", channel, from, from%l.gpus, to, to%l.gpus, route))
	}
	if l.gpus > 1 {
		hop((gpu+1)%l.gpus, rank, h*l.gpus+(gpu+1)%l.gpus, "via "+cmp.Or(l.inside, "P2P/CUMEM"))
	}
	if len(l.hosts) > 1 {
		hop(gpu, (rank+ranks-l.gpus)%ranks, rank, "[receive] via "+l.between)
		hop(gpu, rank, (rank+l.gpus)%ranks, "[send] via "+l.between)
	}
	return append(messages, fmt.Sprintf("%d coll channels, 0 collnet channels, 0 nvls channels, 16 p2p channels, 2 p2p channels per peer", cmp.Or(l.channels, 16)), comm+"COMPLETE")
}

func replacing(host string, pairs ...string) map[string]*strings.Replacer {
	return map[string]*strings.Replacer{host: strings.NewReplacer(pairs...)}
}

// sweep describes an nccl-tests table whose sizes double up to last.
type sweep struct {
	hosts      []string
	gpus       int              // on each host; 8 if zero
	gpu        string           // an A100 if empty
	collective parse.Collective // all_reduce if empty
	last       int64            // 8 GiB if zero
	busbw      []float64
	inPlace    []float64 // as busbw if nil
	command    string
	oneProcess bool
}

func (s sweep) String() string {
	var text strings.Builder
	gpus, last, collective := cmp.Or(s.gpus, 8), cmp.Or(s.last, 8<<30), cmp.Or(s.collective, parse.AllReduce)
	ranks, perProcess := len(s.hosts)*gpus, 1
	if s.oneProcess {
		perProcess = gpus
	}
	if s.command != "" {
		text.WriteString("$ " + s.command + "\n")
	}
	fmt.Fprintf(&text, "# Collective test starting: %s_perf\n", collective)
	fmt.Fprintf(&text, "# nThread 1 nGpus %d minBytes %d maxBytes %d step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0\n#\n# Using devices\n", perProcess, last>>(len(s.busbw)-1), last)
	for rank := range ranks {
		fmt.Fprintf(&text, "#  Rank %2d Group  0 Pid %d on %s device  %d [0x%x1] %s\n", rank, 700+10*(rank/gpus)+rank%gpus/perProcess, s.hosts[rank/gpus], rank%gpus, 1+rank%gpus, cmp.Or(s.gpu, a100SXM))
	}
	text.WriteString("#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n")
	for i, busbw := range s.busbw {
		bytes := last >> (len(s.busbw) - 1 - i)
		half := func(busbw float64) string {
			algbw := busbw / collective.BusFactor(ranks)
			return fmt.Sprintf("%.1f %.2f %.2f 0", float64(bytes)/algbw/1e3, algbw, busbw)
		}
		second, op, elements := busbw, "sum", bytes/4
		if s.inPlace != nil {
			second = s.inPlace[i]
		}
		if collective != parse.AllReduce {
			op, elements = "none", elements/int64(ranks)
		}
		fmt.Fprintf(&text, "  %d %d float %s -1 %s %s\n", bytes, elements, op, half(busbw), half(second))
	}
	return text.String() + "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1.0\n"
}

func flatAt(busbw float64) []float64 { return []float64{0.99 * busbw, busbw, busbw} }

// smiMatrix writes nvidia-smi topo -m.
func smiMatrix(gpus, nics int, betweenGPUs, toNIC func(a, b int) string) string {
	name := func(i int) string {
		if i < gpus {
			return fmt.Sprint("GPU", i)
		}
		return fmt.Sprint("mlx5_", i-gpus)
	}
	var text strings.Builder
	for i := range gpus + nics {
		text.WriteString("\t" + name(i))
	}
	text.WriteString("\tCPU Affinity\tNUMA Affinity\n")
	for row := range gpus + nics {
		text.WriteString(name(row))
		for column := range gpus + nics {
			cell := "SYS"
			switch a, b := min(row, column), max(row, column); {
			case a == b:
				cell = " X "
			case b < gpus:
				cell = betweenGPUs(a, b)
			case a < gpus:
				cell = toNIC(a, b-gpus)
			}
			text.WriteString("\t" + cell)
		}
		if row < gpus {
			text.WriteString("\t0-31\t0")
		}
		text.WriteString("\n")
	}
	return text.String()
}

func always(cell string) func(a, b int) string { return func(_, _ int) string { return cell } }

func ownNIC(gpu, nic int) string {
	if gpu == nic {
		return "PXB"
	}
	return "SYS"
}

var hgxMatrix = smiMatrix(8, 8, always("NV12"), ownNIC)

// xmlDump describes a topology dump with a NIC for each GPU.
type xmlDump struct {
	gpus     int
	nvswitch bool
	flat     bool // no PCIe switches
	cpu      string
	// edit changes the elements of the last GPU and NIC.
	edit []string
}

func (d xmlDump) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "<system version=\"1\">\n<cpu %s arch=\"x86_64\">\n", cmp.Or(d.cpu, `numaid="0" affinity="ffffffff" vendor="GenuineIntel" familyid="6" modelid="143"`))
	for i := range d.gpus {
		const link = `link_speed="16.0 GT/s PCIe" link_width="16"`
		pair := fmt.Sprintf("<pci busid=\"0000:%x1:00.0\" class=\"0x030200\" %s>\n<gpu dev=\"%d\" sm=\"80\" rank=\"%[3]d\" gdr=\"1\">\n", i+1, link, i)
		if d.nvswitch {
			pair += "<nvlink target=\"0000:f0:00.0\" count=\"12\" tclass=\"0x068000\"/>\n"
		}
		pair += fmt.Sprintf("</gpu>\n</pci>\n<pci busid=\"0000:%x2:00.0\" class=\"0x020700\" %s>\n<nic>\n<net name=\"mlx5_%d\" dev=\"%[3]d\" speed=\"200000\" port=\"1\" guid=\"0xa%[3]d\" maxconn=\"131072\" gdr=\"1\"/>\n</nic>\n</pci>\n", i+1, link, i)
		if i == d.gpus-1 {
			pair = strings.NewReplacer(d.edit...).Replace(pair)
		}
		if !d.flat {
			pair = fmt.Sprintf("<pci busid=\"0000:%x0:00.0\" class=\"0x060400\" %s>\n%s</pci>\n", i+1, link, pair)
		}
		text.WriteString(pair)
	}
	return text.String() + "</cpu>\n</system>\n"
}

// ibstatus writes one port for each rate. A rate of 0 is a port that is down.
func ibstatus(rates ...int) string {
	var text strings.Builder
	for i, rate := range rates {
		state := "4: ACTIVE"
		if rate == 0 {
			state, rate = "1: DOWN", 10
		}
		fmt.Fprintf(&text, "Infiniband device 'mlx5_%d' port 1 status:\n\tstate:\t\t %s\n\trate:\t\t %d Gb/sec (4X HDR)\n\tlink_layer:\t InfiniBand\n\n", i, state, rate)
	}
	return text.String()
}

func beside(text string) map[string]string { return map[string]string{"node.txt": text} }

func setTo(name, value string) string { return name + " set by environment to " + value }
