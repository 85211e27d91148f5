package gate

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Skipped int         `xml:"skipped,attr"`
	Cases   []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Body    string `xml:",chardata"`
}

// WriteJUnit writes each check as a test case: an undecided one is an error, and a waived one is skipped.
func (r *Report) WriteJUnit(w io.Writer) error {
	suite := junitSuite{junitCounts: junitCounts{Name: "ncclscope gate", Tests: len(r.Checks)}}
	names := map[string]int{}
	for _, check := range r.Checks {
		test := junitCase{
			Class: "ncclscope.gate", Name: words.Printable(strings.TrimSuffix(check.ID+": "+check.Subject, ": ")),
		}
		// GitLab shows only one of the cases that share a name.
		if names[test.Name]++; names[test.Name] > 1 {
			test.Name += fmt.Sprintf(" (%d)", names[test.Name])
		}
		outcome := &junitOutcome{Message: words.Printable(check.Message), Body: check.account()}
		switch check.Status {
		case Failed:
			test.Failure = outcome
			suite.Failures++
		case Undecided:
			test.Error = outcome
			suite.Errors++
		case Waived, Skipped:
			test.Skipped = outcome
			suite.Skipped++
		default:
			test.Output = outcome.Body
		}
		suite.Cases = append(suite.Cases, test)
	}
	document, err := xml.MarshalIndent(junitSuites{junitCounts: suite.junitCounts, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, document)
	return err
}

// account is all that a check says, as plain lines.
func (c Check) account() string {
	lines := []string{c.Message}
	for _, line := range c.Evidence {
		lines = append(lines, strings.TrimSpace(line.String()+"  "+line.Text))
	}
	if remark := c.remark(); remark != "" {
		lines = append(lines, remark)
	}
	for i := range lines {
		lines[i] = words.Printable(lines[i])
	}
	return strings.Join(lines, "\n")
}

// remark is why the check was waived, or else what to do about it.
func (c Check) remark() string {
	if c.Status == Waived {
		return "Waived: " + c.Waiver
	}
	return c.Advice
}
