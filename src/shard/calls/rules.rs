//! Making and lifting the operator's rules, such as bans.

use crate::config::limits::RULE_BYTES_MAX;
use crate::shard::call::{Answer, Step};
use crate::shard::view::View;
use crate::shard::{Call, Subject};
use crate::storage::journal::{Entry, RuleKind};

/// The core that owns `Name::SERVER` runs this. All cores follow the rule by the time it is answered.
pub struct SetRule {
    pub kind: RuleKind,
    pub subject: String,
    /// A JSON object, or `None` to lift the rule.
    pub terms: Option<String>,
}

impl Call for SetRule {
    type Reply = ();

    fn subject(&self) -> Option<Subject> {
        None
    }

    fn run(&self, view: View<'_>) -> Step<Answer<()>> {
        let terms = self.terms.as_deref();
        let bytes = self.subject.len() + terms.map_or(0, str::len);
        assert!(
            bytes <= RULE_BYTES_MAX,
            "a rule is made of parsed, bounded parts"
        );
        // A flood may be what has filled the disk, so a ban must be possible on a full one.
        let space = view.space_for_removal()?;
        view.commit(space).write(&Entry::SetRule {
            kind: self.kind,
            subject: &self.subject,
            terms,
        });
        Ok(().into())
    }
}
