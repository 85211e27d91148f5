package parsed

import (
	"strconv"
	"strings"
)

// CPUsInMask reads a hexadecimal mask of CPUs, with or without commas.
func CPUsInMask(mask string) []int {
	digits := strings.ReplaceAll(mask, ",", "")
	var cpus []int
	for i := range len(digits) {
		digit, _ := strconv.ParseUint(digits[len(digits)-1-i:len(digits)-i], 16, 4)
		for bit := range 4 {
			if digit&(1<<bit) != 0 {
				cpus = append(cpus, 4*i+bit)
			}
		}
	}
	return cpus
}

// CPUsInRanges reads a list such as "0-2,64". It returns nil for any other text.
func CPUsInRanges(list string) []int {
	// The size of a cpu_set_t.
	const mostCPUs = 1024
	var cpus []int
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil || last >= mostCPUs || len(cpus) >= mostCPUs {
			return nil
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
