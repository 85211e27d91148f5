package ncclscope

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// Host is one machine of the job.
type Host struct {
	Name string `json:"name"` // empty where the lines have lost it
	// Logged is true where the host printed NCCL lines, and false where only a table or a listing names it.
	Logged bool    `json:"logged"`
	NCCL   *string `json:"nccl"`
	GDRDMA *bool   `json:"gdrdma"` // nil if it printed no network connection
	GPU    *string `json:"gpu"`
	// Toolkit is what NCCL was built for: "cuda12.4".
	Toolkit *string `json:"toolkit"`
	// Driver is the CUDA driver's version: "12.4".
	Driver *string `json:"driver"`
	// Network is NCCL's name for the one in use: "IB", "Socket", "AWS Libfabric".
	Network   *string           `json:"network"`
	NICs      []string          `json:"nics"`        // as NCCL listed them
	NICsInUse *int              `json:"nics_in_use"` // nil if it printed no network connection
	Variables map[string]string `json:"variables"`
}

func describeHost(host *model.Host) Host {
	described := Host{
		Name: host.Name, Logged: len(host.Processes) > 0, GDRDMA: known(host.GDR), GPU: known(host.GPU),
		NICs: []string{}, Variables: map[string]string{},
	}
	if host.Version.Known() {
		described.NCCL = new(host.Version.Value.String())
	}
	var listed []parsed.NetDevice
	// Backwards, so that the first process has the last word.
	for i, process := range slices.Backward(host.Processes) {
		if i > 0 && host.Processes[i-1].Setup == process.Setup {
			continue
		}
		if process.Toolkit != "" {
			described.Toolkit = &process.Toolkit
		}
		if driver := process.Driver; driver.Known() {
			described.Driver = new(fmt.Sprintf("%d.%d", driver.Value/1000, driver.Value%1000/10))
		}
		if process.Network.Known() {
			described.Network = &process.Network.Value
		}
		if len(process.NetDevices) >= len(listed) {
			listed = process.NetDevices
		}
		for name, value := range process.Env {
			described.Variables[name] = value.Value
		}
	}
	described.NICs, described.NICsInUse = each(listed, func(d parsed.NetDevice) string { return d.Name }), nonZero(host.NICsInUse)
	return described
}

func valuesOf(env facts.Env) map[string]string {
	values := make(map[string]string, len(env))
	for name, value := range env {
		values[name] = value.Value
	}
	return values
}
