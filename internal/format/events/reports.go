package events

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// The reports of several lines: PyTorch's "Last error", and the launchers' lists of failed processes.

var reportKeywords = []string{"Last error:", "Failures:", "Root Cause (", "Process name: [[", " RUNNING AT "}

var (
	mpiProcess   = regexp.MustCompile(`Process name: \[(?:\[\d+,\d+\]|[^\s,]+),(\d+)\]`)
	hydraProcess = regexp.MustCompile(`= +(?:RANK (\d+) )?PID (\d+) RUNNING AT (\S+)`)
)

// openReport starts a report of several lines.
func openReport(in *format.Input, text string, l *format.Line, reported bool) bool {
	trimmed := strings.TrimSpace(text)
	before, quote, quotes := strings.Cut(text, "Last error:")
	mpi, hydra := format.SubmatchWith(text, "Process name", mpiProcess), format.SubmatchWith(text, " RUNNING AT ", hydraProcess)
	afterTag := strings.HasSuffix(before, " ") && strings.TrimSpace(quote) == ""
	switch {
	case quotes && (reported || strings.HasPrefix(trimmed, "Last error:")):
		// Launchers that escape line ends keep the warning on the same line.
		if quote, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimSpace(quote), `\n`), `\n`); quote != "" {
			addLastError(in, New(parsed.EventNCCLError, l), quote, l)
		} else {
			in.Open(l, lastErrorBlock{}, 0)
		}
	case quotes && afterTag && logOf(in).last.Kind == parsed.EventNCCLError:
		// A logger that prefixes each line of a traceback ends the prefix with its own place, as in "[core.py:718] ".
		place := before[strings.LastIndexByte(before[:len(before)-1], ' ')+1:]
		in.Open(l, lastErrorBlock{tag: place}, 0)
	case strings.HasSuffix(trimmed, "Failures:"), strings.Contains(trimmed, "Root Cause (first observed failure)"):
		in.Open(l, &exitBlock{rank: -1}, 8)
	case mpi != nil:
		in.Open(l, &exitBlock{rank: format.WholeNumber(mpi[1])}, 0)
	case hydra != nil:
		block := &hydraBlock{rank: -1, pid: format.WholeNumber(hydra[2]), host: hydra[3]}
		if hydra[1] != "" {
			block.rank = format.WholeNumber(hydra[1])
		}
		in.Open(l, block, 6)
	default:
		return false
	}
	return true
}

func addLastError(in *format.Input, report parsed.Event, warning string, l *format.Line) {
	report.Kind, report.Operation, report.Match = parsed.EventNCCLError, parsed.LastError, nil
	report.Text, report.Line = format.Shortened(strings.TrimSpace(warning)), l.Line
	addEvent(in, report, parse.KindTorch)
}

// lastErrorBlock is the line after PyTorch's "Last error:".
type lastErrorBlock struct {
	tag string // how a logger's prefix ends, if the lines have one
}

// afterEmptyError is what follows where NCCL had no warning to give.
var afterEmptyError = regexp.MustCompile(`^\s*(?:Exception raised|Traceback|File "|frame #|terminate called|During handling|` +
	`\[?[EWI]\d{3,4} |\[[EW] |(?:ERROR|WARNING|INFO)\b|[\w.]*Error:|[=-]{8}|` + "```)")

func (b lastErrorBlock) Take(in *format.Input, l *format.Line) bool {
	in.EndBlock(l.From.Speaker)
	_, warning, tagged := strings.Cut(l.Body, b.tag)
	if !tagged || strings.TrimSpace(warning) == "" || afterEmptyError.MatchString(warning) {
		return false
	}
	addLastError(in, New(parsed.EventNCCLError, l), warning, l)
	return true
}

func (lastErrorBlock) Finish(*format.Input) {}

// exitBlock is the summary of failed processes that torchrun or mpirun prints.
type exitBlock struct {
	time, host string
	rank       int
	// recorded is true while it repeats the traceback of that rank, as torchrun does for a program with @record.
	recorded bool
}

var exitField = regexp.MustCompile(`(?:^|\s)(time|host|rank|exitcode|Exit code|traceback)\s*:\s+(\S+)(?:.*\(pid: (\d+)\))?`)

func (b *exitBlock) Take(in *format.Input, l *format.Line) bool {
	if b.recorded = b.recorded && strings.HasPrefix(l.Body, "  "); b.recorded {
		own := *l
		own.From.Rank, own.From.Host = b.rank, b.host
		t := tracebackOf(in, l)
		t.fatal = true
		t.Take(in, &own)
		t.fatal = false
		return true
	}
	match := exitField.FindStringSubmatch(l.Body)
	if match == nil {
		return false
	}
	switch match[1] {
	case "time":
		*b = exitBlock{time: match[2], rank: -1}
	case "host":
		if match[2] != "localhost" { // any node may call itself that
			b.host = match[2]
		}
	case "rank":
		b.rank = format.WholeNumber(match[2])
	case "traceback":
		if b.recorded = match[2] == "Traceback"; b.recorded {
			tracebackOf(in, l).begin(l)
		}
	default:
		event := New(parsed.EventExit, l)
		event.Time, event.Host, event.Rank = b.time, cmp.Or(b.host, event.Host), b.rank
		event.Code, event.PID = format.WholeNumber(match[2]), format.WholeNumber(match[3])
		// torchrun has usually reported this exit already, without host and rank.
		if i, ok := logOf(in).exits[[2]int{event.PID, event.Code}]; ok && in.Docs.Events[i].Rank < 0 {
			earlier := &in.Docs.Events[i]
			earlier.Time, earlier.Host, earlier.Rank = cmp.Or(earlier.Time, event.Time), event.Host, event.Rank
		} else {
			addEvent(in, event, parse.KindLauncher)
		}
	}
	return true
}

func (*exitBlock) Finish(*format.Input) {}

// hydraBlock is the box in which the launcher of MPICH or Intel MPI reports one process.
type hydraBlock struct {
	rank, pid int
	host      string
	exit      *parsed.Event
}

// Take keeps the last report: MPICH gives the status as a number, and then says whether that is a signal.
func (b *hydraBlock) Take(_ *format.Input, l *format.Line) bool {
	match := message.IdentifyEvent(l.Body)
	if !match.Is(message.HydraSignal) {
		return false
	}
	b.exit = new(eventOf(match, l))
	b.exit.Rank, b.exit.PID, b.exit.Host = b.rank, b.pid, b.host
	return true
}

func (b *hydraBlock) Finish(in *format.Input) {
	if b.exit != nil {
		addEvent(in, *b.exit, parse.KindLauncher)
	}
}
