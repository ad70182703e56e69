# A task in bridge mode has its own loopback, so it reaches keyway at its client's address.
# Copy the dns block into each such group. keyway forwards the names that are not its own.

job "example" {
  group "example" {
    network {
      mode = "bridge"

      dns {
        servers  = ["${attr.unique.network.ip-address}"]
        searches = ["service.consul"]
      }
    }

    task "lookup" {
      driver = "docker"

      config {
        image = "busybox:1"
        args  = ["sh", "-c", "while sleep 5; do nslookup keyway.service.consul; done"]
      }
    }
  }
}
