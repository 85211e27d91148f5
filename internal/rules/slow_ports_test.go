package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
)

// portsOf writes ibstat's output, as collect saves it. Each letter is a port: up, or down.
func portsOf(host, states string) string {
	text := "# ncclscope collect on " + host + ": ibstat\n"
	for i, state := range states {
		name, rate := "Active", 200
		if state == 'd' {
			name, rate = "Down", 10
		}
		text += fmt.Sprintf("CA 'mlx5_%d'\n\tNumber of ports: 1\n\tPort 1:\n\t\tState: %s\n\t\tRate: %d\n\t\tLink layer: InfiniBand\n", i, name, rate)
	}
	return text
}

func TestPortsThatShouldBeUp(t *testing.T) {
	hosts := func(states ...string) map[string]string {
		files := map[string]string{}
		for i, own := range states {
			host := fmt.Sprint("elm", i+1)
			files[host+".txt"] = portsOf(host, own)
		}
		return files
	}
	besideGPUs := func(states string) map[string]string {
		var matrix strings.Builder
		if err := (fixtures.Job{}).WriteMatrix(&matrix); err != nil {
			t.Fatal(err)
		}
		return map[string]string{"elm1.txt": portsOf("elm1", states) + matrix.String()}
	}
	runScenarios(t, []scenario{
		{name: "its twins are up", files: hosts("uuuu", "uudu"),
			want: []want{{rule: "port-down", severity: Warning, hosts: []string{"elm2"}, says: "mlx5_2 is not active on elm2"}}},
		{name: "fewer than stated", files: hosts("uudd"), assume: fourNICs, want: []want{{rule: "port-down", severity: Error, says: "2 are active"}}},
		{name: "a GPU's only NIC", files: besideGPUs("uduu"), want: []want{{rule: "port-down", severity: Warning, says: "mlx5_1 is not active"}}},
		{name: "down on every host", files: hosts("udud", "udud")},
		{name: "as many up as stated", files: hosts("udududud"), assume: fourNICs},
		{name: "one host has a spare one up", files: hosts("uuud", "uuuu", "uuud"), want: []want{{rule: "odd-one-out"}}},
	})
}
