package bench

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

// ending is a fault to plant in a real job.
type ending struct {
	name        string
	fault       string // for worker.py
	culprit     int
	takePort    bool
	missingNode bool
	want        diagnosis
}

var endings = []ending{
	{name: "none", fault: "none", want: diagnosis{outcome: model.Finished}},
	{name: "exception", fault: "exception", culprit: 3, want: diagnosis{model.Failed, "app-error", []int{3}, "load_batch (worker.py:"}},
	{name: "SIGKILL", fault: "SIGKILL", culprit: 2, want: diagnosis{model.Failed, "peer-died", []int{2}, "SIGKILL"}},
	{name: "SIGSEGV", fault: "SIGSEGV", culprit: 1, want: diagnosis{model.Failed, "peer-died", []int{1}, "SIGSEGV"}},
	{name: "SIGTERM", fault: "endless", want: diagnosis{model.Stopped, "job-stopped", nil, "SIGTERM"}},
	{name: "taken-port", fault: "none", takePort: true, want: diagnosis{model.Failed, "rendezvous-failed", nil, "is taken"}},
	{name: "missing-node", fault: "none", missingNode: true, want: diagnosis{model.Failed, "rendezvous-failed", nil, "1 of 2"}},
}

// plant returns the job, and the file that its ranks create once they run.
func (e ending) plant(t *testing.T) (job torchJob, running string) {
	scratch := t.TempDir()
	job = torchJob{script: "worker.py", args: []string{e.fault, fmt.Sprint(e.culprit), scratch}, port: freePort(t)}
	if e.takePort || e.missingNode {
		job.patience = 5
	}
	if e.takePort {
		squatter, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", job.port))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { squatter.Close() })
	}
	return job, filepath.Join(scratch, "running")
}

// TestTorchrunEndings plants one fault in each of some real jobs, whose nodes write a log each.
func TestTorchrunEndings(t *testing.T) {
	torch, program := needPyTorch(t), build(t)
	for _, e := range endings {
		t.Run(e.name, func(t *testing.T) {
			job, running := e.plant(t)
			folder := outputFolder(t)
			agents := []agent{torch.start(t, job, 0, folder)}
			if !e.missingNode {
				agents = append(agents, torch.start(t, job, 1, folder))
			}
			if e.fault == "endless" {
				waitForFile(t, running)
				if err := agents[1].process.Signal(syscall.SIGTERM); err != nil {
					t.Fatal(err)
				}
			}
			agents[0].wait(t)
			// The second agent takes whatever holds the port for the store, and waits for its answer.
			if len(agents) > 1 && !e.takePort {
				agents[1].wait(t)
			}
			e.want.check(t, program, folder)
		})
	}
}

// TestSlurmEndings plants the same faults under a real Slurm, which writes one file, and lets Slurm end two more jobs.
func TestSlurmEndings(t *testing.T) {
	if os.Getenv("NCCLSCOPE_SLURM") == "" {
		t.Skip("set NCCLSCOPE_SLURM=1 to start a real Slurm; it needs root, and Debian's slurm-wlm and munge")
	}
	torch, program := needPyTorch(t), build(t)
	slurm := startSlurm(t, fixtures.Job{Nodes: torchNodes})
	bySlurm := []ending{
		{name: "scancel", fault: "endless", want: diagnosis{model.Stopped, "job-stopped", nil, "cancelled"}},
		{name: "time-limit", fault: "endless", want: diagnosis{model.Stopped, "job-stopped", nil, "time limit"}},
	}
	for _, e := range append(bySlurm, endings...) {
		t.Run(e.name, func(t *testing.T) {
			job, running := e.plant(t)
			folder, nodes, minutes := outputFolder(t), torchNodes, 10
			if e.missingNode {
				nodes = 1
			}
			if e.name == "time-limit" {
				minutes = 1
			}
			// Each task leaves its pid, which torchrun takes over.
			pids := t.TempDir()
			task := fmt.Sprintf("echo $$ >%s/$SLURM_NODEID; exec %s", pids, strings.Join(torch.commandLine(t, job, "$SLURM_NODEID"), " "))
			id := slurm.submit(t, folder, "srun --kill-on-bad-exit sh -c "+words.ShellWord(task), fmt.Sprint("--nodes=", nodes), fmt.Sprint("--time=", minutes))
			switch e.name {
			case "scancel":
				waitForFile(t, running)
				run(t, slurm.command("scancel", id))
			case "SIGTERM":
				waitForFile(t, running)
				terminate(t, filepath.Join(pids, "1"))
			}
			slurm.waitForEnd(t, id)
			e.want.check(t, program, folder)
		})
	}
}

// terminate sends SIGTERM to the process whose id stands in a file.
func terminate(t *testing.T, pidFile string) {
	text, err := os.ReadFile(pidFile)
	pid := 0
	if _, scanErr := fmt.Sscan(string(text), &pid); err != nil || scanErr != nil || pid <= 1 {
		t.Fatalf("%s holds %q: %v", pidFile, text, err)
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
}

// submit starts a batch job in a folder, and returns its id. It is cancelled when the test ends.
func (c cluster) submit(t *testing.T, folder, script string, options ...string) string {
	batch := c.command("sbatch", append(options, "--parsable", "--wrap="+script)...)
	batch.Dir = folder
	id := strings.TrimSpace(string(run(t, batch).output))
	t.Cleanup(func() { _ = c.command("scancel", id).Run() }) // it has usually ended
	return id
}

func (c cluster) waitForEnd(t *testing.T, id string) {
	for deadline := time.Now().Add(longestJob); time.Now().Before(deadline); time.Sleep(time.Second) {
		if len(run(t, c.command("squeue", "--noheader", "--jobs="+id)).output) == 0 {
			return
		}
	}
	t.Fatalf("job %s does not end", id)
}
