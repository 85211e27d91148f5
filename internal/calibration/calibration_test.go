package calibration

import (
	"strings"
	"testing"
)

func TestShippedFileIsAsWriteWritesIt(t *testing.T) {
	var out strings.Builder
	if err := Write(&out, Shipped()); err != nil {
		t.Fatal(err)
	}
	if out.String() != strings.ReplaceAll(shipped, "\r", "") {
		t.Errorf("constants.csv changes on a round trip, to:\n%s", out.String())
	}
}

func TestNoLinkCarriesMoreThanItsLineRate(t *testing.T) {
	for _, c := range Shipped() {
		if c.Unit == "payload" && c.Value > 1 {
			t.Errorf("%s is %g", c.Name, c.Value)
		}
	}
}

func TestReadNamesABadValue(t *testing.T) {
	_, err := Read(strings.NewReader(strings.Join(header, ",") + "\nfence,1,-2,0.5,hops,a fence\n"))
	if err == nil || !strings.Contains(err.Error(), "the prior of fence") {
		t.Errorf("got %v", err)
	}
}
