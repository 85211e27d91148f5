// Package switches reads which hosts hang below which switch: from Slurm's topology files, and from ibnetdiscover.
package switches

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// SlurmConf is topology.conf, and the output of scontrol show topology. Slurm ignores the case of its keys.
var SlurmConf = format.LineFormat{
	Keywords: format.Keywords("witchName", "witchname", "WITCHNAME", "BlockName", "blockname",
		"Blockname", "BLOCKNAME"),
	Read: readConfLine,
}

var (
	confStart = regexp.MustCompile(`(?i)^\s*(?:switch|block)name\s*=`)
	confField = regexp.MustCompile(`(\w+)\s*=\s*(?:"([^"]*)"|(\S+))`)
)

// confLine is a line of topology.conf, which may go on after a backslash.
type confLine struct {
	start parse.Line
	text  strings.Builder
	done  bool
}

func readConfLine(in *format.Input, l *format.Line) bool {
	start := l.Line
	start.Text, _, _ = strings.Cut(start.Text, "#")
	return confStart.MatchString(l.Body) && in.Start(l, &confLine{start: start}, 0)
}

func (c *confLine) Take(in *format.Input, l *format.Line) bool {
	if c.done || !in.Spend(len(l.Body), l.Line) {
		return false
	}
	text, _, _ := strings.Cut(l.Body, "#")
	in.CopyAs(text) // a comment may be private
	text, continues := strings.CutSuffix(strings.TrimRight(text, " \t"), `\`)
	c.text.WriteString(text)
	c.done = !continues
	return true
}

func (c *confLine) Finish(in *format.Input) {
	fields := map[string]string{}
	for _, match := range confField.FindAllStringSubmatch(c.text.String(), -1) {
		fields[strings.ToLower(match[1])] = match[2] + match[3]
	}
	entry := slurmSwitch{Switch: fields["switchname"], Block: fields["blockname"], Nodes: fields["nodes"],
		Children: fields["switches"]}
	if err := entry.addTo(in, parsed.SlurmConf, c.start); err != nil {
		in.Doubt(c.start, "%v", err)
	}
}

// slurmSwitch is a switch or a block in either of Slurm's files.
type slurmSwitch struct {
	Switch, Block   string
	Nodes, Children string // host lists
}

func (s slurmSwitch) addTo(in *format.Input, source parsed.SwitchMap, line parse.Line) error {
	described := parsed.Switch{Name: cmp.Or(s.Switch, s.Block), Map: source, Line: line}
	hosts, errHosts := hostlist.Expand(s.Nodes)
	children, errChildren := hostlist.Expand(s.Children)
	if err := cmp.Or(errHosts, errChildren); err != nil {
		return fmt.Errorf("the switch %s was passed over: %w", described.Name, err)
	}
	// scontrol also lists all the hosts that are further down.
	if described.Children = children; len(children) > 0 {
		hosts = nil
	}
	const bytesPerName = 96
	if described.Name == "" || !in.Spend(format.RecordOverhead+bytesPerName*(len(hosts)+len(children)), line) {
		return nil
	}
	for _, host := range hosts {
		described.Ports = append(described.Ports, parsed.SwitchPort{Host: host})
	}
	in.Docs.Switches = append(in.Docs.Switches, described)
	in.Found(parse.KindSwitches)
	return nil
}

// SlurmYAML is topology.yaml. Of its topologies, the cluster's default is read, or else the first that has switches or
// blocks.
var SlurmYAML = format.FileFormat{Recognize: func(_ string, head []byte) bool { return isYAML(head) }, Read: readYAML}

// isYAML looks for the word first: a table of nccl-tests starts with many comments too, over which the pattern is slow.
func isYAML(head []byte) bool {
	return bytes.Contains(head, []byte("topology")) && yamlStart.Match(head)
}

var yamlStart = regexp.MustCompile(`\A(?:[ \t]*(?:#.*|---)?\r?\n)*[ \t]*-\s+topology[ \t]*:`)

type slurmTopology struct {
	IsDefault bool `yaml:"cluster_default"`
	Tree      struct{ Switches []slurmSwitch }
	Block     struct{ Blocks []slurmSwitch }
}

func (t slurmTopology) switches() []slurmSwitch {
	return slices.Concat(t.Tree.Switches, t.Block.Blocks)
}

func readYAML(in *format.Input, content io.Reader) error {
	const maxBytes = 4 << 20
	limited := &io.LimitedReader{R: content, N: maxBytes}
	var topologies []slurmTopology
	err := yaml.NewDecoder(limited).Decode(&topologies)
	switch {
	case limited.N == 0:
		return fmt.Errorf("a topology.yaml may have %d MiB at most", maxBytes>>20)
	case err != nil:
		return fmt.Errorf("this topology.yaml cannot be read: %w", err)
	}
	topologies = slices.DeleteFunc(topologies, func(t slurmTopology) bool { return len(t.switches()) == 0 })
	if len(topologies) == 0 {
		return errors.New("this topology.yaml has no tree and no blocks, so it names no switch")
	}
	chosen := max(0, slices.IndexFunc(topologies, func(t slurmTopology) bool { return t.IsDefault }))
	for _, entry := range topologies[chosen].switches() {
		if err := entry.addTo(in, parsed.SlurmYAML, parse.Line{Path: in.Path}); err != nil {
			in.Doubt(parse.Line{}, "%v", err)
		}
	}
	return nil
}
