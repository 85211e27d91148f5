package rules

import (
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

// sign is a kind of message that a rule about speed looks for.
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
)

// maxSignsKept bounds the messages of one sign that a node keeps.
const maxSignsKept = 8

// signWordings gives the fragments, in lower case, that a message must all hold. The first entry that fits wins.
var signWordings = []struct {
	sign      sign
	fragments []string
}{
	{signNICWithoutGDR, []string{"gpu direct rdma disabled for hca"}},
	{signNICWithGDR, []string{"gpu direct rdma enabled for hca"}},
	{signGPUTooFar, []string{"gpu direct rdma disabled for gpu", "distance"}},
	{signGPUNear, []string{"gpu direct rdma enabled for gpu"}},
	{signPluginWithoutGDR, []string{"net/ofi", "gdr not supported"}},
	{signRingsWithoutGDR, []string{"connected all rings", " gdr 0"}},
	{signDMABuf, []string{"dma-buf is available"}},
	{signMulticast, []string{"multicast support is available"}},
	{signNoMulticast, []string{"multicast support is not available"}},
	{signMulticastUnbound, []string{"proceeding without nvls support"}},
	{signNoVerbsLibrary, []string{"failed to open libibverbs"}},
	{signNoRDMADevice, []string{"net/ib", "no device found"}},
	{signDeviceNotOpened, []string{"net/ib", "unable to open device"}},
	{signTCPProvider, []string{"selected provider is tcp"}},
	{signTCPProvider, []string{"selected provider is sockets"}},
	{signOFIProvider, []string{"selected provider is"}},
	{signOFIFailed, []string{"net/ofi", "could not find any optimal provider"}},
	{signOFIFailed, []string{"net/ofi", "no eligible providers"}},
	{signOFIFailed, []string{"net/ofi", "only efa provider is supported"}},
	{signOFIFailed, []string{"net/ofi", "initializ", "failed"}},
	{signPlatform, []string{"net/ofi", "running on ", " platform"}},
	{signPlatform, []string{"net/ofi", "for platform : "}},
	{signPluginSetsProtocol, []string{"net/ofi", "setting nccl_proto"}},
	{signPluginSetsProtocol, []string{"net/ofi", "adding nccl_proto"}},
	{signPluginSetsTopology, []string{"net/ofi", "nccl_topo_file"}},
	{signP2PRefused, []string{"p2p is disabled between connected gpus"}},
	{signTopologyNotOpened, []string{"could not open xml topology file"}},
}

// signCache classifies each distinct text once: thousands of processes print the same ones.
type signCache map[string]sign

func (c signCache) of(text string) sign {
	found, seen := c[text]
	if !seen {
		found = signOf(strings.ToLower(text))
		c[text] = found
	}
	return found
}

func signOf(text string) sign {
wordings:
	for _, wording := range signWordings {
		for _, fragment := range wording.fragments {
			if !strings.Contains(text, fragment) {
				continue wordings
			}
		}
		return wording.sign
	}
	return noSign
}

func (n *node) has(s sign) bool { return len(n.signs[s]) > 0 }

// said returns its first message of a sign, or the zero Message.
func (n *node) said(s sign) parse.Message {
	if !n.has(s) {
		return parse.Message{}
	}
	return n.signs[s][0]
}
