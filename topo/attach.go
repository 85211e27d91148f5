package topo

// attachDocuments joins what is not a log line to the hosts and communicators that the logs gave.
func (j *Job) attachDocuments() {}
