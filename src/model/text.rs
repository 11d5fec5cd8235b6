//! Text from users' objects, made safe to stand in a warning, a log line or a shell command.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::hash::{BuildHasher as _, Hash};

/// A DNS label fits, so the names of Services and namespaces are never cut.
const SHOWN_BYTES: usize = 72;
const LISTED_ITEMS: usize = 3;

/// The API server drops a warning that holds a control character. The others here reorder or break a terminal's line.
fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> Cow<'_, str> {
    // With no early exit, the compiler checks many bytes at once.
    let plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if plain { Cow::Borrowed(text) } else { Cow::Owned(text.replace(is_unprintable, "")) }
}

/// At most `bytes` bytes of `text`, ending in `...` if any are missing.
pub fn cut(text: Cow<'_, str>, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text;
    }
    Cow::Owned(format!("{}...", &text[..text.floor_char_boundary(bytes.saturating_sub(3))]))
}

/// A name or value as it stands in a sentence.
pub fn shown(text: &str) -> Cow<'_, str> {
    cut(printable(text), SHOWN_BYTES)
}

/// A name or value as one word of a POSIX shell command. It is never cut, since the command would then do something else.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:=,@".contains(&byte);
    if !text.is_empty() && !text.starts_with('=') && text.bytes().all(is_plain) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("'{}'", printable(text).replace('\'', r"'\''")))
}

/// The first few items and a count of the rest: `a, b, c and 7 more`.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut text = String::with_capacity(64);
    for item in items.by_ref().take(LISTED_ITEMS) {
        let separator = if text.is_empty() { "" } else { ", " };
        let _ = write!(text, "{separator}{item}");
    }
    match items.count() {
        0 => text,
        more => text + " and " + itoa::Buffer::new().format(more) + " more",
    }
}

/// `${NAME}`, `$(NAME)` or `$NAME` in a manifest. Kubernetes takes a dollar sign in none of the fields that we read.
pub fn has_variable(text: &str) -> bool {
    text.contains('$')
}

/// A digest for comparisons within this process. It may differ between releases, so it is never stored.
pub fn digest(value: &(impl Hash + ?Sized)) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lists_a_few_and_counts_the_rest() {
        assert_eq!(listed(1..=2), "1, 2");
        assert_eq!(listed(1..=10), "1, 2, 3 and 7 more");
    }

    proptest! {
        #[test]
        fn shown_text_is_short_and_has_no_control_character(text in "(?s).{0,200}") {
            let shown = shown(&text);
            prop_assert!(shown.len() <= SHOWN_BYTES);
            prop_assert!(!shown.contains(char::is_control));
        }

        #[test]
        fn a_shell_reads_a_word_as_the_text_it_stands_for(text in "[ -~é\n\t]{0,24}") {
            let output = Command::new("sh").arg("-c").arg(format!("printf '<%s>' {}", shell_word(&text))).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("<{}>", printable(&text)));
        }
    }
}
