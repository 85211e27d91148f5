package input

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/summary"
)

func TestEveryHintSurvivesABundleAndTheUsersWin(t *testing.T) {
	values := map[string]string{
		"machine": hardware.Systems()[0].Name, "gpu": "H100", "nodes": "2", "ranks": "16", "intra": "pcie", "net": "roce", "nics": "4",
		"nic-gbps": "12.5", "nccl": "2.21.5", "collective": "alltoall", "gdr": "off", "p2p": "on", "nvls": "off", "sharp": "on",
		"oversubscription": "3:2",
	}
	var bundled, own hardware.Hints
	bundled.Setenv("NCCL_IB_HCA", `=mlx5_0,"a b"`)
	var err error
	for _, key := range hardware.HintKeys() {
		err = errors.Join(err, bundled.Assume(key, values[key]))
	}
	var archive bytes.Buffer
	writer, path := zip.NewWriter(&archive), filepath.Join(t.TempDir(), "ticket.zip")
	err = errors.Join(err, writer.SetComment(BundleComment(bundled)), writer.Close())
	if err = errors.Join(err, os.WriteFile(path, archive.Bytes(), 0o644), own.Assume("nics", "8"), bundled.Assume("nics", "8")); err != nil {
		t.Fatal(err)
	}
	inBundle := &summary.Summary{Input: new(summary.Input)}
	inBundle.Input.Flags = bundledFlags(path)
	if diff := cmp.Diff(bundled, WithBundledHints([]*summary.Summary{inBundle, {Input: new(summary.Input)}}, own)); diff != "" {
		t.Error(diff)
	}
}
