# Narrow a run with, for example: make bench PACKAGES=./storage BENCH=Send
PACKAGES ?= ./...
BENCH ?= .

.PHONY: build test lint bench clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/restante

test:
	go test $(PACKAGES)

lint:
	golangci-lint run $(PACKAGES)

bench:
	go test -run '^$$' -bench '$(BENCH)' -benchmem -p 1 $(PACKAGES)

clean:
	rm -rf bin
