//! Links inside the cluster: finding each other through cards, and mutual TLS.

pub mod card;
pub mod door;
mod quic;
mod tls;
