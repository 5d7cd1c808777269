package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/kafka"
	"github.com/restante-mq/restante/adapters/relay/mqtt"
	"github.com/restante-mq/restante/adapters/relay/nats"
	"github.com/restante-mq/restante/adapters/relay/rabbitmq"
	"github.com/restante-mq/restante/adapters/relay/stomp"
	"github.com/restante-mq/restante/storage"
)

const brokerURLHelp = `HOST may have USER:PASSWORD@ before it and :PORT after it. The option
password_file keeps the password off the command line. The schemes for TLS are
stomp+ssl, amqps, nats+tls, kafka+tls and mqtts, with options ca_file, cert_file
and key_file.`

const brokerSchemes = "must start with amqp://, nats://, kafka://, mqtt:// or stomp://, or for TLS amqps://, nats+tls://, kafka+tls://, mqtts:// or stomp+ssl://"

func (a *app) relayCommand() *cobra.Command {
	var target relay.Target
	options := relay.Options{Logger: a.log}
	command := &cobra.Command{
		Use:   "relay QUEUE URL",
		Short: "Forward a queue to ActiveMQ, RabbitMQ, JetStream, Kafka or MQTT",
		Long: `Forward a queue's messages, with their IDs and headers, until Ctrl-C or SIGTERM.
Each is acknowledged once the broker has confirmed it. An outage is waited out,
and a message that the broker refuses for good becomes a dead letter.

  stomp://HOST/queue/NAME or /topic/NAME, with option vhost
  amqp://HOST/VHOST?queue=NAME, or ?exchange=NAME&routing_key=KEY
  nats://HOST/SUBJECT, with option creds_file
  kafka://HOST,HOST/TOPIC, with options key_header, sasl and max_message_bytes
  mqtt://HOST/TOPIC, with option client_id

` + brokerURLHelp,
		Example: `  restante relay orders 'amqp://shop@rabbit/?queue=orders&password_file=rabbit.txt'
  restante relay orders nats://localhost/orders.new
  restante relay orders 'kafka://one:9092,two:9092/orders?key_header=customer'
  restante relay readings mqtts://broker.example.com/plant/7/readings`,
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			// The library would take a zero for its default.
			if options.Window < 1 || min(options.Timeout, options.StartTimeout, options.Lease) <= 0 {
				return misuse("--window, --timeout, --start-timeout and --lease must be positive")
			}
			target, err = relayTarget(args[1])
			return err
		},
		RunE: a.onStore(func(ctx context.Context, store *storage.Store, args []string) error {
			return relay.Run(ctx, store, args[0], target, options)
		}),
	}
	flags := command.Flags()
	flags.IntVar(&options.Window, "window", relay.DefaultWindow, "send up to `N` messages before waiting for their confirmations")
	flags.DurationVar(&options.Timeout, "timeout", relay.DefaultTimeout, "how long the broker has to accept a connection or confirm a window")
	flags.DurationVar(&options.StartTimeout, "start-timeout", relay.DefaultStartTimeout, "how long to try for the first connection")
	flags.DurationVar(&options.Lease, "lease", storage.DefaultLease, "how long a message stays hidden from others if this process dies")
	return command
}

func relayTarget(url string) (relay.Target, error) {
	switch schemeOf(url) {
	case "stomp", "stomp+ssl", "stomp+tls", "stomps":
		return stomp.New(url)
	case "amqp", "amqps":
		return rabbitmq.New(url)
	case "nats", "nats+tls":
		return nats.New(url)
	case "kafka", "kafka+tls":
		return kafka.New(url)
	case "mqtt", "mqtts":
		return mqtt.New(url)
	default:
		return nil, misuse("URL " + brokerSchemes)
	}
}
