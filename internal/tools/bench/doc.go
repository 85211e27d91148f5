// Package bench holds the checks that run the built program: the benchmarks
// against grep, and the digest recipe on a real Slurm. See docs/performance.md.
package bench
