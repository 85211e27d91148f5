// Package model joins what the inputs say into one model of the job,
// and resolves the cluster that each part of it ran on.
package model

import (
	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// Job is everything that the inputs say, joined. Its slices have an order that
// does not depend on the order in which the inputs were read.
type Job struct {
	Inputs        []*Input
	Hosts         []*Host // by name
	Launches      []*Launch
	Communicators []*Communicator
	Benchmarks    []*Benchmark
	Topologies    []*Topology
	KernelLog     []Event // Xids and other lines of dmesg, which belong to a host and to no launch
	// Env holds the variables that no process printed: from --env, nccl.conf and pasted command lines.
	Env   facts.Env
	Hints hardware.Hints

	inventory *inventory // built by attachDocuments
}

// Input is one file, or one member of an archive.
type Input struct {
	*summary.Input // its Path, its Kinds, the counts of its lines, and its Documents
	// Host is the machine that Documents describe, or nil where that cannot be told.
	Host *Host
}

// Host is one operating system instance, known by the name that it prints.
type Host struct {
	Name      string     // empty where the lines have lost it
	Processes []*Process // by PID
	// GDR is true if any network connection that it printed says GDRDMA, and unknown if it printed none.
	GDR       facts.Fact[bool]
	NICsInUse int // by those connections
	Version   facts.Fact[parse.Version]
	GPU       facts.Fact[string] // the model, as an input names it
	// Topology is the dump, listing or matrix known to be of this host, or nil.
	Topology *Topology
}

// Process is one process on a host.
type Process struct {
	Host   *Host
	Launch *Launch
	PID    int
	*Setup
	Ranks []*Rank
	// Messages keeps, in order, the first few distinct texts of each kind of
	// message that has no field of its own, WARNs included.
	Messages []summary.Message
	First    summary.Quote
	Last     summary.KeptLine
}

// Setup is the software and the network that a process runs with. The processes of one host and
// launch that print the same values share one, whose lines are those of the lowest pid among them.
type Setup struct {
	Version    facts.Fact[parse.Version] // Derived where only another process of the launch printed it
	RCCL       bool
	Toolkit    string          // what follows "+" in the version: "cuda12.4", "hip6.2"
	Driver     facts.Fact[int] // cudaDriverVersion
	Env        facts.Env
	Network    facts.Fact[string]           // "Using network X"
	Bootstrap  facts.Fact[parsed.NetDevice] // the interface that set-up traffic uses
	NetDevices []parsed.NetDevice           // of the network in use
	Listing    *parsed.SystemListing
}

// Communicator is a group of ranks. Connections that cannot be attributed are in one with an empty ID.
type Communicator struct {
	ID       string
	Launch   *Launch
	Size     facts.Fact[int]
	Nodes    facts.Fact[int]
	Ranks    []*Rank // those seen, by number
	Counts   facts.Fact[parse.ChannelCounts]
	Table    []parse.TuningEntry
	Choices  []parse.Choice // one for each distinct collective, size and choice, up to a bound
	Workload []summary.Workload

	ringListings []summary.RingListing
}

// Rank is one GPU's part in one communicator.
type Rank struct {
	*summary.Activity // shared with the rank's summary, so it must not be changed
	Process           *Process
	Communicator      *Communicator
}

// CallLine returns the rank's own COLL line for History.Recent[i].
func (r *Rank) CallLine(i int) parse.Line { return r.Calls.Line(i) }

// Benchmark is an nccl-tests table joined to what is known of the run.
type Benchmark struct {
	Table      *parsed.Table
	Path       string
	Launch     *Launch
	Collective facts.Fact[parse.Collective]
	Hosts      []*Host // from the device list; empty where the table names none
	// Communicator is the one that ran this table, or nil where the log is of another launch or missing.
	Communicator *Communicator
	// Cluster is what it ran on, as configured. It is nil where too little is known,
	// and Lacks then says what to supply.
	Cluster *hardware.Cluster
	Lacks   string
}

// Topology is a description of one machine found in an input.
type Topology struct {
	Path string
	// Exactly one of Dump, Listing and Matrix is set.
	Dump       *parsed.Dump
	Listing    *parsed.SystemListing
	Matrix     *parsed.Matrix
	GPUs, NICs int
	Host       *Host // nil where that cannot be told
	Line       parse.Line
}
