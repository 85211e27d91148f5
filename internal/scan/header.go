package scan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// NCCL starts a message with "host:pid:tid [device] NCCL INFO ". A WARN has its "file:line" before the
// marker, and CALL lines have no device. A launcher's prefix is whatever stands before the host name.

const levelBytes = len("NCCL INFO ")

// maxSiteBytes covers the C++ signatures that plugins print in place of a file name.
const maxSiteBytes = 512

// maxMessagesInLine covers a paste that has lost its newlines.
const maxMessagesInLine = 1 << 16

// header is what stands before a marker, as it was read.
type header struct {
	text, host          []byte
	block               int   // the text is valid only while this is headers.block
	start               int32 // after the launcher's prefix
	pid, thread, device int32
}

// headers holds those of a block's recent lines, since threads take turns.
type headers struct {
	block int // counts the blocks
	slots [1 << headerSlotBits]header
}

const headerSlotBits = 8

// slot tells headers apart by their ends, and by the ends of their host names where the ids have the usual length.
func (h *headers) slot(text []byte) *header {
	if len(text) < 8 {
		return &h.slots[0]
	}
	hash := binary.LittleEndian.Uint64(text[len(text)-8:]) ^ binary.LittleEndian.Uint64(text[max(0, len(text)-24):])<<1
	return &h.slots[(hash^hash>>32)*spread>>(64-headerSlotBits)]
}

// scanPlain scans the usual line, which has one marker. It returns the record, or nil for any other line.
func (b *block) scanPlain(line []byte, marker int) *Record {
	if !(place{line, uint(marker + len(markerWord))}).before("INFO ") ||
		b.hasReturns && bytes.IndexByte(line[:len(line)-1], '\r') >= 0 {
		return nil
	}
	record := b.newRecord()
	*record = Record{}
	known := &b.messages.headers
	h := known.slot(line[:marker])
	if h.block == known.block && bytes.Equal(h.text, line[:marker]) {
		record.Host, record.PID, record.Thread, record.Device = h.host, h.pid, h.thread, h.device
		b.readMessage(record, line[h.start:], marker-int(h.start)+levelBytes)
		return record
	}
	start := record.readHeader(line[:marker])
	if start > 0 && b.addLeadIn(line[:start], record) {
		last := len(b.records) - 1
		b.records[last-1], b.records[last] = b.records[last], b.records[last-1]
		record = &b.records[last]
	} else if record.Site == nil {
		h.text, h.host, h.block, h.start = line[:marker], record.Host, known.block, int32(start)
		h.pid, h.thread, h.device = record.PID, record.Thread, record.Device
	}
	b.readMessage(record, line[start:], marker-start+levelBytes)
	return record
}

// newRecord appends a record to be overwritten in place, which is a good part faster than copying one there.
func (b *block) newRecord() *Record {
	n := len(b.records)
	if n == cap(b.records) {
		b.records = slices.Grow(b.records, n+1)
	}
	b.records = b.records[:n+1]
	return &b.records[n]
}

// scanMixed scans any line: it may hold several messages, or none.
func (b *block) scanMixed(line []byte) {
	limit := len(b.records) + maxMessagesInLine
	// A progress bar redraws itself after a carriage return, and only the pieces with a marker are scanned.
	for marker := indexMarkerFrom(line, 0); marker < len(line) &&
		len(b.records) < limit; marker = indexMarkerFrom(line, 0) {
		start, end := 0, indexByteFrom(line, 0, '\r')
		if end < marker {
			start, end = bytes.LastIndexByte(line[:marker], '\r')+1, indexByteFrom(line, marker, '\r')
		}
		if start > 0 {
			b.addText(line[:start], roleText)
		}
		b.scanPiece(line[start:end], marker-start, limit)
		if end == len(line) {
			return
		}
		if line = bytes.TrimLeft(line[end:], "\r"); len(line) == 0 {
			return
		}
	}
	b.addText(line, roleText)
}

func (b *block) scanPiece(line []byte, firstMarker, limit int) {
	var open Record // the message whose end is not yet known
	start, body := 0, 0
	level := "" // of the open message
	for marker, next := nextLevel(line, firstMarker); marker >= 0 &&
		len(b.records) < limit; marker, next = nextLevel(line, marker+len(markerWord)) {
		record := Record{Warn: next == "WARN"}
		at := body + record.readHeader(line[body:marker])
		if level != "" && record.PID == 0 && record.Device < 0 {
			continue // the words are part of a message
		}
		if level == "" {
			if !b.addLeadIn(line[:at], &record) && b.verbatim {
				b.addText(line[:at], rolePrefix)
			}
		} else {
			// A space before the next header means a newline lost in a paste, or a cut between two words.
			record.Glued = line[at-1] != ' '
			open.Cut = record.Glued
			b.closeMessage(&open, level, line[start:at], body-start)
			b.distrustUnlessWhole(level)
		}
		open, level, start, body = record, next, at, min(len(line), marker+len(markerWord)+len(next)+1)
	}
	if level != "" {
		b.closeMessage(&open, level, line[start:], body-start)
		return
	}
	b.addBareVersion(line)
	b.addText(line, roleText)
}

// closeMessage adds an INFO or WARN. CALL and TRACE lines say nothing that the others do not.
func (b *block) closeMessage(record *Record, level string, text []byte, body int) {
	switch {
	case level == "INFO" || level == "WARN":
		b.records = append(b.records, *record)
		b.readMessage(&b.records[len(b.records)-1], text, body)
	case len(b.records) > 0 && b.records[len(b.records)-1].role == roleLeadIn:
		b.records = slices.Delete(b.records, len(b.records)-1, len(b.records))
	}
}

// distrustUnlessWhole marks the last message as cut unless its own grammar shows that nothing is missing.
func (b *block) distrustUnlessWhole(level string) {
	if level != "INFO" {
		return
	}
	last := &b.records[len(b.records)-1]
	setting, isSetting := last.Detail.(parsed.Setting)
	if last.Class == Unknown || isSetting && setting.Value == "" {
		last.Cut, last.Detail = true, nil
	}
}

// nextLevel finds the next "NCCL INFO" or its like, and returns -1 if there is none.
func nextLevel(line []byte, from int) (int, string) {
	for at := indexMarkerFrom(line, from); at < len(line); at = indexMarkerFrom(line, at+1) {
		rest := line[at+len(markerWord):]
		for _, level := range [...]string{"INFO", "WARN", "CALL", "TRACE"} {
			if len(rest) >= len(level) && rest[0] == level[0] && string(rest[:len(level)]) == level &&
				(len(rest) == len(level) || rest[len(level)] == ' ') {
				return at, level
			}
		}
	}
	return -1, ""
}

// addLeadIn keeps the text before a header if it is more than a launcher's prefix, and reports whether it is.
func (b *block) addLeadIn(text []byte, message *Record) bool {
	const shortestRow, longestPrefix = 12, 64
	if len(text) < shortestRow {
		return false
	}
	// nccl-tests aligns its cells to the right, so the last one follows a run of spaces and touches the host name.
	inRow := bytes.Contains(bytes.TrimLeft(text, " "), []byte("  "))
	message.Glued = inRow && (bytes.HasSuffix(text, []byte("  ")) || bytes.HasSuffix(text, []byte("N/")))
	if !inRow && len(text) <= longestPrefix {
		return false
	}
	b.addText(text, roleLeadIn)
	return true
}

// addBareVersion reads the version line that NCCL before 2.22 prints with no header.
func (b *block) addBareVersion(line []byte) {
	for _, opening := range []string{"NCCL version ", "RCCL version "} {
		at := bytes.Index(line, []byte(opening))
		if at < 0 {
			continue
		}
		text := trimMessage(line[at:])
		// Frameworks quote the version that they were built with, and never add the toolkit.
		if release, ok := readRelease(text); ok && (release.Toolkit != "" || release.RCCL) {
			b.records = append(b.records, Record{Number: b.lines, Device: -1, Text: text, Evidence: text, Class: Fact, Detail: release, Bare: true, role: roleBare})
		}
	}
}

func (b *block) readMessage(record *Record, text []byte, body int) {
	record.Number = b.lines
	if record.Text, record.Evidence = text[body:], text; mayEndInAppendage[text[len(text)-1]] {
		record.Text = trimMessage(record.Text)
		record.Evidence = text[:body+len(record.Text)]
		record.Repeated = bytes.Contains(text[len(record.Evidence):], []byte(rayRepeats))
	}
	b.messages.read(record)
}

const rayRepeats = " [repeated "

var mayEndInAppendage = [256]bool{' ': true, '\r': true, '\t': true, '`': true, ']': true, ')': true, 'm': true}

// trimMessage removes what launchers and pastes append to a message.
func trimMessage(text []byte) []byte {
	text = trimEnd(text)
	if len(text) == 0 || text[len(text)-1] != ']' && text[len(text)-1] != ')' && text[len(text)-1] != 'm' {
		return text
	}
	// Ray prints one line for many like it. Pastes may keep its colours without their escape byte.
	if bytes.Contains(text, []byte(rayRepeats[1:])) { // a search that starts with a space is slow
		text, _, _ = bytes.Cut(text, []byte(rayRepeats))
	}
	for _, remnant := range [...]string{"[0m", "[32m", "^["} {
		text = trimEnd(bytes.TrimSuffix(text, []byte(remnant)))
	}
	return text
}

func trimEnd(text []byte) []byte {
	end := len(text)
	for end > 0 && (text[end-1] == ' ' || text[end-1] == '\r' || text[end-1] == '\t' || text[end-1] == '`') {
		end--
	}
	return text[:end]
}

// readHeader reads the header that ends text, and returns where it starts. Parts that are lost stay unset.
func (r *Record) readHeader(text []byte) int {
	r.Device = -1
	if !r.Warn {
		if start, ok := r.readDevice(text); ok {
			start, _ = r.readProcess(text[:start])
			return start
		}
		if start, ok := r.readProcess(text); ok {
			return start
		}
	}
	// A site may hold brackets of its own, so the device is the last one that follows a process.
	lone := -1
	for end := len(text); end > max(len(text)-maxSiteBytes, 1); end-- {
		if text[end-2] != ']' {
			continue
		}
		if device, ok := r.readDevice(text[:end]); ok {
			if start, ok := r.readProcess(text[:device]); ok {
				r.Site = bytes.TrimSpace(text[end:])
				return start
			}
			if lone < 0 {
				lone = end
			}
		}
	}
	r.Device = -1
	if lone < 0 {
		start := bytes.LastIndexByte(bytes.TrimRight(text, " "), ' ') + 1
		if site := bytes.TrimSpace(text[start:]); r.Warn && len(site) > 0 && isDigit(site[len(site)-1]) {
			r.Site = site
			return start
		}
		return len(text)
	}
	r.Site = bytes.TrimSpace(text[lone:])
	start, _ := r.readDevice(text[:lone])
	return start
}

// readDevice reads "[3] " backwards.
func (r *Record) readDevice(text []byte) (start int, ok bool) {
	end := len(text) - len("] ")
	if end < 2 || text[end] != ']' || text[end+1] != ' ' {
		return 0, false
	}
	device, start := numberBefore(text, end)
	if start == end || start == 0 {
		return 0, false
	}
	// Without a usable driver, NCCL prints whatever the stack held.
	const maxDevice = 255
	if text[start-1] == '-' && start > 1 {
		device, start = -1, start-1
	} else if device > maxDevice {
		device = -1
	}
	if text[start-1] != '[' {
		return 0, false
	}
	r.Device = device
	return start - 1, true
}

// readProcess reads "host:pid:tid " backwards. It returns len(text) if that is not there.
func (r *Record) readProcess(text []byte) (start int, ok bool) {
	end := len(text) - 1
	if end < 3 || text[end] != ' ' {
		return len(text), false
	}
	thread, colon := numberBefore(text, end)
	if colon == end || colon < 2 || text[colon-1] != ':' {
		return len(text), false
	}
	pid, first := numberBefore(text, colon-1)
	if pid == 0 || first > 0 && text[first-1] != ':' && text[first-1] != ' ' {
		return len(text), false
	}
	r.PID, r.Thread = pid, thread
	if first == 0 || text[first-1] == ' ' {
		return first, true
	}
	start = startOfHost(text[:first-1])
	r.Host = text[start : first-1]
	return start, true
}

// eachByte, times a byte, fills a word with it.
const eachByte = 0x0101010101010101

// numberBefore reads the digits that end at end, and returns where they start.
func numberBefore(text []byte, end int) (n int32, start int) {
	if end >= 8 {
		// Ids differ in length from line to line, and a loop would mispredict its end. This takes 8 bytes at once.
		word := binary.LittleEndian.Uint64(text[end-8:end]) ^ '0'*eachByte
		if others := (word&(0x7f*eachByte) + (0x80-10)*eachByte | word) & (0x80 * eachByte); others != 0 {
			digits := bits.LeadingZeros64(others) / 8
			word &^= 1<<(64-8*digits) - 1
			word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
			word = (word*100 + word>>16) & 0x0000ffff0000ffff
			return int32(word*10000 + word>>32), end - digits
		}
	}
	const maxDigits = 9
	scale := int32(1)
	for start = end; start > 0 && end-start < maxDigits && isDigit(text[start-1]); scale *= 10 {
		start--
		n += scale * int32(text[start]-'0')
	}
	return n, start
}

func isDigit(c byte) bool { return c-'0' <= 9 }

var hostBytes = func() (set [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_" {
		set[c] = true
	}
	return set
}()

// startOfHost finds the host name that ends text. NCCL cuts a name at its first dot, but people who
// disguise a log write dotted names and placeholders such as "<host1>".
func startOfHost(text []byte) int {
	const maxHostBytes = 253
	start, floor := len(text), max(0, len(text)-maxHostBytes)
	if start > 0 && (text[start-1] == '>' || text[start-1] == ']') {
		const toOpener = '>' - '<' // and ']' - '['
		if opener := bytes.LastIndexByte(text[floor:], text[start-1]-toOpener); opener >= 0 && startOfName(text[:start-1], floor) == floor+opener+1 {
			return floor + opener
		}
	}
	start = startOfName(text, floor)
	if start > 0 && (text[start-1] == '[' || text[start-1] == ';') {
		// A colour code that has lost its escape byte: "[0mnode7".
		c := cursor{text: text[start:]}
		if c.number(); c.accept("m") && !c.failed {
			return len(text) - len(c.rest())
		}
	}
	return start
}

func startOfName(text []byte, floor int) int {
	start := len(text)
	for ; start-floor >= 4; start -= 4 {
		if four := text[start-4 : start]; !hostBytes[four[0]] || !hostBytes[four[1]] || !hostBytes[four[2]] || !hostBytes[four[3]] {
			break
		}
	}
	for start > floor && (hostBytes[text[start-1]] || text[start-1] == '.' && start > 1 && start < len(text) && hostBytes[text[start-2]]) {
		start--
	}
	return start
}
