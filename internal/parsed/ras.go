package parsed

import "github.com/ncclscope/ncclscope/parse"

// RASReport is what NCCL's RAS says of one communicator, or of the job's processes, in text or in JSON.
type RASReport struct {
	Kind         RASKind
	Communicator string           // its hash; empty for a report on processes
	Collective   parse.Collective // whose launches are counted; empty in the first release of RAS, which counts all together
	Levels       []RASLevel       // one, unless Kind is RASCounts
}

// RASKind says what a RASReport is about.
type RASKind string

// The kinds of RASReport.
const (
	RASCounts    RASKind = "counts"    // how many collectives each rank has launched
	RASDead      RASKind = "dead"      // processes that have been unreachable for a minute
	RASMissing   RASKind = "missing"   // ranks or processes that did not answer
	RASError     RASKind = "error"     // ranks whose communicator is in error
	RASStatus    RASKind = "status"    // ranks that start, run or end while the others do not
	RASPlacement RASKind = "placement" // all ranks of the largest communicator, which only JSON lists
)

// RASLevel is the ranks of which RAS says the same.
type RASLevel struct {
	Operations int64 // launched; for RASCounts only
	Count      int
	Ranks      []RASRank // the text report lists them only where they are few
	Line       parse.Line
}

// RASRank is a rank or a process as RAS names it.
type RASRank struct {
	Rank    int    // in the communicator, or -1
	Address string // empty if unknown
	PID     int    // 0 if unknown
	Device  int    // -1 if unknown
	Line    parse.Line
}
