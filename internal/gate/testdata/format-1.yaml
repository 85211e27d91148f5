# A policy that uses every key of format 1. Every later release must read it,
# and pass the healthy two-node H100 job with it. Do not edit it.
format: 1

hardware:
  gpu: H100-SXM
  intra: nvswitch
  net: ib
  nics: 8
  nic-gbps: 400
  nodes: 2
  ranks: 16
  nccl: 2.21.5
  collective: all_reduce
  gdr: on
  p2p: true
  nvls: on
  sharp: off

require:
  gpus-per-node: 8
  nics-per-node: 8
  network: IB
  transports: [P2P, NET]
  gdr: on
  nvls: true
  validation: on
  nccl: ">=2.20, <2.28, !=2.23.4"
  driver: ">=12.4"

variables:
  required: NCCL_IB_HCA=mlx5
  forbidden:
    - NCCL_PROTO
    - NCCL_P2P_DISABLE=1

bandwidth:
  - min-share: 0.8
  - {collective: all_reduce, from: 1G, to: 8 GiB, min-share: 75%}

fail-on: warning

waivers:
  - rule: gdr-missing-on-node
    hosts: [node07, "spare*"]
    reason: The driver is being replaced.
    expires: 2030-01-31
  - {rule: nvls-off, hosts: "*", reason: Off until the fabric manager is upgraded.}
