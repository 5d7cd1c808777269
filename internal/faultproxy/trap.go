package faultproxy

import (
	"bytes"
	"slices"
)

// lookBehind is how much of a request's earlier bytes a Match is shown.
const lookBehind = 256

// Match picks the client bytes that spring a trap. It is called, never
// concurrently, with each read from any client, and must not keep the bytes or
// call the proxy. So that a marker split between reads is found, the bytes
// start with up to 256 that the same client sent just before, if the trap was
// armed then. Encrypted connections cannot be matched.
type Match func(sent []byte) bool

// Contains matches bytes that hold marker, ignoring case: drivers differ on
// "COMMIT" and "commit". Note that "READ COMMITTED" holds that marker too.
func Contains(marker string) Match {
	lower := bytes.ToLower([]byte(marker))
	return func(sent []byte) bool { return bytes.Contains(bytes.ToLower(sent), lower) }
}

type trap struct {
	match       Match
	afterAnswer bool
	sprung      chan struct{}
	// earlier holds the last bytes that each link sent while this was armed.
	earlier map[*link][]byte
}

// CutBefore cuts, once, the next connection whose client sends matching bytes,
// without forwarding them. The channel is closed when the cut happens.
func (p *Proxy) CutBefore(match Match) <-chan struct{} { return p.arm(match, false) }

// CutAfter forwards, once, the next matching bytes, then cuts that connection
// as soon as the server answers, withholding the answer. The channel is closed
// when the cut happens.
func (p *Proxy) CutAfter(match Match) <-chan struct{} { return p.arm(match, true) }

// Disarm removes the cuts that have not yet matched.
func (p *Proxy) Disarm() { p.change(func() { p.traps = nil }) }

func (p *Proxy) arm(match Match, afterAnswer bool) <-chan struct{} {
	t := &trap{match: match, afterAnswer: afterAnswer, sprung: make(chan struct{}), earlier: map[*link][]byte{}}
	p.change(func() { p.traps = append(p.traps, t) })
	return t.sprung
}

// passRequest reports whether the client's bytes may go on to the server.
func (p *Proxy) passRequest(l *link, sent []byte) bool {
	if l.awaiting.Load() != nil {
		return true // The server may need the rest before it answers.
	}
	switch t := p.takeTrap(l, sent); {
	case t == nil:
		return true
	case t.afterAnswer:
		l.awaiting.Store(t)
		return true
	default:
		p.spring(t, l)
		return false
	}
}

// passAnswer reports whether the server's bytes may go on to the client.
func (p *Proxy) passAnswer(l *link) bool {
	t := l.awaiting.Load()
	if t != nil {
		p.spring(t, l)
	}
	return t == nil
}

// spring closes the channel first, so that a client that has seen the cut
// finds it closed.
func (p *Proxy) spring(t *trap, l *link) {
	close(t.sprung)
	p.cut(l)
}

// takeTrap disarms and returns the oldest trap that matches, if any.
func (p *Proxy) takeTrap(l *link, sent []byte) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, t := range p.traps {
		window := slices.Concat(t.earlier[l], sent)
		if t.match(window) {
			p.traps = slices.Delete(p.traps, i, i+1)
			return t
		}
		t.earlier[l] = bytes.Clone(window[max(0, len(window)-lookBehind):])
	}
	return nil
}
