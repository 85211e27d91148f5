package rules

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/variables"
)

func TestAdviceFitsTheFabricAndTheRelease(t *testing.T) {
	onSockets := func(version string, lines ...string) string {
		return ringLog{hosts: twoHosts, version: version, between: "NET/Socket/0", iface: "ib0", lines: lines}.String()
	}
	staged := func(network string, lines ...string) string {
		return ringLog{hosts: twoHosts, between: "NET/" + network + "/#", lines: lines}.String()
	}
	alltoall := sweep{hosts: twoHosts, busbw: []float64{30, 40, 10, 42, 43}}.String()
	for name, c := range map[string]struct {
		scenario
		rule, says, never string
	}{
		"a release with NCCL_NET": {scenario{log: onSockets("2.21.5")}, "socket-fallback", "NCCL_NET=IB", "libfabric"},
		"one from before it":      {scenario{log: onSockets("2.8.4")}, "socket-fallback", "ibv_devinfo", "NCCL_NET="},
		"InfiniBand":              {scenario{log: staged("IB")}, "gdr-unused", "DMA-BUF", "efa"},
		"EFA":                     {scenario{log: staged("Libfabric", "NET/OFI Selected provider is efa")}, "gdr-unused", "efa_nv_peermem", "modprobe"},
		"Slingshot":               {scenario{log: staged("Libfabric", "NET/OFI Selected provider is cxi")}, "gdr-unused", "libfabric", "peermem"},
		"Omni-Path":               {scenario{log: staged("IB", "NET/IB : Using [0]hfi1_0:1/IB [RO]; OOB eno1:10.0.0.1<0>")}, "gdr-unused", "Omni-Path", "modprobe"},
		"Slingshot on sockets": {
			scenario{log: ringLog{hosts: twoHosts, between: "NET/Socket/0", lines: []string{"NET/Socket : Using [0]eno1:10.0.0.1<0> [1]hsn0:10.1.0.1<0>"}}.String()},
			"net-plugin-missing", "fi_info -p cxi", "infiniband",
		},
		"alltoall": {scenario{log: strings.ReplaceAll(alltoall, "all_reduce", "alltoall")}, "busbw-cliff", "NCCL_P2P_NET_CHUNKSIZE", "Tree"},
	} {
		t.Run(name, func(t *testing.T) {
			findings := diagnose(t, c.scenario)
			at := slices.IndexFunc(findings, func(f Finding) bool { return f.Rule == c.rule })
			if at < 0 {
				t.Fatalf("want %s, got:\n%s", c.rule, listFindings(findings))
			}
			f := findings[at]
			if advice := sentences(f.Fix, f.Confirm, f.Workaround); !strings.Contains(advice, c.says) || strings.Contains(advice, c.never) {
				t.Errorf("want %q and never %q in: %s", c.says, c.never, advice)
			}
		})
	}
}

func TestProtocolsOnPluginFabrics(t *testing.T) {
	const provider, unordered = "NET/OFI Selected provider is efa", "NET/OFI Need to force simple protocol: byte delivery ordering not supported"
	on := func(hosts []string, network string, lines ...string) string {
		return ringLog{hosts: hosts, between: "NET/" + network + "/#/GDRDMA", lines: append(lines, "Using network "+network)}.String()
	}
	removed := []want{{rule: "ll128-unsupported", severity: Error, says: "guard"}}
	runScenarios(t, []scenario{
		{name: "any value removes the guard", log: on(twoHosts, "Libfabric", provider, unordered, setTo("NCCL_PROTO", "^LL128")), want: removed},
		{name: "Simple keeps it", log: on(twoHosts, "Libfabric", provider, unordered, setTo("NCCL_PROTO", "Simple"))},
		{
			name: "the fabric keeps the order", log: on(twoHosts, "Libfabric", provider, setTo("NCCL_PROTO", "^LL128")),
			want: []want{{rule: "env-audit", severity: Note}},
		},
		{name: "Google prescribes the value", log: on(twoHosts, "FasTrak", setTo("NCCL_PROTO", "Simple,LL128"))},
		{name: "Google prescribes another", log: on(twoHosts, "FasTrak", setTo("NCCL_PROTO", "LL")), want: []want{{rule: "debug-env-forced"}}},
	})
}

// Advice that names a variable which no release reads would be followed in vain.
func TestAdviceNamesOnlyRealVariables(t *testing.T) {
	var texts []string
	for _, doc := range Docs() {
		texts = append(texts, doc.Fix)
	}
	for _, entry := range message.Entries() {
		texts = append(texts, entry.Advice, entry.Meaning, entry.Part.Advice)
	}
	for _, bug := range knownBugs {
		texts = append(texts, bug.fix, bug.workaround)
	}
	for _, name := range regexp.MustCompile(`\b(?:[NR]CCL|FI)_[A-Z0-9_]*[A-Z0-9]\b`).FindAllString(strings.Join(texts, " "), -1) {
		if _, known := variables.Lookup(name); !known {
			t.Errorf("no release reads %s", name)
		}
	}
}

func TestAdviceKeepsTheStepThatAReleaseAllows(t *testing.T) {
	f := Finding{Confirm: "Rerun with -b 8, then with NCCL_PROTO=Simple. Compare the two."}
	newScope(scenario{log: ringLog{hosts: oneHost, version: "2.4.6"}.String()}.job(t), nil).fitAdvice(&f)
	if want := "Rerun with -b 8. Compare the two."; f.Confirm != want {
		t.Errorf("got %q, want %q", f.Confirm, want)
	}
}
