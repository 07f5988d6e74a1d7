//! What makes a retried write the same write.

use sha2::{Digest, Sha256};

use super::{Author, Refusal, SweptText};
use crate::config::limits::WRITE_ID_BYTES_MAX;

/// A digest of a write's author, id and text. It is stored, so it cannot be keyed at start like
/// other hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct WriteId(pub [u8; 16]);

impl WriteId {
    pub fn check(id: &str) -> Result<(), Refusal> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte);
        let well_formed = (1..=WRITE_ID_BYTES_MAX).contains(&id.len()) && id.bytes().all(allowed);
        if well_formed {
            Ok(())
        } else {
            Err(Refusal::bad_id())
        }
    }

    pub fn of(author: &Author, id: &str, text: &SweptText) -> Self {
        let mut hasher = Sha256::new();
        for part in [author.as_str(), "|", id, "|", text.as_str()] {
            hasher.update(part);
        }
        let digest = hasher.finalize();
        Self(*digest.first_chunk().expect("SHA-256 has 32 bytes"))
    }
}
