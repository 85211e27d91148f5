package scan

import (
	"bytes"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/message"
)

// People paste NCCL's messages into tickets without the header. In a text that has no header at all, a line that
// starts as one of NCCL's messages is taken for one, provided that some line can hardly be another program's.

const (
	// The bytes of a message's opening that must be fixed text.
	fewestFixed, enoughFixed, plentyFixed = 12, 14, 22
	// shortPaste is the most lines of a text that is taken to be nothing but a quotation.
	shortPaste = 20
)

// addHeaderless adds such messages to the records of a block that is a whole input.
func (b *block) addHeaderless(data []byte) {
	// What follows "Last error:" is PyTorch's quotation of a WARN, and is read with the rank that quotes it.
	if b.ncclLines > 0 || bytes.Contains(data, []byte("Last error:")) {
		return
	}
	var found []Record
	certain, number := false, 0
	for line := range bytes.Lines(data) {
		number++
		text := pastedMessage(line)
		listing := message.Recognize(text)
		if listing == nil || listing.Fixed < fewestFixed || message.IdentifyEvent(string(text)) != nil {
			continue
		}
		match, labelled := message.Identify(string(text)), bytes.HasPrefix(text, []byte("NET/"))
		effect := match.Entry().Effect
		if match.IsGeneric() && !labelled && (b.lines > shortPaste || listing.Fixed < plentyFixed) {
			continue
		}
		certain = certain || labelled || effect != message.Informs && listing.Fixed >= enoughFixed
		warns := listing.AlwaysWarns || listing.MayWarn && (effect == message.Fatal || effect == message.Echo)
		found = append(found, Record{Number: number, Device: -1, Warn: warns, Text: text, Evidence: text})
	}
	if !certain {
		return
	}
	for i := range found {
		b.messages.read(&found[i])
	}
	b.records, b.ncclLines = append(b.records, found...), len(found)
	if b.verbatim {
		slices.SortStableFunc(b.records, func(x, y Record) int { return x.Number - y.Number })
	}
}

// pastedMessage returns a line without a launcher's prefixes, and without the marks of code around it.
func pastedMessage(line []byte) []byte {
	body := strings.TrimLeft(format.WithoutPrefixes(string(line)), " \t`")
	return bytes.TrimRight(line[len(line)-len(body):], " \t\r\n`")
}
