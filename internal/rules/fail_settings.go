package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The rules for variables and files that leave NCCL no way to run.

var noAlgorithm = register(&rule{
	Doc: Doc{
		ID: "no-algorithm", Severity: Error, Title: "NCCL_ALGO or NCCL_PROTO leaves an operation no way to run",
		Evidence: "\"no algorithm/protocol available\". Each algorithm covers only some collectives, data types and machines, and " +
			"from 2.24 NCCL no longer falls back to Ring where the variables rule it out.",
		NotThis: "The same after SHARP has failed to start (collnet-failed).",
		Fix:     "Unset NCCL_ALGO and NCCL_PROTO, or add Ring and Simple to what they allow.",
	},
	stage: stageOwnFault, needs: []*rule{collNetNeeded, knownBugRule}, yields: true, diagnose: checkAlgorithms,
})

func checkAlgorithms(l *launch) *Finding {
	failures := l.warnsOf(message.SaysNoAlgorithm)
	if len(failures) == 0 {
		return nil
	}
	first := failures[0].Match
	operation := cmp.Or(first.Text(message.Collective), "an operation") + withLeadIn(" of ",
		first.Text(message.Datatype))
	f := &Finding{Evidence: quoteWarns(failures)}
	var names, values []string
	for _, name := range []string{"NCCL_ALGO", "NCCL_PROTO"} {
		if value := cmp.Or(l.Variable(name).Value, settingIn(first, name)); value != "" {
			names, values, f.Evidence = append(names, name), append(values, name+"="+value), append(f.Evidence, l.Variable(name).Line)
		}
	}
	if len(names) == 0 {
		f.Message = "NCCL has no algorithm for " + operation
		f.Detail = "The input shows neither NCCL_ALGO nor NCCL_PROTO, but /etc/nccl.conf or a tuner plugin can rule algorithms out too."
		f.Fix = "Unset NCCL_ALGO and NCCL_PROTO wherever they are set, and run once with NCCL_TUNER_PLUGIN=none."
		return f
	}
	f.Message = fmt.Sprintf("%s %s no algorithm for %s", words.List(values),
		agree(len(values), "leaves", "leave"), operation)
	f.Detail = "Tree runs only AllReduce, and NVLS and CollNet only some types and reductions, on hardware that has them. Ring with Simple runs everything."
	f.Fix = fmt.Sprintf("Unset %s.", words.List(names))
	if slices.Contains(names, "NCCL_ALGO") {
		f.Fix += " If an algorithm is to be forced, add Ring to the list for the operations that it cannot run."
	}
	return f
}

// settingIn returns the value that a WARN gives of a variable, or "".
func settingIn(match *message.Match, name string) string {
	values := match.Values()
	at := slices.Index(values, message.Value{Field: message.Variable, Text: name})
	if at < 0 || at+1 == len(values) {
		return ""
	}
	return values[at+1].Text
}

var collNetDoc = Doc{
	ID: "collnet-failed", Severity: Warning, Title: "SHARP was asked for and could not be set up",
	Evidence: "\"Cannot initialize CollNet\", or an error of the SHARP plugin as it starts. NCCL goes on with rings and trees. " +
		"It is an error where NCCL_ALGO allows only CollNet, so that the job fails.",
	NotThis: "\"Failed to find ncclCollNetPlugin symbol\", which only probes a plugin.",
	Fix:     "Check that sharp_am runs on the fabric and that the job may reserve SHARP trees. If the fabric has no SHARP, unset NCCL_COLLNET_ENABLE.",
}

const confirmSHARP = "Run sharp_hello -d DEVICE:1 on one of the nodes."

// collNetNeeded is collnet-failed where it ends the job.
var collNetNeeded = register(&rule{
	Doc: collNetDoc, stage: stageOwnFault,
	diagnose: func(l *launch) *Finding {
		refusals, failures := l.warnsOf(message.SaysNoCollNet), l.warnsOf(message.SaysNoAlgorithm)
		if len(refusals) == 0 || len(failures) == 0 {
			return nil
		}
		return &Finding{
			Severity: Error, Confirm: confirmSHARP, Evidence: []parse.Line{refusals[0].Line, failures[0].Line},
			Message:    "SHARP could not be set up, and NCCL_ALGO allows nothing else",
			Detail:     "NCCL would have gone on with rings and trees, but the variable rules them out.",
			Workaround: "Unset NCCL_ALGO, or add Ring to it. The job then runs without SHARP.",
		}
	},
})

var _ = register(&rule{
	Doc: collNetDoc, stage: stageTransport,
	diagnose: func(l *launch) *Finding {
		refusals := l.warnsOf(message.SaysNoCollNet)
		if len(refusals) == 0 || l.explained {
			return nil
		}
		return &Finding{
			Message:  "SHARP could not be set up, so the switches do not help with reductions",
			Detail:   "The job runs on rings and trees instead. That costs all-reduce time, most of all on many nodes.",
			Evidence: quoteWarns(refusals), Confirm: confirmSHARP,
		}
	},
})

// This is topo-file-wrong where it ends the job.
var _ = register(&rule{
	Doc: topoFileDoc, stage: stageOwnFault,
	diagnose: func(l *launch) *Finding {
		failures := l.warnsOf(message.SaysWrongFile)
		if len(failures) == 0 {
			return nil
		}
		first, f := failures[0], blameHosts(failures)
		graphs, topology := l.Variable("NCCL_GRAPH_FILE"), l.Variable("NCCL_TOPO_FILE")
		f.Severity, f.Detail, f.Fix = Error, first.Match.Entry().Meaning, first.Match.Entry().Advice
		switch {
		case first.Match.Has(message.GPU):
			f.Message = "NCCL_GRAPH_FILE names GPU " + first.Match.Text(message.GPU) +
				", which this communicator does not have" + atHosts(f.Hosts)
			f.Detail = "The file fixes the channels through all GPUs of one type of machine. A job or a process group with fewer cannot use it."
			f.Fix += " NCCL_TOPO_FILE can stay."
			f.Evidence = append(f.Evidence, graphs.Line)
		default:
			f.Message = "NCCL cannot read the topology or graph file that it was given" + atHosts(f.Hosts)
			f.Evidence = append(f.Evidence, graphs.Line, topology.Line)
		}
		return f
	},
})
