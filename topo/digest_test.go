package topo_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/topo"
)

const digestHead = "ncclscope digest 1\n"

// packDigest makes a digest with a sound checksum around any contents.
func packDigest(contents string) []byte {
	digest := bytes.NewBufferString(digestHead)
	packed, _ := gzip.NewWriterLevel(digest, gzip.BestSpeed) // the level is valid, and a buffer takes every write
	_, _ = io.WriteString(packed, contents)
	_ = packed.Close()
	return digest.Bytes()
}

func TestBadDigestsAreRefusedByName(t *testing.T) {
	good := digestOf(t, summaryOf(t, written(t, fixtures.Job{}.WriteLog)))
	flipped := slices.Clone(good)
	flipped[len(good)-6] ^= 1
	const entry = `{"Input":{"Path":"log"},"Processes":1}` + "\n"
	for name, c := range map[string]struct {
		digest []byte
		want   string
	}{
		"newer":            {bytes.Replace(good, []byte("digest 1"), []byte("digest 2"), 1), "of format 2 and this ncclscope reads up to format 1"},
		"cut":              {good[:len(good)/2], "damaged: it is cut short"},
		"only a heading":   {[]byte(digestHead), "damaged: it is cut short"},
		"one bit":          {flipped, "damaged: gzip: invalid checksum"},
		"text after it":    {append(slices.Clone(good), "exit 0\n"...), "bytes that belong to no digest"},
		"a lost process":   {packDigest(entry), "cut short"},
		"no route":         {packDigest(entry + `{"RCCL":false,"Members":[{}],"Links":[[[1,2,0,0,1,0,0,0]]]}` + "\n"), "no log can give"},
		"a hole in a list": {packDigest(`{"Input":{"Documents":{"Tables":[null]}}}` + "\n"), "no log can give"},
		"a huge job":       {packDigest(entry + `{"RCCL":false,"Members":[{"Size":2000000000}],"Links":[[]]}` + "\n"), "no log can give"},
		"a bomb":           {packDigest(entry + `{"Messages":[` + strings.Repeat("{},", 1<<21) + "{}]}\n"), "unpacks to more"},
	} {
		if _, err := topo.ReadDigest(bytes.NewReader(c.digest)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestDigestTextCannotSteerATerminal(t *testing.T) {
	summaries, err := topo.ReadDigest(bytes.NewReader(packDigest(`{"Processes":1}` + "\n" + `{"HostName":"oak\u001b[2J","RCCL":false}` + "\n")))
	if err != nil {
		t.Fatal(err)
	}
	if name := topo.Join(summaries, topo.Hints{}).Hosts[0].Name; name != "oak\ufffd[2J" {
		t.Errorf("the host is named %q", name)
	}
}

func FuzzReadDigest(f *testing.F) {
	log := expand(`
		oak:1 0 NCCL_PROTO set by environment to LL
		oak:1 0 Channel 00/01 : 0 1
		oak:1 0 Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0
		oak:1 0 Reduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 1 datatype 7 op 0 root 0 comm 0xa [nranks=2] stream 0x1`)
	unpacked, err := gzip.NewReader(bytes.NewReader(digestOf(f, summaryOf(f, log))[len(digestHead):]))
	if err != nil {
		f.Fatal(err)
	}
	contents, err := io.ReadAll(unpacked)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(contents))
	f.Fuzz(func(_ *testing.T, contents string) {
		if summaries, err := topo.ReadDigest(bytes.NewReader(packDigest(contents))); err == nil {
			portrait(topo.Join(summaries, topo.Hints{}))
		}
	})
}
