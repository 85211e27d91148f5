package flight

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/pickle"
)

// pickleReader lays a pickle's values out as a document.
type pickleReader struct {
	pickle.Decoder
	texts map[pickle.Value]string // a pickle refers back to each text that it has had
	// budget is how many more values may be looked at. A pickle can refer to one long list again and again,
	// so its size does not bound the work of reading it.
	budget int
}

// decode returns a document whose details can be read until the next call.
func (r *pickleReader) decode(data []byte) (*document, error) {
	doc := &document{configs: map[string]config{}, counters: map[string]counters{}}
	top, damage := r.Decode(data)
	if named, refused := errors.AsType[*pickle.NamesCodeError](damage); refused {
		return doc, fmt.Errorf("the pickle names %s, and a Flight Recorder dump names no class or function. "+
			"It was refused, and nothing in it was run", shared(named.Name))
	}
	if doc.endless = errors.Is(damage, pickle.ErrCut); doc.endless {
		damage = errCut
	}
	r.texts, r.budget = map[pickle.Value]string{}, pickle.MaxValues
	isDump := false
	for key, value := range r.Fields(top) {
		switch string(key) {
		case "pg_config":
			isDump = true
			r.readConfigs(value, doc)
		case "pg_status":
			r.readCounters(value, doc)
		case "entries":
			isDump = true
			if err := r.readEntries(value, doc); err != nil {
				return doc, err
			}
		}
		if r.budget < 0 {
			return doc, errors.New("the pickle refers to its own parts more often than any dump does")
		}
	}
	if damage == nil && !isDump {
		return doc, errors.New("is a pickle, but no Flight Recorder dump")
	}
	return doc, damage
}

// afford returns None for a container that the budget does not cover.
func (r *pickleReader) afford(v pickle.Value) pickle.Value {
	if r.budget -= len(r.Items(v)) + r.Len(v); r.budget < 0 {
		return pickle.Value{}
	}
	return v
}

// text returns a name, cut to the longest that is kept.
func (r *pickleReader) text(v pickle.Value) string {
	text, known := r.texts[v]
	if !known {
		whole := r.Text(v)
		text = string(whole[:min(len(whole), maxNameBytes)])
		r.texts[v] = text
	}
	return text
}

func (r *pickleReader) readConfigs(configs pickle.Value, doc *document) {
	for name, fields := range r.Fields(r.afford(configs)) {
		var c config
		for key, value := range r.Fields(r.afford(fields)) {
			if string(key) == "desc" {
				c.Description = r.text(value)
			} else if r.budget -= len(r.Text(value)) / bytesPerRank; string(key) == "ranks" && r.budget >= 0 {
				c.Ranks = string(r.Text(value))
			}
		}
		if len(doc.configs) <= maxGroups {
			doc.configs[string(name[:min(len(name), maxNameBytes)])] = c
		}
	}
}

// bytesPerRank is about what one takes in a list of ranks.
const bytesPerRank = 4

func (r *pickleReader) readCounters(status pickle.Value, doc *document) {
	for id, fields := range r.Fields(r.afford(status)) {
		var c counters
		for key, value := range r.Fields(r.afford(fields)) {
			switch string(key) {
			case "last_enqueued_collective":
				c.enqueued = value.Int()
			case "last_completed_collective":
				c.completed = value.Int()
			}
		}
		if len(doc.counters) <= maxGroups {
			doc.counters[string(id[:min(len(id), maxNameBytes)])] = c
		}
	}
}

func (r *pickleReader) readEntries(list pickle.Value, doc *document) error {
	entries := r.Items(r.afford(list))
	doc.entries = slices.Grow(doc.entries, min(len(entries), maxEntries))
	for _, fields := range entries {
		if err := doc.add(r.entry(fields)); err != nil && r.budget >= 0 {
			return err
		}
	}
	return nil
}

func (r *pickleReader) entry(fields pickle.Value) entry {
	e := entry{readDetails: func() details { return r.details(fields) }}
	for key, value := range r.Fields(r.afford(fields)) {
		switch string(key) {
		case "record_id":
			e.Record = value.Int()
		case "pg_id":
			e.GroupID = value.Int()
		case "process_group":
			if group := r.Items(value); len(group) == len(e.Group) {
				e.Group = [2]string{r.text(group[0]), r.text(group[1])}
			}
		case "collective_seq_id":
			e.Collective = value.Int()
		case "p2p_seq_id":
			e.P2P = value.Int()
		case "is_p2p":
			e.IsP2P = value.Int() != 0
		case "profiling_name":
			e.Name = r.text(value)
		case "state":
			e.State = r.text(value)
		case "retired":
			e.Retired = value.Int() != 0
		case "time_created_ns":
			e.Created = value.Int()
		case "time_discovered_completed_ns":
			e.Completed = value.Int()
		case "timeout_ms":
			e.TimeoutMS = value.Int()
		}
	}
	return e
}

func (r *pickleReader) details(fields pickle.Value) details {
	var d details
	for key, value := range r.Fields(r.afford(fields)) {
		switch string(key) {
		case "input_sizes":
			for _, tensor := range r.Items(r.afford(value)) {
				var lengths []int64
				for _, length := range r.Items(r.afford(tensor)) {
					lengths = append(lengths, length.Int())
				}
				d.Sizes = append(d.Sizes, lengths)
			}
		case "input_dtypes":
			if types := r.Items(value); len(types) > 0 {
				d.Types = []string{r.text(types[0])}
			}
		case "frames":
			frames := r.Items(value)
			for _, fields := range frames[:min(len(frames), maxFrames)] {
				d.Frames = append(d.Frames, r.frame(fields))
			}
			r.afford(value)
		}
		if r.budget < 0 {
			return details{}
		}
	}
	return d
}

func (r *pickleReader) frame(fields pickle.Value) frame {
	var f frame
	for key, value := range r.Fields(r.afford(fields)) {
		switch string(key) {
		case "name":
			f.Function = r.text(value)
		case "filename":
			f.File = r.text(value)
		case "line":
			f.Line = int(value.Int())
		}
	}
	return f
}
