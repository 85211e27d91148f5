package words

import "strings"

// CSVText keeps text from an input from being run as a formula when a spreadsheet opens the file.
func CSVText(text string) string {
	text = Printable(text)
	if start := strings.TrimLeft(text, " "); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
		return "'" + text
	}
	return text
}
