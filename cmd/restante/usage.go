package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/internal/remedy"
)

// usageError is a fault in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func misuse(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// argumentsOfUseLine checks arguments against a line such as "send QUEUE [BODY]"
// or "cancel QUEUE ID...".
func argumentsOfUseLine(command *cobra.Command, args []string) error {
	names := strings.Fields(command.Use)[1:]
	switch {
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return misuse("%s is missing: %s", strings.TrimSuffix(names[len(args)], "..."), command.UseLine())
	case len(args) > len(names) && !strings.Contains(command.Use, "..."):
		return misuse("too many arguments: %s", command.UseLine())
	}
	return nil
}

func requireSubcommand(command *cobra.Command, args []string) error {
	var names []string
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			names = append(names, child.Name())
		}
	}
	if len(args) == 0 {
		return misuse("name a command: %s", strings.Join(names, ", "))
	}
	if near := command.SuggestionsFor(args[0]); len(near) > 0 {
		return misuse("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return misuse("unknown command %q; the commands are: %s", args[0], strings.Join(names, ", "))
}

func requireHelpTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err == nil && len(rest) > 0 && topic.HasSubCommands() {
		return requireSubcommand(topic, rest)
	}
	return err
}

// hidePasswords masks the passwords in an error. A DSN that was typed in the wrong place
// is quoted back as a file name, a flag or a command.
func hidePasswords(text string) string {
	// scheme://user:password@host
	text = regexp.MustCompile(`(://[^\s:/@]*:)\S+@`).ReplaceAllStringFunc(text, func(found string) string {
		if user, secret, _ := strings.Cut(found[1:], ":"); !isPlaceholder(secret) {
			return ":" + user + ":xxxxx@"
		}
		return found
	})
	// MySQL's user:password@tcp(host)
	text = regexp.MustCompile(`([^\s:/@"]+:)[^\s/]\S*(@(?:tcp6?|unix)\()`).ReplaceAllStringFunc(text, func(found string) string {
		if user, rest, _ := strings.Cut(found, ":"); !strings.HasPrefix(rest, "password@") {
			return user + ":xxxxx" + rest[strings.LastIndexByte(rest, '@'):]
		}
		return found
	})
	// In a list with semicolons, a password may have spaces or quotes.
	text = regexp.MustCompile(`(?i)(;\s*(?:password|pwd)\s*=)\s*(?:\\?".*"|'.*'|\{.*\}|[^;\n]+)`).ReplaceAllString(text, "${1}xxxxx")
	return regexp.MustCompile(`(?i)\b((?:password|pwd)=)[^\s&;"]+`).ReplaceAllString(text, "${1}xxxxx")
}

// isPlaceholder reports whether a password is only the stand-in of an example or of a command to paste.
func isPlaceholder(secret string) bool {
	return slices.Contains([]string{"password@", remedy.Password + "@"}, strings.ReplaceAll(secret, "'", ""))
}
