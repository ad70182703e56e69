# All that keyway needs in a cluster with ACLs. Give it to the job's workload identity:
#
#   nomad acl policy apply -namespace default -job keyway keyway policy.hcl

namespace "*" {
  capabilities = ["read-job"]
}
