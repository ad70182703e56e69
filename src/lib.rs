//! keyway mirrors service registries and serves their healthy instances over DNS and HTTP.
