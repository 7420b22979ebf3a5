// Package embedded is a ZooKeeper server that runs inside your process. It
// speaks the real protocol, so any client can use it, and it breaks on demand.
// It is for tests, development and single machines: it does not replicate.
//
//	srv, err := embedded.Start()
//	defer srv.Close()
//	client, err := zkrecipes.Connect(ctx, srv.Addr())
//
// # Guarantees
//
// Requests get the results, errors and events that a standalone ZooKeeper 3.9
// gives, in the same order. Once a session has been resumed on a new connection,
// nothing from its old one is applied. With [WithDataDir], no reply or event
// leaves before every write that it could reveal is on disk.
//
// # Nodes
//
// A new server has /zookeeper, /zookeeper/quota and /zookeeper/config. Emptied
// containers and nodes past their TTL are deleted once a minute (see
// [WithSweepInterval]), or by [Server.SweepContainers]. Zxids count on from the
// clock, so fencing tokens keep rising when a server starts empty.
//
// # Failure
//
// A client that stops reading is no longer read from, so its session expires. One
// that sends an oversized frame or an unknown request is disconnected. Neither
// delays other clients. If the disk fails, the server stops rather than answer
// from memory: [Server.Done] closes and [Server.Close] returns the cause.
//
// To cause failures, give each client its own [Link], or use [Server.Expire],
// [Server.Stop] and [Server.Restart]. Package zkrecipestest sets up a server,
// a link and a client in one line.
package embedded
