package parse

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var commandKeywords = keywordsOf("NCCL_", "RCCL_", `NCCL\_`, "_perf", "mpirun", "mpiexec", "srun ", "torchrun", "ncclscope collect on",
	"nvidia-smi", "rocm-smi", "amd-smi", "lspci", "ibstat", "ibv_devinfo", "lsmod", "dmesg", "ulimit", "nccl.conf")

var (
	shellPrompt = regexp.MustCompile(`^\s*(?:\([\w.-]+\) )?(?:\[[\w.-]+@([\w.-]+)[^\]]*\]\s?[$#]|[\w.-]+@([\w.-]+)(?::[^$#]*| \S+ )?[$#%]|bash-[\d.]+[$#]|\$|\++|%)\s+`)
	// What ncclscope collect writes at the top of each file.
	collectHeading = regexp.MustCompile(`^# ncclscope collect on (\S+): (.*)`)
	// DeepSpeed's launcher lists the variables that it passes on.
	deepSpeedSetting = regexp.MustCompile(`launch\.py:\d+:main\] \d+ `)
	quotedPart       = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	assignment       = regexp.MustCompile(`^[A-Za-z_]\w*=`)
	ncclVariable     = regexp.MustCompile(`^\w*[NR]CCL_\w+$`)
	testProgramName  = regexp.MustCompile(`(?:^|[^\w])(all_reduce|all_gather|reduce_scatter|broadcast|reduce|alltoallv?|sendrecv|gather|scatter|hypercube)_perf(?:_mpi)?\b`)
	launcherName     = regexp.MustCompile(`^(?:mpirun|mpiexec(?:\.hydra)?|orterun|srun|sbatch|salloc|jsrun|aprun|flux|torchrun|deepspeed|horovodrun|accelerate|python[\d.]*|` +
		`vllm|docker|podman|singularity|apptainer|enroot|numactl|nsys|bash|sh|env|sudo|time|timeout|nohup|ssh|pdsh|export|declare|setenv|unset|ENV)$`)
	listingProgram = regexp.MustCompile(`^(?:nvidia-smi|rocm-smi|amd-smi|lspci|ibstat|ibstatus|ibv_devinfo|lsmod|dmesg|ulimit)$`)
	adviceWords    = regexp.MustCompile(`(?i)\b(?:try|suggest|recommend|(?:could|can|would) you|you (?:could|can|should|might|may)|please)\b`)
)

const (
	maxCommandBytes = 64 << 10
	maxSettings     = 512
)

// shellReader follows pasted commands, scripts and nccl.conf.
type shellReader struct {
	exported    []Setting // in effect now
	sinceRun    []string  // variables first exported since the last test began
	runsStarted bool
	changed     map[string]bool // variables that had several values, or were first set between runs
	topoOptions string

	lead       []byte // the last line that ends in a colon or a question mark
	leadNumber int
}

// noteAdvice remembers a line that may introduce a suggested command.
func (s *shellReader) noteAdvice(number int, text []byte) {
	if mayLeadAdvice(text) {
		s.lead, s.leadNumber = append(s.lead[:0], text...), number
	}
}

func mayLeadAdvice(text []byte) bool {
	const maxLead = 512
	last := text[len(text)-1]
	return (last == ':' || last == '?') && len(text) <= maxLead
}

// advised reports whether the command on this line is one that somebody suggests.
func (d *documentReader) advised(number int) bool {
	const reach = 3 // a blank line and a code fence may stand between
	s := &d.shell
	if s.leadNumber == 0 || number > s.leadNumber+reach || !adviceWords.Match(s.lead) || bytes.Contains(s.lead, []byte("I ")) && !bytes.Contains(s.lead, []byte("you")) {
		return false
	}
	d.markUsed(s.leadNumber)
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
	line Line
}

func (d *documentReader) readCommand(l *docLine) bool {
	block, text := &commandBlock{}, l.body
	if match := submatchWith(text, "# ncclscope ", collectHeading); match != nil {
		d.noteMachine(match[1], l.Line)
		block.prompted, text = true, match[2]
	} else if match := shellPrompt.FindStringSubmatch(text); match != nil {
		block.prompted, block.host, text = true, match[1]+match[2], text[len(match[0]):]
	} else if match := submatchWith(text, "launch.py:", deepSpeedSetting); match != nil {
		_, text, _ = strings.Cut(text, match[0])
	} else {
		text = strings.Trim(text, " \t`")
	}
	if first, _, _ := strings.Cut(text, " "); !block.prompted && !assignment.MatchString(first) && !isProgram(first) {
		return d.noteTestProgram(l.body)
	}
	continues := block.add(text, l.Line)
	if !block.prompted && !block.isCommand() || !block.prompted && d.advised(l.Number) {
		return d.noteTestProgram(l.body)
	}
	if continues {
		d.open(l, block, 0)
		return true
	}
	block.finish(d)
	if words := block.texts(); len(words) == 2 && words[0] == "ulimit" && (words[1] == "-l" || words[1] == "-n") {
		d.open(l, map[string]*limitBlock{"-l": {"memlock", 1024}, "-n": {"nofile", 1}}[words[1]], 0)
	}
	return true
}

// add takes a line's words, and reports whether the command goes on.
func (b *commandBlock) add(text string, line Line) bool {
	if b.size += len(text); b.size > maxCommandBytes {
		return false
	}
	for _, word := range shellWords(strings.TrimSuffix(strings.TrimSpace(text), `\`)) {
		if strings.HasPrefix(word, "#") {
			return false
		}
		unquoted := unquote(word)
		if n := len(b.words); n > 0 && b.words[n-1].text == "-c" && strings.Contains(unquoted, " ") && len(unquoted) < len(word) {
			b.add(word[1:len(word)-1], line) // bash -c "…"
		} else if word != `\` {
			b.words = append(b.words, commandWord{strings.TrimSuffix(unquoted, ";"), line})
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

func (b *commandBlock) take(d *documentReader, l *docLine) bool {
	if !d.afford(l.Line) || !b.add(l.body, l.Line) {
		d.endBlock(l.from.speaker)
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
		b.words = []commandWord{{words[0] + " " + name, b.words[0].line}}
		return true
	}
	known := isProgram(name) || strings.HasPrefix(name, "/") && first > 0
	return known && !slices.ContainsFunc(words[first+1:], func(word string) bool { return slices.Contains(proseWords, word) })
}

func isProgram(word string) bool {
	return launcherName.MatchString(path.Base(word)) || listingProgram.MatchString(word) || isTestProgram(word) ||
		strings.HasPrefix(word, "./") || word == "-x"
}

func isTestProgram(word string) bool { return submatchWith(word, "_perf", testProgramName) != nil }

// proseWords are common in sentences and never a command's argument.
var proseWords = []string{"the", "is", "are", "was", "and", "but", "with", "it", "to", "of", "that", "has", "does", "did", "not", "gives", "shows", "works", "helps", "on", "for"}

// settings returns the NCCL variables that the command sets to a value that can be known.
func (b *commandBlock) settings() []Setting {
	var settings []Setting
	for i, word := range b.words {
		texts := []string{word.text}
		if list, ok := strings.CutPrefix(word.text, "--export="); ok { // srun
			texts = strings.Split(list, ",")
		} else if rest, ok := strings.CutPrefix(word.text, "--env="); ok {
			texts[0] = rest
		} else if i > 0 && i+1 < len(b.words) && slices.Contains([]string{"-genv", "-env", "setenv"}, b.words[i-1].text) && !strings.Contains(word.text, "=") {
			texts[0] += "=" + b.words[i+1].text
		}
		for _, text := range texts {
			name, value, ok := strings.Cut(text, "=")
			if ok && strings.Contains(name, "CCL_") && ncclVariable.MatchString(name) && !strings.ContainsAny(value, "$`") {
				settings = withSetting(settings, Setting{Name: name, Value: shortened(value), Line: word.line})
			}
		}
	}
	return settings
}

// withSetting returns settings with one replaced or added. It never changes the slice it is given.
func withSetting(settings []Setting, setting Setting) []Setting {
	i := slices.IndexFunc(settings, func(other Setting) bool { return other.Name == setting.Name })
	if i >= 0 && settings[i].Value == setting.Value || i < 0 && len(settings) >= maxSettings {
		return settings
	}
	if i < 0 {
		return append(slices.Clip(settings), setting)
	}
	settings = slices.Clone(settings)
	settings[i] = setting
	return settings
}

func (b *commandBlock) finish(d *documentReader) {
	words := b.texts()
	if len(words) == 0 {
		return
	}
	test := slices.IndexFunc(words, isTestProgram)
	switch {
	case words[0] == "unset":
		d.shell.unset(words[1:])
	case test >= 0 && !slices.Contains([]string{"ldd", "ls", "file", "make", "cp", "which"}, words[0]):
		d.endRuns()
		d.noteTestProgram(words[test])
		next := &d.tests.next
		next.Command, next.own, next.Registered = b.words[0].line, b.settings(), registersBuffers(words[test+1:])
	case !slices.Contains([]string{"echo", "grep", "sed"}, words[0]):
		for _, setting := range b.settings() {
			d.shell.export(setting)
		}
		b.noteListing(d, words)
	}
}

// noteListing ties the output of a command such as lspci to the host in its prompt.
func (b *commandBlock) noteListing(d *documentReader, words []string) {
	host := b.host
	if len(words) > 2 && words[0] == "ssh" && !strings.HasPrefix(words[1], "-") {
		host, words = words[1][strings.IndexByte(words[1], '@')+1:], strings.Fields(strings.Join(words[2:], " "))
	}
	if len(words) > 1 && words[0] == "sudo" {
		words = words[1:]
	}
	if len(words) == 0 || !listingProgram.MatchString(path.Base(words[0])) {
		return
	}
	if host != "localhost" {
		d.noteMachine(host, b.words[0].line)
	}
	if len(words) > 2 && words[1] == "topo" {
		d.shell.topoOptions = strings.Join(words[2:], " ")
	}
}

func registersBuffers(options []string) bool {
	for i, option := range options {
		value, short := strings.CutPrefix(option, "-R")
		if long, ok := strings.CutPrefix(option, "--local_register"); ok {
			value = strings.TrimPrefix(long, "=")
		} else if !short {
			continue
		}
		if value == "" && i+1 < len(options) {
			value = options[i+1]
		}
		return value == "1" || value == "2"
	}
	return false
}

// noteTestProgram remembers the nccl-tests programs that a text names, for the table to come.
func (d *documentReader) noteTestProgram(text string) bool {
	const maxHints = 16
	if !strings.Contains(text, "_perf") {
		return false
	}
	matches := testProgramName.FindAllStringSubmatch(text, maxHints)
	if len(matches) > 0 && d.tests.row != nil && d.tests.row.halves > 0 {
		d.settleRow() // it belongs to the table before
	}
	next := &d.tests.next
	for _, match := range matches {
		if collective, ok := CollectiveNamed(match[1]); ok {
			next.hints = append(next.hints[max(len(next.hints)+1-maxHints, 0):], collective)
		} else {
			next.program = cmp.Or(next.program, match[1])
		}
	}
	return len(matches) > 0
}

func (s *shellReader) export(setting Setting) {
	i := slices.IndexFunc(s.exported, func(other Setting) bool { return other.Name == setting.Name })
	if i >= 0 && s.exported[i].Value != setting.Value && s.runsStarted {
		s.noteChange(setting.Name)
	} else if i < 0 && s.runsStarted && len(s.sinceRun) < maxSettings {
		s.sinceRun = append(s.sinceRun, setting.Name)
	}
	s.exported = withSetting(s.exported, setting)
}

func (s *shellReader) unset(names []string) {
	s.exported = slices.DeleteFunc(slices.Clone(s.exported), func(setting Setting) bool { return slices.Contains(names, setting.Name) })
}

func (s *shellReader) noteChange(name string) {
	if s.changed == nil {
		s.changed = map[string]bool{}
	}
	s.changed[name] = true
}

// start gives a run the variables in effect, under those of its own command.
func (s *shellReader) start(run *testRun) {
	s.runsStarted = true
	for _, name := range s.sinceRun {
		s.noteChange(name)
	}
	s.sinceRun = nil
	run.Settings = s.exported
	for _, setting := range run.own {
		run.Settings = withSetting(run.Settings, setting)
	}
}

// closeShell lists the variables that hold for the whole file.
func (d *documentReader) closeShell() {
	s := &d.shell
	for _, setting := range d.tests.next.own { // of a command whose output is elsewhere
		if !s.runsStarted {
			s.export(setting)
		}
	}
	for _, setting := range s.exported {
		if !s.changed[setting.Name] {
			d.docs.Settings = append(d.docs.Settings, setting)
			d.found(KindSettings)
		}
	}
}
