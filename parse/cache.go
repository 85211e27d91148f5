package parse

import (
	"sync"
)

// maxCached bounds each cache. A full one is emptied.
const maxCached = 2048

func remember[V any](cache *map[string]V, key []byte, value V) {
	if *cache == nil {
		*cache = map[string]V{}
	} else if len(*cache) >= maxCached {
		clear(*cache)
	}
	if len(key) <= maxMessageBytes {
		(*cache)[string(key)] = value
	}
}

// sharedCache keeps what a grammar has made of texts, for all cores and inputs. Nobody may change its values.
type sharedCache[V any] struct {
	mutex  sync.Mutex
	byText map[string]V
}

func (c *sharedCache[V]) get(text string, read func() V) V {
	c.mutex.Lock()
	value, ok := c.byText[text]
	c.mutex.Unlock()
	if ok {
		return value
	}
	value = read()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	remember(&c.byText, []byte(text), value)
	return value
}
