// Package doubletree lays nodes out in NCCL's two binary trees.
package doubletree

import (
	"math/bits"
	"slices"
)

// Links returns a node's parent, or -1 at the root, and its children in the
// first (0) or second (1) of NCCL's two binary trees. Few nodes have children in both.
func Links(nodes, node, which int) (parent int, children []int) {
	parent, _, below := Place(nodes, node, which)
	return parent, slices.DeleteFunc(below[:], func(child int) bool { return child < 0 })
}

// Place also says on which side of its parent the node hangs. The second
// tree is the first in a mirror, or with an odd number of nodes shifted by one.
func Place(nodes, node, which int) (parent, side int, children [2]int) {
	if which == 0 {
		return binaryTree(nodes, node)
	}
	there := func(n int) int { return nodes - 1 - n }
	back := there
	if nodes%2 == 1 {
		there, back = func(n int) int { return (n + nodes - 1) % nodes }, func(n int) int { return (n + 1) % nodes }
	}
	parent, side, children = binaryTree(nodes, there(node))
	for _, n := range []*int{&parent, &children[0], &children[1]} {
		if *n >= 0 {
			*n = back(*n)
		}
	}
	return parent, side, children
}

// binaryTree places each node at the height of its lowest set bit, so odd nodes are leaves.
// Node 0 stands above them all.
func binaryTree(nodes, node int) (parent, side int, children [2]int) {
	parent, children = -1, [2]int{-1, -1}
	// The upper child is the highest node that lies between this one and the next as high.
	room := nodes - 1 - node
	if node > 0 {
		height := node & -node
		room = min(room, height-1)
		if parent = node - height; parent&(2*height) == 0 && node+height < nodes {
			parent = node + height
		} else {
			side = 1
		}
		if height > 1 {
			children[0] = node - height/2
		}
	}
	if room > 0 {
		children[1] = node + 1<<(bits.Len(uint(room))-1)
	}
	return parent, side, children
}
