package stomp

import (
	"fmt"
	"strings"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/delivery"
)

// This file refuses the features of ActiveMQ that the broker lacks, so that none is silently ignored.

// zeroMQPrefix begins the queues of that protocol's topics. Package delivery refuses the other private queues.
const zeroMQPrefix = "zeromq/"

func errUnsupported(feature string) error { return fmt.Errorf("this broker has no %s", feature) }

func checkDestination(d delivery.Destination) error {
	switch name := d.Name(); {
	case strings.Contains(name, ","):
		return errUnsupported("composite destinations")
	case strings.Contains(name, "?"):
		return errUnsupported("destination options")
	case d.IsTopic() && strings.HasPrefix(name, "ActiveMQ."):
		return errUnsupported("advisory topics, nor other topics under ActiveMQ.")
	case strings.HasPrefix(name, "ActiveMQ.") && name != "ActiveMQ.DLQ" && !strings.HasPrefix(name, "ActiveMQ.DLQ.Queue."):
		return errUnsupported("queues under ActiveMQ. but ActiveMQ.DLQ and ActiveMQ.DLQ.Queue.NAME")
	case !d.IsTopic() && strings.HasPrefix(name, zeroMQPrefix):
		return fmt.Errorf("the queue %.80q is another protocol's own", name)
	}
	return nil
}

func checkSendHeader(h stompframe.Header) error {
	switch h.Name {
	case "AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON", "ActiveMQ.Retain":
		if !isDefault(h) {
			return errUnsupported(h.Name)
		}
	}
	return nil
}

func checkSubscribeHeader(h stompframe.Header) error {
	switch h.Name {
	case prefetchHeader, durableHeader, retroactiveHeader, exclusiveHeader, noLocalHeader, "activemq.dispatchAsync":
	default:
		if (h.Name == "transformation" || strings.HasPrefix(h.Name, optionPrefix)) && !isDefault(h) {
			return errUnsupported(fmt.Sprintf("%.80q", h.Name))
		}
	}
	return nil
}
