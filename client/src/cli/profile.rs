//! The forms of `dbg profile`.

use clap::Args;

use super::{OptionArgs, SourceArgs};

#[derive(clap::Subcommand)]
pub enum ProfileCommand {
    /// Add a cluster
    Add {
        name: Option<String>,
        /// Start from a site's settings
        #[arg(long, value_parser = crate::profile::PRESETS.map(|(name, _)| name))]
        preset: Option<String>,
        #[command(flatten)]
        settings: ProfileArgs,
    },
    /// List the profiles
    List,
    /// Print a profile
    Show { name: String },
    /// Change the given settings or, with none, open the file in your editor
    Edit {
        name: Option<String>,
        /// Remove a setting, such as `port` or `threads`; repeatable
        #[arg(long, value_name = "KEY")]
        unset: Vec<String>,
        #[command(flatten)]
        settings: ProfileArgs,
    },
    /// Remove a profile, with its login and remembered password
    Remove { name: String },
    /// Log in, install dbg on the cluster, and check each hop
    Test { name: String },
}

#[derive(Args, Default, PartialEq)]
pub struct ProfileArgs {
    /// The login node, or an alias from your ssh configuration
    #[arg(long, value_name = "[USER@]HOST")]
    pub host: Option<String>,
    /// Your name on the cluster
    #[arg(long)]
    pub user: Option<String>,
    /// The SSH port
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    pub port: Option<u16>,
    /// A shell line that prepares the debugger, such as `module load gdb`; repeatable
    #[arg(long, value_name = "LINE")]
    pub setup: Vec<String>,
    /// A folder that login and compute nodes share, if not your home
    #[arg(long, value_name = "DIR")]
    pub shared_dir: Option<String>,
    #[command(flatten)]
    pub sources: SourceArgs,
    #[command(flatten)]
    pub options: OptionArgs,
}
