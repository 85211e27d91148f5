package trace

// pages is a list that grows without being copied. A large trace has millions of kernels and launches.
type pages[T any] struct {
	pages  [][]T
	length int
}

const pageLength = 1024

func (p *pages[T]) add(item T) {
	if p.length == len(p.pages)*pageLength {
		p.pages = append(p.pages, make([]T, pageLength))
	}
	p.length++
	*p.at(p.length - 1) = item
}

func (p *pages[T]) at(i int) *T { return &p.pages[i/pageLength][i%pageLength] }

func (p *pages[T]) all(yield func(*T) bool) {
	for i := range p.length {
		if !yield(p.at(i)) {
			return
		}
	}
}
