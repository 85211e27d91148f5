package rules

import "github.com/ncclscope/ncclscope/topo"

// trouble indexes everything in a job that speaks of a failure.
type trouble struct {
	job *topo.Job
}

func newTrouble(job *topo.Job) *trouble { return &trouble{job: job} }
