package redact

import (
	"regexp"
	"strings"
)

var publicLink = regexp.MustCompile(`https?://(docs\.nvidia\.com|(docs\.)?pytorch\.org|rocm\.docs\.amd\.com|docs\.aws\.amazon\.com|` +
	`github\.com/(NVIDIA|pytorch|ROCm|aws))/[\w./#%-]*`)

// keepPublicLinks spares the links to manuals that error messages hold.
func keepPublicLinks(w *openWord) {
	for _, m := range publicLink.FindAllStringIndex(w.text, -1) {
		w.claim(m[0], m[1], keep)
	}
}

var (
	// folders holds a path up to its last slash. A slash alone makes no path: "NET/IB/0", "send/recv", "GB/s".
	folders = regexp.MustCompile(`(?:^|["'=:,;(\[>])((?:~\w*|\.{1,2})?/[^\s"'<>,;:()\[\]\\]*/)`)
	// systemPath fits the paths that are the same on every site.
	systemPath = regexp.MustCompile(`^/(?:sys|proc|dev)/`)
	// publicCode fits a file of a package that anybody can install.
	publicCode = regexp.MustCompile(`(?:site|dist)-packages/(?:torch|deepspeed|transformers|accelerate|vllm|sglang|ray|jax|horovod)/[a-z\d_/]+\.py\b`)
	// sharedMemory is the random name of one of NCCL's segments.
	sharedMemory = regexp.MustCompile(`/dev/shm/[nr]ccl-[\w-]+`)
	// publicFolders say what kind of place a path is in. Readers know some of them.
	publicFolders = regexp.MustCompile(`^(?:home|Users|root|usr|local|opt|etc|var|tmp|run|mnt|scratch|share|lib|lib64|bin|src|include|` +
		`x86_64-linux-gnu|aarch64-linux-gnu|python[\d.]*|(?:site|dist)-packages|amazon|efa|ofi-nccl|aws-ofi-nccl|hpcx|cuda|rocm|nccl|rccl|xml|` +
		`transport|misc|graph|pytorch|torch|csrc|c10|c10d|distributed|elastic|multiprocessing|deepspeed|megatron|vllm|sglang|accelerate|` +
		`horovod|ray|jax|src|\w*lightning\w*)$`)
)

// findFolders replaces the folders of a path even where they are common words, as users and projects have such names.
func (r *Redactor) findFolders(w *openWord) {
	if !strings.Contains(w.text, "/") {
		return
	}
	for _, pattern := range []*regexp.Regexp{publicCode, sharedMemory} {
		for _, m := range pattern.FindAllStringIndex(w.text, -1) {
			w.claim(m[0], m[1], keep)
		}
	}
	for _, m := range folders.FindAllStringSubmatchIndex(w.text, -1) {
		if systemPath.MatchString(w.text[m[2]:m[3]]) {
			continue
		}
		w.eachName(func(start, end int) {
			switch folder := w.text[start:end]; {
			case start < m[2] || end > m[3] || r.known[folder] || number.MatchString(folder) && len(folder) <= 2:
			case publicFolders.MatchString(folder):
				w.claim(start, end, keep)
			default:
				w.claim(start, end, r.name)
			}
		})
	}
}

var (
	fileNamePart = regexp.MustCompile(`\d+|[\pL\pM\p{Co}\p{Nl}\p{No}]+|\pN+`)
	// fileWords are those that the name of an input keeps.
	fileWords = set(`all alltoall broadcast conf csv debug digest dmesg dump err gather gpus graph ibstat inputs job json limits log logs lspci
		modules nccl nvlink out output pci perf ports rank ranks rccl reduce run runs scatter sendrecv slurm stderr stdin stdout topo topology
		trace txt variables xml yaml`)
)

// FileName redacts the path of an input. It keeps the numbers, by which the files of one job are told from another's.
func (r *Redactor) FileName(path string) string {
	w := &openWord{word: word{text: path}, taken: make([]bool, len(path))}
	r.findHardware(w)
	r.findAddresses(w)
	const longestHost = 253
	for start := range len(path) {
		for end := min(len(path), start+longestHost); end > start && (start == 0 || !isWordByte(path[start-1])); end-- {
			if r.known[path[start:end]] && (end == len(path) || !isWordByte(path[end])) {
				w.claim(start, end, r.Host)
			}
		}
	}
	for _, m := range fileNamePart.FindAllStringIndex(path, -1) {
		if part := path[m[0]:m[1]]; !fileWords[strings.ToLower(part)] && strings.Trim(part, "0123456789") != "" {
			// The stand-in ends in a number, which must not run into the next.
			w.claim(m[0], m[1], func(string) string {
				if m[1] < len(path) && isWordByte(path[m[1]]) {
					return r.numbered(nameKind, part) + "-"
				}
				return r.numbered(nameKind, part)
			})
		}
	}
	return w.String()
}

func isWordByte(c byte) bool { return c-'0' < 10 || (c|0x20)-'a' < 26 }
