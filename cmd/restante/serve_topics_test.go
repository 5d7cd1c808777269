//go:build unix

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

func TestMQTTAndSTOMPAndTheCommandShareOneSetOfTopics(t *testing.T) {
	s := newServeTest(t)
	broker, address := s.serveSTOMP()
	port, stomp := broker.active(1), s.connectSTOMP(address)
	s.runBinary("", "subscribe", "heat", "plant.*.heat", "--identity=test")
	require.Contains(t, stomp.ask("SUBSCRIBE\nid:1\ndestination:/topic/plant.>\nreceipt:r\n\n"), "RECEIPT")
	port.do("", "pub -V 5 -t plant/7.5/heat -m 21 -D publish user-property unit C -D publish response-topic replies/7")
	require.Regexp(t, `(?s)^MESSAGE\ndestination:/topic/plant.7/5.heat\n.*reply-to:/topic/replies.7\n.*unit:C\n.*\n21$`, stomp.next())
	require.Equal(t, "21\n", s.runBinary("", "receive", "heat", "--identity=test"))

	port.do("", "sub -c -i away -t replies/+ -E")
	port.do("", "pub -r -t replies/0 -m ready") // the retained message shows that the subscriber is there
	live := port.begin("-V 5 -C 4 -t replies/+ -F %t|%P|%p")
	expect := func(line string) {
		t.Helper()
		require.True(t, live.Scan())
		require.Equal(t, line, live.Text())
	}
	expect("replies/0||ready")
	require.Contains(t, stomp.ask("SEND\ndestination:/topic/replies.7\nunit:F\nreceipt:r\n\nstomp"), "RECEIPT")
	expect("replies/7|unit:F|stomp")
	require.Contains(t, stomp.ask("SEND\ndestination:/topic/replies.7\npersistent:false\nreceipt:r\n\nfleeting"), "RECEIPT")
	expect("replies/7||fleeting")
	s.runBinary("", "publish", "replies.8", "command", "--identity=test")
	expect("replies/8||command")

	require.Zero(t, broker.stop(syscall.SIGTERM))
	s.runBinary("", "publish", "replies.9", "meanwhile", "--identity=test")
	require.Equal(t, "ready\nstomp\nfleeting\ncommand\nmeanwhile\n", s.serve().active(1).do("", "sub -c -i away -t none -C 5"))
}

func TestEveryPublisherReachesEverySubscriberOnce(t *testing.T) {
	s := newServeTest(t)
	s.runBinary("", "subscribe", "heat", "plant.*.heat", "--identity=test")
	broker := s.serve("--stomp=0", "--mqtt-ws=0", "--stomp-ws=0")
	urls, store := broker.urls(4), s.open("test")
	port, producer := mqttPort{s, urls["mqtt"]}, s.connectSTOMP(urls["stomp"])
	port.do("", openSession+" -t plant/+/heat -t plant/#")
	var mqtt []mqtt5Client
	var stomp []stompClient
	for _, over := range []string{"", "ws/"} {
		c := s.logInMQTT(urls[over+"mqtt"], "anyone")
		c.subscribe("plant/+/heat")
		mqtt, stomp = append(mqtt, c), append(stomp, s.subscribeSTOMP(urls[over+"stomp"], "anyone", "/topic/plant.*.heat"))
	}

	overSTOMP := func(headers string) func(string) {
		return func(body string) {
			require.Contains(t, producer.ask("SEND\ndestination:/topic/plant.7.heat\nunit:C\nreceipt:r\n"+headers+"\n"+body), "RECEIPT")
		}
	}
	publishers := []func(body string){
		func(body string) {
			port.do("", "pub -V 5 -t plant/7/heat -D publish user-property unit C -m "+body)
		},
		overSTOMP(""),
		overSTOMP("persistent:true\n"),
		func(body string) {
			fixture.Must(store.Publish(t.Context(), "plant.7.heat", storage.Message{Body: []byte(body), Headers: map[string]string{"unit": "C"}}))
		},
		func(body string) {
			s.runBinary("", "publish", "plant.7.heat", body, "--header=unit=C", "--identity=test")
		},
	}
	// A message that came twice would take the place of one in the second round.
	var bodies []string
	for n := range 2 * len(publishers) {
		body := fmt.Sprint("reading-", n)
		publishers[n%len(publishers)](body)
		bodies = append(bodies, body)
		require.Len(t, fixture.Collect(t, store.Peek(t.Context(), "heat")), n+1, "it is stored before it is confirmed")
		for _, c := range mqtt {
			packet := c.next()
			require.True(t, strings.HasPrefix(packet, "\x30"+shortText("plant/7/heat")) && strings.HasSuffix(packet, body), "%q is not %s", packet, body)
			require.Contains(t, packet, "\x26"+shortText("unit")+shortText("C"))
		}
		for _, c := range stomp {
			headers, got, _ := strings.Cut(c.next(), "\n\n")
			require.Equal(t, body, got)
			require.Subset(t, strings.Split(headers, "\n"), []string{"destination:/topic/plant.7.heat", "unit:C"})
		}
	}
	for i, entry := range fixture.Collect(t, store.Peek(t.Context(), "heat")) {
		assert.Equal(t, []string{bodies[i], "plant.7.heat", "C"}, []string{string(entry.Body), entry.Topic, entry.Headers["unit"]})
	}

	require.Zero(t, broker.stop(syscall.SIGTERM))
	s.runBinary("", "publish", "plant.7.heat", "meanwhile", "--header=unit=C", "--identity=test")
	var want strings.Builder
	for _, body := range append(bodies, "meanwhile") {
		fmt.Fprintf(&want, "plant/7/heat,%s,unit:C\n", body)
	}
	require.Equal(t, want.String(), s.serve().active(1).do("", resumeSession(len(bodies)+1)+" -V 5 -F %t,%p,%P"))
}

func TestNoProtocolIsAWayAroundAnothersPermissions(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.write("settings.yaml", withUsers("name: admin, password: a", "name: sensor, password: s, send: [plant.*.heat], receive: [plant.*.heat]")+"  deny: [vault.key]")
	s.runBinary("", "subscribe", "all", ">", "--identity=test")
	urls := s.serve("--stomp=0", "--config=settings.yaml").urls(2)
	allMQTT, ownMQTT, sensor := s.logInMQTT(urls["mqtt"], "admin"), s.logInMQTT(urls["mqtt"], "sensor"), s.logInMQTT(urls["mqtt"], "sensor")
	allMQTT.subscribe("#")
	allMQTT.subscribe("$SYS/forged")
	ownMQTT.subscribe("plant/+/heat")
	ownSTOMP := s.subscribeSTOMP(urls["stomp"], "sensor", "/topic/plant.*.heat")
	send := func(user, destination, rest string) string {
		c := s.speakSTOMP(dial(urls["stomp"], nil))
		require.Contains(t, c.ask(stompLogin(user, user[:1])), "CONNECTED")
		return c.ask("SEND\nreceipt:r\ndestination:" + destination + "\n" + rest)
	}

	for _, topic := range []string{"office", "plant.7.heat", "plant/7.heat", "plant/7/valve/heat", "plant/7/heat/"} {
		assert.False(t, sensor.publish(topic, "forged"), topic)
	}
	for _, destination := range []string{"/topic/office", "/topic/plant/7/heat", "/topic/plant.7/heat", "/queue/all"} {
		assert.Contains(t, send("sensor", destination, "\nforged"), "may not send", destination)
	}
	for _, destination := range []string{"/topic/vault.key", "/queue/restante.feed/mqtt", "/queue/mqtt/reader"} {
		assert.Contains(t, send("admin", destination, "\nforged"), "ERROR", destination)
	}
	require.Contains(t, send("admin", "/topic/$SYS.forged", "\nsystem"), "RECEIPT")
	s.runBinary("", "publish", "vault.key", "secret", "--identity=test")

	// A level stays one segment, and a segment one level, whatever it holds.
	require.Contains(t, send("sensor", "/topic/plant.7/valve.heat", "mqtt-topic:office\n\nfirst"), "RECEIPT")
	require.Regexp(t, `(?s)^0..plant/7\.valve/heat.*first$`, allMQTT.next())
	require.Regexp(t, "first$", ownMQTT.next())
	require.Regexp(t, "first$", ownSTOMP.next())

	require.Contains(t, send("admin", "/topic/plant/7/heat", "\nprivate"), "RECEIPT")
	require.Regexp(t, `(?s)^0..plant\.7\.heat.*private$`, allMQTT.next())
	require.True(t, s.logInMQTT(urls["mqtt"], "admin").publish("plant.7.heat", "private"))
	require.Regexp(t, "private$", allMQTT.next())

	require.True(t, sensor.publish("plant/7.valve/heat", "last"))
	require.Regexp(t, "last$", ownMQTT.next())
	require.Regexp(t, `(?s)destination:/topic/plant\.7/valve\.heat\n.*last$`, ownSTOMP.next())
	require.Equal(t, "system\nsecret\nfirst\nprivate\nprivate\nlast\n", s.runBinary("", "receive", "all", "--identity=test"))
}
