package hardware

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/ncclscope/ncclscope/parse"
)

// GPUModel is an entry of the hardware catalogue.
type GPUModel struct {
	Name string `yaml:"name"`
	SM   int    `yaml:"sm"`  // 0 for AMD
	GFX  string `yaml:"gfx"` // AMD only
	// NVLinks counts NVLinks or xGMI links; on a PCIe card, those of its optional bridge.
	NVLinks    int     `yaml:"links"`
	NVLinkGBps float64 `yaml:"link_gbs"` // line rate of one link, one way
	PCIeGTps   float64 `yaml:"pcie_gtps"`
	MemoryGBps float64 `yaml:"memory_gbs"`
	C2CGBps    float64 `yaml:"c2c_gbs"`
	NoP2P      bool    `yaml:"no_p2p"` // the driver refuses peer access over PCIe
	// Board is the System that this GPU usually comes in. It is empty for a PCIe card.
	Board string `yaml:"board"`
}

// System is a kind of node in the hardware catalogue.
type System struct {
	Name    string   `yaml:"name"`
	Aliases []string `yaml:"aliases"`
	GPU     string   `yaml:"gpu"`
	GPUs    int      `yaml:"gpus"`
	Intra   Intra    `yaml:"intra"`
	Network Network  `yaml:"net"`
	NICs    int      `yaml:"nics"`
	NICGbps float64  `yaml:"nic_gbps"`
}

// GPUEntry is a GPUModel with what recognises it.
type GPUEntry struct {
	GPUModel `yaml:",inline"`
	Match    []string `yaml:"match"`
	PCIIDs   []uint64 `yaml:"pci_ids"`
	Sources  []string `yaml:"sources"`
}

// SystemEntry is a System with its inner layout. catalogue.yaml explains the fields.
type SystemEntry struct {
	System       `yaml:",inline"`
	CPU          string            `yaml:"cpu"`
	NUMA         int               `yaml:"numa"`
	Switches     int               `yaml:"switches"`
	Mesh         [][3]int          `yaml:"mesh"`
	NVLinkDomain int               `yaml:"nvlink_domain"`
	Env          map[string]string `yaml:"env"`
	Adapter      string            `yaml:"adapter"`
	PluginEnv    map[string]string `yaml:"plugin"`
	NoGDR        bool              `yaml:"no_gdr"`
	Sources      []string          `yaml:"sources"`
}

type hardwareCatalogue struct {
	Sources map[string]string `yaml:"sources"`
	GPUs    []GPUEntry        `yaml:"gpus"`
	Systems []SystemEntry     `yaml:"systems"`
}

//go:embed catalogue.yaml
var catalogueFile []byte

// Catalogue returns the GPUs and systems of catalogue.yaml.
var Catalogue = sync.OnceValue(func() (c hardwareCatalogue) {
	if err := yaml.Unmarshal(catalogueFile, &c); err != nil {
		panic("the embedded catalogue is malformed: " + err.Error())
	}
	return c
})

var (
	nameWord = regexp.MustCompile(`[A-Z0-9]+`)
	// People drop the space in "RTX4090" and "H100PCIe".
	gluedWord = regexp.MustCompile(`RTX|GTX|PCIE|NVL|SXM\d?`)
)

// GPUModelNamed finds a GPU by any usual name: "H100-SXM", "NVIDIA A100 80GB PCIe", "rtx4090".
func GPUModelNamed(name string) (GPUModel, bool) {
	gpus := Catalogue().GPUs
	if i := slices.IndexFunc(gpus, func(g GPUEntry) bool { return g.Name == name }); i >= 0 {
		return gpus[i].GPUModel, true
	}
	words := nameWord.FindAllString(gluedWord.ReplaceAllString(strings.ToUpper(name), " $0 "), -1)
	return FindGPU(func(g GPUEntry) bool {
		return !slices.ContainsFunc(g.Match, func(word string) bool { return !slices.Contains(words, word) })
	})
}

// FindGPU returns the first model of the catalogue that fits.
func FindGPU(fits func(GPUEntry) bool) (GPUModel, bool) {
	gpus := Catalogue().GPUs
	if i := slices.IndexFunc(gpus, fits); i >= 0 {
		return gpus[i].GPUModel, true
	}
	return GPUModel{}, false
}

// gpuModels lists the GPUs of the catalogue.
func gpuModels() []GPUModel {
	var models []GPUModel
	for _, entry := range Catalogue().GPUs {
		models = append(models, entry.GPUModel)
	}
	return models
}

// Systems lists the kinds of node in the catalogue.
func Systems() []System {
	var systems []System
	for _, entry := range Catalogue().Systems {
		entry.Aliases = slices.Clone(entry.Aliases)
		systems = append(systems, entry.System)
	}
	return systems
}

// SystemNamed finds a kind of node by its name or a cloud's instance type, in any case.
func SystemNamed(name string) (System, bool) {
	entry, ok := SystemEntryNamed(name)
	return entry.System, ok
}

// SystemEntryNamed finds a system by its name or an alias, in any case.
func SystemEntryNamed(name string) (SystemEntry, bool) {
	name = strings.ToLower(name)
	return FindSystem(func(s SystemEntry) bool { return s.Name == name || slices.Contains(s.Aliases, name) })
}

// FindSystem returns the first system of the catalogue that fits.
func FindSystem(fits func(SystemEntry) bool) (SystemEntry, bool) {
	systems := Catalogue().Systems
	if i := slices.IndexFunc(systems, fits); i >= 0 {
		return systems[i], true
	}
	return SystemEntry{}, false
}

// UsualVersion stands in where nothing names NCCL's version. It runs on every GPU of the catalogue that is still sold.
var UsualVersion = parse.NewVersion(2, 27, 7)
