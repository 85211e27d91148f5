package topo

import (
	"cmp"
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
	path  string // of the lines that name none
}

var menders = sync.Pool{New: func() any { return &mender{texts: map[string]string{}} }}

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
		if v.Type() == reflect.TypeFor[parse.Line]() {
			line := v.Addr().Interface().(*parse.Line)
			if line.Path, line.Text = m.text(line.Path), m.text(line.Text); line.Path == "" && line.Seen() {
				line.Path = m.path
			}
			return nil
		}
		for i := range v.NumField() {
			if err := m.walk(v.Field(i)); err != nil {
				return err
			}
		}
		if v.CanAddr() && v.CanInterface() {
			if record, ok := v.Addr().Interface().(interface{ Identify() }); ok {
				record.Identify()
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
func (u *unpacker) finishProcess(p *digestProcess) error {
	if p.Setup == nil || p.Listing != nil && !validListing(p.Listing.Nodes) || slices.ContainsFunc(p.Members, func(r *rankLog) bool { return !validRank(r) }) {
		return errDigestValue
	}
	if len(u.routes) >= maxInterned {
		clear(u.routes)
	}
	for _, via := range p.Vias {
		if via.Route == nil {
			return errDigestValue
		}
		via.Route = cmp.Or(u.routes[*via.Route], via.Route)
		u.routes[*via.Route] = via.Route
	}
	return nil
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
	return r.Comm == nil || uint(r.Comm.Counts.Coll) <= parse.MaxChannels
}

func checkInput(input *Input) error {
	if input.Documents == nil {
		input.Documents = &parse.Documents{}
	}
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
