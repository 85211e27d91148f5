package events

import (
	"path"
	"regexp"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/parse"
)

// frame is what one place in a Python traceback tells.
type frame struct {
	file, function string // the file without its folder
	line           int
	isUsers        bool       // it is not in an installed library
	startsStack    bool       // a traceback that starts here was not caught further out
	inRendezvous   bool       // it is where PyTorch's processes first meet
	shows          parse.Kind // what an input with this frame is, if the frame tells
}

var (
	frameLine = regexp.MustCompile(`^([^"]+)", line (\d+)(?:, in (\S+))?`)
	// libraryFile fits what the user has not written.
	libraryFile = regexp.MustCompile(`(?:site|dist)-packages/|/lib(?:64)?/python\d|^<|\.pyx$|\.pxi$|/bin/[\w-]+$`)
	// frameworkFile fits the packages that only a job on several GPUs is likely to run.
	frameworkFile = regexp.MustCompile(`/(?:deepspeed|megatron|vllm|sglang|accelerate|horovod|ray)/|lightning\w*/|` +
		`torch/multiprocessing/spawn|jax/_src/distributed`)
)

var rendezvousFunctions = map[string]bool{
	"init_process_group": true, "next_rendezvous": true, "_rendezvous": true, "_create_c10d_store": true,
}

// frameOf reads what follows `File "`, once for all the ranks that print it. It returns nil for any other text.
func (log *eventLog) frameOf(text string) *frame {
	const mostKept, longest = 4096, 1024
	text = text[:min(len(text), longest)]
	if known, ok := log.frames[text]; ok {
		return known
	}
	if log.frames == nil || len(log.frames) == mostKept {
		log.frames = map[string]*frame{}
	}
	text = strings.Clone(text)
	log.frames[text] = readFrame(text)
	return log.frames[text]
}

func readFrame(text string) *frame {
	match := frameLine.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	file := match[1]
	f := &frame{file: path.Base(file), line: format.WholeNumber(match[2]), function: match[3]}
	f.isUsers = !libraryFile.MatchString(file)
	// A library that tries an import starts in <module> too.
	isProgram := f.isUsers || !strings.HasSuffix(file, ".py")
	f.startsStack = f.function == "<module>" && isProgram || f.function == "_run_module_as_main"
	switch {
	case strings.Contains(file, "torch/distributed/"):
		f.shows, f.inRendezvous = parse.KindTorch, rendezvousFunctions[f.function]
	case frameworkFile.MatchString(file):
		f.shows = parse.KindFramework
	}
	return f
}
