package replay

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/dataflow"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
)

// kernelShape is all that decides which tasks and connections an operation has.
type kernelShape struct {
	collective parse.Collective
	algorithm  parse.Algorithm
	protocol   parse.Protocol
	channels   int
	islands    int // how many are in the sample
	distance   int // between the partners of a hypercube round
	// everyChannel lays out even the channels that only repeat others, as a timeline must.
	everyChannel bool
}

// layout is an algorithm's tasks and connections, laid over a sample of the nodes.
type layout struct {
	kernelShape
	engine    *Engine
	graph     dataflow.Graph
	roles     []role
	tasks     []task     // by actor
	carried   []load     // by queue
	nodeLinks []nodeLink // by link
	blocks    int        // the number of blocks in a loop

	repeats int // how many further channels each one stands for

	err error // why it cannot run

	speeds      []dataflow.Cost // of a step, by kind of node
	plainRoles  map[step]int
	nodeLinksOf map[int][]int // by node and the link's number; 1 + its place in nodeLinks

	running sync.Mutex // guards what follows
	machine *dataflow.Machine
	timings map[chunking]timing
}

// acquire locks the layout for a run. The first one folds it, outside the engine's lock,
// so that other layouts can run meanwhile.
func (l *layout) acquire() {
	l.running.Lock()
	switch {
	case l.machine != nil:
	case l.engine.stepByStep:
		l.machine = l.graph.Whole()
	default:
		l.machine = l.graph.Fold()
		l.graph.Queues, l.carried = nil, nil // most of a layout's memory, and the machine has what it needs of them
	}
}

// eachChannel yields the channels. They are of much the same size, so the first two tell how much room all need.
func (l *layout) eachChannel(yield func(int) bool) {
	const measured = 2 // one of each tree
	laid := l.channels / (1 + l.repeats)
	for channel := 0; channel < laid && yield(channel); channel++ {
		if channel+1 == measured {
			more := func(sofar int) int { return sofar * (laid - measured) / measured * 9 / 8 }
			l.tasks, l.graph.Actors = slices.Grow(l.tasks, more(len(l.tasks))), slices.Grow(l.graph.Actors, more(len(l.tasks)))
			l.carried, l.graph.Queues = slices.Grow(l.carried, more(len(l.carried))), slices.Grow(l.graph.Queues, more(len(l.carried)))
		}
	}
}

// task is one group of threads, on one channel of one rank. A relay is a proxy thread or a switch.
type task struct {
	name          string
	rank, channel int
	// touches returns the blocks that a loop's nth step loads or stores.
	touches func(n int, chunk int64) blocks
	share   float64 // of a step's bytes that are its to move
}

// nodeLink is a link of one node, with the first cost that was laid on it.
type nodeLink struct {
	node      int
	claim     *linkCost
	transport parse.Transport
}

// isLike reports whether two links join the same kinds of device in one node.
func (w nodeLink) isLike(other nodeLink) bool {
	a, b := w.claim.link, other.claim.link
	return w.node == other.node && a.from.Kind == b.from.Kind && a.to.Kind == b.to.Kind
}

// role is the program that like tasks run in each loop. A ring's has span steps in place of its full number.
type role func(chunk int64, span int) []step

func (l *layout) addRole(r role) int {
	l.roles = append(l.roles, r)
	return len(l.roles) - 1
}

// plainRole returns the role that does one primitive in each loop.
func (l *layout) plainRole(does primitive, in phase) int {
	key := step{does: does, phase: in, count: 1}
	if _, ok := l.plainRoles[key]; !ok {
		l.plainRoles[key] = l.addRole(func(chunk int64, _ int) []step {
			return []step{{does: does, phase: in, count: 1, bytes: chunk}}
		})
	}
	return l.plainRoles[key]
}

// addTask adds a task that copies at a part of one channel's rate.
func (l *layout) addTask(t task, role int, threads float64) int {
	kind := l.engine.nodes[l.engine.plan.Locate(t.rank).Node]
	if l.speeds[kind.number].PerByte == 0 {
		l.speeds[kind.number] = l.engine.speedOf(kind, l.protocol)
	}
	speed := l.speeds[kind.number]
	speed.PerByte *= t.share / threads
	return l.addActor(t, dataflow.Actor{Role: role, Cost: speed})
}

// addPlainTask adds a task that does one primitive on the same blocks in each loop.
func (l *layout) addPlainTask(t task, does primitive, in phase, on load, threads float64) int {
	t.touches, t.share = func(int, int64) blocks { return on.only }, on.share
	return l.addTask(t, l.plainRole(does, in), threads)
}

func (l *layout) addRelay(name string, rank, channel int, share float64) int {
	return l.addActor(task{name: name, rank: rank, channel: channel, share: share},
		dataflow.Actor{Role: dataflow.Relay})
}

func (l *layout) addActor(t task, actor dataflow.Actor) int {
	l.tasks, l.graph.Actors = append(l.tasks, t), append(l.graph.Actors, actor)
	return len(l.tasks) - 1
}

// load is what a connection carries of each message.
type load struct {
	only  blocks
	share float64
}

func (l *layout) everything() load { return load{blocks{0, 1, l.blocks}, 1} }

// connection is a queue in the making.
type connection struct {
	dataflow.Queue
	load
	micros    float64
	transport parse.Transport
}

func (l *layout) newConnection(from, to int, carries load, transport parse.Transport) *connection {
	slots := dataflow.MaxSlots
	if l.sliced() {
		slots /= stepsInSlice
	}
	return &connection{Queue: dataflow.Queue{From: from, To: to, Slots: slots}, load: carries, transport: transport}
}

func (l *layout) add(g *connection) {
	g.Latency = dataflow.FromMicros(g.micros)
	l.graph.Queues, l.carried = append(l.graph.Queues, g.Queue), append(l.carried, g.load)
}

// cross adds a node's links to one side of a connection.
func (l *layout) cross(g *connection, side *[]dataflow.Use, node int, claims []linkCost) {
	*side = slices.Grow(*side, len(claims))
	nodeLinks, share := l.nodeLinksOf[node], g.share/payloadOf(l.protocol)
	if known := len(l.engine.nodes[node].links); len(nodeLinks) < known {
		nodeLinks = append(nodeLinks, make([]int, known-len(nodeLinks))...)
		l.nodeLinksOf[node] = nodeLinks
	}
	for i := range claims {
		c := &claims[i]
		if nodeLinks[c.link.number] == 0 || c.private {
			l.nodeLinks = append(l.nodeLinks, nodeLink{node, c, g.transport})
			nodeLinks[c.link.number] = len(l.nodeLinks)
			l.graph.Links = append(l.graph.Links, l.engine.nodes[node].number*int(mediums)+int(c.link.medium))
		}
		use := dataflow.Use{Link: int32(nodeLinks[c.link.number] - 1), Cost: c.cost(share)}
		if !c.private {
			use.Others = int32(l.repeats)
		}
		*side = append(*side, use)
	}
}

// write and read add a route that the sending or the receiving GPU's threads cross.
func (l *layout) write(g *connection, node int, name routeName) {
	way := l.engine.route(node, name)
	l.cross(g, &g.Push, node, way.near)
	g.micros += l.untilFlagSeen(way.micros)
}

func (l *layout) read(g *connection, node int, name routeName) {
	way := l.engine.route(node, name)
	l.cross(g, &g.Pull, node, way.near)
	g.micros += l.untilFlagSeen(way.micros)
}

// untilFlagSeen returns the time until a receiver knows of its data. LL's and
// LL128's flags travel with the data; Simple's follow a fence,
// which is longer the more channels are at work.
func (l *layout) untilFlagSeen(latency float64) float64 {
	if l.protocol == parse.Simple && latency > 0 {
		return latency * (1 + l.engine.constant("fence."+l.engine.usual.runtime)*math.Sqrt(float64(l.channels)))
	}
	return latency
}

// connect joins two tasks as NCCL would on that lane: a channel, or a head's number.
func (l *layout) connect(from, to, lane int, carries load) {
	plan := l.engine.plan
	sender, receiver := l.tasks[from].rank, l.tasks[to].rank
	if sender == receiver {
		l.add(l.newConnection(from, to, carries, ""))
		return
	}
	hop := plan.Hop(l.algorithm, lane, sender, receiver)
	a, b := plan.Locate(sender), plan.Locate(receiver)
	g := l.newConnection(from, to, carries, hop.Transport)
	g.Grain = l.engine.grainOf(l.protocol)
	switch {
	case hop.Transport == parse.NET && min(hop.SendNIC, hop.ReceiveNIC) < 0:
		l.err = fmt.Errorf("no NIC leads from rank %d to rank %d", sender, receiver)
	case hop.Transport == parse.NET:
		g = l.sendToNetwork(from, to, hop, carries)
		l.receiveFromNetwork(g, hop)
	case hop.Transport == parse.SHM:
		memory := l.engine.nodes[b.Node].GPUs[b.GPU].CPU
		l.write(g, a.Node, routeName{kind: toHost, gpu: a.GPU, other: memory})
		l.read(g, b.Node, routeName{kind: fromHost, gpu: b.GPU, other: memory})
	case a.Node == b.Node:
		l.write(g, a.Node, routeName{kind: toPeer, gpu: a.GPU, other: b.GPU})
	default:
		l.write(g, a.Node, routeName{kind: toSwitch, gpu: a.GPU})
		l.write(g, b.Node, routeName{kind: fromSwitch, gpu: b.GPU})
	}
	l.add(g)
}

// sendToNetwork takes a task's messages to its proxy, and returns the connection from there as far as the network.
func (l *layout) sendToNetwork(from, to int, hop predict.Hop, carries load) *connection {
	sender := l.tasks[from]
	at := l.engine.plan.Locate(sender.rank)
	name := routeName{
		kind: toNetwork, gpu: at.GPU, relay: at.GPU, other: hop.SendNIC, gdr: hop.SendGDR, ll: l.protocol == parse.LL,
	}
	if hop.Relay >= 0 {
		name.relay = hop.Relay
	}
	proxy := l.addRelay("proxy", sender.rank, sender.channel, carries.share)
	buffer := l.newConnection(from, proxy, carries, parse.NET)
	l.write(buffer, at.Node, name)
	if l.algorithm == "" {
		l.cross(buffer, &buffer.Push, at.Node, l.engine.route(at.Node, routeName{kind: toNetworkPeer}).near)
	}
	l.add(buffer)
	g := l.newConnection(proxy, to, carries, parse.NET)
	l.cross(g, &g.Push, at.Node, l.engine.route(at.Node, name).far)
	return g
}

// receiveFromNetwork takes a connection from the network to its task.
func (l *layout) receiveFromNetwork(g *connection, hop predict.Hop) {
	e := l.engine
	at := e.plan.Locate(l.tasks[g.To].rank)
	name := routeName{kind: fromNetwork, gpu: at.GPU, other: hop.ReceiveNIC, gdr: hop.ReceiveGDR}
	l.cross(g, &g.Push, at.Node, e.route(at.Node, name).far)
	l.read(g, at.Node, name)
	g.micros += e.networkLatency()
	if hop.ReceiveGDR && l.protocol == parse.Simple {
		g.micros += e.constant("proxy.flush")
	}
}

func (l *layout) isRelay(actor int) bool { return l.graph.Actors[actor].Role == dataflow.Relay }
