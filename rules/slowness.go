package rules

// slownessRules lists the rules for jobs that run.
func slownessRules() []*rule { return nil }
