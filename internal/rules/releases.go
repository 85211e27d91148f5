package rules

import "github.com/ncclscope/ncclscope/parse"

// What the rules know of NCCL's releases.
const (
	choosesGIDSince      parse.Version = 22100 // NCCL_IB_GID_INDEX is found by NCCL, and no longer 0
	connectsLateSince    parse.Version = 22200 // connections are made at first use, after Init COMPLETE
	cuMemHostSince       parse.Version = 22400 // NCCL_CUMEM_HOST_ENABLE is on by default
	testsHostMemorySince parse.Version = 22603 // NCCL tries cuMem host memory out, and falls back by itself
	ll128OnC2CSince      parse.Version = 22700 // NCCL_LL128_C2C exists, and is on
)

// symbolsSince holds the release that first exports each function of its header, from 2.7 on.
var symbolsSince = map[string]string{
	"ncclSend": "2.7", "ncclRecv": "2.7", "ncclRedOpCreatePreMulSum": "2.11",
	"ncclRedOpDestroy": "2.11", "ncclGetLastError": "2.13", "ncclCommInitRankConfig": "2.14",
	"ncclCommFinalize": "2.14", "ncclCommSplit": "2.18", "ncclMemAlloc": "2.19",
	"ncclMemFree": "2.19", "ncclCommRegister": "2.19", "ncclCommDeregister": "2.19",
	"ncclGroupSimulateEnd": "2.22", "ncclCommInitRankScalable": "2.23", "ncclCommShrink": "2.27",
	"ncclCommWindowRegister": "2.27", "ncclCommWindowDeregister": "2.27", "ncclAlltoAll": "2.28",
	"ncclGather": "2.28", "ncclScatter": "2.28", "ncclCommRevoke": "2.28",
	"ncclCommGetUniqueId": "2.29", "ncclCommGrow": "2.29", "ncclWinGetUserPtr": "2.29",
	"ncclPutSignal": "2.29", "ncclSignal": "2.29", "ncclWaitSignal": "2.29",
	"ncclCommSuspend": "2.29", "ncclCommResume": "2.29", "ncclCommMemStats": "2.29",
}
