package report

import (
	"fmt"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/view/text"
)

// maxLinkTests keeps a page short where every NIC of a cluster was measured. The findings name the faulty ones.
const maxLinkTests = 32

var linkFigure = text.LinkFigure

// LinkTests returns those that a page shows.
func (p *page) LinkTests() []ncclscope.LinkTest {
	return p.Result.LinkTests[:min(len(p.Result.LinkTests), maxLinkTests)]
}

func (p *page) linksMarkdown() string {
	if len(p.Result.LinkTests) == 0 {
		return ""
	}
	var page strings.Builder
	page.WriteString("### Links, measured without NCCL\n\n")
	for _, t := range p.LinkTests() {
		fmt.Fprintf(&page, "- **%s** %s. %s\n", t.Standing, prose(linkFigure(t)), prose(t.Reason))
	}
	return page.String()
}
