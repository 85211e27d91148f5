package cli_test

import (
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ncclscope/ncclscope/internal/fleet/fleettest"
)

func init() { scriptCommands["genpairs"], scriptCommands["genrun"] = genpairs, genrun }

// genpairs writes all pairs of some hosts at 460 GB/s. A host or a pair may be given another figure, and with rack=HOST
// the hosts from that one on reach the others at half: genpairs runs 8 gpu03=300 gpu01+gpu02=0 rack=gpu05.
func genpairs(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: genpairs DIR HOSTS KEY=VALUE...")
	}
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Check(fleettest.Write(ts.MkAbs(args[0]), fleettest.AllPairs(fleettest.Hosts(count), func(a, b string) float64 {
		busbw := 460.0
		for _, arg := range args[2:] {
			switch key, value, _ := strings.Cut(arg, "="); {
			case key == "rack" && a < value && b >= value:
				busbw = min(busbw, 230)
			case key == a, key == b, key == a+"+"+b:
				figure, err := strconv.ParseFloat(value, 64)
				ts.Check(err)
				busbw = min(busbw, figure)
			}
		}
		return busbw
	})))
}

// genrun writes one run: genrun FILE BUSBW VARIABLES HOST...
func genrun(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 4 {
		ts.Fatalf("usage: genrun FILE BUSBW VARIABLES HOST...")
	}
	busbw, err := strconv.ParseFloat(args[1], 64)
	ts.Check(err)
	run := fleettest.Run{BusBW: busbw, Variables: args[2], Hosts: args[3:]}
	ts.Check(fleettest.Write(ts.MkAbs("."), map[string]string{args[0]: run.String()}))
}
