package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var driverTooOld = register(&rule{
	Doc: Doc{
		ID: "driver-too-old", Severity: Error, Title: "The GPU driver is older than NCCL's CUDA runtime",
		Evidence: "\"CUDA driver version is insufficient for CUDA runtime version\", from NCCL, nccl-tests or the framework.",
		NotThis:  "A driver of a lower minor version within one major, such as cudaDriverVersion 12020 with +cuda12.4, which works. \"CUDA driver is a stub library\".",
		Fix:      "Upgrade the driver, or install the build of NCCL for the driver's major version of CUDA.",
	},
	stage: stageOwnFault, diagnose: checkDriver,
})

func checkDriver(l *launch) *Finding {
	warns := l.warnsOf(message.SaysDriverTooOld)
	if len(warns) == 0 {
		return nil
	}
	f := blameWarns(warns)
	f.Message = "The GPU driver" + atHosts(f.Hosts) + " is too old for this build of NCCL"
	f.Detail = "The CUDA runtime refuses to start on it; a crash after that is a consequence. A container that was started without its GPUs gives the same error."
	if process := warns[0].Who.Process; process != nil && process.Driver.Known() {
		driver := fmt.Sprintf("The driver supports CUDA %d.%d", process.Driver.Value/1000, process.Driver.Value%1000/10)
		if built := slices.IndexFunc(l.Processes, func(p *model.Process) bool { return p.Toolkit != "" }); built >= 0 {
			driver += ", and NCCL was built for " + l.Processes[built].Toolkit
		}
		f.Detail = driver + ". A crash after this error is a consequence."
		f.Evidence = append(f.Evidence, process.Driver.Line)
	}
	f.Confirm = "Compare the CUDA version at the top of nvidia-smi, run inside the job's container, with what follows \"+cuda\" in NCCL's version."
	f.Workaround = "On data centre GPUs, NVIDIA's cuda-compat package runs a newer CUDA on some older drivers, without the features that need the new kernel module."
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "duplicate-gpu", Severity: Error, Title: "Two ranks of one communicator are on one GPU",
		Evidence: "\"Duplicate GPU detected\" or, from 2.30, \"Multiple Ranks are using the same GPU\".",
		NotThis:  "cudaDev 0 on every rank with different bus ids, which comes from CUDA_VISIBLE_DEVICES. One bus id on different hosts. Several communicators on one GPU.",
		Fix:      "Start one process for each GPU, and select its device from the local rank before the first collective: torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"])).",
	},
	stage: stageOwnFault, diagnose: checkDuplicateGPU,
})

func checkDuplicateGPU(l *launch) *Finding {
	warns := l.warnsOf(message.SaysDuplicateGPU)
	if len(warns) == 0 {
		return nil
	}
	f := blameWarns(warns)
	f.Message = "Several ranks share one GPU" + atHosts(f.Hosts)
	f.Detail = "NCCL needs a GPU of its own for each rank of a communicator."
	shared := map[string]bool{} // the GPUs of the first host that complains
	var named []int
	for _, c := range warns {
		first, _ := c.Match.Int(message.Rank)
		second, ok := c.Match.Int(message.OtherRank)
		if !ok {
			continue
		}
		if named = append(named, first, second); len(named) == 2 {
			busID := c.Match.Hex(message.BusID)
			f.Detail = fmt.Sprintf("Ranks %d and %d are both on the GPU at %s%s.", min(first, second),
				max(first, second), words.PCIAddress(busID), atHosts([]string{c.Who.Host}))
		}
		if c.Who.Host == warns[0].Who.Host {
			shared[c.Match.Text(message.BusID)] = true
		}
	}
	if len(named) > 0 {
		f.Ranks = named
	}
	switch {
	case len(shared) == 1:
		f.Detail += " Either the processes do not select a device, so all take the first, or the host has fewer GPUs than processes."
	case len(shared) > 1:
		f.Detail += fmt.Sprintf(" %d GPUs there are shared, so more processes were started than the host has GPUs.",
			len(shared))
	}
	f.Confirm = "Compare the number of lines of nvidia-smi -L, run inside the job, with the processes for each node that the launcher starts."
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "nvls-failed", Severity: Error, Title: "NVLink SHARP or the NVSwitch fabric could not be set up",
		Evidence: "A CUDA failure in transport/nvls.cc, \"Failed to bind NVLink SHARP (NVLS) Multicast memory\", or CUDA error 802, \"system not yet initialized\". Typically two GPUs work and three fail.",
		NotThis:  "\"NVLS multicast support is not available\". A failure to bind that ends in \"Proceeding without NVLS support\" is only noted. \"invalid argument\" from other files.",
		Fix:      "Start Fabric Manager, of the same version as the driver. If it was restarted while the GPUs were in use, stop it, reset the GPUs (nvidia-smi -r) and start it again, or reboot.",
	},
	stage: stageOwnFault, diagnose: checkNVLS,
})

func checkNVLS(l *launch) *Finding {
	wentWithout := func(p *model.Process) bool {
		return l.NodeOf(p.Host).Has(message.WithoutNVLS) && p.FirstMessage(message.WithoutNVLS).Seen()
	}
	var f *Finding
	if warns := l.warnsOf(message.SaysNoFabricManager); len(warns) > 0 {
		f = blameWarns(warns)
		f.Message = "The NVSwitch fabric is not up" + atHosts(f.Hosts)
		f.Detail = "CUDA error 802 means that Fabric Manager has not set up the NVSwitches. No NCCL variable gets round it."
	} else if warns := l.warnsOf(message.SaysNVLS); len(warns) > 0 {
		f = blameWarns(warns)
		f.Message = "NVLink SHARP (NVLS) could not be set up" + atHosts(f.Hosts)
		f.Detail = "CUDA refused the multicast memory, which Fabric Manager and the NVSwitches provide. That is usually the state of the node, and not a fault of the job."
		f.Workaround = "NCCL_NVLS_ENABLE=0 avoids it, at the price of all-reduce bandwidth: about 370 GB/s instead of 480 on eight H100s."
	} else if degraded := filter(l.onePerHost, wentWithout); len(degraded) > 0 {
		f = &Finding{Severity: Note, Hosts: hostsOfProcesses(degraded),
			Evidence: []parse.Line{degraded[0].FirstMessage(message.WithoutNVLS)}}
		f.Message = "NCCL went on without NVLink SHARP" + atHosts(f.Hosts)
		f.Detail = "It could not bind multicast memory. The job runs, with a slower all-reduce inside the node."
	} else {
		return nil
	}
	f.Confirm = "Run systemctl status nvidia-fabricmanager there, and read /var/log/fabricmanager.log."
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "mnnvl-imex", Severity: Error, Title: "Multi-node NVLink lacks its IMEX channel or daemon",
		Evidence: "\"MNNVL is available but not working\". Its tail tells a missing channel device from a fault of the daemon. In older releases, CUDA's \"operation not permitted\" after \"MNNVL 1\".",
		NotThis:  "\"MNNVL 0\", or a fabric UUID of 0.0, on ordinary NVSwitch hosts.",
		Fix:      "Run nvidia-imex on every node of the NVLink domain, and give the job a device under /dev/nvidia-caps-imex-channels (on Kubernetes, through a ComputeDomain).",
	},
	stage: stageOwnFault, diagnose: checkIMEX,
})

func checkIMEX(l *launch) *Finding {
	warns := l.warnsOf(message.SaysIMEX)
	if len(warns) == 0 {
		return nil
	}
	f := blameWarns(warns)
	f.Message = "Multi-node NVLink does not work" + atHosts(f.Hosts)
	f.Detail = "The GPUs share an NVLink domain, but NCCL cannot share memory across it. IMEX provides that."
	f.Confirm = "Run ls /dev/nvidia-caps-imex-channels inside the job's container, and nvidia-imex-ctl -N on the host."
	switch {
	case warns[0].is(message.NoIMEXChannel):
		f.Message = "The job has no IMEX channel" + atHosts(f.Hosts) + ", so multi-node NVLink fails"
		f.Detail = "The GPUs share an NVLink domain, but NCCL may not allocate fabric memory without a channel device."
		f.Fix = "Give the job a device under /dev/nvidia-caps-imex-channels: on Kubernetes through a ComputeDomain, with Docker through NVIDIA_IMEX_CHANNELS."
	case warns[0].is(message.NoIMEXDaemon):
		f.Message = "The IMEX daemon does not work" + atHosts(f.Hosts) + ", so multi-node NVLink fails"
		f.Detail = "NCCL could allocate fabric memory, so the channel device is there, but could not export and import it."
		f.Fix = "Run nvidia-imex on every node of the NVLink domain, with the same nodes_config.cfg."
	}
	f.Workaround = "NCCL_MNNVL_ENABLE=0 sends the traffic between nodes through the NICs, at a fraction of NVLink's bandwidth."
	return f
}
