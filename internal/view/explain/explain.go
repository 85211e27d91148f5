// Package explain says what a rule, a variable, a term or a line of a log means.
package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/variables"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
)

// MaxTopicBytes is more than any line that NCCL prints. Longer text is a log, for analyze.
const MaxTopicBytes = 64 << 10

// UnknownError is a topic that is no name and no line that ncclscope knows.
type UnknownError struct {
	Topic   string
	Nearest []string
}

func (e *UnknownError) Error() string {
	const shown = 60
	topic := e.Topic
	if runes := []rune(topic); len(runes) > shown {
		topic = string(runes[:shown]) + "…"
	}
	message := fmt.Sprintf("%q is not a rule, an NCCL variable, a term or a known log line", topic)
	if len(e.Nearest) == 0 {
		return message + "; 'ncclscope explain' lists the rules and terms"
	}
	last := len(e.Nearest) - 1
	if last == 0 {
		return message + "; did you mean " + e.Nearest[0] + "?"
	}
	return message + "; did you mean " + strings.Join(e.Nearest[:last], ", ") + " or " + e.Nearest[last] + "?"
}

// Topic explains a name, or else reads the topic as lines of a log.
func Topic(ctx context.Context, p *text.Printer, topic string) error {
	topic = strings.TrimSpace(topic)
	if explainName(p, topic) {
		return p.Err()
	}
	if known, err := explainLines(ctx, p, topic); known || err != nil {
		return err
	}
	return &UnknownError{Topic: topic, Nearest: nearest(topic)}
}

func explainName(p *text.Printer, topic string) bool {
	key := folded(topic)
	docs := rules.Docs()
	if i := slices.IndexFunc(docs, func(doc rules.Doc) bool { return folded(doc.ID) == key }); i >= 0 {
		printRule(p, docs[i])
		return true
	}
	if t := termNamed(topic); t != nil {
		printTerm(p, t)
		return true
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(topic, "export "), "$"), "=")
	for _, candidate := range []string{strings.ToUpper(name), "NCCL_" + strings.ToUpper(name)} {
		if variable, ok := variables.Lookup(candidate); ok {
			printVariable(p, variable)
			return true
		}
	}
	return false
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func folded(name string) string { return separators.Replace(strings.ToLower(name)) }

// Names lists every rule, term and variable.
func Names() []string {
	var names []string
	for _, doc := range rules.Docs() {
		names = append(names, doc.ID)
	}
	for _, t := range terms {
		names = append(names, t.names[0])
	}
	for _, variable := range variables.All() {
		names = append(names, variable.Name)
	}
	return names
}

// nearest returns the names that contain the topic, or else those that it is a slip for.
func nearest(topic string) []string {
	const most, shortest, longest = 5, 3, 60
	name, _, _ := strings.Cut(topic, "=")
	key := folded(name)
	if len(key) < shortest || len(key) > longest {
		return nil
	}
	slips, least := []string(nil), 1+len(strings.TrimPrefix(key, "nccl"))/4
	var holders []string
	for _, candidate := range Names() {
		switch distance := levenshtein.ComputeDistance(key, folded(candidate)); {
		case distance < least:
			slips, least = []string{candidate}, distance
		case distance == least:
			slips = append(slips, candidate)
		}
		if strings.Contains(folded(candidate), key) {
			holders = append(holders, candidate)
		}
	}
	if len(holders) > 0 {
		slips = holders
	}
	return slips[:min(len(slips), most)]
}

// List prints the rules, and names the terms.
func List(p *text.Printer) error {
	docs := rules.Docs()
	width := 0
	for _, doc := range docs {
		width = max(width, len(doc.ID))
	}
	for _, doc := range docs {
		p.Printf("%s  %s  %s\n", p.Bold(fmt.Sprintf("%-*s", width, doc.ID)),
			p.Severity(doc.Severity, fmt.Sprintf("%-*s", len(rules.Warning), doc.Severity)), doc.Title)
	}
	var names []string
	for _, t := range terms {
		names = append(names, t.names[0])
	}
	p.Printf("\n")
	p.Wrap(0, "Terms: "+strings.Join(names, ", ")+".")
	p.Printf("\n")
	p.Wrap(0, "'ncclscope explain TOPIC' takes a rule, a term, an NCCL variable, or a log line in quotes.")
	return p.Err()
}

const indent = 2

func printSection(p *text.Printer, heading, body string) {
	if body != "" {
		p.Printf("\n%s\n", p.Bold(heading))
		p.Wrap(indent, body)
	}
}

func printRule(p *text.Printer, doc rules.Doc) {
	p.Printf("%s (%s): %s\n", p.Bold(doc.ID), p.Severity(doc.Severity, string(doc.Severity)), doc.Title)
	printSection(p, "Evidence", doc.Evidence)
	printSection(p, "Not this", doc.NotThis)
	printSection(p, "Fix", doc.Fix)
}

func printTerm(p *text.Printer, t *term) {
	p.Printf("%s\n", p.Bold(t.names[0]))
	p.Wrap(indent, t.meaning)
	printRulesAbout(p, t.names[0])
}

func printVariable(p *text.Printer, v variables.Variable) {
	p.Printf("%s (%s)\n", p.Bold(v.Name), v.Kind)
	p.Wrap(indent, v.Summary)
	p.Wrap(indent, lifetime(v))
	printRulesAbout(p, v.Name)
}

func lifetime(v variables.Variable) string {
	var said []string
	if v.Default != "" {
		said = append(said, "Its default is "+v.Default+".")
	}
	since, until := strings.TrimSuffix(v.Since.String(), ".0"), strings.TrimSuffix(v.Until.String(), ".0")
	switch {
	case v.Reader != "":
		said = append(said, v.Reader+" reads it, and NCCL does not.")
	case v.Since != 0 && v.Until != 0:
		said = append(said, fmt.Sprintf("NCCL reads it from %s to %s.", since, until))
	case v.Since != 0:
		said = append(said, fmt.Sprintf("NCCL reads it from %s on.", since))
	case v.Until != 0:
		said = append(said, fmt.Sprintf("NCCL reads it up to %s.", until))
	}
	if v.Successor != "" {
		said = append(said, "Its successor is "+v.Successor+".")
	}
	return strings.Join(said, " ")
}

// printRulesAbout names the rules whose texts have the word.
func printRulesAbout(p *text.Printer, word string) {
	const most = 6
	var ids []string
	for _, doc := range rules.Docs() {
		if slices.Contains(wordsOf(doc.Title+" "+doc.Evidence+" "+doc.Fix), word) {
			ids = append(ids, doc.ID)
		}
	}
	if len(ids) > 0 && len(ids) <= most {
		p.Printf("\n")
		p.Wrap(0, "See also: "+words.List(ids)+".")
	}
}

func wordsOf(prose string) []string {
	return strings.FieldsFunc(prose, func(r rune) bool { return strings.ContainsRune(" ,.;:=()\"/", r) })
}
