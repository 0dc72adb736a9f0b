//! Proves who the user is: by agent, key, password or one-time code, in as many steps as the server wants.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use russh::MethodKind;
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Round};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{self, HashAlg, PrivateKeyWithHashAlg, PublicKey};

use super::config::Config;
use super::connect::Ssh;
use super::dialogue::{Question, User};
use super::passwords;
use super::system::{self, NeedsSsh};
use crate::platform;

/// As many as ssh gives a person.
const TRIES: u32 = 3;

enum Outcome {
    Accepted,
    /// Accepted, and one of these must follow.
    Partial(Vec<MethodKind>),
    Refused,
}

impl From<AuthResult> for Outcome {
    fn from(result: AuthResult) -> Self {
        match result {
            AuthResult::Success => Self::Accepted,
            AuthResult::Failure { partial_success: true, remaining_methods } => {
                Self::Partial(remaining_methods.to_vec())
            }
            AuthResult::Failure { .. } => Self::Refused,
        }
    }
}

/// Returns the ways that were accepted, in words.
pub async fn authenticate(ssh: &mut Ssh, config: &Config, user: &User) -> Result<String> {
    let AuthResult::Failure { remaining_methods, .. } = ssh.authenticate_none(&config.user).await? else {
        return Ok("no proof".into());
    };
    let takes_kerberos =
        remaining_methods.contains(&MethodKind::GssapiWithMic) && config.value("gssapiauthentication") == Some("yes");
    if takes_kerberos && system::has_kerberos_ticket().await {
        bail!(NeedsSsh("Kerberos".into()));
    }
    let mut login = Login {
        ssh,
        config,
        user,
        keyring: None,
        typed: None,
        used: Vec::new(),
        attempt: Vec::new(),
        hints: Vec::new(),
    };
    let (mut offered, mut untried) = (
        remaining_methods.to_vec(),
        vec![MethodKind::PublicKey, MethodKind::KeyboardInteractive, MethodKind::Password],
    );
    while let Some(index) = untried.iter().position(|method| offered.contains(method)) {
        let outcome = match untried.remove(index) {
            MethodKind::PublicKey => login.by_keys().await?,
            method => login.by_answers(method).await?,
        };
        match outcome {
            Outcome::Accepted => {
                login.offer_to_remember().await?;
                return Ok(login.used.join(" and "));
            }
            Outcome::Partial(next) => offered = next,
            Outcome::Refused => {}
        }
    }
    login.hints.extend(takes_kerberos.then(|| "there is no Kerberos ticket; `kinit` gets one".into()));
    ensure!(login.hints.is_empty(), "{} was refused: {}", config.account(), login.hints.join("; "));
    let names: Vec<&str> = offered.iter().map(Into::into).collect();
    bail!(
        "{} was refused. The server takes: {}. Check the user name, and that your key is in ~/.ssh/authorized_keys there",
        config.account(),
        names.join(", ")
    )
}

struct Login<'a> {
    ssh: &'a mut Ssh,
    config: &'a Config,
    user: &'a User,
    /// Once it has been asked: the password that is still to be tried, or why there is no keyring.
    keyring: Option<Result<Option<String>, String>>,
    /// The password that the user typed in the last attempt.
    typed: Option<String>,
    /// What was given in this attempt, and in those that were accepted.
    attempt: Vec<&'static str>,
    used: Vec<String>,
    /// Likely causes of a refusal.
    hints: Vec<String>,
}

const REMEMBERED: &str = "remembered password";

impl Login<'_> {
    async fn by_keys(&mut self) -> Result<Outcome> {
        let (config, name) = (self.config, &self.config.user);
        let files: Vec<_> =
            config.values("identityfile").map(|file| config.path(file)).filter(|path| path.exists()).collect();
        let beside = |path: &std::path::Path, ending: &str| format!("{}{ending}", path.display());
        let public = |path: &std::path::PathBuf| {
            keys::load_public_key(beside(path, ".pub")).or_else(|_| keys::load_public_key(path)).ok()
        };
        let is_same = |path, key: &PublicKey| public(path).is_some_and(|own| own.key_data() == key.key_data());

        let mut in_agent = Vec::new();
        let socket = config
            .value("identityagent")
            .filter(|&value| !value.contains("SSH_AUTH_SOCK"))
            .map(|path| config.path(path));
        if let Some(socket) =
            socket.or(std::env::var_os("SSH_AUTH_SOCK").map(Into::into)).or(platform::AGENT.map(Into::into))
            && let Ok(mut agent) = platform::connect_to_agent(&socket).await.map(AgentClient::connect)
        {
            for identity in agent.request_identities().await.unwrap_or_default() {
                let key = identity.public_key().into_owned();
                if config.value("identitiesonly") == Some("yes") && !files.iter().any(|path| is_same(path, &key)) {
                    continue;
                }
                let hash = self.hash_for(&key).await?;
                let result = match identity {
                    AgentIdentity::PublicKey { key, .. } => {
                        self.ssh.authenticate_publickey_with(name, key, hash, &mut agent).await
                    }
                    AgentIdentity::Certificate { certificate, .. } => {
                        self.note_expiry(&certificate, "a key of the ssh agent");
                        self.ssh.authenticate_certificate_with(name, certificate, hash, &mut agent).await
                    }
                };
                if let Some(outcome) =
                    self.unless_refused(result.context("the ssh agent does not sign")?, "a key of the ssh agent".into())
                {
                    return Ok(outcome);
                }
                in_agent.push(key);
            }
        }

        for path in &files {
            let certificates =
                config
                    .values("certificatefile")
                    .map(|file| config.path(file))
                    .chain([beside(path, "-cert.pub").into()]);
            let certificates: Vec<_> =
                certificates.filter_map(|path| keys::load_openssh_certificate(path).ok()).collect();
            let refused_already = in_agent.iter().any(|key| is_same(path, key));
            let key = match keys::load_secret_key(path, None) {
                Err(keys::Error::KeyIsEncrypted) if !refused_already => self.unlock(path).await?,
                key => key.ok(),
            };
            let Some(key) = key else { continue };
            let (public, hash) = (key.public_key().clone(), self.hash_for(key.public_key()).await?);
            let (key, words) = (PrivateKeyWithHashAlg::new(Arc::new(key), hash), format!("the key {}", path.display()));
            for certificate in
                certificates.into_iter().filter(|certificate| certificate.public_key() == public.key_data())
            {
                self.note_expiry(&certificate, &words);
                let result = self.ssh.authenticate_openssh_cert(name, key.clone(), certificate).await?;
                if let Some(outcome) = self.unless_refused(result, format!("the certificate of {words}")) {
                    return Ok(outcome);
                }
            }
            if !refused_already {
                let result = self.ssh.authenticate_publickey(name, key).await?;
                if let Some(outcome) = self.unless_refused(result, words) {
                    return Ok(outcome);
                }
            }
        }
        Ok(Outcome::Refused)
    }

    /// The server's clock decides, so it is offered all the same.
    fn note_expiry(&mut self, certificate: &keys::Certificate, key: &str) {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        self.hints.extend(
            (certificate.valid_before() <= now)
                .then(|| format!("the certificate of {key} has expired; get a new one from the site")),
        );
    }

    fn unless_refused(&mut self, result: AuthResult, how: String) -> Option<Outcome> {
        let outcome = Some(Outcome::from(result)).filter(|outcome| !matches!(outcome, Outcome::Refused))?;
        self.used.push(how);
        Some(outcome)
    }

    /// Without one, an RSA key would sign with SHA-1.
    async fn hash_for(&self, key: &PublicKey) -> Result<Option<HashAlg>> {
        Ok(if key.algorithm().is_rsa() {
            self.ssh.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha512))
        } else {
            None
        })
    }

    async fn unlock(&self, path: &std::path::Path) -> Result<Option<keys::PrivateKey>> {
        for _ in 0..self.tries() {
            let answer =
                self.user.ask(Question::Secret(format!("Passphrase for {} (empty to skip)", path.display()))).await?;
            let Some(passphrase) = answer.filter(|answer| !answer.is_empty()) else { break };
            match keys::load_secret_key(path, Some(&passphrase)) {
                Ok(key) => return Ok(Some(key)),
                Err(_) => self.user.note("Wrong passphrase.").await,
            }
        }
        Ok(None)
    }

    fn tries(&self) -> u32 {
        if self.user.attended { TRIES } else { 1 }
    }

    async fn by_answers(&mut self, method: MethodKind) -> Result<Outcome> {
        let mut tries = self.tries();
        loop {
            self.attempt.clear();
            let outcome = if method == MethodKind::Password {
                let password = self.password(format!("Password for {}", self.config.account())).await?;
                self.ssh.authenticate_password(&self.config.user, password).await?.into()
            } else {
                self.converse().await?
            };
            // A server that refuses before it asks has not been given a wrong answer.
            if !matches!(outcome, Outcome::Refused) || self.attempt.is_empty() {
                self.used.extend(self.attempt.iter().map(ToString::to_string));
                return Ok(outcome);
            }
            self.typed = None;
            // Trying it at every login would lock the account, and a server need not say whether the code was to blame.
            if self.attempt.contains(&REMEMBERED) {
                passwords::forget(self.config).await;
            }
            if self.attempt == [REMEMBERED] {
                self.user.note("The remembered password was refused, and is now forgotten.").await;
                continue;
            }
            let wrong = format!("wrong {}", self.attempt.join(" or "));
            tries -= 1;
            if tries == 0 || self.ssh.is_closed() {
                bail!(
                    "{} was refused: {wrong}. Check that, and the user name in `dbg profile show`",
                    self.config.account()
                );
            }
            self.user.note(format!("Refused: {wrong}. Try again.")).await;
        }
    }

    async fn converse(&mut self) -> Result<Outcome> {
        let mut round = self.ssh.authenticate_keyboard_interactive_start(&self.config.user, None).await?;
        loop {
            let (name, instructions, prompts) = match round {
                Round::InfoRequest { name, instructions, prompts } => (name, instructions, prompts),
                Round::Success => return Ok(Outcome::Accepted),
                Round::Failure { remaining_methods, partial_success } => {
                    return Ok(AuthResult::Failure { remaining_methods, partial_success }.into());
                }
            };
            for text in [name, instructions].iter().filter(|text| !text.trim().is_empty()) {
                self.user.note(text.trim_end()).await;
            }
            let mut answers = Vec::new();
            for prompt in prompts {
                let text = format!("({}) {}", self.config.account(), prompt.prompt);
                answers.push(if !prompt.echo && is_fixed_password(&prompt.prompt) && self.attempt.is_empty() {
                    self.password(text).await?
                } else {
                    self.attempt.push("one-time code");
                    self.answer(if prompt.echo { Question::Visible(text) } else { Question::Secret(text) }).await?
                });
            }
            round = self.ssh.authenticate_keyboard_interactive_respond(answers).await?;
        }
    }

    /// The remembered one, once; and then what the user types.
    async fn password(&mut self, prompt: String) -> Result<String> {
        if self.keyring.is_none() {
            self.keyring = Some(passwords::recall(self.config).await);
            if let Some(Err(cause)) = &self.keyring {
                self.user.note(format!("dbg asks for the password, since {cause}.")).await;
            }
        }
        if let Some(Ok(remembered @ Some(_))) = &mut self.keyring {
            self.attempt.push(REMEMBERED);
            return Ok(remembered.take().unwrap_or_default());
        }
        self.attempt.push("password");
        self.typed = Some(self.answer(Question::Secret(prompt)).await?);
        Ok(self.typed.clone().unwrap_or_default())
    }

    async fn answer(&self, question: Question) -> Result<String> {
        let needed = self.attempt.last().unwrap_or(&"answer");
        let answer = self.user.ask(question).await?;
        answer.with_context(|| format!("{} needs a {needed}, and there is no terminal to ask on; run `dbg profile test` at one, and the login is then held", self.config.account()))
    }

    async fn offer_to_remember(&mut self) -> Result<()> {
        let Some(password) = self.typed.take().filter(|_| self.user.attended && matches!(self.keyring, Some(Ok(_))))
        else {
            return Ok(());
        };
        // Some sites take a code at a prompt that says "Password".
        let question = "Remember this password in your keyring? Not if it holds a one-time code.";
        if self.user.confirm(question.into()).await? == Some(true)
            && let Err(cause) = passwords::remember(self.config, password).await
        {
            self.user.note(format!("dbg will ask for the password again, since {cause}.")).await;
        }
        Ok(())
    }
}

fn is_fixed_password(prompt: &str) -> bool {
    let prompt = prompt.to_lowercase();
    prompt.contains("password")
        && !["one-time", "one time", "otp", "oath", "token", "code", "mfa", "2fa", "new password"]
            .iter()
            .any(|word| prompt.contains(word))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prompt_that_may_take_a_code_is_no_password() {
        assert!(super::is_fixed_password("Password: "));
        for prompt in
            ["One-time password (OATH) for `alice': ", "Password + OTP: ", "Verification code: ", "Enter PASSCODE:"]
        {
            assert!(!super::is_fixed_password(prompt), "{prompt}");
        }
    }
}
