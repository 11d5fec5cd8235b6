//! YAML as kubectl reads it, and as we write it.

mod masked;
mod quotes;
mod read;
mod scalar;
mod write;

use serde_saphyr::granit_parser::{Options, Parser, StrInput};

pub use self::masked::Masked;
pub use self::quotes::Quotes;
pub use self::read::{AliasBudget, parse};
pub use self::write::to_yaml;

pub fn events<'a>(masked: &'a Masked<'_>, with_comments: bool) -> Parser<'a, StrInput<'a>> {
    let mut options = Options::default();
    options.set_emit_comments(with_comments);
    options.emit_anchor_events = true;
    options.block_scalar_eof_without_line_feed = true;
    // They are reported by `parse`, and do no harm to somebody who looks at a part of a document.
    options.emit_unresolved_aliases = true;
    Parser::new_from_str_with_options(&masked.text, options)
}
