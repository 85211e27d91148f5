package input

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/summary"
)

var (
	errEmptyFolder = errors.New("the folder holds no files")
	errLinkOut     = errors.New("this link leads out of the archive; pack what it leads to, as tar -h does")
)

func leavesArchive(member, target string) bool {
	return path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(member), target))
}

var (
	// runMark is what sets apart the names of the runs of one series: a number or a collective.
	runMark = regexp.MustCompile(`\d+|all[_-]?(?:reduce|gather|to[_-]?all)|reduce[_-]?scatter|send[_-]?recv|broadcast`)
	// logName is a name that text goes by, so that binary content under it is damage.
	logName = regexp.MustCompile(`\.(?:log|out|err)$`)
)

// seriesOf returns what the runs of one series share of their names: "pair#.log".
func seriesOf(name string) string {
	return runMark.ReplaceAllString(strings.ToLower(filepath.Base(name)), "#")
}

// runNames knows what the files that hold nccl-tests output are called.
type runNames struct {
	files, folders    map[string]bool // by seriesOf
	extensions, hosts map[string]bool
	// silent counts, by series, the processes that print nothing: all but the first of each run.
	silent map[string]int
}

func runNamesOf(summaries []*summary.Summary) runNames {
	names := runNames{
		files: map[string]bool{}, folders: map[string]bool{}, extensions: map[string]bool{}, hosts: map[string]bool{},
		silent: map[string]int{},
	}
	for _, summary := range summaries {
		tables, name := summary.Input.Documents.Tables, summary.Input.Path
		if len(tables) == 0 {
			continue
		}
		names.files[seriesOf(name)], names.folders[seriesOf(filepath.Dir(name))] = true, true
		names.extensions[filepath.Ext(name)] = true
		for _, device := range tables[0].Devices {
			names.hosts[device.Host] = true
		}
		// Two processes are too few to tell a file for each process from a file for each run.
		if processes := tables[0].Ranks / max(1, tables[0].Threads*tables[0].GPUsPerThread); processes > 2 {
			names.silent[seriesOf(name)] += processes - 1
		}
	}
	return names
}

// endsAlike reports whether a name ends in .log or .out as that of a run does, and is not that of a standard error.
func (n runNames) endsAlike(series string) bool {
	return n.extensions[filepath.Ext(series)] && logName.MatchString(series) && !strings.Contains(series, "err")
}

// isOfHost reports whether a file is named after a host that took part in a run.
func (n runNames) isOfHost(name string) bool {
	base := filepath.Base(name)
	stem := strings.TrimSuffix(base, filepath.Ext(base))
	return n.hosts[stem] ||
		slices.ContainsFunc(strings.FieldsFunc(stem, func(r rune) bool { return r == '.' || r == '_' }),
			func(part string) bool { return n.hosts[part] })
}

// markClutter tells the files that are no part of a run from those that may be all that a run left. One with nothing of
// NCCL in it is the latter if it is named like a file that holds a run, unless each process or host had a file.
func markClutter(skipped []Skipped, summaries []*summary.Summary) []Skipped {
	if len(skipped) == 0 {
		return nil
	}
	runs, count := runNamesOf(summaries), map[string]int{}
	for _, file := range skipped {
		count[seriesOf(file.Path)]++
	}
	var marked []Skipped
	for _, file := range skipped {
		series := seriesOf(file.Path)
		likeRun := runs.files[series] || errors.Is(file, errEmpty) && runs.endsAlike(series)
		likeRun = likeRun && count[series] != runs.silent[series] && !runs.isOfHost(file.Path)
		switch {
		case errors.Is(file, errEmptyFolder) && (!runs.folders[series] || !strings.Contains(series, "#")):
			continue
		case errors.Is(file, errBinary):
			file.Clutter = !likeRun && !logName.MatchString(file.Path)
		case errors.Is(file, ErrUnrelated), errors.Is(file, errEmpty), errors.Is(file, errReport):
			if file.Clutter = !likeRun || errors.Is(file, errReport); !file.Clutter {
				file.Cause = fmt.Errorf("%w, although it is named like a file that holds a run", file.Cause)
			}
		}
		marked = append(marked, file)
	}
	return marked
}

// abridge keeps a folder full of clutter from filling the screen. All other files are named.
func abridge(skipped []Skipped) []Skipped {
	const maxNamed = 20
	var named []Skipped
	clutter, last := 0, 0
	for _, file := range skipped {
		if file.Clutter {
			if clutter++; clutter > maxNamed {
				continue
			}
			last = len(named)
		}
		named = append(named, file)
	}
	if clutter > maxNamed {
		named[last].Cause = fmt.Errorf("%w (and %d more files are empty, binary or unrelated)",
			named[last].Cause, clutter-maxNamed)
	}
	return named
}
