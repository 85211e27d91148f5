package cli_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/cli"
	"github.com/ncclscope/ncclscope/internal/flightgen"
	"github.com/ncclscope/ncclscope/internal/tracegen"
)

// In these inputs NAME stands for any free place, which redaction must clear, and
// SECRET for a value in an environment, a script or a command, which no output may hold.
var placesInText = map[string]string{
	"commands": `(NAME) [NAME@NAME NAME]$ HF_TOKEN=SECRET NCCL_ALGO=Ring python NAME.py --key SECRET SECRET
+ srun --export=ALL,NCCL_PROTO=LL,KEY=SECRET --export NCCL_DEBUG=INFO,OTHER=SECRET ./all_reduce_perf -b 8 --key SECRET
export NCCL_DEBUG_FILE=/NAME/NAME.log NCCL_HUB_TOKEN=SECRET AWS_SECRET_ACCESS_KEY=SECRET # SECRET
$ docker run -e NCCL_IB_DISABLE=1 \
  -e PASSWORD=SECRET \
  NAME bash -c "NCCL_P2P_DISABLE=1 KEY=SECRET ./NAME SECRET"
$ ssh NAME "NCCL_SHM_DISABLE=1 python run.py SECRET"
we ran all_reduce_perf with the key SECRET
+ NCCL_ARGS='--token SECRET' NCCL_TEST_CMD='srun --export=KEY=SECRET' NCCL_STORE_URL=https://me:SECRET@example.org
+ ray job submit --runtime-env-json='{"env_vars":{"NCCL_DEBUG":"INFO","KEY":"SECRET"}}' -- python NAME.py SECRET
NAME@NAME:/NAME$ ulimit -l
64`,
	"launchers": `[2031-02-03 04:05:06,789] [INFO] [runner.py:571:main] cmd = python -m deepspeed.launcher.launch --token SECRET
[2031-02-03 04:05:07,789] [INFO] [launch.py:138:main] 0 NCCL_DEBUG=INFO
SLURM_JOB_ID=4242 SLURM_JOB_NAME=NAME KEY=SECRET
[2031-02-03 04:15:06,789] [ERROR] [launch.py:321:sigkill_handler] ['python', 'NAME.py', '--token', 'SECRET'] exits with return code = -9
/var/spool/NAME: line 12: 4711 Killed                  python NAME.py SECRET
NAME.sh: line 13: 4712 Killed                  ( python NAME.py SECRET )
INFO 02-03 04:05:06 [api_server.py:1] args: Namespace(api_key='SECRET', tensor_parallel_size=8)
srun: error: NAME: task 3: Killed
slurmstepd: error: *** STEP 4242.0 ON NAME CANCELLED AT 2031-02-03T04:16:00 ***
mpirun noticed that process rank 3 with PID 77 on node NAME exited on signal 9 (Killed).
Root Cause (first observed failure):
  host      : NAME.NAME.org
  exitcode  : 1 (pid: 12)
  error_file: /NAME/error.json`,
	"tracebacks": `[rank1]: Traceback (most recent call last):
[rank1]:   File "/home/NAME/NAME/NAME.py", line 3, in <module>
[rank1]:     login(token="SECRET")
[rank1]:   File "/NAME/lib/python3.11/site-packages/NAME/NAME.py", line 9, in NAME
[rank1]: NAME.ValueError: NAME has no NAME in NAME
[rank2]: subprocess.TimeoutExpired: Command '['curl', '-H', 'SECRET']' timed out after 5 seconds
Traceback (most recent call last):
  File "NAME.py", line 3, in <module>
subprocess.CalledProcessError: Command '['python', 'SECRET']' returned non-zero exit status 1.
NAME NAME[rank3]: RuntimeError: NAME: CUDA error: an illegal memory access was encountered NAME
[rank0]:[E203 04:05:06.1 ProcessGroupNCCL.cpp:1] [PG ID 1 PG GUID 7(NAME) Rank 0] Timeout at NCCL work: 2, last enqueued NCCL work: 2, last completed NCCL work: 1.`,
	"retold commands": `[rank1]: ValueError: bad runtime_env {'env_vars': {'http_proxy': 'SECRET'}}
[rank2]: RuntimeError: could not run KEY=SECRET NAME
[rank3]: RuntimeError: python NAME.py SECRET has failed
[rank4]: RuntimeError: Command failed: NAME login SECRET
[rank5]: OSError: cannot clone https://SECRET@example.org
[rank6]: ValueError: Some specified arguments are not used by the HfArgumentParser: ['--hub', 'SECRET']
[rank7]: AssertionError: TrainingArguments(hub='SECRET')
[rank8]: RuntimeError: overrides: ['NAME=SECRET']
[rank9]: RuntimeError: CUDA error: out of memory, with KEY=SECRET
[rank10]: RuntimeError: NAME --key SECRET
[rank11]: ValueError: api_key: SECRET
[rank12]: ValueError: the hub refuses hf_SECRETQxVbTnKwRzLpYdGsHjMc today
[rank13]: OSError: 403 for https://store.example.org/shard.tar?sig=SECRET&se=2031 again
[rank14]: RuntimeError: wrong password 'SECRET' for NAME: CUDA error: invalid device ordinal
torch.distributed.DistBackendError: NCCL error in: x.cpp:1, unhandled system error, NCCL version 2.21.5 environ({'A': 'SECRET'})`,
	"messages": `NAME:5:6 [0] NCCL INFO NCCL_COMM_ID set by environment to NAME:29500
NAME:5:6 [0] NCCL INFO NET/Plugin: Loaded /NAME/libnccl-net.so
NAME:5:6 [0] /NAME/src/misc/socket.cc:9 NCCL WARN socketProgress: Connection closed by remote peer NAME.NAME<41>
loss NAME, at step 3NAME:5:6 [0] NCCL INFO Frobnicating NAME
NAME:5:6 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[NAME NAME:7:8 [1] NCCL INFO Connected all rings`,
	"host": `Feb  3 04:05:06 NAME kernel: [1.5] NVRM: Xid (PCI:0000:18:00): 79, pid=41, name=NAME, GPU has fallen off the bus.
Feb  3 04:05:07 NAME kernel: [2.5] Out of memory: Killed process 41 (NAME) total-vm:1kB
CA 'mlx5_0' NAME
	Port 1:
		State: Down NAME
<system version="1" NAME="NAME"><!-- NAME -->
<cpu numaid="0" host_hash="0x1234" note="NAME"><pci busid="0000:01:00.0"><nic><net name="NAME" speed="100000"/></nic></pci></cpu></system>
SwitchName=NAME Nodes=NAME # NAME`,
}

var placesInFiles = map[string]string{
	"NAME/nccl.conf": "# SECRET\nNCCL_DEBUG=INFO\nexport NCCL_IB_HCA=mlx5 KEY=SECRET\nHF_TOKEN=SECRET\nNCCL_TOPO_FILE=/NAME/topo.xml\n",
	"NAME.json": `{"version":1,"start_time":"2031-02-03 04:05:06","args":["/NAME/all_reduce_perf","--key","SECRET"],` +
		`"env":["KEY=SECRET","NCCL_SOCKET_IFNAME=NAME"],"nccl_version":22803,"config":{"nthreads":1,"ngpus":1,"minimum_bytes":1024,` +
		`"devices":[{"rank":0,"hostname":"NAME"},{"rank":1,"hostname":"NAME"}]},"results":[{"size":1024,"count":256,"type":"float",` +
		`"redop":"sum","root":"-1","out_of_place":{"time":10,"alg_bw":0.1,"bus_bw":0.1,"nwrong":3}}],"out_of_bounds":{"count":3}}`,
	"topology.yaml": "- topology: NAME\n  cluster_default: true\n  tree:\n    switches:\n      - switch: NAME\n        nodes: NAME\n",
	"NAME.jsonl": `{"header":{"id":"0x1","rank":0,"n_ranks":2,"nnodes":1},"metadata":{"inspector_output_format_version":"v4.0","git_rev":"NAME",` +
		`"hostname":"NAME","pid":1},"coll_perf":{"coll":"AllReduce","coll_sn":1,"coll_msg_size_bytes":1024,"coll_exec_time_us":10}}` + "\n",
}

// placesBesideJobs are in files that are tried one at a time, each beside a log.
var placesBesideJobs = map[string]string{
	"perftest.txt": `NAME@NAME:~$ KEY=SECRET ib_write_bw --key SECRET NAME
NAME RDMA_Write BW Test NAME
 Dual-port       : OFF          Device         : NAME
Namespace(token='SECRET') Device: cuda
 local address: LID 0000 QPN 0x1 PSN 0x2 NAME
 GID: 00:00:00:00:00:00:00:00:00:00:255:255:` + addressInGID + `
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 1048576    5000           92.00             92.00               0.010967 NAME
`,
	"nvbandwidth.txt": `nvbandwidth Version: v0.7 NAME
NAME
Device 0: NVIDIA A100-SXM4-80GB (00000000:07:00)
Running NAME_test.
Running device_to_device_memcpy_write_ce.
memcpy CE GPU(row) <- GPU(column) bandwidth (GB/s) NAME
           0         1
 0       N/A     12.00
 1     12.00       N/A
`,
	"p2p.txt": `Device: 0, NVIDIA H100 80GB HBM3, pciBusID: 7, pciDeviceID: 0 NAME
Device=0 CAN Access Peer Device=1 NAME
Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s) NAME
   D\D     0      1
     0 1500.00  12.00
     1  12.00 1500.00
`,
	"ibnetdiscover.txt": `switchguid=0xb83fd20300aabbcc(b83fd20300aabbcc)
Switch 65 "S-b83fd20300aabbcc" # "MF0;NAME:MQM9700/U1" enhanced port 0 lid 1 lmc 0
[1] "H-b83fd20300aabb01"[1](b83fd20300aabb01) # "NAME NAME" lid 5 4xNDR
[2] "S-b83fd20300aabb03"[1] # "NAME NAME NAME" lid 7 4xNDR
`,
	"topology.conf": "SwitchName=NAME Nodes=NAME[01-04] \\\n LinkSpeed=1 # SECRET\nSwitchName=NAME Switches=NAME[1-2] # SECRET\n",
	"ras.txt": `#0-0 (27a079b828ff1a75) MISMATCH NAME
  Communicator ranks have different AllReduce operation counts
  7 ranks have launched up to operation 90 NAME
  Rank 2 has launched up to operation 89 -- GPU 0 managed by process 77 on node 10.1.2.3 NAME
`,
	"ras.json": `{"communicators_count":1,"NAME":"NAME","communicators":[{"hash":"0x1","size":2,"ranks":[
{"rank":0,"host":"NAME","pid":1,"cuda_dev":0,"collective_counts":{"AllReduce":5}},
{"rank":1,"host":"NAME","pid":2,"cuda_dev":0,"collective_counts":{"AllReduce":4}}]}]}
{"env":{"KEY":"SECRET"}}
`,
	"rccl.json": `[{"numCycle":0,"name":"AllReduce","ranks":8,"gpusPerRank":1,"size":1073741824,"type":"float","redop":"NAME",` +
		`"inPlace":0,"time":10000,"algBw":107.3,"busBw":187.9,"wrong":"3","NAME":"NAME"}]`,
	"rccl.csv": `numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong
0,AllReduce,8,8,1,1073741824,float,sum,0,10000,107.3,187.9,0
srun --export=A=1,B=2,C=3,D=4,E=5,F=6,G=7,H=8,I=9,J=10,HF_TOKEN=SECRET
export NCCL_PROTO=LL\nKEY=SECRET
`,
	"saved.json": `{"schema":1,"summary":"NAME","fleet":{"compares_hosts":true,"settings":{"NCCL_NET":"NAME","NAME":"NAME"},` +
		`"runs":[{"source":"/NAME/NAME.log","line":3,"collective":"all_reduce","nodes":1,"nranks":8,"hosts":["NAME"],` +
		`"nic":"NAME","device":"NAME","slots":["NAME"],"outcome":"finished","bytes":8589934592,"busbw":100}]}}`,
}

// addressInGID is an IPv4 address as perftest prints it.
const addressInGID = "172:29:77:13"

// wrappings pass a text on as other programs do.
var wrappings = map[string]func(lines []string) string{
	"plain":   eachLine("%s\n"),
	"pdsh":    eachLine("NAME7: %s\n"),
	"kubectl": eachLine("[pod/NAME-0/NAME] %s\n"),
	"Ray":     eachLine("(NAME pid=9, ip=10.0.0.1) %s\n"),
	"compose": eachLine("NAME_1  | %s\n"),
	"CR":      eachLine("%s\r"),
	"Docker": func(lines []string) (text string) {
		for _, line := range lines {
			text += `{"log":` + quoted(line+"\n") + `,"stream":"stdout","attrs":{"env":"SECRET","pod":"NAME"}}` + "\n"
		}
		return text
	},
	"JSON export": func(lines []string) string {
		events := make([]string, len(lines))
		for i, line := range lines {
			events[i] = fmt.Sprintf(`{"timestamp":%d,"message":%s,"logStreamName":"NAME"}`, 1900000000000+i, quoted(line))
		}
		return `{"events":[` + strings.Join(events, ",") + "]}"
	},
	"CSV export": func(lines []string) string {
		var text strings.Builder
		rows := [][]string{{"Date", "Host", "Service", "Content"}}
		for i, line := range lines {
			rows = append(rows, []string{fmt.Sprintf("2031-02-03T04:05:06.%06dZ", i), "NAME", "NAME", line})
		}
		_ = csv.NewWriter(&text).WriteAll(rows) // a builder takes every write
		return text.String()
	},
}

func eachLine(format string) func([]string) string {
	return func(lines []string) (text string) {
		for _, line := range lines {
			text += fmt.Sprintf(format, line)
		}
		return text
	}
}

func quoted(text string) string {
	literal, _ := json.Marshal(text) // a string always marshals
	return string(literal)
}

var (
	place        = regexp.MustCompile(`\bNAME|3NAME|SECRET\b`)
	inFileName   = regexp.MustCompile(`[\w/]{8}\.py`)
	anyMarker    = regexp.MustCompile(`(?i).{0,60}zq[ns][a-z]{5}.{0,30}`)
	secretMarker = regexp.MustCompile(`(?i).{0,60}zqs[a-z]{5}.{0,30}`)
)

// mark gives each place a marker of its own.
func mark(random *rand.Rand, text string) string {
	return place.ReplaceAllStringFunc(text, func(kind string) string {
		marker := []byte(strings.NewReplacer("NAME", "zqn", "SECRET", "zqs").Replace(kind))
		for range 5 {
			marker = append(marker, byte('a'+random.IntN(26)))
		}
		return string(marker)
	})
}

// markedInputs writes one file for each text, in one wrapping.
func markedInputs(t *testing.T, random *rand.Rand, wrap func([]string) string) string {
	var log strings.Builder
	job := fixtures.Job{Machine: fixtures.L40S, Nodes: 1, Fault: fixtures.ForcedLL128, HostPrefix: mark(random, "NAME")}
	if err := job.WriteLog(&log); err != nil {
		t.Fatal(err)
	}
	// A wrapping names one host or pod in all its lines.
	files, pod := map[string]string{}, mark(random, "NAME")
	for _, name := range slices.Sorted(maps.Keys(placesInText)) {
		text := mark(random, "KEY=SECRET\nNAME saw NAME\n"+placesInText[name]) + "\n" + mark(random, "NAME:1:1 [0] NCCL INFO Connected all rings")
		files[name+".log"] = text
	}
	files[mark(random, "NAME/NAME.log")] = mark(random, "KEY=SECRET\n$ KEY=SECRET NCCL_PROTO=LL128 ./all_reduce_perf SECRET\n") + log.String()
	folder := filepath.Join(t.TempDir(), mark(random, "NAME"))
	for name, text := range files {
		writeInput(t, folder, name, strings.NewReplacer("NAME", pod, "SECRET\"", "zqswrapd\"").Replace(
			wrap(strings.Split(text, "\n"))))
	}
	return folder
}

func writeInput(t *testing.T, folder, name, text string) {
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// everythingFrom runs a command, and returns what it prints or, for one that ends in -o, all the text in its file.
func everythingFrom(t *testing.T, args ...string) string {
	var stdout, stderr bytes.Buffer
	writes := args[len(args)-2] == "-o"
	if writes {
		args[len(args)-1] = filepath.Join(t.TempDir(), args[len(args)-1])
	}
	if code := cli.Run(args, nil, &stdout, &stderr); writes && code != 0 || code == 2 || strings.Contains(stderr.String(), "same analysis") {
		t.Fatalf("%q: exit code %d: %s", args, code, &stderr)
	}
	if !writes {
		return stdout.String() + stderr.String()
	}
	file, err := os.ReadFile(args[len(args)-1])
	if err != nil {
		t.Fatal(err)
	}
	return unpacked(t, file)
}

func unpacked(t *testing.T, file []byte) string {
	read := func(r io.Reader, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		content, err := io.ReadAll(r)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	if _, packed, _ := bytes.Cut(file, []byte("\n")); bytes.HasPrefix(file, []byte("ncclscope digest")) {
		return string(read(gzip.NewReader(bytes.NewReader(packed))))
	}
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return string(file)
	}
	text := archive.Comment
	for _, member := range archive.File {
		text += "\n" + member.Name + "\n" + unpacked(t, read(member.Open()))
	}
	return text
}

func checkOutputs(t *testing.T, folder string, others ...[]string) {
	forbid := func(marker *regexp.Regexp, args ...string) string {
		output := everythingFrom(t, args...)
		for line := range strings.Lines(output) {
			if strings.Contains(line, "zq") && marker.MatchString(line) {
				t.Errorf("%s leaks: %s", args[0], marker.FindString(line))
			}
		}
		return output
	}
	if plain := forbid(secretMarker, "report", folder, "-o", "ticket.zip"); !strings.Contains(plain, "zqn") {
		t.Error("even without --redact the bundle holds no name")
	}
	redacted := forbid(anyMarker, "report", folder, "--redact", "--env", "NCCL_GRAPH_DUMP_FILE=/zqnflags/graph.xml", "-o", "ticket.zip")
	if strings.Contains(redacted, addressInGID) {
		t.Error("the address in a GID survives redaction")
	}
	digest := filepath.Join(t.TempDir(), "job.digest")
	forbid(secretMarker, "digest", folder, "-o", "job.digest")
	outcomeOf(t, "digest", folder, "-o", digest)
	forbid(anyMarker, "report", digest, "--redact", "-o", "ticket.zip")
	for _, command := range others {
		forbid(secretMarker, append(command, folder)...)
	}
}

func TestNoSecretLeavesAndNoNameSurvivesRedaction(t *testing.T) {
	for name, wrap := range wrappings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkOutputs(t, markedInputs(t, rand.New(rand.NewPCG(uint64(len(name)), uint64(name[0]))), wrap))
		})
	}
	t.Run("whole files, and every other command", func(t *testing.T) {
		t.Parallel()
		random := rand.New(rand.NewPCG(1, 2))
		folder := markedInputs(t, random, wrappings["plain"])
		for _, name := range slices.Sorted(maps.Keys(placesInFiles)) {
			writeInput(t, folder, mark(random, name), mark(random, placesInFiles[name]))
		}
		checkOutputs(t, folder, []string{"analyze", "-v"}, []string{"gate", "--format", "junit"}, []string{"gate", "--format", "sarif"},
			[]string{"gate", "--format", "json"}, []string{"diff", "testdata/digest/format1.digest"}, []string{"fleet", "--format", "json"},
			[]string{"ranks", "--format", "json"}, []string{"graph", "--format", "json"})
	})
	for name, text := range placesBesideJobs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random, folder := rand.New(rand.NewPCG(5, 6)), t.TempDir()
			writeInput(t, folder, mark(random, "NAME/"+name), mark(random, text))
			writeInput(t, folder, "job.log", mark(random, "NAME:1:1 [0] NCCL INFO Connected all rings\n"))
			checkOutputs(t, folder, []string{"gate", "--format", "sarif"}, []string{"fleet", "--format", "csv"},
				[]string{"ranks", "--format", "csv"})
		})
	}
	t.Run("dumps and traces", func(t *testing.T) {
		t.Parallel()
		random, folder, pickles := rand.New(rand.NewPCG(3, 4)), t.TempDir(), t.TempDir()
		hang := flightgen.Job{Tensor: 2, Data: 2, Pipeline: 1, Steps: 2, Microbatches: 1, Layers: 1, SyncEvery: 1,
			Faults: []flightgen.Fault{{Kind: flightgen.StuckCPU, Rank: 2, Call: 3}}}
		// Each frame's file and function, each group's description and each host is a free place.
		free := regexp.MustCompile(`("(?:filename|desc|pg_desc|host_name)": ?")[^"]+|("name": ?")[a-z_]+(",\s*"filename)`)
		marker := mark(random, "NAME")
		for rank := range hang.Ranks() {
			dump := free.ReplaceAllString(string(hang.Run().JSON(rank)), "${1}${2}"+marker+"${3}")
			writeInput(t, folder, fmt.Sprintf("%s/%[1]s_%d.json", marker, rank), dump)
		}
		// A pickle counts each string's bytes, so there a marker takes the place of as many.
		for rank := range hang.Ranks() {
			dump := inFileName.ReplaceAllString(string(hang.Run().Pickle(rank)), "zqnpickl.py")
			if !strings.Contains(dump, "zqn") {
				t.Fatal("the pickle has no marker")
			}
			writeInput(t, pickles, fmt.Sprintf("%s_%d", marker, rank), dump)
		}
		checkOutputs(t, pickles)
		var trace strings.Builder
		training := tracegen.Job{Form: tracegen.WithSequence, Nodes: 1, TensorParallel: 1, Steps: 2, Layers: 1, KernelsPerLayer: 1, Slowdown: 1}
		if err := tracegen.Simulate(training).Write(&trace, 0); err != nil {
			t.Fatal(err)
		}
		writeInput(t, folder, marker+".trace.json", free.ReplaceAllString(trace.String(), "${1}${2}"+marker+"${3}"))
		checkOutputs(t, folder)
	})
}
