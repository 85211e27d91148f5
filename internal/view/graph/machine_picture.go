package graph

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/view/svg"
)

// machineLayout places the PCIe tree from left to right, with all GPUs and NICs in the last column.
type machineLayout struct {
	channels.Machine
	x, y, width []float64
	// details is false where there is no room for a GPU's model.
	details bool
	right   float64 // where the last column ends
	bottom  float64
}

func layOut(m channels.Machine, width float64) machineLayout {
	const rowHeight, groupGap = 28, 8
	n := len(m.Devices)
	l := machineLayout{
		Machine: m, x: make([]float64, n), y: make([]float64, n), width: make([]float64, n), details: width >= svg.Wide,
	}
	levels, leafWidth := 1, 0.0
	for i, device := range m.Devices {
		if levels = max(levels, depth(m, i)); device.Kind == channels.GPU || device.Kind == channels.NIC {
			leafWidth = max(leafWidth, svg.TextWidth(l.label(i))+16)
		}
	}
	const innerWidth = 50
	fabricRoom := 70.0
	if l.details && len(m.NVLinks) > 0 {
		fabricRoom = 180
	}
	column := max(innerWidth+36, min(220, (width-leafWidth-fabricRoom)/float64(levels)))
	l.right = 1 + column*float64(levels) + leafWidth
	for i, device := range m.Devices {
		l.x[i], l.width[i] = 1+column*float64(depth(m, i)), innerWidth
		if device.Kind == channels.GPU || device.Kind == channels.NIC {
			l.x[i], l.width[i] = l.right-leafWidth, leafWidth
		}
		if device.Parent == nil && i > 0 {
			l.bottom += groupGap
		}
		if i == n-1 || depth(m, i+1) <= depth(m, i) {
			l.y[i], l.bottom = l.bottom+rowHeight/2+4, l.bottom+rowHeight
		}
	}
	for i := range slices.Backward(m.Devices) {
		if children := l.children(i); len(children) > 0 {
			l.y[i] = (l.y[children[0]] + l.y[children[len(children)-1]]) / 2
		}
	}
	return l
}

func (l machineLayout) children(parent int) []int {
	var children []int
	for i, device := range l.Devices {
		if device.Parent != nil && *device.Parent == parent {
			children = append(children, i)
		}
	}
	return children
}

func (l machineLayout) label(i int) string {
	device := l.Devices[i]
	if device.Detail == "" || !l.details {
		return svg.Fit(device.Name, 100)
	}
	return svg.Fit(device.Name, 180) + " · " + svg.Fit(device.Detail, 180)
}

// MachinePicture draws a machine.
func MachinePicture(m channels.Machine, width float64) *svg.Canvas {
	l := layOut(m, width)
	c := &svg.Canvas{Height: l.bottom + 8}
	c.Width = max(width, l.drawFabric(c))
	previousCPU := -1
	for i, device := range m.Devices {
		if device.Parent == nil {
			if x := l.x[i] + l.width[i]/2; previousCPU >= 0 {
				c.Path("wire", svg.Point{X: x, Y: l.y[previousCPU] + boxHeight/2}, svg.Point{X: x, Y: l.y[i]})
			}
			previousCPU = i
		} else {
			parent := *device.Parent
			start := svg.Point{X: l.x[parent] + l.width[parent], Y: l.y[parent]}
			c.Path("wire", start, svg.Point{X: start.X + 7, Y: start.Y}, svg.Point{X: start.X + 7, Y: l.y[i]},
				svg.Point{X: l.x[i], Y: l.y[i]})
			if device.GBps > 0 {
				c.Text("small faint end", l.x[i]-4, l.y[i]-4, l.linkLabel(i))
			}
		}
		box(c, device.Kind, device.Mark, l.x[i], l.y[i], l.width[i], l.label(i))
	}
	notes := append(linkNotes(m), l.hiddenDetails()...)
	for _, note := range append(notes, "Links are labelled with the GB/s that NCCL reckons with.") {
		paragraph(c, "faint", "", note, width)
	}
	c.Height += 5
	return c
}

func (l machineLayout) linkLabel(i int) string {
	device := l.Devices[i]
	label, parent := string(device.Link)+" "+bandwidth(device.GBps), *device.Parent
	if room := l.x[i] - l.x[parent] - l.width[parent] - 10; l.details && svg.TextWidth(label) < room {
		return label
	}
	return bandwidth(device.GBps)
}

// hiddenDetails gives the details that the boxes have no room for, each once.
func (l machineLayout) hiddenDetails() []string {
	var notes []string
	for _, kind := range []channels.StopKind{channels.GPU, channels.NIC} {
		for _, device := range l.Devices {
			note := map[channels.StopKind]string{channels.GPU: "GPUs: ", channels.NIC: "NICs: "}[kind] + device.Detail
			if !l.details && device.Kind == kind && device.Detail != "" && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}

// drawFabric draws the NVLinks to the right of the GPUs, and returns where they end.
func (l machineLayout) drawFabric(c *svg.Canvas) float64 {
	hub, end := hubName(l.Machine), l.right+2
	reach := 150.0
	if !l.details {
		reach = 40
	}
	speeds := make([]float64, len(l.Devices)) // to the hub
	fastest := 0.0
	for _, link := range l.NVLinks {
		fastest = max(fastest, link.GBps)
	}
	for _, link := range l.NVLinks {
		if link.To == nil || hub == "each pair" {
			if speeds[link.From] = link.GBps; link.To != nil {
				speeds[*link.To] = link.GBps
			}
			continue
		}
		from, to := svg.Point{X: l.right, Y: l.y[link.From]}, svg.Point{X: l.right, Y: l.y[*link.To]}
		bulge, class := 12+reach*(to.Y-from.Y)/l.bottom, "wire nvlink"
		if link.GBps == fastest {
			class += " thick"
		}
		c.Arc(class, from, to, bulge)
		end = max(end, l.right+bulge+2)
	}
	if hub == "" {
		return end
	}
	x, width, top, bottom := l.right+min(reach, 100), 14.0, l.bottom, 0.0
	for i, speed := range speeds {
		if speed > 0 {
			c.Path("wire nvlink thick", svg.Point{X: l.right, Y: l.y[i]}, svg.Point{X: x, Y: l.y[i]})
			c.Text("small faint middle", (l.right+x)/2, l.y[i]-5, l.fabricLabel(speed))
			top, bottom = min(top, l.y[i]), max(bottom, l.y[i])
		}
	}
	if l.details {
		width = 76
	}
	c.Rect("gpu", x, top-boxHeight/2, width, bottom-top+boxHeight, 4)
	if l.details {
		c.Text("mono middle", x+width/2, (top+bottom)/2+4, hub)
	}
	return max(end, x+width+1)
}

func (l machineLayout) fabricLabel(gbps float64) string {
	if l.details {
		return l.Fabric + " " + bandwidth(gbps)
	}
	return bandwidth(gbps)
}
