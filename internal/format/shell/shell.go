// Package shell reads pasted commands and job scripts,
// for the variables that they set and the programs that they start.
package shell

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/listing"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Commands are pasted commands, job scripts and lists of variables.
var Commands = format.LineFormat{Keywords: commandKeywords, Read: readCommand}

var commandKeywords = format.Keywords("NCCL_", "RCCL_", `NCCL\_`, "_perf", "mpirun", "mpiexec", "srun ",
	"torchrun", "ncclscope collect on",
	"nvidia-smi", "rocm-smi", "amd-smi", "lspci", "ibstat", "ibv_devinfo", "lsmod", "dmesg", "ulimit", "nccl.conf",
	"ib_write_bw", "ib_read_bw", "ib_send_bw", "p2pBandwidth", "nvbandwidth")

var (
	shellPrompt = regexp.MustCompile(`^\s*(?:\([\w.-]+\) )?(?:\[[\w.-]+@([\w.-]+)[^\]]*\]\s?[$#]|[\w.-]+@([\w.-]+)(?::[^$#]*| \S+ )?[$#%]|bash-[\d.]+[$#]|\$|\++|%)\s+`)
	// What ncclscope collect writes at the top of each file.
	collectHeading = regexp.MustCompile(`^# ncclscope collect on (\S+): (.*)`)
	// DeepSpeed's launcher lists the variables that it passes on.
	deepSpeedSetting = regexp.MustCompile(`launch\.py:\d+:main\] \d+ `)
	quotedPart       = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	assignment       = regexp.MustCompile(`^[A-Za-z_]\w*=`)
	launcherName     = regexp.MustCompile(`^(?:mpirun|mpiexec(?:\.hydra)?|orterun|srun|sbatch|salloc|jsrun|aprun|flux|torchrun|deepspeed|horovodrun|accelerate|python[\d.]*|` +
		`vllm|docker|podman|singularity|apptainer|enroot|numactl|nsys|bash|sh|env|sudo|time|timeout|nohup|ssh|pdsh|export|declare|setenv|unset|ENV)$`)
	listingProgram = regexp.MustCompile(`^(?:nvidia-smi|rocm-smi|amd-smi|lspci|ibstat|ibstatus|ibv_devinfo|lsmod|dmesg|ulimit|ib_(?:write|read|send)_bw|p2pBandwidthLatencyTest|nvbandwidth)$`)
	adviceWords    = regexp.MustCompile(`(?i)\b(?:try|suggest|recommend|(?:could|can|would) you|you (?:could|can|should|might|may)|please)\b`)
)

const maxCommandBytes = 64 << 10

// Reader remembers the prose before a command, which tells one that was run from one that somebody suggests.
type Reader struct {
	lead       []byte // the last line that ends in a colon or a question mark
	leadNumber int
}

// NoteAdvice remembers a line that may introduce a suggested command.
func (s *Reader) NoteAdvice(number int, text []byte) {
	if MayLeadAdvice(text) {
		s.lead, s.leadNumber = append(s.lead[:0], text...), number
	}
}

// MayLeadAdvice reports whether a line, which is not empty, ends as one that introduces a command does.
func MayLeadAdvice(text []byte) bool {
	const maxLead = 512
	last := text[len(text)-1]
	return (last == ':' || last == '?') && len(text) <= maxLead
}

// advised reports whether the command on this line is one that somebody suggests.
func advised(in *format.Input, number int) bool {
	const reach = 3 // a blank line and a code fence may stand between
	s := format.State[Reader](in)
	if s.leadNumber == 0 || number > s.leadNumber+reach || !adviceWords.Match(s.lead) ||
		bytes.Contains(s.lead, []byte("I ")) && !bytes.Contains(s.lead, []byte("you")) {
		return false
	}
	s.leadNumber = number // the advice may run to several lines
	return true
}

// commandBlock is a command, which may go on after a backslash.
type commandBlock struct {
	words    []commandWord
	prompted bool
	host     string
	size     int
}

type commandWord struct {
	text string
	line parse.Line // without its text
	// source is the command's text on that line, and at is where the word starts in it.
	source string
	at     int
}

func readCommand(in *format.Input, l *format.Line) bool {
	block, text := &commandBlock{}, l.Body
	if match := format.SubmatchWith(text, "# ncclscope ", collectHeading); match != nil {
		in.NoteMachine(match[1], l.Line)
		block.prompted, text = true, match[2]
	} else if match := shellPrompt.FindStringSubmatch(text); match != nil {
		block.prompted, block.host, text = true, match[1]+match[2], text[len(match[0]):]
	} else if match := format.SubmatchWith(text, "launch.py:", deepSpeedSetting); match != nil {
		_, text, _ = strings.Cut(text, match[0])
	} else {
		text = strings.Trim(text, " \t`")
	}
	if first, _, _ := strings.Cut(text, " "); !block.prompted && !assignment.MatchString(first) && !isProgram(first) {
		return noteProgram(in, l.Body)
	}
	continues := block.add(text, l.Line)
	if !block.prompted && !block.isCommand() || !block.prompted && advised(in, l.Number) {
		return noteProgram(in, l.Body)
	}
	if strings.HasPrefix(l.Body, "# ncclscope ") {
		in.CopyAs(l.Body)
	} else {
		block.copyLine(in, 0, true, continues)
	}
	if continues {
		in.Open(l, block, 0)
		return true
	}
	block.Finish(in)
	if words := block.texts(); len(words) == 2 && words[0] == "ulimit" {
		listing.ExpectLimit(in, l, words[1])
	}
	return true
}

// add takes a line's words, and reports whether the command goes on.
func (b *commandBlock) add(text string, line parse.Line) bool {
	if b.size += len(text); b.size > maxCommandBytes {
		return false
	}
	line.Text = ""
	end := 0
	for _, word := range shellWords(strings.TrimSuffix(strings.TrimSpace(text), `\`)) {
		at := end + strings.Index(text[end:], word)
		end = at + len(word)
		if strings.HasPrefix(word, "#") {
			return false
		}
		unquoted := unquote(word)
		if n := len(b.words); n > 0 && b.words[n-1].text == "-c" && strings.Contains(unquoted, " ") && len(unquoted) < len(word) {
			b.add(word[1:len(word)-1], line) // bash -c "…"
		} else if word != `\` {
			b.words = append(b.words, commandWord{strings.TrimSuffix(unquoted, ";"), line, text, at})
		}
	}
	return strings.HasSuffix(strings.TrimSpace(text), `\`)
}

// shellWords splits at the spaces outside quotes. A quote that is never closed is a word by itself.
func shellWords(text string) (words []string) {
	start := 0
	endWord := func(end int) {
		if end > start {
			words = append(words, text[start:end])
		}
		start = end + 1
	}
	for at := 0; at < len(text); at++ {
		switch c := text[at]; c {
		case ' ', '\t':
			endWord(at)
		case '\'', '"':
			if length := strings.IndexByte(text[at+1:], c); length >= 0 {
				at += length + 1
			} else {
				endWord(at)
				words = append(words, string(c))
			}
		}
	}
	endWord(len(text))
	return words
}

// unquote removes the quotes of a word from shellWords.
func unquote(word string) string {
	if !strings.ContainsAny(word, `'"`) {
		return word
	}
	return quotedPart.ReplaceAllString(word, "$1$2")
}

func (b *commandBlock) Take(in *format.Input, l *format.Line) bool {
	from := len(b.words)
	continues := in.Afford(l.Line) && b.add(l.Body, l.Line)
	if b.copyLine(in, from, false, continues); !continues {
		in.EndBlock(l.From.Speaker)
	}
	return true
}

func (b *commandBlock) texts() []string {
	texts := make([]string, len(b.words))
	for i, word := range b.words {
		texts[i] = word.text
	}
	return texts
}

// program returns the position of the first word that is no assignment.
func (b *commandBlock) program() int {
	i := slices.IndexFunc(b.words, func(word commandWord) bool { return !assignment.MatchString(word.text) })
	if i < 0 {
		return len(b.words)
	}
	return i
}

// isCommand tells a line without a prompt from a sentence that starts like one, as in "NCCL_P2P_DISABLE=1 fixes it".
func (b *commandBlock) isCommand() bool {
	words, first := b.texts(), b.program()
	if first == len(words) {
		return first > 0 && !strings.HasSuffix(words[first-1], ".") && !strings.HasSuffix(words[first-1], "?")
	}
	name := words[first]
	if len(words) == 2 && words[0] == "NCCL_NET=AWS" { // env does not quote, and no other usual value has a space
		b.words = b.words[:1]
		b.words[0].text += " " + name
		return true
	}
	known := isProgram(name) || strings.HasPrefix(name, "/") && first > 0
	return known && !slices.ContainsFunc(words[first+1:], func(word string) bool {
		return slices.Contains(proseWords, word)
	})
}

func isProgram(word string) bool {
	return launcherName.MatchString(path.Base(word)) || listingProgram.MatchString(word) || nccltests.IsProgram(word) ||
		strings.HasPrefix(word, "./") || word == "-x"
}

// proseWords are common in sentences and never a command's argument.
var proseWords = []string{
	"the", "is", "are", "was", "and", "but", "with", "it", "to", "of", "that", "has", "does", "did", "not", "gives",
	"shows", "works", "helps", "on", "for",
}

// settings returns the NCCL variables that the command sets to a value that can be known.
func (b *commandBlock) settings() []parsed.Setting {
	var settings []parsed.Setting
	for i := range b.words {
		for _, setting := range b.settingsOf(i) {
			settings = format.WithSetting(settings, setting)
		}
	}
	return settings
}

func (b *commandBlock) settingsOf(i int) (settings []parsed.Setting) {
	word := b.words[i]
	if !strings.Contains(word.text, "CCL_") {
		return nil
	}
	text := strings.TrimPrefix(word.text, "--env=")
	takesValue := i > 0 && i+1 < len(b.words) && slices.Contains([]string{"-genv", "-env", "setenv"}, b.words[i-1].text)
	if takesValue && !strings.Contains(text, "=") {
		text += "=" + b.words[i+1].text
	}
	texts := assignmentsIn(text)
	if list, ok := strings.CutPrefix(text, "--export="); ok { // srun
		texts = strings.Split(list, ",")
	}
	// A word that is all in quotes may be a whole command, for ssh or a container.
	mayBeCommand := strings.IndexByte(`'"`, word.source[word.at]) >= 0
	for _, text := range texts {
		name, value, ok := strings.Cut(text, "=")
		if mayBeCommand && value != "AWS Libfabric" {
			value, _, _ = strings.Cut(value, " ")
		}
		value, _, _ = strings.Cut(value, `\n`) // an escaped line end leads to the next variable
		if ok && format.IsVariable(name) && !strings.ContainsAny(value, "$`") {
			settings = append(settings,
				parsed.Setting{Name: name, Value: format.Shortened(value), Line: word.quote(name, value)})
		}
	}
	return settings
}

// The programs that only name a test program, or only quote a variable.
var (
	filePrograms    = []string{"ldd", "ls", "file", "make", "cp", "which"}
	quotingPrograms = []string{"echo", "grep", "sed"}
)

func (b *commandBlock) Finish(in *format.Input) {
	words := b.texts()
	if len(words) == 0 {
		return
	}
	test := slices.IndexFunc(words, nccltests.IsProgram)
	switch {
	case words[0] == "unset":
		in.Env.Unset(words[1:])
	case test >= 0 && !slices.Contains(filePrograms, words[0]):
		nccltests.NoteCommand(in, words[test:], b.settings(), launched(words[:test]), b.quoteTest(test))
	case !slices.Contains(quotingPrograms, words[0]):
		for _, setting := range b.settings() {
			in.Env.Export(setting)
		}
		b.noteListing(in)
	}
}

// listing returns the words of a command such as lspci, and the host that it ran on. It returns none for any other.
func (b *commandBlock) listing() (host string, words []string) {
	host, words = b.host, b.texts()
	if len(words) > 2 && words[0] == "ssh" && !strings.HasPrefix(words[1], "-") {
		host, words = words[1][strings.IndexByte(words[1], '@')+1:], strings.Fields(strings.Join(words[2:], " "))
	}
	if len(words) > 1 && words[0] == "sudo" {
		words = words[1:]
	}
	if len(words) == 0 || !listingProgram.MatchString(path.Base(words[0])) {
		return "", nil
	}
	return host, words
}

// noteListing ties the output of such a command to its host.
func (b *commandBlock) noteListing(in *format.Input) {
	host, words := b.listing()
	if len(words) > 0 && host != "localhost" {
		line := b.words[0].line
		line.Text = path.Base(words[0])
		in.NoteMachine(host, line)
	}
	if len(words) > 2 && words[1] == "topo" {
		in.TopoOptions = strings.Join(words[2:], " ")
	}
}

// Close lists the variables that hold for the whole file.
func Close(in *format.Input) {
	if settings := in.Env.Close(nccltests.PendingSettings(in)); len(settings) > 0 {
		in.Docs.Settings = append(in.Docs.Settings, settings...)
		in.Found(parse.KindSettings)
	}
}
