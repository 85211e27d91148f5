package linktests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// NVBandwidthJSON is what nvbandwidth prints with --json.
var NVBandwidthJSON = format.FileFormat{Recognize: isNVBandwidthJSON, Read: readNVBandwidthJSON}

func isNVBandwidthJSON(_ string, head []byte) bool {
	inside, isObject := bytes.CutPrefix(bytes.TrimSpace(head), []byte("{"))
	return isObject && bytes.HasPrefix(bytes.TrimSpace(inside), []byte(`"nvbandwidth"`))
}

type nvbandwidthReport struct {
	Run struct {
		Devices []string `json:"GPU Device list"` // "0: NVIDIA H100 80GB HBM3 (00000000:18:00): (node7)"
		Tests   []struct {
			Name   string     `json:"name"`
			Title  string     `json:"bandwidth_description"`
			Matrix [][]string `json:"bandwidth_matrix"`
		} `json:"testcases"`
	} `json:"nvbandwidth"`
}

func readNVBandwidthJSON(in *format.Input, content io.Reader) error {
	const maxBytes = 32 << 20
	text, err := io.ReadAll(io.LimitReader(content, maxBytes+1))
	if err != nil {
		return err
	}
	if len(text) > maxBytes {
		return fmt.Errorf("nvbandwidth's JSON exceeds the limit of %d MiB", maxBytes>>20)
	}
	var report nvbandwidthReport
	if json.Unmarshal(text, &report) != nil {
		return errors.New("nvbandwidth's JSON is cut short or damaged")
	}
	var devices copyOutput
	for _, device := range report.Run.Devices {
		device, host, _ := strings.Cut(device, ": (")
		devices.takeDevice(&format.Line{Body: "Device " + device})
		if match := hostName.FindStringSubmatch(strings.TrimSuffix(host, ")")); match != nil {
			devices.host = match[1]
		}
	}
	const maxTests = 256
	for _, run := range report.Run.Tests[:min(len(report.Run.Tests), maxTests)] {
		test := parsed.CopyTest{Host: devices.host, GPU: devices.gpu, Line: lineWith(in.Path, text, `"`+run.Name+`"`)}
		// A test in both directions appends three matrices to one.
		if strings.Contains(run.Name, "bidirectional") || !describeNVBandwidth(in, &test, run.Name, run.Title) {
			continue
		}
		for _, cells := range run.Matrix {
			if rates, ok := ratesOf(cells); ok && len(rates) == len(run.Matrix[0]) {
				test.Rows = append(test.Rows, parsed.CopyRow{GBps: rates, Line: test.Line})
			}
		}
		if isWhole(test) && len(test.Rows) == len(run.Matrix) {
			addCopyTest(in, test)
		} else {
			in.Loss(test.Line, "a matrix of nvbandwidth was passed over: it is cut short or damaged")
		}
	}
	return nil
}

func isWhole(test parsed.CopyTest) bool {
	if len(test.Rows) == 0 || len(test.Rows[0].GBps) == 0 || len(test.Rows[0].GBps) > maxCopyGPUs {
		return false
	}
	return test.Route == parsed.HostCopy && len(test.Rows) == 1 ||
		test.Route != parsed.HostCopy && len(test.Rows) == len(test.Rows[0].GBps)
}

// lineWith quotes a test's name where it first stands.
func lineWith(path string, text []byte, name string) parse.Line {
	before, _, found := bytes.Cut(text, []byte(name))
	if !found || slices.ContainsFunc([]byte(name), func(c byte) bool { return c < ' ' || c > '~' }) {
		return parse.Line{Path: path, Number: 1}
	}
	return parse.Line{Path: path, Number: 1 + bytes.Count(before, []byte{'\n'}), Text: format.Shortened(name)}
}
