package flightgen

import (
	"encoding/binary"
	"math"
)

// pickler writes protocol 2 as PyTorch's own pickler does,
// which refers back to each text and frame that it has written.
// That decides both the size of a dump and the time to read it.
type pickler struct {
	data []byte
	memo map[any]uint32
}

func pickled(value any) []byte {
	p := &pickler{data: []byte{0x80, 2}, memo: map[any]uint32{}}
	p.write(value)
	return append(p.data, '.')
}

func (p *pickler) write(value any) {
	switch value := value.(type) {
	case nil:
		p.data = append(p.data, 'N')
	case bool:
		if p.data = append(p.data, 0x89); value {
			p.data[len(p.data)-1] = 0x88
		}
	case int:
		p.number(value)
	case string:
		p.once(value, func() {
			p.data = append(binary.LittleEndian.AppendUint32(append(p.data, 'X'), uint32(len(value))), value...)
		})
	case frame:
		p.once(value, func() { p.write(object{"name", value.function, "filename", value.file, "line", value.line}) })
	case pair:
		p.write(value[0])
		p.write(value[1])
		p.data = append(p.data, 0x86)
	case object:
		p.container('}', value, 'u')
	case []any:
		p.container(']', value, 'e')
	}
}

func (p *pickler) number(n int) {
	switch {
	case n >= 0 && n <= math.MaxUint8:
		p.data = append(p.data, 'K', byte(n))
	case n >= math.MinInt32 && n <= math.MaxInt32:
		p.data = binary.LittleEndian.AppendUint32(append(p.data, 'J'), uint32(n))
	default:
		p.data = binary.LittleEndian.AppendUint64(append(p.data, 0x8a, 8), uint64(n))
	}
}

func (p *pickler) container(opening byte, items []any, closing byte) {
	p.data = append(p.data, opening, '(')
	for _, item := range items {
		p.write(item)
	}
	p.data = append(p.data, closing)
}

func (p *pickler) once(key any, write func()) {
	short, long := byte('h'), byte('j')
	slot, written := p.memo[key]
	if !written {
		write()
		slot, short, long = uint32(len(p.memo)), 'q', 'r'
		p.memo[key] = slot
	}
	if slot <= math.MaxUint8 {
		p.data = append(p.data, short, byte(slot))
	} else {
		p.data = binary.LittleEndian.AppendUint32(append(p.data, long), slot)
	}
}
