package hostlist

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"gpu[08-10,12],login": "gpu08 gpu09 gpu10 gpu12 login",
		"n[9-10]":             "n9 n10",
		"r[1-2]-n[1-2]x":      "r1-n1x r1-n2x r2-n1x r2-n2x",
		"a b\nc,,d":           "a b c d",
		"":                    "",
	} {
		if got, err := Expand(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gives %q, %v; want %q", list, got, err, want)
		}
	}
	for list, want := range map[string]string{
		"n[1-2": "brackets", "n1]": "brackets", "n[3-1]": "rising", "n[a]": "rising", "n[]": "rising",
		"n[0-4000000000]": "more than", "a[1-999]b[1-999]": "more than", strings.Repeat("n", 300): "longer",
	} {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gives the error %v; want one with %q", list, err, want)
		}
	}
}

func TestCompress(t *testing.T) {
	got := Compress(strings.Fields("n10 n9 n8 login n n012 n013 gpu3 n8"))
	if want := "gpu3,login,n,n[8-10,012-013]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var names []string
		for range random.IntN(40) {
			stem := []string{"a", "a-1-", "b.c"}[random.IntN(3)]
			names = append(names, fmt.Sprintf("%s%0*d", stem, random.IntN(4), 90*random.IntN(2)+random.IntN(14)))
		}
		if back, err := Expand(Compress(names)); err != nil || !slices.Equal(back, Sorted(names)) {
			t.Fatalf("%q is written as %s, which reads as %q, %v", names, Compress(names), back, err)
		}
	}
}
