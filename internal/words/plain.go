package words

import (
	"encoding/binary"
	"unicode"
	"unicode/utf8"
)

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

// PrintablePrefix returns the length of text up to its first control character or invalid byte.
func PrintablePrefix(text []byte) int {
	for i := PlainPrefix(text); i < len(text); i += PlainPrefix(text[i:]) {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return i
		}
		i += size
	}
	return len(text)
}

// MaxQuotedBytes bounds a line of NCCL's as evidence.
const MaxQuotedBytes = 600

// Quotable cuts a stretch of such a line to what is safe to print.
func Quotable(text []byte) []byte {
	return text[:PrintablePrefix(text[:min(len(text), MaxQuotedBytes)])]
}
