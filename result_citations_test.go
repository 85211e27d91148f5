package ncclscope_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/rules"
)

func TestAnExportThatIsNewestFirstIsCitedByItsOwnLines(t *testing.T) {
	var lines []string
	for _, fixture := range []string{"healthy", "no-gdr"} {
		log, err := os.ReadFile("fixtures/" + fixture + "/job.log")
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, strings.Split(strings.TrimSpace(string(log)), "\n")...)
	}
	var export strings.Builder
	for i, line := range slices.Backward(lines) {
		fmt.Fprintf(&export, "{\"time\": %d, \"message\": %q}\n", 1+i, line)
	}
	mirrored := func(number int) int { return len(lines) + 1 - number }
	plain := analyzeText(t, strings.Join(lines, "\n"))

	options := ncclscope.Options{Stdin: strings.NewReader(export.String())}
	job, _, err := ncclscope.Load(t.Context(), []string{"-"}, options)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 { // the first must leave the job as it was
		result, err := ncclscope.Examine(job, ncclscope.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if got, want := result.Launches[0], plain.Launches[0]; got.Source != "-" || got.Line != mirrored(want.Line) {
			t.Errorf("the launch is at %s:%d, want line %d", got.Source, got.Line, mirrored(want.Line))
		}
		got, want := result.Findings[0], plain.Findings[0]
		if got.Evidence[0].Number != mirrored(want.Evidence[0].Number) {
			t.Errorf("the evidence is at %s, want line %d", got.Evidence[0], mirrored(want.Evidence[0].Number))
		}
		_, place, _ := strings.Cut(want.Detail, "the launch at -:")
		var number int
		if _, err := fmt.Sscanf(place, "%d", &number); err != nil {
			t.Fatalf("%q names no launch", want.Detail)
		}
		if cited := fmt.Sprintf("the launch at -:%d.", mirrored(number)); !strings.Contains(got.Detail, cited) {
			t.Errorf("%q lacks %q", got.Detail, cited)
		}
		checked := rules.Check(job, nil)[0]
		if !slices.Equal(checked.Evidence, got.Evidence) || checked.Detail != got.Detail {
			t.Errorf("rules.Check cites %v in %q, and Examine %v", checked.Evidence, checked.Detail, got.Evidence)
		}
	}
}
