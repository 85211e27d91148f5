package flight

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// The opcodes of Python's pickle protocols that vetPickle must tell apart.
const (
	opProtocol    = 0x80
	opStop        = '.'
	opMark        = '('
	opAppends     = 'e'
	opSetItems    = 'u'
	opTuple       = 't'
	opEmptyDict   = '}'
	opEmptyList   = ']'
	opText        = 'X'
	opShortText   = 0x8c
	opGlobal      = 'c'
	opInstance    = 'i'
	opStackGlobal = 0x93
)

// operand says what follows an opcode: so many bytes, which may be the length of what follows in turn.
type operand struct {
	allowed  bool
	bytes    int
	isLength bool
}

// dataOpcodes are those that build numbers, text, lists, tuples and dictionaries. No other is let through.
var dataOpcodes = func() (table [256]operand) {
	for _, kind := range []struct {
		opcodes string
		operand operand
	}{
		{".(eut}])Nas\x85\x86\x87\x88\x89\x94", operand{true, 0, false}},
		{"\x80Kqh", operand{true, 1, false}},
		{"M", operand{true, 2, false}},
		{"Jrj", operand{true, 4, false}},
		{"G\x95", operand{true, 8, false}},
		{"\x8a\x8cC", operand{true, 1, true}},
		{"XB", operand{true, 4, true}},
	} {
		for _, opcode := range []byte(kind.opcodes) {
			table[opcode] = kind.operand
		}
	}
	return table
}()

func isPickle(data []byte) bool {
	return len(data) > 1 && data[0] == opProtocol && data[1] >= 2 && data[1] <= 5
}

// vetPickle checks that a pickle is plain data within the limits, before any of it is built. For one that is cut
// it returns errCut, with a pickle of the part up to the last whole entry, or nil.
func vetPickle(data []byte) ([]byte, error) {
	const entriesDepth = 2 // in the dump's dictionary, in its list of entries
	var (
		depth, containers, lastEntryEnd int
		inEntries                       bool
		texts                           [2][]byte // the last two, which is where STACK_GLOBAL takes its name from
	)
	for at, values := 0, 0; at < len(data); values++ {
		opcode := data[at]
		operand := dataOpcodes[opcode]
		if !operand.allowed {
			return nil, refusal(opcode, data[at+1:], texts)
		}
		start := at + 1 + operand.bytes
		end := start
		if operand.isLength && start <= len(data) {
			for i, b := range data[at+1 : start] {
				end += int(b) << (8 * i)
			}
		}
		if at = end; end > len(data) {
			break
		}
		switch opcode {
		case opStop:
			return data, nil
		case opText, opShortText:
			texts = [2][]byte{texts[1], data[start:end]}
		case opEmptyDict, opEmptyList:
			containers++
		case opMark:
			if depth++; depth == entriesDepth {
				inEntries = string(texts[1]) == "entries"
			}
		case opAppends, opSetItems, opTuple:
			if depth--; depth == entriesDepth && inEntries && opcode == opSetItems {
				lastEntryEnd = end
			}
		}
		if depth > maxDepth {
			return nil, fmt.Errorf("the pickle exceeds the limit of %d levels", maxDepth)
		}
		if values > maxValues || containers > maxContainers {
			return nil, fmt.Errorf("the pickle exceeds the limit of %d million values, or of %d million lists and dictionaries",
				maxValues>>20, maxContainers>>20)
		}
	}
	if lastEntryEnd == 0 {
		return nil, errCut
	}
	return slices.Concat(data[:lastEntryEnd], []byte{opAppends, opSetItems, opStop}), errCut
}

func refusal(opcode byte, rest []byte, texts [2][]byte) error {
	switch opcode {
	case opGlobal, opInstance:
		lines := append(bytes.SplitN(rest, []byte("\n"), 3), nil)
		texts = [2][]byte{lines[0], lines[1]}
	case opStackGlobal:
	default:
		return fmt.Errorf("the pickle is damaged or holds more than data (opcode %#02x), so it was not read", opcode)
	}
	const longestName = 80
	name := string(texts[0][:min(len(texts[0]), longestName)]) + "." + string(texts[1][:min(len(texts[1]), longestName)])
	return fmt.Errorf("the pickle names %s, and a Flight Recorder dump names no class or function. "+
		"It was refused, and nothing in it was run", shared(strings.ToValidUTF8(name, "?")))
}
