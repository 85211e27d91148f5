package gate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/variables"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	maxPolicyBytes = 1 << 20
	maxProblems    = 20
)

// ReadPolicy reads a policy file. Its error has one line for each mistake, starting "name:line:".
func ReadPolicy(name string, r io.Reader) (*Policy, error) {
	limited := &io.LimitedReader{R: r, N: maxPolicyBytes + 1}
	decoder := yaml.NewDecoder(limited)
	var document, second yaml.Node
	err := decoder.Decode(&document)
	if err == nil {
		if err = decoder.Decode(&second); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	switch {
	case limited.N == 0:
		return nil, fmt.Errorf("%s: a policy is at most %s", name, words.Size(maxPolicyBytes))
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s: the policy is empty; write one with gate --init", name)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case second.Kind != 0:
		return nil, fmt.Errorf("%s:%d: a policy is one YAML document, and a second starts here", name, second.Line)
	}
	reader := policyReader{name: name}
	reader.read(document.Content[0])
	if len(reader.problems) > 0 {
		return nil, errors.Join(reader.problems...)
	}
	return &reader.policy, nil
}

// policyReader walks the YAML itself, to give every mistake its line and the nearest valid name.
type policyReader struct {
	name     string
	policy   Policy
	problems []error
}

// field reads one value.
type field func(*yaml.Node)

func (r *policyReader) fail(at *yaml.Node, format string, args ...any) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, fmt.Errorf("%s:%d: %s", r.name, at.Line, fmt.Sprintf(format, args...)))
	}
}

func resolved(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// mapping reads keys and values, and insists on the needed keys.
func (r *policyReader) mapping(fields map[string]field, needed ...string) field {
	return func(node *yaml.Node) {
		if node = resolved(node); node.Kind != yaml.MappingNode && node.Tag != "!!null" {
			r.fail(node, "expected keys with values: %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
			return
		}
		seen := map[string]bool{}
		for pair := range slices.Chunk(node.Content, 2) {
			switch key := pair[0].Value; {
			case fields[key] == nil:
				nearest := words.Nearest(key, slices.Sorted(maps.Keys(fields)))
				r.fail(pair[0], "unknown key %q; the nearest is %q", key, nearest)
				seen[nearest] = true // one message for one slip
			case seen[key]:
				r.fail(pair[0], "%q stands twice", key)
			default:
				seen[key] = true
				fields[key](pair[1])
			}
		}
		for _, key := range needed {
			if !seen[key] {
				r.fail(node, "%q is missing", key)
			}
		}
	}
}

// list reads each item of a list. A lone item needs no brackets.
func (r *policyReader) list(item field) field {
	return func(node *yaml.Node) {
		if node = resolved(node); node.Kind != yaml.SequenceNode && node.Tag != "!!null" {
			item(node)
			return
		}
		for _, child := range node.Content {
			item(child)
		}
	}
}

// scalar reads a value as it is written, so that 2.20 is not 2.2.
func (r *policyReader) scalar(set func(string) error) field {
	return func(node *yaml.Node) {
		if node = resolved(node); node.Kind != yaml.ScalarNode || node.Tag == "!!null" || strings.TrimSpace(node.Value) == "" {
			r.fail(node, "expected one value")
		} else if err := set(strings.TrimSpace(node.Value)); err != nil {
			r.fail(node, "%v", err)
		}
	}
}

// into returns a setter that parses a value into a variable.
func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

// onto returns a setter that parses a value onto the end of a list.
func onto[T any](target *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		*target = append(*target, value)
		return err
	}
}

func (r *policyReader) read(root *yaml.Node) {
	// A later format may have other keys, of which it would be useless to complain.
	for pair := range slices.Chunk(root.Content, 2) {
		if root.Kind == yaml.MappingNode && pair[0].Value == "format" && pair[1].Value != strconv.Itoa(policyFormat) {
			r.fail(pair[1], "the policy has format %q, and this release reads format %d", pair[1].Value, policyFormat)
			return
		}
	}
	p := &r.policy
	r.mapping(map[string]field{
		"format":   func(*yaml.Node) {},
		"hardware": r.hardware(),
		"require":  r.requirements(),
		"variables": r.mapping(map[string]field{
			"required":  r.list(r.scalar(onto(&p.required, parseVariable))),
			"forbidden": r.list(r.scalar(onto(&p.forbidden, parseForbidden))),
		}),
		"bandwidth": r.list(r.floor),
		"fail-on":   r.scalar(into(&p.failOn, oneOf("severity", rules.Error, rules.Warning))),
		"waivers":   r.list(r.waiver),
	})(root)
}

func (r *policyReader) hardware() field {
	fields := map[string]field{}
	for _, key := range hardware.HintKeys() {
		fields[key] = r.scalar(func(value string) error {
			// YAML's users write true for on.
			value = cmp.Or(map[string]string{"true": "on", "false": "off"}[strings.ToLower(value)], value)
			return r.policy.hardware.Assume(key, value)
		})
	}
	return r.mapping(fields)
}

func (r *policyReader) requirements() field {
	q := &r.policy.require
	return r.mapping(map[string]field{
		"gpus-per-node": r.scalar(into(&q.gpusPerNode, parseCount)),
		"nics-per-node": r.scalar(into(&q.nicsPerNode, parseCount)),
		"network":       r.scalar(into(&q.network, parseText)),
		"transports":    r.list(r.scalar(onto(&q.transports, oneOf("transport", parse.P2P, parse.SHM, parse.NET, parse.CollNet)))),
		"gdr":           r.scalar(func(text string) error { q.gdr = new(bool); return into(q.gdr, parseSwitch)(text) }),
		"nvls":          r.scalar(func(text string) error { q.nvls = new(bool); return into(q.nvls, parseSwitch)(text) }),
		"validation":    r.scalar(into(&q.validation, parseSwitch)),
		"nccl":          r.scalar(into(&q.nccl, parseVersionRange)),
		"driver":        r.scalar(into(&q.driver, parseVersionRange)),
	})
}

func (r *policyReader) floor(node *yaml.Node) {
	var f floor
	r.mapping(map[string]field{
		"collective": r.scalar(into(&f.collective, parseCollective)),
		"from":       r.scalar(into(&f.from, words.ParseSize)),
		"to":         r.scalar(into(&f.to, words.ParseSize)),
		"min-share":  r.scalar(into(&f.share, parseShare)),
	}, "min-share")(node)
	if f.to > 0 && f.from > f.to {
		r.fail(node, "from is larger than to")
	}
	r.policy.floors = append(r.policy.floors, f)
}

func (r *policyReader) waiver(node *yaml.Node) {
	var ids []string
	for _, doc := range rules.Docs() {
		ids = append(ids, doc.ID)
	}
	w := waiver{line: parse.Line{Path: r.name, Number: node.Line}}
	hosts := r.list(r.scalar(onto(&w.hosts, parseHostPattern)))
	r.mapping(map[string]field{
		"rule": r.scalar(into(&w.rule, oneOf("rule", ids...))),
		"hosts": func(node *yaml.Node) {
			if hosts(node); len(w.hosts) == 0 {
				r.fail(node, `name the hosts, or "*" for all`)
			}
		},
		"reason":  r.scalar(into(&w.reason, parseText)),
		"expires": r.scalar(into(&w.expires, parseDate)),
	}, "rule", "hosts", "reason")(node)
	r.policy.waivers = append(r.policy.waivers, w)
}

func oneOf[T ~string](what string, choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		var names []string
		for _, choice := range choices {
			if strings.EqualFold(text, string(choice)) {
				return choice, nil
			}
			names = append(names, string(choice))
		}
		return "", fmt.Errorf("unknown %s %q; the nearest is %q", what, text, words.Nearest(text, names))
	}
}

func parseText(text string) (string, error) { return text, nil }

func parseCollective(text string) (parse.Collective, error) {
	if collective, ok := parsed.CollectiveNamed(text); ok {
		return collective, nil
	}
	return oneOf("collective", parsed.Collectives()...)(text)
}

func parseCount(text string) (int, error) {
	if n, err := strconv.Atoi(text); err == nil && n > 0 {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a whole number above 0", text)
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "on", "true":
		return true, nil
	case "off", "false":
		return false, nil
	}
	return false, fmt.Errorf("%q is not on or off", text)
}

// maxShare leaves room for a fleet that beats the expectation, and refuses 85 for 85%.
const maxShare = 2

func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err == nil && share > 0 && share < maxShare {
		return share, nil
	}
	return 0, fmt.Errorf("%q is not a share such as 0.85 or 85%%", text)
}

func parseDate(text string) (time.Time, error) {
	date, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return time.Time{}, fmt.Errorf("%q is not a date such as 2027-03-31", text)
	}
	return date, nil
}

// slurmRange matches brackets that hold more than single digits, which a shell pattern would silently read otherwise.
var slurmRange = regexp.MustCompile(`\[[^\]]*(\d\d-|-\d\d|,)|,`)

func parseHostPattern(text string) (string, error) {
	if _, err := path.Match(text, ""); err != nil || slurmRange.MatchString(text) {
		return "",
			fmt.Errorf(`%q is not a host's name or a shell pattern such as "gpu0[1-4]"; write several as a list`, text)
	}
	return text, nil
}

var variableName = regexp.MustCompile(`^[NR]CCL_[A-Z0-9_]+$`)

// parseForbidden refuses a misspelt name, which would forbid nothing.
func parseForbidden(text string) (variablePattern, error) {
	pattern, err := parseVariable(text)
	if meant, slipped := variables.Closest(pattern.name); err == nil && slipped {
		err = fmt.Errorf("unknown variable %q; the nearest is %q", pattern.name, meant)
	}
	return pattern, err
}

func parseVariable(text string) (variablePattern, error) {
	name, value, hasValue := strings.Cut(text, "=")
	if !variableName.MatchString(name) {
		return variablePattern{}, fmt.Errorf("%q is not NCCL_NAME or NCCL_NAME=VALUE", text)
	}
	return variablePattern{name: name, value: value, anyValue: !hasValue}, nil
}
