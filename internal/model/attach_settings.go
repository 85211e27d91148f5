package model

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// looseSettings holds the variables that no run printed or was seen to start with: those of scripts, nccl.conf and
// saved environments. In a folder of runs, each such file speaks only for the runs beside it.
type looseSettings struct {
	all settingsByName
	// ofRun holds those that are tied to one file of tables, and has an entry for each such file.
	ofRun map[string]settingsByName
	// ofFolder holds those for every run below a folder.
	ofFolder map[string]settingsByName
}

type settingsByName map[string][]parsed.Setting

func addSettings(to map[string]settingsByName, key string, settings []parsed.Setting) {
	if to[key] == nil {
		to[key] = settingsByName{}
	}
	for _, setting := range settings {
		// Thousands of hosts may state one value.
		if others := to[key][setting.Name]; len(others) != 1 || others[0].Value != setting.Value || others[0].Source != setting.Source {
			to[key][setting.Name] = append(others, setting)
		}
	}
}

// envNear returns the loose variables that hold at a line, each with the value that stands nearest to it.
func (s *looseSettings) envNear(line parse.Line) facts.Env {
	sources := []settingsByName{s.all}
	if own, isRun := s.ofRun[line.Path]; isRun {
		sources = []settingsByName{own}
		for _, folder := range foldersAbove(line.Path) {
			sources = append(sources, s.ofFolder[folder])
		}
	}
	env, setIn := facts.Env{}, map[string]parsed.SettingSource{}
	for _, source := range slices.Backward(sources) {
		for name, settings := range source {
			setting, _ := nearest(line, strongest(settings), func(s parsed.Setting) parse.Line { return s.Line })
			if !env[name].Known() || setting.Source <= setIn[name] {
				env[name], setIn[name] = facts.FromLog(setting.Value, setting.Line), setting.Source
			}
		}
	}
	return env
}

// strongest leaves out the settings of a variable that NCCL would pass over: nccl.conf yields to the environment.
func strongest(settings []parsed.Setting) []parsed.Setting {
	first := slices.MinFunc(settings, func(a, b parsed.Setting) int { return int(a.Source - b.Source) })
	yields := func(s parsed.Setting) bool { return s.Source > first.Source }
	if !slices.ContainsFunc(settings, yields) {
		return settings
	}
	return slices.DeleteFunc(slices.Clone(settings), yields)
}

// VariablesOf returns the variables that a benchmark ran with, as far as the inputs show.
func (j *Job) VariablesOf(b *Benchmark) facts.Env {
	if b.Cluster != nil {
		return b.Cluster.Env
	}
	env := j.inventory.envNear(b.Table.Start)
	for _, setting := range b.Table.Settings {
		env[setting.Name] = facts.FromLog(setting.Value, setting.Line)
	}
	if b.Communicator != nil && len(b.Communicator.Ranks) > 0 {
		maps.Copy(env, b.Communicator.Ranks[0].Process.Env)
	}
	return env
}

// looseIn returns the variables of a file that belong to none of its tables.
func looseIn(documents *parsed.Documents) []parsed.Setting {
	if len(documents.Settings) == 0 {
		return nil
	}
	ofTable := map[parsed.Setting]bool{}
	for _, table := range documents.Tables {
		for _, setting := range table.Settings {
			ofTable[setting] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(documents.Settings), func(s parsed.Setting) bool { return ofTable[s] })
}

// tieSettings gives each file of variables to the runs that its name points to or, if it points to none, to all the
// runs of the nearest folder that has any.
func tieSettings(j *Job) looseSettings {
	s := looseSettings{all: settingsByName{}, ofRun: map[string]settingsByName{}, ofFolder: map[string]settingsByName{}}
	runs := runFiles{below: map[string][]string{}, byWord: map[string]map[string][]string{}}
	for _, input := range j.Inputs {
		if len(input.Documents.Tables) > 0 {
			s.ofRun[input.Path] = nil
			runs.add(input.Path)
		}
	}
	type untied struct {
		input  *Input
		folder string
	}
	var left []untied
	tiedNames := map[string]bool{}
	for _, input := range j.Inputs {
		settings := looseIn(input.Documents)
		for _, setting := range settings {
			s.all[setting.Name] = append(s.all[setting.Name], setting)
		}
		if len(settings) == 0 || len(s.ofRun) == 0 {
			continue
		}
		folder := runs.nearestFolder(input.Path)
		own := runs.namedBy(input.Path, folder)
		if len(input.Documents.Tables) > 0 {
			own = []string{input.Path}
		} else if input.Host != nil || len(own) > 1 && namesOneHost(input.Path, j.Hosts) {
			own = nil // what was saved on a host is not of some of its runs
		}
		for _, path := range own {
			addSettings(s.ofRun, path, settings)
		}
		if own == nil {
			left = append(left, untied{input, folder})
		}
		if own != nil || folder == folderOf(input.Path) && len(runs.below[folder]) < len(s.ofRun) {
			tiedNames[namePattern(input.Path)] = true
		}
	}
	for _, file := range left {
		// Where its namesakes each belong to a run, it is of a run that left no table.
		besideRuns := file.folder == folderOf(file.input.Path) && len(runs.below[file.folder]) < len(s.ofRun)
		if besideRuns || !tiedNames[namePattern(file.input.Path)] {
			addSettings(s.ofFolder, file.folder, looseIn(file.input.Documents))
		}
	}
	if len(s.ofRun) == 1 {
		clear(s.ofRun) // everything is about the one run, wherever it lies
	}
	return s
}

// runFiles indexes the files that hold tables.
type runFiles struct {
	below map[string][]string
	// byWord holds, for a folder, the files below it by each word of their path. It is filled as needed.
	byWord map[string]map[string][]string
}

func (r runFiles) add(path string) {
	for _, folder := range foldersAbove(path) {
		r.below[folder] = append(r.below[folder], path)
	}
}

// foldersAbove lists the folders of a path from the nearest, and last "", which holds every path.
func foldersAbove(path string) []string {
	var folders []string
	for folder := folderOf(path); folder != ""; folder = folderOf(folder[:len(folder)-1]) {
		folders = append(folders, folder)
	}
	return append(folders, "")
}

func (r runFiles) nearestFolder(path string) string {
	folders := foldersAbove(path)
	return folders[slices.IndexFunc(folders, func(folder string) bool { return len(r.below[folder]) > 0 })]
}

// namedBy returns the runs below a folder whose paths have all the telling words of a file's path:
// slurm-1234.out for env-1234.txt. A word tells if some of the runs have it, and not all.
func (r runFiles) namedBy(path, folder string) []string {
	if r.byWord[folder] == nil {
		r.byWord[folder] = map[string][]string{}
		for _, run := range r.below[folder] {
			for _, word := range pathWords(run, folder) {
				r.byWord[folder][word] = append(r.byWord[folder][word], run)
			}
		}
	}
	index := r.byWord[folder]
	telling := slices.DeleteFunc(pathWords(path, folder), func(word string) bool {
		return len(index[word]) == 0 || len(index[word]) == len(r.below[folder])
	})
	if len(telling) == 0 {
		return nil
	}
	rarest := slices.MinFunc(telling, func(a, b string) int { return len(index[a]) - len(index[b]) })
	var named, exactly []string
	for _, run := range index[rarest] {
		words := pathWords(run, folder)
		if slices.ContainsFunc(telling, func(word string) bool { return !slices.Contains(words, word) }) {
			continue
		}
		if named = append(named, run); withoutExtension(run) == withoutExtension(path) {
			exactly = append(exactly, run)
		}
	}
	if exactly != nil {
		return exactly
	}
	return named
}

func withoutExtension(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

// commonWords say what kind of file something is, and not of which run.
var commonWords = []string{
	"nccl", "rccl", "test", "tests", "perf", "run", "job", "slurm", "env", "conf", "log", "logs",
	"out", "err", "txt", "sh",
}

// pathWords returns the words of a path below a folder, each once.
func pathWords(path, folder string) []string {
	below := strings.TrimPrefix(strings.TrimPrefix(withoutExtension(path), "./"), folder)
	words := strings.FieldsFunc(strings.ToLower(below),
		func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	words = slices.DeleteFunc(words, func(word string) bool { return slices.Contains(commonWords, word) })
	return slices.Compact(slices.Sorted(slices.Values(words)))
}

// namePattern is a file's name without its digits, which its namesakes share.
func namePattern(path string) string {
	return strings.Join(strings.FieldsFunc(filepath.Base(path), unicode.IsDigit), "")
}

// namesOneHost reports whether a path holds the name of one host, and of no other.
func namesOneHost(path string, hosts []*Host) bool {
	named := 0
	for _, host := range hosts {
		before, after, found := strings.Cut(path, host.Name)
		continues := strings.IndexFunc(after, unicode.IsDigit) == 0
		if found && host.Name != "" && !continues && strings.TrimRightFunc(before, unicode.IsLetter) == before {
			named++
		}
	}
	return named == 1
}
