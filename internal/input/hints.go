package input

import (
	"archive/zip"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// A report's zip keeps the --assume and --env that it was made with in its
// comment, as it would not give the same findings without them.
const commentOpening = "ncclscope flags: "

// HintFlags returns the command line that gives the hints: "--assume", "nics=4", ...
func HintFlags(h hardware.Hints) []string {
	var flags []string
	assume := func(key string, known bool, value any) {
		if on, ok := value.(bool); ok {
			value = map[bool]string{true: "on", false: "off"}[on]
		}
		if known {
			flags = append(flags, "--assume", fmt.Sprintf("%s=%v", key, value))
		}
	}
	assume("machine", h.Machine.Known(), h.Machine.Value)
	assume("gpu", h.GPU.Known(), h.GPU.Value)
	assume("nodes", h.Nodes.Known(), h.Nodes.Value)
	assume("ranks", h.Ranks.Known(), h.Ranks.Value)
	assume("intra", h.Intra.Known(), string(h.Intra.Value))
	assume("net", h.Network.Known(), string(h.Network.Value))
	assume("nics", h.NICs.Known(), h.NICs.Value)
	assume("nic-gbps", h.NICGbps.Known(), h.NICGbps.Value)
	assume("oversubscription", h.Oversubscription.Known(), h.Oversubscription.Value)
	assume("nccl", h.Version.Known(), h.Version.Value)
	assume("collective", h.Collective.Known(), string(h.Collective.Value))
	assume("gdr", h.GDR.Known(), h.GDR.Value)
	assume("p2p", h.P2P.Known(), h.P2P.Value)
	assume("nvls", h.NVLS.Known(), h.NVLS.Value)
	assume("sharp", h.SHARP.Known(), h.SHARP.Value)
	for _, name := range slices.Sorted(maps.Keys(h.Env)) {
		flags = append(flags, "--env", name+"="+h.Env[name].Value)
	}
	return flags
}

// BundleComment returns the zip comment that WithBundledHints reads.
func BundleComment(hints hardware.Hints) string {
	flags := HintFlags(hints)
	if len(flags) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(flags) // strings always encode
	return commentOpening + string(encoded)
}

// WithBundledHints adds the hints of the bundles that held the inputs. The user's own win.
func WithBundledHints(summaries []*summary.Summary, hints hardware.Hints) hardware.Hints {
	var flags []string
	for i, s := range summaries {
		if i == 0 || !slices.Equal(s.Input.Flags, summaries[i-1].Input.Flags) {
			flags = append(flags, s.Input.Flags...)
		}
	}
	if len(flags) == 0 {
		return hints
	}
	var merged hardware.Hints
	for flag := range slices.Chunk(append(flags, HintFlags(hints)...), 2) {
		if key, value, _ := strings.Cut(flag[1], "="); flag[0] == "--env" {
			merged.Setenv(key, value)
		} else if trial := merged; trial.Assume(key, value) == nil { // a later release may know more keys
			merged = trial
		}
	}
	return merged
}

func bundledFlags(path string) []string {
	// Opening a pipe would use it up.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil
	}
	defer archive.Close()
	var flags []string
	encoded, ok := strings.CutPrefix(archive.Comment, commentOpening)
	if !ok || json.Unmarshal([]byte(encoded), &flags) != nil || len(flags)%2 != 0 {
		return nil
	}
	return flags
}
