package rules

import (
	"fmt"
	"strings"
	"testing"
)

// perftest prints a run of ib_write_bw on one host, from GPU memory if its options say so.
func perftest(host, device, options string, gbps float64) string {
	bytes, text := 1<<20, ""
	if strings.Contains(options, "small") {
		bytes = 2048
	}
	if strings.Contains(options, "cuda") {
		text = "initializing CUDA\n"
	}
	text += fmt.Sprintf("RDMA_Write BW Test\n Dual-port : OFF  Device : %s\n Number of qps : 1\n", device) +
		" #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n" +
		fmt.Sprintf(" %d 5000 %.2f %.2[2]f %f\n", bytes, gbps, gbps*1e3/8/float64(bytes))
	return host + ": " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+host+": ") + "\n"
}

func TestMeasuredNICs(t *testing.T) {
	ibstat := func(gbps int) map[string]string {
		return map[string]string{"ibstat.txt": fmt.Sprintf("CA 'mlx5_0'\n\tPort 1:\n\t\tState: Active\n\t\tRate: %d\n", gbps)}
	}
	slowOnElm2 := []want{{rule: "nic-below-rate", severity: Error, hosts: []string{"elm2"}}}
	runScenarios(t, []scenario{
		{name: "at its rate", log: perftest("elm1", "mlx5_0", "", 388), files: ibstat(400)},
		{name: "under its rate", log: perftest("elm2", "mlx5_0", "", 190), files: ibstat(400), want: slowOnElm2},
		{name: "under the stated rate", log: perftest("elm2", "mlx5_0", "", 190), assume: []string{"nic-gbps=400"}, want: slowOnElm2},
		{name: "rates alone, from grep", files: map[string]string{"rates.txt": "CA 'mlx5_0'\n\t\tRate: 400\n"}, assume: []string{"nics=1"}},
		{name: "with no rate to hold it to", log: perftest("elm2", "mlx5_0", "", 120)},
		{name: "small messages", log: perftest("elm2", "mlx5_0", "small", 90), files: ibstat(400)},
		{name: "one queue pair on a very fast port", log: perftest("elm2", "mlx5_0", "", 390), files: ibstat(800)},
		{name: "under its like", log: perftest("elm1", "mlx5_0", "", 388) + perftest("elm2", "mlx5_0", "", 190), want: slowOnElm2},
		{name: "a port of another network", log: perftest("elm1", "mlx5_0", "", 388) + perftest("elm1", "mlx5_9", "", 97)},
		{name: "from a GPU", log: perftest("elm1", "mlx5_0", "", 388) + perftest("elm1", "mlx5_0", "cuda", 210), files: ibstat(400),
			want: []want{{rule: "gpu-to-nic-slow", severity: Warning, says: "From host memory it gives 388 Gb/s"}}},
	})
}

// copies prints a matrix of p2pBandwidthLatencyTest, in which a rate of 0 stands for no peer access.
func copies(model, p2p string, gpus int, rate func(from, to int) float64) string {
	var access, columns, rows strings.Builder
	for from := range gpus {
		fmt.Fprintf(&columns, " %d", from)
		fmt.Fprintf(&rows, "\n%6d ", from)
		for to := range gpus {
			gbps := 1300.0
			if from != to {
				gbps = rate(from, to)
			}
			if gbps == 0 {
				gbps = 20
				fmt.Fprintf(&access, "Device=%d CANNOT Access Peer Device=%d\n", from, to)
			}
			fmt.Fprintf(&rows, "%6.2f ", gbps)
		}
	}
	return fmt.Sprintf("Device: 0, %s, pciBusID: 7\n%sUnidirectional P2P=%s Bandwidth Matrix (GB/s)\n D\\D%s%s\n", model, &access, p2p, &columns, &rows)
}

func TestMeasuredCopies(t *testing.T) {
	const a100, card = "NVIDIA A100-SXM4-80GB", "NVIDIA L40S"
	unless := func(gpu int, odd, usual float64) func(from, to int) float64 {
		return func(from, to int) float64 {
			if from == gpu || to == gpu {
				return odd
			}
			return usual
		}
	}
	all := func(gbps float64) func(from, to int) float64 { return unless(-1, 0, gbps) }
	mesh := func(from, to int) float64 { return []float64{0, 24, 24, 48, 48, 0, 0, 0}[from^to] }
	sockets := func(from, to int) float64 { return []float64{26, 9}[(from^to)/2] }
	hostCopies := func(rates string) string {
		return "Running host_to_device_memcpy_ce.\nmemcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n 0 1 2 3\n 0 " + rates + "\n"
	}
	slow := func(says string) []want { return []want{{rule: "gpu-path-slow", says: says}} }
	runScenarios(t, []scenario{
		{name: "a sound board", log: copies(a100, "Enabled", 8, all(272))},
		{name: "a board of four", log: copies(a100, "Enabled", 4, all(93))},
		{name: "a cube mesh", log: copies("Tesla V100-SXM2-32GB", "Enabled", 8, mesh)},
		{name: "one slow GPU", log: copies(a100, "Enabled", 8, unless(5, 135, 272)), want: slow("GPU 5 and all others run at 135")},
		{name: "one GPU under its like", log: copies(a100, "Enabled", 4, unless(1, 140, 272)), want: slow("The like paths")},
		{name: "a board at the speed of PCIe", log: copies(a100, "Enabled", 8, all(24)), want: slow("all 8 GPUs")},
		{name: "a GPU cut off", log: copies(a100, "Enabled", 8, unless(2, 0, 272)), want: []want{{rule: "gpu-path-missing", says: "GPU 2 and all others"}}},
		{name: "GeForce cards", log: copies("NVIDIA GeForce RTX 4090", "Enabled", 4, all(0))},
		{name: "cards on two sockets", log: copies(card, "Disabled", 4, all(20)) + copies(card, "Enabled", 4, sockets)},
		{name: "a card on half its lanes", log: copies(card, "Enabled", 4, unless(3, 13, 26)), want: slow("GPU 3 and all others")},
		{name: "slower with peer access", log: copies(card, "Disabled", 2, all(22)) + copies(card, "Enabled", 2, all(10)), want: slow("Without peer access they reach 22")},
		{name: "like host links", log: hostCopies("55.10 55.20 52.00 55.00")},
		{name: "a slow host link", log: hostCopies("55.10 55.20 27.00 55.00"), want: slow("host memory and GPU 2")},
	})
}

func TestConfMisread(t *testing.T) {
	conf := func(text string) map[string]string { return map[string]string{"nccl.conf": text} }
	runScenarios(t, []scenario{
		{name: "sound", files: conf("NCCL_IB_TIMEOUT=22 # long\nNCCL_SOCKET_IFNAME==eth0\n")},
		{name: "export", files: conf("export NCCL_IB_TIMEOUT=22\n"), want: []want{{rule: "conf-misread", says: "NCCL ignores"}}},
		{name: "quotes", files: conf("NCCL_SOCKET_IFNAME=\"eth0\"\n"), want: []want{{rule: "conf-misread", says: "NCCL misreads"}}},
		{name: "a shell read it too", files: conf("export NCCL_IB_TIMEOUT=22\n"), log: "elm:7:8 [0] NCCL INFO NCCL_IB_TIMEOUT set by environment to 22.\n"},
	})
}
