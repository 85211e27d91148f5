package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/summary"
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
		affinities, inDoubt, slow := p.affinities, !p.measuresUp(), p.judged(Slow)
		cramped, crampedLine := p.whereShown(func(n *node) parse.Line { return n.crampedCore(affinities, inDoubt && n.printedNetwork()) })
		astray, astrayLine := p.whereShown(func(n *node) parse.Line {
			if !slow {
				return parse.Line{}
			}
			return n.farSocket(affinities)
		})
		if len(cramped) == 0 && len(astray) == 0 && inDoubt {
			// Nothing shows that the binding costs this job anything, but nothing clears it either.
			finding.Severity = Note
			cramped, crampedLine = p.whereShown(func(n *node) parse.Line { return n.crampedCore(affinities, true) })
		}
		switch {
		case len(cramped) > 0:
			finding.Hosts, finding.Evidence = nodeNames(cramped), []parse.Line{crampedLine}
			finding.Message = fmt.Sprintf("A process on %s is confined to one CPU core", p.nodeList(cramped))
			finding.Detail = fmt.Sprintf("Its threads take turns on CPU %s: those that launch the kernels, and those that move the data. Open MPI binds so by default for two processes or fewer.",
				words.Ranks(affinities.of(cramped[0].affinityAt(crampedLine), cramped[0]).cpus))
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

// affinity is a line in which NCCL reports the CPUs that a GPU's threads may run on.
type affinity struct {
	gpu  int
	cpus []int // nil where the line says that there are none
	ok   bool
}

type affinityMessage struct {
	*summary.Message
	launch *model.Launch
}

// affinityCache holds the affinity of each printed set, as thousands of hosts print the same few.
type affinityCache struct{ sync.Map }

// of reads a hexadecimal mask, as printed up to 2.26, or a list of ranges.
func (c *affinityCache) of(match *message.Match, n *node) affinity {
	type printedSet struct {
		text   string
		isMask bool
	}
	mask, printsLists := match.Text(message.CPUMask), n.Host.Version.Value.AtLeast(2, 27) && !n.runsRCCL()
	set := printedSet{cmp.Or(mask, match.Text(message.CPUList)), mask != "" && !printsLists}
	cpus, seen := c.Load(set)
	if !seen {
		if cpus = cpusInRanges(set.text); set.isMask {
			cpus = cpusInMask(set.text)
		}
		c.Store(set, cpus)
	}
	gpu, numbered := match.Int(message.GPU)
	found := affinity{gpu: gpu, cpus: cpus.([]int)}
	found.ok = numbered && (match.Is(message.NoAffinity) || len(found.cpus) > 0)
	return found
}

func cpusInMask(mask string) []int {
	digits := strings.ReplaceAll(mask, ",", "")
	var cpus []int
	for i := range len(digits) {
		digit, _ := strconv.ParseUint(digits[len(digits)-1-i:len(digits)-i], 16, 4)
		for bit := range 4 {
			if digit&(1<<bit) != 0 {
				cpus = append(cpus, 4*i+bit)
			}
		}
	}
	return cpus
}

func cpusInRanges(list string) []int {
	// The size of a cpu_set_t.
	const mostCPUs = 1024
	var cpus []int
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil || last >= mostCPUs || len(cpus) >= mostCPUs {
			return nil
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func (n *node) affinityAt(line parse.Line) *message.Match {
	return n.affinities[slices.IndexFunc(n.affinities, func(m affinityMessage) bool { return m.Line() == line })].Match
}

// oneCore reports whether the CPUs are one, or two that Linux has numbered as it does the threads of one core.
func (a affinity) oneCore() bool {
	return len(a.cpus) == 1 || len(a.cpus) == 2 && a.cpus[1]-a.cpus[0] >= 4
}

// crampedCore returns the line that shows one core with more to do than it can, if there is one.
// That is a core with several GPUs or, if oneIsTooMany, with any.
func (n *node) crampedCore(affinities *affinityCache, oneIsTooMany bool) parse.Line {
	type core struct {
		launch *model.Launch
		cpu    int
	}
	gpuOn := map[core]int{}
	for _, m := range n.affinities {
		found := affinities.of(m.Match, n)
		if !found.oneCore() {
			continue
		}
		key := core{m.launch, found.cpus[0]}
		if other, taken := gpuOn[key]; taken && other != found.gpu || oneIsTooMany {
			return m.Line()
		}
		gpuOn[key] = found.gpu
	}
	return parse.Line{}
}

// farSocket returns a line that shows a GPU with no allowed CPU beside it. Before 2.28 NCCL prints nothing
// for those, so they are the ranks that completed without the line while others of their host have it.
func (n *node) farSocket(affinities *affinityCache) parse.Line {
	var bound []int
	for _, m := range n.affinities {
		if found := affinities.of(m.Match, n); found.ok && found.cpus == nil {
			return m.Line()
		} else if found.ok && !slices.Contains(bound, found.gpu) {
			bound = append(bound, found.gpu)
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
