package rules

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// setting is one value of one variable, wherever the inputs show it.
type setting struct {
	name, value string
	line        parse.Line // zero for --env
	// hosts printed it. It is empty for a value that only a command line, a file or --env gives.
	hosts []*model.Host
}

// String returns NAME=value.
func (s *setting) String() string { return s.name + "=" + words.Printable(s.value) }

// number reads the value as NCCL reads a numeric variable.
func (s *setting) number() (int, bool) {
	n, err := strconv.ParseInt(strings.TrimSpace(s.value), 0, 0)
	return int(n), err == nil
}

// indexSettings lists each variable's values, those that processes printed first.
func indexSettings(job *model.Job) map[string][]*setting {
	byName := map[string][]*setting{}
	byValue := map[[2]string]*setting{}
	add := func(name, value string, line parse.Line, host *model.Host) {
		s := byValue[[2]string{name, value}]
		if s == nil {
			s = &setting{name: name, value: value}
			byValue[[2]string{name, value}], byName[name] = s, append(byName[name], s)
		}
		if s.line.Text == "" {
			s.line = line
		}
		if host != nil && (len(s.hosts) == 0 || s.hosts[len(s.hosts)-1] != host) {
			s.hosts = append(s.hosts, host)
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

// setting returns a variable's first value that passes a test, or nil.
func (s *survey) setting(name string, test func(*setting) bool) *setting {
	if i := slices.IndexFunc(s.settings[name], test); i >= 0 {
		return s.settings[name][i]
	}
	return nil
}

// settingOn returns the variable as one host ran with it, or nil.
func (s *survey) settingOn(n *node, name string) *setting {
	all := s.settings[name]
	if len(all) == 0 {
		return nil
	}
	if value, ok := n.Printed(name); ok {
		return &setting{name: name, value: value.Value, line: value.Line}
	}
	// The values that no process printed come last.
	if len(all[len(all)-1].hosts) == 0 {
		return all[len(all)-1]
	}
	return nil
}

// switchOn returns the first of these variables whose value on a host passes a test, or nil.
func (s *survey) switchOn(n *node, test func(*setting) bool, names ...string) *setting {
	for _, name := range names {
		if found := s.settingOn(n, name); found != nil && test(found) {
			return found
		}
	}
	return nil
}

func anyValue(s *setting) bool { return s.value != "" }

func isOne(s *setting) bool {
	n, ok := s.number()
	return ok && n == 1
}

func isZero(s *setting) bool {
	n, ok := s.number()
	return ok && n == 0
}

// level reads NCCL_P2P_LEVEL and NCCL_NET_GDR_LEVEL, which take a path type or an older number.
func (s *setting) level() (parse.PathType, bool) {
	if n, ok := s.number(); ok && n >= 0 {
		numbered := []parse.PathType{parse.PathLOC, parse.PathPIX, parse.PathPXB, parse.PathPHB, parse.PathSYS}
		return numbered[min(n, len(numbered)-1)], true
	}
	return parsed.PathTypeNamed(s.value)
}

func isLevelOff(s *setting) bool {
	level, ok := s.level()
	return ok && level == parse.PathLOC
}

// quote returns the line that shows a setting or, for one given with --env, the start of the run that it applies to.
func (s *survey) quote(found *setting) parse.Line {
	if found.line.Seen() {
		return found.line
	}
	var start parse.Line
	for _, benchmark := range s.job.Benchmarks {
		start = cmp.Or(start, benchmark.Table.Start)
	}
	for _, n := range s.nodes {
		if len(n.Host.Processes) > 0 {
			return cmp.Or(start, n.Host.Processes[0].First.Line())
		}
	}
	return start
}

// givenByFlag says which of the variables that a finding names stand in no input.
func (s *survey) givenByFlag(f Finding) string {
	const source = "given with --env, and no input shows"
	var names []string
	for name, value := range s.job.Env {
		logged := slices.ContainsFunc(s.settings[name], func(found *setting) bool { return found.value == value.Value && found.line.Seen() })
		if !logged && strings.Contains(f.Message+" "+f.Detail, name+"=") {
			names = append(names, name)
		}
	}
	if len(names) == 0 || strings.Contains(f.Detail, source) {
		return ""
	}
	slices.Sort(names)
	return words.List(names) + agree(len(names), " was "+source+" it.", " were "+source+" them.")
}
