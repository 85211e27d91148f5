package model

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Setting is one value of one variable, wherever the inputs show it.
type Setting struct {
	Name, Value string
	Line        parse.Line // zero for --env
	// Hosts printed it. It is empty for a value that only a command line, a file or --env gives.
	Hosts []*Host
}

// String returns NAME=value.
func (s *Setting) String() string { return s.Name + "=" + words.Printable(s.Value) }

// Number reads the value as NCCL reads a numeric variable.
func (s *Setting) Number() (int, bool) {
	n, err := strconv.ParseInt(strings.TrimSpace(s.Value), 0, 0)
	return int(n), err == nil
}

// Level reads NCCL_P2P_LEVEL and NCCL_NET_GDR_LEVEL, which take a path type or an older number.
func (s *Setting) Level() (parse.PathType, bool) {
	if n, ok := s.Number(); ok && n >= 0 {
		numbered := []parse.PathType{parse.PathLOC, parse.PathPIX, parse.PathPXB, parse.PathPHB, parse.PathSYS}
		return numbered[min(n, len(numbered)-1)], true
	}
	return parsed.PathTypeNamed(s.Value)
}

// Allows reports whether a value of NCCL_PROTO, in the old grammar or the new, turns a protocol on for any collective.
func (s *Setting) Allows(protocol parse.Protocol) bool {
	for _, version := range []parse.Version{parse.NewVersion(2, 23, 4), parse.NewVersion(2, 24, 3)} {
		selected, _ := parsed.SelectProtocols(s.Value, version) // one that NCCL refuses turns nothing on
		for _, collective := range []parse.Collective{parse.AllReduce, parse.AllGather, parse.ReduceScatter,
			parse.Broadcast, parse.Reduce} {
			if on, _ := selected.Sets(collective, string(protocol)); on {
				return true
			}
		}
	}
	return false
}

// indexSettings lists each variable's values, those that processes printed first.
func indexSettings(job *Job) map[string][]*Setting {
	byName := map[string][]*Setting{}
	byValue := map[[2]string]*Setting{}
	add := func(name, value string, line parse.Line, host *Host) {
		s := byValue[[2]string{name, value}]
		if s == nil {
			s = &Setting{Name: name, Value: value}
			byValue[[2]string{name, value}], byName[name] = s, append(byName[name], s)
		}
		if s.Line.Text == "" {
			s.Line = line
		}
		if host != nil && (len(s.Hosts) == 0 || s.Hosts[len(s.Hosts)-1] != host) {
			s.Hosts = append(s.Hosts, host)
		}
	}
	for _, host := range job.Hosts {
		for i, process := range host.Processes {
			if i > 0 && process.Setup == host.Processes[i-1].Setup {
				continue
			}
			for name, value := range process.Env {
				add(name, value.Value, value.Line, host)
			}
		}
	}
	for _, benchmark := range job.Benchmarks {
		for _, s := range benchmark.Table.Settings {
			add(s.Name, s.Value, s.Line, nil)
		}
	}
	for name, value := range job.Env {
		add(name, value.Value, value.Line, nil)
	}
	return byName
}

// Setting returns a variable's first value that passes a test, or nil.
func (o *Overview) Setting(name string, test func(*Setting) bool) *Setting {
	if i := slices.IndexFunc(o.Settings[name], test); i >= 0 {
		return o.Settings[name][i]
	}
	return nil
}

// SettingOn returns the variable as one host ran with it, or nil.
func (o *Overview) SettingOn(n *Node, name string) *Setting {
	all := o.Settings[name]
	if len(all) == 0 {
		return nil
	}
	if value, ok := n.Printed(name); ok {
		return &Setting{Name: name, Value: value.Value, Line: value.Line}
	}
	// The values that no process printed come last.
	if len(all[len(all)-1].Hosts) == 0 {
		return all[len(all)-1]
	}
	return nil
}
