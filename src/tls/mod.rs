//! Redis's `tls-*` options as an OpenSSL context. The options are written in OpenSSL's own terms
//! (cipher lists, hashed CA directories), so OpenSSL interprets them and verifies all certificates.

mod ffi;

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use openssl::dh::Dh;
use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslRef,
    SslSessionCacheMode, SslVerifyMode,
};
use openssl::x509::X509VerifyResult;

use crate::config::{Config, TlsAuthClients};
pub(crate) use ffi::has_buffered_input;

/// Each name that `tls-protocols` accepts, and the option that disables that version.
const PROTOCOLS: [(&str, SslOptions); 4] = [
    ("TLSv1", SslOptions::NO_TLSV1),
    ("TLSv1.1", SslOptions::NO_TLSV1_1),
    ("TLSv1.2", SslOptions::NO_TLSV1_2),
    ("TLSv1.3", SslOptions::NO_TLSV1_3),
];
const DEFAULT_PROTOCOLS: &str = "TLSv1.2 TLSv1.3";

/// The certificates and settings for new connections. An open connection keeps the context that it
/// began with, and a session can be resumed only in the context that created it.
pub struct TlsContext {
    incoming: SslContext,
    outgoing: SslContext,
}

impl TlsContext {
    /// Reads the files that `config` names. Returns `None` if no option enables TLS.
    pub fn load(config: &Config) -> Result<Option<Self>, String> {
        let has_outgoing = config.tls_replication || config.tls_cluster;
        if config.tls_port == 0 && !has_outgoing {
            return Ok(None);
        }
        if (has_outgoing || config.tls_auth_clients != TlsAuthClients::No)
            && config.tls_ca_cert_file.is_none()
            && config.tls_ca_cert_dir.is_none()
        {
            return Err("tls-auth-clients, tls-replication and tls-cluster need tls-ca-cert-file \
                        or tls-ca-cert-dir"
                .into());
        }

        let server_identity = match (&config.tls_cert_file, &config.tls_key_file) {
            (Some(cert_file), Some(key_file)) => Some(Identity {
                option_prefix: "tls",
                cert_file,
                key_file,
                passphrase: config.tls_key_file_pass.as_deref(),
            }),
            // A server that only connects to others may have no certificate.
            (None, None) if config.tls_port == 0 => None,
            _ => return Err("both tls-cert-file and tls-key-file must be set".into()),
        };
        let mut builder = create_builder(config, server_identity)?;
        configure_server(&mut builder, config)?;
        let incoming = builder.build();

        let outgoing = match (&config.tls_client_cert_file, &config.tls_client_key_file) {
            (Some(cert_file), Some(key_file)) => {
                let passphrase = config.tls_client_key_file_pass.as_deref();
                let identity =
                    Identity { option_prefix: "tls-client", cert_file, key_file, passphrase };
                create_builder(config, Some(identity))?.build()
            }
            _ => incoming.clone(),
        };
        Ok(Some(Self { incoming, outgoing }))
    }

    /// Creates the TLS state of an accepted connection.
    pub(crate) fn create_incoming(&self) -> Result<Ssl, ErrorStack> {
        let mut ssl = Ssl::new(&self.incoming)?;
        ssl.set_accept_state();
        Ok(ssl)
    }

    /// [`Self::create_incoming`] for the cluster bus. A peer needs a certificate whatever
    /// `tls-auth-clients` says, since the bus has no password.
    pub(crate) fn create_incoming_bus(&self) -> Result<Ssl, ErrorStack> {
        let mut ssl = self.create_incoming()?;
        ssl.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        Ok(ssl)
    }

    /// Creates the TLS state of a connection to `host`. As in Redis, the peer's certificate must
    /// chain to a trusted CA and its name is not checked: Sentinel hands out IP addresses, and any
    /// member may become the primary.
    pub(crate) fn create_outgoing(&self, host: &str) -> Result<Ssl, ErrorStack> {
        let mut ssl = Ssl::new(&self.outgoing)?;
        ssl.set_connect_state();
        ssl.set_verify(SslVerifyMode::PEER);
        // Proxies route by the server name (SNI), which must not be an IP address.
        if host.parse::<IpAddr>().is_err() {
            ssl.set_hostname(host)?;
        }
        Ok(ssl)
    }
}

/// Formats the error of a failed handshake or record, with the reason if a certificate was refused.
pub(crate) fn describe_failure(ssl: &SslRef, error: &openssl::ssl::Error) -> String {
    let cause = error.ssl_error().map_or_else(|| error.to_string(), format_reasons);
    match ssl.verify_result() {
        X509VerifyResult::OK => cause,
        result => format!("{cause}: {result}"),
    }
}

/// Formats OpenSSL's error queue without its codes and source locations.
fn format_reasons(errors: &ErrorStack) -> String {
    let mut reasons: Vec<&str> = errors.errors().iter().filter_map(|e| e.reason()).collect();
    reasons.dedup();
    if reasons.is_empty() { errors.to_string() } else { reasons.join(", ") }
}

/// A certificate chain and its private key.
struct Identity<'a> {
    /// The start of the names of the options that these came from.
    option_prefix: &'static str,
    cert_file: &'a Path,
    key_file: &'a Path,
    passphrase: Option<&'a [u8]>,
}

impl Identity<'_> {
    fn load_into(&self, builder: &mut SslContextBuilder, config: &Config) -> Result<(), String> {
        let cert_option = format!("{}-cert-file", self.option_prefix);
        let cert_file = OptionFile::resolve(config, &cert_option, self.cert_file)?;
        cert_file.read()?;
        cert_file.check(builder.set_certificate_chain_file(&cert_file.path))?;

        let key_option = format!("{}-key-file", self.option_prefix);
        let key_file = OptionFile::resolve(config, &key_option, self.key_file)?;
        // With no passphrase at all, OpenSSL would prompt on the terminal.
        let passphrase = self.passphrase.unwrap_or_default();
        reject_nul(&format!("{key_option}-pass"), passphrase)?;
        let key = PKey::private_key_from_pem_passphrase(&key_file.read()?, passphrase);
        let key = key_file
            .check(key)
            .map_err(|error| format!("{error} (an encrypted key needs its {key_option}-pass)"))?;
        key_file.check(builder.set_private_key(&key).and_then(|()| builder.check_private_key()))
    }
}

/// A path, and the option that names it, for error messages.
struct OptionFile<'a> {
    option: &'a str,
    path: PathBuf,
}

impl<'a> OptionFile<'a> {
    fn resolve(config: &Config, option: &'a str, path: &Path) -> Result<Self, String> {
        let file = Self { option, path: config.dir.join(path) };
        // The openssl crate panics on a path that is not UTF-8 or not a C string.
        let text = file.path.to_str().ok_or_else(|| file.format_error("the path is not UTF-8"))?;
        reject_nul(option, text.as_bytes())?;
        Ok(file)
    }

    /// Also called before OpenSSL opens the file itself, since its errors omit the system's reason.
    fn read(&self) -> Result<Vec<u8>, String> {
        fs::read(&self.path).map_err(|error| self.format_error(&error.to_string()))
    }

    fn check<T>(&self, result: Result<T, ErrorStack>) -> Result<T, String> {
        result.map_err(|errors| self.format_error(&format_reasons(&errors)))
    }

    fn format_error(&self, cause: &str) -> String {
        format!("{} {:?}: {cause}", self.option, self.path)
    }
}

fn reject_nul(option: &str, value: &[u8]) -> Result<(), String> {
    if value.contains(&0) { Err(format!("{option} contains a NUL byte")) } else { Ok(()) }
}

/// Applies the options that incoming and outgoing connections share.
fn create_builder(
    config: &Config,
    identity: Option<Identity<'_>>,
) -> Result<SslContextBuilder, String> {
    let mut builder =
        SslContext::builder(SslMethod::tls()).map_err(|errors| format_reasons(&errors))?;
    builder.set_options(parse_disabled_protocols(config)?);
    // Without renegotiation, a write never has to wait for input.
    builder.set_options(SslOptions::NO_RENEGOTIATION | SslOptions::NO_COMPRESSION);
    // An idle connection would otherwise hold two record buffers of 16 KB.
    builder.set_mode(SslMode::RELEASE_BUFFERS);
    // One system call then reads many records, instead of two calls for each.
    builder.set_read_ahead(true);

    if let Some(identity) = identity {
        identity.load_into(&mut builder, config)?;
    }
    if let Some(path) = &config.tls_ca_cert_file {
        let file = OptionFile::resolve(config, "tls-ca-cert-file", path)?;
        file.read()?;
        file.check(builder.load_verify_locations(Some(&file.path), None))?;
    }
    if let Some(path) = &config.tls_ca_cert_dir {
        let directory = OptionFile::resolve(config, "tls-ca-cert-dir", path)?;
        directory.check(builder.load_verify_locations(None, Some(&directory.path)))?;
        // OpenSSL opens the directory only during a handshake, so Redis starts without it.
        if let Err(error) = fs::read_dir(&directory.path) {
            log::warn!("{}", directory.format_error(&error.to_string()));
        }
    }
    set_cipher_option("tls-ciphers", &config.tls_ciphers, |list| builder.set_cipher_list(list))?;
    set_cipher_option("tls-ciphersuites", &config.tls_ciphersuites, |list| {
        builder.set_ciphersuites(list)
    })?;
    Ok(builder)
}

fn set_cipher_option(
    option: &str,
    list: &Option<String>,
    set: impl FnOnce(&str) -> Result<(), ErrorStack>,
) -> Result<(), String> {
    let Some(list) = list else { return Ok(()) };
    reject_nul(option, list.as_bytes())?;
    set(list).map_err(|errors| format!("{option} {list:?}: {}", format_reasons(&errors)))
}

/// Returns the options that disable every version that `tls-protocols` does not list.
fn parse_disabled_protocols(config: &Config) -> Result<SslOptions, String> {
    let names = config.tls_protocols.as_deref().unwrap_or(DEFAULT_PROTOCOLS);
    let invalid =
        || format!("tls-protocols {names:?}: expected any of TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3");
    if names.trim().is_empty() {
        return Err(invalid());
    }
    let mut disabled: SslOptions = PROTOCOLS.iter().map(|(_, option)| *option).collect();
    for name in names.split_whitespace() {
        let protocol = PROTOCOLS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let (_, option) = protocol.ok_or_else(invalid)?;
        disabled.remove(*option);
    }
    Ok(disabled)
}

/// Applies the options that concern only incoming connections.
fn configure_server(builder: &mut SslContextBuilder, config: &Config) -> Result<(), String> {
    builder.set_verify(match config.tls_auth_clients {
        TlsAuthClients::No => SslVerifyMode::NONE,
        TlsAuthClients::Optional => SslVerifyMode::PEER,
        TlsAuthClients::Yes => SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
    });
    if config.tls_prefer_server_ciphers {
        builder.set_options(SslOptions::CIPHER_SERVER_PREFERENCE);
    }
    match &config.tls_dh_params_file {
        Some(path) => {
            let file = OptionFile::resolve(config, "tls-dh-params-file", path)?;
            // OpenSSL's reader would also take X9.42 parameters, which Redis refuses.
            let pem = file.read()?;
            let Some(start) = memchr::memmem::find(&pem, b"-----BEGIN DH PARAMETERS-----") else {
                return Err(format!(
                    "tls-dh-params-file {}: no PKCS #3 \"DH PARAMETERS\" block",
                    path.display()
                ));
            };
            let parameters = file.check(Dh::params_from_pem(&pem[start..]))?;
            file.check(builder.set_tmp_dh(&parameters))?;
        }
        None => ffi::enable_automatic_dh(builder),
    }
    configure_sessions(builder, config).map_err(|errors| format_reasons(&errors))
}

fn configure_sessions(builder: &mut SslContextBuilder, config: &Config) -> Result<(), ErrorStack> {
    if config.tls_session_caching {
        builder.set_session_cache_mode(SslSessionCacheMode::SERVER);
        builder.set_session_cache_size(config.tls_session_cache_size);
        ffi::set_session_timeout(builder, config.tls_session_cache_timeout);
        // OpenSSL does not resume a session with a client certificate unless this is set.
        builder.set_session_id_context(b"kuai")
    } else {
        // A ticket resumes a session without the cache.
        builder.set_session_cache_mode(SslSessionCacheMode::OFF);
        builder.set_options(SslOptions::NO_TICKET);
        builder.set_num_tickets(0)
    }
}
