package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/routing"
)

// settleModel decides on the GPU.
func (r *resolver) settleModel() error {
	hinted, err := r.hintedModel()
	if err != nil {
		return err
	}
	shown, unlisted := r.shownModel()
	model := prefer(r, shown, hinted)
	switch {
	case !model.Known() && unlisted != "":
		return fmt.Errorf("the GPU %q is not in the catalogue; pass the nearest one, such as --assume gpu=H100",
			unlisted)
	case !model.Known() && len(r.job.Topologies) > 0 && r.job.Topologies[0].GPUs == 0:
		return fmt.Errorf("the topology in %s has no GPU, and no other input names one; pass it, such as --assume gpu=H100", r.job.Topologies[0].Path)
	case !model.Known():
		return errors.New("no input names the GPU; pass it, such as --assume gpu=H100")
	case !model.Firm():
		r.assume("The GPU is taken to be %s; set --assume gpu=.", model.Value.Name)
	}
	r.model, r.cluster.Basis.GPU = model.Value, model.Origin
	differs := shown.Firm() && hinted.Known() && shown.Value.Name != hinted.Value.Name
	switch {
	case r.whatIf && r.hints.Machine.Known():
		// Nothing that the inputs show is of this other machine.
		other := *r.job
		other.Topologies, other.inventory = nil, &inventory{}
		r.job, r.nodes, r.own, r.table, r.ranks, r.changed = &other, nil, nil, nil, facts.Fact[int]{}, true
	case r.whatIf:
		r.otherBoard = differs || r.linkedOtherwise()
		r.contradictedIf(r.otherBoard)
	case differs:
		r.hints.Machine = facts.Fact[string]{}
		r.assume("The inputs name the GPU as %s, so the %s given with --assume is not used.",
			shown.Value.Name, hinted.Value.Name)
	}
	r.settleMixedModels()
	return nil
}

// linkedOtherwise reports whether --assume intra= names another interconnect than a topology shows.
func (r *resolver) linkedOtherwise() bool {
	topology := r.topologyOf(shownNode{})
	if intra := r.hints.Intra; topology != nil && intra.Known() && intra.Value != hardware.IntraSHM && intra.Value != hardware.IntraMNNVL {
		m, err := r.job.MachineOf(topology)
		return err == nil && m.Intra() != intra.Value
	}
	return false
}

// settleMixedModels lets the slowest of unlike GPUs stand for all, since every rank waits for it.
func (r *resolver) settleMixedModels() {
	if r.otherBoard {
		return
	}
	var names []string
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for i := 0; r.table != nil && i < len(r.table.Devices); i++ {
		add(r.table.Devices[i].GPU)
	}
	for _, n := range r.nodes {
		if n.host != nil {
			add(n.host.GPU.Value)
		}
	}
	var models []hardware.GPUModel
	for _, name := range names {
		if model, ok := hardware.GPUModelNamed(name); ok && !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	if len(models) < 2 {
		return
	}
	slices.SortFunc(models, bySpeed)
	r.model, r.cluster.Basis.GPU = models[0], facts.Assumed
	for _, model := range models {
		r.cluster.NewestSM = max(r.cluster.NewestSM, model.SM)
	}
	r.assume("The job mixes %s with %s GPUs, and is replayed as if all were %[1]s, the slower.",
		models[0].Name, models[1].Name)
}

// bySpeed orders GPUs by the links that they usually have, slowest first.
func bySpeed(a, b hardware.GPUModel) int {
	nvlink := func(model hardware.GPUModel) float64 {
		if model.Board == "" {
			return 0 // a card's bridges are optional
		}
		return float64(model.NVLinks) * model.NVLinkGBps
	}
	return cmp.Or(cmp.Compare(nvlink(a), nvlink(b)), cmp.Compare(a.PCIeGTps, b.PCIeGTps), cmp.Compare(a.SM, b.SM),
		cmp.Compare(a.Name, b.Name))
}

func (r *resolver) hintedModel() (facts.Fact[hardware.GPUModel], error) {
	name := r.hints.GPU
	if r.hints.Machine.Known() {
		system, ok := hardware.SystemEntryNamed(r.hints.Machine.Value)
		if !ok {
			return facts.Fact[hardware.GPUModel]{},
				fmt.Errorf("the machine %q is not in the catalogue", r.hints.Machine.Value)
		}
		name = name.Or(facts.FromUser(system.GPU))
	}
	if !name.Known() {
		return facts.Fact[hardware.GPUModel]{}, nil
	}
	model, ok := hardware.GPUModelNamed(name.Value)
	if !ok {
		return facts.Fact[hardware.GPUModel]{}, fmt.Errorf("the GPU %q is not in the catalogue; pass the nearest one, such as --assume gpu=H100", name.Value)
	}
	return facts.FromUser(model), nil
}

// shownModel returns the GPU that the inputs name or suggest, and a name that the catalogue lacks.
func (r *resolver) shownModel() (shown facts.Fact[hardware.GPUModel], unlisted string) {
	var names []facts.Fact[string]
	if r.table != nil && len(r.table.Devices) > 0 {
		names = append(names, facts.FromLog(r.table.Devices[0].GPU, r.table.Devices[0].Line))
	}
	if len(r.nodes) > 0 && r.nodes[0].host != nil {
		names = append(names, r.nodes[0].host.GPU)
	}
	for _, name := range append(names, r.job.inventory.gpuNames...) {
		if model, ok := hardware.GPUModelNamed(name.Value); ok {
			return facts.FromLog(model, name.Line), ""
		}
		unlisted = cmp.Or(unlisted, name.Value)
	}
	if topology := r.topologyOf(shownNode{}); topology != nil {
		if model := modelOfTopology(topology); model.Known() {
			return model, unlisted
		}
	}
	if unlisted != "" {
		return shown, unlisted
	}
	processes := r.firstLoggedProcesses()
	guess := ""
	switch {
	case said(processes, message.Multicast):
		guess = "H100"
	case loggedRoutesOf(shownNode{processes: processes}).p2pRead:
		guess = "A100"
	}
	if model, ok := hardware.GPUModelNamed(guess); ok {
		return facts.Assume(model), ""
	}
	return shown, ""
}

func modelOfTopology(topology *Topology) facts.Fact[hardware.GPUModel] {
	var model hardware.GPUModel
	var ok bool
	switch {
	case topology.Dump != nil:
		return modelOfElements(topology.Dump.CPUs)
	case topology.Listing != nil:
		model, ok = routing.ModelOfListing(topology.Listing)
	default:
		model, ok = hardware.ModelOfMatrix(topology.Matrix)
	}
	if !ok {
		return facts.Fact[hardware.GPUModel]{}
	}
	return facts.Assume(model)
}

// modelOfElements finds the first GPU of a dump, by its PCI id or else by its architecture.
func modelOfElements(elements []*parsed.Element) facts.Fact[hardware.GPUModel] {
	for _, element := range elements {
		for _, gpu := range element.Children {
			if gpu.Name != "gpu" {
				continue
			}
			id := element.DeviceID()
			if model, ok := hardware.FindGPU(func(g hardware.GPUEntry) bool { return slices.Contains(g.PCIIDs, id) }); ok {
				return facts.FromLog(model, element.Line)
			}
			return modelOfArchitecture(gpu)
		}
		if model := modelOfElements(element.Children); model.Known() {
			return model
		}
	}
	return facts.Fact[hardware.GPUModel]{}
}

func modelOfArchitecture(gpu *parsed.Element) facts.Fact[hardware.GPUModel] {
	sm, gfx := gpu.Architecture()
	has := func(name string) bool { return countElements(gpu.Children, name) > 0 }
	alike := func(g hardware.GPUEntry) bool {
		return gfx == "" && g.SM == sm || g.GFX != "" && gfx != "" && strings.HasSuffix(g.GFX, gfx)
	}
	model, ok := hardware.FindGPU(func(g hardware.GPUEntry) bool {
		return alike(g) && (g.C2CGBps > 0) == has("c2c") && (g.Board != "") == (has("nvlink") || has("xgmi"))
	})
	if !ok {
		model, ok = hardware.FindGPU(alike)
	}
	if !ok {
		// The dump holds all that planning needs of a GPU.
		model = hardware.GPUModel{SM: sm, GFX: gfx}
	}
	return facts.Derive(model)
}
