package topo

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// A digest is the line "ncclscope digest 1" and a gzip stream of JSON lines: for each input
// a digestEntry, then its processes. Digests joined end to end are a digest too.
const (
	digestMagic  = "ncclscope digest "
	digestFormat = 1
)

// digestEntry opens an input.
type digestEntry struct {
	Input     Input
	Release   *Fact[parse.Release] `json:",omitzero"`
	Processes int
}

// digestProcess is a process with its connections, which would be most of a digest if each were spelled out.
type digestProcess struct {
	processLog
	Vias  []*Via         `json:",omitzero"` // those that no earlier process of the input has
	Links [][]digestLink `json:",omitzero"` // for each of Members
}

// digestLink is From+1, To+1, Direction, the place of the Via among the input's, and the words of Channels.
type digestLink [4 + len(ChannelSet{})]uint64

// IsDigest reports whether a file that starts with these bytes is a digest. It needs the first 32.
func IsDigest(head []byte) bool {
	rest, ok := bytes.CutPrefix(head, []byte(digestMagic))
	format, _, ended := bytes.Cut(rest, []byte{'\n'})
	_, err := strconv.Atoi(string(bytes.TrimSpace(format)))
	return ok && ended && err == nil
}

// WriteDigest writes summaries as a digest. Their order does not change its bytes.
func WriteDigest(w io.Writer, summaries []*Summary) error {
	if _, err := fmt.Fprintf(w, "%s%d\n", digestMagic, digestFormat); err != nil {
		return err
	}
	packed := gzip.NewWriter(w)
	for _, summary := range slices.SortedStableFunc(slices.Values(summaries), compareSummaries) {
		if err := encodeSummary(packed, summary); err != nil {
			return fmt.Errorf("%s: %w", summary.Input.Path, err)
		}
	}
	return packed.Close()
}

// encodeSummary leaves out the path of each line of a process, which is the
// input's, and the Setup of a process that shares that of the one before it on its host.
func encodeSummary(w io.Writer, summary *Summary) error {
	if summary.joined {
		return errors.New(usedUp)
	}
	path, err := json.Marshal(summary.Input.Path)
	if err != nil {
		return err
	}
	if err := json.NewEncoder(w).Encode(digestEntry{summary.Input, summary.log.Release, len(summary.log.Processes)}); err != nil {
		return err
	}
	pathField := slices.Concat([]byte(`{"path":`), path, []byte{','})
	setups, vias := map[string]*Setup{}, map[*Via]uint64{}
	for _, kept := range summary.log.Processes {
		process := packProcess(kept, vias)
		if setups[kept.HostName] == kept.Setup {
			process.Setup = nil
		}
		setups[kept.HostName] = kept.Setup
		line, err := json.Marshal(process)
		if err != nil {
			return err
		}
		// No text can hold this field, since the quotes in a text are escaped.
		if _, err := w.Write(append(bytes.ReplaceAll(line, pathField, []byte{'{'}), '\n')); err != nil {
			return err
		}
	}
	return nil
}

func packProcess(kept *processLog, vias map[*Via]uint64) *digestProcess {
	process := &digestProcess{processLog: *kept}
	for _, rank := range kept.Members {
		links := make([]digestLink, len(rank.Connections))
		for i, c := range rank.Connections {
			if _, ok := vias[c.Via]; !ok {
				vias[c.Via], process.Vias = uint64(len(vias)), append(process.Vias, c.Via)
			}
			links[i] = digestLink{uint64(c.From + 1), uint64(c.To + 1), uint64(c.Direction), vias[c.Via]}
			channels := c.Channels()
			copy(links[i][4:], channels[:])
		}
		process.Links = append(process.Links, links)
	}
	return process
}

// unpack gives the ranks their connections back.
func (p *digestProcess) unpack(vias []*Via) (*processLog, error) {
	if len(p.Links) != len(p.Members) {
		return nil, errDigestValue
	}
	for i, links := range p.Links {
		p.Members[i].Connections = slices.Grow([]Connection(nil), len(links))
		for _, link := range links {
			if max(link[0], link[1]) > parse.MaxRanks+1 || link[2] > uint64(Receive) || link[3] >= uint64(len(vias)) {
				return nil, errDigestValue
			}
			connection := Connection{From: int32(link[0]) - 1, To: int32(link[1]) - 1, Direction: Direction(link[2]), Via: vias[link[3]]}
			connection.addChannels((*ChannelSet)(link[4:]))
			p.Members[i].Connections = append(p.Members[i].Connections, connection)
		}
	}
	process := p.processLog
	return &process, nil
}

// MarshalJSON gives each channel a listing of its own, as format 1 has them.
func (l ringListings) MarshalJSON() ([]byte, error) {
	var orders []scan.RingOrder
	for _, listing := range l {
		for channel := range listing.Channels.All() {
			orders = append(orders, scan.RingOrder{Channel: int32(channel), Ranks: listing.Ranks})
		}
	}
	slices.SortFunc(orders, func(a, b scan.RingOrder) int { return cmp.Compare(a.Channel, b.Channel) })
	return json.Marshal(orders)
}

// UnmarshalJSON undoes MarshalJSON.
func (l *ringListings) UnmarshalJSON(text []byte) error {
	var orders []scan.RingOrder
	if err := json.Unmarshal(text, &orders); err != nil {
		return err
	}
	for i := range orders {
		if uint32(orders[i].Channel) >= parse.MaxChannels {
			return errDigestValue
		}
		l.add(&orders[i])
	}
	return nil
}
