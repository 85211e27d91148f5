// Command manpages writes the manual pages of ncclscope into a folder.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"

	"github.com/ncclscope/ncclscope/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: manpages FOLDER VERSION")
	}
	root := cli.NewCommand()
	root.DisableAutoGenTag = true
	// The date comes from SOURCE_DATE_EPOCH, where that is set.
	header := &doc.GenManHeader{Section: "1", Source: "ncclscope " + os.Args[2], Manual: "ncclscope manual"}
	if err := doc.GenManTree(root, header, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
