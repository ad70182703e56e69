//! Real programs as clients of the HTTP API.
