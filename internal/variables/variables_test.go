package variables

import (
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

func TestTableIsWellFormed(t *testing.T) {
	all := All()
	for i, v := range all {
		if v.Kind.String() == "" || !strings.HasSuffix(v.Summary, ".") || i > 0 && all[i-1].Name == v.Name {
			t.Errorf("%s has an unknown kind, an unfinished summary or a twin: %+v", v.Name, v)
		}
		if _, known := Lookup(v.Successor); v.Successor != "" && !known {
			t.Errorf("%s is succeeded by %s, which is not in the table", v.Name, v.Successor)
		}
	}
}

func TestKinds(t *testing.T) {
	for name, want := range map[string]Kind{"NCCL_SOCKET_IFNAME": Site, "NCCL_CROSS_NIC": Site, "NCCL_ALGO": Debugging, "NCCL_DEBUG": Logging} {
		if v, _ := Lookup(name); v.Kind != want {
			t.Errorf("%s is a %s, want a %s", name, v.Kind, want)
		}
	}
}

func TestClosest(t *testing.T) {
	for name, want := range map[string]string{
		"NCCL_SOCKET_IFNAMES":       "NCCL_SOCKET_IFNAME",
		"NCCL_SOCKET_IF_NAME":       "NCCL_SOCKET_IFNAME",
		"NCCL_DISABLE_P2P":          "NCCL_P2P_DISABLE",
		"NCCL_IB_DISABLED":          "NCCL_IB_DISABLE",
		"NCCL_DEUBG":                "NCCL_DEBUG",
		"nccl_debug":                "NCCL_DEBUG",
		"NCCL_DEBUG":                "",
		"NCCL_LIB":                  "",
		"NCCL_FASTRAK_IFNAME":       "",
		"TORCH_NCCL_RANKS_PER_ROOT": "",
	} {
		if got, _ := Closest(name); got != want {
			t.Errorf("Closest(%s) = %q, want %q", name, got, want)
		}
	}
}

func TestIgnoredBy(t *testing.T) {
	for _, c := range []struct{ name, version, want string }{
		{"NCCL_TREE_THRESHOLD", "2.4.8", ""},
		{"NCCL_TREE_THRESHOLD", "2.5.6", "was last read by NCCL 2.4; NCCL_ALGO took its place"},
		{"NCCL_TREE_THRESHOLD", "", "was last read by NCCL 2.4; NCCL_ALGO took its place"},
		{"NCCL_WORK_FIFO_DEPTH", "", ""},
		{"NCCL_NVLS_ENABLE", "2.14.3", "is read from NCCL 2.17 on, and this is 2.14.3"},
		{"NCCL_NVLS_ENABLE", "2.17.1", ""},
	} {
		v, _ := Lookup(c.name)
		version, _ := parsed.VersionNamed(c.version)
		if got := v.IgnoredBy(version); got != c.want {
			t.Errorf("%s under %q: got %q, want %q", c.name, c.version, got, c.want)
		}
	}
}
