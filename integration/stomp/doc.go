// Package stomp runs one set of scenarios, written with python3-stomp, on
// ActiveMQ and on restante serve. They are in the scenarios folder, where
// differences.py lists each one whose result depends on the broker.
// The scripts in the clients folder run on both too, with the libraries of Ruby, Perl and PHP.
package stomp
