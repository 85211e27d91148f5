package fleet

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/combin"
)

// median returns 0 for no values. Of two middle values it takes the greater, so that it is one that was measured.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// spread estimates the standard deviation as a share of the centre. A minority of far values does not move it.
func spread(values []float64, centre float64) float64 {
	const deviationsPerMAD = 1.4826
	distances := make([]float64, len(values))
	for i, value := range values {
		distances[i] = math.Abs(value/centre - 1)
	}
	if len(distances) == 0 {
		return 0
	}
	slices.Sort(distances)
	return deviationsPerMAD * distances[(len(distances)-1)/2]
}

// noiseReach is the number of standard deviations that noise alone is unlikely to reach in so many runs.
func noiseReach(runs int) float64 { return math.Sqrt(2*math.Log(float64(runs))) + 1 }

// bitsToChoose is the information needed to say which k of n things are meant.
func bitsToChoose(n, k int) float64 {
	return combin.LogGeneralizedBinomial(float64(n), float64(k)) / math.Ln2
}

// rate estimates how often something happens. It is never 0, since having seen none proves little.
func rate(times, trials int) float64 { return (float64(times) + 0.5) / (float64(trials) + 1) }

// chanceOfAtLeast is the probability of k or more events in n independent trials.
func chanceOfAtLeast(k, n int, p float64) float64 {
	if float64(k) <= float64(n)*p {
		return 1 // it is a half or more, and only small chances matter
	}
	sum := 0.0
	for ; k <= n; k++ {
		term := math.Exp(bitsToChoose(n, k)*math.Ln2 + float64(k)*math.Log(p) + float64(n-k)*math.Log1p(-p))
		if sum += term; term <= sum*1e-3 {
			break
		}
	}
	return sum
}

// falseAlarm is the chance that we accept of blaming some host of a fleet for what is scatter.
const falseAlarm = 0.002
