package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// attachDocuments joins what is not a log line to the hosts and communicators that the logs gave.
func (j *Job) attachDocuments() {
	hosts := hostIndex{job: j, byName: make(map[string]*Host, len(j.Hosts))}
	for _, host := range j.Hosts {
		hosts.byName[host.Name] = host
	}
	j.Env = facts.Env{}
	sources := map[string]parsed.SettingSource{}
	for _, input := range j.Inputs {
		if input.Documents.Host != "" {
			input.Host = hosts.named(input.Documents.Host)
		}
		j.attachTopologies(input)
		for _, setting := range input.Documents.Settings {
			if source, known := sources[setting.Name]; !known || setting.Source <= source {
				j.Env[setting.Name], sources[setting.Name] = facts.FromLog(setting.Value, setting.Line), setting.Source
			}
		}
		for _, table := range input.Documents.Tables {
			j.Benchmarks = append(j.Benchmarks, newBenchmark(input, table, hosts))
		}
	}
	maps.Copy(j.Env, j.Hints.Env)
	slices.SortStableFunc(j.Hosts, func(a, b *Host) int { return cmp.Compare(a.Name, b.Name) })
	j.attachListings()
	j.attachReportedVersion()
	j.spellOutMachine()
	j.inventory = takeInventory(j)
	for i, benchmark := range j.Benchmarks {
		j.resolveBenchmark(benchmark, j.Benchmarks[:i])
	}
}

// spellOutMachine turns --assume machine= into the NICs that it stands for, unless the inputs name another GPU.
func (j *Job) spellOutMachine() {
	system, ok := hardware.SystemNamed(j.Hints.Machine.Value)
	if !ok || slices.ContainsFunc(j.Hosts, func(h *Host) bool {
		model, listed := hardware.GPUModelNamed(h.GPU.Value)
		return listed && model.Name != system.GPU
	}) {
		return
	}
	j.Hints.NICs, j.Hints.NICGbps = j.Hints.NICs.Or(facts.FromUser(system.NICs)), j.Hints.NICGbps.Or(facts.FromUser(system.NICGbps))
}

// attachReportedVersion gives the hosts the version that PyTorch names in an error, where no NCCL line states one.
func (j *Job) attachReportedVersion() {
	if slices.ContainsFunc(j.Hosts, func(h *Host) bool { return h.Version.Known() }) {
		return
	}
	var reported facts.Fact[parse.Version]
	for _, input := range j.Inputs {
		for _, event := range input.Documents.Events {
			version, ok := parsed.VersionNamed(event.Match.Text(message.LibraryVersion))
			if ok && reported.Known() && version != reported.Value {
				return
			}
			if ok {
				reported = facts.Fact[parse.Version]{Value: version, Origin: facts.Derived, Line: event.Line}
			}
		}
	}
	for _, host := range j.Hosts {
		host.Version = reported
	}
}

type hostIndex struct {
	job    *Job
	byName map[string]*Host
}

// named finds or adds a host.
func (h hostIndex) named(name string) *Host {
	if h.byName[name] == nil {
		name = message.ShortHost(name)
	}
	if h.byName[name] == nil {
		h.byName[name] = &Host{Name: name}
		h.job.Hosts = append(h.job.Hosts, h.byName[name])
	}
	return h.byName[name]
}

func (j *Job) attachTopologies(input *Input) {
	add := func(topology *Topology) {
		topology.Path, topology.Host = input.Path, input.Host
		j.Topologies = append(j.Topologies, topology)
		if host := input.Host; host != nil && topology.GPUs > 0 && (host.Topology == nil || host.Topology.Dump == nil) {
			host.Topology = topology
		}
	}
	for _, matrix := range input.Documents.Matrices {
		add(&Topology{Matrix: matrix, GPUs: len(matrix.GPUs), NICs: len(matrix.NICs), Line: matrix.Line})
	}
	for _, dump := range input.Documents.Dumps {
		add(&Topology{Dump: dump, GPUs: countElements(dump.CPUs, "gpu"), NICs: countElements(dump.CPUs, "net"), Line: dump.Line})
	}
	if input.Host != nil && len(input.Documents.GPUs) > 0 {
		gpu := input.Documents.GPUs[0]
		input.Host.GPU = input.Host.GPU.Or(facts.FromLog(gpu.Name, gpu.Line))
	}
}

func countElements(elements []*parsed.Element, name string) int {
	count := 0
	for _, element := range elements {
		if element.Name == name {
			count++
		}
		count += countElements(element.Children, name)
	}
	return count
}

// attachListings adds each host's fullest GRAPH listing.
func (j *Job) attachListings() {
	for i, listing := range parallel.Map(j.Hosts,
		func(h *Host) *parsed.SystemListing { return fullestListing(h.Processes) }) {
		if listing == nil {
			continue
		}
		host := j.Hosts[i]
		topology := listingTopology(listing, host)
		j.Topologies = append(j.Topologies, topology)
		if topology.GPUs > 0 && (host.Topology == nil || host.Topology.Matrix != nil) {
			host.Topology = topology
		}
	}
}

func fullestListing(processes []*Process) *parsed.SystemListing {
	var fullest *parsed.SystemListing
	for _, process := range processes {
		if process.Listing != nil && (fullest == nil || len(process.Listing.Nodes) > len(fullest.Nodes)) {
			fullest = process.Listing
		}
	}
	return fullest
}

func listingTopology(listing *parsed.SystemListing, host *Host) *Topology {
	topology := &Topology{Path: listing.Line.Path, Listing: listing, Host: host, Line: listing.Line}
	for _, node := range listing.Nodes {
		switch {
		case node.Kind == "GPU" && node.Link == "PCI":
			topology.GPUs++
		case node.Kind == "NET":
			topology.NICs++
		}
	}
	return topology
}

func newBenchmark(input *Input, table *parsed.Table, hosts hostIndex) *Benchmark {
	benchmark := &Benchmark{Table: table, Path: input.Path}
	switch hinted := hosts.job.Hints.Collective; {
	case table.CollectiveNamed:
		benchmark.Collective = facts.FromLog(table.Collective, table.Start)
	case hinted.Known():
		benchmark.Collective = hinted
	case table.Collective != "":
		benchmark.Collective = facts.Derive(table.Collective)
	}
	seen := map[*Host]bool{}
	var host *Host
	for i := range table.Devices {
		device := &table.Devices[i]
		if device.Host == "" || host != nil && host.Name == device.Host && host.GPU.Known() {
			continue
		}
		host = hosts.named(device.Host)
		if device.GPU != "" {
			host.GPU = host.GPU.Or(facts.FromLog(device.GPU, device.Line))
		}
		if table.Version != 0 {
			host.Version = host.Version.Or(facts.Derive(table.Version))
		}
		if !seen[host] {
			seen[host] = true
			benchmark.Hosts = append(benchmark.Hosts, host)
		}
	}
	return benchmark
}
