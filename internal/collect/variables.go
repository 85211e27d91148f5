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

// confLine is a line of nccl.conf that names such a variable, well formed or not, up to the start of any comment.
var confLine = regexp.MustCompile(`^(\s*(?:export\s+)?((?:TORCH_)?[NR]CCL_\w+)\s*=.*?)(?:(\s#).*)?\r?$`)

// secondVariable is where a line or a value goes on with a variable of another name.
var secondVariable = regexp.MustCompile(`[\s;,]+[A-Za-z_]\w*=.*`)

// variables saves each nccl.conf as it is written, since its flaws are a finding, and then the environment.
func variables(options Options) Item {
	item := Item{File: "variables.txt", Command: "nccl.conf and NCCL variables", Status: Saved}
	for _, path := range []string{options.SystemConf, userConf(options.Environ)} {
		switch text, err := os.ReadFile(path); {
		case err == nil:
			name := "/etc/nccl.conf"
			if path != options.SystemConf {
				name = "~/.nccl.conf" // or the file that takes its place
			}
			item.output = fmt.Appendf(item.output, "$ cat %s\n", name)
			for line := range strings.SplitSeq(string(text), "\n") {
				if match := confLine.FindStringSubmatch(line); match != nil && format.IsVariable(match[2]) {
					name, value, _ := strings.Cut(match[1], "=")
					kept := name + "=" + secondVariable.ReplaceAllString(value, "") + match[3]
					item.output = fmt.Appendf(item.output, "%s\n", words.Printable(kept))
				}
			}
		case errors.Is(err, fs.ErrPermission):
			item.Status, item.Detail = NeedsRoot, err.Error()
		case !errors.Is(err, fs.ErrNotExist):
			item.Status, item.Detail = Failed, err.Error()
		}
	}
	item.output = append(item.output, "$ env\n"...)
	for _, variable := range slices.Sorted(slices.Values(options.Environ)) {
		if match := ncclSetting.FindStringSubmatch(variable); match != nil && format.IsVariable(match[1]) {
			value := secondVariable.ReplaceAllString(match[2], "")
			item.output = fmt.Appendf(item.output, "%s=%s\n", match[1], words.ShellWord(words.Printable(value)))
		}
	}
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
