package fleet

import (
	"cmp"
	_ "embed" // for the script
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/template"

	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/parse"
)

// Plan asks for a sweep over pairs of hosts.
type Plan struct {
	Hosts       []string
	Collective  parse.Collective
	GPUsPerNode int
	// Rounds bounds the number of rounds, and so each host's partners. With 0, every pair runs.
	Rounds int
	// Rails names NICs. If there are any, each pair runs once on each.
	Rails []string
}

// maxSteps is Slurm's default MaxStepCount: the most runs that one job may start.
const maxSteps = 40000

// Schedule returns the pairs of each round. No host is in a round twice, so its pairs can run at once.
func (p Plan) Schedule() ([][][2]string, error) {
	hosts := hostlist.Sorted(p.Hosts)
	if len(hosts) < 2 {
		return nil, errors.New("a plan needs at least two hosts")
	}
	for _, name := range slices.Concat(hosts, p.Rails) {
		if !hostlist.IsPlain(name) {
			return nil, fmt.Errorf("%q is not a name: it may hold letters, digits, and inside it . - and _", name)
		}
	}
	// All but one seat turn around a table. With an odd number of hosts that seat is empty, and each host rests once.
	turning := len(hosts) - 1 + len(hosts)%2
	total := min(turning, cmp.Or(p.Rounds, turning))
	if perRound := len(hosts) / 2 * max(1, len(p.Rails)); total*perRound > maxSteps {
		return nil, fmt.Errorf("%d runs are more than the %d steps that Slurm allows a job; pass --rounds %d or "+
			"fewer, or plan for fewer hosts",
			total*perRound, maxSteps, maxSteps/perRound)
	}
	rounds := make([][][2]string, total)
	for i := range rounds {
		// Where only some rounds run, they are spread out, so that a host meets both near and far hosts.
		round := i * turning / total
		if turning < len(hosts) {
			rounds[i] = append(rounds[i], [2]string{hosts[round], hosts[turning]})
		}
		for step := 1; 2*step < turning; step++ {
			a, b := (round+step)%turning, (round+turning-step)%turning
			rounds[i] = append(rounds[i], [2]string{hosts[min(a, b)], hosts[max(a, b)]})
		}
	}
	return rounds, nil
}

//go:embed sbatch.sh.tmpl
var scriptTemplate string

// minutesPerRun ends a run that hangs. A pair on slow sockets still gets through its first sizes.
const minutesPerRun = 5

// WriteScript writes the schedule as a script for sbatch.
func (p Plan) WriteScript(w io.Writer) error {
	rounds, err := p.Schedule()
	if err != nil {
		return err
	}
	script := template.Must(template.New("sbatch").Funcs(template.FuncMap{"join": strings.Join}).Parse(scriptTemplate))
	return script.Execute(w, map[string]any{
		"Plan": p, "HostList": hostlist.Compress(p.Hosts), "Nodes": len(hostlist.Sorted(p.Hosts)), "Rounds": rounds,
		"Pairs": len(rounds) * len(rounds[0]), "RunMinutes": minutesPerRun,
		"JobMinutes": (minutesPerRun+1)*len(rounds)*max(1, len(p.Rails)) + minutesPerRun,
	})
}
