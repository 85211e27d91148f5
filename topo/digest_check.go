package topo

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// A digest may come from anywhere, so what the readers guarantee of their output is checked again when it is read.

var errDigestValue = errors.New("it holds a value that no log can give")

// mender makes decoded values as safe and as small as those that Summarize returns.
type mender struct {
	texts map[string]string
	vias  map[viaKey]*Via
}

type viaKey struct {
	route parse.Route
	line  parse.Line
}

var menders = sync.Pool{New: func() any { return &mender{texts: map[string]string{}, vias: map[viaKey]*Via{}} }}

func (m *mender) mend(value any) error { return m.walk(reflect.ValueOf(value)) }

// walk makes every text printable and shared, and refuses a list with a hole in it.
func (m *mender) walk(v reflect.Value) error {
	switch v.Kind() {
	case reflect.String:
		if v.Len() > 0 && v.CanSet() {
			v.SetString(m.text(v.String()))
		}
	case reflect.Pointer:
		return m.walk(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if err := m.walk(v.Field(i)); err != nil {
				return err
			}
		}
	case reflect.Slice:
		if v.Cap() > v.Len() && v.CanSet() {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		for i := range v.Len() {
			if item := v.Index(i); item.Kind() == reflect.Pointer && item.IsNil() {
				return errDigestValue
			} else if err := m.walk(item); err != nil {
				return err
			}
		}
	case reflect.Map:
		return m.walkMap(v)
	}
	return nil
}

func (m *mender) walkMap(v reflect.Value) error {
	for _, key := range v.MapKeys() {
		item := reflect.New(v.Type().Elem()).Elem()
		item.Set(v.MapIndex(key))
		if err := m.walk(item); err != nil {
			return err
		}
		if key.Kind() == reflect.String && words.Printable(key.String()) != key.String() {
			return errDigestValue
		}
		v.SetMapIndex(key, item)
	}
	return nil
}

func (m *mender) text(text string) string {
	shared, ok := m.texts[text]
	if !ok {
		if len(m.texts) >= maxInterned {
			clear(m.texts)
		}
		// A matrix's evidence keeps its tabs.
		cells := strings.Split(text, "\t")
		for i, cell := range cells {
			cells[i] = words.Printable(cell)
		}
		shared = strings.Join(cells, "\t")
		m.texts[text] = shared
	}
	return shared
}

// finishProcess checks a process, and has its connections share their routes again.
func (m *mender) finishProcess(p *processLog) error {
	if p.Setup == nil || p.Listing != nil && !validListing(p.Listing.Nodes) {
		return errDigestValue
	}
	for _, rank := range p.Members {
		if !validRank(rank) {
			return errDigestValue
		}
		for i := range rank.Connections {
			rank.Connections[i].Via = m.via(rank.Connections[i].Via)
		}
	}
	return nil
}

func (m *mender) via(via *Via) *Via {
	if len(m.vias) >= maxInterned {
		clear(m.vias)
	}
	key := viaKey{*via.Route, via.Line}
	if m.vias[key] == nil {
		m.vias[key] = via
	}
	return m.vias[key]
}

func validListing(nodes []parse.SystemNode) bool {
	for i, node := range nodes {
		if node.Parent < -1 || node.Parent >= i {
			return false
		}
	}
	return len(nodes) <= maxListedNodes
}

func isRankNumber[T int | int32](n T) bool { return n >= -1 && n <= parse.MaxRanks }

func validRank(r *rankLog) bool {
	if !isRankNumber(r.Number) || r.Size < 0 || !isRankNumber(r.Size) || r.Nodes > r.Size ||
		r.History != nil && (len(r.History.Recent) == 0 || r.History.Count < len(r.History.Recent)) {
		return false
	}
	if r.Comm != nil && (uint(r.Comm.Counts.Coll) > parse.MaxChannels ||
		slices.ContainsFunc(r.Comm.Rings, func(o parse.RingOrder) bool { return uint32(o.Channel) >= parse.MaxChannels })) {
		return false
	}
	return !slices.ContainsFunc(r.Connections, func(c Connection) bool {
		return c.Via == nil || c.Route == nil || !isRankNumber(c.From) || !isRankNumber(c.To)
	})
}

func checkInput(input *Input) error {
	square := func(cells [][]string, size int) bool {
		return len(cells) == size && !slices.ContainsFunc(cells, func(row []string) bool { return len(row) != size })
	}
	for _, matrix := range input.Documents.Matrices {
		if !square(matrix.Cells, len(matrix.GPUs)+len(matrix.NICs)) {
			return errDigestValue
		}
	}
	for _, table := range input.Documents.Tables {
		if !isRankNumber(table.Ranks) {
			return errDigestValue
		}
	}
	return nil
}
