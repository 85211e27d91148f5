// Package safefile writes output files whole or not at all, and never over an input.
package safefile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The permissions of a new file, before the umask.
const (
	Shared  fs.FileMode = 0o666
	Private fs.FileMode = 0o600
)

// ErrInput is the cause of a refusal to write over an input.
var ErrInput = errors.New("it is one of the inputs")

// Check tells, before any work is done, whether path may be written. The
// inputs are paths as the user gave them or as the job names them: files,
// members of archives, or "-".
func Check(path string, inputs []string) error {
	target, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		_, err = os.Stat(filepath.Dir(path))
	case err != nil:
	case target.IsDir():
		err = errors.New("it is a folder")
	case target.Mode().IsRegular() && holds(target, inputs):
		err = ErrInput
	}
	return explain(path, err)
}

func holds(target fs.FileInfo, inputs []string) bool {
	for _, input := range inputs {
		if source := fileOf(input); source != nil && os.SameFile(target, source) {
			return true
		}
	}
	return false
}

// fileOf finds the file that an input came from. A member of an archive is named after the archive.
func fileOf(input string) fs.FileInfo {
	if input == "-" {
		info, _ := os.Stdin.Stat()
		return info
	}
	for input != "" {
		if info, err := os.Stat(input); err == nil {
			return info
		}
		input = input[:max(0, strings.LastIndexAny(input, `/\:!`))]
	}
	return nil
}

// Write makes path hold what fill writes. If anything fails, path stays as it was.
func Write(path string, inputs []string, mode fs.FileMode, fill func(io.Writer) error) error {
	if err := Check(path, inputs); err != nil {
		return err
	}
	existing, err := os.Stat(path)
	if err != nil {
		return explain(path, replace(path, mode, fill))
	}
	if !existing.Mode().IsRegular() {
		// A pipe or a device such as /dev/stdout must not be renamed over.
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err == nil {
			err = errors.Join(buffered(file, fill), file.Close())
		}
		return explain(path, err)
	}
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		err = replace(target, mode&existing.Mode().Perm(), fill)
	}
	return explain(path, err)
}

func replace(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	draft := filepath.Join(filepath.Dir(path), ".ncclscope-"+rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	if err := errors.Join(buffered(file, fill), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func buffered(file *os.File, fill func(io.Writer) error) error {
	w := bufio.NewWriter(file)
	if err := fill(w); err != nil {
		return err
	}
	return w.Flush()
}

// explain names the user's path, and not the draft's.
func explain(path string, err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

// Same reports whether two paths name one file, which need not exist yet.
func Same(a, b string) bool {
	sameFile := func(a, b string) bool {
		first, err := os.Stat(a)
		second, otherErr := os.Stat(b)
		return err == nil && otherErr == nil && os.SameFile(first, second)
	}
	return sameFile(a, b) || filepath.Base(a) == filepath.Base(b) && sameFile(filepath.Dir(a), filepath.Dir(b))
}
