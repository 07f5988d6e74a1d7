//! A rendered document that lacks only the origin, which may differ from one request to the next.

/// The one placeholder that outlasts rendering.
pub const ORIGIN: &str = "{{origin}}";

pub struct Page {
    around_origin: Vec<String>,
    relative: String,
}

impl Page {
    pub fn new(text: &str) -> Self {
        // A JSON string that is the origin alone would be left empty.
        let relative = text
            .replace(&format!("\"{ORIGIN}\""), "\"/\"")
            .replace(ORIGIN, "");
        Self {
            around_origin: text.split(ORIGIN).map(str::to_owned).collect(),
            relative,
        }
    }

    /// `Request::origin` admits no character that JSON or XML would need escaped.
    pub fn at(&self, origin: Option<&str>) -> String {
        origin.map_or_else(
            || self.relative.clone(),
            |origin| self.around_origin.join(origin),
        )
    }
}
