package summary

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format/ras"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Format 1 differs in how it holds a process. It is read into these types, which never change,
// and then turned into today's.

type processInFormat1 struct {
	HostName string `json:"HostName"`
	PID      int    `json:"PID"`
	// It is absent where the process shares that of the last one on its host.
	*SetupInFormat1 `json:",inline"`
	Messages        []storedMessage `json:"Messages"`
	First           parse.Line      `json:"First"`
	Last            parse.Line      `json:"Last"`
	Members         []rankInFormat1 `json:"Members"`
	Began           bool            `json:"Began"`
	LastThread      int             `json:"LastThread"`
	Vias            []viaInFormat1  `json:"Vias"` // those that no earlier process of the input has
	// Links holds each member's connections: From+1, To+1, the direction, a place among the input's Vias,
	// and the channels.
	Links [][][8]uint64 `json:"Links"`
}

// SetupInFormat1 is exported only because the JSON library cannot fill in a pointer that is not.
type SetupInFormat1 struct {
	Version    storedFact[parse.Version]     `json:"Version"`
	RCCL       bool                          `json:"RCCL"`
	Toolkit    string                        `json:"Toolkit"`
	Driver     storedFact[int]               `json:"Driver"`
	Env        map[string]storedFact[string] `json:"Env"`
	Network    storedFact[string]            `json:"Network"`
	Bootstrap  storedFact[parsed.NetDevice]  `json:"Bootstrap"`
	NetDevices []parsed.NetDevice            `json:"NetDevices"`
	Listing    *parsed.SystemListing         `json:"Listing"`
}

type setupInFormat1 = SetupInFormat1

type viaInFormat1 struct {
	Route *parsed.Route `json:"Route"`
	Line  parse.Line    `json:"Line"`
}

type rankInFormat1 struct {
	Number    int                  `json:"Number"`
	Device    int                  `json:"Device"`
	BusID     uint64               `json:"BusID"`
	Started   parse.Line           `json:"Started"`
	Completed parse.Line           `json:"Completed"`
	Ended     parse.Line           `json:"Ended"`
	Searches  []parse.SearchResult `json:"Searches"`
	Trees     []TreeLinks          `json:"Trees"`
	History   *storedHistory       `json:"History"`
	Address   uint64               `json:"Address"`
	ID        string               `json:"ID"`
	Size      int32                `json:"Size"`
	Nodes     int32                `json:"Nodes"`
	FirstLine int                  `json:"FirstLine"`
	Ring      []RingHop            `json:"Ring"`
	Comm      struct {
		SizeLine  parse.Line          `json:"SizeLine"`
		NodesLine parse.Line          `json:"NodesLine"`
		Counts    parse.ChannelCounts `json:"Counts"`
		Table     []parse.TuningEntry `json:"Table"`
		Choices   []parse.Choice      `json:"Choices"`
		Workload  []Workload          `json:"Workload"`
		Rings     []struct {
			Channel int32   `json:"Channel"`
			Ranks   []int32 `json:"Ranks"`
		} `json:"Rings"`
	} `json:"Comm"`
}

// earlierInFormat1 is what a process may take from those before it in its input.
type earlierInFormat1 struct {
	setups map[string]*setupInFormat1 // by host
	vias   []viaInFormat1
}

func (d *digestReader) decodeFormat1() ([]storedProcess, error) {
	old, err := decodeWaiting[processInFormat1](d)
	stored := make([]storedProcess, len(old))
	for i := 0; i < len(old) && err == nil; i++ {
		stored[i], err = old[i].upgrade(d.waiting[i].earlier)
		d.routine.note(&stored[i])
	}
	return stored, err
}

func (old *processInFormat1) upgrade(earlier *earlierInFormat1) (storedProcess, error) {
	setup := cmp.Or(old.SetupInFormat1, earlier.setups[old.HostName])
	earlier.setups[old.HostName], earlier.vias = setup, append(earlier.vias, old.Vias...)
	if setup == nil || len(old.Links) != len(old.Members) {
		return storedProcess{}, errDigestValue
	}
	p := storedProcess{Host: old.HostName, PID: old.PID, LastThread: old.LastThread, Began: old.Began, RCCL: setup.RCCL,
		Setup: setup.lines(), Messages: old.Messages, First: old.First, Last: old.Last}
	if setup.Listing != nil {
		p.Listing = new(*setup.Listing)
	}
	for i := range old.Members {
		rank, err := old.Members[i].upgrade(old.Links[i], earlier.vias)
		if err != nil {
			return p, err
		}
		p.Ranks = append(p.Ranks, rank)
	}
	return p, nil
}

// lines returns lines that give the same set-up.
func (s *SetupInFormat1) lines() (lines []storedSetupLine) {
	add := func(line parse.Line, fact storedSetupFact) {
		if line.Seen() {
			lines = append(lines, storedSetupLine{&fact, line})
		}
	}
	add(s.Version.Line,
		storedSetupFact{Release: parsed.Release{Version: s.Version.Value, Toolkit: s.Toolkit, RCCL: s.RCCL}})
	add(s.Driver.Line, storedSetupFact{Driver: new(s.Driver.Value)})
	bootstrap := s.Bootstrap.Value
	bootstrap.Line = parse.Line{}
	add(s.Bootstrap.Line, storedSetupFact{Bootstrap: bootstrap})
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		add(s.Env[name].Line, storedSetupFact{Variable: name, Value: s.Env[name].Value})
	}
	const logged = 4 // the other origin is a network that only its list of devices names
	if s.Network.Origin == logged {
		add(s.Network.Line, storedSetupFact{Network: s.Network.Value})
	}
	for rest := s.NetDevices; len(rest) > 0; {
		line, fact := rest[0].Line, storedSetupFact{DevicesOf: s.Network.Value}
		for ; len(rest) > 0 && rest[0].Line == line; rest = rest[1:] {
			device := rest[0]
			device.Line = parse.Line{}
			fact.Devices = append(fact.Devices, device)
		}
		add(line, fact)
	}
	return lines
}

func (old *rankInFormat1) upgrade(links [][8]uint64, vias []viaInFormat1) (storedRank, error) {
	comm := &old.Comm
	rank := storedRank{
		Number: old.Number, Device: old.Device, BusID: old.BusID, Address: old.Address, ID: old.ID, Size: old.Size, Nodes: old.Nodes,
		FirstLine: old.FirstLine, Started: old.Started, Completed: old.Completed, Ended: old.Ended,
		SizeLine: comm.SizeLine, NodesLine: comm.NodesLine, Ring: old.Ring, Trees: old.Trees, Searches: old.Searches,
		History: old.History, Workload: comm.Workload, Counts: comm.Counts, Aborted: strings.Contains(old.Ended.Text, "Abort"),
	}
	if len(comm.Table)+len(comm.Choices)+len(comm.Rings) > 0 {
		rank.Root = &RootLines{Table: comm.Table, Choices: comm.Choices}
	}
	for _, ring := range comm.Rings {
		if uint32(ring.Channel) >= parsed.MaxChannels {
			return rank, errDigestValue
		}
		rank.Root.addRing(ring.Channel, ring.Ranks)
	}
	for _, link := range links {
		if max(link[0], link[1]) > parsed.MaxRanks+1 || link[2] > uint64(Receive) || link[3] >= uint64(len(vias)) {
			return rank, errDigestValue
		}
		via := vias[link[3]]
		rank.Connections = append(rank.Connections, storedConnection{From: int32(link[0]) - 1, To: int32(link[1]) - 1,
			Receive: link[2] == uint64(Receive), Route: via.Route, Channels: ChannelSet(link[4:]), Line: via.Line})
	}
	return rank, nil
}

// routineMessages names the messages that format 1 kept for only one process of a host, as it did above 4,096 ranks.
type routineMessages map[routineMessage]bool

type routineMessage struct {
	host string
	pid  int
	line int
}

const thinnedAbove = 4096

func (r routineMessages) note(p *storedProcess) {
	for _, m := range p.Messages {
		if m.Routine && len(p.Ranks) > 0 && p.Ranks[0].Size > thinnedAbove {
			r[routineMessage{p.Host, p.PID, m.Line.Number}] = true
		}
	}
}

// shareRoutineMessages gives those messages back to the host's other processes of the same communicator.
func shareRoutineMessages(summaries []*Summary, routine routineMessages) {
	type launchOnHost struct{ host, commID string }
	hosts := map[launchOnHost][]*Process{}
	for _, summary := range summaries {
		for _, p := range summary.Processes {
			if len(routine) > 0 && len(p.Ranks) > 0 && p.Ranks[0].Size > thinnedAbove {
				key := launchOnHost{p.Host, p.Ranks[0].ID}
				hosts[key] = append(hosts[key], p)
			}
		}
	}
	for _, processes := range hosts {
		var shared []Message
		isRoutine := func(p *Process, m Message) bool {
			return routine[routineMessage{p.Host, p.PID, m.quote.Number()}]
		}
		for _, p := range processes {
			for _, m := range p.Messages {
				if isRoutine(p, m) && len(shared) < maxMessages {
					shared = append(shared, m)
				}
			}
		}
		for _, p := range processes {
			own := slices.DeleteFunc(p.Messages, func(m Message) bool { return isRoutine(p, m) })
			if p.Messages = shared; len(own) > 0 {
				p.Messages = slices.Concat(shared, own)
			}
		}
	}
}

// upgradeDocuments turns the records that format 1 held in another form into today's.
func upgradeDocuments(in *Input) {
	if !in.Documents.IsEmpty() {
		ras.FromEvents(in.Documents)
		for _, table := range in.Documents.Tables {
			// Format 1 kept the whole command line.
			table.Launched, _ = message.Identify(table.Command.Text).Int(message.Processes)
		}
	}
}
