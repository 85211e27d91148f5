# The hardware that ncclscope knows by name.

# Where an entry's link and NIC figures come from. PCI ids follow the README of
# NVIDIA/open-gpu-kernel-modules and pci.ids. A system's CPU and switches are a
# usual layout, which the output marks as assumed.
sources:
  ml-engineering: https://github.com/stas00/ml-engineering (network and compute/accelerator chapters)
  wikipedia: Wikipedia's lists of Nvidia and AMD GPUs, as tabulated by https://github.com/voidful/gpu-info-api
  azure-nhc: https://github.com/Azure/azurehpc-health-checks (conf/)
  olcf: https://github.com/olcf/olcf-user-docs (Frontier user guide)
  nvidia-smi: nvidia-smi nvlink -s, in https://github.com/siboehm/bench (gpu/nvlink)
  aws-ofi-nccl: https://github.com/aws/aws-ofi-nccl (src/platform-aws.cpp, for the variables that it sets)
  oci-hpc-oke: https://github.com/oracle-quickstart/oci-hpc-oke (manifests/, for the number of ports)
  unchecked: the maker's published specification, written down by a model and not checked against a copy

# gpus
#   match       words that must all stand in a device's name; the first entry that fits wins
#   links       NVLinks or xGMI links; on a PCIe card, those of its optional bridge
#   link_gbs    line rate of one link, one way, in GB/s
#   pcie_gtps   signalling rate of its x16 link
#   memory_gbs  bandwidth of its memory
#   board       the system that it is taken to be in when nothing says otherwise
gpus:
  - {name: GB300, match: [GB300], sm: 103, links: 18, link_gbs: 50, pcie_gtps: 64, memory_gbs: 8000, c2c_gbs: 223.6, board: gb300-nvl72, pci_ids: [0x31c2], sources: [ml-engineering]}
  - {name: GB200, match: [GB200], sm: 100, links: 18, link_gbs: 50, pcie_gtps: 32, memory_gbs: 8000, c2c_gbs: 223.6, board: gb200-nvl72, pci_ids: [0x2941], sources: [ml-engineering]}
  - {name: GB10, match: [GB10], sm: 121, pcie_gtps: 32, memory_gbs: 273, no_p2p: true, board: dgx-spark, pci_ids: [0x2e12], sources: [unchecked]}
  - {name: B300, match: [B300], sm: 103, links: 18, link_gbs: 50, pcie_gtps: 64, memory_gbs: 8000, board: hgx-b300, pci_ids: [0x3182], sources: [ml-engineering]}
  - {name: B200, match: [B200], sm: 100, links: 18, link_gbs: 50, pcie_gtps: 32, memory_gbs: 8000, board: hgx-b200, pci_ids: [0x2901], sources: [ml-engineering]}
  - {name: GH200, match: [GH200], sm: 90, links: 18, link_gbs: 25, pcie_gtps: 32, memory_gbs: 4000, c2c_gbs: 447.1, board: slingshot-gh200, pci_ids: [0x2342, 0x2348], sources: [ml-engineering]}
  - {name: H200-NVL, match: [H200, NVL], sm: 90, links: 18, link_gbs: 25, pcie_gtps: 32, memory_gbs: 4800, pci_ids: [0x233b], sources: [unchecked]}
  - {name: H200, match: [H200], sm: 90, links: 18, link_gbs: 25, pcie_gtps: 32, memory_gbs: 4800, board: hgx-h200, pci_ids: [0x2335], sources: [ml-engineering]}
  - {name: H100-NVL, match: [H100, NVL], sm: 90, links: 12, link_gbs: 25, pcie_gtps: 32, memory_gbs: 3900, pci_ids: [0x2321], sources: [unchecked]}
  - {name: H100-PCIe, match: [H100, PCIE], sm: 90, links: 12, link_gbs: 25, pcie_gtps: 32, memory_gbs: 2000, pci_ids: [0x2331], sources: [unchecked]}
  - {name: H100, match: [H100], sm: 90, links: 18, link_gbs: 25, pcie_gtps: 32, memory_gbs: 3350, board: hgx-h100, pci_ids: [0x2330, 0x2339], sources: [ml-engineering]}
  - {name: H800-NVL, match: [H800, NVL], sm: 90, links: 8, link_gbs: 25, pcie_gtps: 32, memory_gbs: 3900, pci_ids: [0x233a], sources: [unchecked]}
  - {name: H800-PCIe, match: [H800, PCIE], sm: 90, links: 8, link_gbs: 25, pcie_gtps: 32, memory_gbs: 2000, pci_ids: [0x2322], sources: [unchecked]}
  - {name: H800, match: [H800], sm: 90, links: 8, link_gbs: 25, pcie_gtps: 32, memory_gbs: 3350, board: hgx-h100, pci_ids: [0x2324], sources: [unchecked]}
  - {name: H20, match: [H20], sm: 90, links: 18, link_gbs: 25, pcie_gtps: 32, memory_gbs: 4000, board: hgx-h100, pci_ids: [0x2329, 0x232c, 0x230e], sources: [unchecked]}
  - {name: A100-PCIe, match: [A100, PCIE], sm: 80, links: 12, link_gbs: 25, pcie_gtps: 16, memory_gbs: 1555, pci_ids: [0x20f1, 0x20b5], sources: [unchecked]}
  - {name: A100, match: [A100], sm: 80, links: 12, link_gbs: 25, pcie_gtps: 16, memory_gbs: 1555, board: hgx-a100, pci_ids: [0x20b0, 0x20b2, 0x20b3], sources: [ml-engineering]}
  - {name: A800-Active, match: [A800, ACTIVE], sm: 80, links: 8, link_gbs: 25, pcie_gtps: 16, memory_gbs: 1555, pci_ids: [0x20f6], sources: [unchecked]}
  - {name: A800-PCIe, match: [A800, PCIE], sm: 80, links: 8, link_gbs: 25, pcie_gtps: 16, memory_gbs: 1935, pci_ids: [0x20f5], sources: [unchecked]}
  - {name: A800, match: [A800], sm: 80, links: 8, link_gbs: 25, pcie_gtps: 16, memory_gbs: 2039, board: hgx-a100, pci_ids: [0x20f3, 0x20bd], sources: [unchecked]}
  - {name: A30, match: [A30], sm: 80, links: 4, link_gbs: 25, pcie_gtps: 16, memory_gbs: 933, pci_ids: [0x20b7], sources: [unchecked]}
  - {name: V100-PCIe, match: [V100, PCIE], sm: 70, pcie_gtps: 8, memory_gbs: 900, pci_ids: [0x1db4, 0x1db6], sources: [unchecked]}
  - {name: V100S, match: [V100S], sm: 70, pcie_gtps: 8, memory_gbs: 1134, pci_ids: [0x1df6], sources: [unchecked]}
  - {name: V100-SXM3, match: [V100, SXM3], sm: 70, links: 6, link_gbs: 25, pcie_gtps: 8, memory_gbs: 900, board: dgx-2, pci_ids: [0x1db8], sources: [ml-engineering]}
  - {name: V100, match: [V100], sm: 70, links: 6, link_gbs: 25, pcie_gtps: 8, memory_gbs: 900, board: dgx-1, pci_ids: [0x1db1, 0x1db5], sources: [ml-engineering]}
  - {name: TITAN V, match: [TITAN, V], sm: 70, pcie_gtps: 8, memory_gbs: 653, pci_ids: [0x1d81], sources: [unchecked]}
  - {name: P100-SXM2, match: [P100, SXM2], sm: 60, links: 4, link_gbs: 20, pcie_gtps: 8, memory_gbs: 732, board: dgx-1-p100, pci_ids: [0x15f9], sources: [unchecked]}
  - {name: P100, match: [P100], sm: 60, pcie_gtps: 8, memory_gbs: 732, pci_ids: [0x15f7, 0x15f8], sources: [unchecked]}
  - {name: K80, match: [K80], sm: 37, pcie_gtps: 8, memory_gbs: 240, pci_ids: [0x102d], sources: [unchecked]}
  - {name: L40S, match: [L40S], sm: 89, pcie_gtps: 16, memory_gbs: 864, pci_ids: [0x26b9], sources: [unchecked]}
  - {name: L40, match: [L40], sm: 89, pcie_gtps: 16, memory_gbs: 864, pci_ids: [0x26b5], sources: [unchecked]}
  - {name: L20, match: [L20], sm: 89, pcie_gtps: 16, memory_gbs: 864, pci_ids: [0x26ba], sources: [unchecked]}
  - {name: L4, match: [L4], sm: 89, pcie_gtps: 16, memory_gbs: 300, pci_ids: [0x27b8], sources: [unchecked]}
  - {name: A40, match: [A40], sm: 86, links: 4, link_gbs: 14.06, pcie_gtps: 16, memory_gbs: 696, pci_ids: [0x2235], sources: [unchecked]}
  - {name: A10G, match: [A10G], sm: 86, pcie_gtps: 16, memory_gbs: 600, no_p2p: true, pci_ids: [0x2237], sources: [unchecked]}
  - {name: A10, match: [A10], sm: 86, pcie_gtps: 16, memory_gbs: 600, pci_ids: [0x2236], sources: [unchecked]}
  - {name: T4, match: [T4], sm: 75, pcie_gtps: 8, memory_gbs: 320, pci_ids: [0x1eb8], sources: [unchecked]}
  - {name: RTX PRO 6000, match: [PRO, "6000"], sm: 120, pcie_gtps: 32, memory_gbs: 1792, pci_ids: [0x2bb1, 0x2bb4, 0x2bb5], sources: [wikipedia]}
  - {name: RTX PRO 5000, match: [PRO, "5000"], sm: 120, pcie_gtps: 32, memory_gbs: 1344, pci_ids: [0x2bb3], sources: [unchecked]}
  - {name: RTX PRO 4500, match: [PRO, "4500"], sm: 120, pcie_gtps: 32, memory_gbs: 896, pci_ids: [0x2c31], sources: [unchecked]}
  - {name: RTX PRO 4000, match: [PRO, "4000"], sm: 120, pcie_gtps: 32, memory_gbs: 672, pci_ids: [0x2c34], sources: [unchecked]}
  - {name: RTX 6000D, match: [6000D], sm: 120, pcie_gtps: 32, memory_gbs: 1398, pci_ids: [0x2bb9], sources: [unchecked]}
  - {name: RTX 6000 Ada, match: ["6000", ADA], sm: 89, pcie_gtps: 16, memory_gbs: 960, pci_ids: [0x26b1], sources: [wikipedia]}
  - {name: RTX 5000 Ada, match: ["5000", ADA], sm: 89, pcie_gtps: 16, memory_gbs: 576, pci_ids: [0x26b2], sources: [wikipedia]}
  - {name: RTX 5880 Ada, match: ["5880", ADA], sm: 89, pcie_gtps: 16, memory_gbs: 960, pci_ids: [0x26b3], sources: [unchecked]}
  - {name: RTX 4500 Ada, match: ["4500", ADA], sm: 89, pcie_gtps: 16, memory_gbs: 432, pci_ids: [0x27b1], sources: [unchecked]}
  - {name: RTX 4000 Ada, match: ["4000", ADA], sm: 89, pcie_gtps: 16, memory_gbs: 360, pci_ids: [0x27b2], sources: [unchecked]}
  - {name: RTX A6000, match: [A6000], sm: 86, links: 4, link_gbs: 14.06, pcie_gtps: 16, memory_gbs: 768, pci_ids: [0x2230], sources: [wikipedia, nvidia-smi]}
  - {name: RTX A5500, match: [A5500], sm: 86, links: 4, link_gbs: 14.06, pcie_gtps: 16, memory_gbs: 768, pci_ids: [0x2233], sources: [unchecked]}
  - {name: RTX A5000, match: [A5000], sm: 86, links: 4, link_gbs: 14.06, pcie_gtps: 16, memory_gbs: 768, pci_ids: [0x2231], sources: [wikipedia, unchecked]}
  - {name: RTX A4500, match: [A4500], sm: 86, links: 4, link_gbs: 14.06, pcie_gtps: 16, memory_gbs: 640, pci_ids: [0x2232], sources: [unchecked]}
  - {name: RTX A4000, match: [A4000], sm: 86, pcie_gtps: 16, memory_gbs: 448, pci_ids: [0x24b0], sources: [wikipedia]}
  - {name: Quadro RTX 8000, match: [RTX, "8000"], sm: 75, links: 2, link_gbs: 25, pcie_gtps: 8, memory_gbs: 672, pci_ids: [0x1e30], sources: [wikipedia, unchecked]}
  - {name: Quadro RTX 6000, match: [QUADRO, RTX, "6000"], sm: 75, links: 2, link_gbs: 25, pcie_gtps: 8, memory_gbs: 672, sources: [wikipedia, unchecked]}
  - {name: Quadro RTX 5000, match: [QUADRO, RTX, "5000"], sm: 75, links: 1, link_gbs: 25, pcie_gtps: 8, memory_gbs: 448, pci_ids: [0x1eb0], sources: [wikipedia, unchecked]}
  - {name: TITAN RTX, match: [TITAN, RTX], sm: 75, links: 2, link_gbs: 25, pcie_gtps: 8, memory_gbs: 672, no_p2p: true, pci_ids: [0x1e02], sources: [wikipedia, unchecked]}
  - {name: RTX 5090, match: ["5090"], sm: 120, pcie_gtps: 32, memory_gbs: 1792, no_p2p: true, pci_ids: [0x2b85, 0x2b87, 0x2b8c], sources: [wikipedia]}
  - {name: RTX 5080, match: ["5080"], sm: 120, pcie_gtps: 32, memory_gbs: 960, no_p2p: true, pci_ids: [0x2c02], sources: [unchecked]}
  - {name: RTX 5070, match: ["5070"], sm: 120, pcie_gtps: 32, memory_gbs: 672, no_p2p: true, pci_ids: [0x2f04, 0x2c05], sources: [unchecked]}
  - {name: RTX 4090, match: ["4090"], sm: 89, pcie_gtps: 16, memory_gbs: 1008, no_p2p: true, pci_ids: [0x2684, 0x2685], sources: [wikipedia]}
  - {name: RTX 4080, match: ["4080"], sm: 89, pcie_gtps: 16, memory_gbs: 717, no_p2p: true, pci_ids: [0x2704, 0x2702], sources: [wikipedia]}
  - {name: RTX 4070, match: ["4070"], sm: 89, pcie_gtps: 16, memory_gbs: 504, no_p2p: true, pci_ids: [0x2786, 0x2783, 0x2782, 0x2705], sources: [unchecked]}
  - {name: RTX 3090, match: ["3090"], sm: 86, links: 4, link_gbs: 14.06, pcie_gtps: 16, memory_gbs: 936, no_p2p: true, pci_ids: [0x2204, 0x2203], sources: [wikipedia, unchecked]}
  - {name: RTX 3080, match: ["3080"], sm: 86, pcie_gtps: 16, memory_gbs: 760, no_p2p: true, pci_ids: [0x2206, 0x2208, 0x220a, 0x2216], sources: [wikipedia]}
  - {name: RTX 3070, match: ["3070"], sm: 86, pcie_gtps: 16, memory_gbs: 448, no_p2p: true, pci_ids: [0x2484, 0x2488, 0x2482], sources: [unchecked]}
  - {name: RTX 3060, match: ["3060"], sm: 86, pcie_gtps: 16, memory_gbs: 360, no_p2p: true, pci_ids: [0x2503, 0x2504, 0x2486, 0x2489], sources: [unchecked]}
  - {name: RTX 2080 Ti, match: ["2080"], sm: 75, links: 2, link_gbs: 25, pcie_gtps: 8, memory_gbs: 616, no_p2p: true, pci_ids: [0x1e04, 0x1e07], sources: [wikipedia, unchecked]}
  - {name: GTX 1080 Ti, match: ["1080"], sm: 61, pcie_gtps: 8, memory_gbs: 484, pci_ids: [0x1b06], sources: [wikipedia]}
  - {name: MI355X, match: [MI355X], gfx: gfx950, links: 7, link_gbs: 76.5, pcie_gtps: 32, memory_gbs: 8000, board: amd-ubb, pci_ids: [0x75a3], sources: [ml-engineering]}
  - {name: MI350X, match: [MI350X], gfx: gfx950, links: 7, link_gbs: 76.5, pcie_gtps: 32, memory_gbs: 8000, board: amd-ubb, pci_ids: [0x75a0, 0x75b0], sources: [ml-engineering]}
  - {name: MI300X, match: [MI300X], gfx: gfx942, links: 7, link_gbs: 64, pcie_gtps: 32, memory_gbs: 5300, board: amd-ubb, pci_ids: [0x74a1, 0x74b5], sources: [ml-engineering]}
  - {name: MI325X, match: [MI325X], gfx: gfx942, links: 7, link_gbs: 64, pcie_gtps: 32, memory_gbs: 6000, board: amd-ubb, pci_ids: [0x74a5, 0x74b9], sources: [ml-engineering]}
  - {name: MI308X, match: [MI308X], gfx: gfx942, links: 7, link_gbs: 64, pcie_gtps: 32, memory_gbs: 5300, board: amd-ubb, pci_ids: [0x74a2], sources: [unchecked]}
  - {name: MI300A, match: [MI300A], gfx: gfx942, links: 6, link_gbs: 64, pcie_gtps: 32, memory_gbs: 5300, board: slingshot-mi300a, pci_ids: [0x74a0], sources: [wikipedia, unchecked]}
  # One die of the two in a package, which is what a rank runs on.
  - {name: MI250X, match: [MI250X], gfx: gfx90a, links: 7, link_gbs: 50, pcie_gtps: 16, memory_gbs: 1638, board: slingshot-mi250x, pci_ids: [0x7408], sources: [ml-engineering]}
  - {name: MI250, match: [MI250], gfx: gfx90a, links: 7, link_gbs: 50, pcie_gtps: 16, memory_gbs: 1638, board: slingshot-mi250x, pci_ids: [0x740c], sources: [unchecked]}
  - {name: MI210, match: [MI210], gfx: gfx90a, links: 3, link_gbs: 50, pcie_gtps: 16, memory_gbs: 1638, pci_ids: [0x740f], sources: [wikipedia, unchecked]}
  - {name: MI100, match: [MI100], gfx: gfx908, links: 3, link_gbs: 46, pcie_gtps: 16, memory_gbs: 1229, pci_ids: [0x738c, 0x738e], sources: [unchecked]}

# systems
#   switches  PCIe switches, among which the GPUs and NICs are spread; with none they hang off the NUMA nodes
#   mesh      [gpu, gpu, links] where the GPUs are not all joined alike
#   nics      ports that carry NCCL's traffic, each of nic_gbps
#   env       what such sites set for GPUDirect RDMA to work through the CPU
#   adapter   the NIC's generation, where the replay has constants for each
#   plugin    the variables that the network plugin sets by itself
#   no_gdr    the NIC cannot reach the GPUs' memory
# The first system that fits a GPU, a network and a number of GPUs is the one assumed for them.
systems:
  - {name: hgx-a100, aliases: [dgx-a100], gpu: A100, gpus: 8, intra: nvswitch, cpu: amd, numa: 4, switches: 4, net: ib, nics: 8, nic_gbps: 200, sources: [unchecked]}
  - {name: hgx-h100, aliases: [dgx-h100], gpu: H100, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: ib, nics: 8, nic_gbps: 400, sources: [ml-engineering]}
  - {name: hgx-h200, aliases: [dgx-h200], gpu: H200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: ib, nics: 8, nic_gbps: 400, sources: [unchecked]}
  - {name: hgx-b200, aliases: [dgx-b200], gpu: B200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: ib, nics: 8, nic_gbps: 400, sources: [unchecked]}
  - {name: hgx-b300, aliases: [dgx-b300], gpu: B300, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: ib, nics: 8, nic_gbps: 800, sources: [ml-engineering]}
  - {name: hgx-a100-4gpu, gpu: A100, gpus: 4, intra: nvlink, cpu: amd, numa: 2, switches: 2, net: ib, nics: 2, nic_gbps: 200, sources: [unchecked]}
  - {name: hgx-h100-4gpu, gpu: H100, gpus: 4, intra: nvlink, cpu: intel, numa: 2, switches: 4, net: ib, nics: 4, nic_gbps: 400, sources: [unchecked]}
  - {name: gb200-nvl72, gpu: GB200, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, net: ib, nics: 4, nic_gbps: 400, sources: [unchecked]}
  - {name: gb300-nvl72, gpu: GB300, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, switches: 4, net: ib, nics: 4, nic_gbps: 800, sources: [unchecked]}
  - {name: dgx-spark, gpu: GB10, gpus: 1, intra: shm, cpu: grace, numa: 1, net: roce, nics: 1, nic_gbps: 200, sources: [unchecked]}
  - {name: dgx-2, gpu: V100-SXM3, gpus: 16, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: ib, nics: 8, nic_gbps: 100, sources: [unchecked]}
  - name: dgx-1
    gpu: V100
    gpus: 8
    intra: nvlink
    mesh: &cube [[0, 1, 1], [0, 2, 1], [0, 3, 2], [0, 4, 2], [1, 2, 2], [1, 3, 1], [1, 5, 2], [2, 3, 2], [2, 6, 1], [3, 7, 1], [4, 5, 1], [4, 6, 1], [4, 7, 2], [5, 6, 2], [5, 7, 1], [6, 7, 2]]
    cpu: intel
    numa: 2
    switches: 4
    net: ib
    nics: 4
    nic_gbps: 100
    sources: [unchecked]
  - name: dgx-1-p100
    gpu: P100-SXM2
    gpus: 8
    intra: nvlink
    mesh: [[0, 1, 1], [0, 2, 1], [0, 3, 1], [0, 4, 1], [1, 2, 1], [1, 3, 1], [1, 5, 1], [2, 3, 1], [2, 6, 1], [3, 7, 1], [4, 5, 1], [4, 6, 1], [4, 7, 1], [5, 6, 1], [5, 7, 1], [6, 7, 1]]
    cpu: intel
    numa: 2
    switches: 4
    net: ib
    nics: 4
    nic_gbps: 100
    sources: [unchecked]
  - {name: p100-4gpu, gpu: P100-SXM2, gpus: 4, intra: nvlink, cpu: intel, numa: 2, switches: 2, net: ib, nics: 2, nic_gbps: 100, sources: [unchecked]}
  - {name: v100-4gpu, gpu: V100, gpus: 4, intra: nvlink, cpu: intel, numa: 2, switches: 2, net: ib, nics: 2, nic_gbps: 100, sources: [unchecked]}
  - {name: amd-ubb, aliases: [mi300x-platform], gpu: MI300X, gpus: 8, intra: xgmi, cpu: amd, numa: 2, switches: 8, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked]}

  - {name: slingshot-a100, aliases: [perlmutter], gpu: A100, gpus: 4, intra: nvlink, cpu: amd, numa: 4, net: slingshot, nics: 4, nic_gbps: 200, env: {NCCL_NET_GDR_LEVEL: PHB}, sources: [ml-engineering]}
  - {name: slingshot-gh200, aliases: [alps], gpu: GH200, gpus: 4, intra: nvlink, cpu: grace, numa: 4, net: slingshot, nics: 4, nic_gbps: 200, env: {NCCL_NET_GDR_LEVEL: PHB}, sources: [ml-engineering]}
  - {name: slingshot-mi300a, gpu: MI300A, gpus: 4, intra: xgmi, cpu: amd, numa: 4, net: slingshot, nics: 4, nic_gbps: 200, env: {NCCL_NET_GDR_LEVEL: PHB}, sources: [ml-engineering]}
  - name: slingshot-mi250x
    aliases: [frontier, lumi-g]
    gpu: MI250X
    gpus: 8
    intra: xgmi
    mesh: [[0, 1, 4], [2, 3, 4], [4, 5, 4], [6, 7, 4], [0, 6, 2], [2, 4, 2], [0, 2, 1], [1, 3, 1], [1, 5, 1], [3, 7, 1], [4, 6, 1], [5, 7, 1]]
    cpu: amd
    numa: 4
    switches: 4
    net: slingshot
    nics: 4
    nic_gbps: 200
    sources: [olcf, unchecked]

  - {name: aws-p3dn, aliases: [p3dn.24xlarge], gpu: V100, gpus: 8, intra: nvlink, mesh: *cube, cpu: intel, numa: 2, net: efa, nics: 1, nic_gbps: 100, adapter: efa1, no_gdr: true, sources: [unchecked]}
  - {name: aws-p4d, aliases: [p4d.24xlarge, p4de.24xlarge], gpu: A100, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 4, net: efa, nics: 4, nic_gbps: 100, adapter: efa1, plugin: &p4 {NCCL_BUFFSIZE: "8388608", NCCL_P2P_NET_CHUNKSIZE: "524288"}, sources: [ml-engineering, aws-ofi-nccl]}
  - {name: aws-p5, aliases: [p5.48xlarge], gpu: H100, gpus: 8, intra: nvswitch, cpu: amd, numa: 2, switches: 8, net: efa, nics: 32, nic_gbps: 100, adapter: efa2, plugin: &p5 {<<: *p4, NCCL_NVLS_CHUNKSIZE: "524288", NCCL_NVLSTREE_MAX_CHUNKSIZE: "524288"}, sources: [ml-engineering, aws-ofi-nccl]}
  - {name: aws-p5en, aliases: [p5en.48xlarge], gpu: H200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 4, net: efa, nics: 16, nic_gbps: 200, adapter: efa3, plugin: *p5, sources: [ml-engineering, aws-ofi-nccl]}
  - {name: aws-p5e, aliases: [p5e.48xlarge], gpu: H200, gpus: 8, intra: nvswitch, cpu: amd, numa: 2, switches: 8, net: efa, nics: 32, nic_gbps: 100, adapter: efa2, plugin: *p5, sources: [ml-engineering, aws-ofi-nccl]}
  - {name: aws-p6-b200, aliases: [p6-b200.48xlarge], gpu: B200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 4, net: efa, nics: 8, nic_gbps: 400, adapter: efa3, plugin: *p5, sources: [ml-engineering, aws-ofi-nccl]}
  - {name: aws-p6-b300, aliases: [p6-b300.48xlarge], gpu: B300, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 4, net: efa, nics: 16, nic_gbps: 400, adapter: efa3, plugin: *p5, sources: [unchecked, aws-ofi-nccl]}
  - {name: aws-p6e-gb200, aliases: [p6e-gb200.36xlarge], gpu: GB200, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, switches: 4, net: efa, nics: 4, nic_gbps: 400, adapter: efa3, plugin: *p5, sources: [unchecked, aws-ofi-nccl]}
  - {name: aws-g6e, aliases: [g6e.48xlarge], gpu: L40S, gpus: 8, intra: pcie, cpu: amd, numa: 2, net: efa, nics: 4, nic_gbps: 100, adapter: efa2, no_gdr: true, sources: [unchecked]}
  - {name: aws-g7e, aliases: [g7e.48xlarge], gpu: RTX PRO 6000, gpus: 8, intra: pcie, cpu: intel, numa: 2, switches: 4, net: efa, nics: 4, nic_gbps: 400, adapter: efa3, plugin: *p4, sources: [unchecked, aws-ofi-nccl]}
  - {name: azure-nd-a100-v4, aliases: [standard_nd96asr_v4, standard_nd96amsr_a100_v4], gpu: A100, gpus: 8, intra: nvswitch, cpu: amd, numa: 4, switches: 4, net: ib, nics: 8, nic_gbps: 200, sources: [azure-nhc]}
  - {name: azure-nd-h100-v5, aliases: [standard_nd96isr_h100_v5], gpu: H100, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: ib, nics: 8, nic_gbps: 400, sources: [azure-nhc]}
  - {name: azure-nd-h200-v5, aliases: [standard_nd96isr_h200_v5], gpu: H200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: ib, nics: 8, nic_gbps: 400, sources: [azure-nhc]}
  - {name: azure-nd-mi300x-v5, aliases: [standard_nd96isr_mi300x_v5], gpu: MI300X, gpus: 8, intra: xgmi, cpu: intel, numa: 2, switches: 8, net: ib, nics: 8, nic_gbps: 400, sources: [azure-nhc]}
  - {name: azure-nd-gb200-v6, aliases: [standard_nd128isr_ndr_gb200_v6], gpu: GB200, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, net: ib, nics: 4, nic_gbps: 400, sources: [unchecked]}
  - {name: azure-nd-gb300-v6, aliases: [standard_nd128isr_gb300_v6], gpu: GB300, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, switches: 4, net: ib, nics: 4, nic_gbps: 800, sources: [unchecked]}
  - {name: gcp-a2-ultra, aliases: [a2-ultragpu-8g], gpu: A100, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, net: socket, nics: 1, nic_gbps: 100, sources: [unchecked]}
  - {name: gcp-a3-mega, aliases: [a3-megagpu-8g], gpu: H100, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 4, net: tcpx, nics: 8, nic_gbps: 200, adapter: tcpxo, sources: [ml-engineering]}
  - {name: gcp-a3-high, aliases: [a3-highgpu-8g], gpu: H100, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 4, net: tcpx, nics: 4, nic_gbps: 200, adapter: tcpx, sources: [ml-engineering]}
  - {name: gcp-a3-ultra, aliases: [a3-ultragpu-8g], gpu: H200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 4, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked]}
  - {name: gcp-a4, aliases: [a4-highgpu-8g], gpu: B200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 4, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked]}
  - {name: gcp-a4x, aliases: [a4x-highgpu-4g], gpu: GB200, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, net: roce, nics: 4, nic_gbps: 400, sources: [unchecked]}
  - {name: gcp-a4x-max, aliases: [a4x-maxgpu-4g-metal], gpu: GB300, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, switches: 4, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked]}
  - {name: oci-a100, aliases: [bm.gpu.a100-v2.8, bm.gpu4.8, bm.gpu.b4.8], gpu: A100, gpus: 8, intra: nvswitch, cpu: amd, numa: 4, switches: 4, net: roce, nics: 16, nic_gbps: 100, sources: [unchecked, oci-hpc-oke]}
  - {name: oci-h100, aliases: [bm.gpu.h100.8], gpu: H100, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: roce, nics: 16, nic_gbps: 200, sources: [unchecked, oci-hpc-oke]}
  - {name: oci-h200, aliases: [bm.gpu.h200.8], gpu: H200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked, oci-hpc-oke]}
  - {name: oci-b200, aliases: [bm.gpu.b200.8], gpu: B200, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked, oci-hpc-oke]}
  - {name: oci-b300, aliases: [bm.gpu.b300.8], gpu: B300, gpus: 8, intra: nvswitch, cpu: intel, numa: 2, switches: 8, net: roce, nics: 16, nic_gbps: 400, sources: [unchecked, oci-hpc-oke]}
  - {name: oci-gb200, aliases: [bm.gpu.gb200.4], gpu: GB200, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, net: ib, nics: 4, nic_gbps: 400, sources: [unchecked, oci-hpc-oke]}
  - {name: oci-gb300, aliases: [bm.gpu.gb300.4], gpu: GB300, gpus: 4, intra: mnnvl, nvlink_domain: 18, cpu: grace, numa: 2, switches: 4, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked, oci-hpc-oke]}
  - {name: oci-mi300x, aliases: [bm.gpu.mi300x.8], gpu: MI300X, gpus: 8, intra: xgmi, cpu: intel, numa: 2, switches: 8, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked, oci-hpc-oke]}
  - {name: oci-mi355x, aliases: [bm.gpu.mi355x.8, bm.gpu.mi355x-v1.8], gpu: MI355X, gpus: 8, intra: xgmi, cpu: amd, numa: 2, switches: 8, net: roce, nics: 8, nic_gbps: 400, sources: [unchecked, oci-hpc-oke]}
