package words

import "testing"

func TestAWordingDropsNumbersAndKeepsFlags(t *testing.T) {
	for message, want := range map[string]string{
		"comm 0x55af0 has 12 ranks on 10.0.0.7":     "comm  has  ranks on ...",
		"Connected all rings, use ring PXN 0 GDR 1": "Connected all rings, use ring PXN  GDR 1",
		"MNNVL 0 cliqueId 7ffe cliqueSize 8":        "MNNVL 0 cliqueId  cliqueSize ",
		"7":                                         "",
	} {
		if got := string(AppendWording(nil, message)); got != want {
			t.Errorf("%q gives %q, not %q", message, got, want)
		}
	}
}
