package bench

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ncclscope/ncclscope/fixtures"
)

// TestSlurmRecipe runs the recipe, as docs/digests.md prints it, on a Slurm of its own with four nodes on loopback.
func TestSlurmRecipe(t *testing.T) {
	if os.Getenv("NCCLSCOPE_SLURM") == "" {
		t.Skip("set NCCLSCOPE_SLURM=1 to start a real Slurm; it needs root, and Debian's slurm-wlm and munge")
	}
	job := fixtures.Job{Nodes: 4, Fault: fixtures.NoGDROnNode, Operations: 500}
	program, work := build(t), t.TempDir()
	slurm := startSlurm(t, job)

	// The nodes have one file system here, so a folder for each stands in for its local disk.
	var logs []string
	for node := range job.Nodes {
		var log bytes.Buffer
		path := filepath.Join(work, "local", job.Host(node), "nccl.log")
		if err := errors.Join(job.WriteHostLog(&log, node), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, log.Bytes(), 0o644)); err != nil {
			t.Fatal(err)
		}
		logs = append(logs, filepath.Dir(path))
	}
	recipe := strings.ReplaceAll(documentedRecipe(t), "/tmp/nccl-logs", filepath.Join(work, "local", "$SLURMD_NODENAME"))
	batch := slurm.command("timeout", "120", "salloc", "--nodes=4", "sh", "-ec", recipe)
	batch.Dir, batch.Env = work, append(batch.Env, "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))
	if output := run(t, batch).output; !bytes.Contains(output, []byte("node04 has no GPUDirect RDMA")) {
		t.Errorf("the recipe printed:\n%s", output)
	}

	digests, _ := filepath.Glob(filepath.Join(work, "digests", "*")) // the pattern is valid
	fromDigests := run(t, exec.Command(program, append([]string{"analyze", "--format", "json"}, digests...)...)).output
	fromLogs := run(t, exec.Command(program, append([]string{"analyze", "--format", "json"}, logs...)...)).output
	checkCulprit(t, fromDigests, job)
	if len(digests) != job.Nodes || !bytes.Equal(fromDigests, fromLogs) {
		t.Errorf("%d digests; from them:\n%s\nfrom the logs:\n%s", len(digests), fromDigests, fromLogs)
	}
}

func documentedRecipe(t *testing.T) string {
	page, err := os.ReadFile("../../../docs/digests.md")
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?s)```sh\n(mkdir -p digests\n.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatal("docs/digests.md has no recipe")
	}
	return string(block[1])
}

// cluster is a Slurm whose key, sockets and state are all in one folder.
type cluster struct{ dir string }

func (c cluster) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "SLURM_CONF="+filepath.Join(c.dir, "slurm.conf"))
	return cmd
}

func startSlurm(t *testing.T, job fixtures.Job) cluster {
	c := cluster{t.TempDir()}
	key := filepath.Join(c.dir, "munge.key")
	if err := errors.Join(os.WriteFile(key, []byte(rand.Text()+rand.Text()), 0o600), os.WriteFile(filepath.Join(c.dir, "slurm.conf"), c.configuration(t, job), 0o644)); err != nil {
		t.Fatal(err)
	}
	// --force lets the socket lie in a folder that only its owner can enter.
	c.startDaemon(t, "munged", "--foreground", "--force", "--key-file="+key, "--socket="+c.dir+"/munge.socket", "--pid-file="+c.dir+"/munge.pid", "--seed-file="+c.dir+"/munge.seed")
	c.waitFor(t, "MUNGE:", "munge", "--no-input", "--socket="+c.dir+"/munge.socket")
	c.startDaemon(t, "slurmctld", "-D")
	for node := range job.Nodes {
		c.startDaemon(t, "slurmd", "-D", "-N", job.Host(node))
	}
	c.waitFor(t, fmt.Sprint(job.Nodes, " idle\n"), "sinfo", "--noheader", "--format=%D %T")
	return c
}

func (c cluster) configuration(t *testing.T, job fixtures.Job) []byte {
	self, userErr := user.Current()
	host, hostErr := os.Hostname()
	if err := errors.Join(userErr, hostErr); err != nil {
		t.Fatal(err)
	}
	host, _, _ = strings.Cut(host, ".")
	text := fmt.Appendf(nil, `ClusterName=test
SlurmctldHost=%[1]s(127.0.0.1)
SlurmctldPort=%[2]d
SlurmUser=%[3]s
SlurmdUser=%[3]s
AuthInfo=socket=%[4]s/munge.socket
StateSaveLocation=%[4]s/state
SlurmdSpoolDir=%[4]s/spool-%%n
SlurmctldPidFile=%[4]s/slurmctld.pid
SlurmdPidFile=%[4]s/slurmd-%%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
PartitionName=all Nodes=ALL Default=YES State=UP
`, host, freePort(t), self.Username, c.dir)
	for node := range job.Nodes {
		text = fmt.Appendf(text, "NodeName=%s NodeHostname=%s NodeAddr=127.0.0.1 Port=%d CPUs=1\n", job.Host(node), host, freePort(t))
	}
	return text
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// startDaemon starts a daemon, and stops it when the test ends.
func (c cluster) startDaemon(t *testing.T, name string, args ...string) {
	var log bytes.Buffer
	daemon := c.command(name, args...)
	daemon.Stdout, daemon.Stderr, daemon.WaitDelay = &log, &log, 5*time.Second
	daemon.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// The daemon leads a process group that holds only its own helpers. It may have gone already.
		group := -daemon.Process.Pid
		overdue := time.AfterFunc(15*time.Second, func() { _ = syscall.Kill(group, syscall.SIGKILL) })
		defer overdue.Stop()
		_ = daemon.Process.Signal(syscall.SIGTERM)
		if err := daemon.Wait(); t.Failed() {
			t.Logf("%s ended with %v:\n%s", daemon, err, log.Bytes())
		}
	})
}

func (c cluster) waitFor(t *testing.T, want, name string, args ...string) {
	var output []byte
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if output, _ = c.command(name, args...).CombinedOutput(); bytes.HasPrefix(output, []byte(want)) {
			return
		}
	}
	t.Fatalf("%s never printed %q; its last answer was %q", name, want, output)
}
