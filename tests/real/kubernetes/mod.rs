//! A real Kubernetes API server as the source.
