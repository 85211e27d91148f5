package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

const sampleBench = `Environment:
- software: torch=2.8.0+cu128, cuda=12.8, nccl=(2, 27, 3)
- hardware: _CudaDeviceProperties(name='NVIDIA H200', major=9, minor=0, total_memory=143156MB, uuid=0a0b)

The average bandwidth of all_reduce over 16 ranks (5 warmups / 20 trials):

| payload |    busbw   |    algbw   |
| ------: | ---------: | ---------: |
|   32KiB |   0.00GBps |   0.00GBps |
|  512MiB | 300.00GBps | 160.00GBps |
|    1GiB | 375.00GBps | 200.00GBps |
Legend: 1KiB = 2**10 Bytes, 1MiB = 2**20 Bytes, 1GiB = 2**30 Bytes
        1GBps = 10**9 Bytes per second (networking bw spec convention)
Elapsed time: 0:00:41
`

func benchOutline(table *parsed.Table) string {
	text := fmt.Sprint(table.Collective, " ", table.Ranks, " ", table.Finished)
	for _, row := range table.Rows {
		text += fmt.Sprintf(" %d:%.0fus:%.1f", row.Bytes, row.OutOfPlace.Micros, row.OutOfPlace.BusBandwidth)
	}
	return text
}

func TestAllReduceBench(t *testing.T) {
	const rows = " 536870912:3355us:300.0 1073741824:5369us:375.0"
	columns := sampleBench[strings.Index(sampleBench, "| payload"):strings.Index(sampleBench, "Legend")]
	for _, c := range []struct{ name, text, want string }{
		{"whole", sampleBench, "all_reduce 16 true" + rows},
		{"the table alone", columns, "all_reduce 16 false" + rows},
		{"as a browser shows it", strings.NewReplacer("|", "\t", "------:", "", "---", "").Replace(columns), "all_reduce 16 false" + rows},
		{"in bits", "| payload | busbw | algbw |\n| 1GiB | 3000.00Gbps | 1600.00Gbps |\n", "all_reduce 16 false 1073741824:5369us:375.0"},
		{"in 2^30 bytes", "| payload | busbw | algbw |\n| 1GB | 375.00GBps | 200.00GBps |\n", "all_reduce 16 false 1073741824:5000us:402.7"},
		{"one size again and again", "The 0.5GiB payload bandwidth of all_reduce over 2 ranks (5 warmups / 2 trials):\n" +
			"|    busbw   |    algbw   |\n| --: | --: |\n| 40.00GBps | 40.00GBps |\n| 20.00GBps | 20.00GBps |\nElapsed time: 0:00:02\n",
			"all_reduce 2 true 536870912:13422us:40.0 536870912:26844us:20.0"},
		{"of 2024", "The average bandwidth of all_reduce with a 4.0GB payload (5 trials, 16 ranks):\n" +
			" algbw: 25.000 GBps (200.0 Gbps)\n busbw: 46.875 GBps (375.0 Gbps)\n", "all_reduce 16 true 4000000000:160000us:46.9"},
		{"of 2023", "elm:0 data size: 4.0 GB\nelm:0:\n duration: 0.1600 sec\n algo throughput: 400.0000 Gbps\n busbw: 375.0000  Gbps\n",
			"all_reduce 16 true 4000000000:160000us:46.9"},
	} {
		if got := benchOutline(onlyTable(t, c.text)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
	docs := documentsOf(t, sampleBench)
	if gpu := docs.GPUs[0]; gpu.Name != "NVIDIA H200" || strings.Contains(gpu.Line.Text, "uuid") || docs.Tables[0].Version != parse.NewVersion(2, 27, 3) {
		t.Errorf("the GPU is %+v, and NCCL %s", gpu, docs.Tables[0].Version)
	}
	wantFacts(t, documentsOf(t, "| payload | 1 node | 4 nodes |\n| 1GiB | 375.00GBps | 200.00GBps |\n").Tables, nil)
	wantProblem(t, documentsOf(t, strings.Replace(sampleBench, "200.00GBps", "20.00GBps", 1)), "do not fit each other")
	wantProblem(t, documentsOf(t, strings.Replace(sampleBench, "200.00GBps", "20", 1)), "with their units")
}

const samplePerftest = `---------------------------------------------------------------------------------------
                    RDMA_Write BW Test
 Dual-port       : OFF		Device         : mlx5_3
 Number of qps   : 4		Transport type : IB
 Connection type : RC		Using SRQ      : OFF
 Mtu             : 4096[B]
 Link type       : IB
---------------------------------------------------------------------------------------
 local address: LID 0x1a QPN 0x0104 PSN 0x51d1e0 RKey 0x1fff00 VAddr 0x007f1d2e300000
 remote address: LID 0x2b QPN 0x0105 PSN 0x6c02aa RKey 0x1fff00 VAddr 0x007f99aa100000
---------------------------------------------------------------------------------------
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 4096       5000             160.20             160.00 		   4.882812
 1048576    5000             392.10             392.00 		   0.046730
---------------------------------------------------------------------------------------
`

func TestPerftest(t *testing.T) {
	sound := parsed.NICTest{Verb: "write", Device: "mlx5_3", QueuePairs: 4, Bytes: 1 << 20, Gbps: 392}
	changed := func(change func(*parsed.NICTest)) parsed.NICTest {
		test := sound
		change(&test)
		return test
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(samplePerftest) }
	const gpu, freed = "initializing CUDA\nListing all CUDA devices in system:\n", "deallocating GPU buffer 00007f\n"
	onGPU := changed(func(t *parsed.NICTest) { t.GPUMemory = true })
	for _, c := range []struct {
		name, text string
		want       []parsed.NICTest
	}{
		{"in bits", samplePerftest, []parsed.NICTest{sound}},
		{"in 2^20 bytes", with("Gb/sec", "MB/sec", "160.00", "19073.49", "392.00", "46730.04"), []parsed.NICTest{sound}},
		{"both ways", with("Write BW", "Write Bidirectional BW"), []parsed.NICTest{changed(func(t *parsed.NICTest) { t.BothWays, t.Gbps = true, 196 })}},
		{"with itself", with("0x2b", "0x1a"), []parsed.NICTest{changed(func(t *parsed.NICTest) { t.Loopback = true })}},
		{"over Ethernet", with("0x2b", "0000", "0x1a", "0000"), []parsed.NICTest{sound}},
		{"from a GPU, then not", gpu + samplePerftest + freed + samplePerftest, []parsed.NICTest{onGPU, sound}},
		{"not from a GPU, then so", samplePerftest + gpu + samplePerftest, []parsed.NICTest{sound, onGPU}},
		{"under pdsh", changeLines(samplePerftest, func(line string) string { return "elm3: " + line }),
			[]parsed.NICTest{changed(func(t *parsed.NICTest) { t.Host = "elm3" })}},
		{"the rows alone", " #bytes" + strings.SplitN(samplePerftest, " #bytes", 2)[1], []parsed.NICTest{{Bytes: 1 << 20, Gbps: 392}}},
		{"as JSON", "{\n\"test_info\": {\n\"test\": \"RDMA_Write_BW_Test\",\n\"Device\": \"mlx5_3\",\n\"Number_of_qps\": 4\n},\n" +
			"\"results\": {\n\"MsgSize\": 1048576,\n\"BW_average\": 46730.04,\n\"MsgRate\": 0.046730}\n}\n", []parsed.NICTest{sound}},
	} {
		got := documentsOf(t, c.text).NICTests
		for i := range got {
			got[i].Gbps = float64(int(got[i].Gbps + 0.5))
		}
		t.Run(c.name, func(t *testing.T) { wantFacts(t, got, c.want) })
	}
	wantProblem(t, documentsOf(t, with("392.00", "92.00")), "does not fit its size")
	wantProblem(t, documentsOf(t, with("392.00 \t\t   0.046730", "39")), "cut short")
}

const sampleP2PTest = `[P2P (Peer-to-Peer) GPU Bandwidth Latency Test]
Device: 0, NVIDIA L40S, pciBusID: 17, pciDeviceID: 0, pciDomainID:0
Device: 1, NVIDIA L40S, pciBusID: 3d, pciDeviceID: 0, pciDomainID:0
Device: 2, NVIDIA L40S, pciBusID: 99, pciDeviceID: 0, pciDomainID:0
P2P Connectivity Matrix
     D\D     0     1     2
     0	     1     1     0
     1	     1     1     1
     2	     0     1     1
Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)
   D\D     0      1      2
     0 650.10  20.00  19.00
     1  20.10 650.20  19.10
     2  19.20  19.30 650.30
Bidirectional P2P=Enabled Bandwidth Matrix (GB/s)
   D\D     0      1      2
     0 660.00  50.00  28.00
     1  50.20 660.00  44.00
     2  28.20  44.20 660.00
P2P=Enabled Latency (P2P Writes) Matrix (us)
   GPU     0      1      2
     0   1.50   1.40  12.00
`

const sampleNVBandwidth = `nvbandwidth Version: v0.8
Driver Version: 570.1

elm4
Device 0: NVIDIA H200 (00000000:19:00)
Device 1: NVIDIA H200 (00000000:3b:00)

Running host_to_device_memcpy_ce.
memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)
           0         1
 0     55.10     27.30

SUM host_to_device_memcpy_ce 82.40

Running all_to_host_memcpy_ce.
memcpy CE CPU(row) <- GPU(column) bandwidth (GB/s)
           0         1
 0     30.00     31.00

Running device_to_device_memcpy_read_ce.
memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)
           0         1
 0       N/A    391.00
 1    392.00       N/A
`

const sampleNVBandwidthJSON = `{
	"nvbandwidth" : {
		"GPU Device list" : ["0: NVIDIA H200 (00000000:19:00): (elm4)", "1: NVIDIA H200 (00000000:3b:00): (elm4)"],
		"testcases" : [
			{"bandwidth_description" : "memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)", "bandwidth_matrix" : [["55.1", "27.3"]],
				"name" : "host_to_device_memcpy_ce", "status" : "Passed"},
			{"name" : "device_to_device_memcpy_write_ce", "status" : "Waived"},
			{"bandwidth_description" : "memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)", "bandwidth_matrix" : [["N/A", "391"], ["392", "N/A"]],
				"name" : "device_to_device_memcpy_read_ce", "status" : "Passed"}
		]
	}
}`

func copyRows(rows ...[]float64) (all []parsed.CopyRow) {
	for _, rates := range rows {
		all = append(all, parsed.CopyRow{GBps: rates})
	}
	return all
}

func TestGPUCopies(t *testing.T) {
	type rates = []float64
	wantFacts(t, documentsOf(t, sampleP2PTest).CopyTests, []parsed.CopyTest{
		{Program: "p2pBandwidthLatencyTest", GPU: "NVIDIA L40S", Route: parsed.StagedCopy,
			Rows: copyRows(rates{650.1, 20, 19}, rates{20.1, 650.2, 19.1}, rates{19.2, 19.3, 650.3})},
		{Program: "p2pBandwidthLatencyTest", GPU: "NVIDIA L40S", Route: parsed.PeerCopy, BothWays: true,
			Rows: copyRows(rates{330, 25, 0}, rates{25.1, 330, 22}, rates{0, 22.1, 330})},
	})
	for _, text := range []string{sampleNVBandwidth, sampleNVBandwidthJSON} {
		wantFacts(t, documentsOf(t, text).CopyTests, []parsed.CopyTest{
			{Host: "elm4", Program: "nvbandwidth", GPU: "NVIDIA H200", Route: parsed.HostCopy, Rows: copyRows(rates{55.1, 27.3})},
			{Host: "elm4", Program: "nvbandwidth", GPU: "NVIDIA H200", Route: parsed.PeerCopy, Rows: copyRows(rates{0, 391}, rates{392, 0})},
		})
	}
	for _, end := range []string{"7.30", " 1    392"} {
		wantProblem(t, documentsOf(t, strings.Split(sampleNVBandwidth, end)[0]), "cut short or damaged")
	}
	wantProblem(t, documentsOf(t, sampleNVBandwidthJSON[:200]), "cut short or damaged")
}

func FuzzAllReduceBench(f *testing.F) { fuzzDocuments(f, "all-reduce-bench") }
func FuzzPerftest(f *testing.F)       { fuzzDocuments(f, "perftest") }
func FuzzGPUCopies(f *testing.F)      { fuzzDocuments(f, "p2p-test", "nvbandwidth") }

func FuzzNVBandwidthJSON(f *testing.F) {
	f.Add(sampleNVBandwidthJSON)
	f.Fuzz(func(t *testing.T, text string) {
		for _, test := range documentsOf(t, text).CopyTests {
			if n := len(test.Rows); test.Route != parsed.HostCopy && len(test.Rows[n-1].GBps) != n {
				t.Fatalf("the matrix is not square: %+v", test)
			}
		}
	})
}
