package summary

import (
	"slices"
	"strings"
	"unicode"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/words"
)

// openHost is a host name in one input.
type openHost struct {
	name       string
	begun      int           // how many processes have
	processes  []hostProcess // those that a header can still mean
	cleanLines int           // of its processes, once all are read
	room       [usualProcesses]hostProcess
}

// hostProcess has the id beside the process, so that a search need not visit each.
type hostProcess struct {
	pid int32
	*openProcess
}

// usualProcesses is how many a host has, one for each GPU.
const usualProcesses = 8

// established reports whether so many processes have begun under the name that it is no accident of a torn line.
func (h *openHost) established() bool {
	const manyProcesses = 4
	return h.begun >= manyProcesses
}

// maxProcessesSearched bounds the look back on a host that starts processes without end.
const maxProcessesSearched = 512

// process returns the host's latest process with this id, or nil.
func (h *openHost) process(pid int32) *openProcess {
	if h == nil {
		return nil
	}
	for i := len(h.processes) - 1; i >= max(0, len(h.processes)-maxProcessesSearched); i-- {
		if p := h.processes[i]; p.pid == pid && p.host == h {
			return p.openProcess
		}
	}
	return nil
}

// processCache finds a process that printed lately with one probe, where the maps take several.
// An entry is the latest process of its host with its id, or is overwritten when a later one begins.
type processCache []cachedProcess

type cachedProcess struct {
	hash uint64
	*openProcess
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

func (p *openProcess) printed(r *scan.Record) bool {
	return p != nil && p.pid == r.PID && p.hostName == string(r.Host)
}

// processOf returns the process that printed a record.
func (s *summarizer) processOf(r *scan.Record) *openProcess {
	if !s.current.printed(r) {
		s.current = s.searchProcess(r)
	}
	if p := s.current; p.restartsAt(r) {
		s.current = s.newProcess(p.host, r.PID)
	}
	return s.current
}

func (s *summarizer) searchProcess(r *scan.Record) *openProcess {
	if s.current != nil && s.current.hostName == string(r.Host) {
		if p := s.current.host.process(r.PID); p != nil {
			return p
		}
		return s.mendHeader(r, s.current.host)
	}
	if len(s.recent) > 0 {
		hash := headerHash(r.Host, r.PID)
		if cached := s.recent.slot(hash); cached.hash == hash && cached.printed(r) {
			return cached.openProcess
		}
	}
	host := s.hosts[string(r.Host)]
	p := host.process(r.PID)
	if p == nil {
		return s.mendHeader(r, host)
	}
	s.remember(p)
	return p
}

func (s *summarizer) remember(p *openProcess) {
	// A few processes are found as soon without it, and a larger one would not stay in the core's own cache.
	const fewProcesses, slotsPerProcess, mostSlots = 16, 8, 1 << 13
	if len(s.processes) <= fewProcesses {
		return
	}
	if len(s.processes)*slotsPerProcess > len(s.recent) && len(s.recent) < mostSlots {
		slots := max(4*len(s.recent), mostSlots/16)
		s.recent = make(processCache, slots)
	}
	hash := headerHash(p.hostName, p.pid)
	*s.recent.slot(hash) = cachedProcess{hash, p}
}

// mendHeader finds the process behind a header not seen before. Torn output glues text to the
// front of a host name or takes some away, and the process id then tells which host it was.
func (s *summarizer) mendHeader(r *scan.Record, host *openHost) *openProcess {
	other := s.byPID[r.PID]
	longer := other != nil && r.PID != 0 && endsWith(other.hostName, r.Host) && other.host != host
	if longer && len(r.Host) > 0 && !other.host.established() &&
		(other.cleanLines == 0 || other.lines == 1 && (host != nil || !other.Began)) {
		s.move(other, s.hostNamed(r.Host))
		return other
	}
	// Hosts such as "a1" and "aa1" may run the same pid, so a name stands once a process has begun under it.
	if !r.Glued && (host != nil && host.begun > 0 || beginsProcess(r)) {
		if host == nil {
			host = s.hostNamed(r.Host)
		}
		return s.newProcess(host, r.PID)
	}
	for start := 1; start < len(r.Host); start++ {
		if shorter := s.hosts[string(r.Host[start:])]; shorter != nil {
			if p := shorter.process(r.PID); p != nil {
				return s.underOtherName(p, r)
			}
			if host == nil && r.Glued {
				host = shorter
			}
		}
	}
	if longer {
		return s.underOtherName(other, r)
	}
	if host == nil {
		host = s.hostNamed(r.Host)
	}
	return s.newProcess(host, r.PID)
}

// underOtherName gives a process a line that has another form of its host's
// name. If most of its lines have that form, the damaged one was the first.
func (s *summarizer) underOtherName(p *openProcess, r *scan.Record) *openProcess {
	if r.Glued || len(r.Host) == 0 || p.host.established() {
		return p
	}
	if s.otherNames == nil || len(s.otherNames) >= maxShared {
		s.otherNames = map[otherName]int{}
	}
	name := otherName{p, string(r.Host)}
	if s.otherNames[name]++; s.otherNames[name] >= fewLines && 2*s.otherNames[name] > p.lines {
		s.move(p, s.hostNamed(r.Host))
	}
	return p
}

type otherName struct {
	process *openProcess
	name    string
}

func (s *summarizer) move(p *openProcess, host *openHost) {
	if p.Began {
		p.host.begun--
		host.begun++
	}
	p.host, p.hostName, host.processes = host, host.name, append(host.processes, hostProcess{p.pid, p})
	s.remember(p)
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

func (s *summarizer) hostNamed(name []byte) *openHost {
	host := s.hosts[string(name)]
	if host == nil {
		host = &openHost{name: string(name)}
		host.processes, s.hosts[host.name] = host.room[:0], host
	}
	return host
}

func (s *summarizer) newProcess(host *openHost, pid int32) *openProcess {
	p := &openProcess{Process: &Process{PID: int(pid)}, host: host, hostName: host.name, pid: pid}
	p.printer, p.threads, p.ranks = &printer{s.path, host.name, int(pid)}, p.firstThreads[:0], p.firstRanks[:0]
	if earlier := s.byPID[pid]; earlier != nil {
		earlier.sharesPID, p.sharesPID = true, true
	}
	s.processes, host.processes, s.byPID[pid] = append(s.processes, p), append(host.processes, hostProcess{pid, p}), p
	s.remember(p)
	return p
}

// restartsAt reports whether a record is the start of another process with the same name and id, as containers have.
func (p *openProcess) restartsAt(r *scan.Record) bool {
	switch detail := r.Detail.(type) {
	case scan.Driver:
		return p.pid != 0 && p.sawDriver && len(p.ranks) > 0
	case *scan.NetList:
		return p.pid != 0 && detail.Network == "" && p.sawBootstrap &&
			(len(p.ranks) > 0 || differ(detail.Bootstrap.Address, p.Bootstrap().Address))
	}
	return false
}

// differ reports whether two addresses are both known and unequal.
func differ(a, b string) bool { return a != b && a != "" && b != "" }

// A name is doubted if it has few lines, and few beside those of the name that it may be a damaged form of.
const fewLines, fewAmong = 3, 5

// settleHosts moves processes off the names that only torn lines have shown.
func (s *summarizer) settleHosts() {
	for _, p := range s.processes {
		p.host.cleanLines += p.cleanLines
	}
	doubted := map[int32][]*openProcess{}
	for _, p := range s.processes {
		if p.host.established() {
			continue
		}
		// Containers give many real processes the same id.
		const maxDoubted = 16
		if s.unglue(p); p.sharesPID && p.host.name != "" && len(doubted[p.pid]) < maxDoubted {
			doubted[p.pid] = append(doubted[p.pid], p)
		}
	}
	// The rest of a torn line may start in the middle of a name.
	for _, whole := range s.processes {
		for _, p := range doubted[whole.pid] {
			if whole.lines > p.lines*fewAmong &&
				(strings.HasSuffix(whole.host.name, p.host.name) || s.isOverwritten(p, whole)) {
				p.host = whole.host
			}
		}
	}
}

// isOverwritten reports whether the few lines of p are really those of whole, which has the same process id, with
// the start or the middle of the host name overwritten by another writer of the file.
func (s *summarizer) isOverwritten(p, whole *openProcess) bool {
	sameThreads := !slices.ContainsFunc(p.threads, func(own openThread) bool {
		return !slices.ContainsFunc(whole.threads, func(other openThread) bool { return other.id == own.id })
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
	if p.pid >= containerPIDs && !p.warns() && !words.LikeContainer(whole.host.name) {
		return true
	}
	return strings.HasPrefix(whole.host.name, name[:start]) && withoutNumbers(name) != withoutNumbers(whole.host.name)
}

// withoutNumbers returns what the names of a cluster's hosts have in common.
func withoutNumbers(name string) string {
	return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), "#")
}

// unglue moves a process to the host whose name ends its own, where the rest is other output.
func (s *summarizer) unglue(p *openProcess) {
	own, name := p.host.cleanLines, p.host.name
	if own == 0 && p.host.begun == 0 {
		p.host = s.hostNamed(nil)
	}
	for start := 1; start < len(name); start++ {
		shorter := s.hosts[name[start:]]
		if shorter == nil {
			continue
		}
		twin := shorter.process(p.pid)
		if twin != nil && twin.lines > p.lines*fewAmong ||
			shorter.cleanLines > own*fewAmong && (own == 0 || own <= fewLines && !p.Began) {
			p.host = shorter
			return
		}
	}
}
