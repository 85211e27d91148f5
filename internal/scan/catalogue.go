package scan

import (
	"bytes"

	"github.com/ncclscope/ncclscope/internal/message"
)

// classify says whether any release is known to print a message.
func classify(text []byte) classified {
	listing := message.Recognize(text)
	switch {
	case listing == nil:
		found := classified{class: Unknown, shape: shapeOfUnknown(text)}
		if message.Identify(string(text)) != nil {
			found.class = Remark
		}
		return found
	case listing.Chatter:
		return classified{class: Chatter, shape: listing.Shape}
	}
	return classified{class: Remark, shape: listing.Shape}
}

// shapeOfUnknown hashes the first words of a message that hold no digit, with FNV-1a.
func shapeOfUnknown(text []byte) uint32 {
	const wordsHashed, aboveCatalogue = 5, 1 << 31
	hash, hashed := uint32(2166136261), 0
	for word := range bytes.FieldsSeq(text) {
		if bytes.ContainsAny(word, "0123456789") {
			continue
		}
		for _, c := range word {
			hash = (hash ^ uint32(c)) * 16777619
		}
		if hashed++; hashed == wordsHashed {
			break
		}
	}
	return hash | aboveCatalogue
}
