package parse

// documentReader reads the lines of one input that are not NCCL's own.
type documentReader struct {
	path string
	docs Documents
}

func newDocumentReader(path string) *documentReader { return &documentReader{path: path} }

// feed takes one line, without its line ending. With cut set, text is what stood before an NCCL header.
func (d *documentReader) feed(number int, text []byte, cut bool) {}

func (d *documentReader) close() Documents { return d.docs }
