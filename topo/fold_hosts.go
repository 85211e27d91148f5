package topo

import (
	"slices"
	"strings"
	"unicode"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/words"
)

// hostFold is a host name in one input.
type hostFold struct {
	name       string
	begun      int           // how many processes have
	processes  []hostProcess // those that a header can still mean
	share      *hostShare
	cleanLines int // of its processes, once all are read
}

// hostProcess has the id beside the process, so that a search need not visit each.
type hostProcess struct {
	pid int32
	*processFold
}

// established reports whether so many processes have begun under the name that it is no accident of a torn line.
func (h *hostFold) established() bool {
	const manyProcesses = 4
	return h.begun >= manyProcesses
}

// maxProcessesSearched bounds the look back on a host that starts processes without end.
const maxProcessesSearched = 512

// process returns the host's latest process with this id, or nil.
func (h *hostFold) process(pid int32) *processFold {
	if h == nil {
		return nil
	}
	for i := len(h.processes) - 1; i >= max(0, len(h.processes)-maxProcessesSearched); i-- {
		if p := h.processes[i]; p.pid == pid && p.host == h {
			return p.processFold
		}
	}
	return nil
}

// processCache finds a process that printed lately with one probe, where the maps take several.
// An entry is the latest process of its host with its id, or is overwritten when a later one begins.
type processCache []cachedProcess

type cachedProcess struct {
	hash uint64
	*processFold
}

func headerHash[Name string | []byte](host Name, pid int32) uint64 {
	hash := uint64(pid)
	// Host names differ near their ends.
	for i := max(0, len(host)-8); i < len(host); i++ {
		hash = hash<<5 + hash + uint64(host[i])<<20
	}
	return hash * 0x9e3779b97f4a7c15
}

func (c processCache) slot(hash uint64) *cachedProcess { return &c[hash>>40&uint64(len(c)-1)] }

func (p *processFold) printed(r *scan.Record) bool {
	return p != nil && p.pid == r.PID && p.hostName == string(r.Host)
}

// processOf returns the process that printed a record.
func (f *folder) processOf(r *scan.Record) *processFold {
	if !f.current.printed(r) {
		f.current = f.searchProcess(r)
	}
	if p := f.current; p.restartsAt(r) {
		f.current = f.newProcess(p.host, r.PID)
	}
	return f.current
}

func (f *folder) searchProcess(r *scan.Record) *processFold {
	if f.current != nil && f.current.hostName == string(r.Host) {
		if p := f.current.host.process(r.PID); p != nil {
			return p
		}
		return f.mendHeader(r, f.current.host)
	}
	if len(f.recent) > 0 {
		hash := headerHash(r.Host, r.PID)
		if cached := f.recent.slot(hash); cached.hash == hash && cached.printed(r) {
			return cached.processFold
		}
	}
	host := f.hosts[string(r.Host)]
	p := host.process(r.PID)
	if p == nil {
		return f.mendHeader(r, host)
	}
	f.remember(p)
	return p
}

func (f *folder) remember(p *processFold) {
	// A few processes are found as soon without it, and a larger one would not stay in the core's own cache.
	const fewProcesses, slotsPerProcess, mostSlots = 16, 8, 1 << 13
	if len(f.processes) <= fewProcesses {
		return
	}
	if len(f.processes)*slotsPerProcess > len(f.recent) && len(f.recent) < mostSlots {
		slots := max(4*len(f.recent), mostSlots/16)
		f.recent = append(f.recent[:0], make(processCache, slots)...)
	}
	hash := headerHash(p.hostName, p.pid)
	*f.recent.slot(hash) = cachedProcess{hash, p}
}

// mendHeader finds the process behind a header not seen before. Torn output glues text to the
// front of a host name or takes some away, and the process id then tells which host it was.
func (f *folder) mendHeader(r *scan.Record, host *hostFold) *processFold {
	other := f.byPID[r.PID]
	longer := other != nil && r.PID != 0 && endsWith(other.hostName, r.Host) && other.host != host
	if longer && len(r.Host) > 0 && !other.host.established() && (other.cleanLines == 0 || other.lines == 1 && (host != nil || !other.Began)) {
		f.move(other, f.hostNamed(r.Host))
		return other
	}
	// Hosts such as "a1" and "aa1" may run the same pid, so a name stands once a process has begun under it.
	if !r.Glued && (host != nil && host.begun > 0 || beginsProcess(r)) {
		if host == nil {
			host = f.hostNamed(r.Host)
		}
		return f.newProcess(host, r.PID)
	}
	for start := 1; start < len(r.Host); start++ {
		if shorter := f.hosts[string(r.Host[start:])]; shorter != nil {
			if p := shorter.process(r.PID); p != nil {
				return f.underOtherName(p, r)
			}
			if host == nil && r.Glued {
				host = shorter
			}
		}
	}
	if longer {
		return f.underOtherName(other, r)
	}
	if host == nil {
		host = f.hostNamed(r.Host)
	}
	return f.newProcess(host, r.PID)
}

// underOtherName gives a process a line that has another form of its host's
// name. If most of its lines have that form, the damaged one was the first.
func (f *folder) underOtherName(p *processFold, r *scan.Record) *processFold {
	if r.Glued || len(r.Host) == 0 || p.host.established() {
		return p
	}
	if f.otherNames == nil || len(f.otherNames) >= maxInterned {
		f.otherNames = map[otherName]int{}
	}
	name := otherName{p, string(r.Host)}
	if f.otherNames[name]++; f.otherNames[name] >= fewLines && 2*f.otherNames[name] > p.lines {
		f.move(p, f.hostNamed(r.Host))
	}
	return p
}

type otherName struct {
	process *processFold
	name    string
}

func (f *folder) move(p *processFold, host *hostFold) {
	if p.Began {
		p.host.begun--
		host.begun++
	}
	p.host, p.hostName, host.processes = host, host.name, append(host.processes, hostProcess{p.pid, p})
	f.remember(p)
}

func endsWith(name string, end []byte) bool {
	return len(name) >= len(end) && name[len(name)-len(end):] == string(end)
}

// beginsProcess reports whether a record is one of those that a process prints once, at its start.
func beginsProcess(r *scan.Record) bool {
	switch detail := r.Detail.(type) {
	case scan.Driver:
		return true
	case *scan.NetList:
		return detail.Bootstrap.Name != ""
	}
	return false
}

func (f *folder) hostNamed(name []byte) *hostFold {
	host := f.hosts[string(name)]
	if host == nil {
		host = &hostFold{name: string(name), processes: make([]hostProcess, 0, usualCards)}
		f.hosts[host.name] = host
	}
	return host
}

func (f *folder) newProcess(host *hostFold, pid int32) *processFold {
	p := f.newFold()
	p.supplies = &f.supplies
	p.processLog, p.host, p.hostName, p.pid = f.supplies.processes.one(), host, host.name, pid
	p.PID, p.ranks = int(pid), p.firstRanks[:0]
	if f.large {
		p.share = host.shareFor(pid)
		p.setup = p.share.setup
	} else {
		p.setup = f.newSetup()
	}
	p.Setup = p.setup.Setup
	if earlier := f.byPID[pid]; earlier != nil {
		earlier.sharesPID, p.sharesPID = true, true
	}
	if len(f.processes) == cap(f.processes) {
		f.processes = slices.Grow(f.processes, max(len(f.processes), usualCards))
	}
	f.processes, host.processes, f.byPID[pid] = append(f.processes, p), append(host.processes, hostProcess{pid, p}), p
	f.remember(p)
	return p
}

// restartsAt reports whether a record is the start of another process with the same name and id, as containers have.
func (p *processFold) restartsAt(r *scan.Record) bool {
	switch detail := r.Detail.(type) {
	case scan.Driver:
		return p.pid != 0 && p.sawDriver && len(p.ranks) > 0
	case *scan.NetList:
		return p.pid != 0 && detail.Network == "" && p.sawBootstrap && (len(p.ranks) > 0 || differ(detail.Bootstrap.Address, p.Bootstrap.Value.Address))
	}
	return false
}

// differ reports whether two addresses are both known and unequal.
func differ(a, b string) bool { return a != b && a != "" && b != "" }

// A name is doubted if it has few lines, and few beside those of the name that it may be a damaged form of.
const fewLines, fewAmong = 3, 5

// settleHosts moves processes off the names that only torn lines have shown.
func (f *folder) settleHosts() {
	for _, p := range f.processes {
		p.host.cleanLines += p.cleanLines
	}
	doubted := map[int32][]*processFold{}
	for _, p := range f.processes {
		if p.host.established() {
			continue
		}
		// Containers give many real processes the same id.
		const maxDoubted = 16
		if f.unglue(p); p.sharesPID && p.host.name != "" && len(doubted[p.pid]) < maxDoubted {
			doubted[p.pid] = append(doubted[p.pid], p)
		}
	}
	// The rest of a torn line may start in the middle of a name.
	for _, whole := range f.processes {
		for _, p := range doubted[whole.pid] {
			if whole.lines > p.lines*fewAmong && (strings.HasSuffix(whole.host.name, p.host.name) || f.isOverwritten(p, whole)) {
				p.host = whole.host
			}
		}
	}
}

// isOverwritten reports whether the few lines of p are really those of whole, which has the same process id, with
// the start or the middle of the host name overwritten by another writer of the file.
func (f *folder) isOverwritten(p, whole *processFold) bool {
	sameThreads := !slices.ContainsFunc(p.threads, func(own threadFold) bool {
		return !slices.ContainsFunc(whole.threads, func(other threadFold) bool { return other.id == own.id })
	})
	if p.host == whole.host || p.host.begun > 0 || p.host.cleanLines > fewLines || !sameThreads {
		return false
	}
	name := p.host.name
	start := len(name)
	for start > 0 && strings.HasSuffix(whole.host.name, name[start-1:]) {
		start--
	}
	if start == len(name) {
		return false
	}
	// Containers repeat low ids, and there a name like its neighbours' is a real host that has said little.
	// Nor may a warning be laid on another host by a guess.
	const containerPIDs = 1024
	warns := slices.ContainsFunc(p.Messages, func(m Message) bool { return m.Warn })
	if p.pid >= containerPIDs && !warns && !words.LikeContainer(whole.host.name) {
		return true
	}
	return strings.HasPrefix(whole.host.name, name[:start]) && withoutNumbers(name) != withoutNumbers(whole.host.name)
}

// withoutNumbers returns what the names of a cluster's hosts have in common.
func withoutNumbers(name string) string {
	return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), "#")
}

// unglue moves a process to the host whose name ends its own, where the rest is other output.
func (f *folder) unglue(p *processFold) {
	own, name := p.host.cleanLines, p.host.name
	if own == 0 && p.host.begun == 0 {
		p.host = f.hostNamed(nil)
	}
	for start := 1; start < len(name); start++ {
		shorter := f.hosts[name[start:]]
		if shorter == nil {
			continue
		}
		twin := shorter.process(p.pid)
		if twin != nil && twin.lines > p.lines*fewAmong || shorter.cleanLines > own*fewAmong && (own == 0 || own <= fewLines && !p.Began) {
			p.host = shorter
			return
		}
	}
}
