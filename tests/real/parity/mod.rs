//! The same questions to Consul's DNS and to keyway.
