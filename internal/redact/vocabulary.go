package redact

import "strings"

func set(all string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(all) {
		members[word] = true
	}
	return members
}

// commonWords says nothing about a site. They stay in paths, and a host or
// user of such a name is replaced only where a name is expected.
var commonWords = set(`
abort add address admin algo all allgather allreduce alltoall amd amazon and app async attention available aws bandwidth base bash bench
benchmark bin bootstrap broadcast build bus bytes c10d cache call cc channel channels check class client closed cluster code coll collective
collectives collnet com comm common complete compute conda conf config connect connected connection core count cpp cpu csrc csv cu cuda data
debug default destroy dev device devices diag digest double direct dist distributed dmesg docker driver dump efa elastic enqueue env envs err error
etc exception failed false file files float for found from gather gdr gdrdma gnu go gpu gpus graph group gz head hipify home host hostname hosts hpcx
hypercube ib ibstat ibstatus ibv in include infiniband info init input inputs intel internal ipc job jobs js json kernel launch launcher level
lib libfabric limit limits link links linux list ll local localhost log logs lsmod lspci main master matrix max md mem memory message min misc
mlx mnt mode model module mpi name nccl ncclscope net network new nic nics no node nodes none not null numa nvidia nvl nvlink nvls nvswitch of
ofi ok old on open openmpi opt os out output packages path pattern pci pcie peer perf pid place pmi pmix plugin plugins port process profiler proto proxy
pt py python pytorch query rank ranks ras rccl rdma read receive recv reduce register release remote result results ring rings rocm roce root
rs run runs sbin scatter scratch send sendrecv server service set setting sh share shared sharp shm simple site size slurm smi so socket spawn
speed src start state status stderr stdin stdout sum switch sys system tar tcp test tests the thread time timeout tmp to topo topology torch
trace train transport tree trees true tuner tuning txt type ubuntu ucx unknown usage user users using usr util utils value var venv verbs
version via warn warning watchdog with work worker workspace write wrong x xml xz yaml zip zst
`)

// domainEnds are the last labels of domains, besides those of countries.
var domainEnds = set(`com net org edu gov mil cloud local localdomain internal intranet lan corp cluster svc hpc`)
