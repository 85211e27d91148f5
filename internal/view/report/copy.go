package report

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/input"
	"github.com/ncclscope/ncclscope/internal/redact"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/topo"
)

// inputsFolder holds the copies of the inputs, in the scratch folder and in the zip.
const inputsFolder = "inputs"

// copier is one attempt at copying the inputs.
type copier struct {
	original *analysis
	scratch  string
	depth    depth
	redactor *redact.Redactor // nil to keep the names
	// thinned and dropped count the files that lost lines of NCCL's, and other lines.
	thinned, dropped int
}

// copyInputs cuts and redacts the inputs, and analyses the copies. If they give
// other findings than the originals, it tries again with a lighter hand.
func (r *Report) copyInputs(ctx context.Context, original *analysis, hide bool) (*analysis, error) {
	type attempt struct {
		depth   depth
		careful bool
	}
	attempts := []attempt{{depth: dropRepeats}, {depth: dropApplication}, {depth: dropNothing}}
	if hide {
		attempts = []attempt{{depth: dropRepeats}, {depth: dropApplication}, {depth: dropApplication, careful: true}, {depth: dropRepeats}}
	}
	var c *copier
	var copied *analysis
	var difference string
	for _, a := range attempts {
		if c != nil && c.thinned == 0 && a == (attempt{depth: dropApplication}) {
			continue
		}
		c = &copier{original: original, scratch: r.scratch, depth: a.depth}
		if hide {
			c.redactor = redact.New(hostNames(original.job), a.careful)
		}
		var err error
		if copied, err = c.run(ctx); err != nil {
			return nil, err
		}
		if difference = c.difference(copied.Result); difference == "" {
			break
		}
	}
	r.redactor = c.redactor
	r.Remarks, r.Warnings = c.remarks()
	if difference != "" {
		r.Remarks = append(r.Remarks, "The copies of the inputs do not give quite the same analysis as the originals.")
		r.Warnings = append(r.Warnings, "the copies of the inputs do not give the same analysis as the originals: "+difference)
	}
	return copied, nil
}

func (c *copier) remarks() (remarks, warnings []string) {
	if c.dropped > 0 {
		remarks = append(remarks, "In the copies of the inputs, application lines that the analysis does not use are empty. Line numbers are the originals'.")
	}
	if c.thinned > 0 {
		remarks = append(remarks, fmt.Sprintf("In the copies of %s, most lines that NCCL prints for each operation or buffer are empty too.", words.Count(c.thinned, "large log")))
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

// hostNames lists every host that the inputs name in a known place.
func hostNames(job *topo.Job) []string {
	var names []string
	for _, host := range job.Hosts {
		names = append(names, host.Name)
	}
	for _, in := range job.Inputs {
		names = append(names, in.Documents.Host)
		for _, table := range in.Documents.Tables {
			for _, device := range table.Devices {
				names = append(names, device.Host)
			}
		}
		for _, event := range in.Documents.Events {
			names = append(names, event.Host)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *copier) run(ctx context.Context) (*analysis, error) {
	if err := os.RemoveAll(filepath.Join(c.scratch, inputsFolder)); err != nil {
		return nil, err
	}
	unread := map[string]*topo.Input{}
	for _, in := range c.original.job.Inputs {
		unread[in.Path] = in
	}
	var paths []string
	draft := func(i int) string { return filepath.Join(c.scratch, fmt.Sprint("draft", i)) }
	err := c.original.sources.walk(ctx, func(path string, text io.Reader) error {
		in := unread[path]
		if in == nil {
			return nil
		}
		delete(unread, path)
		paths = append(paths, path)
		return c.cut(ctx, in, text, draft(len(paths)-1))
	})
	if err != nil {
		return nil, err
	}
	hints := c.hints()
	digested := slices.DeleteFunc(slices.Clone(c.original.summaries), func(s *topo.Summary) bool { return unread[s.Input.Path] == nil })
	if c.redactor != nil {
		if err := c.writeDigest(io.Discard, digested); err != nil { // to learn its names
			return nil, err
		}
		c.redactor.NextPass()
	}
	if len(digested) > 0 {
		err := create(filepath.Join(c.scratch, inputsFolder, digestName), func(w io.Writer) error { return c.writeDigest(w, digested) })
		if err != nil {
			return nil, err
		}
	}
	for i, name := range c.copyNames(paths) {
		if err := c.finish(ctx, draft(i), filepath.Join(c.scratch, inputsFolder, filepath.FromSlash(name))); err != nil {
			return nil, err
		}
	}
	return sources{{paths: []string{inputsFolder}, options: input.Options{Dir: c.scratch}}}.analyze(ctx, hints)
}

func (c *copier) hints() topo.Hints {
	hints := c.original.job.Hints
	if c.redactor != nil {
		hints.Env = nil
		for name, value := range c.original.job.Hints.Env {
			_, hidden, _ := strings.Cut(c.redactor.Line(name+"="+value.Value), "=")
			hints.Setenv(name, hidden)
		}
	}
	return hints
}

// finish gives a draft its name, and its stand-ins now that all names are known.
func (c *copier) finish(ctx context.Context, draft, target string) error {
	if c.redactor == nil {
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		return os.Rename(draft, target)
	}
	text, err := os.Open(draft)
	if err != nil {
		return err
	}
	err = create(target, func(w io.Writer) error {
		return eachLine(ctx, text, func(_ int, line []byte) bool {
			_, err := io.WriteString(w, c.redactor.Line(plain(line))+"\n")
			return err == nil // create reports it
		})
	})
	return errors.Join(err, text.Close(), os.Remove(draft))
}

func create(name string, fill func(io.Writer) error) error {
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
func (c *copier) copyNames(paths []string) []string {
	names := make([]string, len(paths))
	for i, p := range paths {
		names[i] = path.Clean("/" + filepath.ToSlash(p))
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
	taken := map[string]int{digestName: 1}
	for i, name := range names {
		name = compressedPattern.ReplaceAllString(strings.TrimPrefix(name, shared), "")
		if c.redactor != nil {
			name = c.redactor.FileName(name)
		}
		name = unportablePattern.ReplaceAllString(strings.ToValidUTF8(name, "_"), "${1}_")
		for folded := strings.ToLower(name); ; folded = strings.ToLower(name) {
			if taken[folded]++; taken[folded] == 1 {
				break
			}
			name = fmt.Sprintf("%s~%d", name, taken[folded])
		}
		names[i] = name
	}
	return names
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
		items = append(items, fmt.Sprintf("a table of %s, %s: %s", words.Count(len(b.Rows), "row"), worded.Verdict, worded.comparison()))
	}
	items = append(items, words.Count(len(result.Hosts), "host"), words.Count(len(result.Topologies), "machine listing"))
	slices.Sort(items)
	return items
}
