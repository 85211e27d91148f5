package words

// AppendWording appends a message without its numbers, so that the times and addresses of thousands
// of processes leave the same text. It keeps the digit of a flag that a rule reads.
func AppendWording[Text string | []byte](wording []byte, message Text) []byte {
	inNumber := false
	for i := range len(message) {
		c := message[i]
		if inNumber = c-'0' < 10 || inNumber && (c-'a' < 6 || c == 'x'); !inNumber || isFlag(message, i) {
			wording = append(wording, c)
		}
	}
	return wording
}

// isFlag reports whether the digit at i is that of "MNNVL 1 …" or "… GDR 0".
func isFlag[Text string | []byte](message Text, i int) bool {
	const first, last = "MNNVL ", " GDR "
	return i == len(first) && string(message[:i]) == first ||
		i == len(message)-1 && i >= len(last) && string(message[i-len(last):i]) == last
}
