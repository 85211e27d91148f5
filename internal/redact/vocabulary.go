package redact

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/message"
)

//go:embed vocabulary.txt
var printedWords string

// otherWords are printed by PyTorch, CUDA, the launchers and the tools that list hardware, in lines that readers take.
const otherWords = `
aborting above amd appear asynchronously avoid backend bfloat16 blocking calculate calloc capacity complex consider core corrupted cpp cublas
cudnn dist dsa dumped encountered epyc exited fragmentation frames genuineintel gib gloo hence hipify hpcx incomplete incorrect infiniband
innocent intel kib lifetime main management mib milliseconds misaligned module monitoring mpirun numel occurred occur openmpi operations
paddle passing ran rdmav reserved reset rocm running sanity scheduled seq serious slurmstepd so stacktrace subsequent terminated tib timed
timing torchrun traceback tried triggered unallocated uncorrectable unspecified vmw watchdog xeon xid xla
always aspm bonded bridges constraint destruct directtrans downgraded edr egressctrl fdr hdr interconnect l0s leak ndr normal our particular
prematurely qdr qpi rare smp transblk traversing typically upi upstreamfwd xdr
jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun utc
`

var vocabulary = sync.OnceValue(func() map[string]bool {
	_, printed, _ := strings.Cut(printedWords, "\n")
	known := set(printed + otherWords)
	inWording := regexp.MustCompile(`[a-z][a-z0-9]*`)
	for _, entry := range message.Entries() {
		wordings := slices.Concat(entry.Wordings, entry.Details, entry.Unless)
		for _, dated := range entry.Dated {
			wordings = append(wordings, dated.Wording)
		}
		for _, word := range inWording.FindAllString(strings.ToLower(strings.Join(wordings, " ")), -1) {
			known[word] = true
		}
	}
	return known
})

func set(all string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(all) {
		members[word] = true
	}
	return members
}

// The shapes of the words that no list can hold.
var (
	// number fits counts, figures, versions, dates and addresses, with a unit or without.
	number = regexp.MustCompile(`^(?:0[xX][[:xdigit:]]{1,16}|[[:xdigit:]]{1,8}(?:\.[0-7])?|\d-[0-9a-f]{1,8}|[EWFI]\d{3,4}|\d+(?:[._T-]\d+)*(?:[eE]-?\d*|Z|` +
		`[nmu]?s|[KMGTEk]i?[BbT]?(?:ps|its?)?|[bBxXWC]|x[A-Z]{3}\d*)?)$`)
	// device fits what drivers and tools name by a number. Rules know some by how they start.
	device = regexp.MustCompile(`^(?:(?:GPU|NIC|pci|CPU|NV|NUMA|PCI|MT|P|x|v|sm_?|gfx|rank|default|cuda|hip|rocm|python|float|u?int|nvidia|card|renderD|uverbs|` +
		`mlx|hfi|bnxt_re|efa_|cxi|hsn|irdma|ionic_|erdma_|rdma[a-z]*|roce[a-z]*|iw[a-z]*|ib[a-z]?|eth|en[a-z]{0,2}|em|wl[a-z]{1,2}|net|` +
		`bond|docker|virbr|cni|flannel\.|tunl?|tap|tailscale|wg|usb|vlan|br)\d+(?:(?:[a-z]{1,2}|_|_bond_|\.)\d+)*|(?:veth|cali|br-)[[:xdigit:]]{6,12})$`)
	library    = regexp.MustCompile(`^lib[\w-]+\.so[\d.]*$`)
	sourceFile = regexp.MustCompile(`^\w+(?:\.(?:cc|cu|cuh|cpp|c|h|hpp))+$`)
	// identifier fits the functions and constants of NCCL and of the libraries that it calls.
	identifier = regexp.MustCompile(`^(?:(?:nccl|rccl|cuda|cu|hip|nvml)[A-Z]\w+|(?:ibv|IBV|fi|FI|CUDA_ERROR|CUBLAS|CUDNN|nccl_net|nccl_ofi)_\w+)$`)
	humps      = regexp.MustCompile(`NCCL|TCP|CUDA|[A-Z]?[a-z]+\d*|[A-Z]+\d*`)
	domainEnds = set(`com net org edu gov mil io ai cloud local localdomain internal intranet lan corp cluster svc hpc`)
)

// isPublic reports whether a name says nothing of a site. In a line of NCCL's, neither does that of a source file.
func (r *Redactor) isPublic(name string, ofNCCL bool) bool {
	if r.hardware[name] || number.MatchString(name) || device.MatchString(name) || identifier.MatchString(name) ||
		format.IsVariable(name) || ofNCCL && sourceFile.MatchString(name) {
		return true
	}
	parts := strings.FieldsFunc(name, isJoint)
	if len(parts) > 1 && domainEnds[parts[len(parts)-1]] && strings.Contains(name, ".") {
		return false
	}
	// Hosts are often a common word and a number, as in "gpu-12".
	mayHaveNumbers := library.MatchString(name) || strings.Trim(name[:1], format.DecimalDigits) == ""
	return !slices.ContainsFunc(parts, func(part string) bool {
		if number.MatchString(part) && strings.ContainsAny(part, format.DecimalDigits) {
			return !mayHaveNumbers && !vocabulary()[strings.ToLower(part)]
		}
		return !isPrintedWord(part) && (!device.MatchString(part) || strings.Contains(name, "-"))
	})
}

func isJoint(c rune) bool { return c == '.' || c == '_' || c == '-' }

// isPrintedWord also accepts several such words run together, as in "ProcessGroupNCCL".
func isPrintedWord(word string) bool {
	if len(word) == 1 || vocabulary()[strings.ToLower(word)] {
		return true
	}
	pieces := humps.FindAllString(word, -1)
	return len(pieces) > 1 && strings.Join(pieces, "") == word && !slices.ContainsFunc(pieces, func(piece string) bool {
		return !vocabulary()[strings.ToLower(piece)]
	})
}
