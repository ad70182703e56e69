# Envoy, with its clusters and endpoints from `keyway serve --xds 127.0.0.1:8682`.
# Run it as `envoy -c envoy.yaml`. See docs/xds.md.
node:
  id: envoy
  cluster: edge
  # Under prefer = "zone". Without it, keyway goes by this host's address.
  locality: {zone: a}

dynamic_resources:
  ads_config:
    # Or GRPC, for state of the world.
    api_type: DELTA_GRPC
    transport_api_version: V3
    grpc_services:
      - envoy_grpc: {cluster_name: keyway}
        # With xds.token_file:
        # initial_metadata: [{key: authorization, value: Bearer TOKEN}]
  # A cluster for each local service, such as web.service.consul.
  cds_config: {ads: {}, resource_api_version: V3}

static_resources:
  listeners:
    - address:
        socket_address: {address: 127.0.0.1, port_value: 8000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: web
                route_config:
                  # The clusters are not known yet when this is read.
                  validate_clusters: false
                  virtual_hosts:
                    - name: web
                      domains: ["*"]
                      routes:
                        - match: {prefix: /canary}
                          route: {cluster: canary.web.service.consul}
                        - match: {prefix: /}
                          route: {cluster: web.service.consul}
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    # Any other name is a cluster of your own: a tag, another datacenter, a prepared query or an alias.
    - name: canary.web.service.consul
      type: EDS
      eds_cluster_config:
        eds_config: {ads: {}, resource_api_version: V3}

    - name: keyway
      type: STATIC
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              # Notices a keyway whose host has gone.
              connection_keepalive: {interval: 10s, timeout: 5s}
      load_assignment:
        cluster_name: keyway
        endpoints:
          - lb_endpoints:
              # One line for each replica.
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8682}}}
