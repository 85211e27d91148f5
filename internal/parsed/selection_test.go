package parsed_test

import (
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

func TestSelectProtocols(t *testing.T) {
	const old, recent = parse.Version(22304), parse.Version(22403)
	for _, c := range []struct {
		value   string
		version parse.Version
		// For LL, LL128 and Simple under all_reduce, and then under all_gather: + on, - off, . left to NCCL.
		want string
	}{
		{"", recent, "... ..."},
		{"simple", recent, "--+ --+"},
		{"LL,,Simple,", recent, "+-+ +-+"},
		{"^LL", recent, "-++ -++"},
		{"^", recent, "+++ +++"},
		{"allreduce:LL128", recent, "-+- ..."},
		{"^LL128;AllReduce:LL128;", 0, "-+- +-+"},
		{"allgather:LL;allgather:^ll", recent, "... -++"},
		{"LL, Simple", old, "+-- +--"},
		{"allreduce:LL128", old, "--- ---"},
		{"^LL256", old, "+++ +++"},
	} {
		selection, err := parsed.SelectProtocols(c.value, c.version)
		got := ""
		for _, collective := range []parse.Collective{parse.AllReduce, parse.AllGather} {
			for _, protocol := range parsed.Protocols() {
				on, decided := selection.Sets(collective, string(protocol))
				got += map[[2]bool]string{{true, true}: "+", {false, true}: "-", {false, false}: "."}[[2]bool{on, decided}]
			}
			got += " "
		}
		if err != nil || strings.TrimSpace(got) != c.want {
			t.Errorf("%q in %s: got %s (%v), want %s", c.value, c.version, got, err, c.want)
		}
	}
}

func TestSelectionsThatNCCLRefuses(t *testing.T) {
	for value, want := range map[string]string{
		"NVLS_TREE":                   `"NVLS_TREE" is not one of Tree, Ring,`,
		"Ring, Tree":                  `" Tree" is not one of`,
		"all_reduce:Ring":             `"all_reduce" is not one of AllReduce,`,
		"allreduce:Ring;Tree":         "each list after the first needs a collective",
		"Ring,^Tree":                  "not of the form",
		"allreduce::Ring":             "not of the form",
		strings.Repeat("Ring,", 9999): "longer than",
	} {
		if _, err := parsed.SelectAlgorithms(value, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", value, err, want)
		}
	}
}

func TestSelectHCAs(t *testing.T) {
	for value, want := range map[string]string{
		"":                     "mlx5_1:1 mlx5_1:2 mlx5_10:1",
		"mlx5_1":               "mlx5_1:1 mlx5_1:2 mlx5_10:1",
		"=mlx5_1":              "mlx5_1:1 mlx5_1:2",
		"^=mlx5_1":             "mlx5_10:1",
		"mlx5_1:2,,mlx5_10":    "mlx5_1:2 mlx5_10:1",
		"=mlx5_1:1:0:1":        "mlx5_1:1",
		"^mlx5_1:2,^mlx5_10:1": "mlx5_1:1 mlx5_10:1", // only the first ^ means anything
		`"mlx5_1"`:             "",
	} {
		filter, err := parsed.SelectHCAs(value)
		var allowed []string
		for _, port := range []string{"mlx5_1:1", "mlx5_1:2", "mlx5_10:1"} {
			if name, number, _ := strings.Cut(port, ":"); filter.Allows(name, int(number[0]-'0')) {
				allowed = append(allowed, port)
			}
		}
		if got := strings.Join(allowed, " "); err != nil || got != want {
			t.Errorf("%q allows %q (%v), want %q", value, got, err, want)
		}
	}
}
