//! Real resolvers and load balancers as keyway's clients.
