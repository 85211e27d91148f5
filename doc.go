// Package ncclscope tells why an NCCL job is slow or broken, from the files
// that it left behind. Analyze is the way in: it reads the inputs into one
// model, replays the job, runs the rules, applies their repairs, and replays again.
package ncclscope
