package nccltests

import (
	"math"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// RCCLRecords is what rccl-tests writes as CSV or JSON.
var RCCLRecords = format.LineFormat{Keywords: rcclRecordKeywords, Read: readRCCLRecords}

var rcclRecordKeywords = format.Keywords("numCycle", `"algBw"`)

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
	line   parse.Line // of the last field
	run    *testRun
}

func readRCCLRecords(in *format.Input, l *format.Line) bool {
	const patience = 4 // the brackets between records
	if strings.Contains(l.Body, "#wrong") {
		in.Open(l, &rcclRecords{csv: true}, patience)
		return true
	}
	return in.Start(l, &rcclRecords{fields: map[string]string{}}, patience)
}

func (b *rcclRecords) Take(in *format.Input, l *format.Line) bool {
	if b.csv {
		cells := format.CSVCells(l.Body)
		if len(cells) < len(rcclColumns[11]) {
			return false
		}
		in.CopyAs("")
		b.fields = map[string]string{}
		for i, name := range rcclColumns[len(cells)] {
			b.fields[name] = cells[i]
		}
		if _, isRecord := format.Figure(cells[0]); isRecord {
			b.end(in, l.Line)
		}
		return true
	}
	const maxFields = 64
	taken := false
	for part := range strings.SplitAfterSeq(l.Body, "}") {
		for _, match := range format.JSONField.FindAllStringSubmatch(part, maxFields-len(b.fields)) {
			b.fields[match[1]], taken = match[2], true
			b.line = l.Line
		}
		if strings.HasSuffix(part, "}") && len(b.fields) > 0 {
			if b.fields["algBw"]+b.fields["numCycle"] != "" {
				b.end(in, b.line)
			}
			clear(b.fields)
			taken = true
		}
	}
	if taken {
		in.CopyAs("")
	}
	return taken
}

func (b *rcclRecords) end(in *format.Input, line parse.Line) {
	if !b.add(in, line) {
		in.Loss(line, "rccl-tests records were passed over: a field is missing or unreadable, or the collective is none that ncclscope knows")
	}
}

func (b *rcclRecords) add(in *format.Input, line parse.Line) bool {
	value := func(name string) float64 {
		number, _ := format.Figure(b.fields[name])
		return number
	}
	count := func(name string) int { return int(min(max(value(name), 1), parsed.MaxRanks+1)) }
	half := parsed.Measurement{
		Micros: value("time"), AlgBandwidth: value("algBw"), BusBandwidth: value("busBw"), Wrong: int64(value("wrong")),
	}
	row := &testRow{
		Row: parsed.Row{
			Bytes: int64(value("size")), Datatype: b.fields["type"], ReduceOp: b.fields["redop"],
			OutOfPlace: half, Line: line,
		}, halves: 1,
	}
	collective, known := parsed.CollectiveNamed(b.fields["name"])
	ranks := count("ranks") * max(count("gpusPerRank"), count("gpus"))
	if !known || half.Micros == 0 || b.fields["inPlace"] == "" || b.fields["busBw"] == "" ||
		testTypeBytes[row.Datatype] == 0 || ranks > parsed.MaxRanks || row.Bytes > maxRowBytes {
		return false
	}
	// The record has the size that a rank receives, and the table the larger of that and what it sends.
	if moved := half.AlgBandwidth * half.Micros * 1e3; moved > 1.5*float64(row.Bytes) && math.Abs(moved/float64(ranks)/float64(row.Bytes)-1) < 0.25 {
		row.Bytes *= int64(ranks)
	}
	if b.run == nil || b.run.program != string(collective) {
		EndRuns(in)
		testsOf(in).next.program = string(collective)
		in.CopyAsRecords() // any line of CSV or JSON that follows is taken, whoever printed it
		b.run = beginRun(in, line, "")
		b.run.RCCL, b.run.Ranks, b.run.Groups = true, ranks, 1
		b.run.Unchecked = b.fields["wrong"] == "N/A"
		b.run.Finished, b.run.Footer = true, line // the file is written when the run ends
		EndRuns(in)
	}
	if half.Wrong > 0 {
		b.run.OutOfBounds++
	}
	if last := b.run.last(); value("inPlace") == 1 && last != nil && last.halves == 1 && last.Bytes == row.Bytes {
		last.InPlace, last.halves = half, 2
	} else if in.Afford(line) {
		b.run.rows = append(b.run.rows, row)
	}
	return true
}

func (*rcclRecords) Finish(*format.Input) {}
