// Package zeromq plays Zongsoft's QueueServer protocol against restante serve,
// with libzmq's sockets through python3-zmq. The clients are in the scenarios folder.
// It also tests restante copy-zongsoft, on a table like Zongsoft's in each dialect.
package zeromq
