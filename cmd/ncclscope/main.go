// Command ncclscope tells why an NCCL job is slow or broken, from the files that it left behind.
package main

import (
	"os"

	"github.com/ncclscope/ncclscope/internal/cli"
)

func main() {
	cli.TuneMemory()
	os.Exit(cli.Run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
