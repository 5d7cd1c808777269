<?php
// Usage: php client.php HOST PORT. clients_test.go says what it must print.

function connect(): Stomp
{
    global $argv;
    $stomp = new Stomp("tcp://$argv[1]:$argv[2]");
    $stomp->setReadTimeout(60);
    return $stomp;
}

$queue = '/queue/php';
$client = connect();
$client->send($queue, "one\0tea", ['path' => 'C:\tea', 'receipt' => 'r']) or exit(1);
$client->begin('t');
$client->send($queue, 'request', ['reply-to' => '/temp-queue/replies', 'transaction' => 't']);
$client->commit('t');

$worker = connect();
$worker->subscribe($queue);
$first = $worker->readFrame();
echo $first->body, "\n", $first->headers['path'], "\n";
$worker->ack($first);

$client->subscribe('/temp-queue/replies');
$request = $worker->readFrame();
$worker->send($request->headers['reply-to'], "reply to $request->body");
echo $client->readFrame()->body, "\n";

$worker->unsubscribe($queue);
$worker->subscribe($queue);
$again = $worker->readFrame();
echo $again->body, ' redelivered:', $again->headers['redelivered'], "\n";
