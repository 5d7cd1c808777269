package testserver

// Option adjusts a private server.
type Option func(*options)

type options struct {
	// flags follow ours on the server's command line, and so override them.
	flags []string
}

// Setting sets one of the server's own settings, such as "max_allowed_packet"
// or "synchronous_commit".
func Setting(name, value string) Option {
	return func(o *options) { o.flags = append(o.flags, "--"+name+"="+value) }
}
