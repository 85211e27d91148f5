package gate

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const sarifSchema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

// SARIFLog is a report in SARIF 2.1.0, ready to be written as JSON.
type SARIFLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver sarifDriver `json:"driver"`
	} `json:"tool"`
	Invocations []sarifInvocation `json:"invocations"`
	Results     []sarifResult     `json:"results"`
}

type sarifDriver struct {
	Name    string      `json:"name"`
	Version string      `json:"version"`
	Rules   []sarifRule `json:"rules"`
}

type sarifRule struct {
	ID               string     `json:"id"`
	ShortDescription sarifText  `json:"shortDescription"`
	FullDescription  *sarifText `json:"fullDescription,omitempty"`
	Help             *sarifText `json:"help,omitempty"`
}

type sarifInvocation struct {
	ExecutionSuccessful bool `json:"executionSuccessful"`
}

type sarifResult struct {
	RuleID       string             `json:"ruleId"`
	RuleIndex    int                `json:"ruleIndex"`
	Level        string             `json:"level"`
	Message      sarifText          `json:"message"`
	Locations    []sarifLocation    `json:"locations,omitempty"`
	Related      []sarifLocation    `json:"relatedLocations,omitempty"`
	Suppressions []sarifSuppression `json:"suppressions"`
}

type sarifSuppression struct {
	Kind          string `json:"kind"`
	Justification string `json:"justification"`
}

type sarifLocation struct {
	ID       int `json:"id,omitempty"`
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

type sarifText struct {
	Text string `json:"text"`
}

// sarifEscapes keeps text from being read as a placeholder or a link.
var sarifEscapes = strings.NewReplacer("{", "{{", "}", "}}", "](", "] (")

func plainText(text string) *sarifText {
	return &sarifText{sarifEscapes.Replace(words.Printable(text))}
}

var sarifLevels = map[Status]string{Failed: "error", Undecided: "error", Warned: "warning", Waived: "note"}

// SARIF gives a result for each check that did not simply pass. One without evidence
// points at the first input, or else at the fallback path, as GitHub demands a location.
func (r *Report) SARIF(toolVersion, fallback string) SARIFLog {
	// An undecided gate has run too. GitHub shows no result of a run that is marked unsuccessful.
	run := sarifRun{Invocations: []sarifInvocation{{ExecutionSuccessful: true}}, Results: []sarifResult{}}
	driver := sarifDriver{Name: "ncclscope", Version: toolVersion, Rules: []sarifRule{}}
	if r.Analysis != nil && len(r.Analysis.Inputs) > 0 {
		fallback = r.Analysis.Inputs[0].Path
	}
	for _, check := range r.Checks {
		if sarifLevels[check.Status] == "" {
			continue
		}
		index := slices.IndexFunc(driver.Rules, func(rule sarifRule) bool { return rule.ID == check.ID })
		if index < 0 {
			index, driver.Rules = len(driver.Rules), append(driver.Rules, describeRule(check.ID))
		}
		result := sarifResult{
			RuleID: check.ID, RuleIndex: index, Level: sarifLevels[check.Status], Suppressions: []sarifSuppression{},
			Message:   *plainText(strings.TrimSpace(strings.TrimSuffix(check.Message, ".") + ". " + check.Advice)),
			Locations: []sarifLocation{locate(parse.Line{Path: fallback, Number: 1}, 0)},
		}
		for i, line := range check.Evidence {
			if i == 0 {
				result.Locations[0] = locate(line, 0)
			} else {
				result.Related = append(result.Related, locate(line, i))
			}
		}
		if check.Status == Waived {
			result.Suppressions = append(result.Suppressions,
				sarifSuppression{Kind: "external", Justification: check.Waiver})
		}
		run.Results = append(run.Results, result)
	}
	run.Tool.Driver = driver
	return SARIFLog{Schema: sarifSchema, Version: "2.1.0", Runs: []sarifRun{run}}
}

func describeRule(id string) sarifRule {
	for _, doc := range rules.Docs() {
		if doc.ID == id {
			return sarifRule{
				ID: id, ShortDescription: *plainText(doc.Title), FullDescription: plainText(doc.Evidence),
				Help: plainText(doc.Fix),
			}
		}
	}
	return sarifRule{ID: id, ShortDescription: *plainText(checkTitles[id])}
}

func locate(line parse.Line, id int) sarifLocation {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(line.Path))}
	if filepath.IsAbs(line.Path) {
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(uri.Path, "/")
	}
	location := sarifLocation{ID: id}
	location.Physical.Artifact.URI = uri.String()
	location.Physical.Region.StartLine = line.Number
	return location
}
