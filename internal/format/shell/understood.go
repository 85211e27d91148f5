package shell

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// A command may hold tokens and passwords. Evidence quotes only the stretch that was read, and a bundle
// holds a command that is made up again from the settings, the programs and the options that were understood.

var (
	// nextAssignment is where one word goes on with another variable, as in a list or a quoted command.
	nextAssignment = regexp.MustCompile(`[,;&|\s]+[A-Za-z_]\w*=`)
	testOption     = regexp.MustCompile(`^(?:-[A-Za-z]|--[a-z_]+)$`)
	testValue      = regexp.MustCompile(`^(?:` + testValues + `)$`)
	testSetting    = regexp.MustCompile(`^(?:-[A-Za-z]|--[a-z_]+=)(?:` + testValues + `)$`)
	listingOption  = regexp.MustCompile(`^(?:topo|topology|nvlink|-{1,2}[A-Za-z][\w-]{0,15}|[rwnap])$`)
)

const testValues = `\d{1,12}[KMGkmg]?|all|sum|prod|min|max|avg|mulsum|float|half|double|bfloat16|u?int\d+`

// assignmentsIn splits a word before each variable that it sets.
func assignmentsIn(word string) (parts []string) {
	for {
		next := nextAssignment.FindStringIndex(word)
		if next == nil {
			return append(parts, word)
		}
		parts, word = append(parts, word[:next[0]]), strings.TrimLeft(word[next[0]:], ",;&| \t")
	}
}

// quote returns the word's line, with only the stretch that sets a variable.
func (w commandWord) quote(name, value string) parse.Line {
	line, start := w.line, w.at+max(0, strings.Index(w.source[w.at:], name))
	line.Text = name
	for _, form := range []string{"=" + value, `="` + value + `"`, "='" + value + "'", " " + value, "="} {
		if !strings.HasPrefix(w.source[start:], name+form) {
			continue
		}
		end := start + len(name+form)
		for _, lead := range []string{"export ", "-x "} {
			start -= len(w.source[:start]) - len(strings.TrimSuffix(w.source[:start], lead))
		}
		line.Text = format.Stretch(w.source, start, end)
		break
	}
	return line
}

// quoteTest returns the line of the test program at a place, with only its name and the options that follow directly.
func (b *commandBlock) quoteTest(at int) parse.Line {
	program := b.words[at]
	name := nccltests.ProgramsIn(program.text)[0]
	start := program.at + max(0, strings.Index(program.source[program.at:], name))
	end := min(start+len(name), len(program.source))
	for i := at + 1; b.isTestOption(i) && strings.HasPrefix(program.source[end:], " "+b.words[i].text); i++ {
		end += len(" " + b.words[i].text)
	}
	program.line.Text = format.Stretch(program.source, start, end)
	return program.line
}

func (b *commandBlock) isTestOption(i int) bool {
	fits := func(i int, pattern *regexp.Regexp) bool {
		return i < len(b.words) && pattern.MatchString(b.words[i].text)
	}
	return fits(i, testSetting) || fits(i, testOption) && fits(i+1, testValue) ||
		fits(i, testValue) && fits(i-1, testOption)
}

var processCount = regexp.MustCompile(`\b(?:mpirun|mpiexec|srun)\b.*? (?:--?np?|--ntasks)[ =]?(\d+)(?: |$)`)

// launched returns the number of processes that the words before a test's program ask a launcher for, or 0.
func launched(before []string) int {
	match := processCount.FindStringSubmatch(strings.Join(before, " "))
	if match == nil {
		return 0
	}
	count, _ := strconv.Atoi(match[1])
	return count
}

// understood returns what was understood of the words from one on.
func (b *commandBlock) understood(from int) (kept []string) {
	all := b.texts()
	test, quotesOnly := slices.IndexFunc(all, nccltests.IsProgram), len(all) > 0 && slices.Contains(quotingPrograms, all[0])
	for i := from; i < len(all); i++ {
		switch word := all[i]; {
		case i == 0 && (quotesOnly || slices.Contains(filePrograms, word)),
			all[0] == "unset" && format.IsVariable(word):
			kept = append(kept, word)
		case i == test:
			if count := launched(all[:test]); count > 0 {
				kept = append(kept, "-np", strconv.Itoa(count))
			}
			kept = append(kept, nccltests.ProgramsIn(word)[0])
		case test >= 0 && i > test && b.isTestOption(i):
			kept = append(kept, word)
		case launcherName.MatchString(path.Base(word)) && !assignment.MatchString(word):
			kept = append(kept, path.Base(word))
		case !quotesOnly || test >= 0:
			for _, setting := range b.settingsOf(i) {
				kept = append(kept, setting.Name+"="+words.ShellWord(setting.Value))
			}
		}
	}
	return kept
}

// copyLine says what a bundle holds of the line whose words start at from.
func (b *commandBlock) copyLine(in *format.Input, from int, first, continues bool) {
	kept := b.understood(from)
	if host, listing := b.listing(); first && len(listing) > 0 {
		options := listing[1:]
		if end := slices.IndexFunc(options, func(option string) bool { return !listingOption.MatchString(option) }); end >= 0 {
			options = options[:end]
		}
		if kept = append([]string{"$", path.Base(listing[0])}, options...); host != "" {
			kept[0] = "user@" + host + "$"
		}
	} else if first {
		kept = append([]string{"$"}, kept...)
	}
	switch {
	case continues:
		kept = append(kept, `\`)
	case len(kept) == 0:
		kept = []string{"#"} // ends the command
	}
	in.CopyAs(strings.Join(kept, " "))
}

// noteProgram takes a line that is no command, if it names a test program.
func noteProgram(in *format.Input, text string) bool {
	if !nccltests.NoteProgram(in, text) {
		return false
	}
	in.CopyAs("# " + strings.Join(nccltests.ProgramsIn(text), " "))
	return true
}
