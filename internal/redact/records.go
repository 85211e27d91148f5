package redact

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// A text in a record is redacted word by word, unless its field is named here. So a new field needs nothing to be safe.

// hostFields hold the name or the address of a host, in any record.
var hostFields = set("Host Hosts")

// hardwareFields hold names that makers give. Their words stay, wherever they stand.
var hardwareFields = set(`TestDevice.GPU ListedGPU.Name NVLinkStatus.Name PCIDevice.Class PCIDevice.Name Module.Name
	Port.Firmware Trace.GPU SavedRun.GPU CopyTest.GPU`)

// field is where a text stands: in which kind of record, and under which name.
type field struct{ record, name string }

// eachText visits each text in a value, and replaces it by what visit returns.
// It leaves out the records that skip takes.
func eachText(v reflect.Value, at field, skip func(record any) bool, visit func(field, string) string) {
	switch v.Kind() {
	case reflect.String:
		if text := v.String(); text != "" {
			if changed := visit(at, text); changed != text {
				v.SetString(changed)
			}
		}
	case reflect.Pointer:
		eachText(v.Elem(), at, skip, visit)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			eachText(v.Index(i), at, skip, visit)
		}
	case reflect.Map:
		eachTextInMap(v, at, skip, visit)
	case reflect.Struct:
		if skip(v.Addr().Interface()) {
			return
		}
		for i := range v.NumField() {
			if declared := v.Type().Field(i); declared.IsExported() {
				eachText(v.Field(i), field{strings.TrimPrefix(v.Type().Name(), "stored"), declared.Name}, skip, visit)
			}
		}
	}
}

// eachTextInMap takes a key for the name of its value's field.
func eachTextInMap(v reflect.Value, at field, skip func(any) bool, visit func(field, string) string) {
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	for _, old := range keys {
		key, item := reflect.New(old.Type()).Elem(), reflect.New(v.Type().Elem()).Elem()
		key.Set(old)
		item.Set(v.MapIndex(old))
		eachText(item, field{at.record, old.String()}, skip, visit)
		eachText(key, at, skip, visit)
		if !key.Equal(old) || !reflect.DeepEqual(item.Interface(), v.MapIndex(old).Interface()) {
			v.SetMapIndex(old, reflect.Value{})
			v.SetMapIndex(key, item)
		}
	}
}

// learnRecords notes a job's hardware and processes, and returns its hosts in order.
func (r *Redactor) learnRecords(job *model.Job) []string {
	names, hardware := map[string]bool{}, map[string]bool{}
	r.processes, r.hostByPID = map[process]bool{}, map[int]string{}
	for _, host := range job.Hosts {
		names[host.Name] = true
		for _, p := range host.Processes {
			if earlier, seen := r.hostByPID[p.PID]; seen && earlier != host.Name {
				r.hostByPID[p.PID] = ""
			} else {
				r.hostByPID[p.PID] = host.Name
			}
			r.processes[process{host.Name, p.PID}] = true
			for _, m := range p.Messages {
				for _, value := range m.Match.Values() {
					hardware[value.Text] = hardware[value.Text] || value.Field.Kind == message.Word // as the type of a cloud's machine
				}
			}
		}
	}
	isLine := func(record any) bool {
		_, ok := record.(*parse.Line)
		return ok
	}
	for _, in := range job.Inputs {
		eachText(reflect.ValueOf(in.Documents), field{}, isLine, func(at field, text string) string {
			if hostFields[at.name] {
				names[text] = true
			} else if hardwareFields[at.record+"."+at.name] {
				hardware[text] = true
			}
			return text
		})
	}
	delete(names, "")
	for text, isHardware := range hardware {
		for _, word := range namePattern.FindAllString(text, -1) {
			r.hardware[word] = r.hardware[word] || isHardware && !names[word]
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Records redacts a summary's stored records in place. Their paths are the caller's to change.
func (r *Redactor) Records(stored any) {
	var visit func(field, string) string
	skipEvents := func(record any) bool {
		event, ok := record.(*parsed.Event)
		if ok {
			text, quote := r.event(event.Text, event), r.event(event.Line.Text, event)
			event.Text, event.Line.Text, event.Match, event.Quotes = "", "", nil, nil
			eachText(reflect.ValueOf(event), field{}, func(any) bool { return false }, visit)
			event.Text, event.Line.Text = text, quote
		}
		return ok
	}
	visit = func(at field, text string) string {
		switch {
		case at.name == "Path" && (at.record == "Line" || at.record == "File"):
			return text
		case hostFields[at.name], at == field{"RASRank", "Address"}:
			return r.Host(text)
		case codeFields[at.record+"."+at.name]:
			return r.codeName(text)
		case at == field{"Line", "Text"}:
			return r.evidence(text)
		case slices.Contains(identifierWords, at.name):
			return strings.TrimPrefix(r.Text(at.name+" "+text), at.name+" ")
		case at == field{"SystemNode", "Detail"}: // which a GRAPH listing has in parentheses
			return strings.Trim(r.Text("("+text+")"), "()")
		}
		done, _ := r.words(text, at.record == "Message")
		return done
	}
	eachText(reflect.ValueOf(stored), field{}, skipEvents, visit)
}
