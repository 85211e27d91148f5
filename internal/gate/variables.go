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
	check := Check{ID: "variables", Subject: pattern.String(), Status: Passed, Message: pattern.String() + " is " + notSet}
	switch {
	case len(offenders) > 0:
		check.Status, check.Evidence = Failed, []parse.Line{offence.line}
		check.Message = fmt.Sprintf("%s is %s", pattern.name, offence.value)
		if check.Hosts = slices.DeleteFunc(unique(offenders), equals("")); len(check.Hosts) > 0 {
			check.Message += " on " + words.Hosts(check.Hosts)
		}
		check.Message += fmt.Sprintf(", and the policy %s %s", map[bool]string{true: "requires", false: "forbids"}[required], pattern)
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

// settings returns a variable's value on each host that logs its variables, or else for the job as a whole.
func (j *judge) settings(pattern variablePattern) []sighting {
	jobWide, stated := j.job.Env[pattern.name]
	if !diff.LogsVariables(j.result) {
		if stated {
			return []sighting{{value: jobWide.Value, line: jobWide.Line}}
		}
		if slices.ContainsFunc(j.result.Inputs, func(in ncclscope.Input) bool { return !j.ran && slices.Contains(in.Kinds, parse.KindSettings) }) {
			return []sighting{{value: notSet}}
		}
		return nil
	}
	var seen []sighting
	for _, host := range j.job.Hosts {
		setting := jobWide
		for _, process := range host.Processes {
			if alias, ok := loggedAs[pattern.name]; ok && process.Env[alias.name].Value == alias.value {
				setting = process.Env[alias.name]
				setting.Value = "1"
			}
			setting = process.Env[pattern.name].Or(setting)
		}
		if !setting.Known() {
			setting.Value = notSet
		}
		if len(host.Processes) > 0 {
			seen = append(seen, sighting{value: setting.Value, host: host.Name, line: setting.Line})
		}
	}
	return seen
}
