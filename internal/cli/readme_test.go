package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/cli"
)

func TestReadmeShowsTrueOutput(t *testing.T) {
	t.Chdir("../..")
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, sample, _ := strings.Cut(string(readme), "```text\n")
	sample, _, _ = strings.Cut(sample, "```")
	var output, errors strings.Builder
	if code := cli.Run([]string{"analyze", "fixtures/no-gdr"}, nil, &output, &errors); code != 0 {
		t.Fatalf("exit code %d: %s", code, &errors)
	}
	if sample == "" || !strings.HasPrefix(output.String(), sample) {
		t.Errorf("the README's sample is not how this starts:\n%s", &output)
	}
}
