package rules

// slowSymptoms are the findings that any cause of lost bandwidth explains.
var slowSymptoms = []string{"busbw-below-expected", "slow-host"}

// slownessRules lists the rules for jobs that run. Within a stage, a cause comes before what it explains.
func slownessRules() []*rule {
	return []*rule{
		ll128Unsupported,
		testsNotMPI,
		flatTopology, nvlinkDegraded, pcieDowngraded, acsEnabled, amdNPS1,
		netPluginMissing, socketFallback, sameHostSplit, shmInsteadOfP2P, gdrMissingOnNode, gdrUnused, gdrTooFar, nicsUnderused, nicSpeedMixed,
		channelsCapped, nvlsOff, cpuBinding, debugEnvForced, topoFileWrong, crossNICRails,
		oddOneOut, slowHost, roceLossy, busbwCliff, busbwBelowExpected, envAudit, sweepTooShort,
		sharedIsPooledBuffer, checkSkipped,
	}
}
