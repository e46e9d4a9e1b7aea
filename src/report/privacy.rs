//! Keeps the home folder and secrets out of what is made to be shared.

use std::sync::LazyLock;

use crate::record::secrets;

static HOME: LazyLock<Option<String>> = LazyLock::new(|| {
    let home = dirs::home_dir().filter(|home| home.parent().is_some())?;
    Some(home.to_string_lossy().trim_end_matches('/').to_owned())
});

pub fn scrub(text: &str) -> String {
    let text = secrets::without_digests(&secrets::hide(text)).into_owned();
    match &*HOME {
        Some(home) => without_home(&text, home),
        None => text,
    }
}

/// Writes `~` for the home folder. A short one, such as `/root`, is also a part of other paths, which stay.
fn without_home(text: &str, home: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let is_short = home.matches(['/', '\\']).count() < 2;
    let (mut shown, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(home) {
        let end = start + home.len();
        let word = text[..start].rsplit(|c: char| !is_in_name(c) && c != '.').next().unwrap_or_default();
        let continues_a_path = is_short && !word.is_empty() && !word.starts_with('-');
        if !continues_a_path && !text[end..].starts_with(is_in_name) {
            shown += &text[copied..start];
            shown.push('~');
            copied = end;
        }
    }
    shown + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_home_is_hidden_only_where_it_starts_a_path() {
        let harmless = "cat src/rootfs ./root /rootfs";
        assert_eq!(without_home(harmless, "/root"), harmless);
        assert_eq!(without_home("/root/m -I/root", "/root"), "~/m -I~");
    }
}
