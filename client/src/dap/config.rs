//! Turns an entry of launch.json into the command line that means the same.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::cli::Cli;
use crate::profile::HERE;

/// The keys that are options of the command line, in camel case.
const OPTIONS: &[(&str, &str)] = &[
    ("engine", "engine"),
    ("debugger", "debugger"),
    ("gdbpath", "debugger"),
    ("debuggerArgs", "debugger-arg"),
    ("debugger_args", "debugger-arg"),
    ("wrapper", "wrapper"),
    ("threads", "threads"),
    ("aslr", "aslr"),
    ("deadlockTimeout", "deadlock-timeout"),
    ("noInterposer", "no-interposer"),
    ("gpu", "gpu"),
    ("gpuRanks", "gpu-ranks"),
    ("gdbserver", "gdbserver"),
    ("gdbserverSha256", "gdbserver-sha256"),
    ("source", "source"),
    ("remoteSource", "remote-source"),
    ("sync", "sync"),
    ("setup", "setup"),
    ("stdin", "stdin"),
    ("ranks", "np"),
    ("launchType", "type"),
    ("submit", "submit"),
    ("run", "run"),
    ("debugProgram", "program"),
    ("pid", "pid"),
    ("job", "job"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    program: Option<String>,
    args: Words,
    launcher: Words,
    pub cwd: Option<String>,
    env: Option<BTreeMap<String, Option<String>>>,
    pub profile: Option<String>,
    listen: bool,
    name: Option<String>,
    /// In launch.json, `name` is also the entry's own.
    process_name: Option<String>,
    stop_on_entry: bool,
    pub web: bool,
    /// Set by the VS Code extension, which can put dbg's questions to the user.
    pub answers_questions: bool,

    // Those of Native Debug.
    target: Option<Value>,
    arguments: Words,
    stop_at_entry: Value,
    values_formatting: Option<String>,
    pub autorun: Vec<String>,

    // Those of Habana's extension.
    #[serde(rename = "remote_host")]
    pub remote_host: Option<String>,
    #[serde(rename = "remote_port")]
    pub remote_port: Option<Value>,

    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// A list, or a line as a shell would split it.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
struct Words(Vec<String>);

impl TryFrom<Value> for Words {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Array(words) => Ok(Self(words.iter().map(text).collect())),
            Value::Null => Ok(Self::default()),
            line => shell_words::split(&text(&line)).map(Self).or(Err(format!("a quote is not closed in {line}"))),
        }
    }
}

/// Users write numbers with and without quotes.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

impl Config {
    pub fn read(arguments: &Value) -> Result<Self> {
        let mut config: Self = serde_path_to_error::deserialize(
            Some(arguments).filter(|given| !given.is_null()).unwrap_or(&Value::Object(Map::new())),
        )
        .context("the launch configuration has an error")?;
        config.cwd = config.cwd.filter(|folder| !folder.is_empty());
        config.profile = config.profile.filter(|name| !name.is_empty());
        ensure!(
            !config.rest.contains_key("ssh"),
            "in place of `ssh`, add a profile for that host and name it in `profile`"
        );
        // Editors add keys of their own, so only a near miss is refused.
        let plain = |key: &str| key.replace(['_', '-'], "").to_lowercase();
        let manifest: Value = serde_json::from_str(include_str!("../../vscode/package.json"))?;
        let requests = &manifest["contributes"]["debuggers"][0]["configurationAttributes"];
        let known = ["launch", "attach"]
            .into_iter()
            .filter_map(|request| requests[request]["properties"].as_object())
            .flat_map(Map::keys);
        for key in config.rest.keys().filter(|key| OPTIONS.iter().all(|(option, _)| option != key)) {
            if let Some(meant) = known.clone().find(|known| plain(known) == plain(key)) {
                bail!("the launch configuration has `{key}`; write `{meant}`");
            }
        }
        Ok(config)
    }

    pub fn stops_on_entry(&self) -> bool {
        self.stop_on_entry || !matches!(self.stop_at_entry, Value::Null | Value::Bool(false))
    }

    pub fn opens_values(&self) -> bool {
        self.values_formatting.as_deref() != Some("disabled")
    }

    pub fn has(&self, key: &str) -> Option<String> {
        self.rest.get(key).map(text)
    }

    pub fn has_launcher(&self) -> bool {
        !self.launcher.0.is_empty() || self.rest.contains_key("ranks")
    }

    pub fn variables(&self) -> BTreeMap<String, Option<String>> {
        self.env.clone().unwrap_or_default()
    }

    /// The program with its arguments; empty if there is none.
    pub fn command(&self) -> Vec<String> {
        let Some(mut program) = self.program.clone().or(self.target.as_ref().map(text)) else { return Vec::new() };
        // As gdb would, for a bare name in the working folder.
        if self.profile.is_none() && !program.contains('/') && std::path::Path::new(&program).is_file() {
            program.insert_str(0, "./");
        }
        [program].into_iter().chain(self.args.0.clone()).chain(self.arguments.0.clone()).collect()
    }

    /// Attaching and launching share most keys.
    pub fn command_line(&self, attach: bool) -> Result<Cli> {
        let option = |name: &str, value: &str| format!("--{name}={value}");
        let mut words = vec!["dbg".to_owned()];
        match (&self.profile, attach) {
            (profile, true) if self.listen => words.extend(["listen".into(), profile.clone().unwrap_or(HERE.into())]),
            (profile, true) => {
                words.extend(["attach".into()].into_iter().chain(profile.iter().map(|name| option("profile", name))))
            }
            (Some(profile), false) => words.extend(["launch".into(), profile.clone()]),
            (None, false) => {}
        }
        for (name, value) in OPTIONS.iter().filter_map(|(key, name)| Some((name, self.rest.get(*key)?))) {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Bool(true) => words.push(format!("--{name}")),
                Value::Array(values) => words.extend(values.iter().map(|value| option(name, &text(value)))),
                value => words.push(option(name, &text(value))),
            }
        }
        if attach && self.listen {
            words.extend((!self.answers_questions).then(|| "--accept".into()));
        } else if attach && self.has("pid").or(self.has("job")).is_none() {
            let by_pid = self.target.as_ref().map(|pid| option("pid", &text(pid)));
            let by_name = self.process_name.as_ref().or(self.name.as_ref()).map(|name| option("name", name));
            words.push(by_pid.or(by_name).context("give `pid`, `job`, `processName` or `\"listen\": true`")?);
        } else if !attach {
            words.extend(self.launch_words()?);
        }
        Cli::try_parse_from(words).map_err(|error| {
            let said = error.to_string();
            let cause = said.lines().next().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("the launch configuration has an error: {cause}. docs/editors.md says which keys go together")
        })
    }

    fn launch_words(&self) -> Result<Vec<String>> {
        let mut words = vec!["--batch".to_owned()];
        for (name, value) in self.variables() {
            ensure!(
                name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'),
                "`{name}` in `env` is no variable's name"
            );
            words.push(value.map_or(format!("--setup=unset {name}"), |value| {
                format!("--setup=export {name}={}", shell_words::quote(&value))
            }));
        }
        let mut launcher = self.launcher.0.clone();
        if self.profile.is_some() {
            words.extend(self.cwd.iter().map(|folder| format!("--cwd={folder}")));
            words.extend(
                (!launcher.is_empty()).then(|| format!("--launcher={}", shell_words::join(launcher.drain(..)))),
            );
        }
        match self.command() {
            command if command.is_empty() && self.has("run").is_none() => bail!("name the program in `program`"),
            command => Ok([words, vec!["--".into()], launcher, command].concat()),
        }
    }
}
