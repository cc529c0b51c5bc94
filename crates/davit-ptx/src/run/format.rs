//! `printf`'s formatting. The format is parsed here, and the host's C library gets only single
//! numbers with conversions that were put together here.

use std::ffi::{CString, c_int};

use super::processor::Result;

/// Reads an aligned value of that many bytes from the device.
pub type Reader<'r> = dyn FnMut(u64, u32) -> Result<u64> + 'r;

/// Widths and precisions are cut to this.
const MAX_WIDTH: i64 = 1 << 16;

/// The bytes of a C string, up to a limit.
pub fn string(read: &mut Reader, address: u64, limit: usize) -> Result<Vec<u8>> {
    if address == 0 {
        return Ok(b"(null)".to_vec());
    }
    let mut text = Vec::new();
    while text.len() < limit {
        match read(address.wrapping_add(text.len() as u64), 1)? {
            0 => break,
            byte => text.push(byte as u8),
        }
    }
    Ok(text)
}

/// The arguments of a call, each at the next multiple of its size.
struct Arguments<'a, 'r> {
    read: &'a mut Reader<'r>,
    next: u64,
    count: u64,
}

impl Arguments<'_, '_> {
    fn take(&mut self, bytes: u32) -> Result<u64> {
        let address = self.next.checked_next_multiple_of(bytes.into()).unwrap_or(0);
        (self.next, self.count) = (address.wrapping_add(bytes.into()), self.count + 1);
        (self.read)(address, bytes)
    }

    /// A width or a precision: digits, or `*` for an argument.
    fn size(&mut self, format: &mut &[u8]) -> Result<i64> {
        let size = match format.strip_prefix(b"*") {
            Some(rest) => {
                *format = rest;
                (self.take(4)? as i32).into()
            }
            None => take_all(format, b"0123456789")
                .iter()
                .fold(0, |all, digit| (all * 10 + i64::from(digit - b'0')).min(MAX_WIDTH)),
        };
        Ok(size.clamp(-MAX_WIDTH, MAX_WIDTH))
    }
}

fn take_all<'f>(format: &mut &'f [u8], set: &[u8]) -> &'f [u8] {
    let taken;
    (taken, *format) = format.split_at(format.iter().take_while(|it| set.contains(it)).count());
    taken
}

/// The text, and the number of arguments, which is what CUDA's `printf` returns.
pub fn vprintf(read: &mut Reader, format: u64, arguments: u64) -> Result<(Vec<u8>, u64)> {
    let format = string(read, format, usize::MAX)?;
    let mut arguments = Arguments { read, next: arguments, count: 0 };
    let (mut rest, mut text) = (&format[..], Vec::new());
    while let Some(percent) = rest.iter().position(|it| *it == b'%') {
        text.extend_from_slice(&rest[..percent]);
        rest = &rest[percent..];
        text.extend(conversion(&mut rest, &mut arguments)?);
    }
    text.extend_from_slice(rest);
    Ok((text, arguments.count))
}

/// Formats the conversion at the start of `format`, and moves past it.
fn conversion(format: &mut &[u8], arguments: &mut Arguments) -> Result<Vec<u8>> {
    let whole = *format;
    *format = &format[1..];
    let flags = take_all(format, b"-+ #0");
    let width = arguments.size(format)? as c_int;
    let mut precision = -1;
    if let Some(rest) = format.strip_prefix(b".") {
        *format = rest;
        precision = arguments.size(format)? as c_int;
    }
    let length = take_all(format, b"hlLjzt");
    let letter = format.split_off_first().copied().unwrap_or(0);
    let specification = |length: &[u8]| {
        CString::new([b"%", flags, b"*.*", length, &[letter]].concat()).unwrap_or_default()
    };
    let room = 400 + width.unsigned_abs() as usize + precision.unsigned_abs() as usize;
    let mut text = vec![0u8; room];
    macro_rules! print {
        ($length:expr, $value:expr) => {{
            let (specification, value) = (specification($length), $value);
            // SAFETY: the conversion takes two `int`s and a value of this type, and the buffer has
            // that much room.
            let bytes = unsafe {
                libc::snprintf(
                    text.as_mut_ptr().cast(),
                    room,
                    specification.as_ptr(),
                    width,
                    precision,
                    value,
                )
            };
            text.truncate((bytes.max(0) as usize).min(room - 1));
        }};
    }
    match letter {
        b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => match length {
            b"" | b"h" | b"hh" => print!(length, arguments.take(4)? as c_int),
            _ => print!(b"ll", arguments.take(8)?),
        },
        b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
            print!(b"", f64::from_bits(arguments.take(8)?));
        }
        b'c' => print!(b"", arguments.take(4)? as c_int),
        b'p' => print!(b"", arguments.take(8)? as *const u8),
        b's' => {
            let address = arguments.take(8)?;
            text = string(arguments.read, address, precision.try_into().unwrap_or(usize::MAX))?;
            let padding = vec![b' '; (width.unsigned_abs() as usize).saturating_sub(text.len())];
            let is_left = width < 0 || flags.contains(&b'-');
            text = if is_left { [text, padding] } else { [padding, text] }.concat();
        }
        b'%' => text = b"%".to_vec(),
        // As on a GPU, anything else, such as `%n`, is printed as it stands.
        _ => text = whole[..whole.len() - format.len()].to_vec(),
    }
    Ok(text)
}
