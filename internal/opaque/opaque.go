// Package opaque lets a package of the library hand out an internal value without showing its fields or methods.
package opaque

// Of holds a T. A public type that is defined as Of[T] shows only the methods that it declares itself.
type Of[T any] struct{ value *T }

// Seal wraps a value in the public type Handle.
func Seal[Handle ~struct{ value *T }, T any](value *T) *Handle { return &Handle{value} }

// Open returns the value that a handle was sealed with.
func Open[Handle ~struct{ value *T }, T any](handle *Handle) *T { return Of[T](*handle).value }
