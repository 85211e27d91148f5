package model

import (
	"math"
	"path/filepath"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

// distance says how far apart two lines are: those of one file are nearest, then those of one folder.
func distance(a, b parse.Line) int64 {
	switch {
	case a.Path == b.Path:
		return int64(max(a.Number-b.Number, b.Number-a.Number))
	case folderOf(a.Path) == folderOf(b.Path):
		// Files of one run tend to share the start of their names.
		shared := 0
		for shared < min(len(a.Path), len(b.Path)) && a.Path[shared] == b.Path[shared] {
			shared++
		}
		return 1<<40 - int64(shared)
	default:
		return 1 << 41
	}
}

// folderOf is filepath.Dir without its cleaning, for the paths that have no need of it.
func folderOf(path string) string {
	folder, _ := filepath.Split(path)
	return strings.TrimPrefix(folder, "./")
}

// nearest returns the item whose line is nearest to from. Of equally near ones it takes the first.
func nearest[T any](from parse.Line, items []T, lineOf func(T) parse.Line) (T, bool) {
	var best T
	least := int64(math.MaxInt64)
	for _, item := range items {
		if d := distance(from, lineOf(item)); d < least {
			best, least = item, d
		}
	}
	return best, len(items) > 0
}
