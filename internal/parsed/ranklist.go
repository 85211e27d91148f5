package parsed

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
)

// RankList is a list of ranks. The groups of a device mesh take one run each, at any size.
type RankList []RankRun

// RankRun is Count ranks, Step apart.
type RankRun struct{ First, Step, Count int }

// With returns the list with one more rank at its end. It may change the list's last run.
func (l RankList) With(rank int) RankList {
	if len(l) > 0 {
		last := &l[len(l)-1]
		if last.Count == 1 && rank > last.First {
			last.Step = rank - last.First
		}
		// Two ranks make any step, so the second of a pair may rather begin a run of neighbours.
		if second := last.First + last.Step; last.Count == 2 && last.Step > 1 && rank == second+1 {
			last.Step, last.Count = 1, 1
			return append(l, RankRun{First: second, Step: 1, Count: 2})
		}
		if rank == last.First+last.Step*last.Count {
			last.Count++
			return l
		}
	}
	return append(l, RankRun{First: rank, Step: 1, Count: 1})
}

// Len returns the number of ranks.
func (l RankList) Len() int {
	count := 0
	for _, run := range l {
		count += run.Count
	}
	return count
}

// Index returns the place of a rank in the list, or -1.
func (l RankList) Index(rank int) int {
	before := 0
	for _, run := range l {
		if offset := rank - run.First; offset >= 0 && offset%run.Step == 0 && offset/run.Step < run.Count {
			return before + offset/run.Step
		}
		before += run.Count
	}
	return -1
}

// All yields the ranks in order.
func (l RankList) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, run := range l {
			for i := range run.Count {
				if !yield(run.First + i*run.Step) {
					return
				}
			}
		}
	}
}

// String returns "0-7,12,16-4088:8", where the number after a colon is the step.
func (l RankList) String() string {
	var parts []string
	for _, run := range l {
		last := run.First + run.Step*(run.Count-1)
		switch {
		case run.Count == 1:
			parts = append(parts, strconv.Itoa(run.First))
		case run.Step == 1:
			parts = append(parts, fmt.Sprintf("%d-%d", run.First, last))
		case run.Count > longestSpelledOut:
			parts = append(parts, fmt.Sprintf("%d-%d:%d", run.First, last, run.Step))
		default:
			for rank := range (RankList{run}).All() {
				parts = append(parts, strconv.Itoa(rank))
			}
		}
	}
	return strings.Join(parts, ",")
}

// longestSpelledOut is the longest run that reads better rank by rank than with its step.
const longestSpelledOut = 4

var rankRunPattern = regexp.MustCompile(`^(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d{0,6}))?)?$`)

// ReadRankList reads what String writes.
func ReadRankList(text string) (RankList, error) {
	var list RankList
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		found := rankRunPattern.FindStringSubmatch(part)
		if found == nil {
			return nil, fmt.Errorf("%q is neither a rank nor a range such as 8-15", part)
		}
		first, _ := strconv.Atoi(found[1])
		last, _ := strconv.Atoi(cmp.Or(found[2], found[1]))
		step, _ := strconv.Atoi(cmp.Or(found[3], "1"))
		if last < first {
			return nil, fmt.Errorf("the range %s ends before it begins", part)
		}
		list = append(list, RankRun{First: first, Step: step, Count: (last-first)/step + 1})
	}
	return list, nil
}
