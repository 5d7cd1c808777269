package relay_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/kafka"
	"github.com/restante-mq/restante/adapters/relay/mqtt"
	"github.com/restante-mq/restante/adapters/relay/nats"
	"github.com/restante-mq/restante/adapters/relay/rabbitmq"
	"github.com/restante-mq/restante/adapters/relay/stomp"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

// parser is a target's New, which does not connect.
type parser func(url string) (relay.Target, error)

func (p parser) must(t *testing.T, url string) relay.Target {
	t.Helper()
	target, err := p(url)
	require.NoError(t, err)
	return target
}

func TestATargetIsNamedWithoutItsCredentials(t *testing.T) {
	for _, c := range []struct {
		parse     parser
		url, want string
	}{
		{rabbitmq.New, "amqp://me:secret@host?queue=q", "amqp://host:5672/?queue=q"},
		{rabbitmq.New, "amqps://me:se@cret@host/shop?exchange=e&routing_key=k", "amqps://host:5671/shop?exchange=e"},
		{nats.New, "nats+tls://secret@[::1]/a.b", "nats+tls://[::1]:4222/a.b"},
		{kafka.New, "kafka://me:secret@one,two:1/t?sasl=scram-sha-512", "kafka://one:9092,two:1/t"},
		{stomp.New, "stomp://me:secret@one,two:1/queue/a.b?vhost=v", "stomp://one:61613,two:1/queue/a.b"},
		{stomp.New, "STOMPS://me:secret@host/topic/t", "stomp+ssl://host:61612/topic/t"},
		{mqtt.New, "mqtts://me:se%2Fcret@host/a/b%20c", "mqtts://host:8883/a/b c"},
	} {
		assert.Equal(t, c.want, fmt.Sprintf("%+v", c.parse.must(t, c.url)))
	}
}

func TestPEMFilesMayBeginWithAByteOrderMark(t *testing.T) {
	authority := fixture.NewAuthority(t, t.TempDir(), "authority")
	marked := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return fixture.WriteFile(t, "\ufeff"+string(text))
	}
	certificate, key := marked(authority.CertFile), marked(authority.KeyFile)
	parser(mqtt.New).must(t, "mqtts://host/t?ca_file="+certificate+"&cert_file="+certificate+"&key_file="+key)
}

func TestABadURLIsExplainedWithoutItsPassword(t *testing.T) {
	empty := fixture.WriteFile(t, "\n")
	for _, c := range []struct {
		parse     parser
		url, want string
	}{
		{mqtt.New, "me:secret@host/t", "must start with mqtt:// or mqtts://"},
		{mqtt.New, "mqtt://me:secret/t", "HOST:PORT"},
		{mqtt.New, "mqtt://me:secret@/t", "HOST:PORT"},
		{mqtt.New, "mqtt://me:secret@host:65536/t", "port"},
		{mqtt.New, "mqtt://me:12/secret@host/t", "percent-encode"},
		{mqtt.New, "mqtt://me:12?secret@host/t", "percent-encode"},
		{mqtt.New, "mqtt://me:12#secret@host/t", "percent-encode"},
		{mqtt.New, "mqtt://me:%secret@host/t", "%25"},
		{mqtt.New, "mqtt://host/t?password=secret", `unknown option "password"; the options are: client_id, password_file`},
		{mqtt.New, "mqtt://host/t?client_id=%secret", "NAME=VALUE"},
		{mqtt.New, "mqtt://host/t?client_id=a&client_id=b", "client_id is given twice"},
		{mqtt.New, "mqtt://host/t?client_id=", "client_id is empty"},
		{mqtt.New, "mqtt://me:secret@host/t?password_file=" + empty, "both"},
		{mqtt.New, "mqtt://me@host/t?password_file=" + empty, "is empty"},
		{mqtt.New, "mqtt://host/t?ca_file=" + empty, "need mqtts://"},
		{mqtt.New, "mqtts://host/t?ca_file=" + empty, "no PEM certificate"},
		{mqtt.New, "mqtts://host/t?cert_file=" + empty, "go together"},
		{mqtt.New, "mqtt://me:secret@host", "topic"},
		{mqtt.New, "mqtt://me:secret@host/a/+", "wildcards"},
		{nats.New, "nats://secret@host/a.*", "wildcards"},
		{nats.New, "nats://secret@host/a..b", "subject"},
		{nats.New, "nats://host/a?creds_file=" + empty + ".missing", "creds_file"},
		{kafka.New, "kafka://me:secret@host/a/b", "topic"},
		{kafka.New, "kafka://me:secret@host/t?sasl=magic", "scram-sha-256"},
		{kafka.New, "kafka://secret@host/t", "user and a password"},
		{kafka.New, "kafka://host/t?max_message_bytes=1MB", "number"},
		{stomp.New, "stomp://me:secret@host/orders", "/queue/NAME or /topic/NAME"},
		{stomp.New, "stomp://me:secret@host/queue/a,b", "one destination"},
		{stomp.New, "stomp://me:secret@host/topic/a.*", "wildcards"},
		{stomp.New, "stomp://me:secret%0Aclient-id:x@host/queue/q", "line break"},
		{rabbitmq.New, "amqp://me:secret@host/orders", "?queue=NAME"},
		{rabbitmq.New, "amqp://me:secret@host?queue=q&exchange=e", "either"},
		{rabbitmq.New, "amqp://me:secret@host?queue=q&routing_key=k", "goes with exchange"},
	} {
		_, err := c.parse(c.url)
		require.ErrorIs(t, err, storage.ErrInvalid, c.url)
		assert.ErrorContains(t, err, c.want, c.url)
		assert.NotContains(t, err.Error(), "secret", c.url)
	}
}

func TestABadSourceIsExplainedWithoutItsPassword(t *testing.T) {
	for _, c := range []struct {
		parse     func(string) (relay.Source, error)
		url, want string
	}{
		{stomp.NewSource, "stomp://me:secret@host/queue/>", "wildcards"},
		{stomp.NewSource, "stomp://me:secret@host/queue/q?transformation=json", "jms-json or jms-xml"},
		{stomp.NewSource, "stomp://me:secret@host/queue/q?empty=yes", "take or leave"},
		{rabbitmq.NewSource, "amqp://me:secret@host/orders", "?queue=NAME"},
		{rabbitmq.NewSource, "amqp://me:secret@host?exchange=e", `unknown option "exchange"`},
		{mqtt.NewSource, "mqtt://me:secret@host/a/#", "%23"},
		{mqtt.NewSource, "mqtt://me:secret@host/a/%23/b", "topic filter"},
		{mqtt.NewSource, "mqtt://me:secret@host/a+", "topic filter"},
	} {
		_, err := c.parse(c.url)
		require.ErrorIs(t, err, storage.ErrInvalid, c.url)
		assert.ErrorContains(t, err, c.want, c.url)
		assert.NotContains(t, err.Error(), "secret", c.url)
	}
}
