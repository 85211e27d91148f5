package topo

import (
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// hostFold is a host name in one input. In a large job it holds what the host's processes share.
type hostFold struct {
	name     string
	began    bool // some process has
	shapes   []uint32
	settings []*parse.Setting
	lists    []*deviceList
	// env is the Env last built on this host, from envSettings.
	env         Env
	envSettings []*parse.Setting
	// quoted is whether a network connection without GPUDirect, and one with it, has its whole line kept.
	quoted     [2]bool
	graphOwner *processFold
}

type processID struct {
	host *hostFold
	pid  int32
}

// processOf returns the process that printed a record.
func (f *folder) processOf(r *parse.Record) *processFold {
	p := f.current
	if p == nil || p.PID != int(r.PID) || p.host.name != string(r.Host) {
		host := f.hosts[string(r.Host)]
		if p = f.byID[processID{host, r.PID}]; p == nil {
			p = f.mendHeader(r, host)
		}
	}
	if p.restartsAt(r) {
		p = f.newProcess(p.host, r.PID)
	}
	f.current = p
	return p
}

// mendHeader finds the process behind a header not seen before. Torn output glues text to the
// front of a host name or takes some away, and the process id then tells which host it was.
func (f *folder) mendHeader(r *parse.Record, host *hostFold) *processFold {
	other := f.byPID[r.PID]
	longer := other != nil && r.PID != 0 && endsWith(other.host.name, r.Host)
	if longer && len(r.Host) > 0 && (other.cleanLines == 0 || other.lines == 1 && (host != nil || !other.Began)) {
		delete(f.byID, processID{other.host, r.PID})
		other.host = f.hostNamed(string(r.Host))
		f.byID[processID{other.host, r.PID}] = other
		return other
	}
	// Hosts such as "a1" and "aa1" may run the same pid, so a name stands once a process has begun under it.
	if !r.Glued && (host != nil && host.began || beginsProcess(r)) {
		return f.newProcess(f.hostNamed(string(r.Host)), r.PID)
	}
	for start := 1; start < len(r.Host); start++ {
		if shorter := f.hosts[string(r.Host[start:])]; shorter != nil {
			if p := f.byID[processID{shorter, r.PID}]; p != nil {
				return p
			}
			if host == nil && r.Glued {
				host = shorter
			}
		}
	}
	if longer {
		return other
	}
	if host == nil {
		host = f.hostNamed(string(r.Host))
	}
	return f.newProcess(host, r.PID)
}

func endsWith(name string, end []byte) bool {
	return len(name) >= len(end) && name[len(name)-len(end):] == string(end)
}

// beginsProcess reports whether a record is one of those that a process prints once, at its start.
func beginsProcess(r *parse.Record) bool {
	switch detail := r.Detail.(type) {
	case parse.Driver:
		return true
	case *parse.NetList:
		return detail.Bootstrap.Name != ""
	}
	return false
}

func (f *folder) hostNamed(name string) *hostFold {
	if f.hosts[name] == nil {
		f.hosts[name] = &hostFold{name: name}
	}
	return f.hosts[name]
}

func (f *folder) newProcess(host *hostFold, pid int32) *processFold {
	p := &processFold{processLog: &processLog{Process: Process{PID: int(pid)}}, host: host}
	f.byID[processID{host, pid}], f.byPID[pid] = p, p
	f.processes = append(f.processes, p)
	f.noteSize(len(f.processes))
	return p
}

// restartsAt reports whether a record is the start of another process with the same name and id, as containers have.
func (p *processFold) restartsAt(r *parse.Record) bool {
	if p.PID == 0 {
		return false
	}
	switch detail := r.Detail.(type) {
	case parse.Driver:
		return p.Driver.Known() && len(p.ranks) > 0
	case *parse.NetList:
		return detail.Network == "" && p.sawBootstrap && (len(p.ranks) > 0 || detail.Bootstrap.Address != p.Bootstrap.Value.Address)
	}
	return false
}

// settleHosts moves processes off the names that only torn lines have shown.
func (f *folder) settleHosts() {
	cleanLines := map[*hostFold]int{}
	for _, p := range f.processes {
		cleanLines[p.host] += p.cleanLines
	}
	for _, p := range f.processes {
		const fewLines, fewAmong = 3, 10
		own, name := cleanLines[p.host], p.host.name
		if own == 0 && !p.host.began {
			p.host = f.hostNamed("")
		}
		for start := 1; start < len(name); start++ {
			shorter := f.hosts[name[start:]]
			if shorter == nil {
				continue
			}
			twin := f.byID[processID{shorter, int32(p.PID)}]
			if twin != nil && twin.lines > p.lines*fewAmong || cleanLines[shorter] > own*fewAmong && (own == 0 || own <= fewLines && !p.Began) {
				p.host = shorter
				break
			}
		}
	}
}

// maxShared bounds what a host holds for its processes to share.
const maxShared = 256

// firstToPrint reports whether no process of the host has printed this kind of message yet.
func (h *hostFold) firstToPrint(shape uint32) bool {
	if len(h.shapes) == maxShared || slices.Contains(h.shapes, shape) {
		return false
	}
	h.shapes = append(h.shapes, shape)
	return true
}

func (h *hostFold) knownSetting(name, value string) *parse.Setting {
	for _, setting := range h.settings {
		if setting.Name == name && setting.Value == value {
			return setting
		}
	}
	return nil
}

func (h *hostFold) sharedSetting(setting *parse.Setting) *parse.Setting {
	if known := h.knownSetting(setting.Name, setting.Value); known != nil {
		return known
	}
	if len(h.settings) < maxShared {
		h.settings = append(h.settings, setting)
	}
	return setting
}

func (h *hostFold) knownList(text string) *deviceList {
	for _, list := range h.lists {
		if list.text == text {
			return list
		}
	}
	return nil
}

func (h *hostFold) sharedList(list *deviceList) *deviceList {
	if known := h.knownList(list.text); known != nil {
		return known
	}
	if len(h.lists) < maxShared {
		h.lists = append(h.lists, list)
	}
	return list
}

func (h *hostFold) envOf(settings []*parse.Setting) Env {
	if len(settings) == 0 {
		return nil
	}
	if !slices.Equal(settings, h.envSettings) {
		h.env, h.envSettings = make(Env, len(settings)), settings
		for _, setting := range settings {
			h.env[setting.Name] = logged(setting.Value, setting.Line)
		}
	}
	return h.env
}
