package words

import (
	"regexp"
	"strings"
)

var containerName = regexp.MustCompile(`^[0-9a-f]{12}$|-[bcdfghjklmnpqrstvwxz2456789]{5}$|-(worker|master|pod|rank|replica)s?-\d+(-\d+)?$`)

// LikeContainer reports whether a host name fits Docker's ids,
// or the names that Kubernetes and its operators give to pods.
func LikeContainer(host string) bool {
	const dockerID = 12
	return (len(host) == dockerID || strings.Contains(host, "-")) && containerName.MatchString(host)
}

var numberedName = regexp.MustCompile(`[a-z]-\d{1,2}(-\d{1,2})?$`)

// LikeNumberedPod reports whether a host name fits the pods of a StatefulSet, as that of many a real host does.
func LikeNumberedPod(host string) bool {
	return strings.Contains(host, "-") && numberedName.MatchString(host)
}
