package rules

import (
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// readAffinities notes the lines in which a node's processes say which CPUs they run on.
func (n *node) readAffinities() {
	if !n.has(message.Affinity) && !n.has(message.NoAffinity) {
		return
	}
	for _, process := range n.Host.Processes {
		for i := range process.Messages {
			if m := &process.Messages[i]; m.Match.Is(message.Affinity, message.NoAffinity) {
				n.affinities = append(n.affinities, affinityMessage{m, process.Launch})
			}
		}
	}
}

func (n *node) has(entry *message.Entry) bool { return n.First(entry) != nil }

// said returns the fields of its first message of a kind, or nil.
func (n *node) said(entry *message.Entry) *message.Match {
	if m := n.First(entry); m != nil {
		return m.Match
	}
	return nil
}

// lineOf returns its first message of a kind as evidence, or the zero Line.
func (n *node) lineOf(entry *message.Entry) parse.Line {
	if m := n.First(entry); m != nil {
		return m.Line()
	}
	return parse.Line{}
}

// provider returns the one that libfabric chose, or "".
func (n *node) provider() string { return n.said(message.OFIProvider).Text(message.Provider) }

func (n *node) ringsLackGDR() bool {
	return n.said(message.RingsConnected).Text(message.RingsUseGDR) == "0"
}

func (n *node) pluginBringsTopology() bool {
	return n.has(message.OFISetsTopology) || n.said(message.OFIPlatform).Has(message.TopologyFile)
}
