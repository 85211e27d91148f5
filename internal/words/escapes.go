package words

import "bytes"

const escape = 0x1b

// StripEscapes removes a terminal's control sequences, in place. It never removes a newline.
func StripEscapes(data []byte) []byte {
	at := bytes.IndexByte(data, escape)
	if at < 0 {
		return data
	}
	kept := data[:at]
	for at < len(data) {
		at = endOfEscape(data, at+1)
		text, _, _ := bytes.Cut(data[at:], []byte{escape})
		kept, at = append(kept, text...), at+len(text)
	}
	return kept
}

// endOfEscape follows ECMA-48: after "[" come parameters and a final byte, after "]" a string up to BEL.
func endOfEscape(data []byte, at int) int {
	if at == len(data) {
		return at
	}
	parameters := byte('/')
	switch data[at] {
	case ']':
		for at < len(data) && data[at] >= ' ' {
			at++
		}
		if at < len(data) && data[at] == '\a' {
			at++
		}
		return at
	case '[':
		at, parameters = at+1, '?'
	}
	for at < len(data) && data[at] >= ' ' && data[at] <= parameters {
		at++
	}
	if at < len(data) && data[at] > parameters && data[at] <= '~' {
		at++
	}
	return at
}
