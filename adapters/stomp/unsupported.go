package stomp

import (
	"fmt"
	"strings"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/topic"
)

// This file refuses the features of ActiveMQ that the broker lacks, so that none is silently ignored.

// zeroMQPrefix begins the queues of that protocol's topics. Package delivery refuses the other private queues.
const zeroMQPrefix = "zeromq/"

func errUnsupported(feature string) error { return fmt.Errorf("this broker has no %s", feature) }

func destinationOf(f *frame) (delivery.Destination, error) {
	text, err := f.require("destination")
	if err != nil {
		return delivery.Destination{}, err
	}
	if text = spellDestination(text); isTemporary(text) {
		return delivery.Destination{}, errUnsupported("temporary destinations")
	}
	d, err := delivery.ParseDestination(text)
	switch name := d.Name(); {
	case err != nil:
	case strings.Contains(name, ","):
		err = errUnsupported("composite destinations")
	case strings.Contains(name, "?"):
		err = errUnsupported("destination options")
	case name == "ActiveMQ.DLQ":
		err = errUnsupported("shared dead letter queue: each queue keeps its own dead letters")
	case strings.HasPrefix(name, "ActiveMQ."):
		err = errUnsupported("advisory topics, nor other destinations under ActiveMQ.")
	case !d.IsTopic() && strings.HasPrefix(name, zeroMQPrefix):
		err = fmt.Errorf("the queue %.80q is another protocol's own", name)
	case !d.IsTopic() && strings.HasPrefix(name, "Consumer.") && topic.Matches("Consumer.*.VirtualTopic.>", name):
		err = errUnsupported("virtual topics: subscribe a queue to the topic instead")
	}
	return d, err
}

func isTemporary(destination string) bool {
	return strings.HasPrefix(destination, "/temp-") || strings.HasPrefix(destination, "/remote-temp-")
}

func checkSendHeader(h header) error {
	switch h.name {
	case "reply-to":
		if isTemporary(h.value) {
			return errUnsupported("temporary destinations")
		}
	case "AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON", "ActiveMQ.Retain", "transformation":
		if !h.isDefault() {
			return errUnsupported(h.name)
		}
	}
	return nil
}

func checkSubscribeHeader(h header) error {
	switch h.name {
	case prefetchHeader, durableHeader, retroactiveHeader, "activemq.dispatchAsync":
	case "selector":
		if trim(h.value) != "" {
			return errUnsupported("selector")
		}
	default:
		if (h.name == "browser" || h.name == "transformation" || strings.HasPrefix(h.name, optionPrefix)) && !h.isDefault() {
			return errUnsupported(fmt.Sprintf("%.80q", h.name))
		}
	}
	return nil
}
