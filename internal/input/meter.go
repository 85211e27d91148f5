package input

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
)

// meter counts the bytes that its readers deliver.
type meter struct {
	bytes    atomic.Int64 // a decompressor may read ahead on a goroutine of its own
	progress *progress
	// against, if set, counts the packed bytes that these came from.
	against *meter
}

// excess returns an error once the bytes have outgrown their packed form.
func (m *meter) excess() error {
	if count := m.bytes.Load(); m.against != nil && count > freeExpansion && count/maxExpansion > m.against.bytes.Load() {
		return limitError(fmt.Sprintf("it unpacks to more than %d times its size, which is the limit; unpack it first if it really is a log", maxExpansion))
	}
	return nil
}

func (m *meter) add(n int, err error) (int, error) {
	m.bytes.Add(int64(n))
	if m.progress != nil {
		m.progress.done.Add(int64(n))
	}
	if excess := m.excess(); excess != nil {
		return n, excess
	}
	return n, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

type readerAtFunc func([]byte, int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func (m *meter) reader(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) { return m.add(r.Read(p)) })
}

func (m *meter) readerAt(r io.ReaderAt) io.ReaderAt {
	return readerAtFunc(func(p []byte, offset int64) (int, error) { return m.add(r.ReadAt(p, offset)) })
}

// progressInterval is also how long a read may take before a bar appears.
var progressInterval = 500 * time.Millisecond

// progress draws a bar while files are read. A nil progress draws nothing.
type progress struct {
	done           atomic.Int64
	ended, cleared chan struct{}
}

func showProgress(terminal io.Writer, sources []source) *progress {
	if terminal == nil {
		return nil
	}
	p := &progress{ended: make(chan struct{}), cleared: make(chan struct{})}
	go p.draw(terminal, sources)
	return p
}

// draw ignores errors from the terminal: the read is worth finishing without a bar.
func (p *progress) draw(terminal io.Writer, sources []source) {
	defer close(p.cleared)
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	var bar *progressbar.ProgressBar
	var total int64
	for {
		select {
		case <-p.ended:
			if bar != nil {
				_ = bar.Clear()
			}
			return
		case <-ticker.C:
		}
		done := p.done.Load()
		if done == 0 {
			continue // waiting for a paste
		}
		if bar == nil {
			for _, s := range sources {
				total += s.size()
			}
			if total == 0 {
				total = -1 // a pipe: the bar shows only how much has come
			}
			bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(terminal),
				progressbar.OptionSetDescription("Reading"),
				progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionSetWidth(20),
				progressbar.OptionSetSpinnerChangeInterval(0))
		}
		if total > 0 {
			done = min(done, total-1) // a full bar could no longer be cleared
		}
		_ = bar.Set64(done)
	}
}

func (p *progress) stop() {
	if p != nil {
		close(p.ended)
		<-p.cleared
	}
}
