package parse

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// routeSyntax is "NET/IB/3(11)/GDRDMA(PCI)/Shared".
type routeSyntax struct {
	Transport string      `parser:"@('NET' | 'COLLNET' | 'P2P' | 'SHM')"`
	Parts     []routePart `parser:"('/' @@)+"`
}

type routePart struct {
	Name string `parser:"@Words"`
	Note string `parser:"('(' @Words ')')?"`
}

var routeParser = sync.OnceValue(func() *participle.Parser[routeSyntax] {
	return participle.MustBuild[routeSyntax](participle.Lexer(lexer.MustSimple([]lexer.SimpleRule{
		{Name: "Words", Pattern: `[\w=.+\[\]-]+( [\w=.+-]+)*`},
		{Name: "Mark", Pattern: `[/()]`},
	})))
})

const routeSlots = 1 << 12

// routeSlot returns where a route of this text is remembered. Routes differ in their NIC and relay, which end within the last 24 bytes.
func (m *memory) routeSlot(tail []byte) **Route {
	hash := uint64(len(tail))
	for end := len(tail); end >= 8 && end > len(tail)-24; end -= 8 {
		hash = (hash ^ binary.LittleEndian.Uint64(tail[end-8:end])) * hashMultiplier
	}
	if len(tail) >= 8 {
		hash = (hash ^ binary.LittleEndian.Uint64(tail)) * hashMultiplier
	}
	return &m.lastRoutes[hash>>52%routeSlots]
}

// route returns the route that a connection line ends with, or nil if it is damaged.
func (m *memory) route(tail []byte) *Route {
	if route := m.relayedRoute(tail); route != nil {
		return route
	}
	route, ok := m.routes[string(tail)]
	if !ok {
		route = readRoute(tail)
		remember(&m.routes, tail, route)
	}
	return route
}

// relayedRoute spares the grammar a run for each relay rank, of which a large job has tens of thousands.
func (m *memory) relayedRoute(tail []byte) *Route {
	before, after, _ := bytes.Cut(tail, []byte{'('})
	c := cursor{text: after}
	relay := c.number()
	if c.failed || relay <= 0 || relay >= MaxRanks {
		return nil
	}
	var room [maxRouteBytes]byte
	like := m.route(append(append(append(room[:0], before...), "(0"...), c.rest()...))
	if like == nil || like.Relay != 0 {
		return nil
	}
	route := *like
	opening, closing, _ := strings.Cut(like.Text, "(0)")
	route.Relay, route.Text = int(relay), opening+"("+string(strconv.AppendInt(room[:0], relay, 10))+")"+closing
	return &route
}

const maxRouteBytes = 200

func readRoute(tail []byte) *Route {
	text, appended := withoutAppendage(string(tail[:min(len(tail), maxRouteBytes)]))
	route := &Route{Text: text, Device: -1, Relay: -1}
	if text == "direct shared memory" {
		route.Transport, route.Mode = SHM, "direct/direct"
		return route
	}
	syntax, err := routeParser().ParseString("", text)
	if err != nil {
		return nil
	}
	switch route.Transport = Transport(syntax.Transport); route.Transport {
	case P2P:
		route.Mode = syntax.Parts[0].Name
	case SHM:
		route.Mode = strings.TrimPrefix(text, "SHM/")
	default:
		// Other output may have taken the place of "/GDRDMA".
		if !route.readNetworkParts(syntax.Parts) || appended && !route.GDR {
			return nil
		}
	}
	return route
}

// withoutAppendage removes what follows a route. appended is false for a reader's remark or emphasis.
func withoutAppendage(tail string) (text string, appended bool) {
	end := len(tail)
	for _, opening := range []string{"  ", "\t", " <", " #", " //", " (", " |", " ..", "<br", "*"} {
		if at := strings.Index(tail, opening); at >= 0 {
			end = min(end, at)
		}
	}
	rest := strings.TrimSpace(tail[end:])
	return strings.TrimSpace(tail[:end]), rest != "" && !strings.ContainsAny(rest[:1], "<#/(|.*")
}

// readNetworkParts is strict, because a route that has lost its end would pass for one without GPUDirect.
func (r *Route) readNetworkParts(parts []routePart) bool {
	if len(parts) < 2 {
		return false
	}
	var err error
	r.Network = parts[0].Name
	if r.Device, err = strconv.Atoi(parts[1].Name); err != nil || r.Device < 0 {
		return false
	}
	if relay := parts[1].Note; relay != "" {
		if r.Relay, err = strconv.Atoi(relay); err != nil || r.Relay < 0 || r.Relay >= MaxRanks {
			return false
		}
	}
	for _, part := range parts[2:] {
		switch {
		case strings.HasPrefix(part.Name, "GDRDMA"):
			r.GDR = true
		case part.Name == "Shared":
			r.Shared = true
		case !r.GDR:
			return false
		}
	}
	return true
}
