package redact

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ncclscope/ncclscope/internal/words"
)

// The kinds of name, which start their stand-ins too.
const (
	hostKind   = "host"
	userKind   = "user"
	domainKind = "domain"
	nameKind   = "name"
	// versionKind and maybeHost are only expected: four numbers that are no address, and a name only if it is a known one.
	versionKind = "version"
	maybeHost   = "known host"
	hostList    = "hosts"
)

// names holds the hosts and users that are known.
type names struct {
	careful bool
	// known gives the kind of each name, and folded the names by their lower case.
	known, folded map[string]string
	lengths       []int // of the known names, longest first
	// shapes holds the hosts with # for each digit, to find their siblings. stems holds what precedes a number in them.
	shapes, stems map[string]bool
	// starts holds the beginnings of the hosts, and printers the hosts by the process ids in their headers.
	starts     map[string]bool
	printers   map[string][]string
	hostStem   string
	hostDigits int
}

func newNames(hosts []string, careful bool) names {
	n := names{careful: careful, known: map[string]string{}, folded: map[string]string{}, shapes: map[string]bool{}, stems: map[string]bool{},
		starts: map[string]bool{}, printers: map[string][]string{}}
	for _, host := range hosts {
		n.learn(hostKind, host)
	}
	// A stand-in must not look like one of the real names.
	stem := hostKind
	for _, other := range []string{"machine", "anon"} {
		if slices.ContainsFunc(hosts, func(host string) bool { return strings.HasPrefix(strings.ToLower(host), stem) }) {
			stem = other
		}
	}
	n.hostStem, n.hostDigits = stem, max(2, len(strconv.Itoa(len(hosts))))
	return n
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isWordByte(c byte) bool { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'z' }

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

func shapeOf(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsDigit(c) {
			return '#'
		}
		return c
	}, name)
}

func (n *names) learn(kind, name string) {
	if _, err := netip.ParseAddr(name); err == nil || name == "" || name == "localhost" || n.known[name] != "" {
		return
	}
	name = strings.Clone(name)
	n.known[name] = kind
	if len(name) >= 6 && !n.ordinary(name) {
		n.folded[strings.ToLower(name)] = name
	}
	if !slices.Contains(n.lengths, len(name)) {
		n.lengths = append(n.lengths, len(name))
		slices.SortFunc(n.lengths, func(a, b int) int { return b - a })
	}
	for end := minFragment; kind == hostKind && end < len(name) && !n.ordinary(name); end++ {
		n.starts[name[:end]] = true
	}
	if kind == hostKind && hasDigit(name) && !n.ordinary(name) {
		n.shapes[shapeOf(name)] = len(name) >= 5
		for i := 2; i < len(name); i++ {
			if isDigit(name[i]) {
				n.stems[name[:i]] = true
			}
		}
	}
}

// deviceLike matches names that could be a device, a GPU model, a number or a bus id.
var deviceLike = regexp.MustCompile(`^((GPU|NIC|CPU|NV|rank|default|eth|ib|cuda|docker|bond|gfx|mlx\d_)\d+|[A-Z]{1,2}\d{2,3}[A-Z]?|[0-9a-f]{2,4}00|\d+|.{1,2})$`)

// ordinary reports whether a name is also a word that the inputs use for something else.
func (n *names) ordinary(name string) bool {
	return commonWords[strings.ToLower(name)] || deviceLike.MatchString(name) ||
		n.careful && !strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsLetter(c) })
}

// Ordinary lists the hosts that are replaced only where a host is expected.
func (r *Redactor) Ordinary() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.known)), func(name string) bool { return r.known[name] != hostKind || !r.ordinary(name) })
}

// Host returns the stand-in of a host.
func (r *Redactor) Host(name string) string {
	if address, err := netip.ParseAddr(name); err == nil {
		return r.address(address)
	}
	if name == "" || name == "localhost" {
		return name
	}
	r.learn(hostKind, name)
	if host, domain, _ := strings.Cut(name, "."); host != "" && isDomain(domain) {
		return r.Host(host) + "." + r.domain(domain)
	}
	return r.standIn(hostKind, name, func(n int) string {
		// Rules tell containers from machines by how their names end.
		joint := ""
		if words.LikeContainer(name) {
			joint = "-pod-"
		} else if words.LikeNumberedPod(name) {
			joint = "-"
		}
		return fmt.Sprintf("%s%s%0*d", r.hostStem, joint, r.hostDigits, n)
	})
}

func (r *Redactor) domain(name string) string {
	return r.standIn(domainKind, name, func(n int) string { return fmt.Sprintf("domain%d.example", n) })
}

func (r *Redactor) user(name string) string {
	r.learn(userKind, name)
	return r.numbered(userKind, name)
}

// expectation returns the kind of name that follows a word such as "hostname:".
func expectation(word string) string {
	if slices.Contains(hostListFlags, word) {
		return hostList
	}
	trimmed := strings.TrimRight(word, `:="' `)
	if len(trimmed) < 2 || isDigit(trimmed[len(trimmed)-1]) {
		return ""
	}
	start := len(trimmed)
	for start > 0 && (isWordByte(trimmed[start-1]) || trimmed[start-1] == '_') {
		start--
	}
	kind := announced[trimmed[start:]]
	if kind != versionKind && kind != "" && trimmed == word {
		// Without a colon or an equals sign it may be prose, as in "host memory".
		return maybeHost
	}
	return kind
}

// hostListFlags are those of mpirun and srun.
var hostListFlags = []string{"-H", "-host", "--host", "-hosts", "-w", "--nodelist"}

var announced = func() map[string]string {
	kinds := map[string]string{}
	for kind, all := range map[string]string{
		hostKind:    "host hostname host_name nodename master_addr nccl_comm_id nccl_hostid nccl_ras_addr slurmd_nodename",
		userKind:    "user username logname slurm_job_user",
		maybeHost:   "on node nodes peer hosts from to for h",
		versionKind: "version ver fw_ver firmware",
	} {
		for word := range strings.FieldsSeq(all) {
			kinds[word], kinds[strings.ToUpper(word)], kinds[strings.ToUpper(word[:1])+word[1:]] = kind, kind, kind
		}
	}
	return kinds
}()

// expected returns the kind of name that is announced for a place in the word.
func (w *word) expected(at int) string {
	if before := w.text[:at]; strings.Trim(before, `"'([{`) != "" {
		return expectation(before[max(0, at-32):])
	}
	return w.expects
}

var (
	homePattern  = regexp.MustCompile(`[/\\](?:home[s0-9]*|[Uu]sers?)[/\\]+(?:[a-z]/)?([\pL\pN_][\pL\pN_.-]*)`)
	loginPattern = regexp.MustCompile(`([\pL\pN_][\pL\pN_.+-]*)@([A-Za-z0-9][\w.-]*\w|[A-Za-z])`)
	namePattern  = regexp.MustCompile(`[\pL\pN]([\pL\pN_.-]*[\pL\pN])?`)
)

func (r *Redactor) findUsers(w *word) {
	for _, m := range homePattern.FindAllStringSubmatchIndex(w.text, -1) {
		w.claim(m[2], m[3], r.user)
	}
	for _, m := range loginPattern.FindAllStringSubmatchIndex(w.text, -1) {
		w.claim(m[2], m[3], r.user)
		w.claim(m[4], m[5], r.hostOrDomain)
	}
}

func (r *Redactor) hostOrDomain(name string) string {
	if first, _, _ := strings.Cut(name, "."); strings.Count(name, ".") == 1 && r.known[first] == "" && isDomain(name) {
		return r.domain(name)
	}
	return r.Host(name)
}

// isDomain reports whether a name ends as domains do, and as files do not.
func isDomain(name string) bool {
	last := strings.ToLower(name[strings.LastIndex(name, ".")+1:])
	return domainEnds[last] || len(last) == 2 && strings.Contains(name, ".") && !hasDigit(last) && !commonWords[last]
}

var (
	dottedPattern = regexp.MustCompile(`[A-Za-z0-9][A-Za-z0-9-]*(\.[A-Za-z0-9][A-Za-z0-9-]*)+`)
	rangePattern  = regexp.MustCompile(`([A-Za-z][\w-]*)\[\d+([,-]\d+)*\]`)
	// socketPattern is a name with a port as NCCL prints it, or in a URL. cloudPattern is a name made of an address.
	socketPattern = regexp.MustCompile(`^([A-Za-z][\w.-]*)<\d+>|://([A-Za-z][\w.-]*)`)
	cloudPattern  = regexp.MustCompile(`\bip(-\d{1,3}){4}`)
	headerPattern = regexp.MustCompile(`^:\d+(:\d+|$)`)
)

func (r *Redactor) findHosts(w *word) {
	for _, m := range dottedPattern.FindAllStringIndex(w.text, -1) {
		name := w.text[m[0]:m[1]]
		if _, domain, _ := strings.Cut(name, "."); isDomain(domain) && !strings.HasPrefix(w.text[m[1]:], "_") && (m[0] == 0 || w.text[m[0]-1] != '_') {
			w.claim(m[0], m[1], r.hostOrDomain)
		}
	}
	for _, m := range rangePattern.FindAllStringSubmatchIndex(w.text, -1) {
		if r.stems[w.text[m[2]:m[3]]] {
			w.claim(m[0], m[1], func(list string) string { return r.numbered("hostlist", list) })
		}
	}
	for start := range len(w.text) {
		for _, length := range r.lengths {
			if end := start + length; end <= len(w.text) && !w.taken[start] {
				r.tryName(w, start, end)
			}
		}
	}
	r.findFragments(w)
	for _, m := range socketPattern.FindAllStringSubmatchIndex(w.text, -1) {
		w.claim(max(m[2], m[4]), max(m[3], m[5]), r.Host)
	}
	for _, m := range cloudPattern.FindAllStringIndex(w.text, -1) {
		w.claim(m[0], m[1], r.Host)
	}
	for _, m := range namePattern.FindAllStringIndex(w.text, -1) {
		if name := w.text[m[0]:m[1]]; !r.ordinary(name) {
			switch expected := w.expected(m[0]); {
			case expected == hostKind || w.expects == hostList:
				w.claim(m[0], m[1], r.Host)
			case expected == userKind:
				w.claim(m[0], m[1], r.user)
			}
		}
	}
}

// minFragment is the shortest piece of a name that is worth hiding.
const minFragment = 3

var processPattern = regexp.MustCompile(`([\w-]*):(\d+):\d+$`)

// findFragments finds the pieces of a name that are left where processes write into each other's headers.
func (r *Redactor) findFragments(w *word) {
	m := processPattern.FindStringSubmatchIndex(w.text)
	if m == nil || !w.header {
		return
	}
	name, pid := w.text[m[2]:m[3]], w.text[m[4]:m[5]]
	if r.known[name] == hostKind && len(r.printers[pid]) < maxPrinters && !slices.Contains(r.printers[pid], name) {
		r.printers[pid] = append(r.printers[pid], name)
	}
	// The end of a name, whose start another line has taken, belongs to a host with that process.
	for _, host := range r.printers[pid] {
		if name != "" && strings.HasSuffix(host, name) {
			w.claim(m[2], m[3], func(string) string { return r.Host(host) })
		}
	}
	// The start of a name runs into the header that broke it off.
	for _, c := range w.claims {
		for start := max(0, c.start-maxHostLength); start <= c.start-minFragment; start++ {
			if r.starts[w.text[start:c.start]] {
				w.claim(start, c.start, func(string) string { return "" })
			}
		}
	}
}

// maxPrinters bounds the search where, as in containers, every host has the same process ids.
const maxPrinters, maxHostLength = 64, 64

// tryName claims a stretch if it is a known name, or a sibling of one, and stands there as a name.
func (r *Redactor) tryName(w *word, start, end int) {
	text, before, after := w.text[start:end], w.text[:start], w.text[end:]
	opens, closes := start == 0 || !isWordByte(before[start-1]), after == "" || !isWordByte(after[0])
	name := text
	if r.known[name] == "" {
		if !opens || !closes {
			return
		}
		if name = r.folded[strings.ToLower(text)]; name == "" {
			if r.shapes[shapeOf(text)] {
				w.claim(start, end, r.Host)
			}
			return
		}
	}
	var stands bool
	switch {
	case !r.ordinary(name):
		// Processes write into each other's lines, so a name can be glued to anything.
		glued := len(name) >= 5 && hasDigit(name) && (closes || !isDigit(after[0]))
		stands = opens && closes || glued || len(after) > 1 && after[0] == ':' && isDigit(after[1])
	case r.known[name] == hostKind:
		stands = headerPattern.MatchString(after) && isHeader(w, start, end) || opens && closes && standsAsHost(w, start, end)
	}
	if stands && r.known[name] == hostKind {
		w.claim(start, end, func(string) string { return r.Host(name) })
	} else if stands {
		w.claim(start, end, func(string) string { return r.user(name) })
	}
}

// isHeader tells the host in "host:pid:tid" from a process id, the hour of a time, and the end of a site such as "net.h:12".
func isHeader(w *word, start, end int) bool {
	return strings.Count(w.text[end:], ":") == 2 && !strings.HasSuffix(w.text[:start], ".") && w.header
}

// standsAsHost reports whether an ordinary word stands where formats put a host.
func standsAsHost(w *word, start, end int) bool {
	before, after := w.text[:start], w.text[end:]
	whole := strings.Trim(after, `"'.,;:)]}`) == ""
	switch expected := w.expected(start); {
	case w.file || w.expects == hostList:
		return true
	case expected == hostKind:
		return whole || after[0] == ':' || after[0] == '"'
	case expected == maybeHost:
		return whole && (w.listed || hasDigit(w.text[start:end]) && !isDigit(w.text[start]))
	}
	// "name: " before a line is pdsh's prefix, and "[name:123]" is Open MPI's.
	return w.prefix && before == "" && after == ":" && !isDigit(w.text[0]) || strings.HasSuffix(before, "[") && headerPattern.MatchString(strings.TrimSuffix(after, "]"))
}
