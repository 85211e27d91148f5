package rules

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/words"
)

// limitingVariables can each hold NCCL under what the hardware gives.
// NCCL_ALGO and NCCL_PROTO have a rule of their own.
var limitingVariables = []string{
	"NCCL_IB_HCA", "NCCL_IB_DISABLE", "NCCL_NET", "NCCL_NETDEVS_POLICY", "NCCL_CROSS_NIC",
	"NCCL_PXN_DISABLE", "NCCL_P2P_PXN_LEVEL",
	"NCCL_NET_GDR_LEVEL", "NCCL_NET_GDR_READ", "NCCL_NET_GDR_C2C",
	"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE", "NCCL_NVB_DISABLE", "NCCL_MNNVL_ENABLE",
	"NCCL_NVLS_ENABLE", "NCCL_NVLS_NCHANNELS", "NCCL_NVLS_CHUNKSIZE", "NCCL_NVLSTREE_MAX_CHUNKSIZE",
	"NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS", "NCCL_MAX_NRINGS", "NCCL_MAX_P2P_NCHANNELS", "NCCL_NCHANNELS_PER_NET_PEER",
	"NCCL_BUFFSIZE", "NCCL_NTHREADS", "NCCL_P2P_NET_CHUNKSIZE", "NCCL_P2P_NVL_CHUNKSIZE", "NCCL_P2P_PCI_CHUNKSIZE",
}

var _ = register(&rule{
	Doc: Doc{
		ID: "limiting-variable", Severity: Warning,
		Title: "A variable holds the benchmark under what the hardware gives",
		Evidence: "On hardware that is known, the replay without the variable is a fifth faster or more, and the table stays under its range. " +
			"It makes no difference whether the variable stands in a log, in nccl.conf, on a command line or in --env.",
		NotThis: "A variable that another finding names, a run that is as fast as it would be without, and NCCL_IB_HCA where the number of NICs is not stated.",
		Fix:     "Unset it, unless this run is meant to measure just that.",
	},
	stage: stageGuess, explains: slowness | curveWithCliff,
	run: func(p *pass) {
		// A folder of runs holds many tables of one configuration, so each is replayed once.
		trials := map[string]*variableTrial{}
		for i, r := range p.replayed {
			cluster := r.Benchmark.Cluster
			if !p.verdicts[i].Compared || !cluster.Firm() {
				continue
			}
			// The largest size, and not the peak: a variable may cost only the protocol that large sizes take.
			trial := &variableTrial{Replayed: r, row: curveOf(r.Benchmark.Table).last().row, repairs: p.repairs()}
			if outruns(trial.measured(), r.Outcomes[trial.row]) {
				continue
			}
			names, values := trial.variables(p.job.Hints)
			if len(names) == 0 {
				continue
			}
			key := fmt.Sprint(trial.operation(), cluster.Ranks(), cluster.Nodes(), values)
			if like := trials[key]; like != nil {
				trial.held, trial.free = like.held, like.free
			} else {
				trial.held, trial.free, trials[key] = trial.replay(nil), trial.replay(names), trial
			}
			if trial.isHeldBack() {
				p.report(trial.blame(p, names))
				return
			}
		}
	},
})

// repairs returns those of the findings so far.
func (p *pass) repairs() []repair {
	var all []repair
	for _, f := range p.earlier {
		if f.Repair != nil {
			all = append(all, f.Repair)
		}
	}
	return all
}

// variableTrial replays one row of a benchmark without some variables, and with the faults found so far fixed.
type variableTrial struct {
	Replayed
	row     int
	repairs []repair
	// held and free are the replays with all the limiting variables, and with none.
	held, free replay.Outcome
}

func (t variableTrial) without(names []string) *hardware.Cluster {
	cluster := t.Benchmark.Cluster.Afresh()
	together(t.repairs...)(cluster)
	lifting(names)(cluster)
	return cluster
}

// variables returns the limiting variables that no finding has dealt with, as names and as NAME=value.
func (t variableTrial) variables(stated hardware.Hints) (names, values []string) {
	env := t.without(nil).Env
	for _, name := range limitingVariables {
		if isPrescribed(t.Benchmark.Cluster.Network, name, env[name].Value) {
			continue
		}
		// The ports that NCCL_IB_HCA leaves out are often those for storage.
		if value := env[name]; value.Origin > facts.Derived && (name != "NCCL_IB_HCA" || stated.NICs.Known()) {
			names, values = append(names, name), append(values, name+"="+value.Value)
		}
	}
	return names, values
}

func (t variableTrial) operation() replay.Operation {
	row := t.Benchmark.Table.Rows[t.row]
	return replay.Operation{
		Collective: t.Benchmark.Collective.Value, Bytes: row.Bytes, Datatype: row.Datatype, ReduceOp: row.ReduceOp,
	}
}

// replay returns a zero outcome where NCCL could not run so.
func (t variableTrial) replay(without []string) replay.Outcome {
	plan, err := predict.New(t.without(without))
	if err != nil {
		return replay.Outcome{}
	}
	engine, err := replay.New(plan)
	if err != nil {
		return replay.Outcome{}
	}
	outcome, _ := engine.Run(t.operation())
	return outcome
}

// limitingGain is the speed-up from which a variable is said to limit a run.
const limitingGain = 1.2

func (t variableTrial) measured() float64 {
	row := t.Benchmark.Table.Rows[t.row]
	return max(row.OutOfPlace.BusBandwidth, row.InPlace.BusBandwidth)
}

func (t variableTrial) isHeldBack() bool {
	gains := t.held.BusBandwidth > 0 && t.free.BusBandwidth >= limitingGain*t.held.BusBandwidth
	return gains && t.measured() < t.free.Low
}

// blame names those of the variables that hold the run back each by itself, or else all.
func (t variableTrial) blame(p *pass, names []string) Finding {
	held, free := t.held, t.free
	culprits := filter(names, func(name string) bool {
		others := filter(names, func(other string) bool { return other != name })
		return limitingGain*t.replay(others).BusBandwidth <= free.BusBandwidth
	})
	if len(culprits) == 0 {
		culprits = names
	}
	row := t.Benchmark.Table.Rows[t.row]
	finding := Finding{
		Detail: fmt.Sprintf("At %s this hardware should give %s GB/s, and %s with that setting.",
			words.Size(row.Bytes), words.Figure(free.BusBandwidth), words.Figure(held.BusBandwidth)),
		Fix:     fmt.Sprintf("Unset %s, unless this run is meant to measure just that.", words.List(culprits)),
		Confirm: "Rerun without, and compare.",
		Repair:  lifting(culprits),
	}
	var values []string
	for _, name := range culprits {
		value := t.Benchmark.Cluster.Env[name]
		found := &model.Setting{Name: name, Value: value.Value, Line: value.Line}
		values, finding.Evidence = append(values, found.String()), append(finding.Evidence, p.quote(found))
	}
	finding.Evidence = append(finding.Evidence, row.Line)
	finding.Message = fmt.Sprintf("%s %s %s under what the hardware gives",
		words.List(values), agree(len(values), "holds", "hold"), nameOf(t.Benchmark))
	return finding
}

// lifting makes a repair that removes variables, with what they made of the cluster's links.
func lifting(names []string) repair {
	return func(cluster *hardware.Cluster) bool {
		set := filter(names, func(name string) bool { return cluster.Env[name].Known() })
		for _, name := range set {
			switch name {
			case "NCCL_IB_HCA", "NCCL_IB_DISABLE", "NCCL_NET":
				cluster.RestoreNetwork()
			case "NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL":
				cluster.RestoreP2P()
			case "NCCL_NET_GDR_LEVEL":
				if isLevelOff(&model.Setting{Value: cluster.Env[name].Value}) {
					betweenNodes(onHosts(nil, enableGDR))(cluster)
				}
			}
			delete(cluster.Env, name)
		}
		return len(set) > 0
	}
}
