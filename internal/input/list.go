package input

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// source is a file on disk or standard input.
type source struct {
	name     string // as the user would write it
	location string
	stdin    io.Reader
	size     int64
	named    bool  // it stands on the command line, and not just in a folder
	err      error // why it cannot be opened
}

// list expands folders, in the order of their names. A file that is reached twice is listed once.
func list(paths []string, options Options) []source {
	var sources []source
	seen := map[string]bool{}
	for _, path := range paths {
		for _, s := range expand(path, options) {
			if identity := s.identity(); !seen[identity] {
				seen[identity] = true
				sources = append(sources, s)
			}
		}
	}
	return sources
}

func (s source) identity() string {
	resolved, err := filepath.EvalSymlinks(s.location)
	if err == nil && s.err == nil {
		if absolute, err := filepath.Abs(resolved); err == nil {
			return absolute
		}
	}
	return s.name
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
		return []source{{name: path, location: location, size: info.Size(), named: true}}
	}
	sources := inFolder(path, location)
	if len(sources) == 0 {
		return []source{{name: path, err: errors.New("the folder holds no files")}}
	}
	return sources
}

// inFolder leaves out hidden names, links to folders, which may loop, and pipes and devices, which may never end.
func inFolder(name, location string) []source {
	entries, err := os.ReadDir(location)
	if err != nil {
		return []source{{name: name, err: plain(err)}}
	}
	var sources []source
	for _, entry := range entries {
		s := source{name: filepath.Join(name, entry.Name()), location: filepath.Join(location, entry.Name())}
		if isHidden(entry.Name()) {
			continue
		}
		if entry.IsDir() {
			sources = append(sources, inFolder(s.name, s.location)...)
		} else if info, err := os.Stat(s.location); err != nil {
			sources = append(sources, source{name: s.name, err: plain(err)})
		} else if s.size = info.Size(); info.Mode().IsRegular() {
			sources = append(sources, s)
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
