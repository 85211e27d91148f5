package text

import (
	"path/filepath"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/parse"
)

// longestPath is how much of a path is shown before its folders are left out.
const longestPath = 32

// pathEnd returns the last few parts of a path, or all of it.
func pathEnd(path string, parts int) string {
	start := len(path)
	for ; parts > 0 && start > 0; parts-- {
		start = strings.LastIndexAny(path[:start], "/"+string(filepath.Separator))
	}
	if start <= 0 {
		return path
	}
	return "…" + path[start:]
}

// fittingParts is the number of parts of a path that there is room for.
func fittingParts(path string) int {
	switch {
	case len(path) <= longestPath:
		return len(path)
	case len(pathEnd(path, 2))-len("…/") <= longestPath:
		return 2
	default:
		return 1
	}
}

// TellPathsApart keeps as many folders of each input's path as it takes to tell it from the others.
func (p *Printer) TellPathsApart(result *ncclscope.Result) {
	p.shortPaths = map[string]string{}
	parts := map[string]int{}
	for _, input := range result.Inputs {
		parts[input.Path] = fittingParts(input.Path)
	}
	for grown := false; len(parts) > 0; grown = true {
		uses := map[string]int{}
		for path, kept := range parts {
			uses[pathEnd(path, kept)]++
		}
		for path, kept := range parts {
			if short := pathEnd(path, kept); uses[short] > 1 && short != path {
				parts[path]++
			} else if delete(parts, path); grown {
				p.shortPaths[path] = short
			}
		}
	}
}

func (p *Printer) shortPath(path string) string {
	if short, kept := p.shortPaths[path]; kept {
		return short
	}
	return pathEnd(path, fittingParts(path))
}

// place writes where a line stands, leaving out the start of a long path.
func (p *Printer) place(line parse.Line, whole bool) string {
	if !whole {
		line.Path = p.shortPath(line.Path)
	}
	return line.String()
}
