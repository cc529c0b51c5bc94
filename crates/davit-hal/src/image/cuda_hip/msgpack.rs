//! As much of MessagePack as AMD's kernel metadata needs. Strings are borrowed from the input.

const MAX_DEPTH: u32 = 16;

#[derive(Debug, PartialEq)]
pub(super) enum Value<'a> {
    Number(u64),
    Text(&'a [u8]),
    List(Vec<Self>),
    /// Keys and values in turn.
    Map(Vec<Self>),
    Other,
}

impl<'a> Value<'a> {
    pub(super) fn parse(mut input: &'a [u8]) -> Option<Self> {
        read(&mut input, MAX_DEPTH)
    }

    fn field(&self, key: &str) -> Option<&Self> {
        let Self::Map(items) = self else { return None };
        items
            .chunks_exact(2)
            .find(|pair| pair[0] == Value::Text(key.as_bytes()))
            .map(|pair| &pair[1])
    }

    pub(super) fn number(&self, key: &str) -> Option<usize> {
        if let Self::Number(number) = self.field(key)? { Some(*number as usize) } else { None }
    }

    pub(super) fn text(&self, key: &str) -> Option<&'a str> {
        if let Self::Text(text) = self.field(key)? { str::from_utf8(text).ok() } else { None }
    }

    /// Empty if there is no such list.
    pub(super) fn list(&self, key: &str) -> &[Self] {
        if let Some(Self::List(items)) = self.field(key) { items } else { &[] }
    }
}

fn number(input: &mut &[u8], bytes: usize) -> Option<u64> {
    Some(input.split_off(..bytes)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn read<'a>(input: &mut &'a [u8], depth: u32) -> Option<Value<'a>> {
    let items = |input: &mut &'a [u8], count: u64| {
        (0..count).map(|_| read(input, depth.checked_sub(1)?)).collect::<Option<Vec<_>>>()
    };
    let tag = *input.split_off_first()?;
    // The number in the tag itself or in the bytes after it.
    let count = match tag {
        0x00..=0x7f => tag.into(),
        0x80..=0x9f => (tag & 0xf).into(),
        0xa0..=0xbf => (tag & 0x1f).into(),
        0xc0 | 0xc2 | 0xc3 | 0xe0.. => 0,
        0xc4 | 0xcc | 0xd0 | 0xd9 => number(input, 1)?,
        0xc5 | 0xcd | 0xd1 | 0xda | 0xdc | 0xde => number(input, 2)?,
        0xc6 | 0xca | 0xce | 0xd2 | 0xdb | 0xdd | 0xdf => number(input, 4)?,
        0xcb | 0xcf | 0xd3 => number(input, 8)?,
        _ => return None,
    };
    Some(match tag {
        0x00..=0x7f | 0xcc..=0xcf => Value::Number(count),
        0x80..=0x8f | 0xde | 0xdf => Value::Map(items(input, count * 2)?),
        0x90..=0x9f | 0xdc | 0xdd => Value::List(items(input, count)?),
        0xa0..=0xbf | 0xc4..=0xc6 | 0xd9..=0xdb => Value::Text(input.split_off(..count as usize)?),
        _ => Value::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_are_read_and_damaged_ones_refused() {
        let document = b"\x83\xa1n\xcd\x01\x00\xa1t\xd9\x02hi\xa1l\x92\xc3\x07";
        let value = Value::parse(document).unwrap();
        assert_eq!((value.number("n"), value.text("t")), (Some(256), Some("hi")));
        assert_eq!(value.list("l"), [Value::Other, Value::Number(7)]);
        assert!((0..document.len()).all(|end| Value::parse(&document[..end]).is_none()));
        assert_eq!(Value::parse(&[0x91; 100_000]), None);
        assert_eq!(Value::parse(b"\xdd\xff\xff\xff\xff"), None);
    }
}
