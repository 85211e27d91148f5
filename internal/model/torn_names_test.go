package model_test

import (
	"slices"
	"strings"
	"testing"
)

func TestOverwrittenHostNameIsNoHost(t *testing.T) {
	const routine, warning = " [0] NCCL INFO Connected all rings\n", " [0] net.cc:5 NCCL WARN NET/IB : Got async event\n"
	for _, c := range []struct {
		name, whole, odd, line string
		real                   bool
	}{
		{"middle lost", "rack4-slot17-n2:5120:5188", "rack4-s-n2:5120:5188", routine, false},
		{"middle of a warning lost", "rack4-slot17-n2:5120:5188", "rack4-s-n2:5120:5188", warning, false},
		{"start overwritten", "rack4-slot17-n2:5120:5188", "Chann17-n2:5120:5188", routine, false},
		{"middle lost in a container", "trainer-east-gpu:71:90", "train-gpu:71:90", routine, false},
		{"another thread", "rack4-slot17-n2:5120:5188", "rack4-slot18-n2:5120:5190", routine, true},
		{"a neighbour's warning", "rack4-slot17-n2:5120:5188", "rack4-slot18-n2:5120:5188", warning, true},
		{"a neighbouring container", "pod-11:71:90", "pod-1:71:90", routine, true},
	} {
		lines := strings.Repeat(c.whole+routine, 6)
		var hosts []string
		for _, host := range jobWith(t, "", lines+c.odd+c.line+lines).Hosts {
			hosts = append(hosts, host.Name)
		}
		if odd, _, _ := strings.Cut(c.odd, ":"); slices.Contains(hosts, odd) != c.real {
			t.Errorf("%s: the hosts are %v", c.name, hosts)
		}
	}
}
