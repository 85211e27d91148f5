package dataflow

import "errors"

// ErrStuck means that some actor waits for a message or a slot that never comes.
var ErrStuck = errors.New("the steps wait for each other in a circle")

// claim is a Use that several like queues make at once.
type claim struct {
	link  int
	cost  Cost
	times Time
}

type slot struct {
	first, last Time // when the message's first and last bytes arrive
	freed       Time // when the sender may fill it again
	bytes       int64
}

type queue struct {
	from, to *actor
	latency  Time
	slots    int
	grain    int64

	sent, received int
	ring           [MaxSlots]slot
}

type actor struct {
	Actor
	number     int
	in, out    []*queue
	push, pull []claim

	program []Step
	done    int // of program[0]
	free    Time
	waiting bool // in the agenda
	bytes   int64
}

// Event is one step of one actor. Step is nil for a relay.
type Event struct {
	Actor      int // index into Machine.Actors
	Step       *Step
	Bytes      int64
	Start, End Time
}

// Result is what a run took.
type Result struct {
	End  Time
	Busy []Time // by index into Machine.Links
}

type run struct {
	Result
	linkFree []Time
	agenda   eventHeap
	observe  func(Event)
}

// Run runs each actor's program to its end, and shows every step to observe, in the order in which they start.
// A Machine does one run at a time.
func (m *Machine) Run(programs [][]Step, observe func(Event)) (Result, error) {
	r := run{Result: Result{Busy: make([]Time, len(m.Links))}, linkFree: make([]Time, len(m.Links)), observe: observe}
	m.reset(programs)
	for i := range m.actors {
		r.wake(&m.actors[i])
	}
	var together []*actor
	for len(r.agenda) > 0 {
		now := r.agenda[0].at
		for together = together[:0]; len(r.agenda) > 0 && r.agenda[0].at == now; {
			a := &m.actors[r.agenda.pop()]
			together = append(together, a)
			r.begin(a, now)
		}
		for _, a := range together {
			r.finish(a, now)
		}
		for _, a := range together {
			a.waiting = false
			r.wakeAround(a)
		}
	}
	if m.stuck() {
		return Result{}, ErrStuck
	}
	return r.Result, nil
}

var relayProgram = []Step{{Receive: true, Send: true}}

func (m *Machine) reset(programs [][]Step) {
	for i := range m.queues {
		q := &m.queues[i]
		q.sent, q.received, q.ring = 0, 0, [MaxSlots]slot{}
	}
	for i := range m.actors {
		a := &m.actors[i]
		a.program, a.done, a.free, a.waiting = relayProgram, 0, a.Start, false
		if a.Role != Relay {
			a.program = programs[a.Role]
		}
	}
}

func (m *Machine) stuck() bool {
	for i := range m.actors {
		if a := &m.actors[i]; a.Role != Relay && len(a.program) > 0 {
			return true
		}
	}
	for i := range m.queues {
		if m.queues[i].sent != m.queues[i].received {
			return true
		}
	}
	return false
}

// wake puts an actor's next step on the agenda, if all that it waits for has a time.
func (r *run) wake(a *actor) {
	if a.waiting || len(a.program) == 0 {
		return
	}
	step, at := &a.program[0], a.free
	if step.Receive {
		for _, q := range a.in {
			if q.received == q.sent {
				return
			}
			at = max(at, q.ring[q.received%MaxSlots].first)
		}
	}
	if step.Send {
		for _, q := range a.out {
			if reused := q.sent - q.slots; reused >= q.received {
				return
			} else if reused >= 0 {
				at = max(at, q.ring[reused%MaxSlots].freed)
			}
		}
	}
	a.waiting = true
	r.agenda.push(entry{at, a.number})
}

// wakeAround wakes an actor that has taken a step, and those that may have waited for its queues to fill or empty.
func (r *run) wakeAround(a *actor) {
	r.wake(a)
	for _, q := range a.out {
		if q.sent-q.received == 1 {
			r.wake(q.to)
		}
	}
	for _, q := range a.in {
		if q.sent-q.received == q.slots-1 {
			r.wake(q.from)
		}
	}
}

// begin queues a step's transfers on their links.
func (r *run) begin(a *actor, now Time) {
	step := &a.program[0]
	if a.bytes = step.Bytes; a.Role == Relay {
		for _, q := range a.in {
			a.bytes = max(a.bytes, q.ring[q.received%MaxSlots].bytes)
		}
	}
	if step.Receive {
		r.occupy(a.pull, a.bytes, now)
	}
	if step.Send {
		r.occupy(a.push, a.bytes, now)
	}
}

func (r *run) occupy(claims []claim, bytes int64, now Time) {
	for i := range claims {
		c := &claims[i]
		took := c.cost.of(bytes) * c.times
		r.linkFree[c.link] = max(r.linkFree[c.link], now) + took
		r.Busy[c.link] += took
	}
}

func (r *run) cleared(claims []claim, end Time) Time {
	for i := range claims {
		end = max(end, r.linkFree[claims[i].link])
	}
	return end
}

// finish works out when a step ends, once every step of this instant has begun.
func (r *run) finish(a *actor, now Time) {
	step, end := &a.program[0], now+a.Cost.of(a.bytes)
	if step.Send {
		end = r.cleared(a.push, end)
	}
	if step.Receive {
		end = r.cleared(a.pull, end)
		for _, q := range a.in {
			end = max(end, q.ring[q.received%MaxSlots].last+a.Cost.Fixed)
		}
		for _, q := range a.in {
			q.ring[q.received%MaxSlots].freed = end + q.latency
			q.received++
		}
	}
	if step.Send {
		for _, q := range a.out {
			s := &q.ring[q.sent%MaxSlots]
			s.first, s.last, s.bytes = end+q.latency, end+q.latency, a.bytes
			if q.grain > 0 && q.grain < a.bytes {
				s.first -= Time(float64(end-now-a.Cost.Fixed) * (1 - float64(q.grain)/float64(a.bytes)))
			}
			q.sent++
		}
	}
	r.End = max(r.End, end)
	r.advance(a, now, end)
}

func (r *run) advance(a *actor, now, end Time) {
	step := &a.program[0]
	if a.free = end; a.Role == Relay {
		step, a.free = nil, now
	} else if a.done++; a.done == step.Count {
		a.program, a.done = a.program[1:], 0
	}
	r.observe(Event{Actor: a.number, Step: step, Bytes: a.bytes, Start: now, End: end})
}

type entry struct {
	at    Time
	actor int
}

// eventHeap is a binary heap. container/heap would allocate for every event.
type eventHeap []entry

func (h *eventHeap) push(e entry) {
	*h = append(*h, e)
	heap, i := *h, len(*h)-1
	for ; i > 0 && heap[(i-1)/2].at > e.at; i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = e
}

func (h *eventHeap) pop() int {
	heap := *h
	top, last := heap[0], heap[len(heap)-1]
	heap = heap[:len(heap)-1]
	*h = heap
	i := 0
	for child := 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].at < heap[child].at {
			child++
		}
		if heap[child].at >= last.at {
			break
		}
		heap[i], i = heap[child], child
	}
	if len(heap) > 0 {
		heap[i] = last
	}
	return top.actor
}
