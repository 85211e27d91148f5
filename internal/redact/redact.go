// Package redact writes a job's lines and records again with stable stand-ins.
//
// It does not search for names. A word stays only if it is one that NCCL and the programs around it print, a number,
// or the name of some hardware. Any other is replaced, and free text is replaced as a whole.
package redact

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Redactor gives each name the same stand-in wherever it stands. It is not safe for concurrent use.
type Redactor struct {
	hosts
	addresses
	hardware  map[string]bool // the words in the names of the job's GPUs, NICs and drivers
	processes map[process]bool
	hostByPID map[int]string // empty where several hosts have the id
	standIns  map[original]string
	counts    map[string]int
	done      map[word]redactedWord
}

// original is a name, with the kind of thing that it names.
type original struct{ kind, name string }

// The kinds of name, which start their stand-ins too.
const (
	hostKind    = "host"
	domainKind  = "domain"
	nameKind    = "name"
	messageKind = "message"
)

// New returns a Redactor that knows a job's hosts and hardware.
func New(job *model.Job) *Redactor {
	r := &Redactor{addresses: newAddresses(), hardware: map[string]bool{}, standIns: map[original]string{},
		counts: map[string]int{}, done: map[word]redactedWord{}}
	names := r.learnRecords(job)
	r.hosts = newHosts(names)
	// Numbering in order keeps the order of hosts, on which the order of findings may rest.
	for _, name := range names {
		r.Host(name)
	}
	return r
}

// standIn returns the stand-in of a name, and makes it from a serial number if there is none yet.
func (r *Redactor) standIn(kind, name string, numbered func(n int) string) string {
	key := original{kind, name}
	for r.standIns[key] == "" {
		r.counts[kind]++
		if made := numbered(r.counts[kind]); made != name && !r.known[made] {
			r.standIns[key] = made
		}
	}
	return r.standIns[key]
}

func (r *Redactor) numbered(kind, name string) string {
	return r.standIn(kind, name, func(n int) string { return fmt.Sprint(kind, n) })
}

// WriteKey writes the stand-ins and their originals as CSV.
func (r *Redactor) WriteKey(w io.Writer) error {
	rows := [][]string{{"kind", "stand-in", "original"}}
	for _, key := range slices.SortedFunc(maps.Keys(r.standIns), func(a, b original) int {
		x, y := r.standIns[a], r.standIns[b]
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(len(x), len(y)), cmp.Compare(x, y),
			cmp.Compare(a.name, b.name))
	}) {
		rows = append(rows, []string{key.kind, r.standIns[key], words.CSVText(words.Printable(key.name))})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
