//! The layout of `ompt_record_ompt_t`, for the three kinds of record that a device gives.

use std::ffi::c_int;

use super::tool::{DATA_OP, DATA_OP_EMI, SUBMIT, SUBMIT_EMI, TARGET, TARGET_EMI};

/// `ompt_record_target_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Target {
    pub kind: c_int,
    pub endpoint: c_int,
    pub device: c_int,
    pub task_id: u64,
    pub target_id: u64,
    pub return_address: usize,
}

/// `ompt_record_target_data_op_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct DataOp {
    pub host_op_id: u64,
    pub kind: c_int,
    pub from: usize,
    pub from_device: c_int,
    pub to: usize,
    pub to_device: c_int,
    pub bytes: usize,
    pub end_time: u64,
    pub return_address: usize,
}

/// `ompt_record_target_kernel_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Kernel {
    pub host_op_id: u64,
    pub requested_teams: u32,
    pub granted_teams: u32,
    pub end_time: u64,
}

/// What a record describes.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Target(Target),
    DataOp(DataOp),
    Kernel(Kernel),
}

impl Subject {
    /// The `ompt_callbacks_t` of its plain callback, and of its EMI one.
    pub fn types(&self) -> [c_int; 2] {
        match self {
            Self::Target(_) => [TARGET.0, TARGET_EMI.0],
            Self::DataOp(_) => [DATA_OP.0, DATA_OP_EMI.0],
            Self::Kernel(_) => [SUBMIT.0, SUBMIT_EMI.0],
        }
    }

    pub fn end_at(&mut self, time: u64) {
        if let Self::DataOp(DataOp { end_time, .. }) | Self::Kernel(Kernel { end_time, .. }) = self
        {
            *end_time = time;
        }
    }
}

/// Each of those types, as a bit.
pub(super) const ALL_TYPES: u64 = 0b111 << TARGET.0 | 0b111 << TARGET_EMI.0;

#[derive(Clone, Copy)]
#[repr(C)]
union Body {
    target: Target,
    data_op: DataOp,
    kernel: Kernel,
}

/// `ompt_record_ompt_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Record {
    kind: c_int,
    time: u64,
    thread_id: u64,
    target_id: u64,
    body: Body,
}

impl Record {
    pub fn new(kind: c_int, time: u64, thread_id: u64, target_id: u64, subject: Subject) -> Self {
        let body = match subject {
            Subject::Target(target) => Body { target },
            Subject::DataOp(data_op) => Body { data_op },
            Subject::Kernel(kernel) => Body { kernel },
        };
        Self { kind, time, thread_id, target_id, body }
    }
}
