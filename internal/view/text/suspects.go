package text

import (
	"fmt"

	"github.com/ncclscope/ncclscope"
)

// SuspectsIntroduction says what a table's suspects are, or that none fits. It is empty where none were sought.
func SuspectsIntroduction(b ncclscope.Benchmark) string {
	if b.NextStep == nil || b.KeyRow == nil {
		return ""
	}
	premise := ""
	switch expected := b.Rows[*b.KeyRow].ExpectedBusBW; {
	case b.SoundBusBW != nil && expected != nil && *b.SoundBusBW > worthFixing**expected:
		premise = fmt.Sprintf("No input shows how the PCIe cards are wired, and direct routes would give %s GB/s. ",
			figure(b.SoundBusBW))
	case b.Hardware != nil && !b.Hardware.Firm:
		premise = "The hardware may just be less than assumed. "
	}
	return premise + suspectsHeading(b.Suspicion)
}

func suspectsHeading(s ncclscope.Suspicion) string {
	if len(s.Suspects) == 0 {
		return "No single fault that was replayed fits the measurement."
	}
	return "These suspects are unproven, but their replay fits the measurement:"
}

// printSuspects lists the suspects under an introduction, best first, and the command that tells them apart.
func printSuspects(p *Printer, introduction string, s ncclscope.Suspicion) {
	if s.NextStep == nil {
		return
	}
	p.Wrap(margin, introduction)
	for i, suspect := range s.Suspects {
		label := fmt.Sprintf("%d. ", i+1)
		for _, line := range wrapped(fmt.Sprintf("%s (%s)", suspect, suspect.Rule), Width-margin-2-len(label)) {
			p.Printf("%*s%s%s\n", margin+2, "", label, line)
			label = fmt.Sprintf("%*s", len(label), "")
		}
	}
	p.Wrap(margin, "Next: "+*s.NextStep)
}
