package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/diff"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// collectVariables allows for NCCL, which logs a variable only once it reads it.
const collectVariables = "Run with NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,ENV, or add the folder of ncclscope collect."

func (j *judge) checkVariables() {
	for _, pattern := range j.Policy.required {
		j.checkVariable(pattern, true)
	}
	for _, pattern := range j.Policy.forbidden {
		j.checkVariable(pattern, false)
	}
}

func (j *judge) checkVariable(pattern variablePattern, required bool) {
	var offenders []string
	var offence sighting
	seen := j.settings(pattern)
	for _, s := range seen {
		if matches := s.value != notSet && (pattern.anyValue || strings.EqualFold(s.value, pattern.value)); matches != required {
			offenders, offence = append(offenders, s.host), s
		}
	}
	check := Check{
		ID: "variables", Subject: pattern.String(), Status: Passed, Message: pattern.String() + " is " + notSet,
	}
	switch {
	case len(offenders) > 0:
		check.Status, check.Evidence = Failed, []parse.Line{offence.line}
		check.Message = fmt.Sprintf("%s is %s", pattern.name, offence.value)
		if check.Hosts = slices.DeleteFunc(unique(offenders), equals("")); len(check.Hosts) > 0 {
			check.Message += " on " + words.Hosts(check.Hosts)
		}
		check.Message += fmt.Sprintf(", and the policy %s %s",
			map[bool]string{true: "requires", false: "forbids"}[required], pattern)
	case len(seen) == 0:
		j.needsRun(Check{ID: check.ID, Subject: check.Subject, Message: "no input shows whether " + pattern.name + " is set", Advice: collectVariables})
		return
	case required:
		check.Message = pattern.String() + " is set"
	}
	j.add(check)
}

const notSet = "not set"

// loggedAs holds the settings that NCCL logs under another name.
var loggedAs = map[string]variablePattern{
	"NCCL_P2P_DISABLE": {name: "NCCL_P2P_LEVEL", value: "LOC"},
}

// settings returns every value of a variable, wherever it stands: in a log, in a file, on a command line or in --env.
// A host whose log would show the variable and does not has it "not set", unless the job as a whole has it.
func (j *judge) settings(pattern variablePattern) []sighting {
	var seen []sighting
	alias := loggedAs[pattern.name]
	for _, o := range j.result.Observations {
		switch {
		case o.Subject != ncclscope.SubjectVariable:
		case o.Name == pattern.name:
			seen = append(seen, sightingsOf(o)...)
		case o.Name == alias.name && o.Value == alias.value:
			o.Value = "1"
			seen = append(seen, sightingsOf(o)...)
		}
	}
	shownOn := map[string]bool{}
	for _, s := range seen {
		shownOn[s.host] = true
	}
	if jobWide, stated := j.result.Variables[pattern.name]; stated && !shownOn[""] {
		listed := observed(j.result, ncclscope.SubjectEnvironment)
		if !slices.ContainsFunc(listed, func(s sighting) bool { return shownOn[s.host] }) {
			return append(seen, sighting{value: jobWide})
		}
		// It is from the listings of some hosts, which then speak for their hosts alone.
		for _, s := range listed {
			if !shownOn[s.host] {
				seen = append(seen, sighting{value: notSet, host: s.host})
			}
		}
		return seen
	}
	listsVariables := func(in ncclscope.Input) bool { return slices.Contains(in.Kinds, parse.KindSettings) }
	switch {
	case shownOn[""]:
	case diff.LogsVariables(j.result):
		for _, host := range j.result.Hosts {
			if host.Logged && !shownOn[host.Name] {
				seen = append(seen, sighting{value: notSet, host: host.Name})
			}
		}
	case !j.ran && len(seen) == 0 && slices.ContainsFunc(j.result.Inputs, listsVariables):
		return []sighting{{value: notSet}}
	}
	return seen
}
