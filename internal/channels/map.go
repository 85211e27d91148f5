// Package channels works out a job's machines and the route of each channel, with like nodes and like channels
// folded into one. What the log does not show is planned. The result is plain data, which view/graph draws.
package channels

import (
	"fmt"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Map is one communicator's routes and machines: all that is drawn, in any format.
type Map struct {
	// Communicator is the one drawn, or nil where the inputs log none.
	Communicator  *Communicator  `json:"communicator"`
	Communicators []Communicator `json:"communicators"`
	Machines      []Machine      `json:"machines"`
	Routes        []Route        `json:"routes"`
	Marks         []Legend       `json:"marks"`
	// Notes says what is assumed, and what could not be drawn.
	Notes []string `json:"notes"`
}

// Communicator names one communicator of the job.
type Communicator struct {
	Number    int     `json:"number"` // from 1, as --comm takes it
	ID        *string `json:"id"`
	Ranks     *int    `json:"nranks"`
	RanksSeen int     `json:"ranks_seen"`
}

// Mark makes a part of a picture stand out.
type Mark string

// The marks.
const (
	Fault Mark = "fault"
	Limit Mark = "limit"
)

// Legend explains one use of a Mark.
type Legend struct {
	Mark Mark   `json:"mark"`
	Rule string `json:"rule,omitempty"`
	Text string `json:"text"`
}

// Kind is the kind of a Route.
type Kind string

// The kinds of Route. Connections are the logged ones, whatever they serve.
const (
	Ring        Kind = "ring"
	Tree        Kind = "tree"
	Connections Kind = "connections"
)

// Route is the way that some channels take across the nodes.
type Route struct {
	Kind     Kind  `json:"kind"`
	Channels []int `json:"channels"`
	// Planned is true where the order is our prediction of NCCL's, and not the log's.
	Planned bool `json:"planned"`
	// LikeChannel names an earlier route that differs only in which GPUs and NICs it takes.
	LikeChannel *int `json:"like_channel"`
	// InOrder is true where Nodes follow the route, and false where they are gathered by kind.
	InOrder bool   `json:"in_order"`
	Nodes   []Node `json:"nodes"`
	// Omitted counts the nodes of further kinds, which are not drawn.
	Omitted int `json:"omitted"`
	// Order lists the ranks of a ring, where one channel was asked for.
	Order []int `json:"order,omitempty"`
}

// Node stands for all the nodes that a route crosses in the same way. Its lanes are those of the first.
type Node struct {
	Hosts []string `json:"hosts"`
	Count int      `json:"count"`
	// Title names the hosts in short, and Place says where they lie: "root, ranks 8-15".
	Title string `json:"title"`
	Place string `json:"place"`
	// Parent is the index of the Node above this one in a tree.
	Parent *int   `json:"parent,omitempty"`
	Mark   Mark   `json:"mark,omitempty"`
	Lanes  []Lane `json:"lanes"`
	// Next leads to the following node of a ring.
	Next *Hop `json:"next,omitempty"`
}

// Lane is a chain of stops.
type Lane []Stop

// StopKind is the kind of a Stop.
type StopKind string

// The kinds of Stop. A peer is something beyond the node.
const (
	GPU  StopKind = "gpu"
	NIC  StopKind = "nic"
	Peer StopKind = "peer"
)

// Stop is a place that data passes.
type Stop struct {
	// Via leads here from the stop before. It is zero for the first.
	Via  Hop      `json:"via,omitzero"`
	Kind StopKind `json:"kind"`
	// Name is a GPU's device number, a NIC's name, or the words for a peer.
	Name string `json:"name"`
	Mark Mark   `json:"mark,omitempty"`
}

// GDR says whether data moves between a GPU and a NIC without passing through host memory.
type GDR string

// The states of GDR. A tree's links work in both directions, which may differ.
const (
	GDROn      GDR = "on"
	GDROff     GDR = "off"
	GDRReceive GDR = "receive-only"
	GDRSend    GDR = "send-only"
)

// Hop is the way between two stops: a transport, or the GDR state between a GPU and a NIC. Neither means unknown.
type Hop struct {
	Transport parse.Transport `json:"transport,omitempty"`
	// Detail is the network or the mode: "IB", "CUMEM".
	Detail  string `json:"detail,omitempty"`
	GDR     GDR    `json:"gdr,omitempty"`
	PXN     bool   `json:"pxn,omitempty"`
	Planned bool   `json:"planned,omitempty"`
	Mark    Mark   `json:"mark,omitempty"`
}

// Analysis is what a Map is made from.
type Analysis struct {
	Job      *model.Job
	Findings []rules.Finding
	// Failed is true for a job that did not run. What would limit its speed is then beside the point.
	Failed bool
}

// New maps the selected communicator of a job. Its only error is a SelectionError.
func New(analysis Analysis, selection Selection) (*Map, error) {
	job := analysis.Job
	m := &Map{Communicators: describeAll(job), Routes: []Route{}, Marks: []Legend{}, Notes: []string{}}
	index, err := chooseCommunicator(job, selection)
	if err != nil {
		return nil, err
	}
	var comm *model.Communicator
	if index >= 0 {
		comm, m.Communicator = job.Communicators[index], &m.Communicators[index]
	}
	w := newWiring(job, comm)
	if err := w.check(job, selection); err != nil {
		return nil, err
	}
	t := newTracer(w, newMarker(analysis, w), selection)
	m.Routes = append(m.Routes, t.routes()...)
	var omitted int
	if m.Machines, omitted = machines(job, w, t.marker, selection.Host); omitted > 0 {
		m.Notes = append(m.Notes,
			"Machines not drawn: "+words.Count(omitted, "node")+" of other kinds; choose one with --host.")
	}
	m.Marks = append(m.Marks, t.marker.legends()...)
	m.Notes = append(m.Notes, t.notes(m)...)
	return m, nil
}

// Empty reports whether there is nothing to draw.
func (m *Map) Empty() bool { return len(m.Machines) == 0 && len(m.Routes) == 0 }

func describeAll(job *model.Job) []Communicator {
	all := make([]Communicator, len(job.Communicators))
	for i, comm := range job.Communicators {
		all[i] = describe(i+1, comm)
	}
	return all
}

func describe(number int, comm *model.Communicator) Communicator {
	described := Communicator{Number: number, RanksSeen: len(comm.Ranks)}
	if comm.ID != "" {
		described.ID = &comm.ID
	}
	if comm.Size.Known() {
		described.Ranks = &comm.Size.Value
	}
	return described
}

// String returns "2 (0x5f3a, 16 ranks)".
func (c Communicator) String() string {
	facts := []string{"unattributed connections"}
	if c.ID != nil {
		facts[0] = *c.ID
	}
	switch {
	case c.Ranks == nil:
	case *c.Ranks == c.RanksSeen:
		facts = append(facts, words.Count(c.RanksSeen, "rank"))
	default:
		facts = append(facts, fmt.Sprintf("%d of %s seen", c.RanksSeen, words.Count(*c.Ranks, "rank")))
	}
	return fmt.Sprintf("%d (%s)", c.Number, strings.Join(facts, ", "))
}
