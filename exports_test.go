package ncclscope_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/ncclscope/ncclscope"

// TestExportsAreShown holds the library to what users are told of: each exported function
// and type is in the docs or an example, or is needed by the type of something that is.
func TestExportsAreShown(t *testing.T) {
	library, shown := libraryPackages(t), shownText(t)
	needs := typeNeeds{types: map[types.Type]bool{}}
	isShown := func(object types.Object) bool {
		return regexp.MustCompile(`\b` + object.Pkg().Name() + `\.` + object.Name() + `\b`).MatchString(shown)
	}
	for _, pkg := range library {
		for _, object := range exportedBy(pkg) {
			if isShown(object) {
				needs.add(object.Type())
			}
		}
	}
	names := 0
	for _, pkg := range library {
		for _, object := range exportedBy(pkg) {
			names++
			named, ok := types.Unalias(object.Type()).(*types.Named)
			if needed := ok && needs.types[named.Origin()]; !needed && !isShown(object) {
				t.Errorf("%s.%s is exported, but no doc or example shows or needs it", pkg.Name(), object.Name())
			}
		}
	}
	t.Logf("%d names in package scope, and %d fields and methods within their reach", names, needs.members)
}

// typeNeeds gathers the module's named types that a user can reach from some others.
type typeNeeds struct {
	types   map[types.Type]bool
	members int
}

func (n *typeNeeds) add(t types.Type) {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		for argument := range t.TypeArgs().Types() {
			n.add(argument)
		}
		if t = t.Origin(); n.types[t] || t.Obj().Pkg() == nil || !strings.HasPrefix(t.Obj().Pkg().Path(), module) {
			return
		}
		n.types[t] = true
		n.add(t.Underlying())
		for method := range t.Methods() {
			n.addMember(method)
		}
	case *types.Struct:
		for field := range t.Fields() {
			n.addMember(field)
		}
	case *types.Signature:
		n.add(t.Params())
		n.add(t.Results())
	case *types.Tuple:
		for variable := range t.Variables() {
			n.add(variable.Type())
		}
	case interface{ Elem() types.Type }:
		n.add(t.Elem())
	}
}

func (n *typeNeeds) addMember(member types.Object) {
	if member.Exported() {
		n.members++
		n.add(member.Type())
	}
}

func exportedBy(pkg *types.Package) (exported []types.Object) {
	for _, name := range pkg.Scope().Names() {
		if token.IsExported(name) {
			exported = append(exported, pkg.Scope().Lookup(name))
		}
	}
	return exported
}

// libraryPackages returns every package that another module can import.
func libraryPackages(t *testing.T) (library []*types.Package) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}", "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	for line := range strings.Lines(string(listed)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		files[path] = file
		if !strings.HasPrefix(path, module) || strings.Contains(path, "/internal/") || strings.Contains(path, "/cmd/") {
			continue
		}
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		library = append(library, pkg)
	}
	return library
}

func shownText(t *testing.T) string {
	var text strings.Builder
	for _, pattern := range []string{"README.md", "docs/library.md", "docs/fixtures.md", "example*_test.go", "*/example*_test.go"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			text.Write(content)
		}
	}
	return text.String()
}
