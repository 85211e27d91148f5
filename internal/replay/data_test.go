package replay

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// term is one rank's input to one block. A value is the sum of its terms, each as often as it was added.
type (
	term    struct{ rank, block int }
	value   []term
	message map[int]value // by block
)

// tracker runs one loop of a layout's programs on symbols, in a random order that the buffers allow.
type tracker struct {
	*layout
	chunk   int64
	memory  map[[2]int]message // by rank and channel
	pending [][]message        // by queue
	in, out [][]int            // by actor
	steps   [][]primitive
	done    []int
}

func newTracker(l *layout, chunk int64) *tracker {
	actors := len(l.tasks)
	k := &tracker{
		layout: l, chunk: chunk, memory: map[[2]int]message{}, pending: make([][]message, len(l.graph.Queues)),
		in: make([][]int, actors), out: make([][]int, actors), steps: make([][]primitive, actors), done: make([]int, actors),
	}
	for i, q := range l.graph.Queues {
		k.out[q.From], k.in[q.To] = append(k.out[q.From], i), append(k.in[q.To], i)
	}
	for i, actor := range l.graph.Actors {
		if !l.isRelay(i) {
			for _, s := range l.roles[actor.Role](chunk, l.engine.plan.Ranks()-1) {
				k.steps[i] = append(k.steps[i], slices.Repeat([]primitive{s.does}, s.count)...)
			}
		}
	}
	for rank := range l.engine.plan.Ranks() {
		for channel := range l.channels {
			k.memory[[2]int{rank, channel}] = k.input(rank)
		}
	}
	return k
}

func (k *tracker) input(rank int) message {
	input := message{}
	for b := range k.blocks {
		switch {
		case k.collective == parse.AllGather && b != rank:
		case k.collective == parse.Broadcast && rank != 0:
		case k.collective.PointToPoint() && b >= k.engine.plan.Ranks():
		default:
			input[b] = value{{rank, b}}
		}
	}
	return input
}

// defined returns what the collective leaves on a rank.
func (k *tracker) defined(rank int) message {
	ranks, want := k.engine.plan.Ranks(), message{}
	for b := range k.blocks {
		from := b - ranks
		switch c := k.collective; {
		case c == parse.AllReduce, c == parse.ReduceScatter && b == rank, c == parse.Reduce && rank == 0:
			for other := range ranks {
				want[b] = append(want[b], term{other, b})
			}
		case c == parse.AllGather:
			want[b] = value{{b, b}}
		case c == parse.Broadcast:
			want[b] = value{{0, b}}
		case from < 0 || from == rank:
		case c == parse.AllToAll, c == parse.Gather && rank == 0, c == parse.Scatter && from == 0,
			c == parse.SendRecv && (from+1)%ranks == rank, c == parse.Hypercube && from^k.distance == rank:
			want[b] = value{{from, rank}}
		}
	}
	return want
}

func (k *tracker) members(set blocks) []int {
	var numbers []int
	for i := range set.count {
		numbers = append(numbers, modulo(set.first+i*set.stride, k.blocks))
	}
	return numbers
}

// ready returns an actor's next primitive, or 0 if it must wait.
func (k *tracker) ready(actor int) primitive {
	does := receives | sends
	if !k.isRelay(actor) {
		if k.done[actor] == len(k.steps[actor]) {
			return 0
		}
		does = k.steps[actor][k.done[actor]]
	}
	if does&receives != 0 && slices.ContainsFunc(k.in[actor], func(q int) bool { return len(k.pending[q]) == 0 }) ||
		does&sends != 0 && slices.ContainsFunc(k.out[actor], func(q int) bool { return len(k.pending[q]) == k.graph.Queues[q].Slots }) {
		return 0
	}
	return does
}

func (k *tracker) step(actor int, does primitive) error {
	t, sum := k.tasks[actor], message{}
	for _, q := range k.in[actor] {
		if does&receives != 0 {
			for b, v := range k.pending[q][0] {
				sum[b] = append(sum[b], v...)
			}
			k.pending[q] = k.pending[q][1:]
		}
	}
	if does&(loads|stores) != 0 {
		if err := k.access(t, does, k.members(t.touches(k.done[actor], k.chunk)), sum); err != nil {
			return fmt.Errorf("%s task of rank %d, step %d: %w", t.name, t.rank, k.done[actor], err)
		}
	}
	k.done[actor]++
	if does&sends == 0 {
		return nil
	}
	for _, q := range k.out[actor] {
		sent := message{}
		for _, b := range k.members(k.carried[q].only) {
			if sum[b] != nil {
				sent[b] = sum[b]
			}
		}
		// Where a message holds the whole loop, the links must be charged for just the blocks that cross them.
		if whole := !k.ring() && k.algorithm != parse.PAT && k.algorithm != ""; whole && math.Abs(k.carried[q].share*float64(k.blocks)-float64(len(sent))) > 1e-9 {
			return fmt.Errorf("%s task of rank %d sends %d of %d blocks and pays for a share of %g", t.name, t.rank, len(sent), k.blocks, k.carried[q].share)
		}
		k.pending[q] = append(k.pending[q], sent)
	}
	return nil
}

func (k *tracker) access(t task, does primitive, touched []int, sum message) error {
	memory := k.memory[[2]int{t.rank, t.channel}]
	if k.collective.PointToPoint() && does&stores != 0 {
		memory[touched[0]] = sum[t.rank] // a receive puts the block meant for this rank in its sender's place
		return nil
	}
	for _, b := range touched {
		if does&receives != 0 && sum[b] == nil || does&loads != 0 && memory[b] == nil {
			return fmt.Errorf("block %d is not there", b)
		}
		if does&loads != 0 {
			sum[b] = append(sum[b], memory[b]...)
		}
		if does&stores != 0 {
			memory[b] = slices.Clone(sum[b])
		}
	}
	return nil
}

func (k *tracker) run(random *rand.Rand) error {
	for moved := true; moved; {
		moved = false
		for _, actor := range random.Perm(len(k.tasks)) {
			if does := k.ready(actor); does != 0 {
				if err := k.step(actor, does); err != nil {
					return err
				}
				moved = true
			}
		}
	}
	for actor, steps := range k.steps {
		if k.done[actor] < len(steps) {
			return fmt.Errorf("the %s task of rank %d is stuck", k.tasks[actor].name, k.tasks[actor].rank)
		}
	}
	for place, memory := range k.memory {
		for b, want := range k.defined(place[0]) {
			got := slices.SortedFunc(slices.Values(memory[b]), func(a, b term) int { return a.rank - b.rank })
			if !slices.Equal(got, want) {
				return fmt.Errorf("rank %d, channel %d ends with %v in block %d, want %v", place[0], place[1], got, b, want)
			}
		}
	}
	return nil
}

// served lists the collectives of each algorithm. Sends and receives have none.
var served = map[parse.Algorithm][]parse.Collective{
	parse.Ring:          {parse.AllReduce, parse.AllGather, parse.ReduceScatter, parse.Broadcast, parse.Reduce},
	parse.Tree:          {parse.AllReduce},
	parse.NVLS:          {parse.AllReduce, parse.AllGather, parse.ReduceScatter},
	parse.NVLSTree:      {parse.AllReduce},
	parse.CollNetDirect: {parse.AllReduce, parse.AllGather, parse.ReduceScatter},
	parse.CollNetChain:  {parse.AllReduce},
	parse.PAT:           {parse.AllGather, parse.ReduceScatter},
	"":                  {parse.AllToAll, parse.SendRecv, parse.Gather, parse.Scatter, parse.Hypercube},
}

func TestEveryRankEndsWithWhatTheCollectiveDefines(t *testing.T) {
	random, tracked := rand.New(rand.NewPCG(5, 7)), map[string]int{}
	for trial := range 32 {
		nodes, gpus := 2+trial, 1 // every count up to 19, and then larger nodes
		if trial >= 18 {
			nodes, gpus = 1+random.IntN(4), 2+trial%7
		}
		e := engineOn(t, clusterOf(t, fmt.Sprintf("%s sharp=on nics=%d", h100s, []int{4, 8}[trial%2]), nodes, gpus))
		e.stepByStep = true
		for _, algorithm := range append(parsed.Algorithms(), "") {
			for _, collective := range served[algorithm] {
				s := kernelShape{collective: collective, algorithm: algorithm, protocol: parse.Simple, channels: 2, islands: nodes}
				if collective == parse.Hypercube {
					s.distance = 1 << random.IntN(bits.Len(uint(nodes*gpus-1)))
				}
				if e.checkHeads(s) != nil || algorithm == parse.CollNetChain && nodes == 1 || collective == parse.Hypercube && bits.OnesCount(uint(nodes*gpus)) != 1 {
					continue
				}
				// The chunk decides how many blocks PAT sends at once.
				if err := newTracker(e.layoutOf(s), 512*kib/int64(1+random.IntN(5))).run(random); err != nil {
					t.Errorf("%s %s on %d × %d: %v", algorithm, collective, nodes, gpus, err)
				}
				tracked[string(algorithm)+" "+string(collective)]++
			}
		}
	}
	for algorithm, collectives := range served {
		for _, collective := range collectives {
			if n := tracked[string(algorithm)+" "+string(collective)]; n < 4 {
				t.Errorf("%s %s was tracked on only %d clusters", algorithm, collective, n)
			}
		}
	}
}

func TestTrackerNoticesAWrongProgram(t *testing.T) {
	e := engineOn(t, clusterOf(t, h100s, 1, 4))
	k := newTracker(e.layoutOf(kernelShape{collective: parse.AllReduce, algorithm: parse.Ring, protocol: parse.Simple, channels: 1, islands: 1}), kib)
	k.steps[2][1] &^= loads
	if k.run(rand.New(rand.NewPCG(1, 1))) == nil {
		t.Error("a rank left its input out of one sum, and the tracker passed it")
	}
}

func TestCutsCoverTheBytes(t *testing.T) {
	e, random := engineOn(t, clusterOf(t, h100s, 3, 8)), rand.New(rand.NewPCG(3, 3))
	for range 200 {
		for _, algorithm := range []parse.Algorithm{parse.Ring, parse.Tree, parse.NVLSTree} {
			s := kernelShape{collective: parse.AllReduce, algorithm: algorithm, protocol: parse.Simple, channels: 1 + random.IntN(32)}
			bytes, messages := 1+random.Int64N(1<<random.IntN(36)), int64(s.channels)
			if s.ring() {
				messages *= int64(e.plan.Ranks())
			}
			c := e.chunkingOf(s, bytes)
			if moved := (int64(c.loops)*c.chunk + c.tail) * messages; moved < bytes || moved > bytes+alignment*messages {
				t.Fatalf("%s on %d channels moves %d bytes for %d", algorithm, s.channels, moved, bytes)
			}
		}
	}
}
