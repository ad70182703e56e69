# The agent's own settings, as a package installs them.
datacenter = "East"
node_name  = "app-1"
bind_addr  = "0.0.0.0"
log_level  = "warn"

node_meta {
  rack  = "r1"
  class = "small"
}

ports {
  sidecar_min_port = 22000
  sidecar_max_port = 22010
}
