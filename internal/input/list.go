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
	identity string // equal for all names of one file; list empties it
	stdin    io.Reader
	named    bool  // it stands on the command line, and not just in a folder
	err      error // why it cannot be opened
	// anyResult is Options.SavedResults.
	anyResult bool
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
	distinct := sources[:0]
	for _, s := range sources {
		if identity := cmp.Or(s.identity, s.name); !seen[identity] {
			s.identity, s.anyResult = "", options.SavedResults
			seen[identity], distinct = true, append(distinct, s)
		}
	}
	return distinct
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
	if !slices.ContainsFunc(sources, func(s source) bool { return !errors.Is(s.err, errEmptyFolder) }) {
		return []source{{name: path, err: errors.New(errEmptyFolder.Error())}} // never clutter, as the user named it
	}
	return sources
}

// folderWalk lists the files under a folder. It leaves out hidden names, and pipes and devices, which may never end.
// It asks the file system about links alone, since each question is a round trip on a cluster's shared one.
type folderWalk struct {
	sources []source
	// links holds the links to folders. They are followed last, so that a file keeps its own name.
	links   []source
	entered map[string]bool // by identity
}

func inFolder(name, location string) []source {
	walk := folderWalk{entered: map[string]bool{}}
	walk.enter(name, location)
	for i := 0; i < len(walk.links); i++ {
		walk.enter(walk.links[i].name, walk.links[i].location)
	}
	return walk.sources
}

func (w *folderWalk) enter(name, location string) {
	folder := cmp.Or(identityOf(location), location)
	if w.entered[folder] {
		return
	}
	w.entered[folder] = true
	entries, err := os.ReadDir(location)
	if err == nil && len(entries) == 0 {
		err = errEmptyFolder
	}
	if err != nil {
		w.sources = append(w.sources, source{name: name, err: plain(err)})
		return
	}
	w.sources = slices.Grow(w.sources, len(entries))
	for _, entry := range entries {
		s := source{name: filepath.Join(name, entry.Name()), identity: filepath.Join(folder, entry.Name())}
		if s.location = s.name; location != name {
			s.location = filepath.Join(location, entry.Name())
		}
		switch {
		case isHidden(entry.Name()):
		case entry.IsDir():
			w.enter(s.name, s.location)
		case entry.Type().IsRegular():
			w.sources = append(w.sources, s)
		default:
			w.follow(s, folder)
		}
	}
}

// follow takes what a link in a folder leads to. One that leads back up is a loop,
// and would bring in all that lies beside.
func (w *folderWalk) follow(link source, folder string) {
	info, err := os.Stat(link.location)
	switch link.identity = identityOf(link.location); {
	case err != nil:
		w.sources = append(w.sources, source{name: link.name, err: plain(err)})
	case info.Mode().IsRegular():
		w.sources = append(w.sources, link)
	case info.IsDir() && !holds(link.identity, folder):
		w.links = append(w.links, link)
	}
}

// holds reports whether a path is that of a folder or lies in it.
func holds(folder, path string) bool {
	inside, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(inside)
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
