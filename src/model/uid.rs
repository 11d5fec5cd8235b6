//! Object UIDs in 16 bytes.

use std::fmt;

use uuid::Uuid;

use super::text::digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid(Uuid);

impl Uid {
    /// The API server makes lower-case UUIDs and compares them as text, while an owner reference may hold any text.
    /// Other text becomes a digest, which equals only itself.
    pub fn new(text: &str) -> Self {
        let canonical = text.len() == 36 && !text.bytes().any(|byte| byte.is_ascii_uppercase());
        let parsed = Uuid::try_parse(text).ok().filter(|_| canonical);
        Self(parsed.unwrap_or_else(|| Uuid::from_u64_pair(0, digest(text))))
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compares_as_the_garbage_collector_does() {
        let text = "0f8fad5b-d9cb-469f-a165-70867728950e";
        assert_eq!(Uid::new(text).to_string(), text);
        assert_ne!(Uid::new(text), Uid::new(&text.to_uppercase()));
        assert_ne!(Uid::new(text), Uid::new(&text.replace('-', "")));
        assert_eq!(Uid::new("made-up"), Uid::new("made-up"));
    }
}
