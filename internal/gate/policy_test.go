package gate

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
)

func policyOf(t *testing.T, text string) Policy {
	t.Helper()
	policy, err := ReadPolicy("p.yaml", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return *policy
}

func TestPolicyMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"format: 1\nwaiver: []":                                           `p.yaml:2: unknown key "waiver"; the nearest is "waivers"`,
		"hardware:\n  nics: 4\n  nic_gbps: 200":                           `p.yaml:3: unknown key "nic_gbps"; the nearest is "nic-gbps"`,
		"hardware: {net: infiniband}":                                     `p.yaml:1: net: "infiniband" is not one of ib, roce, efa, slingshot, tcpx, opa, socket`,
		"waivers:\n- rule: gdr_unused\n  hosts: a\n  reason: b":           `p.yaml:2: unknown rule "gdr_unused"; the nearest is "gdr-unused"`,
		"waivers:\n- rule: gdr-unused\n  hosts: a":                        `p.yaml:2: "reason" is missing`,
		"waivers: {rule: gdr-unused, hosts: a, reason: ' '}":              `p.yaml:1: expected one value`,
		"waivers: {rule: gdr-unused, hosts: [], reason: b}":               `p.yaml:1: name the hosts, or "*" for all`,
		"waivers: {rule: nvls-off, hosts: 'n[01-12]', reason: b}":         `p.yaml:1: "n[01-12]" is not a host's name or a shell pattern such as "gpu0[1-4]"; write several as a list`,
		"waivers: {rule: nvls-off, hosts: a, reason: b, expires: 3/4/27}": `p.yaml:1: "3/4/27" is not a date such as 2027-03-31`,
		"bandwidth: {min-share: 85}":                                      `p.yaml:1: "85" is not a share such as 0.85 or 85%`,
		"bandwidth: {min-share: NaN}":                                     `p.yaml:1: "NaN" is not a share such as 0.85 or 85%`,
		"bandwidth: {min_share: 0.8}":                                     `p.yaml:1: unknown key "min_share"; the nearest is "min-share"`,
		"bandwidth: {min-share: 0.8, from: 1G, to: 1M}":                   `p.yaml:1: from is larger than to`,
		"require: {nccl: 2.21 - 2.28}":                                    `p.yaml:1: "2.21 - 2.28" is not a range such as ">=2.21, <2.28, !=2.23.4"`,
		"require: {gdr: maybe, nvls: }":                                   "p.yaml:1: \"maybe\" is not on or off\np.yaml:1: expected one value",
		"variables: {forbidden: [nccl_algo]}":                             `p.yaml:1: "nccl_algo" is not NCCL_NAME or NCCL_NAME=VALUE`,
		"variables: {forbidden: NCCL_P2P_DISABLED=1}":                     `p.yaml:1: unknown variable "NCCL_P2P_DISABLED"; the nearest is "NCCL_P2P_DISABLE"`,
		"fail-on: error\nfail-on: warning":                                `p.yaml:2: "fail-on" stands twice`,
		"format: 2\nfuture: key":                                          `p.yaml:1: the policy has format "2", and this release reads format 1`,
		"format: 1\n---\nfail-on: warning":                                `p.yaml:2: a policy is one YAML document, and a second starts here`,
		"# nothing":                                                       `p.yaml: the policy is empty; write one with gate --init`,
		"# " + strings.Repeat("x", maxPolicyBytes):                        `p.yaml: a policy is at most 1 MiB`,
	} {
		if _, err := ReadPolicy("p.yaml", strings.NewReader(text)); err == nil || err.Error() != want {
			t.Errorf("%.60q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestVersionRanges(t *testing.T) {
	for _, test := range []struct{ bounds, in, out string }{
		{"2.20", "2.20.5", "2.2.0"},
		{">=2.9", "2.10.3", "2.8.4"},
		{"<=2.21", "2.21.5", "2.22.3"},
		{">2.21", "2.22.3", "2.21.5"},
		{">= 2.21.5, < 2.28", "2.27.7", "2.28.3"},
		{"!=2.23.4", "2.23.3", "2.23.4"},
	} {
		r := policyOf(t, "require:\n  nccl: '"+test.bounds+"'").require.nccl
		if !r.contains(test.in) || r.contains(test.out) {
			t.Errorf("%s should hold %s and not %s", test.bounds, test.in, test.out)
		}
	}
}

func TestAWaiverHoldsThroughItsLastDay(t *testing.T) {
	w := policyOf(t, "waivers: {rule: nvls-off, hosts: a, reason: b, expires: 2027-03-31}").waivers[0]
	midnight := time.Date(2027, time.April, 1, 0, 0, 0, 0, time.UTC)
	if w.expired(midnight.Add(-time.Second)) || !w.expired(midnight) {
		t.Error("the waiver should end at midnight, UTC")
	}
}

func TestFlagsWinOverThePolicy(t *testing.T) {
	policy := policyOf(t, "hardware: {nics: 4, nic-gbps: 200}")
	var flags hardware.Hints
	if err := flags.Assume("nics", "8"); err != nil {
		t.Fatal(err)
	}
	if hints := policy.Hints(flags); hints.NICs.Value != 8 || hints.NICGbps.Value != 200 {
		t.Errorf("got %d × %g, want 8 × 200", hints.NICs.Value, hints.NICGbps.Value)
	}
}

// A key that --assume gains must reach the analysis from a policy too.
func TestEveryHardwareKeyIsPassedOn(t *testing.T) {
	policy := policyOf(t, "hardware: {machine: dgx-h100, gpu: H100, nodes: 2, ranks: 16, intra: nvswitch, net: ib, nics: 8, nic-gbps: 400,"+
		" nccl: 2.21.5, collective: all_reduce, gdr: on, p2p: on, nvls: on, sharp: on, oversubscription: 2}")
	hints := reflect.ValueOf(policy.Hints(hardware.Hints{Env: facts.Env{}}))
	for i := range hints.NumField() {
		if hints.Field(i).IsZero() {
			t.Errorf("Hints.%s is lost", hints.Type().Field(i).Name)
		}
	}
}
