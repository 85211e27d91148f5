package links

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	// A copy reaches 80 to 95% of its NVLinks' rate, so under wiredShare of it something is wrong.
	wiredShare = 0.6
	// likeShare is the share of the like paths' rate under which one is slow. Half the lanes of a PCIe link give half.
	likeShare = 0.7
)

// node is the copies of one host, or of one file that names none.
type node struct {
	host   string
	tests  []*parsed.CopyTest
	wiring *parsed.Matrix // nvidia-smi topo -m, or nil
}

func judgeCopies(job *model.Job) []Verdict {
	var verdicts []Verdict
	var wirings map[string]*parsed.Matrix
	for _, input := range job.Inputs {
		var nodes []*node
		byHost := map[string]*node{}
		for i := range input.Documents.CopyTests {
			test := &input.Documents.CopyTests[i]
			host := hostOf(test.Host, input)
			if wirings == nil {
				wirings = wiringsOf(job)
			}
			if byHost[host] == nil {
				byHost[host] = &node{host: host, wiring: cmp.Or(wirings[host], wirings[""])}
				nodes = append(nodes, byHost[host])
			}
			byHost[host].tests = append(byHost[host].tests, test)
		}
		for _, n := range nodes {
			verdicts = append(verdicts, n.worst(parsed.PeerCopy, n.judgePeers)...)
			verdicts = append(verdicts, n.worst(parsed.HostCopy, judgeHostCopies)...)
		}
	}
	return verdicts
}

func wiringsOf(job *model.Job) map[string]*parsed.Matrix {
	wirings := map[string]*parsed.Matrix{}
	for _, input := range job.Inputs {
		for _, matrix := range input.Documents.Matrices {
			wirings[input.HostName()] = cmp.Or(wirings[input.HostName()], matrix)
		}
	}
	return wirings
}

// worst returns the gravest verdict on a route, or none.
// Copies both ways vary more, and count only where there are no others.
func (n *node) worst(route parsed.CopyRoute, judge func(*parsed.CopyTest) Verdict) []Verdict {
	oneWay := slices.ContainsFunc(n.tests, func(test *parsed.CopyTest) bool {
		return test.Route == route && !test.BothWays
	})
	var verdicts []Verdict
	for _, test := range n.tests {
		if test.Route == route && (!oneWay || !test.BothWays) && (route == parsed.HostCopy || len(test.Rows) > 1) {
			v := judge(test)
			v.Host, v.Program = n.host, test.Program
			verdicts = append(verdicts, v)
		}
	}
	gravity := []Standing{Missing, Slow, Sound, CannotTell}
	slices.SortStableFunc(verdicts, func(a, b Verdict) int {
		return slices.Index(gravity, a.Standing) - slices.Index(gravity, b.Standing)
	})
	return verdicts[:min(1, len(verdicts))]
}

// path is a cell of a matrix.
type path struct {
	from, to int
	gbps     float64
	// wired is the rate of the NVLinks between the two, or the least that it can be.
	// It is 0 without any, and where unknown.
	wired float64
}

func where(paths []path, test func(path) bool) []path {
	return slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return !test(p) })
}

func median(paths []path) float64 {
	if len(paths) == 0 {
		return 0
	}
	return slices.SortedFunc(slices.Values(paths), func(a, b path) int { return cmp.Compare(a.gbps, b.gbps) })[len(paths)/2].gbps
}

func (n *node) pathsOf(test *parsed.CopyTest) []path {
	model, _ := hardware.GPUModelNamed(test.GPU)
	var paths []path
	for from, row := range test.Rows {
		for to, rate := range row.GBps {
			if from != to {
				paths = append(paths,
					path{from, to, rate, model.NVLinkGBps * float64(n.linksBetween(from, to, len(test.Rows), model))})
			}
		}
	}
	return paths
}

// linksBetween counts the NVLinks that surely join two of so many GPUs.
func (n *node) linksBetween(from, to, gpus int, model hardware.GPUModel) int {
	const firstWithSwitches, smallBoard = 80, 4
	switch {
	case n.wiring != nil && len(n.wiring.GPUs) == gpus:
		links, _ := strconv.Atoi(strings.TrimPrefix(n.wiring.Cells[from][to], "NV"))
		return links
	case model.Board == "" || model.SM < firstWithSwitches || model.C2CGBps > 0 && model.SM < 100: // a GH200 may stand alone
		return 0
	case gpus > smallBoard:
		return model.NVLinks
	default: // a board of four shares each GPU's links among three neighbours
		return model.NVLinks / (smallBoard - 1)
	}
}

func (n *node) judgePeers(test *parsed.CopyTest) Verdict {
	paths := n.pathsOf(test)
	open, wired := where(paths, func(p path) bool { return p.gbps > 0 }), where(paths, func(p path) bool { return p.wired > 0 })
	verdict := func(standing Standing, of []path, expected float64, format string, args ...any) Verdict {
		v := Verdict{
			Part: GPUToGPU, Standing: standing, Subject: namePaths(of, len(test.Rows)), GBps: median(of),
			Expected: expected,
		}
		v.Reason, v.Evidence = fmt.Sprintf(format, args...), []parse.Line{test.Rows[of[0].from].Line, test.Line}
		return v
	}
	if closed := where(wired, func(p path) bool { return p.gbps == 0 }); len(closed) > 0 {
		return verdict(Missing, closed, closed[0].wired, "They have no peer access, although NVLink joins them.")
	}
	if len(open) == 0 {
		return verdict(CannotTell, paths, 0, "They have no peer access, as is usual for GeForce cards and in many virtual machines. NCCL then copies through host memory.")
	}
	if slow := where(wired, func(p path) bool { return p.gbps < wiredShare*p.wired }); len(slow) > 0 && !hasSmallBuffers(test) {
		return verdict(Slow, slow, slow[0].wired,
			"Their NVLinks carry %s GB/s, and a sound copy gets 80%% of that or more.", words.Figure(slow[0].wired))
	}
	if slow, usual := slowerThanLike(open, len(test.Rows)); len(slow) > 0 {
		return verdict(Slow, slow, usual, "The like paths between the other GPUs give %s GB/s.", words.Figure(usual))
	}
	if staged := n.stagedBeside(test); staged != nil && isSlowerThanStaged(open, staged) {
		through := median(n.pathsOf(staged))
		v := verdict(Slow, open, through, "Without peer access they reach %s GB/s, so something holds up their direct traffic, as ACS or an IOMMU does.", words.Figure(through))
		v.Evidence = append(v.Evidence, staged.Rows[open[0].from].Line, staged.Line)
		return v
	}
	switch {
	case hasSmallBuffers(test):
		return verdict(CannotTell, open, 0, "The buffers were too small to fill a link. Run it without --numElems.")
	case len(wired) == len(paths) && median(paths) <= paths[0].wired:
		return verdict(Sound, paths, paths[0].wired, "Every pair gets what its NVLinks should give.")
	case len(wired) > 0:
		return verdict(Sound, wired, 0, "Every pair that NVLink joins gets what it should give.")
	case len(open) < len(paths):
		return verdict(CannotTell, open, 0,
			"No GPU stands out, and peer access is off for %s. Add nvidia-smi topo -m to show how they are wired.",
			words.Count((len(paths)-len(open)+1)/2, "pair"))
	}
	return verdict(CannotTell, open, 0,
		"No GPU stands out. What these paths should give depends on the node's PCIe tree, and is not judged.")
}

// hasSmallBuffers reports whether even a copy within a GPU was far from the speed of its memory.
func hasSmallBuffers(test *parsed.CopyTest) bool {
	const leastShare = 0.25
	model, _ := hardware.GPUModelNamed(test.GPU)
	fastest := 0.0
	for i, row := range test.Rows {
		fastest = max(fastest, row.GBps[i])
	}
	return 0 < fastest && fastest < leastShare*model.MemoryGBps && !test.BothWays
}

// slowerThanLike returns the paths that fall short of like ones, and what those give.
func slowerThanLike(open []path, gpus int) (slow []path, usual float64) {
	if !slices.ContainsFunc(open, func(p path) bool { return p.wired != open[0].wired }) && open[0].wired > 0 {
		usual = median(open)
		return where(open, func(p path) bool { return p.gbps < likeShare*usual }), usual
	}
	// Over PCIe and on a mesh the pairs differ by design. Only a GPU whose best
	// path is under all the others' stands out.
	for gpu := range gpus {
		own := where(open, func(p path) bool { return p.from == gpu || p.to == gpu })
		others := where(open, func(p path) bool { return p.from != gpu && p.to != gpu })
		const leastOthers = 6 // among three GPUs
		if len(own) == 0 || len(others) < leastOthers {
			continue
		}
		byRate := func(a, b path) int { return cmp.Compare(a.gbps, b.gbps) }
		if slices.MaxFunc(own, byRate).gbps < likeShare*slices.MinFunc(others, byRate).gbps {
			return own, median(others)
		}
	}
	return nil, 0
}

// stagedBeside returns the matrix without peer access that the program printed before this one, or nil.
func (n *node) stagedBeside(test *parsed.CopyTest) *parsed.CopyTest {
	for _, other := range slices.Backward(n.tests[:slices.Index(n.tests, test)]) {
		if other.Route == parsed.StagedCopy && other.BothWays == test.BothWays && len(other.Rows) == len(test.Rows) {
			return other
		}
	}
	return nil
}

// isSlowerThanStaged wants it of every pair, since between sockets a direct copy is often the slower,
// and NCCL avoids it.
func isSlowerThanStaged(open []path, staged *parsed.CopyTest) bool {
	return !slices.ContainsFunc(open, func(p path) bool { return p.gbps >= wiredShare*staged.Rows[p.from].GBps[p.to] })
}

// namePaths names some of the paths among so many GPUs by the GPUs that they have in common.
func namePaths(paths []path, gpus int) string {
	var pairs [][2]int
	for _, p := range paths {
		pairs = append(pairs, [2]int{min(p.from, p.to), max(p.from, p.to)})
	}
	slices.SortFunc(pairs, func(a, b [2]int) int { return slices.Compare(a[:], b[:]) })
	switch pairs = slices.Compact(pairs); {
	case len(pairs) == 1:
		return fmt.Sprintf("GPUs %d and %d", pairs[0][0], pairs[0][1])
	case len(pairs) == gpus*(gpus-1)/2:
		return fmt.Sprintf("all %d GPUs", gpus)
	}
	for _, gpu := range pairs[0] {
		if slices.ContainsFunc(pairs, func(pair [2]int) bool { return !slices.Contains(pair[:], gpu) }) {
			continue
		}
		if len(pairs) == gpus-1 {
			return fmt.Sprintf("GPU %d and all others", gpu)
		}
		return fmt.Sprintf("GPU %d and %d others", gpu, len(pairs))
	}
	return fmt.Sprintf("%d pairs of GPUs, such as %d and %d", len(pairs), pairs[0][0], pairs[0][1])
}

func judgeHostCopies(test *parsed.CopyTest) Verdict {
	var paths []path
	for gpu, rate := range test.Rows[0].GBps {
		if rate > 0 {
			paths = append(paths, path{to: gpu, gbps: rate})
		}
	}
	v := Verdict{Part: HostToGPU, Standing: CannotTell, Subject: "host memory and the GPUs", GBps: median(paths)}
	v.Evidence = []parse.Line{test.Rows[0].Line, test.Line}
	if len(paths) == 0 {
		v.Reason = "The test measured no GPU."
		return v
	}
	usual := v.GBps
	slow := where(paths, func(p path) bool { return p.gbps < likeShare*usual })
	// A lane carries about a bit for each transfer, and a copy gets 75 to 90% of that.
	const lanes = 16
	model, _ := hardware.GPUModelNamed(test.GPU)
	switch slot := model.PCIeGTps * lanes / 8; {
	case len(slow) > 0:
		var gpus []int
		for _, p := range slow {
			gpus = append(gpus, p.to)
		}
		v.Standing, v.Subject, v.GBps, v.Expected = Slow, "host memory and GPU "+words.Ranks(gpus), median(slow), usual
		v.Reason = fmt.Sprintf("The other GPUs get %s GB/s.", words.Figure(usual))
	case slot > 0 && usual >= wiredShare*slot:
		v.Standing, v.Reason = Sound, "Every GPU gets what its link to the host should give."
	case slot > 0:
		v.Reason = fmt.Sprintf("No GPU stands out, but their PCIe links could carry %g GB/s. The slots may be of an older generation; sudo lspci -vvv shows it.", slot)
	default:
		v.Reason = "No GPU stands out."
	}
	return v
}
