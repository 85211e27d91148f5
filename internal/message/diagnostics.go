package message

// DiagnosticResult is a line of the checks that NCCL runs from 2.31 on request.
var DiagnosticResult = define(Entry{
	ID: "diagnostic-result", Part: Diagnostics, Event: EventDiag, Precedence: Enclosing,
	Wordings: []string{"{{host}:{pid} |}NCCL DIAG {text}"},
	Meaning:  "A result of NCCL's diagnostics.",
})
