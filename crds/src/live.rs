//! The live settings file (`BOXGATE_CONFIG`) and what a replica reports of it at `/status`.

use std::collections::HashSet;

use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

/// Every session cookie carries its key's ID.
const MAX_KEY_ID_BYTES: usize = 64;

/// Settings that change while the proxy runs. Each is optional and overrides the environment.
///
/// The types that hold secrets do not implement `Debug`, so they cannot reach a log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LiveSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cookie_keys: Option<CookieKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oidc: Option<Oidc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub box_api: Option<BoxApi>,
    /// Fields that this version does not know: a typo, or the work of a newer controller.
    #[serde(skip)]
    pub unknown_fields: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CookieKeys {
    pub sign_with: String,
    pub keys: Vec<CookieKey>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CookieKey {
    pub id: String,
    pub secret: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_issuer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BoxApi {
    /// The text of an OpenSSH `allowed_signers` file. Empty admits nobody.
    #[serde(default, deserialize_with = "null_as_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_signers: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet_readers: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ops: Option<Vec<crate::ops::OpSpec>>,
}

impl LiveSettings {
    /// Parses and validates the file. The error never quotes a value.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut unknown_fields = Vec::new();
        let parsed: Option<Self> = serde_saphyr::with_deserializer_from_str(text, |yaml| {
            serde_ignored::deserialize(yaml, |path| unknown_fields.push(field_name(&path)))
        })
        .map_err(|error| describe(&error))?;

        // A file caught half written, or some other file, must not wipe the settings in force.
        let mut settings = parsed.ok_or("the file is empty")?;
        if settings == Self::default() && !unknown_fields.is_empty() {
            return Err("the file has none of the known settings".into());
        }
        settings.unknown_fields = unknown_fields;
        settings.validate()?;
        Ok(settings)
    }

    pub fn to_yaml(&self) -> String {
        serde_saphyr::to_string(self).expect("strings, numbers and lists always serialize")
    }

    fn validate(&mut self) -> Result<(), String> {
        tidy(&mut self.revision);
        tidy(&mut self.api_key);
        if let Some(key) = &self.api_key {
            check_api_key(key).map_err(|fault| format!("apiKey {fault}"))?;
        }
        if let Some(keys) = &mut self.cookie_keys {
            keys.validate()?;
        }
        if let Some(oidc) = &mut self.oidc {
            oidc.validate()?;
        }
        let ops = self.box_api.as_ref().and_then(|api| api.ops.as_deref());
        crate::ops::validate(ops.unwrap_or_default())
            .map_err(|fault| format!("boxApi.ops: {fault}"))
    }
}

impl CookieKeys {
    fn validate(&mut self) -> Result<(), String> {
        let mut ids = HashSet::new();
        for (index, key) in self.keys.iter_mut().enumerate() {
            key.secret = key.secret.trim().to_owned();
            let fault = if key.id.is_empty() || key.id.len() > MAX_KEY_ID_BYTES {
                &format!("id must be 1 to {MAX_KEY_ID_BYTES} bytes")
            } else if !ids.insert(&key.id) {
                "id repeats an earlier one"
            } else if key.secret.is_empty() {
                "secret is empty"
            } else {
                continue;
            };
            return Err(format!("cookieKeys.keys[{index}].{fault}"));
        }
        if ids.contains(&self.sign_with) {
            Ok(())
        } else {
            Err("cookieKeys.signWith is not the id of a key in cookieKeys.keys".into())
        }
    }
}

impl Oidc {
    /// Trims the values, drops the empty ones and checks the URLs.
    pub fn validate(&mut self) -> Result<(), String> {
        tidy(&mut self.client_id);
        tidy(&mut self.client_secret);
        tidy(&mut self.audience);
        for (name, url) in [("issuer", &mut self.issuer), ("publicIssuer", &mut self.public_issuer)]
        {
            tidy(url);
            if !url.as_deref().is_none_or(is_issuer_url) {
                return Err(format!(
                    "oidc.{name} must be an http(s) URL with no query or fragment"
                ));
            }
        }
        Ok(())
    }
}

/// Checks that a trimmed API key can travel in a header.
pub fn check_api_key(key: &str) -> Result<(), &'static str> {
    if key.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        Ok(())
    } else {
        Err("must be one line of printable ASCII")
    }
}

fn is_issuer_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
    })
}

fn tidy(value: &mut Option<String>) {
    let trimmed = value.as_deref().map(str::trim);
    *value = trimmed.filter(|text| !text.is_empty()).map(str::to_owned);
}

/// A field whose last signer was deleted must not fall back to the environment's signers.
fn null_as_empty<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Option::deserialize(field)?.unwrap_or_default()))
}

/// Keeps a key's leading letters only: YAML reads `{secret:abc}`, with no space, as one key.
fn field_name(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_name(parent)),
        Path::Map { parent, key } => {
            let letters = key.chars().take_while(|&c| c.is_ascii_alphabetic() || "_-".contains(c));
            let name = format!("{}.{}", field_name(parent), letters.collect::<String>());
            name.trim_start_matches('.').to_owned()
        }
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => field_name(parent),
    }
}

/// The library's own messages quote the file.
fn describe(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error;
    let fault = match error.without_snippet() {
        Error::SerdeMissingField { field, .. } => &format!("{field} is missing"),
        Error::SerdeUnknownVariant { expected, .. } => {
            &format!("expected one of {}", expected.join(", "))
        }
        Error::DuplicateMappingKey { .. } => "a field is repeated",
        Error::MultipleDocuments { .. } => "a second YAML document begins",
        Error::NullIntoString { .. } => "a value is missing",
        Error::Eof { .. } => "the file is empty or cut short",
        _ => "not valid YAML, or a value of the wrong type",
    };
    match error.location() {
        Some(at) => format!("line {}, column {}: {fault}", at.line(), at.column()),
        None => fault.to_owned(),
    }
}

/// The body of the admin port's `/status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ReplicaStatus {
    /// Of the live settings in force; empty when there is none.
    pub revision: String,
    /// Empty until the replica has a key.
    pub signing_key: String,
    pub keys: Vec<String>,
    pub session_lifetime_sec: u64,
    pub open_streams: u64,
    pub problems: Vec<String>,
}

#[cfg(test)]
mod tests;
