package gate

import (
	"encoding/xml"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/parse"
)

const hostile = "]]></failure>\x1b[31m\x00 {0} [see](http://x)"

func sampleReport() *Report {
	return newReport([]Check{
		{ID: "inputs", Status: Passed, Message: "read"},
		{ID: "gdr-unused", Status: Failed, Message: hostile, Evidence: []parse.Line{{Path: "my logs/a#1.log", Number: 7, Text: hostile}, {Path: "b.log", Number: 2}}},
		{ID: "gdr-unused", Status: Waived, Message: "again", Waiver: "known"},
		{ID: "ranks", Status: Undecided, Message: "few", Advice: "Collect."},
		{ID: "waiver", Status: Warned, Message: "unused"},
	}, nil, "")
}

func TestJUnit(t *testing.T) {
	var got junitSuites
	if err := xml.Unmarshal([]byte(written(t, sampleReport().WriteJUnit)), &got); err != nil {
		t.Fatal(err)
	}
	if want := (junitCounts{Name: "ncclscope gate", Tests: 5, Failures: 1, Errors: 1}); got.Suite.junitCounts != want || got.Suite.Skipped != 1 {
		t.Errorf("counts: %+v", got.Suite)
	}
	cases := got.Suite.Cases
	if !strings.Contains(cases[0].Failure.Body, "a#1.log:7  ]]></failure>") || cases[1].Error.Body != "few\nCollect." || cases[3].Name != "gdr-unused (2)" {
		t.Errorf("cases: %+v", cases)
	}
}

// The names here are those of the published schema, spelled out apart from the types that write them.
func TestSARIF(t *testing.T) {
	const want = `[
	{"ruleId": "gdr-unused", "ruleIndex": 0, "level": "error", "suppressions": [],
	 "message": {"text": "]]></failure>\ufffd[31m\ufffd {{0}} [see] (http://x)."},
	 "locations": [{"physicalLocation": {"artifactLocation": {"uri": "my%20logs/a%231.log"}, "region": {"startLine": 7}}}],
	 "relatedLocations": [{"id": 1, "physicalLocation": {"artifactLocation": {"uri": "b.log"}, "region": {"startLine": 2}}}]},
	{"ruleId": "ranks", "ruleIndex": 1, "level": "error", "suppressions": [], "message": {"text": "few. Collect."}, "locations": FALLBACK},
	{"ruleId": "waiver", "ruleIndex": 2, "level": "warning", "suppressions": [], "message": {"text": "unused."}, "locations": FALLBACK},
	{"ruleId": "gdr-unused", "ruleIndex": 0, "level": "note", "suppressions": [{"kind": "external", "justification": "known"}],
	 "message": {"text": "again."}, "locations": FALLBACK}]`
	const fallback = `[{"physicalLocation": {"artifactLocation": {"uri": "run"}, "region": {"startLine": 1}}}]`
	var wanted any
	if err := json.Unmarshal([]byte(strings.ReplaceAll(want, "FALLBACK", fallback)), &wanted); err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(sampleReport().SARIF("v1", "./run"))
	if err != nil {
		t.Fatal(err)
	}
	var got struct {
		Version string
		Runs    []struct {
			Results any
			Tool    struct {
				Driver struct {
					Name  string
					Rules []struct{ ShortDescription struct{ Text string } }
				}
			}
		}
	}
	if err := json.Unmarshal(encoded, &got); err != nil {
		t.Fatal(err)
	}
	if difference := cmp.Diff(wanted, got.Runs[0].Results); difference != "" {
		t.Error(difference)
	}
	driver := got.Runs[0].Tool.Driver
	if got.Version != "2.1.0" || driver.Name != "ncclscope" || len(driver.Rules) != 3 || driver.Rules[0].ShortDescription.Text == "" || driver.Rules[1].ShortDescription.Text == "" {
		t.Errorf("got %s", encoded)
	}
}

func TestTextCannotSteerATerminal(t *testing.T) {
	if text := written(t, sampleReport().WriteText); strings.ContainsAny(text, "\x1b\x00") || !strings.HasPrefix(text, "FAIL: ]]>") {
		t.Errorf("%q", text)
	}
}
