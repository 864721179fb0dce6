//! Describing a mistake in the config file. A key may have been typed anywhere in it, so nothing
//! from the file is repeated unless it is plainly a name.

/// The parser's `message`, without what it quotes of the file.
pub fn describe(message: &str) -> String {
    let quoting =
        message.rsplit_once(", expected ").filter(|(found, _)| found.contains(['`', '"']));
    let Some((found, expected)) = quoting else { return message.into() };
    let field = found.strip_prefix("unknown field `").and_then(|rest| rest.strip_suffix('`'));
    match field {
        Some(name) if is_name(name, u8::is_ascii_lowercase) => message.into(),
        Some(_) => format!("unknown field, expected {expected}"),
        None => format!("expected {expected}"),
    }
}

/// Whether `text` is short words of one case, joined by `_`. No vendor's key is.
pub fn is_name(text: &str, is_letter: fn(&u8) -> bool) -> bool {
    const MAX_WORD_BYTES: usize = 12;
    text.split('_')
        .all(|word| word.len() <= MAX_WORD_BYTES && word.as_bytes().iter().all(is_letter))
}
