// Package topo reads inputs into a Job, and describes the hardware that a job runs on.
package topo

import (
	"context"
	"io"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// Summary is all that one input adds to a Job. It does not depend on any other input, so inputs can be
// summarised side by side. Join leaves it as it is, so it can be part of any number of jobs.
type Summary opaque.Of[summary.Summary]

// Summarize reads one input of any format that is not compressed. Its memory grows
// with the processes and connections that the input shows, and not with its length.
func Summarize(ctx context.Context, path string, r io.Reader) (*Summary, error) {
	s, err := summary.Summarize(ctx, path, r)
	if err != nil {
		return nil, err
	}
	return opaque.Seal[Summary](s), nil
}

// Hints is what the user says and the inputs may not. Its methods Assume and Setenv take what --assume and --env take.
// The zero value says nothing.
type Hints = hardware.Hints

// Job is everything that some inputs say. It comes from Join or ncclscope.Load, and ncclscope.Examine describes it.
type Job opaque.Of[model.Job]

// Join makes one Job of the summaries, whatever their order.
func Join(summaries []*Summary, hints Hints) *Job {
	opened := make([]*summary.Summary, len(summaries))
	for i, s := range summaries {
		opened[i] = opaque.Open(s)
	}
	return opaque.Seal[Job](model.Join(opened, hints))
}

// WhatIf returns the job's cluster as the hints would change it, with this many
// of its most common kind of node. With 0 it keeps the job's own nodes.
func (j *Job) WhatIf(nodes int) (*Cluster, error) { return opaque.Open(j).WhatIf(nodes) }

// Outcome is how a launch ended. It is spelled as in the JSON.
type Outcome = model.Outcome
