package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// No public log is near 1 GB, so these benchmarks copy real ones until they are, each time under other host names.

const realBytes = 1_000_000_000

func realFolder(b *testing.B) string {
	dir := os.Getenv("NCCLSCOPE_BENCH_LOGS")
	if dir == "" {
		b.Skip("set NCCLSCOPE_BENCH_LOGS to a folder of logs")
	}
	return dir
}

// endOfHost matches from the last letter of a host's name in NCCL's header.
var endOfHost = regexp.MustCompile(`(\w)(:\d+:\d+ \[\d+\] )`)

// eachCopy calls write with the folder's logs, again and again, until they make realBytes.
func eachCopy(dir string, write func(log []byte) error) error {
	const mark = "\x00copy\x00"
	var logs [][]byte
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		if bytes.Contains(text, []byte("NCCL INFO")) && filepath.Ext(path) != ".json" {
			logs = append(logs, append(endOfHost.ReplaceAll(text, []byte("${1}"+mark+"$2")), '\n'))
		}
		return err
	})
	if len(logs) == 0 {
		return fmt.Errorf("%s holds no log: %w", dir, err)
	}
	for i, written := 0, 0; written < realBytes && err == nil; i++ {
		log := bytes.ReplaceAll(logs[i%len(logs)], []byte(mark), fmt.Appendf(nil, "-c%d", i/len(logs)))
		written, err = written+len(log), write(log)
	}
	return err
}

// BenchmarkRealLogs reads the folder as it is.
func BenchmarkRealLogs(b *testing.B) { againstGrep(b, realFolder(b)) }

func BenchmarkRealOneFile(b *testing.B) {
	logs := realFolder(b)
	againstGrep(b, generate(b, func(dir string) error {
		file, err := os.Create(filepath.Join(dir, "job.log"))
		if err != nil {
			return err
		}
		defer file.Close()
		return eachCopy(logs, func(log []byte) error {
			_, err := file.Write(log)
			return err
		})
	}))
}

// BenchmarkRealManyFiles has the lines of RealOneFile, with a file for each copy of each log.
func BenchmarkRealManyFiles(b *testing.B) {
	logs, files := realFolder(b), 0
	againstGrep(b, generate(b, func(dir string) error {
		return eachCopy(logs, func(log []byte) error {
			files++
			return os.WriteFile(filepath.Join(dir, fmt.Sprintf("%05d.log", files)), log, 0o644)
		})
	}))
	b.ReportMetric(float64(files), "files")
}

// BenchmarkRealPieces has the lines of RealOneFile cut into 16,384 files of about equal size, in the middle of their jobs.
func BenchmarkRealPieces(b *testing.B) {
	const pieces = 16384
	logs, files, written := realFolder(b), 0, 0
	againstGrep(b, generate(b, func(dir string) error {
		var piece []byte
		flush := func() error {
			files++
			return os.WriteFile(filepath.Join(dir, fmt.Sprintf("%05d.log", files)), piece, 0o644)
		}
		err := eachCopy(logs, func(log []byte) error {
			for line := range bytes.Lines(log) {
				if piece, written = append(piece, line...), written+len(line); written > (files+1)*(realBytes/pieces) && files < pieces-1 {
					if err := flush(); err != nil {
						return err
					}
					piece = piece[:0]
				}
			}
			return nil
		})
		return errors.Join(err, flush())
	}))
	b.ReportMetric(float64(files), "files")
}
