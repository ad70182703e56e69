//! Names, records, policy and the DNS protocol.
