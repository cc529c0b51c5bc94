//! Reading memory that the program may have unmapped.

/// Fills `to` from an address, and says whether all of it could be read.
pub fn try_read(address: usize, to: &mut [u8]) -> bool {
    let bytes = to.len();
    let [to, from] = [to.as_mut_ptr() as usize, address]
        .map(|start| libc::iovec { iov_base: start as _, iov_len: bytes });
    // SAFETY: it writes only the slice, and the system checks the other range.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == bytes as isize }
}
