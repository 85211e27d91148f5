// Package calibration holds the replay's physical constants, which internal/tools/refit fits to measured runs.
package calibration

import (
	_ "embed"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
)

// Constant is one physical quantity of a GPU generation, a link or a network.
type Constant struct {
	Name  string
	Value float64
	// Prior is the value that the fit starts from, and falls back to where the runs say nothing.
	// Spread is how far from it the truth may well lie, as a natural logarithm.
	Prior, Spread float64
	Unit, Meaning string
}

//go:embed constants.csv
var shipped string

var header = []string{"name", "value", "prior", "spread", "unit", "meaning"}

// Shipped returns the constants that the program was built with.
func Shipped() []Constant {
	constants, err := Read(strings.NewReader(shipped))
	if err != nil {
		panic(err) // the tests read the same file
	}
	return constants
}

// Values returns a look-up of the constants by name, which gives 0 for any other name.
func Values(constants []Constant) func(name string) float64 {
	values := map[string]float64{}
	for _, c := range constants {
		values[c.Name] = c.Value
	}
	return func(name string) float64 { return values[name] }
}

var shippedValues = sync.OnceValue(func() func(string) float64 { return Values(Shipped()) })

// Value returns a shipped constant, or 0 if there is none of that name.
func Value(name string) float64 { return shippedValues()(name) }

// Read reads what Write wrote.
func Read(r io.Reader) ([]Constant, error) {
	reader := csv.NewReader(r)
	reader.FieldsPerRecord = len(header)
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("no constants")
	}
	var constants []Constant
	for _, row := range rows[1:] {
		c := Constant{Name: row[0], Unit: row[4], Meaning: row[5]}
		for i, number := range []*float64{&c.Value, &c.Prior, &c.Spread} {
			if *number, err = strconv.ParseFloat(row[i+1], 64); err != nil || !(*number > 0) {
				return nil, fmt.Errorf("the %s of %s is %q, not a positive number", header[i+1], c.Name, row[i+1])
			}
		}
		constants = append(constants, c)
	}
	return constants, nil
}

// Write writes constants as CSV, to three digits.
func Write(w io.Writer, constants []Constant) error {
	rows := [][]string{header}
	figure := func(x float64) string { return strconv.FormatFloat(x, 'g', 3, 64) }
	for _, c := range constants {
		rows = append(rows, []string{c.Name, figure(c.Value), figure(c.Prior), figure(c.Spread), c.Unit, c.Meaning})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
