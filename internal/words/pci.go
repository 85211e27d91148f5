package words

import "fmt"

// PCIAddress writes NCCL's busId as lspci and the kernel do: 0x1b000 is 0000:1b:00.0.
func PCIAddress(busID uint64) string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", busID>>20, busID>>12&0xff, busID>>4&0xff, busID&0xf)
}
