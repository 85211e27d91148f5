package rules

import (
	"strings"

	"github.com/ncclscope/ncclscope/parse"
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
	{signNoVerbsLibrary, "failed to open libibverbs"},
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
	{signTopologyNotOpened, "could not open xml topology file"},
}

// reading is what a message says, taken by itself.
type reading struct {
	sign     sign
	harmless *harmlessLine // or nil
}

func (s *survey) read(text string) reading {
	found, seen := s.readings[text]
	if !seen {
		lower := strings.ToLower(text)
		found = reading{signOf(lower), harmlessKind(lower)}
		s.readings[text] = found
	}
	return found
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
	return *n.signs[s]
}
