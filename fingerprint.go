package ncclscope

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/parse"
)

// fingerprint is equal for clusters that plan and replay alike. It leaves out where the inputs state their values, and
// what tells like hosts apart, so that the runs of a fleet share one engine.
func fingerprint(cluster *hardware.Cluster) [sha256.Size]byte {
	hash := sha256.New()
	kinds, kindOf := map[string]int{}, map[*hardware.Machine]int{}
	for _, group := range cluster.Groups {
		if kindOf[group.Machine] == 0 {
			text := fmt.Sprintln(withoutSerials(group.Machine), searchesWithoutLines(group.Searches))
			if kinds[text] == 0 {
				kinds[text] = len(kinds) + 1
				fmt.Fprint(hash, text)
			}
			kindOf[group.Machine] = kinds[text]
		}
		fmt.Fprintln(hash, kindOf[group.Machine], group.Count)
	}
	// A replay names hosts only to tell kinds of machine apart.
	if len(kinds) > 1 {
		for _, group := range cluster.Groups {
			fmt.Fprintln(hash, group.Hosts)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Env)) {
		fmt.Fprintln(hash, name, cluster.Env[name].Value)
	}
	writeStated(hash, cluster.Stated)
	rest := *cluster
	rest.Groups, rest.Env, rest.Assumptions, rest.Stated = nil, nil, nil, hardware.Stated{}
	fmt.Fprintln(hash, rest)
	return [sha256.Size]byte(hash.Sum(nil))
}

// withoutSerials numbers the NICs' GUIDs in their order, since all that matters is which ports share one.
func withoutSerials(machine *hardware.Machine) hardware.Machine {
	plain := *machine
	plain.NICs = slices.Clone(machine.NICs)
	for i, nic := range machine.NICs {
		if nic.GUID != 0 {
			plain.NICs[i].GUID = 1 + uint64(slices.IndexFunc(machine.NICs,
				func(other hardware.NIC) bool { return other.GUID == nic.GUID }))
		}
	}
	return plain
}

// searchesWithoutLines keeps of each line only whether there is one.
func searchesWithoutLines(searches []parse.SearchResult) []parse.SearchResult {
	searches = slices.Clone(searches)
	for i, search := range searches {
		searches[i].Line = parse.Line{Number: min(1, search.Line.Number)}
	}
	return searches
}

func writeStated(w io.Writer, stated hardware.Stated) {
	counts := stated.Counts.Value
	counts.Line = parse.Line{}
	fmt.Fprintln(w, stated.Counts.Origin, counts, stated.Table)
	for _, choice := range stated.Choices {
		choice.Line = parse.Line{}
		fmt.Fprintln(w, choice)
	}
	// The rings and trees of a large job are too long to compare, and those of one communicator are one slice.
	const comparedRanks = 1024
	if len(stated.Trees) > comparedRanks || len(stated.Rings) > 0 && len(stated.Rings[0]) > comparedRanks {
		fmt.Fprintf(w, "%p %p\n", stated.Rings, stated.Trees)
	} else {
		fmt.Fprintln(w, stated.Rings, stated.Trees)
	}
}

func withoutHostNames(cluster *hardware.Cluster) *hardware.Cluster {
	unnamed := *cluster
	unnamed.Groups = slices.Clone(cluster.Groups)
	for i := range unnamed.Groups {
		unnamed.Groups[i].Hosts = nil
	}
	return &unnamed
}
