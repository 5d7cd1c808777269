package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/restante-mq/restante/cmd/restante/internal/serve"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/timetext"
	"github.com/restante-mq/restante/internal/topic"
)

// protocolFlag is the address flag of one protocol.
type protocolFlag struct {
	serve.Endpoint
	usage string
	// defaultAddress, unless empty, is where it listens when no protocol is named.
	defaultAddress string
	given          bool
}

func protocolFlags() []*protocolFlag {
	return []*protocolFlag{
		{Endpoint: serve.Endpoint{Protocol: serve.MQTT()}, usage: "serve MQTT at `ADDR`", defaultAddress: "127.0.0.1:1883"},
		{Endpoint: serve.Endpoint{Protocol: serve.MQTT(), WebSocket: true}, usage: "serve MQTT over WebSocket at `ADDR`", defaultAddress: "127.0.0.1:9001"},
		{Endpoint: serve.Endpoint{Protocol: serve.STOMP()}, usage: "serve STOMP at `ADDR`", defaultAddress: "127.0.0.1:61613"},
		{Endpoint: serve.Endpoint{Protocol: serve.STOMP(), WebSocket: true}, usage: "serve STOMP over WebSocket at `ADDR`", defaultAddress: "127.0.0.1:61614"},
		{Endpoint: serve.Endpoint{Protocol: serve.ZeroMQ()}, usage: "serve Zongsoft's ZeroMQ protocol, with discovery at `ADDR`"},
		{Endpoint: serve.Endpoint{Protocol: serve.HTTP()}, usage: "serve the dashboard, /metrics, /healthz and /readyz at `ADDR`", defaultAddress: "127.0.0.1:8161"},
	}
}

func (f *protocolFlag) Set(text string) (err error) {
	f.Address, err = serve.ParseAddress(text)
	f.given = err == nil
	return err
}

func (f *protocolFlag) String() string {
	if !f.given {
		return ""
	}
	return f.Address.String()
}

func (f *protocolFlag) Type() string { return "address" }

// endpointsOf returns the protocols that were named, or else all at their default addresses.
func endpointsOf(protocols []*protocolFlag) ([]serve.Endpoint, error) {
	named := slices.ContainsFunc(protocols, func(f *protocolFlag) bool { return f.given })
	var endpoints []serve.Endpoint
	for _, f := range protocols {
		if !named && f.defaultAddress != "" {
			if err := f.Set(f.defaultAddress); err != nil {
				return nil, err
			}
			f.Optional = f.WebSocket // other programs use these ports too
		}
		if f.given {
			endpoints = append(endpoints, f.Endpoint)
		}
	}
	return endpoints, nil
}

// addDeliveryFlags adds the flags of serve for the limits, and for STOMP and ZeroMQ.
func addDeliveryFlags(flags *pflag.FlagSet, d *serve.Delivery) {
	d.Limits = delivery.Limits{Memory: 64 << 20, Temp: 1 << 30}
	flags.Var((*byteSize)(&d.Limits.Memory), "memory-limit", "the `SIZE` of backlogs in memory, in any protocol; messages on their way in and out get half as much each")
	flags.Var((*byteSize)(&d.Limits.Temp), "temp-limit", "the `SIZE` of the temporary store, or 0 for none")
	flags.Var((*nonEmpty)(&d.TempFolder), "temp-dir", "the `FOLDER` for the temporary store (default restante in the user's cache folder)")
	flags.Var((*byteSize)(&d.Limits.Store), "store-limit", "the `SIZE` of stored messages past which no protocol takes more (default none)")
	flags.BoolVar(&d.Limits.Refuse, "refuse-when-full", false, "answer a send past a limit with an error in any protocol, instead of making it wait")
	flags.BoolFunc("require-consumer", "refuse a STOMP send while no matching consumer is online", func(text string) error {
		required, err := strconv.ParseBool(text)
		d.Admission = delivery.Always
		if required {
			d.Admission = delivery.WhileConsumed
		}
		return err
	})
	flags.Func("recover", "keep topics' last messages for retroactive subscribers: `PATTERN=POLICY`, repeatable", func(text string) error {
		recovery, err := parseRecovery(text)
		d.Recovery = append(d.Recovery, recovery)
		return err
	})
	flags.Func("zeromq-ports", "ZeroMQ's other ports: `CONTROL,INCOMING,OUTGOING` (default free ones)", func(text string) (err error) {
		d.ZeroMQPorts, err = parsePorts(text)
		return err
	})
}

func parseRecovery(text string) (delivery.Recovery, error) {
	at := strings.LastIndex(text, "=")
	pattern := text[:max(at, 0)]
	if pattern != "" {
		if err := topic.CheckPattern(pattern); err != nil {
			return delivery.Recovery{}, err
		}
		kind, bound, bounded := strings.Cut(text[at+1:], ":")
		kind = strings.ToLower(kind)
		// The bound is read in each of its three forms. One that does not fit stays zero.
		var size byteSize
		count, _ := strconv.Atoi(bound)
		age, ageErr := timetext.Duration(bound)
		_ = size.Set(bound)
		switch {
		case kind == "none" && !bounded:
			return delivery.KeepNone(pattern), nil
		case kind == "last" && !bounded:
			return delivery.KeepLast(pattern), nil
		case kind == "count" && count > 0:
			return delivery.KeepCount(pattern, count), nil
		case kind == "size" && size > 0:
			return delivery.KeepSize(pattern, int64(size)), nil
		case kind == "size-per-topic" && size > 0:
			return delivery.KeepSizePerTopic(pattern, int64(size)), nil
		case kind == "time" && bounded && ageErr != nil:
			return delivery.Recovery{}, ageErr
		case kind == "time" && age > 0:
			return delivery.KeepFor(pattern, age), nil
		}
	}
	return delivery.Recovery{}, errors.New("give PATTERN= and then none, last, count:100, size:64KiB, size-per-topic:64KiB or time:1m")
}

func parsePorts(text string) (ports [3]uint16, err error) {
	wrong := errors.New("give three ports up to 65535, with commas between")
	parts := strings.Split(text, ",")
	if len(parts) != len(ports) {
		return ports, wrong
	}
	for i := range ports {
		port, err := strconv.ParseUint(strings.TrimSpace(parts[i]), 10, 16)
		if err != nil {
			return ports, wrong
		}
		ports[i] = uint16(port)
	}
	return ports, nil
}
