package rules

import (
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// readMessages notes the first message of each kind that a node printed, and its affinities.
func (n *node) readMessages() {
	// The processes of a host mostly print the same messages in the same order.
	var before []topo.Message
	for _, process := range n.Host.Processes {
		for i := range process.Messages {
			m := &process.Messages[i]
			if m.Match.Is(message.Affinity, message.NoAffinity) {
				n.affinities = append(n.affinities, affinityMessage{m, process.Launch})
			}
			repeats := i < len(before) && before[i].Match == m.Match
			if m.Match != nil && !repeats && !n.has(m.Match.Entry()) {
				n.messages = append(n.messages, m)
			}
		}
		before = process.Messages
	}
}

func (n *node) has(entry *message.Entry) bool { return n.first(entry) != nil }

func (n *node) first(entry *message.Entry) *topo.Message {
	for _, m := range n.messages {
		if m.Match.Entry() == entry {
			return m
		}
	}
	return nil
}

// said returns the fields of its first message of a kind, or nil.
func (n *node) said(entry *message.Entry) *message.Match {
	if m := n.first(entry); m != nil {
		return m.Match
	}
	return nil
}

// lineOf returns its first message of a kind as evidence, or the zero Line.
func (n *node) lineOf(entry *message.Entry) parse.Line {
	if m := n.first(entry); m != nil {
		return m.Line()
	}
	return parse.Line{}
}

// provider returns the one that libfabric chose, or "".
func (n *node) provider() string { return n.said(message.OFIProvider).Text(message.Provider) }

// onTCPProvider reports whether the OFI plugin found no fabric, and sends over TCP.
func (n *node) onTCPProvider() bool { return n.provider() == "tcp" || n.provider() == "sockets" }

func (n *node) ringsLackGDR() bool {
	return n.said(message.RingsConnected).Text(message.RingsUseGDR) == "0"
}

func (n *node) pluginBringsTopology() bool {
	return n.has(message.OFISetsTopology) || n.said(message.OFIPlatform).Has(message.TopologyFile)
}
