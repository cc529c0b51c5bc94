//! `printf` for kernels. The format is parsed here, to learn the arguments' sizes and which are
//! strings still on the device. The C library formats one conversion at a time, so the kernel's
//! format never reaches it whole and `%n` writes nothing.

use std::ffi::{c_char, c_int};

use super::port::{MAX_STREAM_BYTES, reserve};
use super::services::{receive_strings, write};
use super::{Port, fault};
use crate::Result;

/// Of a field, and of a number's precision. The C library takes time and memory for each digit.
const MAX_WIDTH: u32 = 1 << 16;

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
    /// A conversion, as for that, that asks for more than `MAX_WIDTH`.
    TooWide(Vec<u8>),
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
    let width = number(rest);
    let (is_too_wide, mut is_too_precise) = (exceeds_width(&width), false);
    spec.extend(width);
    if let Some(after) = rest.strip_prefix(b".") {
        *rest = after;
        let precision = number(rest);
        if !precision.starts_with(b"-") {
            is_too_precise = exceeds_width(&precision);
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
    Some(match letter {
        b'n' => Piece::Text(b""),
        // A string's precision only cuts it short.
        _ if is_too_wide || is_too_precise && letter != b's' => Piece::TooWide(spec),
        _ => Piece::Conversion(spec, letter, value),
    })
}

fn exceeds_width(number: &[u8]) -> bool {
    let digits = number.iter().filter_map(|&digit| char::from(digit).to_digit(10));
    digits.fold(0_u32, |value, digit| value.saturating_mul(10).saturating_add(digit)) > MAX_WIDTH
}

fn check_widths(pieces: &[Piece<'_>]) -> Result<()> {
    pieces.iter().try_for_each(|piece| match piece {
        Piece::TooWide(spec) => Err(fault(format!(
            "a kernel's printf has `{:.40}`; the limit of a width or precision is {MAX_WIDTH}",
            String::from_utf8_lossy(&spec[..spec.len() - 1])
        ))),
        _ => Ok(()),
    })
}

/// `strings` are the NUL-terminated values of the `%s` arguments that are not null.
fn render(pieces: &[Piece<'_>], strings: &[Vec<u8>]) -> Option<Vec<u8>> {
    let (mut text, mut strings) = (Vec::new(), strings.iter());
    for piece in pieces {
        let (spec, letter, value) = match *piece {
            Piece::Text(literal) => {
                reserve(&mut text, literal.len()).ok()?;
                text.extend_from_slice(literal);
                continue;
            }
            Piece::TooWide(_) => return None,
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
        reserve(&mut text, bytes + 1).ok()?;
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
    pieces.iter().try_for_each(|pieces| check_widths(pieces))?;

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

    #[test]
    fn widths_and_the_precisions_of_numbers_are_limited() {
        let is_allowed = |format: &str, first: i32| {
            let mut reader = Reader { block: &first.to_le_bytes(), at: 0, is_packed: true };
            check_widths(&parse(format.as_bytes(), &mut reader)).is_ok()
        };
        assert!(is_allowed("%65536.65536f", 0) && is_allowed("%*d", -65536));
        assert!(is_allowed("%.*s", i32::MAX) && is_allowed("%.*f", i32::MIN));
        assert!(!is_allowed("%65537s", 0) && !is_allowed("%.99999999999999999999d", 0));
        assert!(!is_allowed("%*d", i32::MIN) && !is_allowed("%.*f", 65537));
    }
}
