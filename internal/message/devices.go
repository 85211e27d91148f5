package message

import (
	"regexp"
	"slices"
	"strings"
)

// What the names of devices, networks and machines say of them. No later step looks inside such a name.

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

// The interface that a container is given, and the first of a Google Cloud A3.
const (
	ContainerInterface = "eth0"
	GoogleA3Interface  = "enp0s12"
)

// RDMADriver is the kernel's driver for an RDMA device, as the start of the device's name shows it.
type RDMADriver uint8

// The drivers that matter.
const (
	NoRDMADriver RDMADriver = iota
	OtherRDMADriver
	MLX4 // ConnectX-3
	MLX5 // ConnectX-4 and later
	HFI1 // Omni-Path, whose verbs devices call their link layer InfiniBand
)

var driverPrefixes = []struct {
	prefix string
	driver RDMADriver
}{
	{"mlx5", MLX5}, {"mlx4", MLX4}, {"hfi1", HFI1}, {"mlx", OtherRDMADriver}, {"hfi", OtherRDMADriver},
	{"roce", OtherRDMADriver}, {"rdma", OtherRDMADriver}, {"irdma", OtherRDMADriver}, {"bnxt_re", OtherRDMADriver},
	{"ionic", OtherRDMADriver}, {"efa", OtherRDMADriver}, {"cxi", OtherRDMADriver},
}

// IdentifyDriver reads the name of a network device.
func IdentifyDriver(name string) RDMADriver {
	for _, known := range driverPrefixes {
		if strings.HasPrefix(name, known.prefix) {
			return known.driver
		}
	}
	return NoRDMADriver
}

// PortNames takes apart the name of a device that NCCL has merged from several ports: "mlx5_0+mlx5_1".
func PortNames(device string) []string { return strings.Split(device, "+") }

// PortCount is the number of PortNames.
func PortCount(device string) int { return 1 + strings.Count(device, "+") }

// Fabric is what a provider of libfabric drives.
type Fabric uint8

// The fabrics.
const (
	OtherFabric Fabric = iota // or no provider
	EFAFabric
	SlingshotFabric
	OmniPathFabric
	TCPFabric
)

var providers = map[string]Fabric{
	"efa": EFAFabric, "cxi": SlingshotFabric, "opx": OmniPathFabric, "psm2": OmniPathFabric,
	"tcp": TCPFabric, "sockets": TCPFabric,
}

// Fabric returns the one of the provider that the line names.
func (m *Match) Fabric() Fabric { return providers[m.Text(Provider)] }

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

// The names of NCCL's own two networks, and that of the OFI plugin on AWS.
const (
	VerbsName  = "IB"
	SocketName = "Socket"
	AWSName    = "AWS Libfabric"
)

// IsOverTCP reports whether a network is NCCL's sockets, or a plugin that is built on them.
func IsOverTCP(network string) bool { return strings.Contains(network, SocketName) }

// NetworkFamily gives one name to a plugin and the verbs transport that it replaces, which both list their devices
// as NET/IB.
func NetworkFamily(name string) string {
	if strings.HasPrefix(name, "IBext") || strings.HasPrefix(name, "NCCL RDMA Plugin") || name == "gIB" {
		return VerbsName
	}
	return name
}

// IdentifyNetwork reads a network's name.
func IdentifyNetwork(name string) NetworkKind {
	// Every connection of a large job asks.
	switch name {
	case "":
		return OtherPlugin
	case VerbsName:
		return VerbsNetwork
	case SocketName:
		return SocketsNetwork
	}
	lower := strings.ToLower(name)
	has := func(word string) bool { return strings.Contains(lower, word) }
	switch {
	case has("tcpx"), has("fastrak"):
		return GoogleNetwork
	case has("socket"):
		return SocketsNetwork
	case has("libfabric"), has("ofi"):
		return OFINetwork
	case strings.HasPrefix(lower, "ib"), lower == "gib", strings.HasPrefix(lower, "nccl rdma plugin"):
		return VerbsNetwork
	}
	return OtherPlugin
}

// GPUKind is what the name of a GPU says beside its model.
type GPUKind struct {
	GeForce, RTX, GraceHopper, OfAMD bool
}

// IdentifyGPU reads a GPU's name.
func IdentifyGPU(name string) GPUKind {
	return GPUKind{
		GeForce: strings.Contains(name, "GeForce"), RTX: strings.Contains(name, "RTX"), OfAMD: strings.Contains(name,
			"AMD"),
		GraceHopper: strings.Contains(strings.ToUpper(name), "GH200"),
	}
}

// vGPUProfile fits names such as "NVIDIA A100D-80C" and "GRID V100-8Q",
// which end in the memory and the kind of profile.
var vGPUProfile = regexp.MustCompile(`^GRID |-\d+[ABCQ]$`)

// IsVirtualGPU reports whether a GPU's name is that of a vGPU.
func IsVirtualGPU(name string) bool { return vGPUProfile.MatchString(name) }

// ShortHost cuts a host's name at its first dot, as NCCL does and other tools may not.
func ShortHost(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}

// IsPluginsTopology reports whether a topology file is one of those that the OFI plugin installs.
func IsPluginsTopology(path string) bool { return strings.Contains(path, "ofi-nccl") }

// IsMultiGPUInstance reports whether an instance type is one of the sizes in which AWS sells several GPUs.
func IsMultiGPUInstance(name string) bool {
	family, size, _ := strings.Cut(name, ".")
	hasGPUs := strings.HasPrefix(family, "g") || strings.HasPrefix(family, "p")
	return hasGPUs && slices.Contains([]string{"12xlarge", "24xlarge", "48xlarge"}, size)
}
