// Package words writes sizes, counts and lists as the output shows them.
package words

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Size writes a number of bytes in binary units: "4 GiB", "1.5 MiB".
func Size(bytes int64) string {
	value, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64) + " " + units[0]
}

// Figure writes a bandwidth or another estimate to about three digits: "480", "89.6", "4.31".
func Figure(value float64) string {
	switch {
	case value >= 99.95:
		return fmt.Sprintf("%.0f", value)
	case value >= 9.995:
		return fmt.Sprintf("%.1f", value)
	default:
		return fmt.Sprintf("%.2f", value)
	}
}

// Duration writes microseconds in the unit that suits them.
func Duration(micros float64) string {
	switch {
	case micros >= 1e6:
		return Figure(micros/1e6) + " s"
	case micros >= 1e3:
		return Figure(micros/1e3) + " ms"
	default:
		return Figure(micros) + " µs"
	}
}

// Count writes "1 node" or "2 nodes", for a noun whose plural ends in s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List writes "a", "a and b" or "a, b and c".
func List(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// Printable replaces what could steer a terminal: control characters, direction overrides and invalid bytes.
func Printable(text string) string {
	if PlainPrefix([]byte(text)) == len(text) {
		return text
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		default:
			return r
		}
	}, text)
}

// maxListed bounds a list of ranges, so that scattered members of a large job still fit in a line.
const maxListed = 8

// Ranks writes numbers as ranges: "0-7,12".
func Ranks(numbers []int) string { return ranges(numbers, 0) }

func ranges(numbers []int, width int) string {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	var parts []string
	for len(numbers) > 0 {
		if len(parts) == maxListed {
			parts = append(parts, fmt.Sprintf("… %d more", len(numbers)))
			break
		}
		run := 1
		for run < len(numbers) && numbers[run] == numbers[0]+run {
			run++
		}
		part := fmt.Sprintf("%0*d", width, numbers[0])
		if run > 1 {
			part += fmt.Sprintf("-%0*d", width, numbers[run-1])
		}
		parts, numbers = append(parts, part), numbers[run:]
	}
	return strings.Join(parts, ",")
}

// hostStem is a host name without its last number.
type hostStem struct {
	before, after string
	digits        int
}

// Hosts writes names as Slurm does: "node[003-017], login1".
func Hosts(names []string) string {
	numbers := map[hostStem][]int{}
	var stems []hostStem
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		stem, number := splitHost(cmp.Or(name, "an unnamed host"))
		if numbers[stem] == nil {
			stems = append(stems, stem)
		}
		numbers[stem] = append(numbers[stem], number)
	}
	var parts []string
	left := 0
	for _, stem := range stems {
		switch members := numbers[stem]; {
		case len(parts) == maxListed:
			left += len(members)
		case stem.digits == 0:
			parts = append(parts, stem.before)
		case len(members) == 1:
			parts = append(parts, stem.before+ranges(members, stem.digits)+stem.after)
		default:
			parts = append(parts, stem.before+"["+ranges(members, stem.digits)+"]"+stem.after)
		}
	}
	if left > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(parts, ", "), left)
	}
	return strings.Join(parts, ", ")
}

func splitHost(name string) (hostStem, int) {
	const digits = "0123456789"
	end := strings.LastIndexAny(name, digits) + 1
	start := len(strings.TrimRight(name[:end], digits))
	number, err := strconv.Atoi(name[start:end])
	// A letter straight after the digits makes them part of a hash or a hexadecimal address.
	if err != nil || end < len(name) && unicode.IsLetter(rune(name[end])) {
		return hostStem{before: name}, 0
	}
	return hostStem{before: name[:start], after: name[end:], digits: end - start}, number
}
