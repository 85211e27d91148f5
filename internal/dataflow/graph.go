// Package dataflow simulates actors that pass messages through bounded queues
// over shared links. It knows nothing of NCCL.
//
// A link serves transfers in the order in which they start, and those that
// start at the same instant share it and end together. No rule depends on an
// actor's number and time is an integer, so actors in like positions behave
// exactly alike, and Fold can run one in place of them all.
package dataflow

import "math"

// Time is in picoseconds.
type Time int64

// FromMicros converts microseconds.
func FromMicros(micros float64) Time { return Time(math.Round(micros * 1e6)) }

// Micros returns t in microseconds.
func (t Time) Micros() float64 { return float64(t) / 1e6 }

// Cost is the time that a message takes: a fixed part, and a part for each byte.
type Cost struct {
	Fixed   Time
	PerByte float64 // picoseconds
}

// AtRate returns the cost of moving bytes at a rate in GB/s.
func AtRate(gbps float64) Cost { return Cost{PerByte: 1e3 / gbps} }

func (c Cost) of(bytes int64) Time { return c.Fixed + Time(c.PerByte*float64(bytes)) }

// Use is the claim that each message of a queue lays on one link.
type Use struct {
	Link int32
	// Others is how many more queues, which the graph leaves out, lay the same claim at the same instants.
	Others int32
	Cost   Cost
}

// MaxSlots is the most messages that a queue can hold.
const MaxSlots = 8

// Queue carries messages from one actor to another.
type Queue struct {
	From, To int
	// Push is paid in the sender's step, and Pull in the receiver's.
	Push, Pull []Use
	// Latency delays each message, and each freed slot on its way back.
	Latency Time
	Slots   int
	// Grain, if not zero, lets the receiver start on so many of a message's bytes,
	// though it cannot end before the last.
	Grain int64
}

// Relay is the role of an actor with no program. It passes on whatever all its
// inputs bring, and does not wait for one message to leave before it takes the next.
const Relay = -1

// Actor runs the program of its role, one step after another.
type Actor struct {
	Role  int
	Start Time // of its first step, at the earliest
	Cost  Cost // of a step, if no link is slower
}

// Graph is a set of actors, the queues between them and the links under those.
type Graph struct {
	Actors []Actor
	Queues []Queue
	// Links holds a label for each link. Fold keeps links with different labels apart.
	Links []int
}

// Step is a run of like steps in a program. Each takes a message from every
// queue into the actor if Receive is set, and puts one in every queue out of it if Send is set.
type Step struct {
	Receive, Send bool
	Count         int
	Bytes         int64
	Label         int // for the observer
}
