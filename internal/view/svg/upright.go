package svg

import "fmt"

// UprightText writes one line upwards from a point, as over a narrow column.
func (c *Canvas) UprightText(class string, x, y float64, text string) {
	fmt.Fprintf(&c.shapes, `<text class="%s" transform="translate(%s %s) rotate(-90)">%s</text>`+"\n",
		class, number(x), number(y), escape(text))
}
