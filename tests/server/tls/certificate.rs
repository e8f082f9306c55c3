//! Certificates and keys made for one test.

use std::time::SystemTime;

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::pkey_ctx::PkeyCtx;
use openssl::x509::extension::BasicConstraints;
use openssl::x509::{X509, X509Name};

const DAY_SECONDS: i64 = 86_400;

pub fn generate_ec_key(curve: Nid) -> PKey<Private> {
    PKey::from_ec_key(EcKey::generate(&EcGroup::from_curve_name(curve).unwrap()).unwrap()).unwrap()
}

/// `algorithm` is `Id::RSA` or `Id::RSA_PSS`.
pub fn generate_rsa_key(algorithm: Id) -> PKey<Private> {
    let mut context = PkeyCtx::new_id(algorithm).unwrap();
    context.keygen_init().unwrap();
    context.keygen().unwrap()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    Ca,
    EndEntity,
    /// No extensions, as `openssl x509 -req` 3.0 makes by default.
    Version1,
}

pub struct Template {
    pub name: String,
    pub profile: Profile,
    pub key: PKey<Private>,
    pub is_expired: bool,
}

impl Template {
    pub fn new(name: &str, profile: Profile) -> Self {
        let key = generate_ec_key(Nid::X9_62_PRIME256V1);
        Self { name: name.to_owned(), profile, key, is_expired: false }
    }

    /// With no `issuer`, the certificate is self-signed.
    pub fn sign(self, issuer: Option<&Identity>) -> Identity {
        let mut subject = X509Name::builder().unwrap();
        subject.append_entry_by_nid(Nid::COMMONNAME, &self.name).unwrap();
        let subject = subject.build();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        let not_after = if self.is_expired { now - DAY_SECONDS } else { now + DAY_SECONDS };
        let serial = BigNum::from_u32(fastrand::u32(1..)).unwrap();

        let mut builder = X509::builder().unwrap();
        builder.set_serial_number(&serial.to_asn1_integer().unwrap()).unwrap();
        builder.set_subject_name(&subject).unwrap();
        builder.set_pubkey(&self.key).unwrap();
        builder.set_not_before(&Asn1Time::from_unix(now - 2 * DAY_SECONDS).unwrap()).unwrap();
        builder.set_not_after(&Asn1Time::from_unix(not_after).unwrap()).unwrap();
        if self.profile != Profile::Version1 {
            builder.set_version(2).unwrap();
            let mut constraints = BasicConstraints::new();
            if self.profile == Profile::Ca {
                constraints.ca();
            }
            builder.append_extension(constraints.critical().build().unwrap()).unwrap();
        }
        let (issuer_name, issuer_key) = match issuer {
            Some(issuer) => (issuer.certificate.subject_name(), &issuer.key),
            None => (&*subject, &self.key),
        };
        builder.set_issuer_name(issuer_name).unwrap();
        builder.sign(issuer_key, MessageDigest::sha256()).unwrap();
        Identity { certificate: builder.build(), key: self.key }
    }
}

pub struct Identity {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Identity {
    pub fn create_ca(name: &str) -> Self {
        Template::new(name, Profile::Ca).sign(None)
    }

    pub fn issue(&self, name: &str) -> Self {
        Template::new(name, Profile::EndEntity).sign(Some(self))
    }

    pub fn issue_for_key(&self, key: PKey<Private>) -> Self {
        Template { key, ..Template::new("member", Profile::EndEntity) }.sign(Some(self))
    }

    pub fn encode_certificate(&self) -> Vec<u8> {
        self.certificate.to_pem().unwrap()
    }

    /// The file name that `openssl rehash` gives the certificate.
    pub fn format_hashed_name(&self) -> String {
        format!("{:08x}.0", self.certificate.subject_name_hash())
    }
}
