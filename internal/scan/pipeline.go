package scan

import (
	"context"
	"runtime"
	"sync"
)

// maxWorkers is where more cores stop helping, since delivery is sequential.
const maxWorkers = 8

// pipeline reads a long input on several cores. Each worker reads a block and scans it, and whoever
// finishes the oldest block delivers all that are ready. So no core sleeps while there is work.
type pipeline struct {
	sequencer *sequencer
	stop      context.CancelCauseFunc
	// room holds a token for each block that is read and not yet delivered.
	room chan struct{}

	reading sync.Mutex
	source  *blockSource

	ordering   sync.Mutex
	pending    []*block // in the input's order
	delivering bool
}

func readInParallel(ctx context.Context, source *blockSource, seq *sequencer) error {
	const blocksPerWorker = 3
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	p := &pipeline{sequencer: seq, stop: stop, source: source, room: make(chan struct{}, blocksPerWorker*workers)}
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			known := memories.Get().(*memory)
			defer memories.Put(known)
			for b := p.next(ctx); b != nil; b = p.next(ctx) {
				b.scan(known)
				p.finish(ctx, b)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// next returns a block to scan, or nil where the reading is over.
func (p *pipeline) next(ctx context.Context) *block {
	select {
	case p.room <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	p.reading.Lock()
	defer p.reading.Unlock()
	if p.source.done || ctx.Err() != nil {
		<-p.room
		return nil
	}
	b := p.source.next()
	p.ordering.Lock()
	defer p.ordering.Unlock()
	p.pending = append(p.pending, b)
	return b
}

func (p *pipeline) finish(ctx context.Context, b *block) {
	p.ordering.Lock()
	defer p.ordering.Unlock()
	if b.scanned = true; p.delivering {
		return
	}
	p.delivering = true
	for len(p.pending) > 0 && p.pending[0].scanned && ctx.Err() == nil {
		oldest := p.pending[0]
		p.pending = p.pending[1:]
		p.ordering.Unlock()
		if err := p.sequencer.deliver(oldest); err != nil {
			p.stop(err)
		}
		<-p.room
		p.ordering.Lock()
	}
	p.delivering = false
}
