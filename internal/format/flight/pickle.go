package flight

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"

	pickle "github.com/kisielk/og-rek"
)

// dict is a Python dictionary as the decoder builds it.
type dict = map[any]any

func decodePickle(data []byte) (*document, error) {
	doc := &document{configs: map[string]config{}, counters: map[string]counters{}}
	vetted, damage := vetPickle(data)
	if doc.endless = damage != nil; vetted == nil {
		return doc, damage
	}
	value, err := pickle.NewDecoder(bytes.NewReader(vetted)).Decode()
	if err != nil {
		return doc, fmt.Errorf("the pickle is damaged: %w", err)
	}
	top := as[dict](value)
	if top["entries"] == nil && top["pg_config"] == nil {
		return doc, errors.New("is a pickle, but no Flight Recorder dump")
	}
	for name, value := range as[dict](top["pg_config"]) {
		group := as[dict](value)
		doc.configs[as[string](name)] = config{Description: as[string](group["desc"]), Ranks: as[string](group["ranks"])}
	}
	for id, value := range as[dict](top["pg_status"]) {
		status := as[dict](value)
		doc.counters[as[string](id)] = counters{integer(status["last_enqueued_collective"]), integer(status["last_completed_collective"])}
	}
	// A pickle can refer to one long list again and again, so its size does not bound the work of reading it.
	budget := allowance(maxValues)
	entries := as[[]any](top["entries"])
	doc.entries = make([]entry, 0, min(len(entries), maxEntries))
	for _, value := range entries {
		if err := doc.add(entryOf(as[dict](value), &budget)); err != nil {
			return doc, err
		}
	}
	return doc, damage
}

func entryOf(fields dict, budget *allowance) entry {
	e := entry{
		Record: integer(fields["record_id"]), GroupID: integer(fields["pg_id"]),
		Collective: integer(fields["collective_seq_id"]), P2P: integer(fields["p2p_seq_id"]), IsP2P: as[bool](fields["is_p2p"]),
		Name: as[string](fields["profiling_name"]), State: as[string](fields["state"]), Retired: as[bool](fields["retired"]),
		Created: integer(fields["time_created_ns"]), TimeoutMS: integer(fields["timeout_ms"]),
		Completed:   integer(fields["time_discovered_completed_ns"]),
		readDetails: func() details { return detailsOf(fields, budget) },
	}
	if group := sequence(fields["process_group"]); len(group) == 2 {
		e.Group = []string{as[string](group[0]), as[string](group[1])}
	}
	return e
}

func detailsOf(fields dict, budget *allowance) details {
	var d details
	for _, tensor := range budget.take(fields["input_sizes"]) {
		var lengths []int64
		for _, length := range budget.take(tensor) {
			lengths = append(lengths, integer(length))
		}
		d.Sizes = append(d.Sizes, lengths)
	}
	if types := sequence(fields["input_dtypes"]); len(types) > 0 {
		d.Types = []string{as[string](types[0])}
	}
	for _, value := range budget.take(fields["frames"]) {
		f := as[dict](value)
		d.Frames = append(d.Frames, frame{as[string](f["name"]), as[string](f["filename"]), int(integer(f["line"]))})
	}
	if *budget < 0 {
		return details{}
	}
	return d
}

// allowance is how many more items of lists may be looked at.
type allowance int

func (a *allowance) take(value any) []any {
	items := sequence(value)
	if *a -= allowance(len(items)); *a < 0 {
		return nil
	}
	return items
}

// as returns a value of another type as the zero value.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

func sequence(value any) []any {
	if tuple, ok := value.(pickle.Tuple); ok {
		return tuple
	}
	return as[[]any](value)
}

func integer(value any) int64 {
	if long, ok := value.(*big.Int); ok && long.IsInt64() {
		return long.Int64()
	}
	return as[int64](value)
}
