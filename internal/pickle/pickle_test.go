package pickle

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// show writes a value much as Python would, down to a depth.
func show(d *Decoder, v Value, depth int) string {
	var parts []string
	switch {
	case depth == 0:
		return "…"
	case v.kind == number:
		return fmt.Sprint(v.Int())
	case v.kind == text:
		return string(d.Text(v))
	case v.kind == list:
		for _, item := range d.Items(v)[:min(len(d.Items(v)), 12)] {
			parts = append(parts, show(d, item, depth-1))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case v.kind == dictionary && d.Len(v) < 12:
		for key, value := range d.Fields(v) {
			parts = append(parts, string(key)+":"+show(d, value, depth-1))
		}
		return "{" + strings.Join(parts, " ") + "}"
	default:
		return "None"
	}
}

// samples holds what Python's pickle.dumps gives, by what it should be read as.
var samples = map[string]string{
	"[0 255 256 65536 -1 -2147483649 1798550573127354758 None 1 0 None None]": "" +
		"\x80\x02]q\x00(K\x00K\xffM\x00\x01J\x00\x00\x01\x00J\xff\xff\xff\xff\x8a\x05\xff\xff\xff\x7f\xff\x8a\x08\x86\xc9\xd4\x957\xbc\xf5\x18" +
		"\x8a\x09\x00\x00\x00\x00\x00\x00\x00\x00@\x88\x89NG?\xf8\x00\x00\x00\x00\x00\x00e.",
	"{a:[x é] b:[[] [1] [1 2 3] [1 2 3 4]] c:{d:bytes}}": "" +
		"\x80\x04\x95G\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x01a\x94\x8c\x01x\x94\x8c\x02\xc3\xa9\x94\x86\x94\x8c\x01b\x94]\x94()K\x01\x85" +
		"\x94K\x01K\x02K\x03\x87\x94(K\x01K\x02K\x03K\x04t\x94e\x8c\x01c\x94}\x94\x8c\x01d\x94C\x05bytes\x94s" +
		"u.",
	"[[1 2] [1 2]]": "" +
		"\x80\x05\x95\x0f\x00\x00\x00\x00\x00\x00\x00]\x94(]\x94(K\x01K\x02eh\x01e.",
	"[[[[…]]]]": "" +
		"\x80\x02]q\x00h\x00a.",
}

func TestDecode(t *testing.T) {
	var d Decoder // one for all, as its memory is reused
	for want, data := range samples {
		v, err := d.Decode([]byte(data))
		if got := show(&d, v, 4); err != nil || got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestACutPickleGivesOnlyWholeItems(t *testing.T) {
	const whole = "\x80\x02}(\x8c\x01aK\x07\x8c\x01b](](K\x01K\x02e](K\x03K\x04e](K\x05K\x06eeu."
	allowed := map[string]bool{"None": true, "{}": true, "{a:7}": true, "{a:7 b:[]}": true, "{a:7 b:[[1 2]]}": true,
		"{a:7 b:[[1 2] [3 4]]}": true, "{a:7 b:[[1 2] [3 4] [5 6]]}": true}
	seen := map[string]bool{}
	for length := range len(whole) {
		var d Decoder
		v, err := d.Decode([]byte(whole[:length]))
		got := show(&d, v, 4)
		if seen[got] = true; !errors.Is(err, ErrCut) || !allowed[got] {
			t.Errorf("cut at %d: %s, %v", length, got, err)
		}
	}
	if len(seen) != len(allowed) {
		t.Errorf("only these were read: %v", seen)
	}
}

func FuzzDecode(f *testing.F) {
	for _, data := range samples {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var d Decoder
		v, err := d.Decode(data)
		if show(&d, v, 3); err != nil && !errors.Is(err, ErrCut) && v != (Value{}) {
			t.Errorf("a value is returned with %v", err)
		}
	})
}
