package diff

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
)

// savedStart matches our JSON as we write it, and with its keys sorted. Logs and nccl-tests' JSON start otherwise.
var savedStart = regexp.MustCompile(`^\s*\{\s*"(schema|analysis|benchmarks)"\s*:`)

func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// IsSaved reports, without consuming it, whether the input is JSON that ncclscope wrote.
func IsSaved(r *bufio.Reader) bool {
	// A short or unreadable input is not saved JSON, and whoever reads it next says why.
	head, _ := r.Peek(256)
	head, _ = io.ReadAll(decoded(bytes.NewReader(head)))
	return savedStart.Match(head)
}

// ReadSaved reads the JSON of analyze, or the analysis within that of gate.
func ReadSaved(r io.Reader) (*ncclscope.Result, error) {
	var saved struct {
		ncclscope.Result
		Analysis *ncclscope.Result `json:"analysis"`
	}
	decoder := json.NewDecoder(decoded(r))
	if err := decoder.Decode(&saved); err != nil {
		return nil, fmt.Errorf("the saved JSON is damaged: %w", err)
	}
	result := &saved.Result
	if saved.Analysis != nil {
		result = saved.Analysis
	}
	switch {
	case decoder.More():
		return nil, errors.New("more follows the saved JSON; save one run to a file")
	case result.Schema != ncclscope.Schema:
		return nil, fmt.Errorf("the saved JSON has schema %d, and this release reads schema %d",
			result.Schema, ncclscope.Schema)
	case len(result.Inputs) == 0:
		return nil, errors.New("the JSON holds no analysis of a run; save one with analyze --format json")
	}
	addKinds(result.Findings)
	for i, host := range result.Hosts {
		// Only a log names the network, which stands in where the result was saved before hosts said so themselves.
		result.Hosts[i].Logged = host.Logged || host.Network != nil
	}
	return result, nil
}

// addKinds completes findings that were saved before they had a kind.
func addKinds(findings []ncclscope.Finding) {
	kinds := map[string]rules.Kind{}
	for _, doc := range rules.Docs() {
		kinds[doc.ID] = doc.Kind
	}
	for i := range findings {
		findings[i].Kind = cmp.Or(findings[i].Kind, kinds[findings[i].Rule])
	}
}
