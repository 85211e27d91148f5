package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// switchOn returns the first of these variables whose value on a host passes a test, or nil.
func (s *scope) switchOn(n *model.Node, test func(*model.Setting) bool, names ...string) *model.Setting {
	for _, name := range names {
		if found := s.SettingOn(n, name); found != nil && test(found) {
			return found
		}
	}
	return nil
}

func anyValue(s *model.Setting) bool { return s.Value != "" }

func isOne(s *model.Setting) bool {
	n, ok := s.Number()
	return ok && n == 1
}

func isZero(s *model.Setting) bool {
	n, ok := s.Number()
	return ok && n == 0
}

func isLevelOff(s *model.Setting) bool {
	level, ok := s.Level()
	return ok && level == parse.PathLOC
}

// quote returns the line that shows a setting or, for one given with --env, the start of the run that it applies to.
func (s *scope) quote(found *model.Setting) parse.Line {
	if found.Line.Seen() {
		return found.Line
	}
	var start parse.Line
	for _, benchmark := range s.job.Benchmarks {
		start = cmp.Or(start, benchmark.Table.Start)
	}
	for _, n := range s.Nodes {
		if len(n.Host.Processes) > 0 {
			return cmp.Or(start, n.Host.Processes[0].First.Line())
		}
	}
	return start
}

// givenByFlag says which of the variables that a finding names stand in no input.
func (s *scope) givenByFlag(f Finding) string {
	const source = "given with --env, and no input shows"
	var names []string
	for name, value := range s.job.Env {
		logged := slices.ContainsFunc(s.Settings[name], func(found *model.Setting) bool {
			return found.Value == value.Value && found.Line.Seen()
		})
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
