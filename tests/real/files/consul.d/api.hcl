service {
  name = "api"
  id   = "api-v2"
  port = 9000
  tags = ["v2", "Primary"]
  meta = { "version" = "2.1" }

  weights {
    passing = 7
    warning = 1
  }

  connect {
    sidecar_service {
      proxy {
        upstreams = [{
          destination_name = "db"
          local_bind_port  = 5000
        }]
      }
    }
  }

  check {
    id       = "api-port"
    tcp      = "localhost:9000"
    interval = "200ms"
  }
}
