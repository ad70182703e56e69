# One keyway on each node, and a Service that leads to the one on the caller's node. Choose it when
# pods should resolve the consul names or read the HTTP view. Each pod watches the API server, so in
# a large cluster let a few keyways do that and have these follow their feed.
#
# Build the image from deploy/docker/Dockerfile, and push it where the nodes can pull it. Then:
#
#   kubectl apply -f rbac.yaml -f configmap.yaml -f daemonset.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: keyway
# The highest that is not a system class. Some clusters admit those only in a namespace with a quota for them.
value: 1000000000
description: Keeps a node's keyway running when the node is short of room.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: keyway
  namespace: keyway
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: keyway
  # The new pod is ready before the old one stops.
  updateStrategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: keyway
    spec:
      serviceAccountName: keyway
      # Kubernetes would otherwise set KEYWAY_* variables for the Service below.
      enableServiceLinks: false
      priorityClassName: keyway
      nodeSelector:
        kubernetes.io/os: linux
      # It must run wherever CoreDNS does.
      tolerations:
        - operator: Exists
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: keyway
          image: keyway:0.1.0
          args: [serve, --config, /etc/keyway/keyway.toml]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - {name: dns, containerPort: 8653, protocol: UDP}
            - {name: dns-tcp, containerPort: 8653, protocol: TCP}
            - {name: http, containerPort: 8680, protocol: TCP}
          # Queries keep coming until kube-proxy has learned that the pod is stopping.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/keyway, readOnly: true}
            - {name: state, mountPath: /var/lib/keyway}
      volumes:
        - name: settings
          configMap:
            name: keyway
        - name: state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: keyway
  namespace: keyway
spec:
  # CoreDNS needs a fixed address. Take a free one from your Service range, here and in Corefile.
  clusterIP: 10.96.0.53
  internalTrafficPolicy: Local
  selector:
    app.kubernetes.io/name: keyway
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
    - {name: http, port: 80, targetPort: http, protocol: TCP}
