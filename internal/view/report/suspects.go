package report

import (
	"fmt"
	"strings"

	"github.com/ncclscope/ncclscope/internal/view/text"
)

// SuspectsIntroduction says what the table's suspects are, or that none fits.
func (b benchmark) SuspectsIntroduction() string { return text.SuspectsIntroduction(b.Benchmark) }

func (b benchmark) suspectsMarkdown() string {
	if b.NextStep == nil {
		return ""
	}
	var list strings.Builder
	for i, s := range b.Suspects {
		fmt.Fprintf(&list, "%d. %s (%s)\n", i+1, prose(s.String()), code(s.Rule))
	}
	return paragraphs(prose(b.SuspectsIntroduction()), list.String(), labelled("Next", *b.NextStep))
}
