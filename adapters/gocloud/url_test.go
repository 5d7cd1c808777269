package gocloud_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/pubsub"

	"github.com/restante-mq/restante/adapters/gocloud"
	"github.com/restante-mq/restante/storage"
)

func TestOnlyRegisterRegistersAndOnlyOnce(t *testing.T) {
	r := inMemory(t)
	require.False(t, pubsub.DefaultURLMux().ValidTopicScheme(gocloud.Scheme))
	require.ErrorIs(t, gocloud.Register(r.mux, r.store), storage.ErrInvalid)
	require.ErrorIs(t, gocloud.Register(new(pubsub.URLMux), nil), storage.ErrInvalid)
}

func TestTheNameIsTheWholePath(t *testing.T) {
	r := inMemory(t)
	require.NoError(t, r.topic("Restante://Queue/EU/new%20orders%3F").Send(t.Context(), text("tea")))
	require.Len(t, r.peek("EU/new orders?"), 1)
}

func TestABadURLIsRefusedAndLeavesNothing(t *testing.T) {
	r := inMemory(t)
	for url, cause := range map[string]string{
		"restante://orders":                                 "restante://topic/NAME",
		"restante://topic/":                                 "restante://topic/NAME",
		"restante://subscription/a":                         "restante://topic/NAME",
		"restante://topic/a#b":                              "restante://topic/NAME",
		"restante://ann@topic/a":                            "restante://topic/NAME",
		"restante://topic/a?lease=1s":                       `unknown URL parameter "lease"`,
		"restante://topic/a?allow_no_subscribers":           "not true or false",
		"restante://queue/a?allow_no_subscribers=true":      "plain queue",
		"restante://topic/a?allow_no_subscribers=true;more": "semicolon",
	} {
		_, err := r.mux.OpenTopic(t.Context(), url)
		assert.ErrorIs(t, err, storage.ErrInvalid, url)
		assert.ErrorContains(t, err, cause, url)
	}
	for url, cause := range map[string]string{
		"restante://topic/a":                                  "restante://subscription/NAME",
		"restante://subscription/a?topic=t&topics=u":          `unknown URL parameter "topics"`,
		"restante://subscription/a?topic=t&topic=":            "pattern is empty",
		"restante://subscription/a?topic=t&lease=30":          "needs its unit",
		"restante://subscription/a?topic=t&lease=0s":          "such as 30s",
		"restante://subscription/a?topic=t&lease=1ms":         "too short",
		"restante://subscription/a?topic=t&lease=1s&lease=2s": "more than once",
		"restante://queue/a?topic=t":                          "no topics",
	} {
		_, err := r.mux.OpenSubscription(t.Context(), url)
		assert.ErrorIs(t, err, storage.ErrInvalid, url)
		assert.ErrorContains(t, err, cause, url)
	}
	queues, err := r.store.Queues(t.Context())
	require.NoError(t, err)
	require.Empty(t, queues)
}
