# Usage: perl client.pl HOST PORT. clients_test.go says what it must print.
use v5.36;
use Net::Stomp;

sub connection {
    my $stomp = Net::Stomp->new({ hostname => $ARGV[0], port => $ARGV[1] });
    $stomp->connect({});
    return $stomp;
}

my $queue  = '/queue/perl';
my $client = connection();
$client->send({ destination => $queue, body => "one\0tea", bytes_message => 1, path => 'C:\tea' });
$client->send_transactional({ destination => $queue, body => 'request', 'reply-to' => '/temp-queue/replies' }) or die 'not sent';

my $worker = connection();
$worker->subscribe({ destination => $queue, ack => 'client' });
my $first = $worker->receive_frame;
say for $first->body, $first->headers->{path};
$worker->ack({ frame => $first });

$client->subscribe({ destination => '/temp-queue/replies' });
my $request = $worker->receive_frame;
$worker->send({ destination => $request->headers->{'reply-to'}, body => 'reply to ' . $request->body });
say $client->receive_frame->body;

$worker->unsubscribe({ destination => $queue });
$worker->subscribe({ destination => $queue });
my $again = $worker->receive_frame;
say $again->body, ' redelivered:', $again->headers->{redelivered};
$_->disconnect for $client, $worker;
