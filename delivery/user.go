package delivery

import "fmt"

// User is whom a session acts for. The zero value has not logged in, and may use any queue or topic.
// Temporary destinations need no permission.
type User struct {
	// Name is a login that has been checked. It owns the durable subscriptions that it makes.
	Name string
	// MaySend, unless nil, is asked about each message.
	MaySend func(to Destination) bool
	// MayReceive, unless nil, is asked about each consumer, and again by [Broker.Recheck].
	// It must refuse a pattern that can match anything forbidden.
	MayReceive func(from Destination) bool
}

func (u *User) checkSend(to Destination) error {
	if u.MaySend != nil && !to.IsTemporary() && !u.MaySend(to) {
		return fmt.Errorf("%w: the user may not send to %.80q", ErrForbidden, to)
	}
	return nil
}

func (u *User) checkReceive(from Destination) error {
	if pattern, ok := from.virtualTopic(); ok {
		if err := u.checkReceive(Topic(pattern)); err != nil {
			return err
		}
	}
	if u.MayReceive != nil && !from.IsTemporary() && !u.MayReceive(from) {
		return fmt.Errorf("%w: the user may not receive from %.80q", ErrForbidden, from)
	}
	return nil
}
