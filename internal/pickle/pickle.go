// Package pickle reads the part of Python's pickle format that is plain data: numbers, text, lists, tuples and
// dictionaries, in protocols 2 to 5. It has no way to name a class or to call anything.
//
// The libraries that we know build a Go map for each dictionary, which takes most of the time for a Flight Recorder
// dump, and give nothing of a file that is cut. Here a value is a few numbers that point into the file.
package pickle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strings"
)

// The limits on one pickle.
const (
	MaxDepth      = 16
	MaxValues     = 16 << 20
	MaxContainers = 2 << 20
)

// ErrCut is returned for a pickle that ends early, together with the part that is whole.
var ErrCut = errors.New("the pickle is cut short")

var errDamaged = errors.New("the pickle is damaged")

// NamesCodeError is returned for a pickle that names a class or a function.
type NamesCodeError struct{ Name string }

func (e *NamesCodeError) Error() string { return "the pickle names " + e.Name }

// Begins reports whether data starts as a pickle does.
func Begins(data []byte) bool {
	return len(data) > 1 && data[0] == opProtocol && data[1] >= 2 && data[1] <= 5
}

type kind uint8

const (
	none kind = iota // also a float, which nothing reads
	number
	text
	list // also a tuple
	dictionary
)

// Value is one value of a pickle. The zero Value is None.
type Value struct {
	kind   kind
	length uint32 // of a text
	n      int64  // the number, a text's place in the file, or a container's among the containers
}

// Decoder holds one pickle at a time, and reuses its memory for the next.
type Decoder struct {
	data       []byte
	stack      []Value
	marks      []int // places on the stack
	memo       []Value
	containers [][]Value
	items      []Value // what most containers are slices of
}

// Int returns a whole number, 1 for True, and 0 for anything else.
func (v Value) Int() int64 {
	if v.kind != number {
		return 0
	}
	return v.n
}

// Text returns a text, as a part of the file. Anything else gives nil.
func (d *Decoder) Text(v Value) []byte {
	if v.kind != text {
		return nil
	}
	return d.data[v.n : v.n+int64(v.length)]
}

// Items returns those of a list or a tuple. Anything else has none. A container may hold itself.
func (d *Decoder) Items(v Value) []Value {
	if v.kind != list {
		return nil
	}
	return d.containers[v.n]
}

// Len returns the number of a dictionary's keys.
func (d *Decoder) Len(v Value) int {
	if v.kind != dictionary {
		return 0
	}
	return len(d.containers[v.n]) / 2
}

// Fields yields a dictionary's keys and values. A key that is no text is nil.
func (d *Decoder) Fields(v Value) iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for i := range d.Len(v) {
			if items := d.containers[v.n]; !yield(d.Text(items[2*i]), items[2*i+1]) {
				return
			}
		}
	}
}

// The opcodes that are read or refused by name.
const (
	opProtocol, opFrame, opStop, opMark           = 0x80, 0x95, '.', '('
	opNone, opTrue, opFalse, opFloat              = 'N', 0x88, 0x89, 'G'
	opUint8, opUint16, opInt32, opLong            = 'K', 'M', 'J', 0x8a
	opText, opShortText, opBytes, opShortBytes    = 'X', 0x8c, 'B', 'C'
	opEmptyList, opEmptyDictionary, opEmptyTuple  = ']', '}', ')'
	opTuple, opTuple1, opTuple2, opTuple3         = 't', 0x85, 0x86, 0x87
	opAppend, opAppends, opSetItem, opSetItems    = 'a', 'e', 's', 'u'
	opPut, opLongPut, opMemoize, opGet, opLongGet = 'q', 'r', 0x94, 'h', 'j'
	opGlobal, opInstance, opStackGlobal           = 'c', 'i', 0x93
)

// operandBytes holds the size of the number that follows an opcode.
var operandBytes = [256]uint8{
	opProtocol: 1, opUint8: 1, opLong: 1, opShortText: 1, opShortBytes: 1, opPut: 1, opGet: 1, opUint16: 2,
	opInt32: 4, opText: 4, opBytes: 4, opLongPut: 4, opLongGet: 4, opFrame: 8, opFloat: 8,
}

// Decode reads a pickle. Its values hold until the next call.
func (d *Decoder) Decode(data []byte) (Value, error) {
	clear(d.containers)
	*d = Decoder{data, d.stack[:0], d.marks[:0], d.memo[:0], d.containers[:0], d.items[:0]}
	for at, count := 0, 0; at < len(data); count++ {
		opcode := data[at]
		start := at + 1 + int(operandBytes[opcode])
		if start > len(data) {
			break
		}
		operand := littleEndian(data[at+1 : start])
		at = start
		switch opcode {
		case opText, opShortText, opBytes, opShortBytes, opLong:
			if operand > uint64(len(data)-start) {
				return d.salvage(), ErrCut
			}
			at += int(operand)
		case opStop:
			if len(d.stack) != 1 {
				return Value{}, errDamaged
			}
			return d.stack[0], nil
		}
		if err := d.apply(opcode, operand, start); err != nil {
			return Value{}, err
		}
		if count > MaxValues || len(d.containers) > MaxContainers {
			return Value{},
				fmt.Errorf("the pickle exceeds the limit of %d million values, or of %d million lists and dictionaries",
					MaxValues>>20, MaxContainers>>20)
		}
	}
	return d.salvage(), ErrCut
}

func littleEndian(digits []byte) uint64 {
	if len(digits) == 1 {
		return uint64(digits[0])
	}
	var padded [8]byte
	copy(padded[:], digits)
	return binary.LittleEndian.Uint64(padded[:])
}

// apply carries out one opcode. What follows its operand begins at start.
func (d *Decoder) apply(opcode byte, operand uint64, start int) error {
	switch opcode {
	case opProtocol, opFrame:
	case opNone, opFloat:
		d.push(Value{})
	case opTrue, opFalse:
		d.push(Value{kind: number, n: int64(opFalse - opcode)})
	case opUint8, opUint16, opInt32:
		d.push(Value{kind: number, n: int64(int32(operand))})
	case opLong:
		d.push(long(d.data[start : start+int(operand)]))
	case opText, opShortText, opBytes, opShortBytes:
		d.push(Value{kind: text, length: uint32(operand), n: int64(start)})
	case opEmptyList, opEmptyTuple:
		d.push(d.newContainer(list))
	case opEmptyDictionary:
		d.push(d.newContainer(dictionary))
	case opMark:
		if d.marks = append(d.marks, len(d.stack)); len(d.marks) > MaxDepth {
			return fmt.Errorf("the pickle exceeds the limit of %d levels", MaxDepth)
		}
	case opAppend:
		return d.fill(list, len(d.stack)-1)
	case opAppends:
		return d.fill(list, d.popMark())
	case opSetItem:
		return d.fill(dictionary, len(d.stack)-2)
	case opSetItems:
		return d.fill(dictionary, d.popMark())
	case opTuple:
		return d.tuple(d.popMark())
	case opTuple1, opTuple2, opTuple3:
		return d.tuple(len(d.stack) - int(opcode-opTuple1) - 1)
	case opPut, opLongPut:
		return d.remember(operand)
	case opMemoize:
		return d.remember(uint64(len(d.memo)))
	case opGet, opLongGet:
		if operand >= uint64(len(d.memo)) {
			return errDamaged
		}
		d.push(d.memo[operand])
	default:
		return d.refusal(opcode, d.data[start:])
	}
	return nil
}

func (d *Decoder) push(v Value) { d.stack = append(d.stack, v) }

// long reads a number in two's complement. One that does not fit 64 bits is None.
func long(digits []byte) Value {
	if len(digits) > 8 {
		return Value{}
	}
	unused := 64 - 8*len(digits)
	return Value{kind: number, n: int64(littleEndian(digits)<<unused) >> unused}
}

func (d *Decoder) newContainer(kind kind) Value {
	d.containers = append(d.containers, nil)
	return Value{kind: kind, n: int64(len(d.containers) - 1)}
}

// popMark returns -1 if there is none.
func (d *Decoder) popMark() int {
	if len(d.marks) == 0 {
		return -1
	}
	mark := d.marks[len(d.marks)-1]
	d.marks = d.marks[:len(d.marks)-1]
	return mark
}

// fill moves the values from a place on the stack into the container below them.
func (d *Decoder) fill(kind kind, from int) error {
	if from < 1 || from > len(d.stack) || d.stack[from-1].kind != kind ||
		kind == dictionary && (len(d.stack)-from)%2 != 0 {
		return errDamaged
	}
	d.moveInto(d.stack[from-1], from)
	return nil
}

func (d *Decoder) tuple(from int) error {
	if from < 0 || from > len(d.stack) {
		return errDamaged
	}
	tuple := d.newContainer(list)
	d.moveInto(tuple, from)
	d.push(tuple)
	return nil
}

func (d *Decoder) moveInto(container Value, from int) {
	if own := &d.containers[container.n]; len(*own) > 0 {
		*own = append(*own, d.stack[from:]...)
	} else {
		first := len(d.items)
		d.items = append(d.items, d.stack[from:]...)
		*own = d.items[first:len(d.items):len(d.items)]
	}
	d.stack = d.stack[:from]
}

// remember keeps the top of the stack. Python and PyTorch number what they keep in order, from 0 or 1.
func (d *Decoder) remember(slot uint64) error {
	if len(d.stack) == 0 || slot > uint64(len(d.memo))+1 {
		return errDamaged
	}
	for uint64(len(d.memo)) <= slot {
		d.memo = append(d.memo, Value{})
	}
	d.memo[slot] = d.stack[len(d.stack)-1]
	return nil
}

// salvage closes the outermost container of a pickle that is cut, and the one that was open in it, without that one's
// last item, which may be incomplete.
func (d *Decoder) salvage() Value {
	for depth := min(len(d.marks), 2) - 1; depth >= 0; depth-- {
		from, end := d.marks[depth], len(d.stack)
		if depth+1 < len(d.marks) {
			end = min(end, d.marks[depth+1])
		}
		if depth > 0 {
			end--
		}
		if from < 1 || end < from {
			d.stack = d.stack[:min(max(from, 0), len(d.stack))]
			continue
		}
		container := d.stack[from-1]
		if container.kind == dictionary {
			end -= (end - from) % 2
		}
		if d.stack = d.stack[:end]; container.kind >= list {
			d.moveInto(container, from)
		}
	}
	if len(d.stack) == 0 {
		return Value{}
	}
	return d.stack[0]
}

func (d *Decoder) refusal(opcode byte, rest []byte) error {
	var module, name []byte
	switch {
	case opcode == opGlobal || opcode == opInstance:
		module, rest, _ = bytes.Cut(rest, []byte("\n"))
		name, _, _ = bytes.Cut(rest, []byte("\n"))
	case opcode == opStackGlobal && len(d.stack) >= 2:
		module, name = d.Text(d.stack[len(d.stack)-2]), d.Text(d.stack[len(d.stack)-1])
	default:
		return fmt.Errorf("the pickle is damaged or holds more than data (opcode %#02x)", opcode)
	}
	return &NamesCodeError{Name: strings.ToValidUTF8(fmt.Sprintf("%.80s.%.80s", module, name), "?")}
}
