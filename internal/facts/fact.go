// Package facts holds values together with how they are known.
package facts

import "github.com/ncclscope/ncclscope/parse"

// Origin says how a value is known. A greater Origin is firmer.
type Origin uint8

// The origins, weakest first.
const (
	Unknown Origin = iota
	Assumed        // our guess, which the output must own up to
	Derived        // follows from other values
	Given          // stated by the user, with --assume or --env
	Logged         // stands in an input
)

// String returns the origin in lower case.
func (o Origin) String() string {
	return [...]string{"unknown", "assumed", "derived", "given", "logged"}[min(o, Logged)]
}

// Fact is a value together with how it is known. The zero Fact is unknown.
type Fact[T any] struct {
	Value  T
	Origin Origin
	Line   parse.Line // where an input shows it, if one does
}

// Known reports whether there is a value, even an assumed one.
func (f Fact[T]) Known() bool { return f.Origin != Unknown }

// Firm reports whether there is a value that is not our guess.
func (f Fact[T]) Firm() bool { return f.Origin > Assumed }

// Or returns f if it is known, and other if not.
func (f Fact[T]) Or(other Fact[T]) Fact[T] {
	if f.Known() {
		return f
	}
	return other
}

// FromLog returns a value that stands on a line of an input.
func FromLog[T any](value T, line parse.Line) Fact[T] {
	return Fact[T]{Value: value, Origin: Logged, Line: line}
}

// Derive returns a value that follows from others.
func Derive[T any](value T) Fact[T] { return Fact[T]{Value: value, Origin: Derived} }

// Assume returns a value that is our guess.
func Assume[T any](value T) Fact[T] { return Fact[T]{Value: value, Origin: Assumed} }

// FromUser returns a value that a flag states.
func FromUser[T any](value T) Fact[T] { return Fact[T]{Value: value, Origin: Given} }
