package message

// EventRecorder is what PyTorch says of its Flight Recorder.
const EventRecorder EventKind = "recorder"

// The fields that tell where a job's dumps are.
var (
	DumpPath   = field("dump_path", Path, "", "the file of this rank's dump")
	TorchMinor = field("torch_minor", Number, `\d+`, "the release of PyTorch, after its 2")
)

// What PyTorch prints of its Flight Recorder when a collective times out.
var (
	// TorchRelease is printed by DeepSpeed's and PyTorch's reports on the environment.
	TorchRelease = define(Entry{
		ID: "torch-release", Part: Application, Event: EventRecorder,
		Wordings: []string{"^torch version {~\\.+} 2.{torch_minor}.", "^PyTorch version: 2.{torch_minor}."},
		Meaning:  "The release of PyTorch, which decides whether its Flight Recorder is on, and where that writes its dumps.",
	})
	RecorderOff = define(Entry{
		ID: "recorder-off", Part: PyTorch, Event: EventRecorder, Effect: Echo,
		Wordings: []string{"potentially because FlightRecorder is disabled"},
		Meaning: "PyTorch has no record of the call that timed out. With TORCH_NCCL_TRACE_BUFFER_SIZE=2000 it keeps one, " +
			"and writes dumps from which the rank at fault can be told.",
	})
	RecorderOn = define(Entry{
		ID: "recorder-on", Part: PyTorch, Event: EventRecorder, Effect: Echo,
		Wordings: []string{"Stack trace of the failed collective:"},
		Meaning:  "The frames that follow are of the call in which this rank waited. The Flight Recorder is on, so there may be dumps.",
	})
	DumpWritten = define(Entry{
		ID: "recorder-dump-written", Part: PyTorch, Event: EventRecorder,
		Wordings: []string{"Finished writing {NCCLPG|Flight Recorder} debug info to {dump_path}"},
		Meaning:  "This rank has written its Flight Recorder dump. Those of all ranks together show who waits for whom.",
	})
	DumpNotWritten = define(Entry{
		ID: "recorder-dump-not-written", Part: PyTorch, Event: EventRecorder, Effect: Echo,
		Wordings: []string{"Error opening file for writing {NCCLPG|Flight Recorder} debug info: {dump_path}"},
		Meaning:  "This rank could not write its Flight Recorder dump: the folder does not exist, or may not be written to.",
	})
)
