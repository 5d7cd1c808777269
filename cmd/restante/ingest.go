package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/kafka"
	"github.com/restante-mq/restante/adapters/relay/mqtt"
	"github.com/restante-mq/restante/adapters/relay/nats"
	"github.com/restante-mq/restante/adapters/relay/rabbitmq"
	"github.com/restante-mq/restante/adapters/relay/stomp"
	"github.com/restante-mq/restante/storage"
)

func (a *app) ingestCommand() *cobra.Command {
	var source relay.Source
	options := relay.IngestOptions{Logger: a.log}
	command := &cobra.Command{
		Use:   "ingest URL QUEUE",
		Short: "Move another broker's messages into a queue",
		Long: `Move messages from another broker into a queue, in order, until Ctrl-C or SIGTERM.
Each is acknowledged there once it is stored here, and a redelivery adds
nothing if it has an ID. An outage is waited out, and a message that the store
refuses becomes a dead letter.

  stomp://HOST/queue/NAME or /topic/NAME, with options key_header,
      transformation, empty, client_id and vhost
  amqp://HOST/VHOST?queue=NAME, with option key_header
  mqtt://HOST/FILTER, with %23 for a #, and option client_id
  nats://HOST/SUBJECT, with options stream, consumer and creds_file
  kafka://HOST,HOST/TOPIC, with options group and sasl

` + brokerURLHelp,
		Example: `  restante ingest stomp://activemq/queue/orders orders --until-empty
  restante ingest 'nats://localhost/orders.*' orders
  restante ingest 'kafka://one:9092,two:9092/orders?group=shop' orders --until-empty`,
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			// The library would take a zero for its default.
			if options.Window < 1 || min(options.Timeout, options.StartTimeout, options.Remember, options.Idle) <= 0 {
				return misuse("--window, --timeout, --start-timeout, --remember and --idle must be positive")
			}
			source, err = ingestSource(args[0])
			return err
		},
		RunE: a.onStore(func(ctx context.Context, store *storage.Store, args []string) error {
			bar := a.newProgressBar()
			if isTerminal(a.stderr.out) {
				options.Progress = func(n relay.Ingested) {
					done := n.Stored + n.Refused + n.Duplicates
					if n.Backlog == relay.UnknownBacklog {
						bar.draw(describeIngested(n), 0, 0)
					} else {
						bar.draw(describeIngested(n), done, done+int(n.Backlog))
					}
				}
			}
			n, err := relay.Ingest(ctx, store, args[1], source, options)
			bar.clear()
			if err == nil || n.Stored+n.Refused+n.Duplicates > 0 {
				a.tell("Ingested %s.", describeIngested(n))
			}
			return err
		}),
	}
	flags := command.Flags()
	flags.BoolVar(&options.UntilEmpty, "until-empty", false, "stop once the source has nothing left")
	flags.DurationVar(&options.Idle, "idle", relay.DefaultIdle, "the silence that counts as empty, where a source cannot count its messages")
	flags.DurationVar(&options.Remember, "remember", relay.DefaultRemember, "how long a redelivery is recognised")
	flags.IntVar(&options.Window, "window", relay.DefaultIngestWindow, "store up to `N` messages in one commit")
	flags.DurationVar(&options.Timeout, "timeout", relay.DefaultTimeout, "how long the broker has to accept a connection or to answer")
	flags.DurationVar(&options.StartTimeout, "start-timeout", relay.DefaultStartTimeout, "how long to try for the first connection")
	return command
}

func describeIngested(n relay.Ingested) string {
	text := count(n.Stored, "message")
	if n.Refused > 0 {
		text += ", kept " + count(n.Refused, "dead letter")
	}
	if n.Duplicates > 0 {
		text += ", passed over " + count(n.Duplicates, "duplicate")
	}
	return text
}

func ingestSource(url string) (relay.Source, error) {
	switch schemeOf(url) {
	case "stomp", "stomp+ssl", "stomp+tls", "stomps":
		return stomp.NewSource(url)
	case "amqp", "amqps":
		return rabbitmq.NewSource(url)
	case "mqtt", "mqtts":
		return mqtt.NewSource(url)
	case "nats", "nats+tls":
		return nats.NewSource(url)
	case "kafka", "kafka+tls":
		return kafka.NewSource(url)
	default:
		return nil, misuse("the URL comes first, and " + brokerSchemes)
	}
}

func schemeOf(url string) string {
	scheme, _, _ := strings.Cut(url, "://")
	return strings.ToLower(scheme)
}
