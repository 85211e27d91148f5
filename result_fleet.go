package ncclscope

import (
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Fleet compares the runs among the inputs with each other. Its culprits are among the Result's Findings.
type Fleet struct {
	// ComparesHosts is true where like runs on three or more sets of hosts were compared.
	// It stays the first field, since a saved result is known by it.
	ComparesHosts bool `json:"compares_hosts"`
	// Leads is true where the runs say more together than one by one, so that a view should lead with the fleet.
	Leads bool `json:"leads"`
	// Remarks says how the healthy runs stand beside the hardware, and what else the comparison shows.
	Remarks []string      `json:"remarks"`
	Hosts   []FleetHost   `json:"hosts"`
	Series  []FleetSeries `json:"series"`
	// Doubts lists what the runs cannot tell apart.
	Doubts []Doubt `json:"doubts"`
	// Effects lists the settings that go with faster or with failing runs, the strongest first.
	Effects []Effect `json:"effects"`
	// Scalings holds sets of series that differ only in their size, as places in Series.
	Scalings [][]int `json:"scalings"`
	// History has each sweep over the fleet, the oldest first. It is empty where there is only one.
	History []Sweep `json:"history"`
	// Examples holds the places in the Result's Benchmarks of the worst tables and, last, of a typical one.
	Examples []int `json:"examples"`
	// Settings holds those that all runs share: NCCL's variables, the flags of nccl-tests, and "release".
	Settings map[string]string `json:"settings"`
	Runs     []FleetRun        `json:"runs"`
}

// HostVerdict says what to do with a host of a fleet.
type HostVerdict string

// The verdicts.
const (
	HostHealthy  HostVerdict = "healthy"  // it reached the usual figure, and nothing is put down to it
	HostDrain    HostVerdict = "drain"    // the runs prove it slow or failing, always or at times
	HostRetest   HostVerdict = "retest"   // it is a suspect, or none of its runs was good
	HostUntested HostVerdict = "untested" // none of its runs could be compared with those of other hosts
)

// FleetHost is the verdict on one host.
type FleetHost struct {
	Name    string      `json:"name"`
	Verdict HostVerdict `json:"verdict"`
	Reason  string      `json:"reason"`
	// Rule is that of the finding which names it, if one does.
	Rule   *string `json:"rule"`
	Runs   int     `json:"runs"`
	Slow   int     `json:"slow"`
	Failed int     `json:"failed"`
	// Switches names the leaves that it is cabled to, where a switch map is among the inputs.
	Switches []string `json:"switches"`
	// Record holds its verdict in each sweep of the History.
	Record []HostVerdict `json:"record"`
}

// FleetSeries is a set of runs that differ only in their hosts.
type FleetSeries struct {
	Name       string            `json:"name"`
	Collective *parse.Collective `json:"collective"`
	Nodes      *int              `json:"nodes"`
	Ranks      *int              `json:"nranks"`
	// Bytes is the size at which its runs are compared.
	Bytes *int64 `json:"bytes"`
	// Compared is false where the runs are too few to tell one host from another.
	Compared bool `json:"compared"`
	Runs     int  `json:"runs"`
	Slow     int  `json:"slow"`
	Failed   int  `json:"failed"`
	// UsualBusBW is the figure of a run with no culprit in it. The expectation and the standing are such a run's.
	UsualBusBW    *float64        `json:"usual_busbw"`
	ExpectedBusBW *float64        `json:"expected_busbw"`
	Standing      *rules.Standing `json:"standing"`
	// Assumed is true where the expectation rests on hardware that we guessed.
	Assumed bool `json:"assumed"`
	// Groups holds its hosts in the order that shows their structure: by group or by switch, or else as one list.
	Groups [][]string `json:"groups"`
}

// FleetRun is one table, or one launch that failed before it printed any.
type FleetRun struct {
	Source string `json:"source"`
	Line   int    `json:"line"`
	// Saved is the saved result that it was read from, if it was.
	Saved *string `json:"saved"`
	// Benchmark and Series are its places in the Result's Benchmarks and in the Fleet's Series.
	Benchmark  *int              `json:"benchmark"`
	Series     *int              `json:"series"`
	Collective *parse.Collective `json:"collective"`
	Nodes      *int              `json:"nodes"`
	Ranks      *int              `json:"nranks"`
	GPU        *string           `json:"gpu"`
	Hosts      []string          `json:"hosts"`
	// Settings holds those in which the runs differ.
	Settings map[string]string `json:"settings"`
	// NIC is the only one that NCCL_IB_HCA allowed, and Device the only GPU that each host used.
	NIC    *string `json:"nic"`
	Device *string `json:"device"`
	// Slots holds the PCI addresses of the GPUs that it used.
	Slots   []string     `json:"slots"`
	Outcome topo.Outcome `json:"outcome"`
	// Failed is true where it crashed, hung, gave wrong results, or ended before its first row.
	Failed bool `json:"failed"`
	// Slow is true where it is under the usual figure of its series, by more than noise explains.
	Slow bool `json:"slow"`
	// Cause is the rule of the finding that explains a slow or failed run.
	Cause     *string  `json:"cause"`
	PeakBusBW *float64 `json:"peak_busbw"`
	// BusBW is the faster half of the row of Bytes, the size at which its series is compared.
	Bytes         *int64   `json:"bytes"`
	BusBW         *float64 `json:"busbw"`
	ExpectedBusBW *float64 `json:"expected_busbw"`
	// OfUsual and OfExpected are BusBW as a share of the series' usual figure and of ExpectedBusBW.
	OfUsual    *float64 `json:"share_of_usual"`
	OfExpected *float64 `json:"share_of_expected"`
}

// Doubt is something that the runs cannot tell, with the fewest further runs that would.
type Doubt struct {
	Question string `json:"question"`
	// Runs holds the hosts of each further run, and Commands the same runs for Slurm.
	Runs     [][]string `json:"runs"`
	Commands []string   `json:"commands"`
}

// Effect is a difference in settings that goes with faster or with failing runs.
type Effect struct {
	Message string `json:"message"`
	// Settings names those that differ. Where there are several, the runs cannot say which matters.
	Settings []string `json:"settings"`
	// Better and Worse are places in the Fleet's Series.
	Better int `json:"better"`
	Worse  int `json:"worse"`
	// Ratio is that of their bandwidths. It is nil where the worse runs fail.
	Ratio *float64 `json:"ratio"`
	// SameHosts is false where the two never ran on the same hosts, which may then be the cause.
	SameHosts bool `json:"same_hosts"`
}

// Sweep is one pass over a fleet.
type Sweep struct {
	// Name is that of its first saved result, or "the logs".
	Name   string `json:"name"`
	Runs   int    `json:"runs"`
	Slow   int    `json:"slow"`
	Failed int    `json:"failed"`
	// UsualBusBW is its figure in the first of the Fleet's Series, if it had such runs.
	UsualBusBW *float64 `json:"usual_busbw"`
	// Drain lists the hosts that it found at fault.
	Drain []string `json:"drain"`
}

// HostsWith returns the names of the hosts that have a verdict.
func (f *Fleet) HostsWith(verdict HostVerdict) []string {
	names := []string{}
	for _, host := range f.Hosts {
		if host.Verdict == verdict {
			names = append(names, host.Name)
		}
	}
	return names
}
