//! Catalog files and their health checks.
