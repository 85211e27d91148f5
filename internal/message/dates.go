package message

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

const monthNames = "JanFebMarAprMayJunJulAugSepOctNovDec"

// loggedDay finds the month and day in an ISO date, in the date of syslog or dmesg -T, and in glog's "E0603 17:48".
var loggedDay = regexp.MustCompile(`\d{4}-(\d\d)-(\d\d)|\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +(\d\d?) \d\d:|` +
	`\b[EWIF](\d\d?)(\d\d) \d\d:`)

// DayOfYear returns the day with which a line is stamped, from 1, or 0. Most stamps have no year.
func DayOfYear(line string) int {
	if !mayHoldDate(line) {
		return 0
	}
	found := loggedDay.FindStringSubmatch(line)
	if found == nil {
		return 0
	}
	month, _ := strconv.Atoi(found[1] + found[5])
	if found[3] != "" {
		month = strings.Index(monthNames, found[3])/len("Jan") + 1
	}
	day, _ := strconv.Atoi(found[2] + found[4] + found[6])
	return time.Date(1, time.Month(month), day, 0, 0, 0, 0, time.UTC).YearDay()
}

// mayHoldDate spares a line with no stamp the slow search: each form has a colon or a hyphen after two digits.
func mayHoldDate(line string) bool {
	for at := 2; at < len(line); at++ {
		if (line[at] == ':' || line[at] == '-') && line[at-1]-'0' < 10 && line[at-2]-'0' < 10 {
			return true
		}
	}
	return false
}
