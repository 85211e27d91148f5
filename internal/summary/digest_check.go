package summary

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// A digest may come from anywhere, so what the readers guarantee of their output is checked again when it is read.

var errDigestValue = errors.New("it holds a value that no log can give")

// decode reads one line of a digest. The lines in it that name no input get the path, as it is by then.
func decode(line []byte, stored any, path *string) error {
	if err := json.Unmarshal(line, stored, storing()); err != nil {
		return errors.New("its contents are not as the format has them")
	}
	return sanitizer{path: printable(*path)}.walk(reflect.ValueOf(stored))
}

// sanitizer makes decoded values as safe as those that the readers return.
type sanitizer struct {
	path   string                   // of the lines that name none
	rename func(path string) string // or nil
}

// walk makes every text printable, refuses a list with a hole in it, and has each record work out what is not stored.
func (s sanitizer) walk(v reflect.Value) error {
	switch v.Kind() {
	case reflect.String:
		if text := printable(v.String()); v.CanSet() {
			v.SetString(text)
		}
	case reflect.Pointer:
		return s.walk(v.Elem())
	case reflect.Struct:
		return s.walkStruct(v)
	case reflect.Slice:
		for i := range v.Len() {
			if item := v.Index(i); item.Kind() == reflect.Pointer && item.IsNil() {
				return errDigestValue
			} else if err := s.walk(item); err != nil {
				return err
			}
		}
	case reflect.Map:
		return s.walkMap(v)
	}
	return nil
}

func (s sanitizer) walkStruct(v reflect.Value) error {
	if !v.CanInterface() {
		return nil // unexported, and so not decoded
	}
	record := v.Addr().Interface()
	if line, ok := record.(*parse.Line); ok {
		if line.Path, line.Text = printable(line.Path), printable(line.Text); line.Path == "" && line.Seen() {
			line.Path = s.path
		}
		if s.rename != nil && line.Path != "" {
			line.Path = s.rename(line.Path)
		}
		return nil
	}
	for i := range v.NumField() {
		if err := s.walk(v.Field(i)); err != nil {
			return err
		}
	}
	if record, ok := record.(interface{ Identify() }); ok {
		record.Identify()
	}
	if !isSound(record) {
		return errDigestValue
	}
	return nil
}

func (s sanitizer) walkMap(v reflect.Value) error {
	for _, key := range v.MapKeys() {
		item := reflect.New(v.Type().Elem()).Elem()
		item.Set(v.MapIndex(key))
		if err := s.walk(item); err != nil {
			return err
		}
		if key.Kind() == reflect.String && printable(key.String()) != key.String() {
			return errDigestValue
		}
		v.SetMapIndex(key, item)
	}
	return nil
}

// printable keeps the tabs that a matrix's evidence has.
func printable(text string) string {
	if words.PlainPrefix([]byte(text)) == len(text) {
		return text
	}
	cells := strings.Split(text, "\t")
	for i, cell := range cells {
		cells[i] = words.Printable(cell)
	}
	return strings.Join(cells, "\t")
}

// isSound reports whether a record has the shape that the code relies on: no index out of range, no size past a limit.
func isSound(record any) bool {
	switch r := record.(type) {
	case *parsed.Matrix:
		size := len(r.GPUs) + len(r.NICs)
		return len(r.Cells) == size && !slices.ContainsFunc(r.Cells, func(row []string) bool {
			return len(row) != size
		})
	case *parsed.CopyTest:
		isSquare := !slices.ContainsFunc(r.Rows, func(row parsed.CopyRow) bool { return len(row.GBps) != len(r.Rows) })
		return len(r.Rows) > 0 && (isSquare || r.Route == parsed.HostCopy)
	case *parsed.Table:
		return isRankNumber(r.Ranks)
	case *parsed.SystemListing:
		return isTree(r.Nodes)
	case *parse.ChannelCounts:
		return uint(r.Coll) <= parsed.MaxChannels
	case *parsed.Trace:
		return !slices.ContainsFunc(r.Operations, func(op parsed.TracedOperation) bool {
			return uint(op.Group) >= uint(len(r.Groups))
		})
	case *parsed.RankRange:
		return isRankNumber(r.First) && isRankNumber(r.Count)
	case *parsed.RankRun:
		return isRankNumber(r.First) && isRankNumber(r.Count) && r.Step > 0 && isRankNumber(r.Step) &&
			r.First+r.Step*(r.Count-1) < parsed.MaxRanks
	case *parsed.RASLevel:
		return isRankNumber(r.Count)
	case *parsed.FlightDump:
		return isRankNumber(r.Rank) && isRankNumber(r.LeastRanks)
	case *parsed.Call:
		return r.Signature != nil
	}
	return true
}

func isTree(nodes []parsed.SystemNode) bool {
	for i, node := range nodes {
		if node.Parent < -1 || node.Parent >= i {
			return false
		}
	}
	return len(nodes) <= maxListedNodes
}

func isRankNumber[T int | int32](n T) bool { return n >= -1 && n <= parsed.MaxRanks }
