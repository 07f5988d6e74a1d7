//! Reads `CHAT_*` variables one at a time, keeping a description of each for `/config` and
//! `check-config`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use super::limits::SETTING_INTEGER_MAX;

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Public,
    /// The setting is left out of `/config`, for this reason.
    Withheld(&'static str),
    /// The setting is withheld, and masked even for the operator.
    Secret(&'static str),
}

/// One variable and its effective value.
#[derive(Clone, Debug)]
pub struct Setting {
    pub variable: &'static str,
    pub value: Value,
    pub description: &'static str,
    pub visibility: Visibility,
}

#[derive(Debug)]
pub enum SettingError {
    BadValue {
        variable: &'static str,
        expected: &'static str,
    },
    /// A variable nearly has the name of the setting `meant`.
    Misspelt { name: String, meant: &'static str },
}

impl SettingError {
    pub(super) fn new(variable: &'static str, expected: &'static str) -> Self {
        Self::BadValue { variable, expected }
    }
}

impl fmt::Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadValue { variable, expected } => write!(f, "{variable} must be {expected}"),
            // The name is quoted and escaped, so that a space or a byte-order mark shows.
            Self::Misspelt { name, meant } => {
                write!(
                    f,
                    "{name:?} is not a setting; rename it to {meant}, or unset it"
                )
            }
        }
    }
}

impl std::error::Error for SettingError {}

pub(super) struct Variables {
    unread: BTreeMap<String, String>,
    /// Each variable that is read from now on gets this visibility.
    pub visibility: Visibility,
    pub described: Vec<Setting>,
    pub given: BTreeSet<&'static str>,
    pub warnings: Vec<String>,
}

impl Variables {
    pub fn new(environment: impl IntoIterator<Item = (String, String)>) -> Self {
        let unread = environment.into_iter().collect();
        Self {
            unread,
            visibility: Visibility::Public,
            described: Vec::new(),
            given: BTreeSet::new(),
            warnings: Vec::new(),
        }
    }

    /// An empty variable counts as unset, since that is what a deployment template leaves behind.
    pub fn parse<T>(
        &mut self,
        variable: &'static str,
        expected: &'static str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, SettingError> {
        let value = self.unread.remove(variable).unwrap_or_default();
        let text = value.trim();
        if text.is_empty() {
            return Ok(None);
        }
        if is_quoted(text) {
            let expected =
                "given without quotation marks, which `docker --env-file` does not remove";
            return Err(SettingError::new(variable, expected));
        }
        self.given.insert(variable);
        parse(text)
            .map(Some)
            .ok_or(SettingError::new(variable, expected))
    }

    /// Tells whether a variable that has not been read yet is set.
    pub fn has_value(&self, variable: &str) -> bool {
        self.unread
            .get(variable)
            .is_some_and(|value| !value.trim().is_empty())
    }

    pub fn describe(
        &mut self,
        variable: &'static str,
        value: impl Into<Value>,
        description: &'static str,
    ) {
        self.described.push(Setting {
            variable,
            value: value.into(),
            description,
            visibility: self.visibility,
        });
    }

    pub fn integer(
        &mut self,
        variable: &'static str,
        default: u64,
        floor: u64,
        description: &'static str,
    ) -> Result<u64, SettingError> {
        let given = self.parse(variable, "a whole number of at most 10^15", |text| {
            text.parse::<i128>()
                .ok()
                .filter(|number| *number <= SETTING_INTEGER_MAX)
        })?;
        let value = match given {
            Some(given) => self.raise(variable, given, floor.into()) as u64,
            None => default,
        };
        self.describe(variable, value, description);
        Ok(value)
    }

    pub fn seconds(&mut self, variable: &'static str, default: f64) -> Result<f64, SettingError> {
        let given = self.parse(variable, "a finite number of seconds", |text| {
            text.parse::<f64>().ok().filter(|number| number.is_finite())
        })?;
        Ok(self.raise(variable, given.unwrap_or(default), 0.0))
    }

    pub fn flag(
        &mut self,
        variable: &'static str,
        default: bool,
        description: &'static str,
    ) -> Result<bool, SettingError> {
        let given = self.parse(variable, "0 or 1", |text| {
            match text.to_ascii_lowercase().as_str() {
                "1" | "true" | "yes" | "on" => Some(true),
                "0" | "false" | "no" | "off" => Some(false),
                _ => None,
            }
        })?;
        let value = given.unwrap_or(default);
        self.describe(variable, value, description);
        Ok(value)
    }

    /// `accept` checks the text and returns it in its normal form.
    pub fn text(
        &mut self,
        variable: &'static str,
        expected: &'static str,
        description: &'static str,
        accept: impl FnOnce(&str) -> Option<String>,
    ) -> Result<Option<String>, SettingError> {
        let value = self.parse(variable, expected, accept)?;
        self.describe(variable, value.clone(), description);
        Ok(value)
    }

    /// Refuses a variable that nearly has a setting's name, since the setting would silently keep
    /// its default. Any other unknown `CHAT_*` variable gets a warning.
    pub fn check_unknown(&mut self) -> Result<(), SettingError> {
        for (name, value) in &self.unread {
            if !value.trim().is_empty()
                && let Some(meant) = self.nearest_setting(name)
            {
                return Err(SettingError::Misspelt {
                    name: name.clone(),
                    meant,
                });
            }
            if name.starts_with("CHAT_") {
                self.warnings
                    .push(format!("{name} is not a setting and is ignored"));
            }
        }
        Ok(())
    }

    fn nearest_setting(&self, name: &str) -> Option<&'static str> {
        let name = name.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
        let name = name.to_ascii_uppercase();
        // Kubernetes makes CHAT_PORT for a service named chat, and CHAT_PEER_PORT for chat-peer.
        if name.ends_with("_PORT") {
            return None;
        }
        // A name that starts otherwise is likelier to be another program's, as CHEF_ROOT is.
        let edits_max = if name.starts_with("CHAT") { 2 } else { 1 };
        let (edits, nearest) = self
            .described
            .iter()
            .map(|setting| {
                (
                    strsim::osa_distance(&name, setting.variable),
                    setting.variable,
                )
            })
            .min()?;
        (edits <= edits_max).then_some(nearest)
    }

    /// Returns `value`, or warns and returns `floor` if the value is under it.
    pub fn raise<T: PartialOrd + fmt::Display>(&mut self, variable: &str, value: T, floor: T) -> T {
        if value >= floor {
            return value;
        }
        self.warnings.push(format!(
            "{variable} is {value}, under its floor: using {floor}"
        ));
        floor
    }
}

fn is_quoted(text: &str) -> bool {
    const MARKS: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];
    text.starts_with(MARKS) && text.ends_with(MARKS)
}
