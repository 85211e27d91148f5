package scan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// linksSeen is all that the fold takes from connection lines.
type linksSeen struct {
	Links      []string
	FirstSends map[string]int32 // by thread and channel, the peer
	LastLines  map[int32]string // by process
	Lines      int
}

// seeLinks also returns how many lines had no record.
func seeLinks(t *testing.T, text string) (seen linksSeen, joined int) {
	seen = linksSeen{FirstSends: map[string]int32{}, LastLines: map[int32]string{}}
	lines, last := strings.Split(text, "\n"), map[int32]int{}
	_, contents := readRecords(t, text, func(r *Record) string {
		number, evidence := r.Number, string(r.AppendLast(nil))
		link, ok := r.Detail.(*Link)
		if ok {
			number += int(link.LastAfter)
		}
		if !strings.Contains(lines[number-1], evidence) {
			t.Errorf("line %d is %q, and is quoted as %q", number, lines[number-1], evidence)
		}
		if number >= last[r.PID] {
			last[r.PID], seen.LastLines[r.PID] = number, evidence
		}
		if !ok {
			return ""
		}
		first := link.Channel
		for channel := range int32(parsed.MaxChannels) {
			if channel != first && link.Again>>channel&1 == 0 {
				continue
			}
			if link.Channel = channel; channel != first {
				joined++
			}
			seen.Links = append(seen.Links, fmt.Sprint(r.Thread, describeDetail(r)))
			key := fmt.Sprint(r.Thread, " ", channel)
			if _, sent := seen.FirstSends[key]; !sent && !link.Receive && !link.Peer {
				seen.FirstSends[key] = link.To
			}
		}
		return ""
	})
	slices.Sort(seen.Links)
	seen.Lines = contents.NCCLLines
	return seen, joined
}

func TestJoinedLinesSayWhatTheyDoApart(t *testing.T) {
	tails := []string{
		"/0 : 0[0] -> 8[0] [send] via NET/IB/0", "/0 : 0[0] -> 7[0] [send] via NET/IB/1", "/1 : 0[0] -> 5[0] [send] via NET/IB/0",
		"/0 : 0[0] -> 1[1] via P2P/CUMEM\r", "/0 : 9[1] -> 0[0] [receive] via NET/IB/0", " : 0 -> 2 via P2P/IPC", "7/0 : 0[0] -> 3[3] via P2P/IPC",
		"/0 : 0[0] -> 8[0] [send] via NET/IB/oak:1:3 [0] NCCL INFO Connected all rings", "/08 :    0   1   2   3   4   5   6   7",
	}
	random, joinedInAll := rand.New(rand.NewPCG(3, 4)), 0
	for range 400 {
		prefix := []string{"", " 7: ", "(Worker pid=1, ip=10.0.0.1)  "}[random.IntN(3)]
		kinds, channel, processes := 1+random.IntN(len(tails)), 0, 1+random.IntN(3)
		var lines []string
		for range 40 * processes {
			channel = (channel + []int{0, 1, 1, 1, 19}[random.IntN(5)]) % 25
			pid := []int{1, 20, 300}[random.IntN(processes)]
			thread := pid + 1 + random.IntN(20)/19
			lines = append(lines, fmt.Sprintf("%soak:%d:%d [0] NCCL INFO Channel %02d%s", prefix, pid, thread, channel, tails[random.IntN(kinds)]))
		}
		together, joined := seeLinks(t, strings.Join(lines, "\n")+"\n"[:random.IntN(2)])
		apart, none := seeLinks(t, strings.Join(lines, "\n\n"))
		if diff := cmp.Diff(apart, together); diff != "" || none > 0 {
			t.Fatalf("%s\n%d joined across empty lines, and together they differ:\n%s", strings.Join(lines, "\n"), none, diff)
		}
		joinedInAll += joined
	}
	if joinedInAll < 1000 {
		t.Errorf("only %d lines were joined, so this shows little", joinedInAll)
	}
}
