//! Where things stand in a document's text. JSON is YAML too, so one parser serves both.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// Calls `visit` with the path and the line of each value down to `depth`. A path holds keys, and positions in lists.
fn walk(text: &str, depth: usize, mut visit: impl FnMut(&[String], usize)) {
    enum Inside {
        List(usize),
        MapAtKey,
        MapAtValue,
    }

    let (mut stack, mut path) = (Vec::new(), Vec::<String>::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
            stack.pop();
            path.pop();
        }
        if !event.is_node() {
            continue;
        }
        let is_key = matches!(stack.last(), Some(Inside::MapAtKey));
        let is_near = stack.len() <= depth;
        if let (Some(inside), Some(step)) = (stack.last_mut(), path.last_mut()) {
            match inside {
                Inside::List(next) if is_near => *step = std::mem::replace(next, *next + 1).to_string(),
                Inside::MapAtKey if is_near => event.scalar().map_or("", |(key, _)| key).clone_into(step),
                _ => {}
            }
            match inside {
                Inside::MapAtKey => *inside = Inside::MapAtValue,
                Inside::MapAtValue => *inside = Inside::MapAtKey,
                Inside::List(_) => {}
            }
        }
        if is_near && !is_key {
            visit(&path, span.start.line());
        }
        match event {
            Event::SequenceStart { .. } => stack.push(Inside::List(0)),
            Event::MappingStart { .. } => stack.push(Inside::MapAtKey),
            _ => continue,
        }
        path.push(String::new());
    }
}

/// The line of the value at `wanted`, or of the nearest that holds it.
pub fn line_of(text: &str, wanted: &[String]) -> usize {
    let mut found = 1;
    walk(text, wanted.len(), |path, line| {
        if wanted.starts_with(path) {
            found = line;
        }
    });
    found
}

/// The line of each item of the list at `list`.
pub fn item_lines(text: &str, list: &[String]) -> Vec<usize> {
    let mut lines = Vec::new();
    walk(text, list.len() + 1, |path, line| {
        if path.len() > list.len() && path.starts_with(list) {
            lines.push(line);
        }
    });
    lines
}

/// The first line that holds more than a marker or a comment.
pub fn first_line(text: &str) -> usize {
    let is_content = |line: &str| {
        !matches!(line.strip_prefix("---").unwrap_or(line).trim_start().chars().next(), None | Some('#' | '%'))
    };
    text.lines().position(is_content).unwrap_or(0) + 1
}

/// Each comment, from its `#`.
pub fn comments(text: &str) -> Vec<String> {
    if !text.contains('#') {
        return Vec::new();
    }
    let events = Parser::new_from_str(text).map_while(Result::ok);
    events
        .filter_map(
            |(event, _)| if let Event::Comment { value, .. } = event { Some(format!("#{value}")) } else { None },
        )
        .collect()
}

/// The text with quotes around each plain scalar that is no finite number, or `None` if there is none.
pub fn with_infinities_quoted(text: &str) -> Option<String> {
    let is_infinite = |word: &str| {
        let special = [".inf", ".nan"].contains(&word.trim_start_matches(['+', '-']).to_lowercase().as_str());
        special || word.parse::<f64>().is_ok_and(|number| !number.is_finite())
    };
    let (mut quoted, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if let Some(range) = span
            .byte_range()
            .filter(|_| matches!(event.scalar(), Some((word, ScalarStyle::Plain { .. })) if is_infinite(word)))
        {
            quoted.extend([text.get(copied..range.start)?, "'", text.get(range.clone())?, "'"]);
            copied = range.end;
        }
    }
    (copied > 0).then(|| quoted + &text[copied..])
}
