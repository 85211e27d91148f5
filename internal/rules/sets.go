package rules

import "slices"

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// filter returns the items that pass a test.
func filter[T any](items []T, test func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if test(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// groupBy groups items by a key: the largest group first, and groups of one size in the order of their first items.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	place := map[K]int{}
	var groups [][]T
	for _, item := range items {
		k := key(item)
		if _, ok := place[k]; !ok {
			place[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[place[k]] = append(groups[place[k]], item)
	}
	slices.SortStableFunc(groups, func(a, b []T) int { return len(b) - len(a) })
	return groups
}
