package facts

import (
	"strconv"
	"strings"
)

// Env holds NCCL's variables by name. Processes with equal variables may share one, so clone it before a change.
type Env map[string]Fact[string]

// Int returns a numeric variable, read as NCCL reads it: decimal, 0x or octal, with the fallback for anything else.
func (e Env) Int(name string, fallback int) int {
	n, err := strconv.ParseInt(strings.TrimSpace(e[name].Value), 0, 0)
	if err != nil {
		return fallback
	}
	return int(n)
}
