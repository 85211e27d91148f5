package input

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// source is a file on disk or standard input.
type source struct {
	name     string // as the user would write it
	location string
	identity string // equal for all names of one file
	stdin    io.Reader
	named    bool  // it stands on the command line, and not just in a folder
	err      error // why it cannot be opened
}

// size returns 0 for a pipe, and where the file is gone.
func (s source) size() int64 {
	info, err := os.Stat(s.location)
	if err != nil {
		return 0
	}
	return info.Size()
}

// list expands folders, in the order of their names. A file that is reached twice is listed once.
func list(paths []string, options Options) []source {
	var sources []source
	for _, path := range paths {
		sources = append(sources, expand(path, options)...)
	}
	seen := make(map[string]bool, len(sources))
	return slices.DeleteFunc(sources, func(s source) bool {
		identity := cmp.Or(s.identity, s.name)
		again := seen[identity]
		seen[identity] = true
		return again
	})
}

// identityOf returns a path that has no link in it, or "".
func identityOf(location string) string {
	resolved, err := filepath.EvalSymlinks(location)
	if err == nil {
		resolved, _ = filepath.Abs(resolved)
	}
	return resolved
}

func expand(path string, options Options) []source {
	if path == "-" {
		if options.Stdin == nil {
			return []source{{name: path, err: errors.New("there is no standard input")}}
		}
		return []source{{name: path, stdin: options.Stdin, named: true}}
	}
	location := path
	if options.Dir != "" && !filepath.IsAbs(path) {
		location = filepath.Join(options.Dir, path)
	}
	info, err := os.Stat(location)
	switch {
	case err != nil:
		return []source{{name: path, err: plain(err)}}
	case !info.IsDir():
		return []source{{name: path, location: location, identity: identityOf(location), named: true}}
	}
	sources := inFolder(path, location)
	if len(sources) == 0 {
		return []source{{name: path, err: errors.New("the folder holds no files")}}
	}
	return sources
}

// inFolder leaves out hidden names, links to folders, which may loop, and pipes and devices, which may never end.
// It asks the file system about links alone, since each question is a round trip on a cluster's shared one.
func inFolder(name, location string) []source {
	entries, err := os.ReadDir(location)
	if err != nil {
		return []source{{name: name, err: plain(err)}}
	}
	sources, folder := make([]source, 0, len(entries)), cmp.Or(identityOf(location), location)
	for _, entry := range entries {
		s := source{name: filepath.Join(name, entry.Name()), location: filepath.Join(location, entry.Name()), identity: filepath.Join(folder, entry.Name())}
		switch {
		case isHidden(entry.Name()):
		case entry.IsDir():
			sources = append(sources, inFolder(s.name, s.location)...)
		case entry.Type().IsRegular():
			sources = append(sources, s)
		default:
			if info, err := os.Stat(s.location); err != nil {
				sources = append(sources, source{name: s.name, err: plain(err)})
			} else if s.identity = identityOf(s.location); info.Mode().IsRegular() {
				sources = append(sources, s)
			}
		}
	}
	return sources
}

// isHidden is true of .git, of an editor's copies, and of what macOS adds to an archive.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") && name != "." && name != ".." && name != ".nccl.conf" || name == "__MACOSX"
}

// plain drops the operation and the path from an error, since Skipped names the file.
func plain(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if limit, ok := errors.AsType[limitError](err); ok {
		return limit
	}
	return err
}
