package format

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// maxSettings bounds the variables of one environment.
const maxSettings = 512

// Environment follows the NCCL variables that the commands in a file export, between the runs that it holds.
type Environment struct {
	exported    []parsed.Setting // in effect now
	sinceRun    []string         // variables first exported since the last test began
	runsStarted bool
	changed     map[string]bool // variables that had several values, or were first set between runs
}

// WithSetting returns settings with one replaced or added. It never changes the slice it is given.
func WithSetting(settings []parsed.Setting, setting parsed.Setting) []parsed.Setting {
	i := slices.IndexFunc(settings, func(other parsed.Setting) bool { return other.Name == setting.Name })
	if i >= 0 && settings[i].Value == setting.Value || i < 0 && len(settings) >= maxSettings {
		return settings
	}
	if i < 0 {
		return append(slices.Clip(settings), setting)
	}
	settings = slices.Clone(settings)
	settings[i] = setting
	return settings
}

// Export sets a variable for the runs to come.
func (s *Environment) Export(setting parsed.Setting) {
	i := slices.IndexFunc(s.exported, func(other parsed.Setting) bool { return other.Name == setting.Name })
	if i >= 0 && s.exported[i].Value != setting.Value && s.runsStarted {
		s.noteChange(setting.Name)
	} else if i < 0 && s.runsStarted && len(s.sinceRun) < maxSettings {
		s.sinceRun = append(s.sinceRun, setting.Name)
	}
	s.exported = WithSetting(s.exported, setting)
}

// Unset removes variables for the runs to come.
func (s *Environment) Unset(names []string) {
	s.exported = slices.DeleteFunc(slices.Clone(s.exported), func(setting parsed.Setting) bool {
		return slices.Contains(names, setting.Name)
	})
}

func (s *Environment) noteChange(name string) {
	if s.changed == nil {
		s.changed = map[string]bool{}
	}
	s.changed[name] = true
}

// Start returns the variables in effect for a run that begins, under those of its own command.
func (s *Environment) Start(own []parsed.Setting) []parsed.Setting {
	s.runsStarted = true
	for _, name := range s.sinceRun {
		s.noteChange(name)
	}
	s.sinceRun = nil
	settings := s.exported
	for _, setting := range own {
		settings = WithSetting(settings, setting)
	}
	return settings
}

// Close returns the variables that hold for the whole file. Those of a last command whose output is elsewhere count
// only if the file holds no run.
func (s *Environment) Close(ofLastCommand []parsed.Setting) []parsed.Setting {
	if !s.runsStarted {
		for _, setting := range ofLastCommand {
			s.Export(setting)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.exported), func(setting parsed.Setting) bool {
		return s.changed[setting.Name]
	})
}

var ncclVariable = regexp.MustCompile(`^\w*[NR]CCL_\w+$`)

// credential fits what a site may have named after NCCL, and none of NCCL's own settings.
var credential = regexp.MustCompile(`(?i)TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|_KEY$|APIKEY`)

// scriptsOwn fits the variables in which a script gathers a command, its options or an address with a password.
var scriptsOwn = regexp.MustCompile(`_(?:ARGS|CMD|COMMAND|OPTS|OPTIONS|ENVS?|VARS|EXPORTS?|UR[LI])$`)

// IsVariable reports whether a name is that of a setting of NCCL, RCCL or one of their plugins or callers.
func IsVariable(name string) bool {
	return strings.Contains(name, "CCL_") && ncclVariable.MatchString(name) &&
		!credential.MatchString(name) && !scriptsOwn.MatchString(name)
}
