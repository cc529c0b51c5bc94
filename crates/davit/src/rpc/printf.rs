//! `printf` for kernels. The format is parsed here, to learn the arguments' sizes and which are
//! strings still on the device. The C library formats one conversion at a time, so the kernel's
//! format never reaches it whole and `%n` writes nothing.

use std::ffi::{c_char, c_int};

use super::Port;
use super::port::MAX_STREAM_BYTES;
use super::services::{receive_strings, write};
use crate::Result;

/// Reads a C struct of arguments. Past its end there are zeros.
struct Reader<'a> {
    block: &'a [u8],
    at: usize,
    is_packed: bool,
}

impl Reader<'_> {
    fn next(&mut self, bytes: usize) -> u64 {
        let start = if self.is_packed { self.at } else { self.at.next_multiple_of(bytes) };
        self.at = start + bytes;
        let mut word = [0; 8];
        if let Some(value) = self.block.get(start..self.at) {
            word[..bytes].copy_from_slice(value);
        }
        u64::from_le_bytes(word)
    }
}

enum Piece<'a> {
    Text(&'a [u8]),
    /// One conversion with its `*`s filled in and a NUL after it, its letter, and its argument.
    Conversion(Vec<u8>, u8, u64),
}

fn take_while<'a>(text: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|c| set.contains(c)).count());
    *text = rest;
    taken
}

fn parse<'a>(format: &'a [u8], arguments: &mut Reader<'_>) -> Vec<Piece<'a>> {
    let mut rest = format.split(|&c| c == 0).next().unwrap_or_default();
    let mut pieces = Vec::new();
    while let Some(percent) = rest.iter().position(|&c| c == b'%') {
        pieces.push(Piece::Text(&rest[..percent]));
        let whole = &rest[percent..];
        rest = &whole[1..];
        let piece = conversion(&mut rest, arguments);
        pieces.push(piece.unwrap_or(Piece::Text(&whole[..whole.len() - rest.len()])));
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// Parses what follows a `%`, if it is a conversion.
fn conversion(rest: &mut &[u8], arguments: &mut Reader<'_>) -> Option<Piece<'static>> {
    let mut number = |rest: &mut &[u8]| match rest.strip_prefix(b"*") {
        Some(after) => {
            *rest = after;
            (arguments.next(4) as i32).to_string().into_bytes()
        }
        None => take_while(rest, b"0123456789").to_vec(),
    };
    let mut spec = [b"%", take_while(rest, b"-+ #0'")].concat();
    spec.extend(number(rest));
    if let Some(after) = rest.strip_prefix(b".") {
        *rest = after;
        let precision = number(rest);
        if !precision.starts_with(b"-") {
            spec.push(b'.');
            spec.extend(precision);
        }
    }
    let length = take_while(rest, b"hlLjzt");
    let letter = *rest.split_off_first()?;
    let (length, bytes): (&[u8], _) = match letter {
        b'%' => return Some(Piece::Text(b"%")),
        b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' | b'B' => match length {
            b"" | b"h" | b"hh" => (length, 4),
            _ => (b"ll", 8),
        },
        b'c' => (b"", 4),
        // A device's `long double` is a `double`.
        b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' | b's' | b'p' | b'n' => (b"", 8),
        _ => return None,
    };
    spec.extend([length, &[letter, 0]].concat());
    let value = arguments.next(bytes);
    Some(if letter == b'n' { Piece::Text(b"") } else { Piece::Conversion(spec, letter, value) })
}

/// `strings` are the NUL-terminated values of the `%s` arguments that are not null.
fn render(pieces: &[Piece<'_>], strings: &[Vec<u8>]) -> Option<Vec<u8>> {
    let (mut text, mut strings) = (Vec::new(), strings.iter());
    for piece in pieces {
        let (spec, letter, value) = match *piece {
            Piece::Text(literal) => {
                text.extend_from_slice(literal);
                continue;
            }
            Piece::Conversion(ref spec, b's', 0) => (spec, b's', c"(null)".as_ptr() as u64),
            Piece::Conversion(ref spec, b's', _) => (spec, b's', strings.next()?.as_ptr() as u64),
            Piece::Conversion(ref spec, letter, value) => (spec, letter, value),
        };
        // SAFETY: the format is one conversion, which takes one argument of the class given.
        let print = |to: *mut c_char, room: usize| unsafe {
            if b"fega".contains(&letter.to_ascii_lowercase()) {
                libc::snprintf(to, room, spec.as_ptr().cast(), f64::from_bits(value))
            } else {
                libc::snprintf(to, room, spec.as_ptr().cast(), value)
            }
        };
        let (start, bytes) = (text.len(), usize::try_from(print(std::ptr::null_mut(), 0)).ok()?);
        if (start + bytes) as u64 > MAX_STREAM_BYTES {
            return None;
        }
        text.resize(start + bytes + 1, 0);
        print(text[start..].as_mut_ptr().cast(), bytes + 1);
        text.pop();
    }
    Some(text)
}

fn string_addresses(pieces: &[Piece<'_>]) -> Vec<u64> {
    let address = |piece: &Piece<'_>| match *piece {
        Piece::Conversion(_, b's', address @ 1..) => Some(address),
        _ => None,
    };
    pieces.iter().filter_map(address).collect()
}

pub(super) fn serve(port: &mut Port<'_>, files: &[*mut libc::FILE], is_packed: bool) -> Result<()> {
    let formats = port.receive_bytes()?;
    port.send(|lane, packet| {
        let mut measure = Reader { block: &[], at: 0, is_packed };
        parse(&formats[lane], &mut measure);
        packet[0] = measure.at as u64;
    })?;
    let blocks = port.receive_bytes()?;
    let lanes = formats.iter().zip(&blocks);
    let pieces: Vec<_> = lanes
        .map(|(format, block)| parse(format, &mut Reader { block, at: 0, is_packed }))
        .collect();

    let wanted: Vec<_> = pieces.iter().map(|pieces| string_addresses(pieces)).collect();
    let mut strings = vec![Vec::new(); pieces.len()];
    for round in 0..wanted.iter().map(Vec::len).max().unwrap_or(0) {
        port.send(|lane, packet| packet[1] = wanted[lane].get(round).copied().unwrap_or(0))?;
        for (known, string) in strings.iter_mut().zip(receive_strings(port)?) {
            known.push(string);
        }
    }
    port.send(|lane, packet| {
        let text = render(&pieces[lane], &strings[lane]);
        let printed = text.filter(|text| write(files[lane], text) == text.len() as u64);
        (packet[0], packet[1]) = (printed.map_or(-1, |text| text.len() as c_int) as u64, 0);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(format: &str, block: &[u8], is_packed: bool) -> String {
        let mut reader = Reader { block, at: 0, is_packed };
        let pieces = parse(format.as_bytes(), &mut reader);
        assert_eq!(reader.at, block.len(), "{format}");
        String::from_utf8(render(&pieces, &[b"text\0".to_vec()]).unwrap()).unwrap()
    }

    #[test]
    fn arguments_are_padded_unless_packed() {
        let (int, real) = ((-3_i32).to_le_bytes(), 2.5_f64.to_le_bytes());
        assert_eq!(printed("%d %.1Lf", &[&int[..], &[0; 4], &real].concat(), false), "-3 2.5");
        assert_eq!(printed("%hhu %g", &[&int[..], &real].concat(), true), "253 2.5");
    }

    #[test]
    fn stars_strings_and_oddities() {
        let ints = |values: &[i32]| bytemuck::cast_slice::<_, u8>(values).to_vec();
        assert_eq!(printed("[%*.*d]", &ints(&[-4, -1, 7]), false), "[7   ]");
        assert_eq!(printed("%.2s %s", &ints(&[8, 0, 0, 0]), false), "te (null)");
        assert_eq!(printed("a%nb", &ints(&[8, 0]), false), "ab");
        assert_eq!(printed("100%% %y %1$s %", &[], false), "100% %y %1$s %");
    }
}
