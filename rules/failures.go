package rules

// failureRules lists the rules for jobs that crash or hang.
func failureRules() []*rule { return nil }
