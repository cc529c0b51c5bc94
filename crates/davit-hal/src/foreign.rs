//! What every backend needs to deal with a driver written in C.

/// The text in a buffer that a driver has filled, up to its terminator or its end.
pub(crate) fn text_in(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim().into()
}
