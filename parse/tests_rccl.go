package parse

import (
	"math"
	"regexp"
	"strings"
)

var rcclRecordKeywords = keywordsOf("numCycle", `"algBw"`)

var recordField = regexp.MustCompile(`"(\w+)"\s*:\s*"?\s*([^",}\s]*)`)

// The columns of rccl-tests -Z csv, by their number. Its header lacks "nodes", so it cannot be gone by.
var rcclColumns = map[int][]string{
	11: strings.Fields("numCycle name gpus size type redop inPlace time algBw busBw wrong"),
	13: strings.Fields("numCycle name ranks ranksPerNode gpusPerRank size type redop inPlace time algBw busBw wrong"),
	14: strings.Fields("numCycle name nodes ranks ranksPerNode gpusPerRank size type redop inPlace time algBw busBw wrong"),
}

// rcclRecords is the file that rccl-tests writes with -Z json or -Z csv: one record for each half of a row.
type rcclRecords struct {
	csv    bool
	fields map[string]string
	line   Line // of the last field
	run    *testRun
}

func (d *documentReader) readRCCLRecords(l *docLine) bool {
	const patience = 4 // the brackets between records
	if strings.Contains(l.body, "#wrong") {
		d.open(l, &rcclRecords{csv: true}, patience)
		return true
	}
	return d.start(l, &rcclRecords{fields: map[string]string{}}, patience)
}

func (b *rcclRecords) take(d *documentReader, l *docLine) bool {
	if b.csv {
		cells := csvCells(l.body)
		if len(cells) < len(rcclColumns[11]) {
			return false
		}
		b.fields = map[string]string{}
		for i, name := range rcclColumns[len(cells)] {
			b.fields[name] = cells[i]
		}
		if _, isRecord := figure(cells[0]); isRecord {
			b.end(d, l.Line)
		}
		return true
	}
	const maxFields = 64
	taken := false
	for part := range strings.SplitAfterSeq(l.body, "}") {
		for _, match := range recordField.FindAllStringSubmatch(part, maxFields-len(b.fields)) {
			b.fields[match[1]], taken = match[2], true
			b.line = l.Line
		}
		if strings.HasSuffix(part, "}") && len(b.fields) > 0 {
			if b.fields["algBw"]+b.fields["numCycle"] != "" {
				b.end(d, b.line)
			}
			clear(b.fields)
			taken = true
		}
	}
	return taken
}

func (b *rcclRecords) end(d *documentReader, line Line) {
	if !b.add(d, line) {
		d.loss(line, "rccl-tests records were passed over: a field is missing or unreadable, or the collective is none that ncclscope knows")
	}
}

func (b *rcclRecords) add(d *documentReader, line Line) bool {
	value := func(name string) float64 {
		number, _ := figure(b.fields[name])
		return number
	}
	count := func(name string) int { return int(min(max(value(name), 1), MaxRanks+1)) }
	half := Measurement{Micros: value("time"), AlgBandwidth: value("algBw"), BusBandwidth: value("busBw"), Wrong: int64(value("wrong"))}
	row := &testRow{Row: Row{Bytes: int64(value("size")), Datatype: b.fields["type"], ReduceOp: b.fields["redop"], OutOfPlace: half, Line: line}, halves: 1}
	collective, known := CollectiveNamed(b.fields["name"])
	ranks := count("ranks") * max(count("gpusPerRank"), count("gpus"))
	if !known || half.Micros == 0 || b.fields["inPlace"] == "" || b.fields["busBw"] == "" || testTypeBytes[row.Datatype] == 0 || ranks > MaxRanks || row.Bytes > maxRowBytes {
		return false
	}
	// The record has the size that a rank receives, and the table the larger of that and what it sends.
	if moved := half.AlgBandwidth * half.Micros * 1e3; moved > 1.5*float64(row.Bytes) && math.Abs(moved/float64(ranks)/float64(row.Bytes)-1) < 0.25 {
		row.Bytes *= int64(ranks)
	}
	if b.run == nil || b.run.program != string(collective) {
		d.endRuns()
		d.tests.next.program = string(collective)
		b.run = d.beginRun(line, "")
		b.run.RCCL, b.run.Ranks, b.run.Groups = true, ranks, 1
		b.run.Unchecked = b.fields["wrong"] == "N/A"
		b.run.Finished, b.run.Footer = true, line // the file is written when the run ends
		d.endRuns()
	}
	if half.Wrong > 0 {
		b.run.OutOfBounds++
	}
	if last := b.run.last(); value("inPlace") == 1 && last != nil && last.halves == 1 && last.Bytes == row.Bytes {
		last.InPlace, last.halves = half, 2
	} else if d.afford(line) {
		b.run.rows = append(b.run.rows, row)
	}
	return true
}

func (*rcclRecords) finish(*documentReader) {}
