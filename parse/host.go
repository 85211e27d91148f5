package parse

import (
	"regexp"
	"slices"
	"strings"
)

var hostKeywords = keywordsOf(
	"nvidia ", "nvidia\t", "nvidia_", "nv_peer_mem", "amdgpu", "ib_core", "ib_uverbs", "mlx5_", "gdrdrv", "ib_peer_mem", "Used by",
	"locked memory", "RLIMIT_MEMLOCK", "open files", "NVRM: ", "Linux version ",
)

var (
	moduleRow = regexp.MustCompile(`(?:^|[\s>])([a-z][a-z\d_]*)\s+\d{4,}\s+-?\d+(?:\s+([\w,]+))?(?:\s+(?:- )?Live 0x.*)?\s*$`)
	kernelLog = regexp.MustCompile(`NVRM: |Linux version \d|mlx5_core [[:xdigit:]]{4}:|amdgpu [[:xdigit:]]{4}:`)
)

// modulesOfInterest start the names of GPU and network drivers, and of the modules that join the two.
var modulesOfInterest = []string{"nvidia", "nv_", "amdgpu", "amdkfd", "gdrdrv", "ib_", "rdma_", "mlx", "efa", "cxi", "bnxt_re", "ionic", "irdma", "hfi1"}

func isModuleOfInterest(name string) bool {
	return slices.ContainsFunc(modulesOfInterest, func(start string) bool { return strings.HasPrefix(name, start) })
}

// mayListModule looks for such a name before a size, which spares most lines the pattern.
func mayListModule(text string) bool {
	const maxModuleRow, shortestSize = 512, 4
	before := ""
	for word := range strings.FieldsSeq(text) {
		if len(word) >= shortestSize && strings.Trim(word, decimalDigits) == "" && isModuleOfInterest(before[strings.LastIndexByte(before, '>')+1:]) {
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
func (d *documentReader) readHostFact(l *docLine) bool {
	for _, form := range limitForms {
		prefix, _ := form.pattern.LiteralPrefix()
		if match := submatchWith(l.body, prefix, form.pattern); match != nil {
			d.addLimit(form.name, match[1], form.unit, l)
			return true
		}
	}
	row := ""
	if mayListModule(l.body) {
		row = l.body
	}
	if match := moduleRow.FindStringSubmatch(row); match != nil && isModuleOfInterest(match[1]) {
		// A module that uses another is loaded too, which is all that grep may have left of it.
		for name := range strings.SplitSeq(match[1]+","+match[2], ",") {
			d.addModule(name, l)
		}
		return true
	}
	if strings.Contains(l.body, "Used by") && strings.Join(strings.Fields(l.body), " ") == "Module Size Used by" {
		d.foundOnMachine(KindModules, l)
		return true
	}
	if !slices.Contains(d.docs.Kinds, KindKernel) && holdsAny(l.body, "NVRM: ", "Linux version ", "mlx5_core ", "amdgpu ") && kernelLog.MatchString(l.body) {
		d.foundOnMachine(KindKernel, l)
		return true
	}
	return false
}

func (d *documentReader) addModule(name string, l *docLine) {
	const maxModules = 256
	d.foundOnMachine(KindModules, l)
	known := slices.ContainsFunc(d.docs.Modules, func(module Module) bool { return module.Name == name })
	if !known && isModuleOfInterest(name) && len(d.docs.Modules) < maxModules {
		d.docs.Modules = append(d.docs.Modules, Module{Name: name, Line: l.Line})
	}
}

func (d *documentReader) addLimit(name, value string, unit int64, l *docLine) {
	const maxLimits = 64
	limit := Limit{Name: name, Value: int64(wholeNumber(value)) * unit, Line: l.Line}
	if value == "unlimited" {
		limit.Value = -1
	}
	d.found(KindLimits)
	known := slices.ContainsFunc(d.docs.Limits, func(other Limit) bool { return other.Name == name && other.Value == limit.Value })
	if !known && len(d.docs.Limits) < maxLimits {
		d.docs.Limits = append(d.docs.Limits, limit)
	}
}

// limitBlock is the one line that answers ulimit -l or ulimit -n.
type limitBlock struct {
	name string
	unit int64
}

var limitValue = regexp.MustCompile(`^\s*(\d{1,15}|unlimited)\s*$`)

func (b *limitBlock) take(d *documentReader, l *docLine) bool {
	match := limitValue.FindStringSubmatch(l.body)
	if match != nil {
		d.addLimit(b.name, match[1], b.unit, l)
		d.endBlock(l.from.speaker)
	}
	return match != nil
}

func (*limitBlock) finish(*documentReader) {}
