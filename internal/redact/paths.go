package redact

import (
	"regexp"
	"strings"
)

var publicLinkPattern = regexp.MustCompile(`https?://(docs\.nvidia\.com|(docs\.)?pytorch\.org|rocm\.docs\.amd\.com|docs\.aws\.amazon\.com|github\.com/(NVIDIA|pytorch|ROCm|aws))/[\w./#%-]*`)

// keepPublicLinks spares the links to manuals that error messages hold.
func keepPublicLinks(w *word) {
	for _, m := range publicLinkPattern.FindAllStringIndex(w.text, -1) {
		w.claim(m[0], m[1], keep)
	}
}

const pathLetters = `[^\s"'<>,;:()\[\]\\]`

var (
	// pathPatterns hold a path as their first group. A slash alone makes none: "NET/IB/0", "send/recv", "GB/s".
	pathPatterns = []*regexp.Regexp{
		regexp.MustCompile(`(?:^|[\s"'=:,;(\[>])((?:~\w*|\.{1,2})?/(?:/?[a-z._]|[\pL\pN]+/[a-z])` + pathLetters + `*)`),
		regexp.MustCompile(`([\pL\pN_.-]+(?:/[\pL\pN_.%+=-]+)+\.[a-z]\w{0,4})\b`),
		regexp.MustCompile(`_(?:FILE|PATH|DIR|HOME)="?([^\s"']+)`),
		regexp.MustCompile(`\b[A-Z]:(\\[^\s"'<>,;:]+)`),
		regexp.MustCompile(`://[^/\s]*(/` + pathLetters + `+)`),
	}
	// systemPathPattern matches the paths that are the same on every site.
	systemPathPattern = regexp.MustCompile(`^/(sys|proc)/|^/dev/($|[^s]|shm/?$|shm/[nr]ccl)`)
	// programPattern matches a library, a C or C++ source or a benchmark, by which rules tell where a message comes from.
	programPattern = regexp.MustCompile(`(^|/)(lib[\w+-]+\.so[\d.]*|[\w-]+\.(cc|cu|cpp|c|h|hpp)(\.cpp)?|[a-z_]+_perf(_mpi)?)\.?$`)
	tokenPattern   = regexp.MustCompile(`[\pL\pN]+`)
)

// commandPatterns hold, as their first group, the words of a command that the user chose.
var commandPatterns = []*regexp.Regexp{
	regexp.MustCompile(`^['"]?--[a-z][\w-]*=(.+)`),
	regexp.MustCompile(`^['"]?[A-Z][A-Z0-9_]+=(.+)`),
	regexp.MustCompile(`^([\w.-]+\.(?:py|sh|yaml|sqsh|sif))\b`),
}

// settingPattern matches the variables that bear on NCCL, whose values stay.
var settingPattern = regexp.MustCompile(`\b([NR]CCL|TORCH_NCCL|CUDA|HSA|HIP|FI|UCX|OFI|OMPI)_`)

func (r *Redactor) findPaths(w *word) {
	if !w.message && !settingPattern.MatchString(w.text) {
		for _, pattern := range commandPatterns {
			if m := pattern.FindStringSubmatchIndex(w.text); m != nil {
				r.hidePath(w, m[2], m[3])
			}
		}
		if w.argument && !strings.ContainsAny(w.text, "=") && !strings.HasPrefix(w.text, "-") {
			r.hidePath(w, 0, len(w.text))
		}
	}
	if w.path {
		r.hidePath(w, 0, len(w.text))
	}
	for _, pattern := range pathPatterns {
		for _, m := range pattern.FindAllStringSubmatchIndex(w.text, -1) {
			r.hidePath(w, m[2], m[3])
		}
	}
}

// hidePath replaces each word of a path that is not a common one, and keeps the path's form.
func (r *Redactor) hidePath(w *word, start, end int) {
	path := w.text[start:end]
	system := !w.file && systemPathPattern.MatchString(path)
	program := len(path)
	if m := programPattern.FindStringIndex(path); m != nil {
		program = m[0]
	}
	for from := start; from < end; from++ {
		to := from
		for to < end && !w.taken[to] {
			to++
		}
		for _, m := range tokenPattern.FindAllStringIndex(w.text[from:to], -1) {
			w.claim(from+m[0], from+m[1], func(token string) string {
				stem := strings.ToLower(strings.Trim(token, "0123456789"))
				if system || from+m[0]-start >= program || len(stem) <= 1 && (len(token) <= 4 || isDigit(token[0])) || stem == "" || commonWords[stem] && r.known[token] == "" {
					return token
				}
				return r.numbered(nameKind, token)
			})
		}
		from = to
	}
}
