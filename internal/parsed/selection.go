package parsed

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/ncclscope/ncclscope/internal/memo"
	"github.com/ncclscope/ncclscope/parse"
)

// The values of NCCL_ALGO, NCCL_PROTO and NCCL_IB_HCA. NCCL trims no blanks
// and strips no quotes from them, so both are part of a word here.

// maxSelectionBytes bounds a value. The longest that makes sense is a tenth of it.
const maxSelectionBytes = 16 << 10

type selectionSyntax struct {
	Clauses []selectionClause `parser:"';'* (@@ ';'*)*"`
}

type selectionClause struct {
	Scope  string   `parser:"(@Word ':')?"`
	Except bool     `parser:"( @'^'"`
	Names  []string `parser:"  (@Word | ',')* | (@Word | ',')+ ) (?! '^')"`
}

var selectionParser = participle.MustBuild[selectionSyntax](
	participle.Lexer(lexer.MustSimple([]lexer.SimpleRule{{Name: "Mark", Pattern: `[;:,^]`}, {Name: "Word", Pattern: `[^;:,]+`}})),
	participle.UseLookahead(2),
)

// parsedSelections spares the grammar, as every launch in a folder of runs asks about the same values.
var parsedSelections memo.Cache[parsedSelection]

type parsedSelection struct {
	syntax *selectionSyntax
	err    error
}

func (p parsedSelection) result() (*selectionSyntax, error) { return p.syntax, p.err }

// Selection is a value of NCCL_ALGO or NCCL_PROTO: which names it turns on and off for each collective.
// The zero Selection says nothing.
type Selection struct {
	clauses []selectionClause
}

// SelectAlgorithms reads NCCL_ALGO as that version does; version 0 means the newest.
// From 2.24 on, a value that NCCL refuses is an error. Before, NCCL passes over what it does not know.
func SelectAlgorithms(value string, version parse.Version) (Selection, error) {
	return readSelection(value, version, Algorithms())
}

// SelectProtocols reads NCCL_PROTO as SelectAlgorithms reads NCCL_ALGO.
func SelectProtocols(value string, version parse.Version) (Selection, error) {
	return readSelection(value, version, Protocols())
}

func readSelection[T ~string](value string, version parse.Version, known []T) (Selection, error) {
	switch {
	case len(value) > maxSelectionBytes:
		return Selection{}, fmt.Errorf("the value is longer than %d bytes", maxSelectionBytes)
	case value == "":
		return Selection{}, nil
	case version != 0 && !version.AtLeast(2, 24):
		names, except := strings.CutPrefix(value, "^")
		return Selection{[]selectionClause{{Except: except, Names: strings.Split(names, ",")}}}, nil
	}
	syntax, err := parsedSelections.Get(value, func() (parsed parsedSelection) {
		parsed.syntax, parsed.err = selectionParser.ParseString("", value)
		return parsed
	}).result()
	if err != nil {
		return Selection{}, fmt.Errorf("it is not of the form [^]name,name;collective:[^]name: %w", err)
	}
	scopes := []string{"AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce"}
	for i, clause := range syntax.Clauses {
		if clause.Scope == "" && i > 0 {
			return Selection{}, fmt.Errorf("each list after the first needs a collective, as in allreduce:%s", known[0])
		}
		if clause.Scope != "" && !listsName(scopes, clause.Scope) {
			return Selection{}, fmt.Errorf("%q is not one of %s", clause.Scope, strings.Join(scopes, ", "))
		}
		for _, name := range clause.Names {
			if !listsName(known, name) {
				return Selection{}, fmt.Errorf("%q is not one of %s", name,
					strings.ReplaceAll(strings.Trim(fmt.Sprint(known), "[]"), " ", ", "))
			}
		}
	}
	return Selection{syntax.Clauses}, nil
}

func listsName[T ~string](list []T, name string) bool {
	return slices.ContainsFunc(list, func(item T) bool { return strings.EqualFold(string(item), name) })
}

// Sets reports whether the value turns an algorithm or protocol on for a
// collective, and whether it decides that at all. A list decides on every name,
// so "^LL" turns LL128 on even where NCCL by itself would not.
func (s Selection) Sets(collective parse.Collective, name string) (on, decided bool) {
	for _, clause := range slices.Backward(s.clauses) {
		if clause.Scope == "" || strings.EqualFold(clause.Scope, strings.ReplaceAll(string(collective), "_", "")) {
			return listsName(clause.Names, name) != clause.Except, true
		}
	}
	return false, false
}

// HCAFilter is a value of NCCL_IB_HCA. The zero HCAFilter allows every port.
type HCAFilter struct {
	syntax hcaSyntax
}

type hcaSyntax struct {
	Except bool       `parser:"@'^'?"`
	Exact  bool       `parser:"@'='?"`
	Items  []hcaEntry `parser:"(@@ | ',')*"`
}

type hcaEntry struct {
	Name string `parser:"@(Word | '^' | '=')+"`
	// Port may be followed by a rail and a plane, which select nothing.
	Port string `parser:"(':' @Word? (':' Word?)*)?"`
}

var hcaParser = participle.MustBuild[hcaSyntax](
	participle.Lexer(lexer.MustSimple([]lexer.SimpleRule{{Name: "Mark", Pattern: `[:,^=]`}, {Name: "Word", Pattern: `[^:,]+`}})),
)

// SelectHCAs reads NCCL_IB_HCA: name[:port] prefixes with commas between,
// after ^ to exclude them and = to match whole names.
func SelectHCAs(value string) (HCAFilter, error) {
	switch {
	case len(value) > maxSelectionBytes:
		return HCAFilter{}, fmt.Errorf("the value is longer than %d bytes", maxSelectionBytes)
	case value == "":
		return HCAFilter{}, nil
	}
	syntax, err := hcaParser.ParseString("", value)
	if err != nil {
		return HCAFilter{}, fmt.Errorf("it is not of the form [^][=]name:port,name: %w", err)
	}
	return HCAFilter{*syntax}, nil
}

// Allows reports whether NCCL may use a port. Port 0 stands for one whose number is unknown.
func (f HCAFilter) Allows(name string, port int) bool {
	listed := len(f.syntax.Items) == 0 || slices.ContainsFunc(f.syntax.Items, func(item hcaEntry) bool {
		sameName := name == item.Name || !f.syntax.Exact && strings.HasPrefix(name, item.Name)
		return sameName && (item.Port == "" || port == 0 || item.Port == strconv.Itoa(port))
	})
	return listed != f.syntax.Except
}
