package message

// DiagnosticResult is a line of the checks that NCCL runs from 2.31 on request.
var DiagnosticResult = define(Entry{
	ID: "diagnostic-result", Part: Diagnostics, Event: EventDiag, Precedence: Enclosing,
	Wordings: []string{"{{host}:{pid} |}NCCL DIAG {text}"},
	Meaning:  "A result of NCCL's diagnostics.",
})

// The results that are not [OK].
var (
	DiagnosticFinding = define(Entry{
		ID: "diagnostic-finding", Part: Diagnostics, Effect: Survived, Precedence: Enclosing,
		Wordings: []string{`^[INFO]{~\s*}{text}`}, Unless: []string{checkNotRun},
		Meaning: "A check has found something amiss. The job goes on whatever it finds.",
	})
	DiagnosticSkipped = define(Entry{
		ID: "diagnostic-skipped", Part: Diagnostics, Precedence: Enclosing,
		Wordings: []string{`^[INFO]{~\s*}{text~.*(?:unavailable|not available|skipped|not supported).*}`},
		Meaning:  "A check could not be run.",
	})
)

const checkNotRun = "{unavailable|not available|skipped|not supported}"
