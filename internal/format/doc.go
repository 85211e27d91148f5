// Package format is the kit that the readers of all formats but NCCL's own log are made with. Each family of
// formats has a package below it, and package scan lists them.
package format
