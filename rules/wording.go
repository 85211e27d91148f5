package rules

import (
	"slices"
	"strings"
)

// matchesWording reports whether the pieces of a pattern stand in the text, in order.
func matchesWording(text, pattern string) bool {
	for {
		piece, rest, more := strings.Cut(pattern, "…")
		at := strings.Index(text, piece)
		if at < 0 || !more {
			return at >= 0
		}
		text, pattern = text[at+len(piece):], rest
	}
}

func matchesAnyWording(text string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matchesWording(text, pattern) })
}
