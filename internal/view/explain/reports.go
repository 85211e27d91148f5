package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// eventSummary says what an event means. A part of a longer report has no entry of its own.
func eventSummary(event parsed.Event) string {
	own, quoted := meaningOf(event.Match.Entry()), ""
	if event.Quotes != nil && !event.Quotes.IsGeneric() && event.Kind != parsed.EventException {
		quoted = meaningOf(event.Quotes.Entry())
	}
	return cmp.Or(strings.TrimSpace(own+" "+quoted),
		"A line of a longer report, by a launcher or a framework, of how a process ended.")
}

var signalMeanings = map[int]string{
	6: "SIGABRT, which PyTorch's watchdog raises after a timeout or an error", 7: "SIGBUS, often from a full /dev/shm",
	9: "SIGKILL, often from the kernel when host memory runs out", 11: "SIGSEGV, a bad memory access", 15: "SIGTERM, from the launcher after another process failed",
}

func readEvent(event parsed.Event) explainedLine {
	r := explainedLine{summary: eventSummary(event)}
	if event.Host != "" {
		r.add(event.Host, "the host")
	}
	if event.Rank >= 0 {
		r.add(fmt.Sprintf("rank %d", event.Rank), "the global rank")
	}
	if event.GroupRank >= 0 {
		r.add(fmt.Sprintf("Rank %d", event.GroupRank), "its rank in the process group")
	}
	if event.PID != 0 {
		r.add(strconv.Itoa(event.PID), "the process")
	}
	if event.Sequence >= 0 {
		r.add(strconv.FormatInt(event.Sequence, 10), "the operation's number in its process group; 1 is the first")
	}
	if event.Kind == parsed.EventTimeout && event.Operation != "" {
		r.add(event.Operation,
			"the operation, on %d elements; every rank of the group must have the same at this number", event.Elements)
	}
	if event.Kind == parsed.EventProgress {
		r.add(fmt.Sprintf("enqueued %d", event.Enqueued), "the last operation that the application issued; -1 is none")
		r.add(fmt.Sprintf("completed %d", event.Completed), "the last that finished on the GPU; -1 is none")
	}
	if event.BusID != "" {
		r.add(event.BusID, "the GPU's PCI address, which NCCL prints as busId")
	}
	if meaning := signalMeanings[-event.Code]; event.Kind == parsed.EventExit && meaning != "" {
		r.add(strconv.Itoa(event.Code), "%s", meaning)
	}
	r.values(event.Match)
	r.values(event.Quotes)
	return r
}

func readRow(row parsed.Row) explainedLine {
	r := explainedLine{summary: "A row of nccl-tests: one size, measured out of place and then in place."}
	half := row.OutOfPlace
	r.add(strconv.FormatInt(row.Bytes, 10), "the size, %s", words.Size(row.Bytes))
	r.add(strconv.FormatInt(row.Elements, 10), "the count of %s elements that each rank passes to NCCL", row.Datatype)
	r.add(fmt.Sprint(half.Micros), "the time of one operation, in microseconds")
	r.add(fmt.Sprintf("%.2f", half.AlgBandwidth), "algbw in GB/s: the size divided by the time")
	r.add(fmt.Sprintf("%.2f", half.BusBandwidth),
		"busbw in GB/s: the figure to compare with the hardware, which is %s Gb/s", words.Figure(8*half.BusBandwidth))
	return r
}
