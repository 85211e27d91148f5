package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// call is one call of a logging macro.
type call struct {
	opening       string
	warns         bool
	part, outcome string // of a WARN, in the catalogue's words
}

const (
	literals     = `((?:"(?:[^"\\\n]|\\.)*"[\s\\]*(?:#?\w+\s*)?)+)`
	abseilPrefix = "NET/FasTrak %s: "

	goesOn  = "goes-on"
	unclear = "unclear"
)

var (
	sourceFile = regexp.MustCompile(`\.(c|cc|cpp|cu|h|hpp)$`)
	notLibrary = regexp.MustCompile(`(^|/)(tests?|tools|examples?|contrib|docs)/`)
	// A call's format is the run of string literals after its flags, with macros between them.
	logCall = regexp.MustCompile(`^(?:INFO|WARN|INFO_LOC|INFO_INSPECTOR)\s*\([^";]*?` + literals)
	// FasTrak logs through Abseil, whose sink puts a label and a time before each message.
	abseilCall = regexp.MustCompile(`^LOG\((INFO|WARNING|ERROR)\)\s*<<\s*(?:absl::Str\w+\(\s*)?` + literals)
)

// readRepository visits the calls in every version of the library's source files.
func readRepository(dir string, visit func(call)) error {
	git := func(args ...string) *exec.Cmd {
		return exec.Command("git", append([]string{"--git-dir", dir}, args...)...)
	}
	objects, err := git("rev-list", "--objects", "--no-walk", "--missing=allow-any", "--tags", "--branches").Output()
	if err != nil {
		return err
	}
	var wanted bytes.Buffer
	for line := range strings.Lines(string(objects)) {
		if _, path, _ := strings.Cut(strings.TrimSpace(line), " "); sourceFile.MatchString(path) && !notLibrary.MatchString(path) {
			wanted.WriteString(line)
		}
	}
	library := libraryOf(wanted.String())
	cat := git("cat-file", "--batch=%(objectsize) %(rest)")
	cat.Stdin = &wanted
	output, err := cat.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cat.Start(); err != nil {
		return err
	}
	for files := bufio.NewReader(output); ; {
		header, err := files.ReadString('\n')
		if err != nil {
			return cat.Wait()
		}
		var size int
		var path string
		if _, err := fmt.Sscan(header, &size, &path); err != nil || path == "missing" {
			continue
		}
		source := make([]byte, size+len("\n"))
		if _, err := io.ReadFull(files, source); err != nil {
			return err
		}
		readCalls(string(source), library, path, visit)
	}
}

// libraryOf tells a plugin's repository by its files. It is empty for NCCL and its forks.
func libraryOf(paths string) string {
	switch {
	case strings.Contains(paths, "src/enqueue.cc"):
		return ""
	case strings.Contains(paths, "nccl_ofi"):
		return "ofi"
	case strings.Contains(paths, "sharp_plugin"):
		return "hpcx"
	}
	return "google"
}

func readCalls(source, library, path string, visit func(call)) {
	const longestCall = 2000
	part := library
	if part == "" {
		part = partOf(path)
	}
	for _, macro := range []string{"INFO", "WARN", "LOG("} {
		for at := 0; strings.Contains(source[at:], macro); at += len(macro) {
			at += strings.Index(source[at:], macro)
			before, text := source[:at], source[at:min(at+longestCall, len(source))]
			format, found := "", call{part: part}
			before, isOFI := strings.CutSuffix(before, "NCCL_OFI_")
			if isOFI {
				format = "NET/OFI "
			}
			if endsInName(before) {
				continue
			}
			if match := logCall.FindStringSubmatch(text); match != nil {
				format += joinLiterals(match[1])
				found.warns, found.outcome = macro == "WARN", outcomeOf(text[len(match[0]):])
			} else if match := abseilCall.FindStringSubmatch(text); match != nil && library == "google" {
				format = abseilPrefix + joinLiterals(match[2])
				found.warns, found.outcome = match[1] != "INFO", unclear
			}
			// Such a failure is mostly kept in a variable, and returned further down.
			if found.outcome == goesOn && tellsOfFailure.MatchString(format) {
				found.outcome = unclear
			}
			if library == "" {
				found.part = cmp.Or(partNamedIn(format), part)
			}
			if found.opening = openingOf(format); found.opening != "" {
				visit(found)
			}
		}
	}
}

var nameEnd = regexp.MustCompile(`\w$`)

func endsInName(text string) bool { return nameEnd.MatchString(text[max(0, len(text)-1):]) }

var (
	resultCode     = regexp.MustCompile(`\bnccl(System|Internal|Remote|UnhandledCuda)Error\b|\bncclInvalid(Argument|Usage)\b`)
	leavesCall     = regexp.MustCompile(`\b(?:return|goto|throw|abort|exit)\b`)
	tellsOfFailure = regexp.MustCompile(`(?i)fail|error|fatal|exception|^NET/OFI`)
	succeeds       = regexp.MustCompile(`\breturn(?: ncclSuccess| 0)?;`)
)

// outcomeOf reads what the block does after a WARN: the error that it returns, or that it goes on.
func outcomeOf(afterFormat string) string {
	_, block, _ := strings.Cut(afterFormat, ");")
	block, _, _ = strings.Cut(block, "}")
	block, _, _ = strings.Cut(block, "{")
	if code := resultCode.FindStringSubmatch(block); code != nil {
		return strings.TrimPrefix(strings.ToLower(code[1]+code[2]), "unhandled")
	}
	if leavesCall.MatchString(block) && !succeeds.MatchString(block) {
		return "fails"
	}
	return goesOn
}

// partsByText holds the parts that name themselves, and whose code is spread over the files of others.
var partsByText = map[string]*regexp.Regexp{
	"msccl":  regexp.MustCompile(`\bM?SCCL\b|\bm?sccl[A-Z]`),
	"device": regexp.MustCompile(`^(GIN|RMA)\b`),
}

func partNamedIn(format string) string {
	for _, part := range slices.Sorted(maps.Keys(partsByText)) {
		if partsByText[part].MatchString(format) {
			return part
		}
	}
	return ""
}

// partsByPath is searched in order for a piece of a file's path.
var partsByPath = [][2]string{
	{"msccl", "msccl"}, {"sccl", "msccl"}, {"rocm", "rccl"}, {"rccl", "rccl"}, {"rome_", "rccl"}, {"smi_wrap", "rccl"},
	{"gin", "device"}, {"rma", "device"}, {"dev_runtime", "device"}, {"devcomm", "device"}, {"symmetric", "device"}, {"ce_coll", "device"},
	{"net_ib", "verbs"}, {"ibv", "verbs"}, {"mlx5", "verbs"}, {"socket", "sockets"}, {"bootstrap", "bootstrap"}, {"ras/", "ras"},
	{"tuning", "tuning"}, {"tuner", "tuning"}, {"graph/", "topology"}, {"rings", "topology"}, {"proxy", "proxy"},
	{"shm", "shm"}, {"nvls", "nvls"}, {"coll_net", "collnet"}, {"transport/p2p", "p2p"}, {"net", "network"}, {"profiler", "network"},
	{"gdr", "gdrcopy"}, {"nvml", "driver"}, {"cudawrap", "driver"}, {"argcheck", "api"},
	{"alloc", "memory"}, {"mem_manager", "memory"}, {"register", "memory"},
	{"enqueue", "launch"}, {"group", "launch"}, {"strongstream", "launch"}, {"init", "init"}, {"mnnvl", "init"}, {"transport", "init"},
	{"os/", "system"}, {"checks", "system"},
}

func partOf(path string) string {
	path = strings.ReplaceAll(path, "plugin", "") // it holds "gin"
	for _, known := range partsByPath {
		if strings.Contains(path, known[0]) {
			return known[1]
		}
	}
	return "core"
}
