package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Text is redacted a word at a time, because the words of a log repeat and the patterns then run once for each.
// Each step claims the stretches that it knows, and the last replaces all that is left and not public.

// word is what stands between spaces, with what its line says about it.
type word struct {
	text string
	// identifiers is true in a line about GUIDs, GIDs or UUIDs, where a long number is one.
	identifiers bool
	ofNCCL      bool
	// version and host are true where the word before announces one.
	version, host bool
}

type redactedWord struct {
	text    string
	unknown int // how many names it had that were of no known kind
}

// openWord is a word while it is redacted.
type openWord struct {
	word
	claims  []claim
	taken   []bool
	unknown int
}

type claim struct {
	start, end int
	standIn    string
}

// claim replaces a stretch unless part of it is claimed already.
func (w *openWord) claim(start, end int, standIn func(text string) string) {
	if start < end && !slices.Contains(w.taken[start:end], true) {
		w.claims = append(w.claims, claim{start, end, standIn(w.text[start:end])})
		for i := start; i < end; i++ {
			w.taken[i] = true
		}
	}
}

func keep(text string) string { return text }

// maxRemembered bounds the memory that a log of ever new words can take.
const maxRemembered = 1 << 19

func (r *Redactor) word(plain word) redactedWord {
	// Ranks, channels and sizes are most of a log's distinct words.
	if strings.Trim(plain.text, "0123456789[]->/|") == "" && !plain.identifiers && !plain.host {
		return redactedWord{text: plain.text}
	}
	if done, ok := r.done[plain]; ok {
		return done
	}
	plain.text = strings.Clone(plain.text)
	w := &openWord{word: plain, taken: make([]bool, len(plain.text))}
	for _, step := range []func(*openWord){
		keepPublicLinks, r.findHardware, r.findAddresses, r.findIdentifiers, r.findFolders, r.replaceNames,
	} {
		step(w)
	}
	if len(r.done) == maxRemembered {
		clear(r.done)
	}
	r.done[plain] = redactedWord{w.String(), w.unknown}
	return r.done[plain]
}

func (w *openWord) String() string {
	slices.SortFunc(w.claims, func(a, b claim) int { return cmp.Compare(a.start, b.start) })
	var done strings.Builder
	at := 0
	for _, c := range w.claims {
		done.WriteString(w.text[at:c.start] + c.standIn)
		at = c.end
	}
	return done.String() + w.text[at:]
}

var (
	identifierWords = []string{"GUID", "guid", "GID", "Gid", "gid", "UUID", "uuid", "host_hash", "ostHash", "Serial"}
	versionWords    = set("version ver fw_ver firmware")
	hostWords       = set("on at node host hostname processor")
)

// words redacts a text, and counts the names in it that are of no known kind.
func (r *Redactor) words(text string, ofNCCL bool) (_ string, unknown int) {
	var done strings.Builder
	next := word{ofNCCL: ofNCCL}
	next.identifiers = slices.ContainsFunc(identifierWords, func(word string) bool {
		return strings.Contains(text, word)
	})
	for text != "" {
		start := 0
		for start < len(text) && text[start] <= ' ' {
			start++
		}
		end := start
		for end < len(text) && text[end] > ' ' {
			end++
		}
		next.text = text[start:end]
		redacted := r.word(next)
		done.WriteString(text[:start])
		done.WriteString(redacted.text)
		unknown, text = unknown+redacted.unknown, text[end:]
		if said := strings.ToLower(strings.Trim(next.text, `:="`)); said != "" {
			next.version, next.host = versionWords[said], hostWords[said] && !ofNCCL
		}
	}
	return done.String(), unknown
}

// Text redacts a text of which nothing more is known.
func (r *Redactor) Text(text string) string {
	done, _ := r.words(text, false)
	return done
}

var (
	// namePattern fits every letter of any script, so that nothing but marks lies between its matches.
	namePattern = regexp.MustCompile(`[\pL\pN\pM\p{Co}]+(?:[._-]+[\pL\pN\pM\p{Co}]+)*`)
	// portFollows fits NCCL's "name<29500>" and the usual "name:29500".
	portFollows = regexp.MustCompile(`^(?:<\d+>|:\d{4,5}\b)`)
	longHex     = regexp.MustCompile(`^[[:xdigit:]]{9,}$`)
	// pciIDs is a bridge's vendor and model in a GRAPH listing.
	pciIDs = regexp.MustCompile(`^\([0-9a-f]{9,16}\)$`)
	// keptEnd is what a name's stand-in ends in too: a number after a joint, or the kind of a file.
	keptEnd = regexp.MustCompile(`(?:[_-]\d{1,4}|\.(?:py|pyx|sh|so|cc|cu|cpp|c|h|xml|conf|json|yaml|log|txt|out|err))$`)
)

// eachName visits the names in the stretches of a word that are not claimed.
func (w *openWord) eachName(visit func(start, end int)) {
	for from := 0; from < len(w.text); from++ {
		to := from
		for to < len(w.text) && !w.taken[to] {
			to++
		}
		for _, m := range namePattern.FindAllStringIndex(w.text[from:to], -1) {
			visit(from+m[0], from+m[1])
		}
		from = to
	}
}

func (r *Redactor) replaceNames(w *openWord) {
	w.eachName(func(start, end int) {
		name := w.text[start:end]
		first, _, _ := strings.Cut(name, ".")
		hasPort := portFollows.MatchString(w.text[end:]) && !strings.Contains(name, ".") && !number.MatchString(name)
		isPeer := hasPort && w.text[end] == '<' && !device.MatchString(name)
		switch public := r.isPublic(name, w.ofNCCL) || pciIDs.MatchString(w.text); {
		case r.known[name] && (!public || w.host || hasPort), r.known[first] && !public, isPeer:
			w.claim(start, end, r.Host)
		case public:
		case longHex.MatchString(name):
			w.claim(start, end, r.guid)
		default:
			w.unknown++
			w.claim(start, end, r.name)
		}
	})
}

func (r *Redactor) name(name string) string {
	end := keptEnd.FindString(name)
	return r.numbered(nameKind, strings.TrimSuffix(name, end)) + end
}
