package hardware

import "testing"

func TestGPUModelNamed(t *testing.T) {
	for name, want := range map[string]string{
		"H100-SXM": "H100", "NVIDIA H100 80GB HBM3": "H100", "h100pcie": "H100-PCIe", "NVIDIA H100 NVL": "H100-NVL",
		"A100-SXM4-40GB": "A100", "NVIDIA A100 80GB PCIe": "A100-PCIe", "NVIDIA A10": "A10", "NVIDIA A10G": "A10G",
		"NVIDIA GH200 120GB": "GH200", "NVIDIA H200": "H200", "NVIDIA H20-3e": "H20", "NVIDIA GB200": "GB200",
		"Tesla V100-SXM2-32GB": "V100", "Tesla V100-SXM3-32GB": "V100-SXM3", "rtx4090": "RTX 4090",
		"NVIDIA RTX 6000 Ada Generation": "RTX 6000 Ada", "NVIDIA RTX A6000": "RTX A6000", "AMD Instinct Mi325X VF": "MI325X",
		"NVIDIA H800 NVL": "H800-NVL", "NVIDIA A800 40GB Active": "A800-Active", "Tesla P100-SXM2-16GB": "P100-SXM2",
		"Tesla P100-PCIE-16GB": "P100", "NVIDIA RTX PRO 5000 Blackwell": "RTX PRO 5000", "AMD Instinct MI308X": "MI308X",
		"AMD Radeon Graphics": "", "NVIDIA A1000": "", "": "",
	} {
		if got, _ := GPUModelNamed(name); got.Name != want {
			t.Errorf("GPUModelNamed(%q) = %q, want %q", name, got.Name, want)
		}
	}
}

func TestCatalogueIsConsistent(t *testing.T) {
	checkSources := func(name string, sources []string) {
		if len(sources) == 0 {
			t.Errorf("%s has no source", name)
		}
		for _, source := range sources {
			if Catalogue().Sources[source] == "" {
				t.Errorf("%s: no source is called %q", name, source)
			}
		}
	}
	for _, gpu := range Catalogue().GPUs {
		checkSources(gpu.Name, gpu.Sources)
		if _, ok := SystemEntryNamed(gpu.Board); gpu.Board != "" && !ok {
			t.Errorf("%s: no system is called %q", gpu.Name, gpu.Board)
		}
	}
	for _, system := range Catalogue().Systems {
		checkSources(system.Name, system.Sources)
		model, ok := GPUModelNamed(system.GPU)
		if _, known := UsualCPUs[system.CPU]; !ok || !known {
			t.Fatalf("%s: unknown GPU %q or CPU %q", system.Name, system.GPU, system.CPU)
		}
		for i, gpu := range system.Machine(model).GPUs {
			links := 0
			for _, link := range gpu.NVLinks {
				links += link.Count
			}
			// Some MI250X dies spend a link on the CPU or a NIC.
			if links > model.NVLinks || links < model.NVLinks-1 {
				t.Errorf("%s: GPU %d has %d links of %d", system.Name, i, links, model.NVLinks)
			}
		}
	}
}
