package rules

import (
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/topo"
)

// shellWord makes text from an input safe as one word of a command that a reader may paste into a POSIX shell.
func shellWord(text string) string {
	text = words.Printable(text)
	special := func(r rune) bool {
		alphanumeric := r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
		return !alphanumeric && !strings.ContainsRune("_-.,:/+@", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// hostNames leaves out the hosts whose lines have lost their name.
func hostNames(hosts []*topo.Host) []string {
	var names []string
	for _, host := range hosts {
		if host != nil && host.Name != "" {
			names = append(names, host.Name)
		}
	}
	return names
}

// hostList writes hosts as ranges, for a sentence.
func hostList(hosts []*topo.Host) string {
	if names := hostNames(hosts); len(names) > 0 {
		return words.Hosts(names)
	}
	return "this node"
}

// agree picks the form that goes with a subject of n things.
func agree(n int, one, many string) string {
	if n <= 1 {
		return one
	}
	return many
}

// sentences joins those that are not empty.
func sentences(all ...string) string {
	var kept []string
	for _, sentence := range all {
		if sentence != "" {
			kept = append(kept, sentence)
		}
	}
	return strings.Join(kept, " ")
}
