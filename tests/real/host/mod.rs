//! keyway on a host that misbehaves, and as that host's only resolver.

mod full_disk;
mod only_resolver;
mod system_calls;
