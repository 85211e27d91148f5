package format

import "io"

// HeadBytes is how much of a file's start a FileFormat may look at to recognise it.
const HeadBytes = 4 << 10

// FileFormat is a format that fills a whole file, such as a pickle or one large JSON object. Such a file is never
// cut into lines, so it may be binary and has no limit on a line's length.
type FileFormat struct {
	// Recognize is asked of every file, so it must be quick. The head is the first HeadBytes, or all of a shorter
	// file, with compression and any byte order mark taken off. The path ends in a member's name inside an archive.
	Recognize func(path string, head []byte) bool
	// Read streams the file from its first byte into in.Docs, and names what it found with in.Found. It counts what it
	// keeps with in.Spend. An error is shown to the user as the reason why the rest of the file was passed over, and
	// the records before it are kept. Read need not tell a failure of the stream from damage,
	// nor watch for cancellation.
	Read func(in *Input, content io.Reader) error
}
