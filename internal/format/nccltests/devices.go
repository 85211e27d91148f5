package nccltests

import (
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// A large job lists 131,072 devices, so these lines are scanned by hand.

// maxModelBytes is longer than any GPU's name. More text after a device means that Markdown has joined lines.
const maxModelBytes = 64

// wordScanner takes words off the front of a text. Once one does not fit, it has failed for good.
type wordScanner struct {
	rest   string
	failed bool
}

func (s *wordScanner) word() string {
	start := 0
	for start < len(s.rest) && s.rest[start] <= ' ' {
		start++
	}
	end := start
	for end < len(s.rest) && s.rest[end] > ' ' {
		end++
	}
	word := s.rest[start:end]
	s.rest = s.rest[end:]
	return word
}

// skip takes the next word if it is this one.
func (s *wordScanner) skip(word string) bool {
	ahead := *s
	if ahead.word() != word {
		return false
	}
	*s = ahead
	return true
}

// numberAfter reads a word and the number that follows it.
func (s *wordScanner) numberAfter(word string) int {
	const maxDigits = 9
	s.failed = s.failed || s.word() != word
	digits, n := s.word(), 0
	s.failed = s.failed || digits == "" || len(digits) > maxDigits
	for i := 0; i < len(digits) && !s.failed; i++ {
		s.failed, n = digits[i]-'0' > 9, n*10+int(digits[i]-'0')
	}
	return n
}

// scanDevice reads "Rank 3 Group 0 Pid 41 on host device 3 [0x4c]" at the start of text, and returns what follows.
func scanDevice(text string) (device parsed.TestDevice, rest string, ok bool) {
	s := wordScanner{rest: text}
	device.Rank = s.numberAfter("Rank")
	if ahead := s; ahead.skip("Group") {
		device.Group = s.numberAfter("Group")
	}
	device.PID = s.numberAfter("Pid")
	s.failed = s.failed || !s.skip("on")
	if ahead := s; !ahead.skip("device") {
		// Another process's output may have broken into the name.
		if device.Host = s.word(); strings.Contains(device.Host, "]<std") {
			device.Host = ""
		}
	}
	device.Device = s.numberAfter("device")
	bus := s.word()
	device.BusID = strings.Trim(bus, "[]")
	return device, s.rest, !s.failed && len(device.BusID) == len(bus)-2 && device.Rank < parsed.MaxRanks
}

// readDevices reads the devices that a line lists, and reports whether the line may hold something else too.
func readDevices(in *format.Input, l *format.Line) (taken, more bool) {
	const first = "Rank"
	for text := l.Body; ; {
		at := strings.Index(text, first)
		if at < 0 {
			return taken, !taken || len(text) > maxModelBytes
		}
		device, rest, ok := scanDevice(text[at:])
		if !ok {
			text = text[at+len(first):]
			continue
		}
		model, _, _ := strings.Cut(rest, first)
		model, _, _ = strings.Cut(model, "#")
		if whole := !l.Cut || len(model) < len(rest); whole {
			device.GPU = strings.TrimSpace(model[:min(len(model), maxModelBytes)])
		}
		device.Line = l.Line
		addDevice(in, device)
		text, taken = rest, true
	}
}

func addDevice(in *format.Input, device parsed.TestDevice) {
	settleRow(in)
	follows := func(run *testRun) bool {
		return len(run.rows) == 0 && len(run.Devices) > 0 && run.Devices[len(run.Devices)-1].Rank < device.Rank
	}
	run := testsOf(in).runFor(func(run *testRun) bool {
		return follows(run) && run.Devices[len(run.Devices)-1].PID == device.PID
	})
	if run == nil {
		run = testsOf(in).runFor(func(run *testRun) bool { return follows(run) || len(run.Devices)+len(run.rows) == 0 })
	}
	if run == nil {
		run = beginRun(in, device.Line, "")
	}
	if in.Afford(device.Line) {
		run.Devices = format.AppendDoubling(run.Devices, device)
	}
}

// listedRanks reads the size of one communicator, and the number of them, from a device list.
func listedRanks(devices []parsed.TestDevice) (ranks, groups int) {
	members := map[int]int{}
	for _, device := range devices {
		members[device.Group]++
		ranks = max(ranks, device.Rank+1)
	}
	if len(members) < 2 {
		return ranks, 1
	}
	if len(devices) == ranks {
		return members[devices[0].Group], len(members)
	}
	return ranks / len(members), len(members)
}
