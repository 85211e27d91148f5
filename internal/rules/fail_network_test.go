package rules

import (
	"strings"
	"testing"
)

func TestSockets(t *testing.T) {
	two := cast(2, 1)
	refuses := func(a actor, address, errno string) string {
		return a.warn("misc/socket.cc:470", "socketStartConnect: Connect to "+address+"<40001> failed : "+errno)
	}
	withSecond := func(second string) string {
		return each(two, func(a actor) string {
			list := "[0]ens5:" + a.address() + "<0>"
			if a.rank == 1 {
				list += " [1]" + second + "<0>"
			}
			return a.boots("2.22.3") + a.usesSockets(list) + a.starts() + a.completes()
		})
	}
	onSockets := want{rule: "socket-fallback", severity: Note}
	onDocker := func(a actor) string { return strings.ReplaceAll(a.begins(), "ens5:"+a.address(), "eth0:172.17.0.2") }
	retry := two[0].info("socketPollConnect: connect to 10.7.0.2<40001> returned No route to host, retrying (3/34) after sleep for 300 msec")
	const efa = "NET/OFI Request 0x7f00 completed with error. RC: 103. Error: 4126 (Unresponsive receiver). My EFA addr: x Peer host id: i-0abc123"
	runScenarios(t, []scenario{
		{
			name: "one host advertises a bridge",
			log:  withSecond("virbr0:192.168.122.1") + refuses(two[0], "192.168.122.1", "Connection refused"),
			want: []want{{rule: "socket-interface", hosts: []string{"oak2"}, says: "virbr0"}, onSockets},
		},
		{
			name: "a second interface that is not routed",
			log:  withSecond("ens6:192.0.2.9") + refuses(two[0], "192.0.2.9", "Connection timed out"),
			want: []want{{rule: "socket-interface", hosts: []string{"oak2"}, says: "ens6"}, onSockets},
		},
		{
			name: "a channel goes through a link-local address, and nothing more is printed",
			log:  withSecond("veth9a:fe80::1c%veth9a") + two[0].connects("NET/Socket/0") + two[1].connects("NET/Socket/1") + two[0].timesOut(1, "ALLREDUCE", 1) + two[1].timesOut(1, "ALLREDUCE", 1),
			want: []want{{rule: "socket-interface", hosts: []string{"oak2"}, says: "link-local"}, onSockets},
		},
		{
			name: "two containers have one address",
			log:  each(two, onDocker) + timeLimit,
			want: []want{{rule: "socket-interface", hosts: []string{"oak1", "oak2"}, says: "several hosts have"}},
		},
		{
			name: "the variable matches nothing",
			log:  two[1].info("NCCL_SOCKET_IFNAME set by environment to ib7") + two[1].warn("bootstrap.cc:45", "Bootstrap : no socket interface found"),
			want: []want{{rule: "socket-interface", hosts: []string{"oak2"}, says: "NCCL_SOCKET_IFNAME=ib7 matches no interface"}},
		},
		{
			name: "loopback on one host",
			log:  strings.ReplaceAll(each(cast(1, 2), actor.ready), "ens5:10.7.0.1", "lo:127.0.0.1"),
		},
		{
			name: "a firewall",
			log:  each(two, actor.begins) + refuses(two[0], "10.7.0.2", "No route to host"),
			want: []want{{rule: "connect-failed", hosts: []string{"oak2"}, says: "firewalld"}},
		},
		{
			name: "a firewall, and a bridge that nothing uses",
			log:  withSecond("docker0:172.17.0.1") + refuses(two[0], "10.7.0.2", "No route to host"),
			want: []want{{rule: "connect-failed", hosts: []string{"oak2"}}, onSockets},
		},
		{
			name: "the wording of 2.27",
			log:  each(two, actor.begins) + two[1].warn("misc/socket.cc:590", "socketPollConnect: connect to 10.7.0.1<40001> returned Connection refused, exceeded error retry count after 35 attempts"),
			want: []want{{rule: "connect-failed", hosts: []string{"oak1"}}},
		},
		{name: "still retrying", log: each(two, actor.begins) + retry, want: []want{{rule: "connect-failed", severity: Warning, hosts: []string{"oak2"}}}},
		{name: "a retry that worked", log: each(two, actor.begins) + retry + each(two, actor.completes), want: []want{{rule: "harmless-lines", says: "a later try worked"}}},
		{
			name: "EFA on first use",
			log:  each(two, actor.ready) + two[0].warn("ofi_process_cq:190", efa),
			want: []want{{rule: "connect-failed", says: "i-0abc123"}},
		},
		{
			name: "EFA after hours",
			log:  each(two, actor.ready) + two[0].warn("ofi_process_cq:190", efa) + two[1].timesOut(90000, "ALLREDUCE", 8),
			want: []want{{rule: "unexplained-failure", says: "libfabric"}},
		},
	})
}

func TestRDMA(t *testing.T) {
	two, four := cast(2, 1), cast(4, 1)
	const roce = "[0]mlx5_0:1/RoCE [1]mlx5_1:1/RoCE"
	const mixed = "[0]mlx5_0:1/IB [1]mlx5_1:1/IB [2]mlx5_4:1/RoCE"
	readyOn := func(version, ports string) string {
		return each(two, func(a actor) string { return a.boots(version) + a.usesPorts(ports) + a.starts() + a.completes() })
	}
	gids := func(local, remote string) string { return " localGid " + local + " remoteGids" + remote }
	event := func(a actor, name string) string {
		return a.warn("transport/net_ib.cc:200", "NET/IB : mlx5_1:1 Got async event : "+name)
	}
	unopened := func(a actor) string {
		return a.boots("2.22.3") + a.warn("transport/net_ib.cc:440", "NET/IB : Unable to open device mlx5_1") + a.usesPorts("[0]mlx5_0:1/IB") + a.starts() + a.completes()
	}
	ibstat := func(device string) map[string]string {
		return map[string]string{"ibstat.txt": "CA '" + device + "'\n\tCA type: MT4129\n\tPort 1:\n\t\tState: Down\n\t\tPhysical state: Polling\n\t\tRate: 10\n\t\tLink layer: InfiniBand\n"}
	}
	unanswered := each(two, actor.ready) + two[0].completion(two[1], 12, "")
	runScenarios(t, []scenario{
		{name: "one pair", log: unanswered, want: []want{{rule: "ib-retry-exceeded", hosts: []string{"oak1", "oak2"}, says: "ib_write_bw -d mlx5_1"}}},
		{
			name: "one host is in every pair",
			log:  each(four, actor.ready) + four[0].completion(four[2], 12, "") + four[1].completion(four[2], 12, "") + four[2].completion(four[3], 12, ""),
			want: []want{{rule: "ib-retry-exceeded", hosts: []string{"oak3"}}},
		},
		{
			name: "no host is in every pair",
			log:  each(four, actor.ready) + four[0].completion(four[1], 12, "") + four[2].completion(four[3], 12, ""),
			want: []want{{rule: "ib-retry-exceeded", hosts: []string{}, says: "fabric"}},
		},
		{
			name: "the wording of 2.29",
			log:  lastErrorOf("NET/IB: Got completion from peer 10.7.0.2<41000> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129  hca mlx5_3"),
			want: []want{{rule: "ib-retry-exceeded", hosts: []string{}, says: "10.7.0.2"}},
		},
		{name: "only a flush", log: each(two, actor.ready) + two[0].completion(two[1], 5, "") + torchError, want: []want{{rule: "unexplained-failure", says: "consequence"}}},
		{
			name: "a protection error, and its echo",
			log:  unanswered + two[1].completion(two[0], 4, "") + two[1].completion(two[0], 5, ""),
			want: []want{{rule: "ib-protection-error", hosts: []string{"oak2"}, says: "NCCL_NET_GDR_LEVEL=0"}},
		},
		{name: "an old version takes GID 0", log: readyOn("2.18.5", roce) + two[0].completion(two[1], 12, ""), want: []want{{rule: "roce-gid", says: "GID index 0"}}},
		{
			name: "a link-local GID",
			log:  readyOn("2.22.3", roce) + two[0].completion(two[1], 12, gids("fe80::a1", "fe80::a2")),
			want: []want{{rule: "roce-gid", says: "from fe80::a1 to fe80::a2"}},
		},
		{
			name: "a forced index that the port lacks",
			log: readyOn("2.26.2", roce) + two[0].info("NCCL_IB_GID_INDEX set by environment to 3.") +
				two[0].warn("misc/ibvwrap.cc:300", "Call to ibv_modify_qp failed with 61 No data available, on dev mlx5_0:1, curr state INIT, next state RTR, local GID index 3, local GID ::, remote GID ::"),
			want: []want{{rule: "roce-gid", says: "Unset NCCL_IB_GID_INDEX"}},
		},
		{
			name: "sane GIDs",
			log:  readyOn("2.18.5", roce) + two[0].completion(two[1], 12, gids("::ffff:192.0.2.1", "::ffff:192.0.2.2")),
			want: []want{{rule: "ib-retry-exceeded", says: "from 192.0.2.1 to 192.0.2.2"}},
		},
		{
			name: "RoCE fails after hours",
			log:  readyOn("2.18.5", roce) + two[0].completion(two[1], 12, "") + two[1].timesOut(90000, "ALLREDUCE", 8),
			want: []want{{rule: "ib-retry-exceeded", says: "had been running"}},
		},
		{
			name: "the two ends differ in link layer",
			log:  readyOn("2.22.3", mixed) + two[0].connects("NET/IB/0/GDRDMA") + two[1].connects("NET/IB/2/GDRDMA") + two[0].completion(two[1], 12, ""),
			want: []want{{rule: "link-layer-mixed", says: "NCCL_IB_HCA='^=mlx5_4'"}},
		},
		{
			name: "the odd port is never used",
			log:  readyOn("2.22.3", mixed) + each(two, func(a actor) string { return a.connects("NET/IB/0/GDRDMA") }) + two[0].completion(two[1], 12, ""),
			want: []want{{rule: "ib-retry-exceeded"}},
		},
		{
			name: "NCCL says that the link layers differ",
			log:  lastErrorOf("NET/IB : Remote RoCE device is incompatible with the local [0]mlx5_0:1/IB. Try selecting NICs of only one link type using NCCL_IB_HCA"),
			want: []want{{rule: "link-layer-mixed"}},
		},
		{name: "a port goes down", log: unanswered + event(two[1], "port error"), want: []want{{rule: "nic-down", severity: Error, hosts: []string{"oak2"}, says: "mlx5_1 went down"}}},
		{name: "a subnet manager restarts", log: each(two, actor.ready) + event(two[1], "client reregistration"), want: []want{{rule: "harmless-lines", says: "breaks no connection"}}},
		{name: "one host cannot open a device", log: two[0].ready() + unopened(two[1]), want: []want{{rule: "nic-down", severity: Warning, hosts: []string{"oak2"}, says: "mlx5_1"}}},
		{name: "no host can open it", log: each(two, unopened), want: []want{{rule: "harmless-lines", says: "skips a device"}}},
		{name: "a port in use is down", log: unanswered, files: ibstat("mlx5_1"), want: []want{{rule: "nic-down", says: "state Down"}}},
		{name: "a spare port is down", log: unanswered, files: ibstat("mlx5_7"), want: []want{{rule: "ib-retry-exceeded"}}},
	})
}

func TestDisagreement(t *testing.T) {
	three := cast(3, 1)
	truncated := three[0].warn("bootstrap.cc:77", "Message truncated : received 512 bytes instead of 448")
	runs := func(a actor, version string) string { return a.boots(version) + a.usesPorts(twoIBPorts) + a.starts() }
	sets := func(a actor, name, value string) string { return a.info("%s set by environment to %s", name, value) }
	ready := each(three, actor.ready)
	otherSize := three[1].warn("transport/net_ib.cc:1100", "NET/IB : req 0/1 tag 0 peer 10.7.0.1<41000> collective mismatch error, local size 524288 remote size 65536")
	box := cast(1, 2)
	runScenarios(t, []scenario{
		{
			name: "one host prints another version",
			log:  runs(three[0], "2.22.3") + runs(three[1], "2.23.4") + runs(three[2], "2.22.3") + truncated,
			want: []want{{rule: "version-mismatch", severity: Error, hosts: []string{"oak2"}, says: "2.23.4"}},
		},
		{
			name: "one host is dated by its wording",
			log: each(three[:2], actor.begins) + three[2].info("NET/Plugin : Plugin load (libnccl-net.so) returned 2 : not found") +
				three[2].usesPorts(twoIBPorts) + three[2].info("%s nvmlDev 0 busId 31000 commId 0x5eed0c0ffee - Init START", three[2].comm()) + truncated,
			want: []want{{rule: "version-mismatch", hosts: []string{"oak3"}, says: "NCCL is 2.18 on oak3"}},
		},
		{
			name: "NCCL says so",
			log: three[0].warn("init.cc:720", "Mismatched NCCL version detected : rank 2 version 22304 rank 0 version 22602") +
				three[1].warn("init.cc:720", "Mismatched NCCL version detected : rank 2 version 22304 rank 1 version 22602"),
			want: []want{{rule: "version-mismatch", ranks: []int{2}, says: "2.23.4"}},
		},
		{
			name: "a vendor's build words its lines as an older release does",
			log: three[0].info("NCCL version 2.18.5+cuda12.2") + each(three, func(a actor) string {
				return a.info("NET/Plugin : No plugin found (libnccl-net.so), using internal implementation") + a.usesPorts(twoIBPorts)
			}) + truncated,
			want: []want{{rule: "unexplained-failure"}},
		},
		{name: "truncated with equal versions", log: each(three, actor.begins) + truncated, want: []want{{rule: "unexplained-failure", says: "wrong size"}}},
		{
			name: "two jobs in one file",
			log:  ready + strings.NewReplacer("2.22.3", "2.23.4", ":70", ":80", "0x5eed", "0x7eed").Replace(ready),
		},
		{
			name: "a variable is not printed yet",
			log:  testsBanner(three, "NVIDIA L4") + each(three, func(a actor) string { return a.begins() + a.connects("NET/IB/0/GDRDMA") }) + sets(three[0], "NCCL_BUFFSIZE", "1048576."),
		},
		{
			name: "one host falls back to sockets",
			log: each(three[:2], actor.begins) + three[2].boots("2.22.3") + three[2].info("NET/IB : No device found.") + three[2].usesSockets("[0]ens5:10.7.0.3<0>") + three[2].starts() +
				three[0].warn("misc/socket.cc:441", "socketFinalizeAccept: wrong type 3 != 4"),
			want: []want{{rule: "net-mismatch", hosts: []string{"oak3"}, says: "no active RDMA port"}, {rule: "socket-fallback", severity: Note}},
		},
		{
			name: "only the WARNs",
			log:  three[0].warn("misc/socket.cc:441", "socketFinalizeAccept: wrong type 3 != 4") + three[1].warn("misc/socket.cc:441", "socketFinalizeAccept: wrong type 4 != 3"),
			want: []want{{rule: "net-mismatch", hosts: []string{"oak2"}}},
		},
		{
			name: "the launching host alone has a variable",
			log:  sets(three[0], "NCCL_BUFFSIZE", "1048576.") + ready + otherSize,
			want: []want{{rule: "env-mismatch", hosts: []string{"oak1"}, says: "NCCL_BUFFSIZE"}},
		},
		{
			name: "the ranks of a host have different devices",
			log: box[0].info("NCCL_IB_HCA set to mlx5_0") + box[1].info("NCCL_IB_HCA set to mlx5_1") + each(box, actor.begins) +
				box[0].warn("graph/rings.cc:38", "Error : ring 0 does not loop back to start (1 != 0)"),
			want: []want{{rule: "env-mismatch", says: "ranks of one host"}},
		},
		{
			name: "hosts may have different devices",
			log:  each(three, func(a actor) string { return a.info("NCCL_IB_HCA set to mlx5_%d", a.rank) }) + ready + otherSize,
			want: []want{{rule: "collective-mismatch", says: "only noticed"}},
		},
	})
}
