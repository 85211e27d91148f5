package words

// AppendWording appends a message without its numbers, so that the times and addresses of thousands
// of processes leave the same text. It keeps the flag that ends "… GDR 0": no other wording turns on a digit.
func AppendWording[Text string | []byte](wording []byte, message Text) []byte {
	const flag = " GDR "
	inNumber := false
	for i := range len(message) {
		c := message[i]
		if inNumber = c-'0' < 10 || inNumber && (c-'a' < 6 || c == 'x'); !inNumber {
			wording = append(wording, c)
		}
	}
	if last := len(message) - 1; last >= len(flag) && string(message[last-len(flag):last]) == flag {
		wording = append(wording, message[last])
	}
	return wording
}
