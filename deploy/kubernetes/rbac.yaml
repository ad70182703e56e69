# keyway's namespace, its account, and all the rights that it needs. Apply this file first.
# To serve only some namespaces, list them in configmap.yaml and replace the ClusterRoleBinding
# with a RoleBinding in each.
apiVersion: v1
kind: Namespace
metadata:
  name: keyway
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyway
  namespace: keyway
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyway
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Only for Knative.
  - apiGroups: [serving.knative.dev]
    resources: [routes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyway
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyway
subjects:
  - kind: ServiceAccount
    name: keyway
    namespace: keyway
