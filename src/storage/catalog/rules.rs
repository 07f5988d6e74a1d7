//! The catalog's rows about the operator's rules. What a rule means is the coordinator's concern.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Row, ToSql};

use super::Catalog;
use crate::storage::Result;
use crate::storage::journal::RuleKind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRule {
    pub kind: RuleKind,
    pub subject: String,
    /// A JSON object.
    pub terms: String,
}

impl RuleKind {
    const ALL: [Self; 4] = [Self::Ban, Self::Pin, Self::Freeze, Self::Token];

    fn name(self) -> &'static str {
        match self {
            Self::Ban => "ban",
            Self::Pin => "pin",
            Self::Freeze => "freeze",
            Self::Token => "token",
        }
    }
}

impl ToSql for RuleKind {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        self.name().to_sql(parameter)
    }
}

impl FromSql for RuleKind {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        let kind = Self::ALL.into_iter().find(|kind| kind.name() == name);
        kind.ok_or(FromSqlError::InvalidType)
    }
}

pub(super) fn read_rule(row: &Row<'_>) -> rusqlite::Result<StoredRule> {
    Ok(StoredRule {
        kind: row.get("kind")?,
        subject: row.get("subject")?,
        terms: row.get("terms")?,
    })
}

impl Catalog {
    pub fn rules(&self) -> Result<Vec<StoredRule>> {
        self.rows("SELECT kind, subject, terms FROM rules", [], read_rule)
    }

    pub fn put_rule(&self, kind: RuleKind, subject: &str, terms: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO rules (kind, subject, terms) VALUES (?, ?, ?)";
        self.execute(sql, (kind, subject, terms))?;
        Ok(())
    }

    /// Marks every token as suspended, and returns their names in order.
    pub fn suspend_tokens(&self) -> Result<Vec<String>> {
        let sql = "UPDATE rules SET terms = json_set(terms, '$.suspended', json('true')) \
                   WHERE kind = ? AND json_valid(terms) RETURNING subject";
        let mut names: Vec<String> = self.rows(sql, [RuleKind::Token], |row| row.get("subject"))?;
        names.sort();
        Ok(names)
    }

    pub fn delete_rule(&self, kind: RuleKind, subject: &str) -> Result<()> {
        self.execute(
            "DELETE FROM rules WHERE kind = ? AND subject = ?",
            (kind, subject),
        )?;
        Ok(())
    }
}
