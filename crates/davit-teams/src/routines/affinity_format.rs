//! The format of `omp_display_affinity`: text with fields of the form `%[[[0].]width]type`.
#![forbid(unsafe_code)]

/// A wider field is cut to this, so that a format cannot ask for much more memory than its length.
const MAX_WIDTH: usize = 1024;

/// What a field shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the table below gives OpenMP's names")]
pub enum Field {
    TeamNumber,
    TeamCount,
    Level,
    ThreadNumber,
    ThreadCount,
    Ancestor,
    Host,
    Process,
    SystemThread,
    Processors,
}

const FIELDS: [(&str, &str, Field); 10] = [
    ("t", "{team_num}", Field::TeamNumber),
    ("T", "{num_teams}", Field::TeamCount),
    ("L", "{nesting_level}", Field::Level),
    ("n", "{thread_num}", Field::ThreadNumber),
    ("N", "{num_threads}", Field::ThreadCount),
    ("a", "{ancestor_tnum}", Field::Ancestor),
    ("H", "{host}", Field::Host),
    ("P", "{process_id}", Field::Process),
    ("i", "{native_thread_id}", Field::SystemThread),
    ("A", "{thread_affinity}", Field::Processors),
];

/// Fills in a format's fields. One that is not known becomes `undefined`.
pub fn expand_affinity_format(mut format: &[u8], value_of: impl Fn(Field) -> String) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' || skip(&mut format, b"%") {
            text.push(byte);
            continue;
        }
        let (has_zeros, is_right) = (skip(&mut format, b"0"), skip(&mut format, b"."));
        let mut width = 0;
        while let [digit @ b'0'..=b'9', rest @ ..] = format {
            (width, format) = ((width * 10 + usize::from(digit - b'0')).min(MAX_WIDTH), rest);
        }
        let length = match format {
            [b'{', ..] => {
                format.iter().position(|&it| it == b'}').map_or(format.len(), |end| end + 1)
            }
            _ => format.len().min(1),
        };
        let name = format.split_off(..length).unwrap_or_default();
        let field = FIELDS
            .iter()
            .find(|(short, long, _)| [short.as_bytes(), long.as_bytes()].contains(&name));
        let value = field.map_or("undefined".into(), |&(.., field)| value_of(field));
        let padded = match value.parse::<i64>() {
            Ok(number) if has_zeros && is_right => format!("{number:0width$}"),
            _ if is_right => format!("{value:>width$}"),
            _ => format!("{value:width$}"),
        };
        text.extend(padded.bytes());
    }
    text
}

fn skip(text: &mut &[u8], prefix: &[u8]) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_padded_and_justified() {
        let value_of = |field| if field == Field::Host { "node" } else { "-1" }.into();
        let expand = |format: &str| {
            String::from_utf8(expand_affinity_format(format.as_bytes(), value_of)).unwrap()
        };
        assert_eq!(
            expand("%n|%4a|%.4{team_num}|%0.4L|%0.6H|100%%"),
            "-1|-1  |  -1|-001|  node|100%"
        );
        assert_eq!(expand("%z %{none} %{open %"), "undefined undefined undefined");
        assert_eq!(expand("%99999999999999999999n").len(), MAX_WIDTH);
    }
}
