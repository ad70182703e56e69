# Runs keyway on every Nomad client, as the nameserver of that client's tasks. Choose it when Nomad
# should manage keyway; the systemd unit is better when the host itself resolves through keyway.
#
# Each client needs the keyway binary and the raw_exec driver, which lets it bind port 53.
# With ACLs, apply policy.hcl first.
#
#   nomad job run keyway.nomad.hcl

variable "binary" {
  type    = string
  default = "/usr/bin/keyway"
}

variable "upstream" {
  description = "Where other names go: an address, or a resolv.conf."
  type        = string
  default     = "/etc/resolv.conf"
}

job "keyway" {
  type      = "system"
  node_pool = "all"
  priority  = 90

  update {
    max_parallel = 1
  }

  group "keyway" {
    network {
      # A task's dns block cannot name a port.
      port "dns" {
        static = 53
      }
      port "http" {
        static = 8680
      }
    }

    # By default Nomad gives up after two restarts, and never places a system job's task again.
    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "15s"
    }

    # Keeps the state file when the job is updated.
    ephemeral_disk {
      sticky = true
    }

    service {
      provider = "nomad"
      name     = "keyway"
      port     = "http"

      check {
        type     = "http"
        path     = "/readyz"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "keyway" {
      driver = "raw_exec"

      # The task's own socket and identity replace an address, certificates and a token.
      identity {
        env = true
      }

      config {
        command = var.binary
        args = [
          "serve",
          "--config", "${NOMAD_TASK_DIR}/keyway.toml",
          "--nomad", "unix://${NOMAD_SECRETS_DIR}/api.sock",
          "--datacenter", "${node.datacenter}",
          "--dns", "${NOMAD_ADDR_dns}",
          "--http", "${NOMAD_ADDR_http}",
          "--forward", var.upstream,
          "--state-dir", "${NOMAD_ALLOC_DIR}/data",
        ]
      }

      template {
        destination   = "local/keyway.toml"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        data          = <<-TOML
          node = "{{ env "node.unique.name" }}"
        TOML
      }

      resources {
        cpu    = 100
        memory = 128
      }
    }
  }
}
