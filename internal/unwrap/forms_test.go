package unwrap_test

import (
	"encoding/csv"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope"
)

type object = map[string]any

func marshal(value any, options ...json.Options) string {
	text, err := json.Marshal(value, append(options, json.Deterministic(true), jsontext.EscapeForHTML(true))...)
	if err != nil {
		panic(err)
	}
	return string(text) + "\n"
}

func pretty(value any) string { return marshal(value, jsontext.WithIndent("  ")) }

// records makes one for each line. Three lines share each millisecond.
func records[T any](lines []string, newestFirst bool, record func(at time.Time, line string) T) []T {
	var all []T
	for i, line := range lines {
		all = append(all, record(time.Date(2031, 4, 5, 6, 7, 8, i/3*1e6, time.UTC), line))
	}
	if newestFirst {
		slices.Reverse(all)
	}
	return all
}

func table(separator rune, header []string, rows [][]string) string {
	var text strings.Builder
	w := csv.NewWriter(&text)
	w.Comma, w.UseCRLF = separator, true
	if err := w.WriteAll(append([][]string{header}, rows...)); err != nil {
		panic(err)
	}
	return text.String()
}

func each(lines []string, change func(string) string) string {
	return strings.Join(records(lines, false, func(_ time.Time, line string) string { return change(line) }), "\n") + "\n"
}

func atColumn(width int, trim bool) func(string) string {
	return func(line string) string {
		var fragments []string
		for ; len(line) > width; line = line[width:] {
			if fragments = append(fragments, line[:width]); trim {
				fragments[len(fragments)-1] = strings.TrimRight(line[:width], " ")
			}
		}
		return strings.Join(append(fragments, line), "\n")
	}
}

func atSpace(line string) string {
	const width = 72
	var fragments []string
	for len(line) > width && strings.Contains(strings.TrimSpace(line[:width]), " ") {
		end := strings.LastIndexByte(line[:width+1], ' ')
		fragments, line = append(fragments, strings.TrimRight(line[:end], " ")), strings.TrimLeft(line[end:], " ")
	}
	return strings.Join(append(fragments, line), "\n")
}

// forms are the ways in which a log's lines reach a user.
var forms = map[string]func(lines []string) string{
	"cloudwatch": func(lines []string) string {
		return pretty(object{"events": records(lines, false, func(at time.Time, line string) object {
			return object{"timestamp": at.UnixMilli(), "message": line, "ingestionTime": 7}
		})})
	},
	"cloudwatch insights": func(lines []string) string {
		return pretty(object{"results": records(lines, true, func(at time.Time, line string) []object {
			nested := marshal(object{"log": line + "\n", "stream": "stdout"})
			return []object{{"field": "@timestamp", "value": at.Format("2006-01-02 15:04:05.000")}, {"field": "@message", "value": nested}}
		})})
	},
	"cloud logging": func(lines []string) string {
		return pretty(records(lines, true, func(at time.Time, line string) object {
			pod, _, _ := strings.Cut(line, ":")
			if !strings.Contains(line, "NCCL INFO") {
				pod = "launcher"
			}
			return object{"textPayload": line, "timestamp": at, "resource": object{"labels": object{"pod_name": pod}}}
		}))
	},
	"loki": func(lines []string) string {
		values := records(lines, true, func(at time.Time, line string) []string { return []string{fmt.Sprint(at.UnixNano()), line} })
		return marshal(object{"data": object{"result": []object{{"stream": object{"app": "train"}, "values": values}}}})
	},
	"logcli": func(lines []string) string {
		return strings.Join(records(lines, true, func(at time.Time, line string) string {
			return marshal(object{"line": line, "timestamp": at})
		}), "")
	},
	"elasticsearch": func(lines []string) string {
		return marshal(object{"hits": object{"hits": records(lines, false, func(at time.Time, line string) object {
			return object{"_source": object{"@timestamp": at, "log": object{"offset": 3}, "message": line}}
		})}})
	},
	"journald": func(lines []string) string {
		return strings.Join(records(lines, false, func(at time.Time, line string) string {
			return marshal(object{"MESSAGE": line, "__REALTIME_TIMESTAMP": fmt.Sprint(at.UnixMicro())})
		}), "")
	},
	"notebook": func(lines []string) string {
		text := records(lines, false, func(_ time.Time, line string) string { return line + "\n" })
		return pretty(object{"cells": []object{{"cell_type": "code", "outputs": []object{{"text": text}}}}, "nbformat": 4})
	},
	"datadog": func(lines []string) string {
		return table(',', []string{"Date", "Host", "Content"}, records(lines, false, func(at time.Time, line string) []string {
			return []string{at.Format(time.RFC3339Nano), `"i-0f"`, line}
		}))
	},
	"kibana, saved again": func(lines []string) string {
		return "Exported logs\n" + table(';', []string{"message", "@timestamp"}, records(lines, true, func(at time.Time, line string) []string {
			return []string{line, at.Format("Jan 2, 2006 @ 15:04:05.000")}
		}))
	},
	"newest first without times": func(lines []string) string {
		return table(',', []string{"@message"}, records(lines, true, func(_ time.Time, line string) []string { return []string{line} }))
	},
	"html":               func(lines []string) string { return "<pre>" + each(lines, html.EscapeString) + "</pre>" },
	"html twice":         func(lines []string) string { return html.EscapeString(each(lines, html.EscapeString)) },
	"copied from a page": func(lines []string) string { return strings.ReplaceAll(strings.Join(lines, "\n"), " ", "\u00a0") },
	"returns":            func(lines []string) string { return strings.Join(lines, "\r") + "\r" },
	"80 columns":         func(lines []string) string { return each(lines, atColumn(80, false)) },
	"132 columns":        func(lines []string) string { return each(lines, atColumn(132, false)) },
	"trimmed":            func(lines []string) string { return each(lines, atColumn(91, true)) },
	"mail":               func(lines []string) string { return each(lines, atSpace) },
	"mail reply": func(lines []string) string {
		return each(strings.Split(each(lines, atSpace), "\n"), func(line string) string { return "> " + line })
	},
	"ticket": func(lines []string) string {
		prose := strings.Repeat("Our NCCL job is slow, and nobody knows why. ", 9) + "\n"
		return prose + "```\n" + html.EscapeString(each(lines, atColumn(80, false))) + "```\n" + prose
	},
}

func linesOf(t testing.TB, fixture string) []string {
	text, err := os.ReadFile(filepath.Join("..", "..", "fixtures", fixture, "job.log"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

func analyze(t *testing.T, text string) *ncclscope.Result {
	t.Helper()
	result, err := ncclscope.Analyze(t.Context(), []string{"-"}, ncclscope.Options{Stdin: strings.NewReader(text)})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func outline(result *ncclscope.Result) []string {
	lines := []string{fmt.Sprint(len(result.Hosts), " hosts, lines: ", result.Inputs[0].NCCLLines, result.Inputs[0].Problems)}
	for _, finding := range result.Findings {
		lines = append(lines, fmt.Sprint(finding.Rule, finding.Severity, finding.Hosts, finding.Message))
	}
	for _, benchmark := range result.Benchmarks {
		for _, row := range benchmark.Rows {
			lines = append(lines, marshal(row.MeasuredBusBW)+marshal(row.ExpectedBusBW))
		}
	}
	return lines
}

func TestEveryFormGivesTheSameAnalysis(t *testing.T) {
	// A healthy log has the most to lose by a wrap: the end of each route.
	wraps := []string{"80 columns", "trimmed", "mail"}
	for _, fixture := range []string{"healthy", "no-gdr"} {
		lines := linesOf(t, fixture)
		want := outline(analyze(t, strings.Join(lines, "\n")))
		for name, form := range forms {
			if fixture == "healthy" && !slices.Contains(wraps, name) {
				continue
			}
			t.Run(fixture+"/"+name, func(t *testing.T) {
				text := form(lines)
				result := analyze(t, text)
				if diff := cmp.Diff(want, outline(result)); diff != "" {
					t.Errorf("(-plain +%s):\n%s", name, diff)
				}
				inFile := strings.Split(text, "\n")
				if name == "returns" {
					inFile = lines
				}
				if path := result.Inputs[0].Path; path != "-" || strings.Contains(marshal(result), "#oldest-first") {
					t.Errorf("the input is named %q, or is cited under another name", path)
				}
				if name == "kibana, saved again" {
					return // its title is a line too
				}
				for _, finding := range result.Findings {
					for _, evidence := range finding.Evidence {
						if line := inFile[evidence.Number-1]; !strings.Contains(line, evidence.Text) {
							t.Errorf("%s quotes %q, and the line is %q", evidence, evidence.Text, line)
						}
					}
				}
			})
		}
	}
}

func TestNoVerdictRestsOnALineThatAPagerCutOff(t *testing.T) {
	lines := linesOf(t, "healthy")
	route := lines[slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(line, "/GDRDMA") })]
	width := len(route) - len("/GDRDMA")
	result := analyze(t, each(lines, func(line string) string { return line[:min(len(line), width)] }))
	for _, finding := range result.Findings {
		if strings.HasPrefix(finding.Rule, "gdr-") {
			t.Errorf("%s: %s", finding.Rule, finding.Message)
		}
	}
	if problems := fmt.Sprint(result.Inputs[0].Problems); !strings.Contains(problems, "cut off at the right") {
		t.Errorf("the problems are %s", problems)
	}
}
