package summary

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// linesOf lists every line that a process keeps.
func linesOf(p *Process) []parse.Line {
	lines := []parse.Line{p.First.Line(), p.Last.Line()}
	for _, line := range p.Setup {
		lines = append(lines, line.Line())
	}
	for _, m := range p.Messages {
		lines = append(lines, m.Line())
	}
	for _, r := range p.Ranks {
		lines = append(lines, r.Line(r.Started), r.Line(r.Completed), r.Line(r.Ended), r.Line(r.SizeLine), r.Line(r.NodesLine), r.Counts().Line)
		for _, c := range r.Connections {
			lines = append(lines, c.Line())
		}
		for i := 0; r.Calls != nil && i < len(r.Calls.History.Recent); i++ {
			lines = append(lines, r.Calls.Line(i))
		}
	}
	return lines
}

func TestEveryKeptLineComesBackByteForByte(t *testing.T) {
	for seed, version := range []string{"2.8.4", "2.18.5", "2.23.4", "2.30.7"} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		log := strings.Split(logOf(t, fixtures.Job{Nodes: 3, Version: version, Operations: 70, Interleaved: true, Fault: fixtures.Crash}), "\n")
		// Numbers in other spellings must stay as they are.
		for i := range log {
			if odd := [][2]string{{"0x", "0x0"}, {"-> ", "-> 0"}, {"0x7f", "0x7F"}, {"] NCCL", "0] NCCL"}}; random.IntN(20) == 0 {
				change := odd[random.IntN(len(odd))]
				log[i] = strings.Replace(log[i], change[0], change[1], 1)
			}
		}
		summary, checked := summaryOf(t, strings.Join(log, "\n")), 0
		for _, p := range append(summary.Processes, reread(t, digestOf(t, summary)).Processes...) {
			for _, line := range linesOf(p) {
				if checked++; line.Seen() && (line.Path != "log" || line.Text != strings.TrimSpace(log[line.Number-1])) {
					t.Fatalf("%s is\n%s\nand is quoted as\n%s", line, log[line.Number-1], line.Text)
				}
			}
		}
		if checked < 3000 {
			t.Errorf("only %d lines were compared", checked)
		}
	}
}

func TestLikeRanksShareTheirWordsAndOperations(t *testing.T) {
	const nodes = 16
	summary := summaryOf(t, logOf(t, fixtures.Job{Machine: fixtures.H100, Nodes: nodes, Operations: 70, Fault: fixtures.Straggler}))
	histories, vias, connections := map[*History]bool{}, map[*Via]bool{}, 0
	for _, p := range summary.Processes {
		histories[p.Ranks[0].Calls.History] = true
		for _, c := range p.Ranks[0].Connections {
			vias[c.Via], connections = true, connections+1
		}
	}
	if len(histories) != 2 || len(vias) > connections/4 {
		t.Errorf("%d ranks have %d histories, and %d connections have %d wordings", len(summary.Processes), len(histories), connections, len(vias))
	}
}

func TestAGuessedPatternChangesNoQuote(t *testing.T) {
	const line = "oak:7:8 [1] NCCL INFO comm 0x55f09abcde10 rank 3 nranks 4 - Init COMPLETE"
	by, rank := &printer{"log", "oak", 7}, &Rank{Activity: &Activity{Address: 0x55f09abcde10, Number: 3}}
	var primed cutter
	for at := range len(line) {
		for _, other := range "0a7F \x01\x10\x19" {
			changed := []byte(line[:at] + string(other) + line[at+1:])
			primed.quoteRank(by, 1, []byte(line), rank)
			if got, want := rank.Line(primed.quoteRank(by, 2, changed, rank)).Text, string(words.Quotable(changed)); got != want {
				t.Errorf("%q is quoted as %q, not as %q", changed, got, want)
			}
		}
	}
}
