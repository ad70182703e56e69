services {
  name    = "db"
  id      = "db-1"
  address = "10.0.0.21"
  port    = 5432
  tags    = ["primary"]

  tagged_addresses {
    wan { address = "10.1.0.21" port = 15432 }
  }
}

/* The replica's port is closed. */
services {
  name    = "db"
  id      = "db-2"
  address = "10.0.0.22"
  port    = 5433
  tags    = ["replica"]
  checks  = [{ name = "port", tcp = "127.0.0.1:5433", interval = "200ms" }]
}

services { name = "cache" address = "fd00::31" port = 6379 }
services { name = "mail" address = "mail.example.test" port = 25 }
services { name = "Batch_Jobs" }
