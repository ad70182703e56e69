//! keyway against real registries, resolvers and load balancers.
