package rules

import (
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// sign is a kind of message that tells how a host is set up.
type sign uint8

const (
	noSign sign = iota
	signNICWithoutGDR
	signNICWithGDR
	signGPUTooFar
	signGPUNear
	signPluginWithoutGDR
	signRingsWithoutGDR
	signDMABuf
	signMulticast
	signNoMulticast
	signMulticastUnbound
	signNoVerbsLibrary
	signNoRDMADevice
	signDeviceNotOpened
	signOFIFailed
	signTCPProvider
	signOFIProvider
	signPlatform
	signPluginSetsProtocol
	signPluginSetsTopology
	signP2PRefused
	signTopologyNotOpened
	signWrongSocketType
	signCount
)

// signWordings tells a sign from the text, as wordings does a symptom.
var signWordings = []struct {
	sign    sign
	pattern string
}{
	{signNICWithoutGDR, "gpu direct rdma disabled for hca"},
	{signNICWithGDR, "gpu direct rdma enabled for hca"},
	{signGPUTooFar, "gpu direct rdma disabled for gpu…distance"},
	{signGPUNear, "gpu direct rdma enabled for gpu"},
	{signPluginWithoutGDR, "net/ofi…gdr not supported"},
	{signRingsWithoutGDR, "connected all rings… gdr 0"},
	{signDMABuf, "dma-buf is available"},
	{signMulticast, "multicast support is available"},
	{signNoMulticast, "multicast support is not available"},
	{signMulticastUnbound, "proceeding without nvls support"},
	{signNoVerbsLibrary, " open libibverbs"},
	{signNoRDMADevice, "net/ib…no device found"},
	{signDeviceNotOpened, "net/ib…unable to open device"},
	{signTCPProvider, "selected provider is tcp"},
	{signTCPProvider, "selected provider is sockets"},
	{signOFIProvider, "selected provider is"},
	{signOFIFailed, "net/ofi…could not find any optimal provider"},
	{signOFIFailed, "net/ofi…no eligible providers"},
	{signOFIFailed, "net/ofi…only efa provider is supported"},
	{signOFIFailed, "net/ofi…initializ…failed"},
	{signOFIFailed, "net/ofi…failed…initializ"},
	{signPlatform, "net/ofi…running on … platform"},
	{signPlatform, "net/ofi…for platform : "},
	{signPluginSetsProtocol, "net/ofi…setting nccl_proto"},
	{signPluginSetsProtocol, "net/ofi…adding nccl_proto"},
	{signPluginSetsTopology, "net/ofi…nccl_topo_file"},
	{signP2PRefused, "p2p is disabled between connected gpus"},
	{signWrongSocketType, "wrong socket type"},
	{signTopologyNotOpened, "could not open xml topology file"},
}

// reading is what a message says, taken by itself.
type reading struct {
	sign     sign
	harmless *harmlessLine // or nil
	affinity bool
}

// readings holds what each kind of message says, for all cores: thousands of processes print the same ones.
type readings struct {
	mutex      sync.RWMutex
	byWording  map[string]reading
	affinities affinityCache
}

// read looks a message up by its wording, so that the times and addresses of thousands of hosts make no new ones.
func (r *readings) read(text string) reading {
	var buffer [256]byte
	wording := words.AppendWording(buffer[:0], text)
	r.mutex.RLock()
	found, seen := r.byWording[string(wording)]
	r.mutex.RUnlock()
	if !seen {
		lower := strings.ToLower(text)
		found = reading{signOf(lower), harmlessKind(lower), strings.Contains(lower, "affinity for gpu")}
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.byWording[string(wording)] = found
	}
	return found
}

// readMessages notes a node's signs and affinities.
func (r *readings) readMessages(n *node) {
	// The processes of a host mostly print the same texts in the same order.
	var before []topo.Message
	found := make([]reading, 0, 64) // for each of those
	for _, process := range n.Host.Processes {
		for i := range process.Messages {
			message := &process.Messages[i]
			if i == len(found) {
				found = append(found, reading{})
			}
			if i >= len(before) || before[i].Text != message.Text {
				found[i] = r.read(message.Text)
			}
			if sign := found[i].sign; sign != noSign && !n.has(sign) {
				n.signs[sign] = message
			}
			if found[i].affinity {
				n.affinities = append(n.affinities, affinityMessage{message, process.Launch})
			}
		}
		before = process.Messages
	}
}

func signOf(text string) sign {
	for _, wording := range signWordings {
		if matchesWording(text, wording.pattern) {
			return wording.sign
		}
	}
	return noSign
}

func (n *node) has(s sign) bool { return n.signs[s] != nil }

// said returns its first message of a sign, or the zero Message.
func (n *node) said(s sign) parse.Message {
	if !n.has(s) {
		return parse.Message{}
	}
	said := *n.signs[s].Message
	said.Line = n.signs[s].Line()
	return said
}
