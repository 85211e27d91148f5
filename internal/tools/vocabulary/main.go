// Command vocabulary lists the single words that NCCL, its plugins and the formats around them print, for
// internal/redact/vocabulary.txt. Only such words survive a redaction. Run it on Linux, at the root of this repository:
//
//	go run ./internal/tools/vocabulary nccl/.git:v2.30.7-1 rccl/.git:HEAD ... > internal/redact/vocabulary.txt
//
// Each argument is a git directory and a revision. The readers' own patterns and Linux's error texts are added.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

var (
	literal = regexp.MustCompile("\"(?:[^\"\\\\\n]|\\\\.)*\"|`[^`\n]*`")
	// placeholder fits printf's conversions, and the escapes of C and of regular expressions.
	placeholder = regexp.MustCompile(`%[-+#0-9.*']*(?:hh|h|ll|l|z|j|t|L)?[a-zA-Z%]|\\.`)
	word        = regexp.MustCompile(`[a-z][a-z0-9]*`)
)

func main() {
	words := map[string]bool{}
	add := func(text string) {
		for _, found := range word.FindAllString(strings.ToLower(placeholder.ReplaceAllString(text, " ")), -1) {
			const longest = 32
			if len(found) > 1 && len(found) <= longest {
				words[found] = true
			}
		}
	}
	addLiterals := func(args ...string) {
		source, err := exec.Command("git", args...).Output()
		if err != nil {
			log.Fatalf("git %s: %v", strings.Join(args, " "), err)
		}
		for _, text := range literal.FindAllString(string(source), -1) {
			add(text)
		}
	}
	for _, argument := range os.Args[1:] {
		dir, revision, _ := strings.Cut(argument, ":")
		addLiterals("--git-dir", dir, "grep", "-h", `"`, revision, "--", "*.c", "*.cc", "*.cpp", "*.cu", "*.h",
			":!*test/*", ":!*tools/*", ":!*example*", ":!*contrib/*")
	}
	addLiterals("grep", "-h", "-e", `"`, "-e", "`", "--", "internal/format", "internal/scan", "internal/unwrap",
		"parse", "internal/parsed", ":!*_test.go", ":!*testdata*")
	const lastErrno = 133
	for errno := range syscall.Errno(lastErrno + 1) {
		add(errno.Error())
	}
	fmt.Println("# Written by internal/tools/vocabulary.")
	line := ""
	for _, found := range slices.Sorted(maps.Keys(words)) {
		if len(line)+len(found) >= 120 {
			fmt.Println(strings.TrimSpace(line))
			line = ""
		}
		line += found + " "
	}
	fmt.Println(strings.TrimSpace(line))
}
