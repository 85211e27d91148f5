package scan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestMessagesPastedWithoutTheirHeader(t *testing.T) {
	const duplicate = "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1b000"
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"one WARN":            {"We see this:\n> `" + duplicate + "`\n", []string{"2 warn"}},
		"a start-up":          {"3: NET/IB : No device found.\r\n3: Using network Socket\r\nthanks", []string{"1 info", "2 info"}},
		"a rare WARN":         {"It says\nncclCommGrow: total ranks must be positive, got 0\n", []string{"2 warn"}},
		"any program's":       {"Using network resnet50\nConnection reset by peer\nAllocation failed\n", nil},
		"within a sentence":   {"If you get " + duplicate + ", set the device.\n", nil},
		"PyTorch quotes it":   {"Last error:\n" + duplicate + "\n", nil},
		"beside real lines":   {"elm3:1:1 [0] NCCL INFO Using network IB\n" + duplicate + "\n", []string{"1 info"}},
		"rare, in a long log": {strings.Repeat("step\n", 30) + "Failed to allocate memory for adapter addresses\n", nil},
	} {
		var got []string
		_, err := Read(t.Context(), "ticket.txt", strings.NewReader(c.text), func(r *Record) {
			got = append(got, fmt.Sprint(r.Number, " ", map[bool]string{true: "warn", false: "info"}[r.Warn]))
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
