//! Safe transfers on a queue. Each checks its ranges, owns the memory on both sides, and is ordered
//! with what other queues do to that memory.

use std::sync::Arc;

use smallvec::smallvec;

use super::{Access, Action, Owner, Queue};
use crate::{Direction, Error, ErrorKind, Pod, Result, Slice, StridedTransfer, Transfer};

/// A box of elements within a [`Slice`], for [`Queue::copy_strided`].
#[derive(Clone, Copy, Debug)]
pub struct Region<'a, T> {
    slice: Slice<'a, T>,
    strides: [usize; 2],
}

impl<'a, T: Pod> Slice<'a, T> {
    /// Views it as rows, and planes of rows, that start this many elements apart.
    pub fn strided(self, row_stride: usize, plane_stride: usize) -> Region<'a, T> {
        Region { slice: self, strides: [row_stride, plane_stride] }
    }
}

impl<T: Pod> Region<'_, T> {
    /// The addresses from a box's first byte to its last, and its strides in bytes.
    fn place(&self, [width, rows, planes]: [usize; 3]) -> Result<(usize, usize, [usize; 2])> {
        let mut span = width;
        let mut strides = [0; 2];
        for (axis, count) in [rows, planes].into_iter().enumerate() {
            // Drivers want rows and planes that do not overlap, even when there is only one.
            let stride = if count == 1 { span } else { self.strides[axis] };
            let end = stride.checked_mul(count - 1).and_then(|last| last.checked_add(span));
            span = end.filter(|&end| stride >= span && end <= self.slice.len()).ok_or_else(|| {
                let (strides, len) = (self.strides, self.slice.len());
                wrong_size(format!(
                    "a box of {width} x {rows} x {planes} with strides {strides:?} overlaps itself \
                     or does not fit in {len} elements"
                ))
            })?;
            strides[axis] = stride * size_of::<T>();
        }
        Ok((self.slice.address(), self.slice.address() + span * size_of::<T>(), strides))
    }
}

fn wrong_size(message: String) -> Error {
    Error::new(ErrorKind::InvalidSize, message)
}

fn check_lengths(to: usize, from: usize) -> Result<()> {
    if to == from {
        return Ok(());
    }
    Err(wrong_size(format!("cannot copy {from} elements into {to}")))
}

fn check_apart(to: (usize, usize), from: (usize, usize)) -> Result<()> {
    if to.0 >= from.1 || from.0 >= to.1 {
        return Ok(());
    }
    Err(Error::new(ErrorKind::InvalidArgument, "the two sides of a copy overlap"))
}

/// For boxes that interleave, as two columns of a matrix do. The rows of each side ascend.
fn check_rows_apart(transfer: &StridedTransfer) -> Result<()> {
    let bytes = transfer.row.bytes;
    let mut sources = transfer.rows().map(|row| (row.from, row.from + bytes)).peekable();
    transfer.rows().try_for_each(|Transfer { to, .. }| {
        while sources.next_if(|&(_, end)| end <= to).is_some() {}
        sources.peek().map_or(Ok(()), |&source| check_apart((to, to + bytes), source))
    })
}

impl Queue {
    /// Copies values to a buffer of this device. The queue keeps them until then, so a `Vec` is
    /// moved and a slice is cloned.
    pub fn write<'a, T: Pod + Send + Sync>(
        &self,
        to: impl Into<Slice<'a, T>>,
        values: impl Into<Vec<T>>,
    ) -> Result<()> {
        let (to, values) = (self.own(to.into())?, Arc::new(values.into()));
        check_lengths(to.len(), values.len())?;
        let from = values.as_ptr() as usize;
        let transfer =
            Transfer { direction: Direction::ToDevice, to: to.address(), from, bytes: to.bytes() };
        self.submit_copy(transfer, smallvec![to.owner(), values as Owner], &[to.writing()?])
    }

    /// Starts to move a managed buffer to where it will be used next. It is a hint, which changes
    /// no contents and which only CUDA and HIP act on.
    pub fn prefetch<'a, T: Pod>(
        &self,
        buffer: impl Into<Slice<'a, T>>,
        to: crate::Destination,
    ) -> Result<()> {
        let buffer = buffer.into();
        if buffer.kind() != crate::MemoryKind::Managed || buffer.is_empty() {
            return Ok(());
        }
        self.submit_on(Action::Prefetch(buffer.addresses(), to), smallvec![buffer.owner()], &[])
    }

    /// The contents of a buffer of this device after the work so far. It synchronizes the queue.
    pub fn read<'a, T: Pod + Send + Sync>(&self, from: impl Into<Slice<'a, T>>) -> Result<Vec<T>> {
        let from = self.own(from.into())?;
        let mut values = vec![T::zeroed(); from.len()];
        let to = values.as_mut_ptr() as usize;
        // The queue shares the vector, since a refused wait leaves the copy pending.
        let values = Arc::new(values);
        let transfer = Transfer {
            direction: Direction::ToHost,
            to,
            from: from.address(),
            bytes: from.bytes(),
        };
        let owners = smallvec![from.owner(), Arc::clone(&values) as Owner];
        self.submit_copy(transfer, owners, &[from.reading()])?;
        self.synchronize()?;
        Ok(Arc::unwrap_or_clone(values))
    }

    /// Copies between ranges of equal length that do not overlap. They may be of any devices.
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        to: impl Into<Slice<'a, T>>,
        from: impl Into<Slice<'b, T>>,
    ) -> Result<()> {
        let (to, from) = (to.into(), from.into());
        check_lengths(to.len(), from.len())?;
        let accesses = [to.writing()?, from.reading()];
        let (target, source, owners) =
            (to.device(), from.device(), smallvec![to.owner(), from.owner()]);
        let (to, from, bytes) = (to.address(), from.address(), to.bytes());
        check_apart((to, to + bytes), (from, from + bytes))?;
        let here = self.device();
        if [target, source]
            .iter()
            .all(|&side| side == here || here.backend().reaches(side.backend()))
        {
            let transfer = Transfer { direction: Direction::OnDevice, to, from, bytes };
            return self.submit_copy(transfer, owners, &accesses);
        }
        // SAFETY: both ranges are within buffers, which the operation keeps alive, and no other
        // queue writes either or reads the destination meanwhile.
        let staged = move || unsafe { target.copy_from_peer_raw(to, source, from, bytes) };
        self.submit_on(Action::Host(Some(Box::new(staged))), owners, &accesses)
    }

    /// Copies a box of `[elements in a row, rows, planes]` between buffers of this device. Two
    /// boxes of one buffer may interleave, but share no element.
    ///
    /// ```
    /// # let device = davit::devices().last().unwrap();
    /// # let queue = device.create_queue()?;
    /// let matrix = device.buffer_from(&[1, 2, 3, 4, 5, 6])?;
    /// let column = device.buffer::<i32>(davit::MemoryKind::Device, 2)?;
    /// queue.copy_strided(column.slice(..)?.strided(1, 0), matrix.slice(1..)?.strided(3, 0), [1, 2, 1])?;
    /// assert_eq!(queue.read(&column)?, [2, 5]);
    /// # Ok::<(), davit::Error>(())
    /// ```
    pub fn copy_strided<T: Pod>(
        &self,
        to: Region<'_, T>,
        from: Region<'_, T>,
        extent: [usize; 3],
    ) -> Result<()> {
        let owners = smallvec![self.own(to.slice)?.owner(), self.own(from.slice)?.owner()];
        let (written, read) = (to.slice.writing()?, from.slice.reading());
        if extent.contains(&0) {
            return Ok(());
        }
        let (to, to_end, to_strides) = to.place(extent)?;
        let (from, from_end, from_strides) = from.place(extent)?;
        let row = Transfer {
            direction: Direction::OnDevice,
            to,
            from,
            bytes: extent[0] * size_of::<T>(),
        };
        let transfer =
            StridedTransfer { row, counts: [extent[1], extent[2]], to_strides, from_strides };
        check_apart((to, to_end), (from, from_end)).or_else(|_| check_rows_apart(&transfer))?;
        let accesses =
            [Access { range: to..to_end, ..written }, Access { range: from..from_end, ..read }];
        self.submit_on(Action::CopyStrided(transfer), owners, &accesses)
    }

    /// Sets every element of a range of this device.
    pub fn fill<'a, T: Pod>(&self, to: impl Into<Slice<'a, T>>, value: T) -> Result<()> {
        let to = self.own(to.into())?;
        self.submit_fill(
            to.address(),
            to.bytes(),
            bytemuck::bytes_of(&value),
            smallvec![to.owner()],
            &[to.writing()?],
        )
    }

    fn own<'a, T: Pod>(&self, slice: Slice<'a, T>) -> Result<Slice<'a, T>> {
        let (home, here) = (slice.device(), self.device());
        if home == here {
            return Ok(slice);
        }
        let message = format!("the buffer is on {home:?}, but the queue is on {here:?}");
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}
