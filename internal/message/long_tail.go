package message

import "strings"

// A WARN that has no entry of its own is explained by the part that prints it and by what the code does next,
// which the catalogue has from the source.

var partsByName = map[string]*Part{
	"core": &Core, "api": &API, "init": &Init, "bootstrap": &Bootstrap, "sockets": &Sockets, "verbs": &Verbs, "topology": &Topology,
	"tuning": &Tuning, "launch": &Launch, "proxy": &Proxy, "memory": &Memory, "shm": &SharedMemory, "p2p": &PeerToPeer, "nvls": &NVLS,
	"collnet": &CollNet, "network": &Network, "driver": &Driver, "gdrcopy": &GDRCopy, "device": &DeviceAPI, "ras": &RAS, "system": &System,
	"ofi": &OFIPlugin, "google": &GooglePlugin, "hpcx": &HPCXPlugin, "rccl": &RCCL, "msccl": &MSCCL,
}

var outcomes = map[string]Entry{
	"argument": {
		Effect:  Fatal,
		Meaning: "The call then fails, because it was given an argument or a setting that NCCL does not take.",
	},
	"usage": {
		Effect:  Fatal,
		Meaning: "The call then fails, because the application or a variable asks for what NCCL cannot do here.",
	},
	"system": {
		Effect:  Fatal,
		Meaning: "The call then fails, because the operating system, a driver or a library has refused something.",
	},
	"cuda":   {Effect: Fatal, Meaning: "The call then fails with an error of CUDA."},
	"remote": {Effect: Fatal, Meaning: "The call then fails, because a peer has ended or the network has failed."},
	"internal": {
		Effect: Fatal,
		Meaning: "A check of its own state has failed, and so does the call. That mostly follows from an earlier error, from ranks that " +
			"differ in their set-up, or from a machine that this release does not foresee.",
	},
	"fails":   {Effect: Fatal, Meaning: "The step that prints it is given up, and mostly the call with it."},
	"goes-on": {Effect: Survived, Meaning: "The code that prints it goes on, so by itself it ends no job."},
	"unclear": {Meaning: "Whether the call then fails differs between releases, and between the places that print it."},
}

// warningOfPart makes the match for a use such as "verbs/system".
func warningOfPart(use string) *Match {
	part, outcome, _ := strings.Cut(use, "/")
	entry := outcomes[outcome]
	entry.ID, entry.Part = use, *partsByName[part]
	entry.Meaning = "It comes from " + entry.Part.Name + ". " + entry.Meaning
	w := &wording{entry: &entry}
	w.bare.wording = w
	return &w.bare
}

// IsGeneric reports whether the line has no entry of its own, and is known only as a WARN of some part.
func (m *Match) IsGeneric() bool { return m != nil && m.wording.pattern == nil }
