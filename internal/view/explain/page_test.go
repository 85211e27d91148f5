package explain

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/rules"
)

var update = flag.Bool("update", false, "rewrite docs/rules.md")

const pagePath = "../../../docs/rules.md"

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

func TestRulesPageIsCurrent(t *testing.T) {
	want := rulesPage()
	if *update {
		if err := os.WriteFile(pagePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(pagePath)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, strings.ReplaceAll(string(got), "\r\n", "\n")); diff != "" {
		t.Errorf("docs/rules.md is out of date; run go test ./internal/view/explain -update\n%s", diff)
	}
}
