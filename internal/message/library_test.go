package message

import "testing"

func TestMessagesOfNCCLAndTheirFields(t *testing.T) {
	for text, want := range map[string]string{
		// The cause at the end outranks the call that it ends.
		"socketTryAccept: Accept failed: Too many open files":           "too-many-files",
		"Cuda failure 2 'out of memory'":                                "no-gpu-memory runtime=Cuda",
		"Cuda failure 999 'unknown error'":                              "cuda-failure runtime=Cuda",
		"[Service thread] Accept failed Connection reset by peer":       "peer-gone",
		"Net : Connect to 10.1.2.3<4000> failed : Connection reset":     "cannot-connect peer=10.1.2.3 port=4000",
		"connect to elm3<4000> returned Connection refused, retrying 2": "connect-retry peer=elm3 port=4000 connect_error=Connection refused",

		"NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129":                 "completion-retries status=12 vendor_error=129",
		"NET/IB: Got completion from peer a<1> with status=IBV_WC_X(4) vendor_err=81 hca mlx5_2": "completion-protection status=4 peer=a port=1 vendor_error=81 hca=mlx5_2",
		"NET/IB: Got completion from peer a<1> with status=120 opcode=0":                         "completion-failed status=120 peer=a port=1",

		"Connected all rings, use ring PXN 1 GDR 0":                      "rings-connected rings_use_gdr=0",
		"Setting affinity for GPU 2 to ff,00000000":                      "affinity gpu=2 cpu_mask=ff,00000000",
		"Setting affinity for GPU 2 to 10-19":                            "affinity gpu=2 cpu_list=10-19",
		"NET/OFI Selected Provider is efa (found 4 nics)":                "ofi-provider provider=efa found_nics=4",
		"NET/OFI Skipping adding NCCL_PROTO to environment, already set": "",
		"TUNER/Plugin: Using internal tuner plugin.":                     "internal-tuner",
		"The kettle has boiled":                                          "",
	} {
		if got := described(Identify(text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestWordingsDateARelease(t *testing.T) {
	for text, want := range map[string][2]int{
		"NET/Plugin: Could not find: libnccl-net.so. Using internal network plugin.": {22200, 22700},
		"NET/Plugin: Could not find: libnccl-net.so.":                                {22200, 0},
		"NET/IB : Got completion with error 5, opcode 0":                             {20300, 21000},
		"NET/IB : No device found.":                                                  {0, 0},
	} {
		if since, until := Identify(text).Releases(); [2]int{since, until} != want {
			t.Errorf("%q: got %d to %d, want %v", text, since, until, want)
		}
	}
}
