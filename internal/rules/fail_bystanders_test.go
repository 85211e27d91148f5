package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/model"
)

const (
	oneLinerFails = "Traceback (most recent call last):\n  File \"<string>\", line 1, in <module>\n" +
		"ModuleNotFoundError: No module named 'wandb'\n"
	quotesCUDA = "sample 7: the model wrote RuntimeError: CUDA error: device-side assert triggered and went on\n"
	saysDone   = "Training finished\n"
)

func shellKilled(command string) string {
	return "/var/spool/job7/slurm_script: line 14:  7900 Killed                  " + command + "\n"
}

func TestAHelpersErrorFailsNoJob(t *testing.T) {
	start, script := torchrunStarts("00:00"), uncaught("ValueError: no git")
	note := want{rule: "survived-exception", severity: Note}
	warning := func(says string) want { return want{rule: "survived-exception", severity: Warning, says: says} }
	harmless := want{rule: "harmless-lines", says: "beside the job"}
	const deepSpeedStarts, deepSpeedEnds = "[INFO] [launch.py:163:main] dist_world_size=4\n",
		"[INFO] [launch.py:347:main] Process 4001 exits successfully.\n"
	const gitFails = "subprocess.CalledProcessError: Command 'git log' returned non-zero exit status 128."
	const leaves = "[rank0]:[W314 12:20:00.1 ProcessGroupNCCL.cpp:1250] Warning: process group has NOT been destroyed\n"
	streams := func(name, out, err string, wants ...want) ending {
		files := map[string]string{"run.out": out, "run.err": err}
		return ending{scenario{name: name, files: files, want: wants}, []model.Outcome{model.Finished}}
	}
	runEndings(t,
		ends("python -c", start+oneLinerFails+saysDone, model.Finished, note),
		ends("python -c, and no launcher", megatronSize+oneLinerFails+saysDone, model.Finished, note),
		ends("python -c, and no end", start+oneLinerFails, model.OutcomeUnknown, warning("cannot be told")),
		ends("a script", start+script+saysDone, model.Finished, warning("reports none")),
		ends("a script, and the ranks leave Python", start+script+leaves, model.Finished, warning("ValueError")),
		ends("a command that the program outlives", megatronSize+caught(gitFails)+saysDone, model.Finished, note),
		ends("tensorboard", start+saysDone+shellKilled("tensorboard --logdir runs"), model.Finished, harmless),
		ends("a monitor by its path", start+shellKilled("nohup /usr/bin/nvidia-smi dmon"), model.OutcomeUnknown, harmless),
		ends("any command, if the framework finishes", start+shellKilled("./sync.sh")+megatronDone, model.Finished, warning("command")),
		ends("a quoted error", start+quotesCUDA+saysDone, model.Finished, warning("only quoted")),
		ends("a quoted error, and no launcher", megatronSize+quotesCUDA+saysDone, model.Finished, warning("only quoted")),
		ends("a quoted error on a line of its own", start+"RuntimeError: CUDA error: uncorrectable ECC error encountered\n"+saysDone,
			model.Finished, warning("only quoted")),
		ends("a quoted error of NCCL", start+"we retry after NCCL error: unhandled system error\n"+saysDone, model.Finished, warning("")),
		streams("torchrun's silence in the errors", megatronSize+saysDone, start+script, warning("ValueError")),
		streams("DeepSpeed's word in the output", deepSpeedStarts+deepSpeedEnds, megatronSize+script, warning("ValueError")),
	)
}

func TestAHelpersErrorHidesNoCause(t *testing.T) {
	start, script := torchrunStarts("00:00"), uncaught("ValueError: no git")
	long := strings.Repeat("step 1 loss 2.5\n", 1200)
	killed := want{rule: "peer-died", ranks: []int{1}, says: "SIGKILL"}
	nodes := map[string]string{
		"node0.log": start + script + watchdogFires(0),
		"node1.log": start + ofRank(1, uncaught("KeyError: 'lr'")) + torchrunReports("09:00", 1, 1),
	}
	elsewhere := scenario{name: "another node's rank raises", files: nodes, want: []want{appError("raised KeyError", 1)}}
	runEndings(t,
		ending{elsewhere, []model.Outcome{model.Failed}},
		ends("a rank raises later", start+oneLinerFails+script+quotesCUDA+ofRank(1, uncaught("KeyError: 'lr'"))+
			torchrunReports("09:00", 1, 1)+saysDone, model.Failed, appError("raised KeyError", 1)),
		ends("a rank is killed soon after", start+oneLinerFails+torchrunReports("09:00", 1, -9), model.Failed, killed),
		ends("a rank is killed much later", start+script+long+torchrunReports("09:00", 1, -9), model.Failed, killed),
		ends("the time limit comes much later", start+script+long+slurmLimit, model.Stopped, want{rule: "job-stopped"}),
	)
}

func TestTheErrorOfManyRanksIsTheirCauseHoweverLongItsLines(t *testing.T) {
	start, exit := torchrunStarts("00:00"), torchrunReports("09:00", 1, 1)
	helper, raised := uncaught("ValueError: no git"), uncaught("KeyError: 'lr'")
	const assert = "CUDA error: device-side assert triggered"
	aborts := "terminate called after throwing an instance of 'c10::Error'\n  what():  " + assert + "\n"
	long := strings.Repeat("step 1 loss 2.5\n", 1200)
	for _, ranks := range []int{2, 1024} {
		all := func(text string) string { return strings.Repeat(text, ranks) }
		name := func(what string) string { return fmt.Sprintf("%d ranks %s", ranks, what) }
		runEndings(t,
			ends(name("raise"), start+all(raised)+exit, model.Failed, appError("KeyError", 1)),
			ends(name("raise long after a helper"), start+helper+long+all(raised)+exit, model.Failed, appError("KeyError", 1)),
			ends(name("raise, and a peer loses them"), start+all(raised)+ofRank(0, uncaught(glooLoses))+exit, model.Failed,
				appError("KeyError")),
			ends(name("raise in a one-liner"), start+all(oneLinerFails)+exit, model.Failed, appError("ModuleNotFoundError", 1)),
			ends(name("raise, and the job is stopped"), start+all(raised)+slurmLimit, model.Failed, appError("KeyError")),
			ends(name("abort"), start+all(aborts)+torchrunReports("09:00", 1, -6), model.Failed, want{rule: "cuda-error"}),
		)
	}
	runEndings(t,
		ends("the buffer of progress follows", start+raised+long+exit, model.Failed, appError("KeyError", 1)),
		ends("a one-liner is long past", start+oneLinerFails+long+exit, model.Failed, want{rule: "unexplained-failure"}),
	)
}

func TestALoggedGPUErrorIsTheCauseOfTheSilenceAfterIt(t *testing.T) {
	logged := torchrunStarts("00:00") + "ERROR step failed: CUDA error: an illegal memory access was encountered\n"
	long := strings.Repeat("step 1 loss 2.5\n", 1200)
	runEndings(t,
		ends("the job hangs", logged+slurmLimit, model.Failed, want{rule: "cuda-error", says: "cannot be told"}),
		ends("the job goes on", logged+long+slurmLimit, model.Stopped, want{rule: "job-stopped"}),
	)
}

func TestAnEpilogueExcusesNoFailure(t *testing.T) {
	start, script := torchrunStarts("00:00"), uncaught("ValueError: bad batch")
	const epilogue = "step 9 loss 2.5\n" + saysDone + "State: COMPLETED (exit code 0)\n"
	const assert, doubt = "RuntimeError: CUDA error: device-side assert triggered\n", "cannot be told"
	inLauncher := strings.ReplaceAll(script, "numpy/lib/npyio.py", "torch/distributed/run.py")
	reported := torchrunReports("09:00", 1, 1)
	runEndings(t,
		ends("the launcher reports it", start+script+reported+epilogue, model.Failed, appError("ValueError", 1)),
		ends("it has a rank's prefix", start+ofRank(1, script)+epilogue, model.Failed, appError("ValueError", 1)),
		ends("it is the launcher's own", start+inLauncher+epilogue, model.Failed, appError("ValueError")),
		ends("the ranks are one-liners", start+oneLinerFails+reported+epilogue, model.Failed, appError("ModuleNotFoundError", 1)),
		ends("a peer loses it", start+script+ofRank(0, uncaught(glooLoses))+epilogue, model.Failed, appError("ValueError")),
		ends("no launcher tells", megatronSize+script+epilogue, model.Failed, appError(doubt)),
		ends("the output may be cut", start+script, model.Failed, appError(doubt)),
		ends("it follows the finish", start+saysDone+script, model.Failed, appError(doubt)),
		ends("only its last line", megatronSize+assert+epilogue, model.Failed, want{rule: "cuda-error", says: doubt}),
		ends("a logger prints it", start+"ERROR step failed: "+assert+reported+epilogue, model.Failed, want{rule: "cuda-error"}),
		ends("the launcher is killed", start+shellKilled("torchrun top.py")+epilogue, model.Failed, want{rule: "peer-died", says: doubt}),
		ends("a program is named like a helper", start+shellKilled("./topk_train")+epilogue, model.Failed, want{rule: "peer-died"}),
		ends("a monitor's tool runs the job", start+shellKilled("wandb agent a/b/c"), model.Failed, want{rule: "peer-died"}),
		ends("the job is a notebook", start+shellKilled("jupyter execute a.ipynb"), model.Failed, want{rule: "peer-died"}),
	)
}
