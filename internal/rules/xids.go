package rules

import (
	"cmp"
	"fmt"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// xid is what one of the driver's error codes means.
type xid struct {
	meaning string
	action  xidAction
}

// xidAction is what NVIDIA's catalogue of Xids has its operator do at once.
type xidAction uint8

const (
	xidUnknown xidAction = iota
	// xidOfApplication is mostly a program's own fault.
	xidOfApplication
	// xidToWatch stops nothing, and matters if it keeps coming.
	xidToWatch
	// xidRestartJob is a fault of the hardware that has harmed only the process that met it.
	xidRestartJob
	// xidResetWhenIdle has stopped nothing, and the GPU needs a reset to finish its repair.
	xidResetWhenIdle
	xidReset
	xidReboot
	xidService
)

// xidRecoveryAction reports a change in what the GPU needs, which may be a change to nothing.
const xidRecoveryAction = 154

// xids follows that catalogue. The codes from 167 on, for which it has no action yet,
// go by their names in the driver's nverror.h.
var xids = map[int]xid{
	8: {"a GPU that stopped working on a channel", xidOfApplication}, 11: {"a corrupted stream of commands", xidOfApplication},
	13: {"an exception in a kernel", xidOfApplication}, 25: {"a corrupted stream of commands", xidOfApplication},
	31: {"a bad memory access", xidOfApplication}, 32: {"a corrupted stream of commands", xidOfApplication},
	43: {"a program that was stopped after its fault", xidOfApplication}, 69: {"an invalid command", xidOfApplication},
	80: {"corrupted data sent to the GPU", xidOfApplication}, 137: {"an access over NVLink that is not allowed", xidOfApplication},

	37: {"an error of the driver's firmware", xidToWatch}, 38: {"an error of the driver's firmware", xidToWatch},
	44: {"a fault in a context switch", xidToWatch}, 45: {"the clean-up after another error, or after a process was killed", xidToWatch},
	63: {"a memory row that is marked for remapping at the next reset", xidToWatch}, 92: {"a high rate of corrected ECC errors", xidToWatch},
	93: {"wear of the GPU's InfoROM", xidToWatch}, 121: {"corrected errors on the link between GPU and CPU", xidToWatch},
	157: {"a faulty unit for which there is no spare", xidToWatch}, 160: {"a memory channel that is marked for repair", xidToWatch},
	161:               {"a faulty memory channel for which there is no spare", xidToWatch},
	xidRecoveryAction: {"a change in what the GPU needs, to nothing", xidToWatch},

	94:  {"a contained ECC error", xidRestartJob},
	156: {"a faulty unit that a spare will replace", xidResetWhenIdle},

	46: {"a GPU that has stopped processing", xidReset}, 48: {"a double-bit ECC error", xidReset},
	62: {"a halt of the internal micro-controller", xidReset}, 64: {"a failure to remap a memory row", xidReset},
	74: {"an NVLink error", xidReset}, 95: {"an uncontained ECC error", xidReset}, 109: {"a timeout in a context switch", xidReset},
	110: {"a security fault", xidReset}, 119: {"a timeout of the GPU's firmware (GSP)", xidReset},
	120: {"an error in the GPU's firmware (GSP)", xidReset}, 136: {"an NVLink that failed to train", xidReset},
	140: {"an unrecovered ECC error", xidReset}, 143: {"a failure to initialize", xidReset},
	144: {"an NVLink error", xidReset}, 145: {"an NVLink error", xidReset}, 146: {"an NVLink error", xidReset}, 147: {"an NVLink error", xidReset},
	148: {"an NVLink error", xidReset}, 149: {"an NVLink error", xidReset}, 150: {"an NVLink error", xidReset},
	155: {"an NVLink that went down", xidReset}, 158: {"a fatal timeout of the GPU", xidReset},
	167: {"a fatal PCIe timeout", xidReset}, 169: {"a halt of the security processor", xidReset},
	171: {"an uncorrectable error in the GPU's DRAM", xidReset}, 172: {"an uncorrectable error in the GPU's SRAM", xidReset},
	173: {"a failed link between GPU and CPU", xidReset},

	79: {"a GPU that has fallen off the bus", xidReboot}, 151: {"a failed rotation of the keys of confidential computing", xidReboot},
	54: {"a GPU without its auxiliary power", xidService},
}

var xidFixes = map[xidAction]string{
	xidUnknown:       "Restart the job. If it comes again, look the number up in NVIDIA's catalogue of Xids, and send them the output of nvidia-bug-report.sh.",
	xidOfApplication: "Run the application under compute-sanitizer. Suspect the GPU only if different programs fail on that one alone.",
	xidToWatch:       "Nothing has to be done at once. If it keeps coming on one GPU, run dcgmi diag -r 3 there and tell the vendor.",
	xidRestartJob: "Restart the job: the error has harmed no other process, and the GPU can stay in use. " +
		"Reset it when it is next idle if nvidia-smi -q -d ROW_REMAPPER shows a pending remapping.",
	xidResetWhenIdle: "Reset the GPU (nvidia-smi -r) when it is next idle.",
	xidReboot:        "Drain the node and reboot it; a reset of the GPU is not enough. If the error returns, have its slot, power and cooling checked.",
	xidService:       "Drain the node, and have the GPU's power cables checked.",
}

// xidOf says what a line of the kernel log reports of a GPU or an NVSwitch. Its meaning is empty for any other line.
func xidOf(e model.Event) xid {
	switch {
	case isSwitchFault(e):
		return xid{fmt.Sprintf("SXid %d, a fatal error of an NVSwitch", e.Code), xidReset}
	case e.Match.Is(message.GPUOffTheBus):
		return xids[79]
	case e.Kind != parsed.EventXid:
		return xid{}
	}
	found := xids[e.Code]
	switch {
	case e.Match.Has(message.Fatality):
		found = xid{"an NVLink error that the driver marks as not fatal", xidToWatch}
	case e.Code == xidRecoveryAction && e.Match.Has(message.NeedsReboot):
		found = xid{"that the node needs a reboot", xidReboot}
	case e.Code == xidRecoveryAction && e.Match.Has(message.Recovery):
		found = xid{"that the GPU needs a reset", xidReset}
	}
	found.meaning = fmt.Sprintf("Xid %d, %s", e.Code,
		cmp.Or(found.meaning, "which is not known to be a fault of the hardware"))
	return found
}

// endsJobs reports whether it is a fault of the hardware that no process on the GPU survives.
func (x xid) endsJobs() bool { return x.action == xidRestartJob || x.action >= xidReset }

func isSwitchFault(e model.Event) bool {
	return e.Match.Is(message.SwitchXid) && e.Match.Has(message.Fatality)
}
