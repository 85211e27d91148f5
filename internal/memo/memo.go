// Package memo remembers what a grammar has made of a text, since the ranks of a job print much the same.
package memo

import (
	"sync"
)

// maxCached bounds each cache. A full one is emptied.
const maxCached = 2048

// maxKeyBytes keeps a freak line from being held for good.
const maxKeyBytes = 1200

// Remember adds to a bounded map that only one core uses.
func Remember[V any](cache *map[string]V, key []byte, value V) {
	if *cache == nil {
		*cache = map[string]V{}
	} else if len(*cache) >= maxCached {
		clear(*cache)
	}
	if len(key) <= maxKeyBytes {
		(*cache)[string(key)] = value
	}
}

// Cache keeps what a grammar has made of texts, for all cores and inputs. Nobody may change its values.
type Cache[V any] struct {
	mutex  sync.Mutex
	byText map[string]V
}

// Get returns the value for a text, and calls read if it has none.
func (c *Cache[V]) Get(text string, read func() V) V {
	c.mutex.Lock()
	value, ok := c.byText[text]
	c.mutex.Unlock()
	if ok {
		return value
	}
	value = read()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	Remember(&c.byText, []byte(text), value)
	return value
}
