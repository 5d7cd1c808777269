package stomp_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/gorilla/websocket"

	"github.com/restante-mq/restante/adapters/stomp"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func ExampleOverWebSocket() {
	if err := connectFrom("https://app.example.com", "https://other.example.com"); err != nil {
		fmt.Println(err)
	}
	// Output:
	// https://app.example.com: CONNECTED
	// https://other.example.com: 403 Forbidden
}

func connectFrom(origins ...string) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	if err != nil {
		return err
	}
	defer store.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	listener, err = stomp.OverWebSocket(listener, "https://app.example.com")
	if err != nil {
		return err
	}
	served := make(chan error)
	go func() { served <- serve(ctx, store, listener) }()
	defer func() { stop(); <-served }()

	for _, origin := range origins {
		answer, err := greet("ws://"+listener.Addr().String(), origin)
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", origin, answer)
	}
	return nil
}

func greet(url, origin string) (answer string, err error) {
	ws, response, err := websocket.DefaultDialer.Dial(url, http.Header{"Origin": {origin}})
	if response == nil {
		return "", err
	}
	defer response.Body.Close()
	if err != nil {
		return response.Status, nil
	}
	defer ws.Close()
	if err := ws.WriteMessage(websocket.TextMessage, []byte("CONNECT\naccept-version:1.2\n\n\x00")); err != nil {
		return "", err
	}
	_, frame, err := ws.ReadMessage()
	command, _, _ := bytes.Cut(frame, []byte("\n"))
	return string(command), err
}
