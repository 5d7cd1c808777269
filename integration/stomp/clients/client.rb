# Usage: ruby client.rb HOST PORT. clients_test.go says what it must print.
require "stomp"

def connect = Stomp::Connection.new("", "", ARGV[0], ARGV[1].to_i)

queue = "/queue/ruby"
client = connect
client.publish(queue, "one\0tea", "path" => 'C:\tea')
client.begin("t")
client.publish(queue, "aborted", transaction: "t")
client.abort("t")
client.publish(queue, "request", "reply-to" => "/temp-queue/replies")

worker = connect
worker.subscribe(queue, ack: "client")
first = worker.receive
puts first.body, first.headers["path"]
worker.ack(first.headers["message-id"])

client.subscribe("/temp-queue/replies")
request = worker.receive
worker.publish(request.headers["reply-to"], "reply to #{request.body}")
puts client.receive.body

worker.unsubscribe(queue)
worker.subscribe(queue)
again = worker.receive
puts "#{again.body} redelivered:#{again.headers['redelivered']}"
[client, worker].each(&:disconnect)
