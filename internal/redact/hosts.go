package redact

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
)

// hosts holds the names that the analysis took for hosts.
type hosts struct {
	known  map[string]bool
	stem   string // of their stand-ins
	digits int
}

func newHosts(names []string) hosts {
	h := hosts{known: map[string]bool{}, stem: hostKind, digits: max(2, len(strconv.Itoa(len(names))))}
	for _, name := range names {
		h.known[name] = true
	}
	// A stand-in must not look like one of the real names.
	for _, other := range []string{"machine", "anon"} {
		if slices.ContainsFunc(names,
			func(name string) bool { return strings.HasPrefix(strings.ToLower(name), h.stem) }) {
			h.stem = other
		}
	}
	return h
}

// Ordinary lists the hosts whose names are also words of a log, and are replaced only where a host is expected.
func (r *Redactor) Ordinary() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.known)), func(name string) bool {
		return !r.isPublic(name, false) || r.Host(name) == name || isAddress(name)
	})
}

func isAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

// Host returns the stand-in of a host.
func (r *Redactor) Host(name string) string {
	if address, err := netip.ParseAddr(name); err == nil {
		return r.address(address)
	}
	if name == "" || name == "localhost" {
		return name
	}
	// NCCL cuts a name at its first dot, and other programs do not.
	if host, domain, _ := strings.Cut(name, "."); host != "" && domain != "" {
		return r.Host(host) + "." + r.standIn(domainKind, domain, func(n int) string {
			return fmt.Sprintf("domain%d.example", n)
		})
	}
	return r.standIn(hostKind, name, func(n int) string {
		// Rules tell containers from machines by how their names end.
		joint := ""
		if words.LikeContainer(name) {
			joint = "-pod-"
		} else if words.LikeNumberedPod(name) {
			joint = "-"
		}
		return fmt.Sprintf("%s%s%0*d", r.stem, joint, r.digits, n)
	})
}

// process is what a header names.
type process struct {
	host string
	pid  int
}

// hostOfHeader returns the stand-in for the name in a header, where another process may have written into it.
func (r *Redactor) hostOfHeader(name string, pid int) string {
	if name == "" || r.processes[process{name, pid}] {
		return r.Host(name)
	}
	for start := 1; start < len(name); start++ {
		if r.processes[process{name[start:], pid}] {
			return r.Host(name[start:])
		}
	}
	if whole := r.hostByPID[pid]; whole != "" && !r.known[name] {
		return r.Host(whole) // the analysis gave the line to that process
	}
	return r.Host(name)
}
