//! A rendered document that lacks only the origin, which may differ from one request to the next.

use crate::api::{Parts, Template};

/// The one placeholder that outlasts rendering.
pub const ORIGIN: &str = "{{origin}}";

pub struct Page {
    absolute: Template,
    relative: Template,
}

impl Page {
    pub fn new(text: &str) -> Self {
        // A JSON string that is the origin alone would be left empty.
        let relative = text
            .replace(&format!("\"{ORIGIN}\""), "\"/\"")
            .replace(ORIGIN, "");
        Self {
            absolute: Template::new(text.split(ORIGIN)),
            relative: Template::new([relative]),
        }
    }

    /// `Request::origin` admits no character that JSON or XML would need escaped.
    pub fn at(&self, origin: Option<&str>) -> Parts {
        match origin {
            Some(origin) => self.absolute.fill(origin),
            None => self.relative.fill(""),
        }
    }
}
