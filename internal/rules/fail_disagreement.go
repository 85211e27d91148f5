package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// mustAgree returns the sets of processes that are known to work together: each communicator's, and the
// whole launch where it failed before its communicators can be told. Several jobs in one file need not agree.
func (l *launch) mustAgree() [][]*model.Process {
	unplaced := func(p *model.Process) bool {
		return !slices.ContainsFunc(p.Ranks, func(rank *model.Rank) bool { return rank.Communicator.ID != "" })
	}
	if l.mayHang() && (!l.SeesEveryRank() || slices.ContainsFunc(l.Processes, unplaced)) {
		return [][]*model.Process{l.Processes}
	}
	var sets [][]*model.Process
	for _, comm := range l.Communicators {
		if comm.ID == "" || len(comm.Ranks) < 2 {
			continue
		}
		processes := make([]*model.Process, len(comm.Ranks))
		for i, rank := range comm.Ranks {
			processes[i] = rank.Process
		}
		sets = append(sets, processes)
	}
	return sets
}

var versionMismatch = register(&rule{
	Doc: Doc{
		ID: "version-mismatch", Severity: Error, Title: "The ranks run different versions of NCCL",
		Evidence: "Processes of one job print different versions, or NCCL says \"Mismatched NCCL version\". Before 2.22 only rank 0 prints its version, so the others are dated by the wording of their messages.",
		NotThis:  "Different \"+cuda\" suffixes or drivers. Several jobs in one file. \"Message truncated\" alone, which equal versions can give too.",
		Fix:      "Load one build of NCCL everywhere. Check LD_LIBRARY_PATH, LD_PRELOAD and the copy that a Python wheel bundles.",
	},
	stage: stageDisagreement, diagnose: checkVersions,
})

func checkVersions(l *launch) *Finding {
	told := l.warnsOf(message.SaysOtherVersion)
	var f *Finding
	for _, processes := range l.mustAgree() {
		if f = oddVersion(processes, l.mayHang() && !l.explained); f != nil {
			break
		}
	}
	if f == nil && len(told) == 0 {
		return nil
	}
	if f == nil {
		f = l.versionsFromWarnings(told)
	}
	f.Severity = errorIf(l.troubled)
	f.Detail = sentences(f.Detail,
		"Ranks exchange structures whose layout changes between releases, so they fail or hang.")
	f.Evidence = append(f.Evidence, quoteWarns(l.warnsOf(message.SaysOtherVersion, message.SaysTruncated))...)
	f.Confirm = "While the job runs, compare grep -m1 libnccl /proc/PID/maps for a rank on each host."
	return f
}

// oddVersion finds the processes whose version differs from that of most.
func oddVersion(processes []*model.Process, byWording bool) *Finding {
	type dated struct {
		process *model.Process
		span    model.ReleaseSpan
	}
	byWording = byWording && !slices.ContainsFunc(processes, (*model.Process).Rewords)
	if !byWording && printOneVersion(processes) {
		return nil
	}
	all := make([]dated, 0, len(processes))
	for _, process := range processes {
		if process.Version.Origin == facts.Logged || byWording {
			all = append(all, dated{process, process.Releases()})
		}
	}
	// The reference is the printed version that most processes can be running.
	groups := groupBy(all, func(d dated) [2]parse.Version { return [2]parse.Version{d.span.Since, d.span.Until} })
	var usual model.ReleaseSpan
	most := 0
	for _, group := range groups[:min(len(groups), maxVersions)] {
		span := group[0].span
		agreeing := 0
		for _, other := range groups {
			if other[0].span.Overlaps(span) {
				agreeing += len(other)
			}
		}
		if agreeing < len(all) &&
			(agreeing > most || agreeing == most && span.Until-span.Since < usual.Until-usual.Since) {
			usual, most = span, agreeing
		}
	}
	if most == 0 {
		return nil
	}
	odd := filter(all, func(d dated) bool { return !d.span.Overlaps(usual) })
	var culprits []model.Worker
	for _, d := range odd {
		culprits = append(culprits, d.process.Worker(-1))
	}
	f := blame(culprits)
	f.Message = fmt.Sprintf("NCCL is %s%s, and %s on the other ranks", odd[0].span, atHosts(f.Hosts), usual)
	if odd[0].process.Version.Origin != facts.Logged {
		f.Detail = "That process prints no version, but only those releases word this line as it does."
	}
	f.Evidence = []parse.Line{odd[0].span.Line(), usual.Line()}
	return f
}

func printOneVersion(processes []*model.Process) bool {
	var printed parse.Version
	for _, process := range processes {
		if version := &process.Version; version.Origin == facts.Logged {
			if printed = cmp.Or(printed, version.Value); printed != version.Value {
				return false
			}
		}
	}
	return true
}

// maxVersions bounds the search for the usual version.
const maxVersions = 16

// versionsFromWarnings reads "Mismatched NCCL version detected",
// in which each rank names itself and the first that differs.
func (l *launch) versionsFromWarnings(told []*warn) *Finding {
	type sighting struct{ rank, version int }
	var sightings []sighting
	for _, c := range told {
		if c.Match.Has(message.OtherVersion) {
			number := c.Match.Number
			sightings = append(sightings,
				sighting{number(message.OtherRank), number(message.OtherVersion)}, sighting{
					number(message.Rank), number(message.Version),
				})
		}
	}
	var distinct []sighting
	for _, same := range groupBy(sightings, func(s sighting) int { return s.rank }) {
		distinct = append(distinct, same[0])
	}
	slices.SortFunc(distinct, func(a, b sighting) int { return cmp.Compare(a.rank, b.rank) })
	groups := groupBy(distinct, func(s sighting) int { return s.version })
	if len(groups) < 2 {
		return &Finding{Message: "The ranks run different versions of NCCL"}
	}
	var culprits []model.Worker
	for _, s := range slices.Concat(groups[1:]...) {
		culprits = append(culprits, l.WorkerOfRank(s.rank))
	}
	f := blame(culprits)
	name, _ := nameWorkers(culprits)
	f.Message = fmt.Sprintf("NCCL is %s in %s, and %s on the other ranks", parse.Version(groups[1][0].version), name,
		parse.Version(groups[0][0].version))
	return f
}

var netMismatch = register(&rule{
	Doc: Doc{
		ID: "net-mismatch", Severity: Error, Title: "The hosts use different networks",
		Evidence: "\"Using network\" differs between the ranks of one communicator, or \"wrong type 3 != 4\" (3 is Socket, 4 is IB). Old versions just hang, and so does 2.30, after an INFO line \"wrong socket type\".",
		NotThis:  "Sockets on every host, which is slow and not broken (socket-fallback). Different networks for different communicators.",
		Fix:      "Repair the RDMA stack or the plugin's path on the host that fell back, so that all hosts print the same \"Using network\". NCCL_NET=IB turns such a fallback into a clear error.",
		Traits:   Traits{Hops: HopsSocket},
	},
	stage: stageDisagreement, diagnose: checkNetworks,
})

// fallbackReasons are the lines that are harmless on one host, and decisive when its peers do not print them.
var fallbackReasons = []struct {
	entry   *message.Entry
	reason  string
	ofVerbs bool // it says nothing on a fabric that only a plugin drives
}{
	{message.NoVerbsLibrary, "It cannot load libibverbs.", true},
	{message.CannotOpenNIC, "It cannot open its RDMA device.", true},
	{message.OFIGaveUp, "Its OFI plugin failed to start.", false},
	{message.NoRDMADevice, "It sees no active RDMA port.", true},
	{message.NoNetPlugin, "It did not find the network plugin.", false},
}

func checkNetworks(l *launch) *Finding {
	if l.finished || l.MovedData() {
		return nil
	}
	told := append(l.warnsOf(message.SaysOtherNetwork), l.discardedSockets()...)
	var f *Finding
	for _, processes := range l.mustAgree() {
		if f = oddNetwork(processes); f != nil {
			break
		}
	}
	if f == nil && len(told) == 0 {
		return nil
	}
	if f == nil {
		// The line holds the type received and then the process's own.
		f = &Finding{Hosts: blameWarns(filter(told, func(c *warn) bool { return c.Match.Text(message.OwnSocketType) == message.SocketNetwork })).Hosts}
		f.Message = "Some ranks use TCP sockets" + atHosts(f.Hosts) + ", and the others InfiniBand"
		f.Detail = "Of the types in that line, 3 is Socket and 4 is IB, and the second number is the printing process's own."
	}
	// Two plugins for one fabric may understand each other. Sockets and RDMA never do.
	f.Severity = errorIf(l.troubled || l.usesSockets() || len(told) > 0)
	f.Evidence = append(f.Evidence, quoteWarns(told)...)
	f.Confirm = "Run ibv_devinfo inside the job on that host, and compare it with a good host's."
	f.Workaround = "NCCL_NET=Socket on every rank moves the whole job to TCP sockets, which are several times slower."
	return f
}

// discardedSockets returns the INFO lines with which 2.30 drops a connection of the other network, and waits on.
func (l *launch) discardedSockets() []*warn {
	metOther := func(p *model.Process) bool { return l.NodeOf(p.Host).Has(message.OtherNetwork) }
	if !slices.ContainsFunc(l.onePerHost, metOther) {
		return nil
	}
	var told []*warn
	for _, process := range l.Processes {
		for _, m := range process.Messages {
			if !m.Warn && m.Match.Is(message.OtherNetwork) {
				told = append(told, warnOf(process.WarnOf(m)))
			}
		}
	}
	return told
}

func oddNetwork(processes []*model.Process) *Finding {
	// Where some print their network, that of the others is only what they had probed when the log ended.
	least := facts.Derived
	if slices.ContainsFunc(processes, func(p *model.Process) bool { return p.Network.Origin == facts.Logged }) {
		least = facts.Logged
	}
	known := filter(processes, func(p *model.Process) bool { return p.Network.Origin >= least })
	groups := groupBy(known, func(p *model.Process) string { return p.Network.Value })
	if len(groups) < 2 {
		return nil
	}
	// Whoever is on sockets has fallen back, even if that is most of the job.
	usual, odd := groups[0], groups[1]
	onSockets := func(group []*model.Process) bool { return group[0].Network.Value == message.SocketName }
	if i := slices.IndexFunc(groups, onSockets); i > 0 {
		odd = groups[i]
	} else if i == 0 || len(usual) == len(odd) && usual[0].Network.Value == message.VerbsName {
		usual, odd = odd, usual
	}
	if len(model.OnePerHost(slices.Concat(usual, odd))) < 2 {
		return nil // one host needs no network
	}
	f := &Finding{Hosts: hostsOfProcesses(odd)}
	f.Message = fmt.Sprintf("NCCL uses the network %s%s, and %s%s", odd[0].Network.Value, atHosts(f.Hosts),
		usual[0].Network.Value, atHosts(hostsOfProcesses(usual)))
	f.Detail = "The two cannot connect to each other, and the first is the one that fell back."
	f.Evidence = []parse.Line{odd[0].Network.Line, usual[0].Network.Line}
	if disabled := odd[0].Env["NCCL_IB_DISABLE"]; disabled.Value == "1" {
		f.Detail, f.Evidence = sentences(f.Detail, "NCCL_IB_DISABLE is set there."), append(f.Evidence, disabled.Line)
		return f
	}
	peers := message.IdentifyNetwork(usual[0].Network.Value)
	needsPlugin := peers == message.OFINetwork || peers == message.GoogleNetwork
	for _, fallback := range fallbackReasons {
		if fallback.ofVerbs && needsPlugin {
			continue
		}
		if line := odd[0].FirstMessage(fallback.entry); line.Seen() && !usual[0].FirstMessage(fallback.entry).Seen() {
			f.Detail, f.Evidence = sentences(f.Detail, fallback.reason), append(f.Evidence, line)
			break
		}
	}
	return f
}

var envMismatch = register(&rule{
	Doc: Doc{
		ID: "env-mismatch", Severity: Error, Title: "The ranks disagree on a variable that shapes the protocol",
		Evidence: "NCCL_PROTO, NCCL_ALGO, a buffer size or a channel count differs between ranks, or NCCL_IB_HCA within one host, and messages are truncated, a ring does not close or the job hangs.",
		NotThis:  "NCCL_SOCKET_IFNAME, NCCL_IB_HCA or NCCL_IB_GID_INDEX that differ between hosts. Debugging variables. A line that is merely missing in a job that runs: variables are printed on first use.",
		Fix:      "Give every rank the same value: mpirun passes on only the variables named with -x, while /etc/nccl.conf reaches all. Remove tuning variables that you cannot justify.",
	},
	stage: stageOtherCalls, yields: true, diagnose: checkVariables,
})

// shapingVariables decide how data is cut up and routed, so both ends of a connection must have the same.
var shapingVariables = []string{
	"NCCL_PROTO", "NCCL_ALGO", "NCCL_BUFFSIZE", "NCCL_LL_BUFFSIZE", "NCCL_LL128_BUFFSIZE", "NCCL_NTHREADS", "NCCL_LL128_NTHREADS",
	"NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_NRINGS", "NCCL_MAX_NRINGS", "NCCL_MIN_CTAS", "NCCL_MAX_CTAS",
	"NCCL_MIN_P2P_NCHANNELS", "NCCL_MAX_P2P_NCHANNELS", "NCCL_NCHANNELS_PER_NET_PEER", "NCCL_P2P_NET_CHUNKSIZE", "NCCL_THREAD_THRESHOLDS",
	"NCCL_TREE_THRESHOLD", "NCCL_LL_THRESHOLD", "NCCL_IB_QPS_PER_CONNECTION", "NCCL_NVLS_ENABLE", "NCCL_COLLNET_ENABLE", "NCCL_CUMEM_ENABLE", "NCCL_RUNTIME_CONNECT",
}

// perHostVariables may differ between hosts. Within one they give its ranks different pictures of the same machine.
var perHostVariables = []string{
	"NCCL_IB_HCA", "NCCL_TOPO_FILE", "NCCL_P2P_LEVEL", "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE",
}

func checkVariables(l *launch) *Finding {
	if l.finished {
		return nil
	}
	symptoms := l.warnsOf(message.SaysOtherSize, message.SaysTruncated, message.SaysBrokenRing)
	hangs := l.troubled && !l.MovedData() && len(l.deaths()) == 0 && !l.hasClues()
	hurt := len(symptoms) > 0 || hangs
	var f *Finding
	// A variable is printed on first use, so its absence is weak evidence.
	suspicious := hurt || l.EmptyTable() != nil
	wouldHavePrinted := func(p *model.Process) bool {
		return suspicious && p.Initialized() || len(symptoms) > 0 && heardFromAll(p)
	}
	printed := l.printedVariables()
	for _, name := range filter(shapingVariables, func(name string) bool { return printed[name] }) {
		for _, processes := range l.mustAgree() {
			f = cmp.Or(f, oddVariable(processes, name, wouldHavePrinted))
		}
	}
	for _, name := range filter(perHostVariables, func(name string) bool { return printed[name] }) {
		if f == nil && hurt {
			f = l.oddWithinHosts(name)
		}
	}
	if f == nil {
		return nil
	}
	f.Severity = errorIf(hurt)
	f.Evidence = append(f.Evidence, quoteWarns(symptoms)...)
	f.Confirm = "Compare env | grep NCCL_ as the launcher runs it on each rank."
	return f
}

func (l *launch) printedVariables() map[string]bool {
	printed := map[string]bool{}
	for i, process := range l.Processes {
		if i > 0 && process.Setup == l.Processes[i-1].Setup {
			continue
		}
		for name := range process.Env {
			printed[name] = true
		}
	}
	return printed
}

func (l *launch) oddWithinHosts(name string) *Finding {
	var f *Finding
	for _, neighbours := range groupBy(l.Processes, func(p *model.Process) *model.Host { return p.Host }) {
		if odd := oddVariable(neighbours, name, func(*model.Process) bool { return false }); f == nil {
			f = odd
		} else if odd != nil {
			f.Hosts, f.Ranks = append(f.Hosts, odd.Hosts...), append(f.Ranks, odd.Ranks...)
		}
	}
	if f != nil {
		f.Message = name + " differs between the ranks of one host"
		f.Detail += " The ranks of a host must see the same devices, or they compute rings that do not fit together."
		f.Fix = "Give all the ranks of a host the same " + name + ", or leave it unset."
	}
	return f
}

// oddVariable finds the processes whose value differs from that of most. That it is unset counts only for a whole host.
func oddVariable(processes []*model.Process, name string, wouldHavePrinted func(*model.Process) bool) *Finding {
	printed := map[*model.Host]bool{}
	for _, process := range processes {
		if process.Env[name].Known() {
			printed[process.Host] = true
		}
	}
	if len(printed) == 0 {
		return nil
	}
	witnesses := filter(processes, func(p *model.Process) bool {
		return p.Env[name].Known() || !printed[p.Host] && wouldHavePrinted(p)
	})
	value := func(p *model.Process) string { return cmp.Or(strings.ToLower(p.Env[name].Value), "unset") }
	groups := groupBy(witnesses, value)
	if len(groups) < 2 {
		return nil
	}
	if len(groups[0]) == len(groups[1]) && !groups[1][0].Env[name].Known() {
		groups[0], groups[1] = groups[1], groups[0] // of two equal camps, the one that set it is the odd one
	}
	odd := slices.Concat(groups[1:]...)
	f := blame(workersOf(odd))
	var views []string
	for _, group := range groups[:min(len(groups), 3)] {
		who, _ := nameWorkers(workersOf(group))
		views = append(views, cmp.Or(group[0].Env[name].Value, "not set")+" in "+who)
		f.Evidence = append(f.Evidence, group[0].Env[name].Line)
	}
	f.Message = name + " is different" + cmp.Or(atHosts(f.Hosts), " on some ranks")
	f.Detail = "It is " + words.List(views) + "."
	return f
}
