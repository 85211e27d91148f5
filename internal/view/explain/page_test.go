package explain

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/rules"
)

var update = flag.Bool("update", false, "rewrite docs/rules.md and docs/glossary.md")

const pageHead = `# Rules

<!-- Written from the rules' own texts by: go test ./internal/view/explain -update -->

Each finding of ` + "`ncclscope analyze`" + ` carries the id of a rule, and ` + "`ncclscope explain ID`" + ` prints its entry below.
Ids do not change between releases. [Failed jobs](failures.md) says how a cause is told from its consequences.

| Severity | Meaning |
|---|---|
| error | The job failed, its results may be wrong, or the evidence proves a fault that costs much of its bandwidth |
| warning | Probably costs speed or will break, or the measurement cannot be trusted |
| note | Worth knowing, with nothing to fix |

The table gives each rule's usual severity. A finding has a lower one where its evidence is weaker, and a higher one where it is proof.

| Rule | Severity | Finds |
|---|---|---|
`

var markdown = strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`, "|", `\|`, "[", `\[`, "$", `\$`, "`", "\\`")

func rulesPage() string {
	var page strings.Builder
	page.WriteString(pageHead)
	for _, doc := range rules.Docs() {
		fmt.Fprintf(&page, "| [%s](#%[1]s) | %s | %s |\n", doc.ID, doc.Severity, markdown.Replace(doc.Title))
	}
	for _, doc := range rules.Docs() {
		fmt.Fprintf(&page, "\n## %s\n\n%s.\n\n", doc.ID, markdown.Replace(doc.Title))
		for _, part := range [][2]string{{"Evidence", doc.Evidence}, {"Not this", doc.NotThis}, {"Fix", doc.Fix}} {
			if part[1] != "" {
				fmt.Fprintf(&page, "- **%s:** %s\n", part[0], markdown.Replace(part[1]))
			}
		}
	}
	return page.String()
}

const glossaryHead = `# Glossary

<!-- Written from the terms of the explain command by: go test ./internal/view/explain -update -->

These are the words of NCCL and its surroundings that findings and these pages use. ` + "`ncclscope explain TERM`" + ` prints
each entry, under any of its names. It also explains NCCL's and libfabric's variables, and pasted lines of a log.
`

func glossaryPage() string {
	var page strings.Builder
	page.WriteString(glossaryHead)
	byName := func(a, b term) int { return strings.Compare(strings.ToLower(a.names[0]), strings.ToLower(b.names[0])) }
	for _, t := range slices.SortedFunc(slices.Values(terms), byName) {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n", t.names[0], markdown.Replace(t.meaning))
		if len(t.names) > 1 {
			fmt.Fprintf(&page, "\nAlso: %s.\n", strings.Join(t.names[1:], ", "))
		}
	}
	return page.String()
}

func TestGeneratedPagesAreCurrent(t *testing.T) {
	for page, want := range map[string]string{"docs/rules.md": rulesPage(), "docs/glossary.md": glossaryPage()} {
		path := "../../../" + page
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, strings.ReplaceAll(string(got), "\r\n", "\n")); diff != "" {
			t.Errorf("%s is out of date; run go test ./internal/view/explain -update\n%s", page, diff)
		}
	}
}
