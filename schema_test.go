package ncclscope_test

import (
	"bytes"
	"os"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/parse"
)

func decodeJSON(t *testing.T, data []byte) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func readJSON(t *testing.T, path string) (raw []byte, value any) {
	t.Helper()
	raw, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return raw, decodeJSON(t, raw)
}

func asJSON(t *testing.T, value any) any {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return decodeJSON(t, data)
}

// strictSchema is the published schema with no room for other fields, so that a new field cannot go undocumented.
func strictSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	_, document := readJSON(t, "docs/result.schema.json")
	root := document.(map[string]any)
	root["additionalProperties"] = false
	for _, definition := range root["$defs"].(map[string]any) {
		definition.(map[string]any)["additionalProperties"] = false
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("result.schema.json", root); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("result.schema.json")
}

func TestOutputFollowsTheSchema(t *testing.T) {
	schema := strictSchema(t)
	whole, err := ncclscope.Analyze(t.Context(), []string{"fixtures/no-gdr", "no-such-file"}, ncclscope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	job, _, err := ncclscope.Load(t.Context(), []string{"fixtures/no-gdr"}, ncclscope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := job.WhatIf(4)
	if err != nil {
		t.Fatal(err)
	}
	prediction, err := ncclscope.Predict(cluster, parse.AllToAll, []int64{1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	for name, output := range map[string]any{
		"a whole job":  whole,
		"a hang":       analyzeText(t, textOf(t, fixtures.Job{Fault: fixtures.Straggler, Operations: 5}.WriteLog)),
		"a cut log":    analyzeText(t, textOf(t, fixtures.Job{Fault: fixtures.CutOff}.WriteLog)),
		"one line":     analyzeText(t, "NCCL INFO Channel 00 : 0[0] -> 1[1] via P2P/IPC\n"),
		"a matrix":     analyzeText(t, textOf(t, fixtures.Job{}.WriteMatrix)),
		"a prediction": map[string]any{"schema": ncclscope.Schema, "benchmarks": []ncclscope.Benchmark{prediction}},
	} {
		if err := schema.Validate(asJSON(t, output)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if schema.Validate(map[string]any{"schema": 1, "benchmarks": []any{map[string]any{}}}) == nil {
		t.Error("the schema accepts a benchmark without fields")
	}
}

// A result that a user saved with format 1 must open, whole, in every later release. Never regenerate this file.
func TestSavedResultOfFormat1Opens(t *testing.T) {
	raw, saved := readJSON(t, "testdata/result-format-1.json")
	var result ncclscope.Result
	if err := json.Unmarshal(raw, &result); err != nil {
		t.Fatal(err)
	}
	checkKept(t, "", saved, asJSON(t, result))
}

// checkKept reports each saved value that is lost or changed. New fields are allowed.
func checkKept(t *testing.T, path string, saved, now any) {
	t.Helper()
	switch saved := saved.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range saved {
			if _, ok := fields[name]; !ok {
				t.Errorf("%s.%s is gone", path, name)
				continue
			}
			checkKept(t, path+"."+name, value, fields[name])
		}
	case []any:
		items, _ := now.([]any)
		if len(items) != len(saved) {
			t.Errorf("%s has %d items, and had %d", path, len(items), len(saved))
			return
		}
		for i := range saved {
			checkKept(t, path+"[]", saved[i], items[i])
		}
	default:
		if saved != now {
			t.Errorf("%s is %v, and was %v", path, now, saved)
		}
	}
}
