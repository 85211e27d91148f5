// Package hostlist reads and writes Slurm's host lists, such as "gpu[01-04,12],login1".
package hostlist

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxHosts bounds what one list may stand for.
const MaxHosts = 1 << 16

// ErrTooMany is the refusal of a list that stands for more than MaxHosts names.
var ErrTooMany = fmt.Errorf("the list stands for more than %d hosts", MaxHosts)

// Expand returns the names that a list stands for, in its order. Commas or white space separate its items, and an
// item may hold several pairs of brackets: "rack[1-2]-node[1-8]".
func Expand(list string) ([]string, error) {
	var names []string
	for _, item := range splitItems(list) {
		expanded, err := expandItem(item, MaxHosts-len(names))
		if err != nil {
			return nil, err
		}
		names = append(names, expanded...)
	}
	return names, nil
}

func splitItems(list string) []string {
	var items []string
	start, inBrackets := 0, false
	for at, c := range list + "," {
		switch {
		case c == '[' || c == ']':
			inBrackets = c == '['
		case at == len(list) || !inBrackets && strings.ContainsRune(", \t\r\n", c):
			if at > start {
				items = append(items, list[start:at])
			}
			start = at + 1
		}
	}
	return items
}

// maxNameBytes is the longest name that DNS allows.
const maxNameBytes = 255

func expandItem(item string, room int) ([]string, error) {
	names := []string{""}
	for rest := item; rest != ""; {
		text, after, opened := strings.Cut(rest, "[")
		numbers := []string{""}
		ranges, after, closed := strings.Cut(after, "]")
		if opened != closed || strings.Contains(text, "]") {
			return nil, fmt.Errorf("the brackets of %q do not match", item)
		}
		if opened {
			var err error
			if numbers, err = expandRanges(ranges); err != nil {
				return nil, err
			}
		}
		if len(names)*len(numbers) > room {
			return nil, ErrTooMany
		}
		if len(names[0])+len(text) > maxNameBytes {
			return nil, fmt.Errorf("a host name is longer than %d bytes", maxNameBytes)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+text+number)
			}
		}
		names, rest = longer, after
	}
	return names, nil
}

// expandRanges reads "08-10,12". The first number of a range gives the width of all.
func expandRanges(ranges string) ([]string, error) {
	var numbers []string
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 32)
		last, errLast := strconv.ParseUint(to, 10, 32)
		if errFirst != nil || errLast != nil || last < first || len(from) > maxNameBytes {
			return nil, fmt.Errorf("%q is not a number or a rising range", span)
		}
		if last-first >= uint64(MaxHosts-len(numbers)) {
			return nil, ErrTooMany
		}
		for number := first; number <= last; number++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), number))
		}
	}
	return numbers, nil
}

// IsPlain reports whether a name can stand in a list, and in a shell script, as it is.
func IsPlain(name string) bool {
	isOther := func(r rune) bool {
		alphanumeric := r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
		return !alphanumeric && !strings.ContainsRune("_-.", r)
	}
	return name != "" && name[0] != '-' && name[0] != '.' && !strings.ContainsFunc(name, isOther)
}

// numbered is a name split before the number that ends it.
type numbered struct {
	stem, digits string
	number       uint64
}

func split(name string) numbered {
	stem := strings.TrimRight(name, "0123456789")
	number, err := strconv.ParseUint(name[len(stem):], 10, 32)
	if err != nil {
		return numbered{stem: name}
	}
	return numbered{stem, name[len(stem):], number}
}

// Compare orders names as people do, with node9 before node10.
func Compare(a, b string) int {
	x, y := split(a), split(b)
	return cmp.Or(cmp.Compare(x.stem, y.stem), cmp.Compare(len(x.digits), len(y.digits)),
		cmp.Compare(x.number, y.number))
}

// Sorted returns each name once, in the order of Compare.
func Sorted(names []string) []string {
	return slices.Compact(slices.SortedFunc(slices.Values(names), Compare))
}

// Compress writes a list that stands for exactly these names, which must be plain. It leaves none out.
func Compress(names []string) string {
	var all []numbered
	for _, name := range Sorted(names) {
		all = append(all, split(name))
	}
	var items []string
	for len(all) > 0 {
		count := 1
		for all[0].digits != "" && count < len(all) && all[count].stem == all[0].stem {
			count++
		}
		if count == 1 {
			items = append(items, all[0].stem+all[0].digits)
		} else {
			items = append(items, all[0].stem+"["+compressNumbers(all[:count])+"]")
		}
		all = all[count:]
	}
	return strings.Join(items, ",")
}

func compressNumbers(names []numbered) string {
	var ranges []string
	for len(names) > 0 {
		first, count := names[0], 1
		for count < len(names) &&
			names[count].digits == fmt.Sprintf("%0*d", len(first.digits), first.number+uint64(count)) {
			count++
		}
		if count == 1 {
			ranges = append(ranges, first.digits)
		} else {
			ranges = append(ranges, first.digits+"-"+names[count-1].digits)
		}
		names = names[count:]
	}
	return strings.Join(ranges, ",")
}
