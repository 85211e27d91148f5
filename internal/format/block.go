package format

import "slices"

// Block is a format of many lines, of which the first has been seen.
type Block interface {
	// Take reports whether the line belongs to the block.
	Take(in *Input, l *Line) bool
	// Finish files what was read, once the speaker has gone on to something else or the file has ended.
	Finish(in *Input)
}

// openBlock is a speaker's current block. It ends after `patience` of that speaker's lines that do not belong to it.
type openBlock struct {
	Block
	patience, misses, order int
}

// Open makes block the current one of the line's speaker.
func (in *Input) Open(l *Line, block Block, patience int) {
	in.EndBlock(l.From.Speaker)
	if in.blocks == nil {
		in.blocks = map[string]*openBlock{}
	}
	if len(in.blocks) == maxOpenSpeakers {
		in.Loss(l.Line, "more than %d processes print into each other; this one's listing was passed over",
			maxOpenSpeakers)
		return
	}
	in.blocksOpened++
	in.blocks[l.From.Speaker] = &openBlock{Block: block, patience: patience, order: in.blocksOpened}
	in.follow(patience)
}

// Start opens a block if it takes the line as its first.
func (in *Input) Start(l *Line, block Block, patience int) bool {
	if !block.Take(in, l) {
		return false
	}
	in.Open(l, block, patience)
	return true
}

// follow has the next lines looked at whatever they hold. Other speakers may get in between, hence the margin.
func (in *Input) follow(lines int) {
	const margin = 256
	in.following = max(in.following, lines+margin)
}

// IsFollowing reports whether the next line is to be looked at whatever it holds.
func (in *Input) IsFollowing() bool { return in.following > 0 }

// CountLine notes that one of the lines to be followed has come.
func (in *Input) CountLine() { in.following = max(in.following-1, 0) }

// HasOpenBlocks reports whether any speaker is in the middle of a block.
func (in *Input) HasOpenBlocks() bool { return len(in.blocks) > 0 }

// OfferToBlock reports whether the open block of the line's speaker took it.
func (in *Input) OfferToBlock(l *Line) bool {
	block := in.blocks[l.From.Speaker]
	if block == nil {
		return false
	}
	if block.Take(in, l) {
		block.misses = 0
		in.follow(block.patience)
		return true
	}
	if block.misses++; block.misses > block.patience {
		in.EndBlock(l.From.Speaker)
	}
	return false
}

// EndBlock finishes a speaker's open block, if there is one.
func (in *Input) EndBlock(speaker string) {
	if block := in.blocks[speaker]; block != nil {
		delete(in.blocks, speaker)
		block.Finish(in)
	}
}

// EndBlocks finishes the blocks that are still open, in the order in which they began.
func (in *Input) EndBlocks() {
	blocks := make([]*openBlock, 0, len(in.blocks))
	for _, block := range in.blocks {
		blocks = append(blocks, block)
	}
	slices.SortFunc(blocks, func(a, b *openBlock) int { return a.order - b.order })
	for _, block := range blocks {
		block.Finish(in)
	}
	in.blocks = nil
}
