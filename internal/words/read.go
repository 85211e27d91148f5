package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

const maxOperationBytes = 1 << 40

// ParseSize reads a size as nccl-tests does, where 1G is 2³⁰ bytes.
func ParseSize(text string) (int64, error) {
	number := strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), "B"), "I"))
	shift := 0
	if number != "" {
		if unit := strings.IndexByte("KMGT", number[len(number)-1]); unit >= 0 {
			number, shift = strings.TrimSpace(number[:len(number)-1]), 10*(unit+1)
		}
	}
	value, err := strconv.ParseFloat(number, 64)
	if bytes := math.Ldexp(value, shift); err == nil && bytes >= 1 && bytes <= maxOperationBytes {
		return int64(bytes), nil
	}
	return 0, fmt.Errorf("%q is not a size from 1 to 1T, such as 64K or 1G", text)
}

// Nearest returns the name that differs least from a mistyped one, whatever the case.
// It is empty if there are no names.
func Nearest(mistyped string, names []string) string {
	nearest, least := "", math.MaxInt
	for _, name := range names {
		if distance := levenshtein.ComputeDistance(strings.ToLower(mistyped), strings.ToLower(name)); distance < least {
			nearest, least = name, distance
		}
	}
	return nearest
}
