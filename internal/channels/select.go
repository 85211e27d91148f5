package channels

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Selection narrows a Map. The zero Selection is the largest communicator, with all its channels and hosts.
type Selection struct {
	Communicator string // a number, or the start of an id
	Channel      *int
	Host         string
}

// SelectionError says that the job has no such communicator, channel or host.
type SelectionError string

func (e SelectionError) Error() string { return string(e) }

// chooseCommunicator returns an index into the job's communicators, or -1 if it has none.
func chooseCommunicator(job *model.Job, selection Selection) (int, error) {
	if selection.Communicator == "" {
		return richestCommunicator(job, selection.Host), nil
	}
	var matches []int
	for i, comm := range job.Communicators {
		if fmt.Sprint(i+1) == selection.Communicator {
			return i, nil
		}
		if strings.HasPrefix(comm.ID, selection.Communicator) {
			matches = append(matches, i)
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(job.Communicators) == 0:
		return 0, SelectionError("the inputs log no communicator")
	}
	return 0, SelectionError(fmt.Sprintf("%q names no single communicator; there are %s", selection.Communicator,
		ListCommunicators(describeAll(job))))
}

// richestCommunicator prefers one that has the host, then one with connections, then the largest.
func richestCommunicator(job *model.Job, host string) int {
	best, bestScore := -1, []int(nil)
	for i, comm := range job.Communicators {
		hasHost, connections := 0, 0
		for _, rank := range comm.Ranks {
			connections += len(rank.Connections)
			if host != "" && rank.Process.Host.Name == host {
				hasHost = 1
			}
		}
		score := []int{hasHost, min(connections, 1), cmp.Or(comm.Size.Value, len(comm.Ranks)), connections}
		if slices.Compare(score, bestScore) > 0 {
			best, bestScore = i, score
		}
	}
	return best
}

func (w *wiring) check(job *model.Job, selection Selection) error {
	if channel := selection.Channel; channel != nil {
		known := slices.AppendSeq(w.channels(), w.connected().All())
		if len(known) == 0 {
			return SelectionError("the inputs show no channels")
		}
		if !slices.Contains(known, *channel) {
			return SelectionError(fmt.Sprintf("there is no channel %d; the channels are %s", *channel,
				words.Ranks(known)))
		}
	}
	var names []string
	for _, n := range w.nodes {
		if n.named {
			names = append(names, n.name)
		}
	}
	if selection.Communicator == "" {
		for _, host := range job.Hosts {
			names = append(names, host.Name)
		}
	}
	switch {
	case selection.Host == "" || slices.Contains(names, selection.Host):
		return nil
	case len(names) == 0:
		return SelectionError("the inputs name no hosts")
	}
	return SelectionError(fmt.Sprintf("there is no host %q; the hosts are %s", selection.Host, words.Hosts(names)))
}

// ListCommunicators names the first few, for a user to choose from.
func ListCommunicators(all []Communicator) string {
	const most = 6
	var items []string
	for _, c := range all[:min(len(all), most)] {
		items = append(items, c.String())
	}
	if len(all) > most {
		items = append(items, fmt.Sprintf("%d more", len(all)-most))
	}
	return words.List(items)
}
