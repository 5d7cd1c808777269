package connstring

import (
	"crypto/tls"
	"errors"
	"regexp"
	"strings"
)

// Security is how much of TLS a string asks for. A greater one is stronger.
type Security int

// The levels are libpq's.
const (
	Unstated Security = iota
	Disable
	Allow
	Prefer
	Require
	VerifyCA
	VerifyFull
)

// demands are what a string's settings ask of TLS. Where they differ, the strongest counts.
type demands struct {
	// level is asked for outright, and checks only if TLS is not turned off.
	level, checks Security
	// on is a plain ssl=true, which verifies the server unless it is trusted.
	on, trusted bool
	// versioned is true if a version of TLS is named.
	versioned bool
	// minVersion is zero unless it is above Go's own.
	minVersion uint16
}

func (d demands) security() Security {
	level := d.level
	switch {
	case d.on && d.trusted:
		level = max(level, Require)
	case d.on && level < Require:
		level = VerifyFull
	}
	if level == Disable {
		return level
	}
	return max(level, d.checks)
}

func atLeast(level Security) rule {
	return func(r *reading, _ setting) error {
		r.tls.level = max(r.tls.level, level)
		return nil
	}
}

func checks(level Security) rule {
	return func(r *reading, _ setting) error {
		r.tls.checks = max(r.tls.checks, level)
		return nil
	}
}

func turnOn(r *reading, _ setting) error {
	r.tls.on = true
	return nil
}

func trust(r *reading, _ setting) error {
	r.tls.trusted = true
	return nil
}

// modes has every library's words for the levels.
func modes() table {
	return table{
		"disable disabled none " + no: atLeast(Disable),
		"allow":                       atLeast(Allow),
		"prefer preferred":            atLeast(Prefer),
		"require required noverify skipverify trust": atLeast(Require),
		"verifyca":                  atLeast(VerifyCA),
		"verifyfull verifyidentity": atLeast(VerifyFull),
	}
}

// modeOr takes a level, true, or the object of Node's drivers.
func modeOr(ifTrue rule) rule {
	values := modes()
	values[yes] = ifTrue
	values[`{"rejectunauthorized":true} {rejectunauthorized:true}`] = atLeast(VerifyFull)
	values[`{"rejectunauthorized":false} {rejectunauthorized:false}`] = atLeast(Require)
	return oneOf(values)
}

// sslAccept is Prisma's.
func sslAccept() rule {
	return oneOf(table{"strict": atLeast(VerifyFull), "acceptinvalidcerts": func(r *reading, s setting) error {
		r.tls.trusted = true
		return atLeast(Prefer)(r, s)
	}})
}

// takePrismasAuthority renames a certificate without a key beside sslaccept, which Prisma takes for the authority's.
func (r *reading) takePrismasAuthority(certificate, key, authority string) {
	if r.pop("sslaccept") != "" && r.values[certificate] != "" && r.values[key]+r.values[authority] == "" {
		r.values[authority] = r.pop(certificate)
	}
}

// all applies several rules.
func all(rules ...rule) rule {
	return func(r *reading, s setting) error {
		for _, take := range rules {
			if err := take(r, s); err != nil {
				return err
			}
		}
		return nil
	}
}

// tlsVersions takes the lowest version, or a list of those allowed.
func tlsVersions(r *reading, s setting) error {
	list := strings.NewReplacer("tls", "", "v", "", ".", "").Replace(fold(s.value))
	if !regexp.MustCompile(`^(1[0-3]?(,1[0-3]?)*)?$`).MatchString(list) {
		return errors.New("must be a version such as TLSv1.2")
	}
	r.tls.versioned = r.tls.versioned || list != ""
	if list == "13" {
		r.tls.minVersion = tls.VersionTLS13
	}
	return nil
}

const (
	usePEM       = "give the certificates as PEM files"
	noRevocation = "revocation cannot be checked"
	noCiphers    = "the ciphers cannot be chosen"
)
