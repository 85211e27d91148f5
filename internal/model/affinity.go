package model

import (
	"cmp"
	"sync"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// Affinity is a line in which NCCL reports the CPUs that a GPU's threads may run on.
type Affinity struct {
	*summary.Message
	Launch *Launch
	GPU    int
	CPUs   []int // shared; nil where the line says that there are none
}

type affinityMessage struct {
	*summary.Message
	launch *Launch
}

// cpuSets holds the CPUs of each printed set, as thousands of hosts print the same few.
type cpuSets struct{ sync.Map }

func (n *Node) findAffinities() {
	if !n.Has(message.Affinity) && !n.Has(message.NoAffinity) {
		return
	}
	for _, process := range n.Host.Processes {
		for i := range process.Messages {
			if m := &process.Messages[i]; m.Match.Is(message.Affinity, message.NoAffinity) {
				n.affinities = append(n.affinities, affinityMessage{m, process.Launch})
			}
		}
	}
}

// Affinities yields those that its processes printed, but for lines that cannot be read.
func (n *Node) Affinities(yield func(Affinity) bool) {
	printsLists := len(n.affinities) > 0 && n.Host.Version.Value.AtLeast(2, 27) && !n.RunsRCCL()
	for _, m := range n.affinities {
		gpu, numbered := m.Match.Int(message.GPU)
		cpus := n.cpuSets.of(m.Match, printsLists)
		readable := numbered && (len(cpus) > 0 || m.Match.Is(message.NoAffinity))
		if readable && !yield(Affinity{m.Message, m.launch, gpu, cpus}) {
			return
		}
	}
}

// of reads a hexadecimal mask, as printed up to 2.26, or a list of ranges. "10,58" may be either.
func (c *cpuSets) of(match *message.Match, printsLists bool) []int {
	type printedSet struct {
		text   string
		isMask bool
	}
	mask := match.Text(message.CPUMask)
	set := printedSet{cmp.Or(mask, match.Text(message.CPUList)), mask != "" && !printsLists}
	cpus, seen := c.Load(set)
	if !seen {
		if cpus = parsed.CPUsInRanges(set.text); set.isMask {
			cpus = parsed.CPUsInMask(set.text)
		}
		c.Store(set, cpus)
	}
	return cpus.([]int)
}
