package scan

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/ncclscope/ncclscope/internal/memo"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// routeSyntax is "NET/IB/3(PXN)/GDRDMA(PCI)/Shared".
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

const routeSlotBits = 8

// spread, as a factor, carries a word's differences into its top bits.
const spread = 0x9e3779b97f4a7c15

// route returns the route that a connection line ends with, or nil if it is damaged.
func (m *memory) route(tail []byte) *parsed.Route {
	slot := m.routeSlot(tail)
	if *slot != nil && (*slot).Text == string(tail) {
		return *slot
	}
	route, ok := m.routes[string(tail)]
	if !ok {
		route = readRoute(tail)
		memo.Remember(&m.routes, tail, route)
	}
	*slot = route
	return route
}

// routeSlot returns where the last route with a text like this one is kept.
func (m *memory) routeSlot(tail []byte) **parsed.Route {
	hash := uint64(len(tail))
	for at := 0; at < len(tail) && len(tail) >= 8; at += 8 {
		hash = (hash ^ binary.LittleEndian.Uint64(tail[min(at, len(tail)-8):])) * spread
	}
	return &m.lastRoutes[hash>>(64-routeSlotBits)]
}

const relayed = "PXN"

// withoutRelay takes the rank out of "NET/IB/3(11)/GDRDMA". A large job has as many relays as ranks, and few routes.
func (m *memory) withoutRelay(tail []byte, printer int64) (_ []byte, relay int32) {
	at := bytes.IndexByte(tail, '(')
	if at < 0 || len(tail) > maxRouteBytes {
		return tail, -1
	}
	rank, end := place{tail, uint(at + 1)}.count()
	if end = end.after(")"); end.lost() || rank >= parsed.MaxRanks {
		return tail, -1
	}
	if m.spelling = append(m.spelling[:0], tail[:at]...); rank != printer {
		m.spelling = append(m.spelling, "("+relayed+")"...)
	}
	m.spelling = append(m.spelling, end.rest()...)
	return m.spelling, int32(rank)
}

const maxRouteBytes = 200

func readRoute(tail []byte) *parsed.Route {
	text, appended := withoutAppendage(string(tail[:min(len(tail), maxRouteBytes)]))
	route := &parsed.Route{Text: text, Device: -1}
	if text == "direct shared memory" {
		route.Transport, route.Mode = parse.SHM, "direct/direct"
		return route
	}
	syntax, err := routeParser().ParseString("", text)
	if err != nil {
		return nil
	}
	switch route.Transport = parse.Transport(syntax.Transport); route.Transport {
	case parse.P2P:
		route.Mode = syntax.Parts[0].Name
	case parse.SHM:
		route.Mode = strings.TrimPrefix(text, "SHM/")
	default:
		// Other output may have taken the place of "/GDRDMA".
		if !readNetworkParts(route, syntax.Parts) || appended && !route.GDR {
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
func readNetworkParts(r *parsed.Route, parts []routePart) bool {
	if len(parts) < 2 {
		return false
	}
	var err error
	r.Network = parts[0].Name
	if r.Device, err = strconv.Atoi(parts[1].Name); err != nil || r.Device < 0 {
		return false
	}
	if r.PXN = parts[1].Note == relayed; !r.PXN && parts[1].Note != "" {
		return false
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
