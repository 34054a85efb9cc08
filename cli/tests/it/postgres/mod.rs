//! The `postgres` bolt, against a real server.
