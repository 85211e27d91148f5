package ncclscope_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/rules"
)

// These tests hold the code to the layers that docs/architecture.md describes.

// eachNode visits the syntax of the packages in some folders and below, without their tests.
func eachNode(t *testing.T, folders []string, visit func(where token.Position, node ast.Node)) {
	t.Helper()
	files := token.NewFileSet()
	for _, folder := range folders {
		err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			for node := range ast.Preorder(file) {
				visit(files.Position(node.Pos()), node)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestRulesParseNoText(t *testing.T) {
	parsers := regexp.MustCompile(`^(?:regexp\.|strconv\.(?:Atoi|Parse)|fmt\.Sscan|time\.Parse|` +
		`message\.(?:Identify|IdentifyEvent|DayOfYear)$)`)
	folders := []string{"internal/rules", "internal/waits", "internal/training"}
	eachNode(t, folders, func(where token.Position, node ast.Node) {
		if selector, ok := node.(*ast.SelectorExpr); ok && parsers.MatchString(types.ExprString(selector)) {
			t.Errorf("%s: %s belongs in a reader, a record or the table of messages", where, types.ExprString(selector))
		}
	})
}

func TestViewsNameNoRule(t *testing.T) {
	ids := map[string]bool{}
	for _, doc := range rules.Docs() {
		ids[strconv.Quote(doc.ID)] = true
	}
	eachNode(t, []string{"internal/view", "internal/gate", "internal/diff"}, func(where token.Position, node ast.Node) {
		// That file reads what the first release saved, whose rules never change.
		ofFirstRelease := filepath.ToSlash(where.Filename) == "internal/diff/earlier.go"
		if literal, ok := node.(*ast.BasicLit); ok && ids[literal.Value] && !ofFirstRelease {
			t.Errorf("%s: names the rule %s; give the rule a trait instead", where, literal.Value)
		}
	})
}
