//! Changes to a host of the test cluster that undo themselves.

use super::cluster::Cluster;

/// A change that root makes to a host, for as long as this lives.
pub struct Oddity<'a>(&'a Cluster, String, String);

impl<'a> Oddity<'a> {
    pub fn new(cluster: &'a Cluster, host: &str, make: &str, undo: &str) -> Self {
        let root = format!("{host} --user root");
        cluster.ok(&root, make);
        Self(cluster, root, undo.into())
    }

    /// Drops what fits the rule, except SSH.
    pub fn firewall(cluster: &'a Cluster, host: &str, rule: &str) -> Self {
        let chain = "add chain inet odd in { type filter hook input priority 0; }; add rule inet odd in ct state established accept";
        let rules = format!(
            "nft 'add table inet odd; {chain}; add rule inet odd in tcp dport {{ 22, 6817, 6818 }} accept; add rule inet odd in {rule} drop'"
        );
        Self::new(cluster, host, &rules, "nft delete table inet odd")
    }
}

impl Drop for Oddity<'_> {
    fn drop(&mut self) {
        let _ = self.0.on(&self.1, &self.2).output();
    }
}
