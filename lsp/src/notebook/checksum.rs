//! The hash behind section checksums and graph node keys.

/// FNV-1a of `key` and `text`. It skips whitespace, which editors and formatters change automatically.
pub fn compute_checksum(key: u64, text: &str) -> u32 {
    let bytes = key.to_le_bytes().into_iter().chain(text.bytes().filter(|byte| !byte.is_ascii_whitespace()));
    bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
