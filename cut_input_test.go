package ncclscope_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"testing"

	"github.com/ncclscope/ncclscope"
)

// TestSilenceProvesNothingInAFileThatIsCut has all eight ranks time out, and loses the last one's line.
func TestSilenceProvesNothingInAFileThatIsCut(t *testing.T) {
	const ranks = 8
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	for rank := range ranks {
		fmt.Fprintf(writer, "oak:%d:%[1]d [%d] NCCL INFO comm 0x55aa rank %[2]d nranks 8 cudaDev %[2]d busId %[2]d000 - Init COMPLETE\n", 40+rank, rank)
	}
	for rank := range ranks - 1 {
		fmt.Fprintf(writer, "[rank%d]:[E ProcessGroupNCCL.cpp:607] [Rank %[1]d] Watchdog caught collective operation timeout: "+
			"WorkNCCL(SeqNum=12, OpType=ALLREDUCE, NumelIn=64, NumelOut=64, Timeout(ms)=600000) ran for 600010 milliseconds before timing out.\n", rank)
	}
	if err := writer.Flush(); err != nil {
		t.Fatal(err)
	}
	cut := slices.Clone(packed.Bytes())
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	blamed := func(file []byte) []int {
		result, err := ncclscope.Analyze(t.Context(), []string{"-"}, ncclscope.Options{Stdin: bytes.NewReader(file)})
		if err != nil {
			t.Fatal(err)
		}
		return result.Findings[0].Ranks
	}
	if got := blamed(packed.Bytes()); !slices.Equal(got, []int{7}) {
		t.Errorf("the whole file blames %v, not the silent rank 7", got)
	}
	if got := blamed(cut); len(got) > 0 {
		t.Errorf("the file that is cut blames %v", got)
	}
}
