package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Command writes a run that is like those of the series, on these hosts, for Slurm. Text from a log is quoted.
func (s *Series) Command(hosts []string) string {
	var variables, flags []string
	settings := Settings{}
	maps.Copy(settings, s.Settings)
	if s.Rail.NIC != "" {
		settings["NCCL_IB_HCA"] = "=" + s.Rail.NIC
	}
	if _, err := strconv.Atoi(s.Rail.Device); err == nil {
		settings["NCCL_TESTS_DEVICE"] = s.Rail.Device
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		switch {
		case name == Release:
		case isFlag(name):
			flags = append(flags, words.ShellWord(name), words.ShellWord(settings[name]))
		default:
			variables = append(variables, words.ShellWord(name+"="+settings[name]))
		}
	}
	gpus := max(1, s.Ranks/s.Nodes)
	tasks := max(1, gpus/(s.Settings.number("-g")*s.Settings.number("-t")))
	size := sizeFlag(s.Bytes)
	launch := []string{"srun", "-w", nodeList(hosts), fmt.Sprintf("--ntasks-per-node=%d", tasks), "--exclusive"}
	program := []string{words.ShellWord(cmp.Or(string(s.Collective), "all_reduce") + "_perf"), "-b", size, "-e", size}
	if len(variables) == 0 {
		return strings.Join(slices.Concat(launch, []string{"-o", "retest-%j.log"}, program, flags), " ")
	}
	// The shell's trace puts the variables in the log, which shows that the run is like the others.
	command := strings.Join(slices.Concat([]string{"env"}, variables, launch, program, flags), " ")
	return "(set -x; " + command + ") >> retest.log 2>&1"
}

// number returns a flag's count, which is 1 unless it is given.
func (s Settings) number(flag string) int {
	value, _ := strconv.Atoi(s[flag])
	return max(1, value)
}

// sizeFlag writes a size as nccl-tests reads it.
func sizeFlag(bytes int64) string {
	unit := ""
	for _, larger := range []string{"K", "M", "G"} {
		if bytes == 0 || bytes%1024 != 0 {
			break
		}
		bytes, unit = bytes/1024, larger
	}
	return strconv.FormatInt(bytes, 10) + unit
}

// nodeList writes hosts as one word for srun -w, which takes a word with a slash in it for a file to read.
func nodeList(hosts []string) string {
	const spelledOut = 2
	if len(hosts) > spelledOut &&
		!slices.ContainsFunc(hosts, func(host string) bool { return !hostlist.IsPlain(host) }) {
		return words.ShellWord(hostlist.Compress(hosts))
	}
	return words.ShellWord(strings.ReplaceAll(strings.Join(hosts, ","), "/", "_"))
}
