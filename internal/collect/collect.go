// Package collect gathers one node's facts into a folder that the other commands read.
package collect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/ncclscope/ncclscope/internal/safefile"
)

// heading starts each file, and ties what follows to its host wherever the file is moved.
const heading = "# ncclscope collect on "

// Options says what to gather and where.
type Options struct {
	Dir     string // the files go in Dir/Host
	Host    string
	Timeout time.Duration // for each command
	// ExtraPath holds folders to search after PATH.
	ExtraPath []string
	// Environ is the environment, and SystemConf the path of the system's nccl.conf.
	Environ    []string
	SystemConf string
}

// Status says how far one item could be gathered.
type Status string

// The statuses.
const (
	Saved     Status = "saved"
	Missing   Status = "missing"
	NeedsRoot Status = "needs root"
	Failed    Status = "failed"
	TimedOut  Status = "timed out"
)

// Item is one file of the folder.
type Item struct {
	File    string
	Command string
	Status  Status
	Detail  string // what is lost, or what went wrong
	output  []byte
}

// Report is what Run did.
type Report struct {
	Dir, Host string
	Items     []Item
	GPUs      int // 0 if unknown
}

// HostName matches what may stand in a heading and name a folder.
var HostName = regexp.MustCompile(`^\w[\w.-]*$`)

// Run gathers everything that it can. Only a folder that cannot be written is an error.
func Run(ctx context.Context, options Options) (*Report, error) {
	report := &Report{Dir: options.Dir, Host: options.Host}
	folder := filepath.Join(options.Dir, options.Host)
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	report.Items = make([]Item, len(probes))
	var group sync.WaitGroup
	for i, probe := range probes {
		// Together, so that a driver that hangs costs one time limit and not several.
		group.Go(func() { report.Items[i] = probe.run(ctx, options) })
	}
	group.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	report.Items = append(report.Items, variables(options))
	report.GPUs = countGPUs(report.Items)
	for _, item := range report.Items {
		if err := checkOurs(filepath.Join(folder, item.File)); err != nil {
			return nil, err
		}
	}
	for _, item := range report.Items {
		if err := item.write(folder, options.Host); err != nil {
			return nil, err
		}
	}
	return report, nil
}

// checkOurs refuses to replace a file that an earlier run did not write.
func checkOurs(path string) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, int64(len(heading))))
	if err == nil && string(start) != heading {
		err = fmt.Errorf("%s: collect did not write this file, and will not replace it; choose another folder", path)
	}
	return err
}

// write saves even an item that failed, so that no older output stays behind.
func (item Item) write(folder, host string) error {
	return safefile.Write(filepath.Join(folder, item.File), nil, safefile.Shared, func(w io.Writer) error {
		note := ""
		if item.Status != Saved {
			note = fmt.Sprintf("\n# %s: %s\n", item.Status, item.Detail)
		}
		_, err := fmt.Fprintf(w, "%s%s: %s\n%s%s", heading, host, item.Command, item.output, note)
		return err
	})
}

var gpuRow = regexp.MustCompile(`(?m)^\d+, |^GPU\[\d+\]\s*: Card [Ss]eries`)

func countGPUs(items []Item) int {
	for _, item := range items {
		if item.File == gpuListFile && item.Status == Saved {
			return len(gpuRow.FindAll(item.output, -1))
		}
	}
	return 0
}

func firstLine(text []byte) string {
	const maxDetail = 160
	line, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	return strings.ToValidUTF8(string(line[:min(len(line), maxDetail)]), "")
}
