//! Tests that need Redis, Valkey or client libraries. They share one binary to keep linking short.

mod cache;
mod clients;
mod cluster;
mod command_table;
mod differential;
mod failover;
mod go;
mod hosts;
mod java;
mod kubernetes;
mod manual;
mod monitoring;
mod network;
mod persistence;
mod redirects;
mod replication;
mod sentinel;
mod slots;
mod tls;
mod tls_trust;
mod transcripts;
mod vector_sets;
