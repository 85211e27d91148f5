package words_test

import (
	"fmt"
	"testing"

	"github.com/ncclscope/ncclscope/internal/words"
)

func TestWriting(t *testing.T) {
	var rack []string
	for n := 3; n <= 17; n++ {
		rack = append(rack, fmt.Sprintf("node%03d", n))
	}
	for _, c := range []struct{ got, want string }{
		{words.Size(512), "512 B"},
		{words.Size(3 << 19), "1.5 MiB"},
		{words.Size(4 << 30), "4 GiB"},
		{words.Figure(479.6), "480"},
		{words.Figure(99.96), "100"},
		{words.Figure(89.62), "89.6"},
		{words.Figure(4.311), "4.31"},
		{words.Duration(22490), "22.5 ms"},
		{words.List([]string{"a", "b", "c"}), "a, b and c"},
		{words.Ranks([]int{12, 0, 1, 2, 2}), "0-2,12"},
		{words.Ranks([]int{0, 2, 4, 6, 8, 10, 12, 14, 16, 18}), "0,2,4,6,8,10,12,14,… 2 more"},
		{words.Hosts(rack), "node[003-017]"},
		{words.Hosts([]string{"login", "gpu7-ib", "gpu9-ib", "gpu8-ib"}), "gpu[7-9]-ib, login"},
		{words.Hosts([]string{"n99999999999999999999999"}), "n99999999999999999999999"},
		{words.Hosts([]string{"ip-0A10D", "ip-0A11D"}), "ip-0A10D, ip-0A11D"},
		{words.Printable("a\x1b[2J\u202eb\tc\xff"), "a\ufffd[2J\ufffdb c\ufffd"},
		{words.Nearest("NIC-GBS", []string{"nics", "nic-gbps", "net"}), "nic-gbps"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{"8": 8, "16 B": 16, "64K": 64 << 10, "1.5m": 3 << 19, "1G": 1 << 30, "4 GiB": 4 << 30} {
		if got, err := words.ParseSize(text); err != nil || got != want {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "0", "-1", "G", "2T", "NaN", "Inf", "1X"} {
		if got, err := words.ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d, want an error", text, got)
		}
	}
}
