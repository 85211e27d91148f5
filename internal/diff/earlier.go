package diff

import (
	"bufio"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The first release had fewer rules, so its saved result and today's analysis of one log may name other findings.
// That is no difference between runs. A saved result has no checksum of its inputs, so the lines that it quotes serve.

// Run is one side of a comparison.
type Run struct {
	*ncclscope.Result
	// OnDisk is true where its inputs have just been read, so that their paths still lead to them.
	OnDisk bool
}

// isFromFirstRelease reports whether a result was saved before results listed their launches.
func isFromFirstRelease(r Run) bool { return r.Launches == nil }

// isReadAgain reports whether a later analysis is of the inputs of an earlier one, and shows no failure that is new.
func isReadAgain(earlier, later Run) bool {
	paths, same := pairInputs(earlier.Result, later.Result)
	if !same || hasNewFailure(earlier.Result, later.Result) {
		return false
	}
	quotes := 0
	for _, finding := range earlier.Findings {
		for _, line := range finding.Evidence {
			if line.Path = paths[line.Path]; !later.holds(line) {
				return false
			}
			quotes++
		}
	}
	return quotes > 0
}

// pairInputs returns the later path of each earlier input, and whether the two can have been given the same files.
func pairInputs(earlier, later *ncclscope.Result) (paths map[string]string, same bool) {
	inputs := later.Inputs
	if len(inputs) > len(earlier.Inputs) {
		refused := map[string]bool{}
		for _, file := range earlier.Skipped {
			refused[path.Base(file.Path)] = true
		}
		inputs = slices.DeleteFunc(slices.Clone(inputs), func(i ncclscope.Input) bool {
			return refused[path.Base(i.Path)]
		})
	}
	if len(inputs) != len(earlier.Inputs) {
		return nil, false
	}
	paths = map[string]string{}
	for i, input := range earlier.Inputs {
		// The first release did not count NCCL's messages that have lost their header.
		if input.NCCLLines != 0 && input.NCCLLines != inputs[i].NCCLLines {
			return nil, false
		}
		paths[input.Path] = inputs[i].Path
	}
	return paths, true
}

// catchAll is the rule under which the first release warned of an end that it did not understand.
const catchAll = "unexplained-failure"

// hasNewFailure reports whether an error may have happened since. Two runs can be alike up to where one fails.
func hasNewFailure(earlier, later *ncclscope.Result) bool {
	// A rank's exception and the launcher's report of it are at most this many lines apart.
	const nearby = 300
	isError := func(f ncclscope.Finding) bool { return f.Severity == rules.Error }
	first := slices.IndexFunc(later.Findings, isError)
	if first < 0 || slices.ContainsFunc(earlier.Findings, isError) {
		return false
	}
	cause := later.Findings[first].Evidence
	return !slices.ContainsFunc(earlier.Findings, func(f ncclscope.Finding) bool {
		return f.Rule == catchAll && len(f.Evidence) > 0 && len(cause) > 0 &&
			f.Evidence[0].Number+nearby >= cause[0].Number
	})
}

// holds reports whether a quote stands at its place in the run's inputs.
func (r Run) holds(quote parse.Line) bool {
	wanted := squeezed(strings.Trim(quote.Text, "…"))
	for _, finding := range r.Findings {
		for _, line := range finding.Evidence {
			if line.Path == quote.Path && line.Number == quote.Number && strings.Contains(squeezed(line.Text), wanted) {
				return true
			}
		}
	}
	return r.OnDisk && wanted != "" && strings.Contains(squeezed(lineAt(quote.Path, quote.Number)), wanted)
}

// squeezed leaves out spaces and broken characters, which the releases quote differently.
func squeezed(text string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(words.Printable(text), "\ufffd", "")), "")
}

// lineAt returns a line of a plain file, or "".
func lineAt(name string, number int) string {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	const longestLine = 16 << 20
	lines := bufio.NewScanner(decoded(file))
	lines.Buffer(nil, longestLine)
	for at := 1; lines.Scan(); at++ {
		if at == number {
			return string(words.StripEscapes(lines.Bytes()))
		}
	}
	return ""
}

// allowForReleases takes back the changes of findings that come only from the releases' rules.
func (c *Comparison) allowForReleases(a, b Run) {
	if isFromFirstRelease(a) == isFromFirstRelease(b) || !slices.ContainsFunc(c.Changes, Change.isFinding) {
		return
	}
	earlier, later, name := a, b, "A"
	if isFromFirstRelease(b) {
		earlier, later, name = b, a, "B"
	}
	if !isReadAgain(earlier, later) {
		c.Caveat = name + " was saved by an earlier release, which had other rules. " +
			"If its logs are still there, compare those."
		return
	}
	c.Caveat = name + " was saved by an earlier release from the same lines, " +
		"so findings that differ are the releases' doing."
	for _, change := range c.Changes {
		if change.IsNewFinding() {
			c.skip(change.Name, "B")
		} else if change.isFinding() {
			c.skip(change.Name, "A")
		}
	}
	c.Changes = slices.DeleteFunc(c.Changes, Change.isFinding)
	c.compared++
}
