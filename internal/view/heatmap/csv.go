package heatmap

import (
	"encoding/csv"
	"io"
	"maps"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/words"
)

// SettingsOf writes the settings in which a run differs from the others.
func SettingsOf(run ncclscope.FleetRun) string {
	settings := fleet.Settings{}
	maps.Copy(settings, run.Settings)
	if run.NIC != nil {
		settings["NCCL_IB_HCA"] = *run.NIC
	}
	return strings.Join(settings.Words(), " ")
}

var csvColumns = []string{
	"source", "line", "hosts", "collective", "nodes", "ranks", "settings", "outcome", "slow", "cause",
	"peak_busbw", "bytes", "busbw", "expected_busbw", "share_of_expected", "share_of_usual",
}

// WriteCSV writes one row for each run. What is not known is empty.
func WriteCSV(w io.Writer, f *ncclscope.Fleet) error {
	rows := [][]string{csvColumns}
	for _, run := range f.Runs {
		rows = append(rows, []string{
			words.CSVText(run.Source), strconv.Itoa(run.Line), words.CSVText(strings.Join(run.Hosts, " ")),
			text(run.Collective),
			number(run.Nodes), number(run.Ranks), words.CSVText(SettingsOf(run)), text(&run.Outcome),
			strconv.FormatBool(run.Slow), text(run.Cause),
			number(run.PeakBusBW), number(run.Bytes), number(run.BusBW), number(run.ExpectedBusBW),
			number(run.OfExpected), number(run.OfUsual),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func text[T ~string](value *T) string {
	if value == nil {
		return ""
	}
	return words.CSVText(string(*value))
}

func number[T int | int64 | float64](value *T) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*value), 'f', -1, 64)
}
