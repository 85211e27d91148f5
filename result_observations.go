package ncclscope

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/input"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// Observation is one value that the inputs show, with all the hosts that show it. What a flag states or what we
// assume is never one, so a requirement can be held against it.
type Observation struct {
	Subject Subject `json:"subject"`
	// Name is the variable's, where the Subject is a variable.
	Name  string `json:"name,omitempty"`
	Value string `json:"value"`
	// Hosts is empty where the value is of the job as a whole, or its host cannot be told.
	Hosts []string `json:"hosts"`
	// Evidence has the first line that shows it, if one does.
	Evidence []parse.Line `json:"evidence"`
}

// Subject says what an Observation is of.
type Subject string

// The subjects. A feature has the value "on" or "off".
const (
	SubjectGPU         Subject = "gpu"             // the model
	SubjectGPUsPerNode Subject = "gpus-per-node"   // the most that one run used on a host
	SubjectNetwork     Subject = "network"         // as in "Using network"
	SubjectLinkLayer   Subject = "link-layer"      // of the NICs that NCCL lists: "IB", "RoCE"
	SubjectPortLayer   Subject = "port-link-layer" // of the active ports in ibstat and its kin
	SubjectActivePorts Subject = "active-ports"    // how many those are
	SubjectNCCL        Subject = "nccl"            // the version
	SubjectBuild       Subject = "build"           // "2.21.5+cuda12.4"
	SubjectGDR         Subject = "gdr"
	SubjectNVLS        Subject = "nvls"
	SubjectValidation  Subject = "validation" // whether nccl-tests checked its results
	SubjectVariable    Subject = "variable"
	SubjectEnvironment Subject = "environment" // "listed" on the hosts whose variables an input lists
)

// observer gathers observations, each value once.
type observer struct {
	all   []Observation
	index map[observationKey]int
}

type observationKey struct {
	subject     Subject
	name, value string
	onHost      bool
}

func (o *observer) add(subject Subject, name, value, host string, line parse.Line) {
	if value == "" && subject != SubjectVariable {
		return
	}
	key := observationKey{subject, name, value, host != ""}
	i, known := o.index[key]
	if !known {
		i, o.index[key] = len(o.all), len(o.all)
		o.all = append(o.all, Observation{
			Subject: subject, Name: name, Value: value, Hosts: []string{}, Evidence: []parse.Line{},
		})
	}
	seen := &o.all[i]
	if host != "" && (len(seen.Hosts) == 0 || seen.Hosts[len(seen.Hosts)-1] != host) {
		seen.Hosts = append(seen.Hosts, host)
	}
	if len(seen.Evidence) == 0 && line.Seen() {
		seen.Evidence = append(seen.Evidence, line)
	}
}

func observe(job *model.Job) []Observation {
	o := &observer{all: []Observation{}, index: map[observationKey]int{}}
	for _, host := range job.Hosts {
		o.host(host)
	}
	for _, launch := range job.Launches {
		o.nvls(launch)
	}
	for _, benchmark := range job.Benchmarks {
		o.table(benchmark.Table)
	}
	o.gpusPerNode(job)
	for _, input := range job.Inputs {
		o.listings(input)
	}
	for i := range o.all {
		slices.Sort(o.all[i].Hosts)
		o.all[i].Hosts = slices.Compact(o.all[i].Hosts)
	}
	slices.SortFunc(o.all, func(a, b Observation) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value),
			cmp.Compare(len(b.Hosts), len(a.Hosts)))
	})
	return o.all
}

// shown reports whether an input shows a fact, or it follows from what one shows.
func shown[T any](fact facts.Fact[T]) bool {
	return fact.Origin == facts.Logged || fact.Origin == facts.Derived
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

func (o *observer) host(host *model.Host) {
	if host.GPU.Origin == facts.Logged {
		o.add(SubjectGPU, "", host.GPU.Value, host.Name, host.GPU.Line)
	}
	if host.GDR.Known() {
		o.gdr(host)
	}
	for i, process := range host.Processes {
		if i > 0 && host.Processes[i-1].Setup == process.Setup {
			continue
		}
		if network := process.Network; shown(network) {
			o.add(SubjectNetwork, "", network.Value, host.Name, network.Line)
		}
		if version := process.Version; shown(version) {
			o.add(SubjectNCCL, "", version.Value.String(), host.Name, version.Line)
			if process.Toolkit != "" {
				o.add(SubjectBuild, "", version.Value.String()+"+"+process.Toolkit, host.Name, version.Line)
			}
		}
		for k, device := range process.NetDevices {
			if k == 0 || device.LinkLayer != process.NetDevices[k-1].LinkLayer {
				o.add(SubjectLinkLayer, "", device.LinkLayer, host.Name, device.Line)
			}
		}
		for name, setting := range process.Env {
			o.variable(name, setting.Value, host.Name, setting.Line)
		}
	}
}

// gdr judges each connection on which the host receives. NCCL sends through host memory on many sound machines.
func (o *observer) gdr(host *model.Host) {
	for _, process := range host.Processes {
		for _, rank := range process.Ranks {
			for i := range rank.Connections {
				c := &rank.Connections[i]
				receives := c.Direction == summary.Receive && c.Route.Transport == parse.NET
				if host.GDR.Value && receives && !hasGDR(rank, c.Route) {
					o.add(SubjectGDR, "", "on for only some connections", host.Name, c.Line())
					return
				}
			}
		}
	}
	o.add(SubjectGDR, "", onOff(host.GDR.Value), host.Name, host.GDR.Line)
}

// hasGDR also believes another line of the rank on the same NIC, since one line may have lost its end.
func hasGDR(rank *model.Rank, route *parsed.Route) bool {
	return route.GDR || slices.ContainsFunc(rank.Connections, func(other summary.Connection) bool {
		return other.Route.GDR && other.Route.Device == route.Device
	})
}

// listings reads an input's RDMA ports and variables.
func (o *observer) listings(input *model.Input) {
	host := ""
	if input.Host != nil {
		host = input.Host.Name
	}
	active := map[parsed.Port]bool{}
	for _, port := range input.Documents.Ports {
		if port.IsActive() {
			active[parsed.Port{Device: port.Device, Number: port.Number}] = true
			o.add(SubjectPortLayer, "", port.LinkLayer, host, port.Line)
		}
	}
	if ports := input.Documents.Ports; len(ports) > 0 && ports[0].State != "" {
		o.add(SubjectActivePorts, "", strconv.Itoa(len(active)), host, ports[0].Line)
	}
	for _, setting := range input.Documents.Settings {
		o.variable(setting.Name, setting.Value, host, setting.Line)
	}
	if host != "" && len(input.Documents.Settings) > 0 {
		o.add(SubjectEnvironment, "", "listed", host, parse.Line{})
	}
}

func (o *observer) variable(name, value, host string, line parse.Line) {
	o.add(SubjectVariable, name, value, host, parsed.QuoteVariable(name, value, line))
}

// nvls judges a launch by its communicator with the most NVLS channels, as small ones never have any.
func (o *observer) nvls(launch *model.Launch) {
	var best facts.Fact[parse.ChannelCounts]
	for _, comm := range launch.Communicators {
		if !best.Known() || comm.Counts.Value.NVLS > max(0, best.Value.NVLS) {
			best = comm.Counts
		}
	}
	if best.Known() {
		o.add(SubjectNVLS, "", onOff(best.Value.NVLS > 0), "", best.Line)
	}
}

func (o *observer) table(table *parsed.Table) {
	if table.Version != 0 {
		o.add(SubjectNCCL, "", table.Version.String(), "", table.Start)
	}
	if hasBanner := table.Threads > 0; hasBanner {
		o.add(SubjectValidation, "", onOff(!table.Unchecked), "", table.Start)
	}
	for _, setting := range table.Settings {
		o.variable(setting.Name, setting.Value, "", setting.Line)
	}
}

func (o *observer) gpusPerNode(job *model.Job) {
	most := make(map[string]int, len(job.Hosts))
	for _, benchmark := range job.Benchmarks {
		devices := benchmark.Table.Devices
		keepMost(most, len(devices), func(i int) string { return devices[i].Host })
	}
	for _, comm := range job.Communicators {
		// Lines that are missing are no proof of GPUs that are.
		if len(comm.Ranks) == comm.Size.Value {
			keepMost(most, len(comm.Ranks), func(i int) string { return comm.Ranks[i].Process.Host.Name })
		}
	}
	for _, host := range job.Hosts {
		if count := most[host.Name]; count > 0 && host.Name != "" {
			o.add(SubjectGPUsPerNode, "", strconv.Itoa(count), host.Name, parse.Line{})
		}
	}
}

// keepMost raises each host's count to the number of a run's GPUs that are on it. Those mostly follow each other.
func keepMost(most map[string]int, gpus int, hostOf func(gpu int) string) {
	const usualGPUs = 8
	counts := make(map[string]int, gpus/usualGPUs)
	for first, end := 0, 0; first < gpus; first = end {
		host := hostOf(first)
		for end < gpus && hostOf(end) == host {
			end++
		}
		counts[host] += end - first
		most[host] = max(most[host], counts[host])
	}
}

func statedOf(hints hardware.Hints) map[string]string {
	stated := map[string]string{}
	for flag := range slices.Chunk(input.HintFlags(hints), 2) {
		if key, value, _ := strings.Cut(flag[1], "="); flag[0] == "--assume" {
			stated[key] = value
		}
	}
	return stated
}
