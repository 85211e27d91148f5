package rules

import (
	"fmt"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

// hostNames leaves out the hosts whose lines have lost their name.
func hostNames(hosts []*model.Host) []string {
	var names []string
	for _, host := range hosts {
		if host != nil && host.Name != "" {
			names = append(names, host.Name)
		}
	}
	return names
}

// hostList writes hosts as ranges, for a sentence.
func hostList(hosts []*model.Host) string {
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
	return strings.Join(filter(all, func(sentence string) bool { return sentence != "" }), " ")
}

// atHosts returns " on node[1-3]", or nothing where no host is known by name.
func atHosts(names []string) string {
	if names = filter(names, func(name string) bool { return name != "" }); len(names) == 0 {
		return ""
	}
	return " on " + words.Hosts(names)
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// excerpt shortens text from a log for a sentence.
func excerpt(text string) string {
	const most = 160
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return text
}

// percentOf writes a share, which is never 0% while anything is left.
func percentOf(share float64) string {
	if share > 0 && share < 0.01 {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}
