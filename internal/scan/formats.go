package scan

import (
	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/conf"
	"github.com/ncclscope/ncclscope/internal/format/events"
	"github.com/ncclscope/ncclscope/internal/format/flight"
	"github.com/ncclscope/ncclscope/internal/format/linktests"
	"github.com/ncclscope/ncclscope/internal/format/listing"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/format/ras"
	"github.com/ncclscope/ncclscope/internal/format/saved"
	"github.com/ncclscope/ncclscope/internal/format/shell"
	"github.com/ncclscope/ncclscope/internal/format/switches"
	"github.com/ncclscope/ncclscope/internal/format/topology"
	"github.com/ncclscope/ncclscope/internal/format/trace"
)

// fileFormats are the formats that fill a whole file. The first that recognises a file reads it.
var fileFormats = []format.FileFormat{
	flight.Dump,
	saved.Result,
	switches.SlurmYAML,
	trace.Profile,
	trace.Inspector,
	trace.InspectorMetrics,
	linktests.NVBandwidthJSON,
}

// lineFormats are the formats that may stand anywhere in a text. They are tried in order.
// Commands come last, as their keywords also stand in error messages.
var lineFormats = []format.LineFormat{
	nccltests.JSONReport,
	nccltests.RCCLRecords,
	nccltests.Output,
	nccltests.AllReduceBench,
	linktests.Perftest,
	linktests.GPUCopies,
	topology.XML,
	topology.Matrices,
	listing.GPUs,
	listing.PCI,
	listing.Ports,
	switches.SlurmConf,
	switches.IBNetDiscover,
	ras.JSONStatus,
	ras.Status,
	events.Reports,
	listing.HostFacts,
	conf.Settings,
	shell.Commands,
}
