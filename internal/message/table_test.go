package message

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEveryEntryIsWellFormed(t *testing.T) {
	x := lookup()
	ids := map[string]bool{}
	for _, entry := range table {
		if entry.ID == "" || ids[entry.ID] {
			t.Errorf("the id %q is empty or taken", entry.ID)
		}
		ids[entry.ID] = true
		if entry.Part.Name == "" || !strings.HasSuffix(entry.Meaning, ".") && !strings.HasSuffix(entry.Meaning, `."`) {
			t.Errorf("%s needs a part, and a meaning in whole sentences", entry.ID)
		}
	}
	all := slices.Concat(x.library.wordings, x.events.wordings)
	for _, entry := range table {
		all = append(append(all, x.details[entry]...), x.unless[entry]...)
	}
	for _, w := range all {
		if w.pattern().NumSubexp() != len(w.groups) {
			t.Errorf("%s: a shape in %s has a capturing group; write (?:...)", w.entry.ID, w.pattern())
		}
	}
}

// described writes a match as "id field=value field=value".
func described(m *Match) string {
	text := m.Entry().ID
	for _, value := range m.Values() {
		if !slices.Contains([]string{"n", "hex", "word", "path"}, value.Field.Name) {
			text += fmt.Sprintf(" %s=%s", value.Field.Name, value.Text)
		}
	}
	return text
}

func TestNotation(t *testing.T) {
	for _, c := range []struct{ wording, text, want string }{
		{"rank {rank} left{ on {host}|}", "so rank 7 left on elm3", "7 elm3"},
		{"rank {rank} left{ on {host}|}", "RANK 7 LEFT", "7"},
		{"^first…last {code}$", "  first and last -9 ", "-9"},
		{"^first…last {code}$", "not first and last -9", "no match"},
		{`a \{brace} (and) [more]. {signal~SIG\w{3}}`, "a {brace} (and) [more]. SIGBUS", "SIGBUS"},
		{"a full. stop", "a fully stop", "no match"},
	} {
		got := "no match"
		if spans, found := newWording(&Entry{}, c.wording).find(c.text); found {
			var values []string
			for _, span := range spans {
				if span.Field != nil {
					values = append(values, c.text[span.Start:span.End])
				}
			}
			got = strings.Join(values, " ")
		}
		if got != c.want {
			t.Errorf("%q in %q: got %q, want %q", c.wording, c.text, got, c.want)
		}
	}
}

func TestSpansTellFixedWordsFromFieldsAndTheRest(t *testing.T) {
	const text = "secret [Rank 2] caught collective operation timeout: secret WorkNCCL(SeqNum=77, OpType=SEND, secret"
	var got []string
	for _, span := range IdentifyEvent(text).Spans(text) {
		if got = append(got, text[span.Start:span.End]); span.Field != nil {
			got[len(got)-1] = "<" + text[span.Start:span.End] + ">"
		}
	}
	if want := "[Rank <2>]collective operation timeoutWorkNCCL(SeqNum=<77>, OpType=<SEND>"; strings.Join(got, "") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheMoreParticularEventWins(t *testing.T) {
	for text, want := range map[string]string{
		"KeyError: 'lr'": "exception",
		"RuntimeError: NCCL error in: a.cpp:1, NCCL version 2.20.5":                   "nccl-error library_version=2.20.5",
		"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB": "absurd-allocation",
		"NVRM: Xid (PCI:0000:4d:00): 79, pid=12, GPU has fallen off the bus.":         "xid bus=0000:4d:00 code=79 pid=12",
		"Killed":             "shell-killed signal=Killed",
		"Killed in the plot": "",
	} {
		if got := described(IdentifyEvent(text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
