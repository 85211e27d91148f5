// Package flight reads the dumps of PyTorch's Flight Recorder, as pickle and as JSON.
package flight

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/pickle"
	"github.com/ncclscope/ncclscope/parse"
)

// The limits on one dump, which stand in docs/hangs.md. PyTorch's default is 2,000 entries, in about 1 MB.
const (
	maxBytes     = 64 << 20
	maxEntries   = 200_000
	maxGroups    = 4096
	maxFrames    = 256
	maxNameBytes = 512
)

// Dump is one rank's dump.
var Dump = format.FileFormat{Recognize: recognize, Read: read}

var (
	// jsonOpening fits PyTorch's sorted keys, and the order in which a dump is left by a trip through Python.
	jsonOpening = regexp.MustCompile(
		`^\s*\{\s*"(?:comm_lib_version|entries|health_check_results|nccl_comm_state|nccl_version|pg_config|version)"`)
	dumpKey    = regexp.MustCompile(`pg_config|collective_seq_id|profiling_name`)
	dumpName   = regexp.MustCompile(`(?i)trace|dump|rank`)
	rankInName = regexp.MustCompile(`(\d+)(?:\.[A-Za-z][A-Za-z0-9]{0,7})*$`)
	rankFolder = regexp.MustCompile(`(?i)rank[_-]?(\d+)$`)
)

func recognize(name string, head []byte) bool {
	if pickle.Begins(head) {
		base := filepath.Base(name)
		return dumpKey.Match(head) || dumpName.MatchString(base) && rankInName.MatchString(base)
	}
	return jsonOpening.Match(head) && dumpKey.Match(head)
}

// errCut marks a document of which only the start could be read.
var errCut = errors.New("the dump is cut short, as when its process is killed or its disk is full")

// workspace is the memory in which one dump is read. A job has thousands of about one size.
type workspace struct {
	file   bytes.Buffer
	pickle pickleReader
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func read(in *format.Input, content io.Reader) error {
	space := workspaces.Get().(*workspace)
	defer workspaces.Put(space)
	buffer := &space.file
	buffer.Reset()
	if _, err := buffer.ReadFrom(io.LimitReader(content, maxBytes+1)); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	data := buffer.Bytes()
	if len(data) > maxBytes {
		return fmt.Errorf("the dump exceeds the limit of %d MiB; lower TORCH_FR_BUFFER_SIZE", maxBytes>>20)
	}
	decode := decodeJSON
	if pickle.Begins(data) {
		decode = space.pickle.decode
	}
	doc, damage := decode(data)
	if damage != nil && !errors.Is(damage, errCut) {
		return damage
	}
	rank, named := rankOf(in.Path)
	if !named {
		return errors.New("a Flight Recorder dump does not say whose it is, so its file's name must end in the rank")
	}
	dump, quoted, err := doc.condense(rank)
	if err != nil {
		return err
	}
	dump.Line = quote(in.Path, data, quoted, "last_enqueued_collective", "profiling_name", "pg_config")
	in.Found(parse.KindFlight)
	in.Docs.Flights = append(in.Docs.Flights, dump)
	return damage
}

// rankOf reads the number that ends a file's name, before any extensions, or else the name of a folder such as rank3.
func rankOf(name string) (rank int, ok bool) {
	folder, base := path.Split(filepath.ToSlash(name))
	found := rankInName.FindStringSubmatch(base)
	if found == nil {
		if found = rankFolder.FindStringSubmatch(path.Base(folder)); found == nil {
			return 0, false
		}
	}
	rank, err := strconv.Atoi(found[1])
	return rank, err == nil && rank < parsed.MaxRanks
}

// quote finds the first of these texts that stands in the file.
// Evidence is quoted from a binary file as from any other.
func quote(name string, data []byte, texts ...string) parse.Line {
	const shortestEvidence = 12
	find := bytes.LastIndex
	if pickle.Begins(data) {
		find = bytes.Index // it holds each text once
	}
	for _, text := range texts {
		if at := find(data, []byte(text)); at >= 0 && len(text) >= shortestEvidence {
			return parse.Line{Path: name, Number: 1 + bytes.Count(data[:at], []byte("\n")), Text: shared(text)}
		}
	}
	return parse.Line{Path: name, Number: 1}
}
