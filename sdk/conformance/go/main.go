// The conformance guest, ported from Rust's.
package main

import "gale"

func init() {
	gale.RegisterBolt("Echo", &Echo{})
	gale.RegisterBolt("Shout", &Shout{})
	gale.RegisterBolt("Obey", &Obey{})
	gale.RegisterBolt("Keep", &Keep{})
	gale.RegisterBatchBolt("Batches", &Batches{})
	gale.RegisterSpout("Numbers", &Numbers{})
}

func main() {}
