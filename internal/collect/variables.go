package collect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/words"
)

// ncclSetting keeps every other variable out: an environment holds tokens and passwords.
var ncclSetting = regexp.MustCompile(`^((?:TORCH_)?[NR]CCL_\w+)=(.*)$`)

// variables lists the settings from the weakest source to the strongest, so that the last value of each is NCCL's.
func variables(options Options) Item {
	item := Item{File: "variables.txt", Command: "nccl.conf and NCCL variables", Status: Saved}
	add := func(source string, lines []string) {
		item.output = fmt.Appendf(item.output, "# %s\n", words.Printable(source))
		for _, line := range lines {
			if match := ncclSetting.FindStringSubmatch(strings.TrimSpace(line)); match != nil && format.IsVariable(match[1]) {
				item.output = fmt.Appendf(item.output, "%s=%s\n", match[1], words.ShellWord(words.Printable(match[2])))
			}
		}
	}
	for _, path := range []string{options.SystemConf, userConf(options.Environ)} {
		switch text, err := os.ReadFile(path); {
		case err == nil:
			add(path, strings.Split(string(text), "\n"))
		case errors.Is(err, fs.ErrPermission):
			item.Status, item.Detail = NeedsRoot, err.Error()
		case !errors.Is(err, fs.ErrNotExist):
			item.Status, item.Detail = Failed, err.Error()
		}
	}
	add("the environment", slices.Sorted(slices.Values(options.Environ)))
	return item
}

// userConf is the file that NCCL reads before the system's.
func userConf(environ []string) string {
	value := func(name string) string {
		for _, variable := range environ {
			if value, ok := strings.CutPrefix(variable, name+"="); ok {
				return value
			}
		}
		return ""
	}
	if home := value("HOME"); home != "" {
		return cmp.Or(value("NCCL_CONF_FILE"), filepath.Join(home, ".nccl.conf"))
	}
	return value("NCCL_CONF_FILE")
}
