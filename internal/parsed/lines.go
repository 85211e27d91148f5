package parsed

import (
	"cmp"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

// CompareLines orders lines as the inputs are: by path, and then by number.
func CompareLines(a, b parse.Line) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Number, b.Number))
}

// Precedes reports whether a is known to have been printed before b.
func Precedes(a, b parse.Line) bool { return a.Seen() && a.Path == b.Path && a.Number < b.Number }
