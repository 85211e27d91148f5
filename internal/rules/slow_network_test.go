package rules

import "testing"

func TestSocketRules(t *testing.T) {
	sockets := func(iface string, lines ...string) string {
		return ringLog{hosts: twoHosts, gpus: 2, between: viaSocket, iface: iface, lines: append(lines, "Using network Socket")}.String()
	}
	const noDevice, noProvider = "NET/IB : No device found.", "NET/OFI No eligible providers were found"
	runScenarios(t, []scenario{
		{name: "InfiniBand is there", log: sockets("ib0", "Failed to open libibverbs.so[.1]"),
			want: []want{{rule: "socket-fallback", severity: Error, hosts: twoHosts, says: "Install libibverbs1"}}},
		{name: "a container without the devices", log: sockets("eth0", noDevice), files: beside(ibstatus(200)),
			want: []want{{rule: "socket-fallback", severity: Error, says: "/dev/infiniband"}}},
		{name: "turned off", log: sockets("eth0", setTo("NCCL_IB_DISABLE", "1.")),
			want: []want{{rule: "socket-fallback", severity: Warning, says: "Unset NCCL_IB_DISABLE"}}},
		{name: "only Ethernet", log: sockets("eth0", noDevice), want: []want{{rule: "socket-fallback", severity: Note}}},
		{name: "one node", log: ringLog{hosts: oneHost, iface: "ib0", lines: []string{noDevice, noProvider, "Using network Socket"}}.String()},
		{name: "the connections outrank the variable", log: ringLog{hosts: twoHosts, between: viaGDR}.String(), env: []string{"NCCL_IB_DISABLE=1"},
			want: []want{{rule: "env-audit", severity: Note}}},
		{name: "a table far faster than sockets", log: sweep{hosts: twoHosts, busbw: flatAt(180)}.String(), env: []string{"NCCL_IB_DISABLE=1"},
			want: []want{{rule: "socket-fallback", severity: Note, says: "may be ignoring it"}}},

		{name: "the OFI plugin failed", log: sockets("ens5", noProvider), want: []want{{rule: "net-plugin-missing", severity: Error}}},
		{name: "Slingshot without the plugin", log: sockets("hsn0"), want: []want{{rule: "net-plugin-missing", says: "Slingshot"}}},
		{name: "an A3 without the plugin", log: sockets("enp0s12", "NVLS multicast support is available on dev #"), want: []want{{rule: "net-plugin-missing", says: "TCPX"}}},
		{name: "libfabric over TCP", log: ringLog{hosts: twoHosts, between: "NET/AWS Libfabric/0", lines: []string{"NET/OFI Selected Provider is tcp (found 1 nics)"}}.String(),
			want: []want{{rule: "net-plugin-missing", says: "TCP provider"}}},
		{name: "no plugin is needed for InfiniBand", log: ringLog{hosts: twoHosts, between: viaGDR, listed: 8, lines: []string{noProvider}}.String()},
	})
}

func TestRoutesInsideANode(t *testing.T) {
	shm := ringLog{hosts: oneHost, gpus: 4, inside: viaSHM}
	disabled, isolated := shm, shm
	disabled.lines, isolated.isolated = []string{setTo("NCCL_P2P_LEVEL", "LOC")}, true
	linked := beside(smiMatrix(4, 0, always("NV4"), nil))
	pairs := beside(smiMatrix(4, 0, func(a, b int) string { return map[bool]string{true: "NV12", false: "SYS"}[a/2 == b/2] }, nil))
	pods := ringLog{hosts: []string{"tune-worker-0", "tune-worker-1"}, gpus: 2, between: viaGDR, iface: "eth0"}
	podsOfOneMachine := pods
	podsOfOneMachine.apart = true
	runScenarios(t, []scenario{
		{name: "turned off, with NVLink", log: disabled.String(), files: linked,
			want: []want{{rule: "shm-instead-of-p2p", severity: Error, hosts: oneHost, says: "NCCL_P2P_LEVEL=LOC"}}},
		{name: "turned off, links unknown", log: disabled.String(), want: []want{{rule: "shm-instead-of-p2p", severity: Warning}}},
		{name: "each rank sees one GPU", log: isolated.String(), files: linked, want: []want{{rule: "shm-instead-of-p2p", says: "--gpus-per-node"}}},
		{name: "PCIe cards", log: shm.String(), files: beside(smiMatrix(4, 0, always("SYS"), nil))},
		{name: "hops between NVLink pairs", log: shm.String(), files: pairs},
		{name: "GeForce cards", log: disabled.String(), assume: []string{"gpu=RTX 4090"}, want: []want{{rule: "env-audit", severity: Note}}},

		{name: "pods of one machine", log: podsOfOneMachine.String(), want: []want{{rule: "same-host-split", hosts: pods.hosts}}},
		{name: "pods of two machines", log: pods.String()},
		{name: "real hosts that gave different GPUs", log: ringLog{hosts: []string{"elm-1", "elm-2"}, gpus: 1, between: viaGDR, iface: "eth0", apart: true}.String()},
		{name: "one name, yet the network", log: ringLog{hosts: oneHost, gpus: 2, inside: "NET/IB/0/GDRDMA"}.String(), want: []want{{rule: "same-host-split", says: "one host name"}}},
		{name: "a pod for each GPU of a large instance",
			log:  ringLog{hosts: pods.hosts, gpus: 1, between: "NET/Libfabric/0/GDRDMA", iface: "eth0", lines: []string{"NET/OFI Running on p5.48xlarge platform, topology file p5.xml"}}.String(),
			want: []want{{rule: "same-host-split", says: "p5.48xlarge"}}},
	})
}
