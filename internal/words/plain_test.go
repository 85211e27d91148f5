package words

import (
	"bytes"
	"testing"
)

func TestPlainPrefixStopsAtEveryOtherByteInEveryPlace(t *testing.T) {
	const length = 19
	for _, filler := range []byte{' ', 'a', '~'} {
		for at := range length {
			for c := range 256 {
				text, want := bytes.Repeat([]byte{filler}, length), length
				if text[at] = byte(c); c < ' ' || c > '~' {
					want = at
				}
				if got := PlainPrefix(text); got != want {
					t.Fatalf("%q: got %d, want %d", text, got, want)
				}
			}
		}
	}
}
