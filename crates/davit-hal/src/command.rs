//! The work that a device can be given.

use crate::{Arguments, Kernel};

/// Which sides of a copy are device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From host memory to the device.
    ToDevice,
    /// From the device to host memory.
    ToHost,
    /// From device memory to device memory.
    OnDevice,
}

/// Where a prefetch moves managed memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// To the queue's device.
    Device,
    /// To the host.
    Host,
}

/// A copy between two ranges of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Which sides are device memory.
    pub direction: Direction,
    /// The address of the first byte written.
    pub to: usize,
    /// The address of the first byte read.
    pub from: usize,
    /// How many bytes.
    pub bytes: usize,
}

/// A copy of a box of equal rows: `counts[1]` planes of `counts[0]` rows each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StridedTransfer {
    /// The copy of the first row.
    pub row: Transfer,
    /// Rows in a plane, and planes.
    pub counts: [usize; 2],
    /// Bytes from one row, and one plane, of the destination to the next.
    pub to_strides: [usize; 2],
    /// Bytes from one row, and one plane, of the source to the next.
    pub from_strides: [usize; 2],
}

impl StridedTransfer {
    /// The copy of each row, in order.
    pub fn rows(&self) -> impl Iterator<Item = Transfer> + use<> {
        let Self { row: first, counts, to_strides, from_strides } = *self;
        (0..counts[1]).flat_map(move |plane| {
            (0..counts[0]).map(move |row| Transfer {
                to: first.to + row * to_strides[0] + plane * to_strides[1],
                from: first.from + row * from_strides[0] + plane * from_strides[1],
                ..first
            })
        })
    }
}

/// The shape of a launch. Unused dimensions are 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// Work-groups along each dimension.
    pub groups: [u32; 3],
    /// Work-items of one group along each dimension.
    pub group_size: [u32; 3],
    /// Dynamic shared memory for each group.
    pub shared_bytes: usize,
    /// Whether all groups run at once, so that they may wait for each other.
    pub is_cooperative: bool,
}

impl Grid {
    /// One group of one work-item.
    pub const SINGLE: Self =
        Self { groups: [1; 3], group_size: [1; 3], shared_bytes: 0, is_cooperative: false };

    /// A grid of one, two or three dimensions, with no dynamic shared memory.
    #[inline]
    pub fn new<const DIMENSIONS: usize>(
        groups: [u32; DIMENSIONS],
        group_size: [u32; DIMENSIONS],
    ) -> Self {
        const { assert!(DIMENSIONS >= 1 && DIMENSIONS <= 3) };
        let mut grid = Self::SINGLE;
        grid.groups[..DIMENSIONS].copy_from_slice(&groups);
        grid.group_size[..DIMENSIONS].copy_from_slice(&group_size);
        grid
    }

    /// The same grid, with this much dynamic shared memory for each group.
    #[inline]
    #[must_use]
    pub fn with_shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// The same grid, with all its groups running at once. A launch fails if the device cannot do that.
    #[inline]
    #[must_use]
    pub fn cooperative(self) -> Self {
        Self { is_cooperative: true, ..self }
    }
}

/// One run of a kernel.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// A kernel of the device that is given the launch.
    pub kernel: &'a dyn Kernel,
    /// Its shape, already checked against the device's limits.
    pub grid: &'a Grid,
    /// Its arguments, which a backend has copied by the time it returns.
    pub arguments: Arguments<'a>,
}

/// One piece of work. No size or count in it is zero.
#[derive(Clone, Copy)]
pub enum Command<'a> {
    /// Copy a range.
    Copy(&'a Transfer),
    /// Copy a box.
    CopyStrided(&'a StridedTransfer),
    /// Repeat a pattern over device-reachable memory.
    Fill {
        /// The address of the first byte written.
        to: usize,
        /// How many bytes: a multiple of the pattern's length.
        bytes: usize,
        /// Of any length. A backend has copied it by the time it returns.
        pattern: &'a [u8],
    },
    /// Run a kernel.
    Launch(Launch<'a>),
}
