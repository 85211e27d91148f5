package message

import (
	"strings"
	"testing"
)

func TestCatalogueMatchesByHashesAlone(t *testing.T) {
	var rows string
	for _, row := range [][2]string{
		{"info", "Kettle %d boils"}, {"warn/core/usage", "Kettle %d boils over on %s, stop"}, {"chatter", "%s: pours %d"}, {"info", "%d cups left"},
	} {
		rows += row[0] + " " + HashOpening(row[1]) + "\n"
	}
	if strings.Contains(rows, "Kettle") {
		t.Errorf("the words are in %q", rows)
	}
	c := readCatalogue(rows)
	for text, want := range map[string]uint32{
		"Kettle 3 boils":                        1,
		"  Kettle 0x7fab boils at last":         1,
		"Kettle (nil) boils":                    1,
		"Kettle -1 boils over on the hob, stop": 2,
		"Kettle 1 boils over on the hob":        1,
		"tea.cc: pours 12":                      3,
		"12 cups left":                          4,
		"Kettle two boils":                      0,
		"the pot: pours 12":                     0,
		"Kettle 3 boil":                         0,
		"":                                      0,
	} {
		var got uint32
		if listing := c.find([]byte(text)); listing != nil {
			got = listing.Shape
		}
		if got != want {
			t.Errorf("%q is row %d, want %d", text, got, want)
		}
	}
}

func TestAWarningWithoutAnEntryIsExplainedByItsPart(t *testing.T) {
	for text, want := range map[string]struct {
		part   Part
		effect Effect
	}{
		"NET/IB : unable to allocate requests":          {Verbs, Fatal},
		"ncclRedOpDestroy : operator is a NCCL builtin": {Launch, Fatal},
		"Inactive op has next set!":                     {Proxy, Survived},
		// This one stands in graph/topo.cc.
		"SCCL: ngpus set in the SCCL algo (16) doesn't match the communicator ngpus (4)": {MSCCL, Fatal},
	} {
		match := Identify(text)
		if entry := match.Entry(); !match.IsGeneric() || entry.Part != want.part || entry.Effect != want.effect {
			t.Errorf("%q is %q of %s, with effect %d", text, entry.ID, entry.Part.Name, entry.Effect)
		}
	}
}

func BenchmarkRecognize(b *testing.B) {
	for name, text := range map[string]string{
		"chatter": "Mem Realloc old size 0, new size 8 pointer 0x7f2a10004e30",
		"fastrak": "NET/FasTrak 2031-02-03T04:05:06Z: Using interface eth0",
		"unknown": "The kettle has boiled, and nobody has come to take it off the hob",
	} {
		b.Run(name, func(b *testing.B) {
			for line := []byte(text); b.Loop(); {
				Recognize(line)
			}
		})
	}
}

func BenchmarkReadCatalogue(b *testing.B) {
	for b.Loop() {
		readCatalogue(catalogueFile)
	}
}
