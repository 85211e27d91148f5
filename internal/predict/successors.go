package predict

import "slices"

// pushSuccessors stacks the GPUs that may follow one, most promising first.
func (s *search) pushSuccessors(gpu, position, exit int) {
	if s.toSwitch == nil || !s.rules.neighboursFirst {
		s.pushRanked(gpu, position, exit)
		return
	}
	// NVSwitch does best when a GPU talks to few others.
	n, bottom := len(s.gpus), len(s.choices)
	before, after := (gpu+n-1)%n, (gpu+1)%n
	neighbours := [2]int{after, before}
	switch s.pattern {
	case ringPattern:
		neighbours = [2]int{before, after}
	case plainTree:
		neighbours[1] = after
	}
	for i, next := range neighbours {
		if !s.visited[s.count][next] && (i == 0 || next != neighbours[0]) {
			s.choices = append(s.choices, uint64(next))
		}
	}
	if top := len(s.choices); !s.rules.neighboursOnly {
		s.pushRanked(gpu, position, exit)
		rest := slices.DeleteFunc(s.choices[top:], func(next uint64) bool {
			return slices.Contains(s.choices[bottom:top], next)
		})
		s.choices = s.choices[:top+len(rest)]
	}
}

// A candidate's merit is packed so that the least number is the best. From the top: the width of its route from
// the NIC, its spare PCIe, that route's length, the width and length of its route from the GPU before,
// and its offset from that GPU.
const (
	offsetBits = 10
	hopBits    = 6
	widthBits  = 13

	localShift     = offsetBits
	localMask      = (1<<(widthBits+hopBits) - 1) << localShift
	nicHopsShift   = localShift + widthBits + hopBits
	sparePCIeShift = nicHopsShift + hopBits
	nicWidthShift  = sparePCIeShift + widthBits
)

// narrowness is less for more GB/s. NCCL compares whole ones.
func narrowness(gigabytes int) uint64 { return uint64(max(1<<widthBits-1-gigabytes, 0)) }

// score works out a route's part of the merit, as one between GPUs and as one from a NIC.
func (r *route) score() {
	width, hops := narrowness(int(r.bandwidth)), uint64(min(r.hops, 1<<hopBits-1))
	r.localScore, r.nicScore = (width<<hopBits|hops)<<localShift, width<<nicWidthShift|hops<<nicHopsShift
}

func (s *search) pushRanked(gpu, position, exit int) {
	bottom, routes := len(s.choices), s.between[gpu]
	s.effort += len(routes)
	var differences uint64
	for next, visited := range s.visited[s.count] {
		if visited {
			continue
		}
		offset := next - gpu
		if offset < 0 {
			offset += len(routes)
		}
		merit := routes[next].localScore | uint64(offset)
		if exit >= 0 {
			merit |= s.inward[s.trialChannels[s.count].in][next].nicScore | narrowness(s.sparePCIe(next))<<sparePCIeShift
		}
		s.choices = append(s.choices, merit)
		differences |= merit ^ s.choices[bottom]
	}
	ranked := s.choices[bottom:]
	if len(ranked) > 1 {
		slices.Sort(ranked)
		if differences&localMask == 0 && exit >= 0 && exit != position+1 {
			slices.Reverse(ranked) // saves the GPUs near the NIC for the way out
		}
	}
	for i, merit := range ranked {
		if ranked[i] = uint64(gpu) + merit%(1<<offsetBits); ranked[i] >= uint64(len(routes)) {
			ranked[i] -= uint64(len(routes))
		}
	}
}
