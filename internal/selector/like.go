package selector

import "slices"

const noEscape rune = -1

// states has a bit for each number of a pattern's characters, other than "%", that the text so far can have matched.
type states [MaxLike/64 + 1]uint64

func (s *states) add(state int)      { s[state/64] |= 1 << (state % 64) }
func (s *states) has(state int) bool { return s[state/64]&(1<<(state%64)) != 0 }

// like follows every way to match at once (the shift-and algorithm), so it reads each character of a text once.
type like struct {
	// characters are the pattern's own, sorted. reached has the states that each of them leads to.
	characters []rune
	reached    []states
	// byAny are the states that follow a "_", and staying those that a "%" follows.
	byAny, staying states
	last           int
}

// newLike takes an escape character as itself, unless it comes before a wildcard or another one.
func newLike(pattern string, escape rune) *like {
	l := &like{}
	for rest := []rune(pattern); len(rest) > 0; rest = rest[1:] {
		switch r := rest[0]; {
		case r == escape && len(rest) > 1 && (rest[1] == '%' || rest[1] == '_' || rest[1] == escape):
			rest = rest[1:]
			l.addCharacter(rest[0])
		case r == '%':
			l.staying.add(l.last)
		case r == '_':
			l.last++
			l.byAny.add(l.last)
		default:
			l.addCharacter(r)
		}
	}
	return l
}

func (l *like) addCharacter(r rune) {
	i, found := slices.BinarySearch(l.characters, r)
	if !found {
		l.characters, l.reached = slices.Insert(l.characters, i, r), slices.Insert(l.reached, i, states{})
	}
	l.last++
	l.reached[i].add(l.last)
}

func (l *like) match(text string) bool {
	current := states{1}
	for _, r := range text {
		if current.has(l.last) && l.staying.has(l.last) {
			return true
		}
		var reached states
		if i, found := slices.BinarySearch(l.characters, r); found {
			reached = l.reached[i]
		}
		var carry, alive uint64
		for i, word := range current[:l.last/64+1] {
			current[i] = (word<<1|carry)&(reached[i]|l.byAny[i]) | word&l.staying[i]
			carry, alive = word>>63, alive|current[i]
		}
		if alive == 0 {
			return false
		}
	}
	return current.has(l.last)
}
