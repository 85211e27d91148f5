package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "cpu-binding", Severity: Warning,
		Title:    "The launcher confines a process to one core, or to the wrong socket",
		Evidence: "The affinity that NCCL logs for a GPU is one core, which the thread that launches kernels must share with the proxy threads that drive the network, or with other GPUs. Or a slow run has GPUs whose affinity is empty, as the process may not run beside them. One core for each GPU, with no traffic over the network, is a note.",
		NotThis:  "A whole NUMA node or several cores, and one core for each GPU in a run that reaches the expected rate.",
		Fix:      "Launch with mpirun --bind-to none (or numa), or give each Slurm task more cores with --cpus-per-task.",
	},
	stage: stageTuning, reports: cpusFarFromGPU, explains: slowness,
	run: func(p *pass) {
		finding := Finding{
			Confirm:    "grep Cpus_allowed_list /proc/self/status, started by the same launcher with the same options",
			Workaround: "NCCL_IGNORE_CPU_AFFINITY=1 lets NCCL's own threads leave the binding, and take cores that were meant for something else.",
		}
		inDoubt, slow := !p.measuresUp(), p.judged(Slow)
		var core []int // of the first that is cramped
		crampedOn := func(n *model.Node, oneIsTooMany bool) parse.Line {
			cpus, line := crampedCore(n, oneIsTooMany)
			if core == nil {
				core = cpus
			}
			return line
		}
		cramped, crampedLine := p.whereShown(func(n *model.Node) parse.Line {
			return crampedOn(n, inDoubt && n.PrintedNetwork())
		})
		astray, astrayLine := p.whereShown(func(n *model.Node) parse.Line {
			if !slow {
				return parse.Line{}
			}
			return farSocket(n)
		})
		if len(cramped) == 0 && len(astray) == 0 && inDoubt {
			// Nothing shows that the binding costs this job anything, but nothing clears it either.
			finding.Severity = Note
			cramped, crampedLine = p.whereShown(func(n *model.Node) parse.Line { return crampedOn(n, true) })
		}
		switch {
		case len(cramped) > 0:
			finding.Hosts, finding.Evidence = nodeNames(cramped), []parse.Line{crampedLine}
			finding.Message = fmt.Sprintf("A process on %s is confined to one CPU core", p.nodeList(cramped))
			finding.Detail = fmt.Sprintf("Its threads take turns on CPU %s: those that launch the kernels, and those that move the data. Open MPI binds so by default for two processes or fewer.",
				words.Ranks(core))
		case len(astray) > 0:
			finding.Hosts, finding.Evidence = nodeNames(astray), []parse.Line{astrayLine}
			finding.Message = fmt.Sprintf("Some GPUs on %s are driven from the far socket", p.nodeList(astray))
			finding.Detail = "Their processes may run on no core beside them, so NCCL sets no affinity, and their host buffers land in the other socket's memory."
		default:
			return
		}
		p.report(finding)
	},
})

// oneCore reports whether the CPUs are one, or two that Linux has numbered as it does the threads of one core.
func oneCore(cpus []int) bool { return len(cpus) == 1 || len(cpus) == 2 && cpus[1]-cpus[0] >= 4 }

// crampedCore returns the affinity that gives one core more to do than it can, if there is one.
// That is a core with several GPUs or, if oneIsTooMany, with any.
func crampedCore(n *model.Node, oneIsTooMany bool) (cpus []int, line parse.Line) {
	type core struct {
		launch *model.Launch
		cpu    int
	}
	gpuOn := map[core]int{}
	for affinity := range n.Affinities {
		if !oneCore(affinity.CPUs) {
			continue
		}
		key := core{affinity.Launch, affinity.CPUs[0]}
		if other, taken := gpuOn[key]; taken && other != affinity.GPU || oneIsTooMany {
			return affinity.CPUs, affinity.Line()
		}
		gpuOn[key] = affinity.GPU
	}
	return nil, parse.Line{}
}

// farSocket returns a line that shows a GPU with no allowed CPU beside it. Before 2.28 NCCL prints nothing
// for those, so they are the ranks that completed without the line while others of their host have it.
func farSocket(n *model.Node) parse.Line {
	var bound []int
	for affinity := range n.Affinities {
		if affinity.CPUs == nil {
			return affinity.Line()
		} else if !slices.Contains(bound, affinity.GPU) {
			bound = append(bound, affinity.GPU)
		}
	}
	if len(bound) == 0 || 2*len(bound) > n.GPUs || !n.FullyLogged {
		return parse.Line{}
	}
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			if rank.Device >= 0 && rank.Completed.Seen() && !slices.Contains(bound, rank.Device) {
				return rank.Line(rank.Completed)
			}
		}
	}
	return parse.Line{}
}
