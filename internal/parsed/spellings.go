package parsed

import (
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

// Collectives lists every Collective.
func Collectives() []parse.Collective {
	return []parse.Collective{
		parse.AllReduce, parse.AllGather, parse.ReduceScatter, parse.Broadcast, parse.Reduce, parse.AllToAll,
		parse.SendRecv, parse.Gather, parse.Scatter, parse.Hypercube,
	}
}

// CollectiveNamed accepts any usual spelling: all_reduce, AllReduce, ALLREDUCE, all-reduce, all_reduce_perf.
func CollectiveNamed(name string) (parse.Collective, bool) {
	return named(Collectives(), strings.TrimSuffix(name, "_perf"))
}

// Algorithms lists every Algorithm, in the order in which NCCL numbers them.
func Algorithms() []parse.Algorithm {
	return []parse.Algorithm{
		parse.Tree, parse.Ring, parse.CollNetDirect, parse.CollNetChain, parse.NVLS, parse.NVLSTree, parse.PAT,
	}
}

// AlgorithmNamed ignores case and underscores, so it reads both NVLS_TREE and NVLSTree.
func AlgorithmNamed(name string) (parse.Algorithm, bool) { return named(Algorithms(), name) }

// Protocols lists every Protocol, in the order in which NCCL numbers them.
func Protocols() []parse.Protocol { return []parse.Protocol{parse.LL, parse.LL128, parse.Simple} }

// ProtocolNamed ignores case.
func ProtocolNamed(name string) (parse.Protocol, bool) { return named(Protocols(), name) }

var wordSeparators = strings.NewReplacer("_", "", "-", "")

func named[T ~string](all []T, name string) (T, bool) {
	name = wordSeparators.Replace(name)
	for _, candidate := range all {
		if strings.EqualFold(wordSeparators.Replace(string(candidate)), name) {
			return candidate, true
		}
	}
	return "", false
}

// VersionNamed reads "2.21.5", "2.21", "v2.21.5-1" or "2.21.5+cuda12.4". A missing patch number is 0.
func VersionNamed(name string) (parse.Version, bool) {
	name = strings.TrimPrefix(name, "v")
	if end := strings.IndexFunc(name, func(r rune) bool { return r != '.' && (r < '0' || r > '9') }); end >= 0 {
		name = name[:end]
	}
	parts := strings.Split(strings.TrimSuffix(name, "."), ".")
	if len(parts) < 2 {
		return 0, false
	}
	var numbers [3]int
	for i, part := range parts[:min(len(parts), len(numbers))] {
		n, err := strconv.Atoi(part)
		if err != nil || n > 99 {
			return 0, false
		}
		numbers[i] = n
	}
	return parse.NewVersion(numbers[0], numbers[1], numbers[2]), numbers[0] > 0
}

// PathTypeNamed ignores case.
func PathTypeNamed(name string) (path parse.PathType, ok bool) {
	err := path.UnmarshalText([]byte(name))
	return path, err == nil
}

// MinorRelease writes a version without its patch number: "2.21".
func MinorRelease(v parse.Version) string { return strings.TrimSuffix((v / 100 * 100).String(), ".0") }
