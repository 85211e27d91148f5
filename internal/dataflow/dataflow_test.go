package dataflow

import (
	"errors"
	"math/rand/v2"
	"testing"
)

const (
	source = iota
	sink
	forwarder
)

func programs(messages int, bytes int64) [][]Step {
	return [][]Step{
		source:    {{Send: true, Count: messages, Bytes: bytes}},
		sink:      {{Receive: true, Count: messages, Bytes: bytes}},
		forwarder: {{Receive: true, Send: true, Count: messages, Bytes: bytes}},
	}
}

func mustRun(t *testing.T, m *Machine, programs [][]Step) Result {
	t.Helper()
	result, err := m.Run(programs, func(Event) {})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestTimes(t *testing.T) {
	over := func(link int) []Use { return []Use{{Link: int32(link), Cost: Cost{PerByte: 1}}} }
	pair := []Actor{{Role: source}, {Role: sink}}
	chain := []Actor{{Role: source}, {Role: forwarder}, {Role: sink}}
	for name, c := range map[string]struct {
		graph    Graph
		messages int
		want     Time
	}{
		"latency hides behind a deep buffer": {Graph{pair, []Queue{{To: 1, Push: over(0), Latency: 50, Slots: 8}}, []int{0}}, 10, 1050},
		"one slot waits for each round trip": {Graph{pair, []Queue{{To: 1, Push: over(0), Latency: 50, Slots: 1}}, []int{0}}, 10, 1950},
		"two queues share a link": {Graph{append(pair, pair...), []Queue{
			{To: 1, Push: over(0), Slots: 8}, {From: 2, To: 3, Push: over(0), Slots: 8}}, []int{0}}, 10, 2000},
		"a chain stores and forwards": {Graph{chain, []Queue{
			{To: 1, Push: over(0), Latency: 5, Slots: 8}, {From: 1, To: 2, Push: over(1), Latency: 5, Slots: 8}}, []int{0, 0}}, 1, 210},
		"a streaming chain cuts through": {Graph{chain, []Queue{
			{To: 1, Push: over(0), Latency: 5, Slots: 8, Grain: 10}, {From: 1, To: 2, Push: over(1), Latency: 5, Slots: 8}}, []int{0, 0}}, 1, 120},
		"the receiver pays for a pull": {Graph{pair, []Queue{{To: 1, Push: over(0), Pull: over(1), Slots: 8}}, []int{0, 0}}, 3, 400},
	} {
		for _, m := range []*Machine{c.graph.Whole(), c.graph.Fold()} {
			if got := mustRun(t, m, programs(c.messages, 100)).End; got != c.want {
				t.Errorf("%s: ends at %d, want %d", name, got, c.want)
			}
		}
	}
}

func TestCircleIsReported(t *testing.T) {
	g := Graph{Actors: []Actor{{Role: forwarder}, {Role: forwarder}}, Queues: []Queue{{To: 1, Slots: 8}, {From: 1, Slots: 8}}}
	if _, err := g.Fold().Run(programs(1, 1), func(Event) {}); !errors.Is(err, ErrStuck) {
		t.Errorf("got %v, want ErrStuck", err)
	}
}

// copies returns several random chains, each repeated with its links rotated, so that the graph has symmetry to find.
func copies(random *rand.Rand, repeats int) Graph {
	const kinds = 3
	g := Graph{Links: make([]int, kinds*repeats)}
	for range 1 + random.IntN(3) {
		stages := 1 + random.IntN(4)
		queues, roles := make([]Queue, stages), make([]int, stages)
		for i := range queues {
			queues[i] = Queue{Latency: Time(random.IntN(300)), Slots: 1 + random.IntN(MaxSlots), Grain: 20 * random.Int64N(2)}
			queues[i].Push = []Use{{Link: random.Int32N(int32(len(g.Links))), Cost: Cost{Time(random.IntN(9)), 1 + 3*random.Float64()}}}
			roles[i] = []int{forwarder, Relay}[random.IntN(2)]
		}
		roles[stages-1] = sink
		for turn := range repeats {
			g.Actors = append(g.Actors, Actor{Role: source})
			for i, q := range queues {
				q.From, q.To = len(g.Actors)-1, len(g.Actors)
				q.Push = []Use{{Link: int32((int(q.Push[0].Link) + kinds*turn) % len(g.Links)), Cost: q.Push[0].Cost}}
				g.Actors, g.Queues = append(g.Actors, Actor{Role: roles[i], Cost: Cost{3, 0.5}}), append(g.Queues, q)
			}
		}
	}
	return g
}

func TestFoldingChangesNoTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for trial := range 300 {
		repeats := 1 + random.IntN(5)
		g, work := copies(random, repeats), programs(1+random.IntN(30), 100)
		machine := g.Fold()
		whole, folded := mustRun(t, g.Whole(), work), mustRun(t, machine, work)
		if whole.End != folded.End {
			t.Fatalf("trial %d: the whole ends at %d, the folded at %d", trial, whole.End, folded.End)
		}
		for link, busy := range whole.Busy {
			if got := folded.Busy[machine.LinkClass[link]]; got != busy {
				t.Fatalf("trial %d: link %d is busy for %d, folded for %d", trial, link, busy, got)
			}
		}
		if len(machine.Actors)*repeats > len(g.Actors) {
			t.Fatalf("trial %d: %d copies of %d actors fold to %d", trial, repeats, len(g.Actors)/repeats, len(machine.Actors))
		}
	}
}
