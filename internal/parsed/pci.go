package parsed

import (
	"strconv"
	"strings"
)

// Other tools print a PCI address, and NCCL a number: 0000:07:00.0 is 0x7000. These turn the first into the second.

// Bus returns the bus id of the GPU that ran a table, or 0.
func (d *TestDevice) Bus() uint64 { return busID(d.BusID) }

// Bus returns the bus id of the device that the kernel names, or 0.
func (e *Event) Bus() uint64 { return busID(e.BusID) }

// Bus returns the GPU's bus id, or 0.
func (g ListedGPU) Bus() uint64 { return busID(g.BusID) }

// Bus returns the bus id of the device's first function, or 0.
func (d PCIDevice) Bus() uint64 { return busID(d.Address) }

// busID reads "0x07", "0000:07:00" or "0000:07:00.0". It leaves out the function.
func busID(address string) uint64 {
	if bus, ok := strings.CutPrefix(address, "0x"); ok {
		id, _ := strconv.ParseUint(bus, 16, 16)
		return id << 12
	}
	address, _, _ = strings.Cut(address, ".")
	id := uint64(0)
	for part := range strings.SplitSeq(address, ":") {
		number, _ := strconv.ParseUint(part, 16, 32)
		id = id<<8 | number
	}
	return id << 4
}

// PCIBus names a bus within its domain.
type PCIBus struct {
	Domain string
	Number int
}

// OnBus returns the bus that the device sits on, if its address is known.
func (d PCIDevice) OnBus() (PCIBus, bool) {
	parts := strings.Split(d.Address, ":")
	if len(parts) != 3 {
		return PCIBus{}, false
	}
	number, err := strconv.ParseUint(parts[1], 16, 8)
	return PCIBus{parts[0], int(number)}, err == nil
}

// IsFurtherFunction reports whether it is known to be another function of a card than the first.
func (d PCIDevice) IsFurtherFunction() bool {
	return d.Address != "" && !strings.HasSuffix(d.Address, ".0")
}
