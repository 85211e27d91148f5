package parse

import (
	"fmt"
)

// Version is an NCCL release as NCCL_VERSION_CODE counts it from 2.9 on:
// 2.21.5 is 22105. Versions compare as numbers. Zero is unknown.
type Version int

// NewVersion returns the release major.minor.patch.
func NewVersion(major, minor, patch int) Version {
	return Version(major*10000 + minor*100 + patch)
}

// AtLeast reports whether v is major.minor.0 or later.
func (v Version) AtLeast(major, minor int) bool { return v >= NewVersion(major, minor, 0) }

// String returns "2.21.5".
func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100) }
