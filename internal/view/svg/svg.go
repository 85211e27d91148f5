// Package svg draws the few shapes that the pictures and charts are made of.
// Shapes carry classes and no colours, so one style sheet serves light, dark and print.
package svg

import (
	_ "embed" // for the style sheet
	"encoding/xml"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ncclscope/ncclscope/internal/words"
)

// Style is the style sheet that a page must hold to show Inline pictures.
//
//go:embed style.css
var Style string

// The widths that pictures are laid out for.
const (
	Wide   = 880
	Narrow = 350
)

// Point is a place on a Canvas. Y grows downwards.
type Point struct{ X, Y float64 }

// Canvas is a picture in the making.
type Canvas struct {
	Width, Height float64
	shapes        strings.Builder
}

func number(value float64) string {
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64)
}

func escape(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(words.Printable(text))) // a Builder cannot fail
	return escaped.String()
}

// Rect draws a box with round corners.
func (c *Canvas) Rect(class string, x, y, width, height, radius float64) {
	fmt.Fprintf(&c.shapes, `<rect class="%s" x="%s" y="%s" width="%s" height="%s" rx="%s"/>`+"\n",
		class, number(x), number(y), number(width), number(height), number(radius))
}

// Circle draws a disc, with a tooltip unless that is empty.
func (c *Canvas) Circle(class string, at Point, radius float64, tooltip string) {
	if tooltip != "" {
		tooltip = "<title>" + escape(tooltip) + "</title>"
	}
	fmt.Fprintf(&c.shapes, `<circle class="%s" cx="%s" cy="%s" r="%s">%s</circle>`+"\n", class, number(at.X),
		number(at.Y), number(radius), tooltip)
}

// Path joins the points. Its class says whether it is a line or an area.
func (c *Canvas) Path(class string, points ...Point) {
	if len(points) < 2 {
		return
	}
	pairs := make([]string, len(points))
	for i, p := range points {
		pairs[i] = number(p.X) + "," + number(p.Y)
	}
	fmt.Fprintf(&c.shapes, `<path class="%s" d="M%s"/>`+"\n", class, strings.Join(pairs, " "))
}

// Arc joins two points, one above the other, by a curve that bulges to the right.
func (c *Canvas) Arc(class string, from, to Point, bulge float64) {
	x := number(max(from.X, to.X) + bulge*4/3)
	fmt.Fprintf(&c.shapes, `<path class="%s" d="M%s,%s C%s,%s %s,%s %s,%s"/>`+"\n",
		class, number(from.X), number(from.Y), x, number(from.Y), x, number(to.Y), number(to.X), number(to.Y))
}

// Tip draws an arrowhead that ends at a point, coming from another.
func (c *Canvas) Tip(class string, from, at Point, size float64) {
	sin, cos := math.Sincos(math.Atan2(at.Y-from.Y, at.X-from.X))
	x, y, half := at.X-size*cos, at.Y-size*sin, size*0.55
	c.Path("tip "+class, at, Point{x + half*sin, y - half*cos}, Point{x - half*sin, y + half*cos})
}

// Text writes one line, with its baseline at y. Whatever the text holds stays text.
func (c *Canvas) Text(class string, x, y float64, text string) {
	if text == "" {
		return
	}
	if class = strings.TrimSpace(class); class != "" {
		class = ` class="` + class + `"`
	}
	fmt.Fprintf(&c.shapes, `<text%s x="%s" y="%s">%s</text>`+"\n", class, number(x), number(y), escape(text))
}

// Place draws another canvas with its corner at a point.
func (c *Canvas) Place(other *Canvas, x, y float64) {
	fmt.Fprintf(&c.shapes, "<g transform=\"translate(%s %s)\">\n%s</g>\n", number(x), number(y), other.shapes.String())
	c.Width, c.Height = max(c.Width, x+other.Width), max(c.Height, y+other.Height)
}

// Inline returns the picture as an element of a page that holds Style.
func (c *Canvas) Inline(title string) string { return c.element("", title, "") }

// Document returns the picture as a file of its own.
func (c *Canvas) Document(title string) string {
	return c.element(` xmlns="http://www.w3.org/2000/svg"`, title,
		"<style>\n"+Style+"</style>\n"+`<rect class="paper" width="100%" height="100%"/>`+"\n")
}

func (c *Canvas) element(namespace, title, head string) string {
	width, height := number(c.Width), number(c.Height)
	return fmt.Sprintf("<svg%s class=\"pic\" role=\"img\" aria-label=\"%s\" width=\"%s\" height=\"%s\" viewBox=\"0 0 %s %s\">\n%s%s</svg>\n",
		namespace, escape(title), width, height, width, height, head, c.shapes.String())
}

// letterWidth is that of the monospaced font, and above the average of the other.
const letterWidth = 6.7

// TextWidth estimates the room that a text takes. The viewer's fonts are unknown, so it errs on the wide side.
func TextWidth(text string) float64 { return letterWidth * float64(utf8.RuneCountInString(text)) }

// Fit shortens a text to a width. It cuts the middle, since host names differ at their ends.
func Fit(text string, width float64) string {
	letters, room := []rune(text), max(3, int(width/letterWidth))
	if len(letters) <= room {
		return text
	}
	return string(letters[:(room-1)/2]) + "…" + string(letters[len(letters)-room/2:])
}

// Wrap breaks a text into lines of at most a width.
func Wrap(text string, width float64) []string {
	var lines []string
	for _, word := range strings.Fields(text) {
		if last := len(lines) - 1; last >= 0 && TextWidth(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, Fit(word, width))
		}
	}
	return lines
}
