package rules

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// symptom is what a WARN, or a framework's report of an error, says.
type symptom uint8

// The symptoms, in blocks of one weight.
const (
	sayUnknown symptom = iota

	sayDriverTooOld
	sayDuplicateGPU
	sayNoFiles
	sayNoSHM
	sayIMEX
	sayGPUFault
	sayHostMemory
	sayNVLS
	sayNoFabricManager
	sayNoGPUMemory
	sayCannotPin
	sayProtection
	sayOtherVersion
	sayOtherNetwork
	sayOtherLinkLayer
	sayNoInterface

	sayBadAddress
	sayCannotConnect
	sayEFAUnreachable
	sayRetryExceeded
	sayTransferFailed
	sayQueuePair
	sayOtherSize
	sayOtherCall
	sayTruncated
	sayBrokenRing
	sayCannotAttach
	sayPortDown
	sayOtherNICCount

	sayPeerGone
	sayKnockOn

	sayCannotOpenNIC
	sayNoCollNet
	sayHarmless
)

// weight says what a symptom proves.
type weight uint8

const (
	unweighed weight = iota // no rule knows the message
	ownFault                // the process met the cause itself
	clue                    // several causes look like this
	echo                    // something else failed first
	tolerated               // NCCL goes on
)

func (s symptom) weight() weight {
	switch {
	case s == sayUnknown:
		return unweighed
	case s < sayBadAddress:
		return ownFault
	case s < sayPeerGone:
		return clue
	case s < sayCannotOpenNIC:
		return echo
	default:
		return tolerated
	}
}

// wordings tells a symptom from the text, in lower case. The first entry that matches counts, and "…" stands
// for any text. They cover the releases from 2.3 to 2.30, and the plugins that copy NCCL's InfiniBand code.
var wordings = []struct {
	symptom  symptom
	patterns []string
}{
	{sayNoFiles, []string{"too many open files"}},
	{sayDriverTooOld, []string{"driver version is insufficient", "not supported in the installed cuda driver", "nvidia driver on your system is too old"}},
	{sayDuplicateGPU, []string{"duplicate gpu detected", "multiple ranks…using the same gpu"}},
	{sayGPUFault, []string{"uncorrectable ecc error", "uncorrectable nvlink error", "gpu is lost", "over nvlink or a hardware error"}},
	{sayNoFabricManager, []string{"system not yet initialized"}},
	{sayNVLS, []string{"failed to bind nvlink sharp"}},
	{sayIMEX, []string{"mnnvl…is available but not"}},
	{sayNoSHM, []string{"fallocate…no space left", "failed to extend…/dev/shm", "shared memory…no space left"}},
	{sayCannotAttach, []string{"while attaching to shared memory"}},
	{sayNoGPUMemory, []string{"cuda failure…out of memory", "hip failure…out of memory"}},
	{sayCannotPin, []string{"ibv_reg_…cannot allocate memory", "ibv_create_…cannot allocate memory", "mlx5dv_create_qp…cannot allocate memory", "unable to register memory…cannot allocate memory"}},
	{sayOtherVersion, []string{"mismatched nccl version", "nccl version mismatch"}},
	{sayOtherNetwork, []string{"wrong type 3 != 4", "wrong type 4 != 3", "peer 3 != expected 4", "peer 4 != expected 3"}},
	{sayOtherLinkLayer, []string{"only one link type", "different link_layer"}},
	{sayNoInterface, []string{"no socket interface found", "socket : no interface found", "no usable listening interface", "no ip interface found", "no interface found in the same subnet"}},
	{sayBadAddress, []string{"is neither af_inet"}},
	{sayEFAUnreachable, []string{"net/ofi…completed with error"}},
	{sayQueuePair, []string{"ibv_modify_qp failed"}},
	{sayOtherSize, []string{"collective mismatch error", "message truncated : receiving"}},
	{sayOtherCall, []string{"mismatched collective detected"}},
	{sayTruncated, []string{"message truncated : received"}},
	{sayBrokenRing, []string{"does not loop back to start", "ring…does not contain rank"}},
	{sayPortDown, []string{"async…port error", "async…local catastrophic error"}},
	{sayOtherNICCount, []string{"mixed local net device counts"}},
	{sayCannotOpenNIC, []string{"unable to open device", "ibv_open_device failed"}},
	{sayNoCollNet, []string{"cannot initialize collnet", "sharp coll init error", "sharp group create", "collnet is not supported or fails"}},
	{sayCannotConnect, []string{
		"connect to…failed", "connect to…returned", "connect returned", "call to connect", "connect: exceeded", "pollconnect…failed",
	}},
	{sayPeerGone, []string{"closed by remote peer", "connection reset", "broken pipe"}},
	{sayKnockOn, []string{
		"proxy call to rank", "failed to execute operation", "socket recv failed while polling", "error encountered progressing operation",
		"socket progress error", "[service thread]", "socket state (…is not ready", "deregister…failed", "failed to cuda",
		"communicator encountered a fatal error", "attempt to use communicator before", "got cqe with error",
	}},
}

// matchesWording reports whether the pieces of a pattern stand in the text, in order.
func matchesWording(text, pattern string) bool {
	for {
		piece, rest, more := strings.Cut(pattern, "…")
		at := strings.Index(text, piece)
		if at < 0 || !more {
			return at >= 0
		}
		text, pattern = text[at+len(piece):], rest
	}
}

func matchesAnyWording(text string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matchesWording(text, pattern) })
}

// completionStatus finds the ibv_wc_status in "with error 12", "status=12" and "status=IBV_WC_RETRY_EXC_ERR(12)".
var completionStatus = regexp.MustCompile(`(?:with error |status=(?:\w+\()?)(\d+)`)

var completionSymptoms = map[string]symptom{"4": sayProtection, "5": sayKnockOn, "12": sayRetryExceeded}

func (s *survey) symptomOf(text string) symptom {
	found, seen := s.symptoms[text]
	if !seen {
		found = symptomOf(text)
		s.symptoms[text] = found
	}
	return found
}

// symptomOf reads a message by itself.
func symptomOf(text string) symptom {
	text = strings.ToLower(strings.TrimSpace(text))
	if strings.Contains(text, "got completion") {
		if status := completionStatus.FindStringSubmatch(text); status != nil {
			return cmp.Or(completionSymptoms[status[1]], sayTransferFailed)
		}
	}
	for _, wording := range wordings {
		if matchesAnyWording(text, wording.patterns...) {
			return wording.symptom
		}
	}
	switch {
	// Older releases report these calls without their errno.
	case strings.HasSuffix(text, " failed") && matchesAnyWording(text, "ibv_reg_mr", "ibv_create_cq", "ibv_create_qp"):
		return sayCannotPin
	case matchesWording(text, "while creating shared memory segment") && !strings.Contains(text, "error:"):
		return sayNoSHM
	case harmlessKind(text) != nil:
		return sayHarmless
	}
	return sayUnknown
}

// inContext corrects a symptom by where the message was raised and by its neighbours in the process.
// The CUDA runtime has one text for many causes.
func inContext(c, previous, next *warn) symptom {
	cudaFailure := func(c *warn) bool { return c != nil && matchesAnyWording(c.text, "Cuda failure", "HIP failure") }
	switch {
	case c.symptom == sayNoSHM && cudaFailure(previous) && !strings.Contains(c.text, "No space"):
		return sayKnockOn // pinning the segment failed, so there was room for it
	case !cudaFailure(c) || c.symptom != sayUnknown && c.symptom != sayNoGPUMemory:
		return c.symptom
	case next != nil && next.symptom == sayIMEX:
		return sayKnockOn
	case strings.Contains(c.text, "operation not permitted") && c.usesMNNVL():
		return sayIMEX // before 2.25, NCCL does not try the fabric's memory out first
	case next != nil && strings.HasPrefix(next.text, "[Rem Allocator]"):
		return sayHarmless
	case c.passesThrough("transport/shm.cc") && c.mayAllocateHostMemory():
		return sayHostMemory
	case c.passesThrough("transport/shm.cc"), c.passesThrough("shmutils.cc"), next != nil && strings.Contains(next.text, "CUDA host alloc"):
		return sayUnknown // host memory, whatever the text says
	case c.symptom == sayUnknown && c.passesThrough("nvls.cc"):
		return sayNVLS
	}
	return c.symptom
}

func (c *warn) passesThrough(file string) bool {
	return strings.Contains(c.site, file) || slices.ContainsFunc(c.trace, func(frame string) bool { return strings.Contains(frame, file) })
}

func (c *warn) usesMNNVL() bool {
	return c.who.Process != nil && firstMessageOnHost(c.who.Process, "MNNVL 1 ").Seen()
}

// mayAllocateHostMemory reports whether the process can be one that takes its shared memory from cuMem.
func (c *warn) mayAllocateHostMemory() bool {
	process := c.who.Process
	if process == nil || process.RCCL {
		return false
	}
	byDefault := 1
	if process.Version.Known() && process.Version.Value < cuMemHostSince {
		byDefault = 0
	}
	return process.Env.Int("NCCL_CUMEM_HOST_ENABLE", byDefault) != 0
}
