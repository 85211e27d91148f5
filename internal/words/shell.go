package words

import "strings"

// ShellWord makes text from an input safe as one word of a command that a reader may paste into a shell.
func ShellWord(text string) string {
	text = Printable(text)
	special := func(r rune) bool {
		alphanumeric := r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
		return !alphanumeric && !strings.ContainsRune("_-.,:/+@=", r)
	}
	// zsh expands a word that starts with an equals sign, as NCCL_IB_HCA's values may.
	if text != "" && text[0] != '=' && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
