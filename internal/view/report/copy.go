package report

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/input"
	"github.com/ncclscope/ncclscope/internal/redact"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/words"
)

const (
	// inputsFolder holds the copies of the inputs, in the scratch folder and in the zip.
	inputsFolder = "inputs"
	// digestName stands in for the inputs that have no text to copy: digests, dumps, traces and JSON reports.
	digestName = "logs.digest"
)

// copier is one attempt at copying the inputs.
type copier struct {
	original *analysis
	scratch  string
	redactor *redact.Redactor // nil to keep the names
	// thin lets a large log lose most of what NCCL prints for each operation. asRecords puts every input in the digest.
	thin, asRecords bool
	// thinned and digested count the inputs to which that was done.
	thinned, digested int
}

// copyInputs copies what was understood of the inputs, and analyses the copies.
// If they give other findings than the originals, it tries a form that is closer to what was read.
func (r *Report) copyInputs(ctx context.Context, original *analysis, hide bool) (*analysis, error) {
	var c *copier
	var copied *analysis
	var difference string
	for _, attempt := range []copier{{thin: true}, {}, {asRecords: true}} {
		if c != nil && c.thinned == 0 && !attempt.asRecords {
			continue
		}
		c = &attempt
		if c.original, c.scratch = original, r.scratch; hide {
			c.redactor = redact.New(original.job)
		}
		var err error
		if copied, err = c.run(ctx); err != nil && (c.asRecords || ctx.Err() != nil) {
			return nil, err
		} else if err != nil {
			continue // too little was left to read
		}
		if difference = c.difference(copied.Result); difference == "" {
			break
		}
	}
	r.redactor = c.redactor
	r.Remarks, r.Warnings = c.remarks()
	if difference != "" {
		r.Remarks = append(r.Remarks, "The copies of the inputs do not give quite the same analysis as the originals.")
		r.Warnings = append(r.Warnings,
			"the copies of the inputs do not give the same analysis as the originals: "+difference)
	}
	return copied, nil
}

func (c *copier) remarks() (remarks, warnings []string) {
	if c.digested < len(c.original.summaries) {
		remarks = append(remarks, "In the copies of the inputs, the lines that the analysis does not use are empty. Line numbers are the originals'.")
	}
	if c.thinned > 0 {
		remarks = append(remarks, fmt.Sprintf("In the copies of %s, most lines that NCCL prints for each operation or buffer are empty too.", words.Count(c.thinned, "large log")))
	}
	if c.digested > 0 {
		remarks = append(remarks,
			fmt.Sprintf("What was read of %s is kept as a digest, and not as text.", words.Count(c.digested, "input")))
	}
	if c.redactor == nil {
		return remarks, nil
	}
	if skipped := len(c.original.Skipped); skipped > 0 {
		remarks = append(remarks, "Not read: "+words.Count(skipped, "further file")+".")
	}
	if ordinary := c.redactor.Ordinary(); len(ordinary) > 0 {
		warnings = append(warnings, "these host names could be other words too, and were replaced only where a host is expected: "+words.Hosts(ordinary))
	}
	return remarks, warnings
}

func (c *copier) run(ctx context.Context) (*analysis, error) {
	if err := os.RemoveAll(filepath.Join(c.scratch, inputsFolder)); err != nil {
		return nil, err
	}
	names := c.copyNames()
	asText := map[string]bool{}
	err := c.original.sources.walk(ctx, func(path string, text io.Reader) error {
		if _, seen := asText[path]; seen || names[path] == "" || c.asRecords {
			return nil
		}
		target := filepath.Join(c.scratch, filepath.FromSlash(names[path]))
		err := create(target, func(w *bufio.Writer) (err error) {
			asText[path], err = c.copyText(ctx, path, text, w)
			return err
		})
		if err == nil && !asText[path] {
			return os.Remove(target)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := c.writeDigest(names, asText); err != nil {
		return nil, err
	}
	return sources{{paths: []string{inputsFolder}, options: input.Options{Dir: c.scratch}}}.analyze(ctx, c.hints())
}

// writeDigest keeps the records of the inputs that have no copy as text.
func (c *copier) writeDigest(names map[string]string, asText map[string]bool) error {
	digested := slices.DeleteFunc(slices.Clone(c.original.summaries), func(s *summary.Summary) bool {
		return asText[s.Input.Path]
	})
	if c.digested = len(digested); c.digested == 0 {
		return nil
	}
	rename := func(original string) string {
		if names[original] == "" { // as a saved result names its logs
			names[original] = c.hide(path.Base(filepath.ToSlash(original)))
		}
		return names[original]
	}
	change := func(any) {}
	if c.redactor != nil {
		change = c.redactor.Records
	}
	return create(filepath.Join(c.scratch, inputsFolder, digestName), func(w *bufio.Writer) error {
		return summary.WriteChangedDigest(w, digested, rename, change)
	})
}

func (c *copier) hide(name string) string {
	if c.redactor == nil {
		return name
	}
	return c.redactor.FileName(name)
}

func (c *copier) hints() hardware.Hints {
	hints := c.original.job.Hints
	if c.redactor != nil {
		hints.Env = nil
		for _, name := range slices.Sorted(maps.Keys(c.original.job.Hints.Env)) {
			hints.Setenv(c.redactor.Text(name), c.redactor.Text(c.original.job.Hints.Env[name].Value))
		}
	}
	return hints
}

func create(name string, fill func(*bufio.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(file)
	return errors.Join(fill(w), w.Flush(), file.Close())
}

var (
	compressedPattern = regexp.MustCompile(`\.(gz|xz|bz2|zst|lz4)$`)
	// unportablePattern matches what some file system refuses, and the dots that would hide a file or leave the folder.
	unportablePattern = regexp.MustCompile(`[\x00-\x1f<>:"\\|?*]|(^|/)\.+`)
)

// copyNames names the copies after the originals, without the folders that they all share.
func (c *copier) copyNames() map[string]string {
	inputs := c.original.job.Inputs
	names := make([]string, len(inputs))
	for i, in := range inputs {
		names[i] = path.Clean("/" + filepath.ToSlash(in.Path))
	}
	shared := ""
	if len(names) > 0 {
		shared, _ = path.Split(names[0])
	}
	for _, name := range names {
		for !strings.HasPrefix(name, shared) {
			shared, _ = path.Split(strings.TrimSuffix(shared, "/"))
		}
	}
	byPath, taken := map[string]string{}, map[string]int{digestName: 1}
	for i, name := range names {
		if byPath[inputs[i].Path] != "" {
			continue // digests from several nodes may hold one path
		}
		name = c.hide(compressedPattern.ReplaceAllString(strings.TrimPrefix(name, shared), ""))
		name = unportablePattern.ReplaceAllString(strings.ToValidUTF8(name, "_"), "${1}_")
		for folded := strings.ToLower(name); ; folded = strings.ToLower(name) {
			if taken[folded]++; taken[folded] == 1 {
				break
			}
			name = fmt.Sprintf("%s~%d", name, taken[folded])
		}
		byPath[inputs[i].Path] = inputsFolder + "/" + name
	}
	return byPath
}

// difference names the first way in which the copies' analysis departs from the originals', or is empty.
func (c *copier) difference(copied *ncclscope.Result) string {
	rename := func(host string) string { return host }
	before := essentials(c.original.Result, rename)
	if c.redactor != nil {
		before = essentials(c.original.Result, c.redactor.Host)
	}
	after := essentials(copied, rename)
	for _, item := range before {
		i, found := slices.BinarySearch(after, item)
		if !found {
			return "they lack " + clipTo(item, maxText/4)
		}
		after = slices.Delete(after, i, i+1)
	}
	if len(after) > 0 {
		return "they add " + clipTo(after[0], maxText/4)
	}
	return ""
}

// essentials lists, in order, what a copy must preserve of an analysis.
func essentials(result *ncclscope.Result, rename func(string) string) []string {
	var items []string
	for _, f := range result.Findings {
		hosts := make([]string, len(f.Hosts))
		for i, host := range f.Hosts {
			hosts[i] = rename(host)
		}
		slices.Sort(hosts)
		items = append(items, fmt.Sprintf("the %s %s on %v, ranks %v", f.Severity, f.Rule, hosts, f.Ranks))
	}
	for _, b := range result.Benchmarks {
		worded := wordBenchmark(b)
		items = append(items,
			fmt.Sprintf("a table of %s, %s: %s", words.Count(len(b.Rows), "row"), worded.Verdict, worded.comparison()))
	}
	for _, launch := range result.Launches {
		items = append(items,
			fmt.Sprintf("a launch on %s that is %s", words.Count(len(launch.Hosts), "host"), launch.Outcome))
	}
	for _, in := range result.Inputs {
		for _, kind := range in.Kinds {
			items = append(items, fmt.Sprint("an input of the kind ", kind))
		}
	}
	items = append(items, words.Count(len(result.LinkTests), "link test"),
		words.Count(len(result.Progress), "set of ranks' positions"))
	items = append(items, words.Count(len(result.Hosts), "host"),
		words.Count(len(result.Topologies), "machine listing"))
	slices.Sort(items)
	return items
}
