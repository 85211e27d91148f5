package parse

import (
	"fmt"
	"strconv"
	"strings"
)

// Version is an NCCL release as NCCL_VERSION_CODE counts it from 2.9 on:
// 2.21.5 is 22105. Versions compare as numbers. Zero is unknown.
type Version int

// NewVersion returns the release major.minor.patch.
func NewVersion(major, minor, patch int) Version {
	return Version(major*10000 + minor*100 + patch)
}

// VersionNamed reads "2.21.5", "2.21", "v2.21.5-1" or "2.21.5+cuda12.4". A missing patch number is 0.
func VersionNamed(name string) (Version, bool) {
	name = strings.TrimPrefix(name, "v")
	if end := strings.IndexFunc(name, func(r rune) bool { return r != '.' && (r < '0' || r > '9') }); end >= 0 {
		name = name[:end]
	}
	parts := strings.Split(strings.TrimSuffix(name, "."), ".")
	if len(parts) < 2 {
		return 0, false
	}
	var numbers [3]int
	for i, part := range parts[:min(len(parts), len(numbers))] {
		n, err := strconv.Atoi(part)
		if err != nil || n > 99 {
			return 0, false
		}
		numbers[i] = n
	}
	return NewVersion(numbers[0], numbers[1], numbers[2]), numbers[0] > 0
}

// AtLeast reports whether v is major.minor.0 or later.
func (v Version) AtLeast(major, minor int) bool { return v >= NewVersion(major, minor, 0) }

// String returns "2.21.5".
func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100) }
