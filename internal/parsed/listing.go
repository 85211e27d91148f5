package parsed

import (
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// NVLinkStatus is one GPU of nvidia-smi nvlink -s.
type NVLinkStatus struct {
	GPU      int
	Name     string
	Speeds   []float64 // GB/s of each active link
	Inactive []parse.Line
	Line     parse.Line
}

// ListedGPU is a GPU model named by nvidia-smi, rocm-smi or an environment report.
type ListedGPU struct {
	Index       int    // -1 if not shown
	Name        string // empty if not shown
	BusID       string // "0000:03:00.0", or empty
	PState      string // "P0" to "P15", or empty
	Utilization int    // percent, or -1
	Line        parse.Line
}

// PCIDevice is one function in lspci -vvv. Address is empty for lines that grep has torn from their device.
type PCIDevice struct {
	Address     string // "0000:07:00.0"
	Class, Name string
	// SecondaryBus and SubordinateBus bound the buses below a bridge; -1 for other devices.
	SecondaryBus, SubordinateBus int
	Capable, Status              PCILink
	Redirects                    bool       // ACSCtl has ReqRedir+ or CmpltRedir+
	ACS                          parse.Line // the ACSCtl line
	Line                         parse.Line
}

// PCILink is a LnkCap or LnkSta line.
type PCILink struct {
	GTps  float64
	Width int
	Line  parse.Line
}

// Port is an RDMA port in ibstat, ibstatus or ibv_devinfo. Of a listing that grep has cut down, any field may be empty.
type Port struct {
	Device    string
	Number    int
	State     string // "Active", "Down", "Init", "Armed"
	Gbps      float64
	LinkLayer string // "IB" or "RoCE"
	Firmware  string
	Line      parse.Line
}

// IsActive reports whether the port is known to be up.
func (p Port) IsActive() bool { return p.State == "Active" }

// AwaitsSubnetManager reports whether its link is up, and nothing has configured it.
func (p Port) AwaitsSubnetManager() bool { return p.State == "Init" }

// MayBeActive reports whether a port is up, or has lost its state and shows a rate that a port without a link does not.
func (p Port) MayBeActive() bool {
	const rateWithoutLink = 40 // at most
	return p.IsActive() || p.State == "" && p.Gbps > rateWithoutLink
}

// Module is a loaded kernel module that bears on GPUs or RDMA.
type Module struct {
	Name string
	Line parse.Line
}

// Limit is a resource limit. Value is in bytes for "memlock", files for "nofile", and -1 for unlimited.
type Limit struct {
	Name  string
	Value int64
	Line  parse.Line
}

// Setting is an NCCL variable with its value.
type Setting struct {
	Name, Value string
	Source      SettingSource
	Line        parse.Line
}

// Kind returns what the device is to NCCL.
func (d PCIDevice) Kind() message.Device { return message.IdentifyDevice(d.Class, d.Name) }

// QuoteVariable cuts a command line down to one assignment, as the rest is none of NCCL's business. A line of NCCL
// stays whole, and any other loses its text.
func QuoteVariable(name, value string, line parse.Line) parse.Line {
	if assignment := name + "=" + value; strings.Contains(line.Text, assignment) {
		line.Text = assignment
	} else if !strings.Contains(line.Text, "NCCL INFO") {
		line.Text = ""
	}
	return line
}
