# The DaemonSet's settings. As they are, they serve this cluster's Services under the consul names.
# Add a source for each other registry that pods should find. After a change:
#
#   kubectl -n keyway rollout restart daemonset keyway
apiVersion: v1
kind: ConfigMap
metadata:
  name: keyway
  namespace: keyway
data:
  keyway.toml: |
    node = "${env.NODE_NAME}"
    state_dir = "/var/lib/keyway"

    # If pods or nodes have addresses outside the private ranges, set `allow` in both tables.
    [dns]
    listen = ["0.0.0.0:8653"]

    [http]
    listen = ["0.0.0.0:8680"]

    [[source]]
    type = "kubernetes"

    # [[source]]
    # type = "consul"
    # addresses = ["https://consul.example.com:8501"]
