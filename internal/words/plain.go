package words

import "encoding/binary"

// PlainPrefix returns the length of text up to its first byte that is not printable ASCII.
func PlainPrefix(text []byte) int {
	const eachByte = 0x0101010101010101
	i := 0
	for ; i+8 <= len(text); i += 8 {
		// One of these three has its high bit set in any byte below a space or above a tilde.
		if word := binary.LittleEndian.Uint64(text[i:]); (word|(word-' '*eachByte)|(word+eachByte))&(0x80*eachByte) != 0 {
			break
		}
	}
	for i < len(text) && text[i]-' ' <= '~'-' ' {
		i++
	}
	return i
}
