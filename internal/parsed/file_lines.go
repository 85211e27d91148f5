package parsed

import "sort"

// RenumberedMark ends the name of an export whose lines are counted in the order of their times, and not of the file.
const RenumberedMark = "#oldest-first"

// FileLines tells where each line of a renumbered export stands in its file.
type FileLines []LineRun

// LineRun is the lines from First on. The first stands on the file's line InFile, and each further one Step after it.
type LineRun struct{ First, InFile, Step int }

func (r LineRun) inFile(number int) int { return r.InFile + (number-r.First)*r.Step }

// Add notes the place of the next line.
func (runs FileLines) Add(number, inFile int) FileLines {
	if len(runs) > 0 {
		last := &runs[len(runs)-1]
		if number == last.First+1 {
			last.Step = inFile - last.InFile
		}
		if last.inFile(number) == inFile {
			return runs
		}
	}
	return append(runs, LineRun{First: number, InFile: inFile})
}

// InFile returns the number that a line has in the file.
func (runs FileLines) InFile(number int) int {
	after := sort.Search(len(runs), func(i int) bool { return runs[i].First > number })
	if after == 0 {
		return number
	}
	return runs[after-1].inFile(number)
}
