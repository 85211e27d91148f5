package collect

import (
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
)

// The subsystems that tell the most and print nothing for each operation, which would slow the test.
const debugSubsystems = "INIT,ENV,NET,GRAPH"

// WriteText says what was gathered, and what to run next.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Facts of %s, in %s:\n\n", r.Host, words.Printable(filepath.Join(r.Dir, r.Host)))
	for _, item := range r.Items {
		fmt.Fprintf(&text, "  %-10s  %-13s  %s\n", item.Status, item.File, words.Printable(item.summary()))
	}
	gpus := strconv.Itoa(r.GPUs)
	if r.GPUs == 0 {
		gpus = "GPUS"
	}
	path := func(parts ...string) string {
		return words.Printable(words.ShellWord(filepath.Join(append([]string{r.Dir}, parts...)...)))
	}
	fmt.Fprintf(&text, `
Next, measure this node with nccl-tests (rccl-tests on AMD):

  export NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=%s
  NCCL_TOPO_DUMP_FILE=%s all_reduce_perf -b 8 -e 8G -f 2 -g %s > %s 2>&1

or two nodes, with a build made by make MPI=1, after collecting on both:

  srun -N 2 --ntasks-per-node=%s all_reduce_perf -b 8 -e 8G -f 2 -g 1 > %s 2>&1

Then: ncclscope analyze %s
`, debugSubsystems, path(r.Host, "topo.xml"), gpus, path(r.Host, "all_reduce.log"), gpus,
		path("all_reduce.log"), path())
	_, err := io.WriteString(w, text.String())
	return err
}

func (item Item) summary() string {
	command, _, _ := strings.Cut(item.Command, "=")
	switch item.Status {
	case Saved:
		return command
	case Missing:
		return item.Detail
	default:
		return command + ": " + item.Detail
	}
}
