// Package listing reads what a host's own tools say of its GPUs, PCI devices, ports, modules and limits.
package listing

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// HostFacts are lsmod and the resource limits.
var HostFacts = format.LineFormat{Keywords: hostKeywords, Read: readHostFact}

var hostKeywords = format.Keywords(
	"nvidia ", "nvidia\t", "nvidia_", "nv_peer_mem", "amdgpu", "ib_core", "ib_uverbs", "mlx5_",
	"gdrdrv", "ib_peer_mem", "Used by",
	"locked memory", "RLIMIT_MEMLOCK", "open files", "NVRM: ", "Linux version ",
)

var (
	moduleRow = regexp.MustCompile(`(?:^|[\s>])([a-z][a-z\d_]*)\s+\d{4,}\s+-?\d+(?:\s+([\w,]+))?(?:\s+(?:- )?Live 0x.*)?\s*$`)
	kernelLog = regexp.MustCompile(`NVRM: |Linux version \d|mlx5_core [[:xdigit:]]{4}:|amdgpu [[:xdigit:]]{4}:`)
)

// modulesOfInterest start the names of GPU and network drivers, and of the modules that join the two.
var modulesOfInterest = []string{
	"nvidia", "nv_", "amdgpu", "amdkfd", "gdrdrv", "ib_", "rdma_", "mlx", "efa", "cxi",
	"bnxt_re", "ionic", "irdma", "hfi1",
}

func isModuleOfInterest(name string) bool {
	return slices.ContainsFunc(modulesOfInterest, func(start string) bool { return strings.HasPrefix(name, start) })
}

// mayListModule looks for such a name before a size, which spares most lines the pattern.
func mayListModule(text string) bool {
	const maxModuleRow, shortestSize = 512, 4
	before := ""
	for word := range strings.FieldsSeq(text) {
		if len(word) >= shortestSize && strings.Trim(word, format.DecimalDigits) == "" &&
			isModuleOfInterest(before[strings.LastIndexByte(before, '>')+1:]) {
			return len(text) <= maxModuleRow
		}
		before = word
	}
	return false
}

func holdsAny(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// limitForms holds the ways in which a limit is printed, with the bytes in its unit.
var limitForms = []struct {
	name    string
	unit    int64
	pattern *regexp.Regexp
}{
	{"memlock", 1024, regexp.MustCompile(`max locked memory\s+\(kbytes, -l\)\s+(\d{1,15}|unlimited)`)}, // ulimit -a
	{"nofile", 1, regexp.MustCompile(`open files\s+\(-n\)\s+(\d{1,15}|unlimited)`)},
	{"memlock", 1, regexp.MustCompile(`Max locked memory\s+(\d{1,15}|unlimited)\s`)}, // /proc/PID/limits
	{"nofile", 1, regexp.MustCompile(`Max open files\s+(\d{1,15}|unlimited)\s`)},
	{"memlock", 1024, regexp.MustCompile(`max locked memory \(ulimit -l\).*\(current: (\d{1,15}) kbytes\)`)}, // UCX
	{"memlock", 1, regexp.MustCompile(`RLIMIT_MEMLOCK is (\d{1,15}) bytes`)},                                 // libibverbs
}

// readHostFact reads a line of lsmod, ulimit or dmesg.
func readHostFact(in *format.Input, l *format.Line) bool {
	for _, form := range limitForms {
		prefix, _ := form.pattern.LiteralPrefix()
		if match := format.SubmatchWith(l.Body, prefix, form.pattern); match != nil {
			addLimit(in, form.name, match[1], form.unit, l)
			return true
		}
	}
	row := ""
	if mayListModule(l.Body) {
		row = l.Body
	}
	if match := moduleRow.FindStringSubmatch(row); match != nil && isModuleOfInterest(match[1]) {
		// A module that uses another is loaded too, which is all that grep may have left of it.
		for name := range strings.SplitSeq(match[1]+","+match[2], ",") {
			addModule(in, name, l)
		}
		return true
	}
	if strings.Contains(l.Body, "Used by") && strings.Join(strings.Fields(l.Body), " ") == "Module Size Used by" {
		in.FoundOnMachine(parse.KindModules, l)
		return true
	}
	if !slices.Contains(in.Docs.Kinds, parse.KindKernel) &&
		holdsAny(l.Body, "NVRM: ", "Linux version ", "mlx5_core ", "amdgpu ") && kernelLog.MatchString(l.Body) {
		in.FoundOnMachine(parse.KindKernel, l)
		return true
	}
	return false
}

func addModule(in *format.Input, name string, l *format.Line) {
	const maxModules = 256
	in.FoundOnMachine(parse.KindModules, l)
	known := slices.ContainsFunc(in.Docs.Modules, func(module parsed.Module) bool { return module.Name == name })
	if !known && isModuleOfInterest(name) && len(in.Docs.Modules) < maxModules {
		in.Docs.Modules = append(in.Docs.Modules, parsed.Module{Name: name, Line: l.Line})
	}
}

func addLimit(in *format.Input, name, value string, unit int64, l *format.Line) {
	const maxLimits = 64
	limit := parsed.Limit{Name: name, Value: int64(format.WholeNumber(value)) * unit, Line: l.Line}
	if value == "unlimited" {
		limit.Value = -1
	}
	in.Found(parse.KindLimits)
	known := slices.ContainsFunc(in.Docs.Limits, func(other parsed.Limit) bool {
		return other.Name == name && other.Value == limit.Value
	})
	if !known && len(in.Docs.Limits) < maxLimits {
		in.Docs.Limits = append(in.Docs.Limits, limit)
	}
}

// limitBlock is the one line that answers ulimit -l or ulimit -n.
type limitBlock struct {
	name string
	unit int64
}

var limitValue = regexp.MustCompile(`^\s*(\d{1,15}|unlimited)\s*$`)

func (b *limitBlock) Take(in *format.Input, l *format.Line) bool {
	match := limitValue.FindStringSubmatch(l.Body)
	if match != nil {
		addLimit(in, b.name, match[1], b.unit, l)
		in.EndBlock(l.From.Speaker)
	}
	return match != nil
}

func (*limitBlock) Finish(*format.Input) {}

// ExpectLimit is told of a ulimit command, whose answer on the next line is a bare number.
func ExpectLimit(in *format.Input, l *format.Line, option string) {
	switch option {
	case "-l":
		in.Open(l, &limitBlock{"memlock", 1024}, 0)
	case "-n":
		in.Open(l, &limitBlock{"nofile", 1}, 0)
	}
}
