package census

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// A sample reads short windows of keys, and lets each row stand for the keys around its window. Rows come
// and go, so the keys have holes of any width. The sample therefore has three stages:
//
//  1. Scouting cuts the keys into pieces, and reads the first rows of each. That finds the wide holes and
//     the stragglers in them, which need no estimate, and tells how dense the rest is.
//  2. Windows are spread over the rest, each at random within its own piece, and wide enough for a few rows.
//  3. A window that is fuller than expected has met a run of rows. What is left of it is sampled in turn.
//
// In each stage a row's weight is the inverse of its chance to be read, so no pattern of keys biases the sum.

const (
	// windowRows is what a window should hold, and windowLimit the most that is read of it.
	windowRows, windowLimit = 8, 32
	// A round of scouting has so many pieces for each region that the last has left, within these bounds.
	scoutPieces, leastPieces, mostPieces = 8, 32, 1024
	mostScoutings                        = 6
)

// Range is the numbers from From up to, but without, To.
type Range struct{ From, To int64 }

// region is keys that have yet to be read. Each of their rows stands for weight.
type region struct {
	Range
	weight int
	// density is the rows for each key, as last seen just before it, or 1 if that is unknown.
	density float64
}

func (r region) width() float64 { return float64(r.To - r.From) }

// piece returns one of n equal parts.
func (r region) piece(i, n int) region {
	cut := func(i int) int64 { return r.From + int64(r.width()*float64(i)/float64(n)) }
	part := r
	part.From = cut(i)
	if i < n-1 {
		part.To = cut(i + 1)
	}
	return part
}

// sampler reads the rows of a table.
type sampler[Row any] struct {
	// read visits the first rows of each range, up to the limit for each, in any order.
	read  func(keys []Range, limit int, visit func(*Row)) error
	key   func(*Row) int64
	visit func(row *Row, weight int)
}

// sample reads about so many windows of the ranges, which ascend. The same rows give the same sample.
func (s sampler[Row]) sample(windows int, keys ...Range) (err error) {
	var open []region
	for _, r := range keys {
		if r.From < r.To {
			open = append(open, region{Range: r, weight: 1, density: 1})
		}
	}
	if open, err = s.scout(open); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // a sample
	if open, err = s.readFirst(narrow(divide(open, windows), random)); err != nil {
		return err
	}
	_, err = s.readFirst(narrow(divide(followRuns(open, windows/16), windows/4), random))
	return err
}

// scout goes on while it finds wide holes, or while one region seems to have many of the rows.
func (s sampler[Row]) scout(open []region) (_ []region, err error) {
	for round, n := 0, leastPieces; round < mostScoutings; round++ {
		before, pieces := widthOf(open), divide(open, n)
		// A region's first piece begins among rows, and so would look too full. It alone keeps what is known.
		for i := 1; i < len(pieces); i++ {
			if pieces[i].From == pieces[i-1].To {
				pieces[i].density = 1
			}
		}
		if open, err = s.readFirst(pieces); err != nil || len(open) == 0 {
			return nil, err
		}
		switch {
		case widthOf(open) < before*3/4:
			n = min(max(scoutPieces*len(open), leastPieces), mostPieces)
		case slices.Max(sharesOf(open)) > 4.0/leastPieces:
			n = leastPieces
		default:
			return open, nil
		}
	}
	return open, nil
}

// readFirst visits the first rows of each region, and returns what it has left of them.
func (s sampler[Row]) readFirst(regions []region) (rest []region, _ error) {
	if len(regions) == 0 {
		return nil, nil
	}
	keys, rows, last := make([]Range, len(regions)), make([]int, len(regions)), make([]int64, len(regions))
	for i, r := range regions {
		keys[i] = r.Range
	}
	err := s.read(keys, windowLimit, func(row *Row) {
		key := s.key(row)
		i, _ := slices.BinarySearchFunc(keys, key, func(r Range, key int64) int { return cmp.Compare(r.To-1, key) })
		rows[i], last[i] = rows[i]+1, max(last[i], key)
		s.visit(row, regions[i].weight)
	})
	for i, r := range regions {
		if next := last[i] + 1; rows[i] == windowLimit && next < r.To {
			r.From, r.density = next, min(r.density, windowLimit/float64(next-r.From))
			rest = append(rest, r)
		}
	}
	return rest, err
}

func widthOf(regions []region) (width float64) {
	for _, r := range regions {
		width += r.width()
	}
	return width
}

// sharesOf gives half by the rows that a region seems to have, and half by its width, in case that is wrong.
func sharesOf(regions []region) []float64 {
	rows, allRows, allWidth := make([]float64, len(regions)), 0.0, widthOf(regions)
	for i, r := range regions {
		rows[i] = r.width() * max(r.density, regions[min(i+1, len(regions)-1)].density) // it may end as the next begins
		allRows += rows[i]
	}
	shares := make([]float64, len(regions))
	for i, r := range regions {
		shares[i] = (rows[i]/allRows + r.width()/allWidth) / 2
	}
	return shares
}

// divide cuts regions into about n pieces, by their shares.
func divide(regions []region, n int) (pieces []region) {
	for i, share := range sharesOf(regions) {
		r := regions[i]
		count := max(1, int(min(math.Round(share*float64(n)), r.width()/windowRows)))
		for j := range count {
			pieces = append(pieces, r.piece(j, count))
		}
	}
	return pieces
}

// narrow replaces each region by one of its windows.
func narrow(regions []region, random *rand.Rand) []region {
	for i, r := range regions {
		count := max(1, int(min(math.Round(r.width()*r.density/windowRows), math.MaxInt32)))
		regions[i] = r.piece(random.IntN(count), count)
		regions[i].weight *= count
	}
	return regions
}

// followRuns keeps at most n of the regions, each of which begins inside a run of rows that may end anywhere.
// It cuts them into pieces that widen, and takes those for full, so that no window of theirs can overflow.
func followRuns(regions []region, n int) (pieces []region) {
	const growth = 4
	step := 1 + len(regions)/n
	for i := step / 2; i < len(regions); i += step {
		r := regions[i]
		for from, width := r.From, int64(windowLimit); from < r.To; from, width = from+width, width*growth {
			pieces = append(pieces, region{Range: Range{from, min(from+width, r.To)}, weight: r.weight * step, density: 1})
		}
	}
	return pieces
}
