package message

import (
	"regexp"
	"strings"
)

// How lspci and Linux name devices.

// Device is what a PCI device is to NCCL, by the class and the name that lspci gives it.
type Device struct {
	GPU, RDMA bool
	// Switch is a port of a PCIe switch, as opposed to a root port.
	Switch bool
	// Emulated is what only a hypervisor presents.
	Emulated bool
	// Coherent is a GPU whose data go over NVLink-C2C, and whose PCIe link is narrow by design.
	Coherent bool
	OfAMD    bool
}

var (
	gpuDevice  = regexp.MustCompile(`^(?:3D controller|VGA compatible|Display controller|Processing accelerators).*(?:NVIDIA|AMD/ATI)`)
	rdmaDevice = regexp.MustCompile(`^Infiniband|^Ethernet.*(?:ConnectX|BlueField|Mellanox|BCM57[56]|Pensando|Elastic Fabric|Cassini)`)
	switchPort = regexp.MustCompile(`^PCI bridge.*(?:Switch|PLX|PEX|Broadcom|Microchip|PMC-Sierra|Mellanox)`)
	// QEMU's switch poses as a Texas Instruments XIO3130.
	emulatedDevice = regexp.MustCompile(`QEMU|Red Hat|Virtio|VMware|XIO3130|440FX|82G33|Hyper-V`)
	coherentGPU    = regexp.MustCompile(`GH200|GB200|GB300|GB10\b`)
	amdDevice      = regexp.MustCompile(`AMD`)
)

// IdentifyDevice reads a line of lspci.
func IdentifyDevice(class, name string) Device {
	both := class + ": " + name
	return Device{
		GPU: gpuDevice.MatchString(both), RDMA: rdmaDevice.MatchString(both), Switch: switchPort.MatchString(both),
		Emulated: emulatedDevice.MatchString(name), Coherent: coherentGPU.MatchString(name), OfAMD: amdDevice.MatchString(name),
	}
}

// Interface is what the name of a network interface or an RDMA device says of it.
type Interface uint8

// The kinds of interface.
const (
	OrdinaryInterface Interface = iota
	IPOverIB                    // also over Omni-Path
	SlingshotPort
	OmniPathPort
	EFAPort
	// HostLocal leads to a host's own containers, virtual machines or management controller.
	HostLocal
	// Virtual may or may not lead to other hosts.
	Virtual
)

var interfaceNames = []struct {
	kind Interface
	name *regexp.Regexp
}{
	{IPOverIB, regexp.MustCompile(`^ib(?:\d|[posP]\d)`)},
	{SlingshotPort, regexp.MustCompile(`^(?:hsn|cxi)\d`)},
	{OmniPathPort, regexp.MustCompile(`^(?:hfi1_|opa[pos]?)\d`)},
	{EFAPort, regexp.MustCompile(`^(?:efa_?|rdmap)\d`)},
	// Other names that start with "br-" than those of Docker's networks are often a host's real uplink.
	{HostLocal, regexp.MustCompile(`^(?:docker|virbr|lxcbr|lxdbr|podman|vmnet|vboxnet|kube-ipvs|nodelocaldns|pod-id-link|idrac|br-[0-9a-f]{12}$)`)},
	{Virtual, regexp.MustCompile(`veth|cni|cali|flannel|tun`)},
}

// IdentifyInterface reads the name of an interface or of an RDMA device.
func IdentifyInterface(name string) Interface {
	for _, known := range interfaceNames {
		if known.name.MatchString(name) {
			return known.kind
		}
	}
	return OrdinaryInterface
}

// NetworkKind is what the name in "Using network" and on connection lines stands for.
type NetworkKind uint8

// The kinds of network.
const (
	OtherPlugin NetworkKind = iota // or no name
	SocketsNetwork
	VerbsNetwork
	OFINetwork
	GoogleNetwork
)

// IdentifyNetwork reads a network's name.
func IdentifyNetwork(name string) NetworkKind {
	lower := strings.ToLower(name)
	has := func(word string) bool { return strings.Contains(lower, word) }
	switch {
	case has("tcpx"), has("fastrak"):
		return GoogleNetwork
	case has("socket"):
		return SocketsNetwork
	case has("libfabric"), has("ofi"):
		return OFINetwork
	case strings.HasPrefix(lower, "ib"), lower == "gib":
		return VerbsNetwork
	}
	return OtherPlugin
}

// vGPUProfile fits names such as "NVIDIA A100D-80C" and "GRID V100-8Q", which end in the memory and the kind of profile.
var vGPUProfile = regexp.MustCompile(`^GRID |-\d+[ABCQ]$`)

// IsVirtualGPU reports whether a GPU's name is that of a vGPU.
func IsVirtualGPU(name string) bool { return vGPUProfile.MatchString(name) }
