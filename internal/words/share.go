package words

import "fmt"

// Share writes a part of a whole: "34%", "2.5%", "under 0.1%".
func Share(part float64) string {
	switch percent := 100 * part; {
	case percent <= 0:
		return "0%"
	case percent < 0.1:
		return "under 0.1%"
	case percent < 9.95:
		return fmt.Sprintf("%.1f%%", percent)
	default:
		return fmt.Sprintf("%.0f%%", percent)
	}
}
