package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func text(content string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}
}

func create(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := Write(path, nil, Shared, text(content)); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestFailureLeavesTheOldFileAndNoDraft(t *testing.T) {
	path, broken := create(t, "report.md", "old"), errors.New("broken")
	err := Write(path, nil, Shared, func(w io.Writer) error {
		return errors.Join(text(strings.Repeat("half", 1<<16))(w), broken)
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v, want the writer's error", err)
	}
	wantContent(t, path, "old")
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestAnInputIsNeverOverwritten(t *testing.T) {
	path := create(t, "logs.zip", "input")
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Link(path, link); err != nil {
		t.Fatal(err)
	}
	for _, input := range []string{path, link, filepath.Dir(path) + "/./logs.zip", path + "/node1/a.log", path + ":a.log"} {
		if err := Write(path, []string{input}, Shared, text("output")); !errors.Is(err, ErrInput) {
			t.Errorf("with the input %s: got %v", input, err)
		}
	}
	wantContent(t, path, "input")
}

func TestAFileBesideTheInputsIsReplaced(t *testing.T) {
	path := create(t, "report.md", "old")
	if err := Write(path, []string{filepath.Dir(path)}, Private, text("new")); err != nil {
		t.Fatal(err)
	}
	wantContent(t, path, "new")
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != Private {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestErrorsNameTheUsersPath(t *testing.T) {
	folder := t.TempDir()
	for _, path := range []string{folder, filepath.Join(folder, "absent", "report.md")} {
		if err := Write(path, nil, Shared, text("")); err == nil || !strings.HasPrefix(err.Error(), "cannot write "+path+": ") {
			t.Errorf("got %v", err)
		}
	}
}
