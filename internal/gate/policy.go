package gate

import (
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
)

// policyFormat is the newest format of policy file that this release reads.
const policyFormat = 1

// Policy states what a fleet should be. The zero Policy is the gate with no configuration.
type Policy struct {
	hardware  hardware.Hints
	require   requirements
	required  []variablePattern
	forbidden []variablePattern
	floors    []floor
	failOn    rules.Severity
	waivers   []waiver
}

// requirements holds what the inputs must show. A zero value asks nothing.
type requirements struct {
	gpusPerNode, nicsPerNode int
	network                  string
	transports               []parse.Transport
	gdr, nvls                *bool
	validation               bool
	nccl, driver             versionRange
}

// Hints returns the flags' hints, filled up with the policy's hardware.
func (p *Policy) Hints(flags hardware.Hints) hardware.Hints {
	own := p.hardware
	return hardware.Hints{
		Machine: flags.Machine.Or(own.Machine), GPU: flags.GPU.Or(own.GPU), Nodes: flags.Nodes.Or(own.Nodes), Ranks: flags.Ranks.Or(own.Ranks),
		Intra: flags.Intra.Or(own.Intra), Network: flags.Network.Or(own.Network), NICs: flags.NICs.Or(own.NICs), NICGbps: flags.NICGbps.Or(own.NICGbps),
		Version: flags.Version.Or(own.Version), Collective: flags.Collective.Or(own.Collective),
		GDR: flags.GDR.Or(own.GDR), P2P: flags.P2P.Or(own.P2P), NVLS: flags.NVLS.Or(own.NVLS), SHARP: flags.SHARP.Or(own.SHARP),
		Oversubscription: flags.Oversubscription.Or(own.Oversubscription), Env: flags.Env,
	}
}

// floor is the least share of the healthy expectation at some sizes.
type floor struct {
	collective parse.Collective // empty for every one
	from, to   int64            // 0 for no bound; with neither, the size that the verdict rests on
	share      float64
}

// waiver lets a rule's findings on some hosts pass.
type waiver struct {
	rule, reason string
	hosts        []string  // patterns
	expires      time.Time // the last day on which it holds, or zero
	line         parse.Line
}

func (w waiver) expired(now time.Time) bool {
	return !w.expires.IsZero() && !now.Before(w.expires.AddDate(0, 0, 1))
}

func (w waiver) covers(host string) bool {
	for _, pattern := range w.hosts {
		// The patterns were checked when the policy was read.
		if matched, _ := path.Match(pattern, host); matched {
			return true
		}
	}
	return false
}

// variablePattern is NAME, or NAME=VALUE.
type variablePattern struct {
	name, value string
	anyValue    bool
}

func (v variablePattern) String() string {
	if v.anyValue {
		return v.name
	}
	return v.name + "=" + v.value
}

// versionRange is a list of bounds that must all hold: ">=2.21, <2.28".
type versionRange struct {
	text   string
	bounds []versionBound
}

// versionBound compares with the span of versions that a name stands for: 2.21 is 2.21.0 to 2.21.99.
type versionBound struct {
	operator    string
	first, last parse.Version
}

func parseVersionRange(text string) (versionRange, error) {
	r := versionRange{text: text}
	for part := range strings.SplitSeq(text, ",") {
		part = strings.TrimSpace(part)
		name := strings.TrimLeft(part, "<>=! ")
		version, ok := parsed.VersionNamed(name)
		bound := versionBound{
			operator: strings.TrimSpace(strings.TrimSuffix(part, name)), first: version, last: version,
		}
		if strings.Count(name, ".") == 1 {
			bound.last += 99
		}
		if _, known := bound.holds(version); !ok || !known || strings.Trim(name, "0123456789.") != "" || strings.ContainsAny(name, " <>=!-") {
			return versionRange{}, fmt.Errorf(`%q is not a range such as ">=2.21, <2.28, !=2.23.4"`, text)
		}
		r.bounds = append(r.bounds, bound)
	}
	return r, nil
}

func (b versionBound) holds(v parse.Version) (holds, known bool) {
	switch b.operator {
	case "", "=", "==":
		return b.first <= v && v <= b.last, true
	case "!=":
		return v < b.first || b.last < v, true
	case ">=":
		return v >= b.first, true
	case ">":
		return v > b.last, true
	case "<=":
		return v <= b.last, true
	case "<":
		return v < b.first, true
	default:
		return false, false
	}
}

func (r versionRange) contains(name string) bool {
	version, ok := parsed.VersionNamed(name)
	for _, bound := range r.bounds {
		holds, _ := bound.holds(version)
		ok = ok && holds
	}
	return ok
}
