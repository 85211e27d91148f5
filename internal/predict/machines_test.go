package predict_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
)

// server describes a two-socket machine whose GPUs and NICs are spread evenly over some PCIe switches.
type server struct {
	gpus, nics, switches int // without switches, all hangs on the CPUs
	sm                   int
	gfx                  string
	gtps, gbps           float64
	switchLinks          int // NVLinks from each GPU to an NVSwitch
	meshLinks            int // and to each other GPU
	c2c                  float64
	cpu                  hardware.CPU
}

var (
	epyc  = hardware.CPU{Arch: "x86_64", Vendor: "AuthenticAMD"}
	xeon  = hardware.CPU{Arch: "x86_64", Vendor: "GenuineIntel", Family: 6, Model: 106}
	grace = hardware.CPU{Arch: "arm64"}

	a100     = server{gpus: 8, nics: 4, switches: 4, sm: 80, gtps: 16, gbps: 200, switchLinks: 12, cpu: epyc}
	h100     = server{gpus: 8, nics: 8, switches: 8, sm: 90, gtps: 32, gbps: 400, switchLinks: 18, cpu: xeon}
	gb200    = server{gpus: 4, nics: 4, sm: 100, gtps: 32, gbps: 400, switchLinks: 18, c2c: 220, cpu: grace}
	pcieOnly = server{gpus: 8, nics: 2, switches: 2, sm: 89, gtps: 16, gbps: 200, cpu: xeon}
	loneGPU  = server{gpus: 1, nics: 1, switches: 1, sm: 90, gtps: 32, gbps: 400, cpu: xeon}
	mi300    = server{gpus: 8, nics: 8, switches: 8, gfx: "gfx942", gtps: 32, gbps: 400, meshLinks: 1, cpu: epyc}
)

func (s server) machine() *hardware.Machine {
	m := &hardware.Machine{CPUs: []hardware.CPU{s.cpu, s.cpu}}
	for b := range s.switches {
		m.Bridges = append(m.Bridges, hardware.Bridge{Slot: hardware.Slot{CPU: 2 * b / s.switches, Bridge: -1, GTps: s.gtps}})
	}
	slot := func(i, of int, bus uint64) hardware.Slot {
		if s.switches == 0 {
			return hardware.Slot{CPU: 2 * i / of, Bridge: -1, BusID: bus, GTps: s.gtps}
		}
		b := i * s.switches / of
		return hardware.Slot{CPU: m.Bridges[b].CPU, Bridge: b, BusID: bus, GTps: s.gtps}
	}
	for g := range s.gpus {
		gpu := hardware.GPU{Slot: slot(g, s.gpus, uint64(g+1)<<12), Device: g, SM: s.sm, GFX: s.gfx, GDR: true, C2C: s.c2c}
		if s.switchLinks > 0 {
			gpu.NVLinks = []hardware.NVLink{{Target: hardware.ToSwitch, Count: s.switchLinks}}
		}
		for peer := range s.gpus {
			if peer != g && s.meshLinks > 0 {
				gpu.NVLinks = append(gpu.NVLinks, hardware.NVLink{Target: peer, Count: s.meshLinks})
			}
		}
		m.GPUs = append(m.GPUs, gpu)
	}
	for n := range s.nics {
		m.NICs = append(m.NICs, hardware.NIC{Slot: slot(n, s.nics, uint64(n+64)<<12), Device: n, Name: fmt.Sprint("mlx5_", n), Port: 1, Gbps: s.gbps, GDR: true})
	}
	return m
}

func dropGDR(m *hardware.Machine) {
	for n := range m.NICs {
		m.NICs[n].GDR = false
	}
}

// cluster returns like nodes under a version and some NAME=value settings.
func (s server) cluster(nodes int, version string, settings ...string) *hardware.Cluster {
	c := &hardware.Cluster{Groups: []hardware.NodeGroup{{Machine: s.machine(), Count: nodes}}, Env: facts.Env{}}
	c.Version, _ = parsed.VersionNamed(version)
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		c.Env[name] = facts.Fact[string]{Value: value, Origin: facts.Given}
	}
	return c
}

func mustPlan(t testing.TB, c *hardware.Cluster) *predict.Plan {
	t.Helper()
	plan, err := predict.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func describe(g *parse.SearchResult) string {
	if g == nil {
		return "none"
	}
	return fmt.Sprintf("%d×%g/%g %s/%s", g.Channels, g.IntraBandwidth, g.InterBandwidth, g.IntraType, g.InterType)
}

func costOf(plan *predict.Plan, collective parse.Collective, pair string) predict.Cost {
	for _, cost := range plan.Table(collective) {
		if string(cost.Algorithm)+"/"+string(cost.Protocol) == pair {
			return cost
		}
	}
	return predict.Cost{Out: "no such pair"}
}

func chosen(plan *predict.Plan, collective parse.Collective, bytes int64) string {
	choice, err := plan.Choose(collective, bytes)
	if err != nil {
		return err.Error()
	}
	return string(choice.Algorithm) + "/" + string(choice.Protocol)
}
