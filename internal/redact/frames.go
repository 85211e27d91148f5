package redact

import (
	"path"
	"regexp"
	"strings"
)

// Users name their functions and files with the words that NCCL prints too, as in "gather_metrics". Where a name is
// known to be a user's, it is replaced whatever it is made of.

// codeFields hold the name of a user's function or file.
var codeFields = set("Traceback.Function Traceback.File Frame.Function Frame.File")

var (
	frameLine = regexp.MustCompile(`^(.*?  File ")([^"]+)(", line \d+)(?:(, in )(\S+))?`)
	// publicFrame fits the files of Python itself, of PyTorch wherever it lies, and the launchers' programs.
	publicFrame = regexp.MustCompile(`^<|/lib(?:64)?/python[\d.]+/(?:[a-z]+/){0,2}\w+\.py$|` +
		`torch/(?:distributed|multiprocessing)/|/bin/(?:torchrun|deepspeed|accelerate|vllm|ray)$`)
)

// frame writes a frame of a user's code again. It reports false for any other line.
func (r *Redactor) frame(line string) (string, bool) {
	if !strings.Contains(line, `  File "`) {
		return "", false
	}
	m := frameLine.FindStringSubmatch(line)
	if m == nil || publicFrame.MatchString(m[2]) || publicCode.MatchString(m[2]) {
		return "", false
	}
	return r.Text(m[1]) + r.codeName(m[2]) + m[3] + m[4] + r.codeName(m[5]) + r.Text(line[len(m[0]):]), true
}

// pythonsOwn fits the names that Python gives, such as "<module>" and "__init__.py".
var pythonsOwn = regexp.MustCompile(`^(?:<(?:module|lambda|genexpr|(?:list|dict|set)comp)>|` +
	`__(?:init|main|call|getitem|iter|next)__(?:\.py)?|)$`)

// codeName replaces the name of a function, or the path of a file.
func (r *Redactor) codeName(name string) string {
	folder, base := path.Split(name)
	if folder != "" {
		// Only a path that starts at the root is taken for one.
		rooted := r.Text(path.Join("/", folder) + "/")
		if folder = rooted[1:]; name[0] == '/' {
			folder = rooted
		}
	}
	if pythonsOwn.MatchString(base) {
		return folder + base
	}
	return folder + r.name(base)
}
