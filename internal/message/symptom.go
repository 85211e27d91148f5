package message

// Symptom is what a message shows of a failure. Messages of many releases and plugins share one.
type Symptom uint8

// The symptoms, in four blocks.
const (
	NoSymptom Symptom = iota

	// The process has met the cause itself.
	SaysDriverTooOld
	SaysDuplicateGPU
	SaysNoFiles
	SaysNoSHM
	SaysIMEX
	SaysGPUFault
	SaysHostMemory
	SaysNVLS
	SaysNoFabricManager
	SaysNoGPUMemory
	SaysCannotPin
	SaysProtection
	SaysOtherVersion
	SaysOtherNetwork
	SaysOtherLinkLayer
	SaysNoInterface
	SaysNoAlgorithm
	SaysWrongFile
	SaysOtherLibrary

	// Several causes look like this.
	SaysBadAddress
	SaysCannotConnect
	SaysFabricError
	SaysRetryExceeded
	SaysTransferFailed
	SaysQueuePair
	SaysOtherSize
	SaysOtherCall
	SaysTruncated
	SaysBrokenRing
	SaysCannotAttach
	SaysPortDown
	SaysOtherNICCount

	// Something else has failed first.
	SaysPeerGone
	SaysKnockOn

	// NCCL goes on.
	SaysCannotOpenNIC
	SaysNoCollNet
	SaysHarmless
)
