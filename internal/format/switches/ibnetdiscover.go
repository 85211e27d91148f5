package switches

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// IBNetDiscover is the topology that ibnetdiscover prints by default.
var IBNetDiscover = format.LineFormat{Keywords: format.Keywords("switchguid=0x"), Read: readFabric}

var (
	fabricNode = regexp.MustCompile(`^(Switch|Ca|Rt)\s+\d+\s+"\w-(\w+)"\s*(?:#\s*"(.*)")?`)
	// A port names its peer, and after the # the peer's description and the link's rate.
	fabricPort = regexp.MustCompile(`^\[(\d+)\][^"]*"(\w)-(\w+)"[^#]*#[^"]*"(.*)" lid \d+ (\S+)`)
)

// fabric is a whole subnet, since a switch's level shows only once all are known.
type fabric struct {
	switches []*fabricSwitch
	current  *fabricSwitch // nil in the section of an adapter
}

type fabricSwitch struct {
	parsed.Switch
	guid  string
	peers []string // the GUIDs of the switches that it is cabled to
}

func readFabric(in *format.Input, l *format.Line) bool {
	const patience = 16 // between two nodes stand their ids and, with -g, a chassis's heading
	if !strings.HasPrefix(strings.TrimSpace(l.Body), "switchguid=") {
		return false
	}
	in.Open(l, &fabric{}, patience)
	return true
}

func (f *fabric) Take(in *format.Input, l *format.Line) bool {
	text := strings.TrimSpace(l.Body)
	if match := fabricNode.FindStringSubmatch(text); match != nil {
		if f.current = nil; match[1] == "Switch" && in.Afford(l.Line) {
			f.current = &fabricSwitch{guid: match[2],
				Switch: parsed.Switch{Name: match[3], Map: parsed.IBNetDiscover, Line: l.Line}}
			f.switches = append(f.switches, f.current)
		}
		return true
	}
	match := fabricPort.FindStringSubmatch(text)
	if match == nil {
		return strings.HasPrefix(text, "switchguid=")
	}
	if f.current == nil || !in.Afford(l.Line) {
		return true
	}
	// Linux describes an adapter as "HOST DEVICE". One that was never named keeps its maker's text.
	description := strings.Fields(match[4])
	switch {
	case match[2] == "S":
		f.current.peers = append(f.current.peers, match[3])
	case match[2] == "H" && len(description) > 0 && len(description) <= 2:
		port := parsed.SwitchPort{Host: description[0], NIC: strings.Join(description[1:], ""),
			Number: format.WholeNumber(match[1]), Rate: match[5]}
		f.current.Ports = append(f.current.Ports, port)
	}
	return true
}

func (f *fabric) Finish(in *format.Input) {
	if len(f.switches) == 0 {
		return
	}
	f.nameSwitches()
	byGUID, height := map[string]*fabricSwitch{}, map[*fabricSwitch]int{}
	var reached []*fabricSwitch
	for _, s := range f.switches {
		if byGUID[s.guid] = s; len(s.Ports) > 0 {
			reached, height[s] = append(reached, s), 0
		}
	}
	if len(reached) == 0 {
		in.Doubt(f.switches[0].Line, "no adapter in this output of ibnetdiscover is described by its host's name, "+
			"so it names no host's switch")
	}
	// A switch's level is its distance from the nearest host.
	for i := 0; i < len(reached); i++ {
		below := reached[i]
		for _, guid := range slices.Compact(slices.Sorted(slices.Values(below.peers))) {
			peer := byGUID[guid]
			if _, seen := height[peer]; !seen && peer != nil {
				reached, height[peer] = append(reached, peer), height[below]+1
			}
			if peer != nil && height[peer] > height[below] {
				peer.Children = append(peer.Children, below.Name)
			}
		}
	}
	for _, s := range reached {
		in.Docs.Switches = append(in.Docs.Switches, s.Switch)
	}
	in.Found(parse.KindSwitches)
}

// managedName is how a managed NVIDIA switch describes itself: "MF0;leaf07:MQM9700/U1".
var managedName = regexp.MustCompile(`^MF0;([^:]+):`)

// nameSwitches gives each a name of its own. Unmanaged ones all describe themselves alike, and go by their GUID.
func (f *fabric) nameSwitches() {
	uses := map[string]int{}
	for _, s := range f.switches {
		if match := managedName.FindStringSubmatch(s.Name); match != nil {
			s.Name = match[1]
		}
		uses[s.Name]++
	}
	for _, s := range f.switches {
		if s.Name == "" || uses[s.Name] > 1 {
			s.Name = "0x" + s.guid
		}
	}
}
