package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

func confOutline(docs parsed.Documents) string {
	var parts []string
	for _, setting := range docs.Settings {
		parts = append(parts, fmt.Sprintf("%s=%s", setting.Name, setting.Value))
	}
	for _, flawed := range docs.FlawedSettings {
		parts = append(parts, fmt.Sprintf("%s(%s)", flawed.Flaw, flawed.Setting.Value))
	}
	return strings.Join(parts, "; ")
}

func TestConfIsReadAsNCCLReadsIt(t *testing.T) {
	for text, want := range map[string]string{
		"NCCL_ALGO=Ring\nNCCL_ALGO=Tree":           "NCCL_ALGO=Ring; repeated(Tree)",
		"NCCL_ALGO=Ring\nNCCL_ALGO=Ring":           "NCCL_ALGO=Ring",
		"export NCCL_ALGO=Ring\nNCCL_ALGO=Tree":    "NCCL_ALGO=Tree; export(Ring)",
		"NCCL_ALGO = Ring":                         "space-in-name(Ring)",
		"  NCCL_ALGO=Ring":                         "space-in-name(Ring)",
		"# NCCL_ALGO=Ring":                         "",
		`NCCL_IB_HCA="mlx5_0"`:                     `NCCL_IB_HCA="mlx5_0"; quotes(mlx5_0)`,
		`NCCL_IB_DISABLE='1'`:                      "NCCL_IB_DISABLE=0; quotes(1)",
		`NCCL_IB_DISABLE="0"`:                      "NCCL_IB_DISABLE=0",
		"NCCL_IB_TIMEOUT= 22 # as support advised": "NCCL_IB_TIMEOUT=22",
		"NCCL_SOCKET_IFNAME=eth0 # ask Robin":      "NCCL_SOCKET_IFNAME=eth0 #; comment(eth0)",
		"NCCL_SOCKET_IFNAME=eth0 ":                 "NCCL_SOCKET_IFNAME=eth0 ; space-in-value(eth0)",
		"NCCL_SOCKET_IFNAME==eth0":                 "NCCL_SOCKET_IFNAME==eth0",
		"NCCL_NET=AWS Libfabric":                   "NCCL_NET=AWS Libfabric",
		"NCCL_TOPO_FILE=$HOME/topo.xml":            "NCCL_TOPO_FILE=$HOME/topo.xml; expansion($HOME/topo.xml)",
	} {
		if got := confOutline(documentsAt(t, "etc/nccl.conf", text+"\n")); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestPastedConf(t *testing.T) {
	docs := documentsOf(t, "ada@elm:~$ cat ~/.nccl.conf\n  NCCL_ALGO=Ring \n  # tuned\n  NCCL_ALGO=Tree\n$ export NCCL_PROTO=LL\n")
	if got, want := confOutline(docs), "NCCL_ALGO=Ring; NCCL_PROTO=LL; repeated(Tree)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if docs.Settings[0].Source != parsed.InUserConf || docs.Settings[1].Source != parsed.InEnvironment {
		t.Errorf("the sources are wrong: %+v", docs.Settings)
	}
}

func FuzzConf(f *testing.F) {
	f.Add("NCCL_ALGO=Ring\nexport NCCL_IB_HCA=\"mlx5\" # x\n NCCL_X = '1'\n")
	f.Fuzz(func(t *testing.T, text string) {
		seen := map[string]bool{}
		for _, setting := range documentsAt(t, "nccl.conf", text).Settings {
			if setting.Source != parsed.InEnvironment && seen[setting.Name] && !strings.Contains(text, "cat ") {
				t.Fatalf("%s is set twice", setting.Name)
			}
			seen[setting.Name] = true
		}
	})
}

func TestListingsCutDownWithGrep(t *testing.T) {
	port := func(device string, number int, state string, gbps float64) parsed.Port {
		return parsed.Port{Device: device, Number: number, State: state, Gbps: gbps}
	}
	for text, want := range map[string][]parsed.Port{
		"\t\tRate: 200\n\t\tRate: 100\n":                                  {port("", 1, "", 200), port("", 2, "", 100)},
		"$ ibstat | grep Rate\nRate: 400\n":                               {port("", 1, "", 400)},
		"\t\tState: Active\n\t\tRate: 200\n\t\tState: Down\n\t\tRate: 10": {port("", 1, "Active", 200), port("", 2, "Down", 10)},
		"\trate:\t\t 200 Gb/sec (4X HDR)\n":                               {port("", 1, "", 200)},
		"CA 'mlx5_0'\n\t\tRate: 200\nCA 'mlx5_1'\n\t\tRate: 100\n":        {port("mlx5_0", 1, "", 200), port("mlx5_1", 1, "", 100)},
		"Rate: 100\n    Rate: 16000\nlearning rate: 100\n  State: Active": nil,
	} {
		t.Run(text, func(t *testing.T) { wantFacts(t, documentsOf(t, text).Ports, want) })
	}
	wantFacts(t, documentsOf(t, "    Product Name       : NVIDIA L40S\n").GPUs, []parsed.ListedGPU{{Index: -1, Name: "NVIDIA L40S", Utilization: -1}})
}

// A line that holds a keyword takes many times as long to read as one that holds none.
func TestTrainingLinesHoldNoKeyword(t *testing.T) {
	for _, line := range []string{
		"step 7 | state: running | rate: 3.5 it/s | lr: 1e-4", "Rate: 1200.5 tokens/s, loss 2.1", "iteration 7 | learning rate:  1.0E-04 |",
	} {
		if formatKeywords.Match([]byte(line)) != 0 {
			t.Errorf("%q holds one", line)
		}
	}
}

func TestAValueEndsAtAnEscapedLineEndAndNotAtAnEscapedComma(t *testing.T) {
	settings := documentsOf(t, `export NCCL_IB_HCA=mlx5_2\,mlx5_3 NCCL_PROTO=LL\nKEY=other`+"\n").Settings
	if len(settings) != 2 || !strings.HasSuffix(settings[0].Value, ",mlx5_3") || settings[1].Value != "LL" {
		t.Errorf("%+v", settings)
	}
}
